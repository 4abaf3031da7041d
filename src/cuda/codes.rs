//! The HT codes, packed as kernels/quads.cuh and kernels/mel.cu read them.

use crate::codec::ht::{self, Code, Mel};

/// The later rows' table, then the first row's.
pub fn codewords() -> Vec<u16> {
    let entry = |word: &ht::Codeword| (word.code.bits << 9 | word.code.length << 4 | word.known_top_bits) as u16;
    [false, true].into_iter().flat_map(ht::codewords).map(entry).collect()
}

/// By row kind and the two residuals.
pub fn residuals() -> Vec<u32> {
    let entry = |index: u32| {
        let (code, event) = ht::residual_pair(index >> 10 != 0, index >> 5 & 31, index & 31);
        code.bits | code.length << 16 | event.map_or(0, |event| 1 << 31 | u32::from(event) << 24)
    };
    (0..2 << 10).map(entry).collect()
}

/// By state and up to four events, the first in the lowest bit, under a marking bit. Column 0 ends the block.
pub fn mel() -> Vec<u32> {
    const COLUMNS: u32 = 32;
    let states: Vec<Mel> = Mel::states().collect();
    let entry = |mut state: Mel, column: u32| {
        let code = match column.checked_ilog2() {
            None => state.finish(),
            Some(events) => (0..events).fold(Code::default(), |sum, event| {
                let next = state.encode(column >> event & 1 != 0);
                Code { bits: sum.bits << next.length | next.bits, length: sum.length + next.length }
            }),
        };
        let row = states.iter().position(|&listed| listed == state).expect("every state is listed") as u32;
        // A code of 19 bits starts with an event's 0, so 18 hold it.
        code.bits << 14 | (row * COLUMNS * 4) | code.length
    };
    states.iter().flat_map(|&state| (0..COLUMNS).map(move |column| entry(state, column))).collect()
}
