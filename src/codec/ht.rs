//! The codes of the HT cleanup pass (T.814), as tables that both block coders build theirs from.

use std::sync::LazyLock;

/// Some bits for a stream, in the low `length` bits of `bits`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Code {
    pub bits: u32,
    pub length: u32,
}

impl Code {
    const fn new(bits: u32, length: u32) -> Code {
        Code { bits, length }
    }

    /// This code and then `next`, in a stream that fills from the lowest bit.
    pub fn then(self, next: Code) -> Code {
        Code::new(self.bits | next.bits << self.length, self.length + next.length)
    }
}

/// A quad's CxtVLC codeword.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Codeword {
    pub code: Code,
    /// `e_k`: the samples whose highest MagSgn bit the codeword already tells.
    pub known_top_bits: u32,
}

pub const CODEWORD_CASES: usize = 8 * 16 * 16;

/// The codewords by `context << 8 | rho << 4 | top`, where `top` marks the samples at the bound if
/// the residual is above 0. A case that cannot occur, or has no codeword, has length 0.
pub fn codewords(first_row: bool) -> &'static [Codeword; CODEWORD_CASES] {
    static TABLES: LazyLock<[[Codeword; CODEWORD_CASES]; 2]> = LazyLock::new(|| [false, true].map(best_codewords));
    &TABLES[usize::from(first_row)]
}

/// A row of the CxtVLC tables of T.814 Annex C.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TableRow {
    pub context: u32,
    /// The quad's significant samples.
    pub rho: u32,
    /// `u_off`: 1 if a residual follows.
    pub has_residual: u32,
    /// `e_k`: the samples whose highest MagSgn bit the codeword tells.
    pub known_top_bits: u32,
    /// `e_1`: those bits.
    pub top_bits: u32,
    pub code: Code,
}

/// The table for a block's first row of quads, or that for the others.
pub fn table_rows(first_row: bool) -> impl Iterator<Item = TableRow> {
    let csv = if first_row { include_str!("cxtvlc_table0.csv") } else { include_str!("cxtvlc_table1.csv") };
    csv.lines().skip(1).map(|line| {
        let mut fields = line.split(',').map(|field| field.parse::<u32>().expect("the built-in table holds numbers"));
        let [context, rho, has_residual, known_top_bits, top_bits, bits, length] =
            std::array::from_fn(|_| fields.next().expect("the built-in table has seven columns"));
        TableRow { context, rho, has_residual, known_top_bits, top_bits, code: Code::new(bits, length) }
    })
}

/// Of the rows that fit a case, the one that saves the most MagSgn bits.
fn best_codewords(first_row: bool) -> [Codeword; CODEWORD_CASES] {
    let mut table = [Codeword::default(); CODEWORD_CASES];
    for TableRow { context, rho, has_residual, known_top_bits, top_bits, code } in table_rows(first_row) {
        let fits =
            |top: &u32| top & !rho == 0 && u32::from(*top != 0) == has_residual && top & known_top_bits == top_bits;
        for top in (0..16).filter(fits) {
            let best = &mut table[(context << 8 | rho << 4 | top) as usize];
            if best.code.length == 0 || known_top_bits.count_ones() > best.known_top_bits.count_ones() {
                *best = Codeword { code, known_top_bits };
            }
        }
    }
    table
}

/// The prefix and the suffix of a residual up to 32.
pub fn residual(u: u32) -> (Code, Code) {
    match u {
        0..=2 => (Code::new(u, u), Code::default()),
        3..=4 => (Code::new(4, 3), Code::new(u - 3, 1)),
        _ => (Code::new(0, 3), Code::new(u - 5, 5)),
    }
}

/// What a pair of quads adds to VLC for its residuals, and the MEL event that it may add in the first row.
pub fn residual_pair(first_row: bool, u1: u32, u2: u32) -> (Code, Option<bool>) {
    let interleaved = |(prefix1, suffix1): (Code, Code), (prefix2, suffix2): (Code, Code)| {
        prefix1.then(prefix2).then(suffix1).then(suffix2)
    };
    match (first_row, u1, u2) {
        (true, 3.., 3..) => (interleaved(residual(u1 - 2), residual(u2 - 2)), Some(true)),
        (true, 3.., 1..) => (interleaved(residual(u1), (Code::new(u2 - 1, 1), Code::default())), Some(false)),
        _ => (interleaved(residual(u1), residual(u2)), (first_row && u1 > 0 && u2 > 0).then_some(false)),
    }
}

/// The adaptive run-length coder. Its codes go out highest bit first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mel {
    pub k: u32,
    pub run: u32,
}

impl Mel {
    /// For each `k`, the log2 of the run of zeros that one bit stands for.
    pub const EXPONENTS: [u32; 13] = [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5];

    /// Every state that the coder can be in, the starting one first.
    pub fn states() -> impl Iterator<Item = Mel> {
        Self::EXPONENTS.into_iter().zip(0..).flat_map(|(exponent, k)| (0..1 << exponent).map(move |run| Mel { k, run }))
    }

    pub fn encode(&mut self, event: bool) -> Code {
        let Mel { k, run } = *self;
        let exponent = Self::EXPONENTS[k as usize];
        let (next, code) = if event {
            (Mel { k: k.saturating_sub(1), run: 0 }, Code::new(run, 1 + exponent))
        } else if run + 1 == 1 << exponent {
            (Mel { k: (k + 1).min(12), run: 0 }, Code::new(1, 1))
        } else {
            (Mel { k, run: run + 1 }, Code::default())
        };
        *self = next;
        code
    }

    /// What closes an open run at the end of a block.
    pub fn finish(self) -> Code {
        if self.run > 0 { Code::new(1, 1) } else { Code::default() }
    }
}
