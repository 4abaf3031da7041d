//! The CxtVLC codes, as a table that both block decoders build theirs from.

use std::sync::LazyLock;

use crate::codec::ht::{self, TableRow};

/// The longest codeword.
pub const CODEWORD_BITS: u32 = 7;

/// What the next codeword says of a quad, by `context << 7` and the next seven VLC bits. Every entry is a codeword.
pub fn quad_codes(first_row: bool) -> &'static [TableRow; 8 << CODEWORD_BITS] {
    static TABLES: LazyLock<[[TableRow; 8 << CODEWORD_BITS]; 2]> = LazyLock::new(|| {
        [false, true].map(|first_row| {
            let mut table = [TableRow::default(); _];
            for row in ht::table_rows(first_row) {
                for bits in (row.code.bits..1 << CODEWORD_BITS).step_by(1 << row.code.length) {
                    table[(row.context << CODEWORD_BITS | bits) as usize] = row;
                }
            }
            table
        })
    });
    &TABLES[usize::from(first_row)]
}
