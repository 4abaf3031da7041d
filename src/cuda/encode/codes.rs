//! The HT codes, packed as quads.cuh and mel.cuh in kernels/encode read them.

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

/// By state and up to four events, the first in the lowest bit, under a marking bit.
pub fn mel() -> Vec<u32> {
    const COLUMNS: u32 = 32;
    let states: Vec<Mel> = Mel::states().collect();
    let in_sending_order = |code: Code| Code { bits: code.bits.reverse_bits().unbounded_shr(32 - code.length), ..code };
    let entry = |mut state: Mel, column: u32| {
        let code = match column.checked_ilog2() {
            Some(events) => {
                let codes = (0..events).map(|event| in_sending_order(state.encode(column >> event & 1 != 0)));
                codes.fold(Code::default(), Code::then)
            }
            // Column 0 has the code that ends a block, and the state after a whole word of zeros.
            None => {
                let ending = state.finish();
                (0..32).for_each(|_| _ = state.encode(false));
                ending
            }
        };
        let row = states.iter().position(|&listed| listed == state).expect("every state is listed") as u32;
        code.bits << 12 | (row * COLUMNS) | code.length
    };
    states.iter().flat_map(|&state| (0..COLUMNS).map(move |column| entry(state, column))).collect()
}
