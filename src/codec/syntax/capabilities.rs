//! CAP: what a decoder of HT code-blocks must be able to do.

use super::error::SyntaxError;
use super::markers::CAP;
use super::segment::{Fields, Segments, write_segment};

/// The bit of Pcap that announces Ccap15.
const PART_15: u32 = 1 << (32 - 15);

/// Which block coders a codestream may use. The values are bits 14 and 15 of Ccap15.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BlockCoders {
    #[default]
    HtOnly = 0,
    /// Each tile-component has either HT or Part 1 code-blocks.
    ByTileComponent = 2,
    Mixed = 3,
}

/// Ccap15 of T.814. A flag says that the codestream may use a feature, not that it does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    pub block_coders: BlockCoders,
    /// More than one HT set in a code-block.
    pub multiple_sets: bool,
    pub region_of_interest: bool,
    /// Coding parameters in tile-part headers.
    pub heterogeneous: bool,
    pub irreversible: bool,
    /// B: a bound on the bits of coded magnitudes. Writing rounds it up to a value that MAGB can hold.
    pub magnitude_bound: u32,
}

impl Capabilities {
    /// `None` for a codestream without HT code-blocks.
    pub(super) fn read(header: Segments) -> Result<Option<Capabilities>, SyntaxError> {
        let Some(bytes) = header.fields_of(CAP).next() else { return Ok(None) };
        let mut fields = Fields::new("CAP", bytes);
        let parts = fields.uint(4)?;
        if parts & PART_15 == 0 {
            return Ok(None);
        }
        // Each earlier part that is announced has a word of its own.
        fields.take(2 * (parts / (2 * PART_15)).count_ones() as usize)?;
        let word = fields.uint(2)?;
        let flag = |bit: u32| word >> bit & 1 == 1;
        Ok(Some(Capabilities {
            block_coders: match word >> 14 {
                0 => BlockCoders::HtOnly,
                1 => return Err(SyntaxError::Unsupported("a reserved kind of code-block")),
                2 => BlockCoders::ByTileComponent,
                _ => BlockCoders::Mixed,
            },
            multiple_sets: flag(13),
            region_of_interest: flag(12),
            heterogeneous: flag(11),
            irreversible: flag(5),
            magnitude_bound: magnitude_bound(word % 32),
        }))
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let code = (0..31).find(|&code| magnitude_bound(code) >= self.magnitude_bound).unwrap_or(31);
        let word = (self.block_coders as u16) << 14
            | u16::from(self.multiple_sets) << 13
            | u16::from(self.region_of_interest) << 12
            | u16::from(self.heterogeneous) << 11
            | u16::from(self.irreversible) << 5
            | code as u16;
        write_segment(out, CAP, |out| {
            out.extend(PART_15.to_be_bytes());
            out.extend(word.to_be_bytes());
        });
    }
}

fn magnitude_bound(code: u32) -> u32 {
    match code {
        ..20 => code + 8,
        20..31 => 4 * (code - 19) + 27,
        _ => 74,
    }
}
