//! COD, COC and POC: how a tile is cut into precincts and code-blocks, and the order of its packets.

use std::ops::Range;

use super::error::SyntaxError;
use super::markers::{COC, COD, POC};
use super::per_component::PerComponent;
use super::segment::{Fields, Segments, component_index_bytes, write_component_index, write_segment};
use crate::codec::geometry::Log2Size;
use crate::codec::transform::Wavelet;

pub const MAX_LEVELS: u32 = 32;
pub const MAX_BLOCK_SAMPLES: u32 = 4096;
/// The precinct size that COD implies when it lists none.
pub const WHOLE_RESOLUTION: Log2Size = Log2Size { x: 15, y: 15 };
/// Each change costs a pass over a tile's precincts.
const MAX_PROGRESSION_CHANGES: u64 = 32;

// The bits of Scod. Scoc has only the first.
const LISTS_PRECINCTS: u32 = 1;
const MAY_USE_SOP: u32 = 2;
const USES_EPH: u32 = 4;

/// The values are those of COD.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progression {
    Lrcp,
    Rlcp,
    #[default]
    Rpcl,
    Pcrl,
    Cprl,
}

impl Progression {
    pub const ALL: [Progression; 5] = [Self::Lrcp, Self::Rlcp, Self::Rpcl, Self::Pcrl, Self::Cprl];

    fn read(fields: &mut Fields) -> Result<Progression, SyntaxError> {
        Ok(Progression::ALL[fields.uint_in(1, "the progression order", 0..=4)? as usize])
    }
}

/// One entry of POC: the packets in these ranges that have not come yet follow in this order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProgressionChange {
    pub resolutions: Range<u32>,
    pub components: Range<usize>,
    pub layer_end: u16,
    pub progression: Progression,
}

impl ProgressionChange {
    fn read(fields: &mut Fields, components: usize) -> Result<ProgressionChange, SyntaxError> {
        let first_resolution = fields.uint(1)?;
        let first_component = fields.uint(component_index_bytes(components))? as usize;
        let layer_end = fields.uint(2)? as u16;
        let resolutions = first_resolution..fields.uint(1)?;
        let component_end = match fields.uint(component_index_bytes(components))? {
            0 => components,
            end => components.min(end as usize),
        };
        let components = first_component..component_end;
        Ok(ProgressionChange { resolutions, components, layer_end, progression: Progression::read(fields)? })
    }

    fn write(&self, out: &mut Vec<u8>, components: usize) {
        out.push(self.resolutions.start as u8);
        write_component_index(out, self.components.start, components);
        out.extend(self.layer_end.to_be_bytes());
        out.push(self.resolutions.end as u8);
        write_component_index(out, self.components.end, components);
        out.push(self.progression as u8);
    }
}

/// The code-block style byte. The bits that are not named here matter only to Part 1 code-blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockStyle(pub u8);

impl BlockStyle {
    pub const HT: BlockStyle = BlockStyle(0x40);

    /// Whether every code-block is an HT one.
    pub fn is_ht(self) -> bool {
        self.0 & 0xC0 == Self::HT.0
    }

    /// Whether SigProp ignores the stripe below.
    pub fn is_causal(self) -> bool {
        self.0 & 0x08 != 0
    }
}

/// The fields that COD and COC have in common.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ComponentStyle {
    pub block: Log2Size,
    pub block_style: BlockStyle,
    pub wavelet: Wavelet,
    /// One size for each resolution, from the lowest up. Only the lowest can have an exponent of 0.
    pub precincts: Vec<Log2Size>,
}

impl ComponentStyle {
    pub fn levels(&self) -> u32 {
        self.precincts.len() as u32 - 1
    }

    /// A precinct's size in the bands of its resolution.
    pub fn precinct_in_band(&self, resolution: u32) -> Log2Size {
        let (size, halving) = (self.precincts[resolution as usize], u32::from(resolution > 0));
        Log2Size { x: size.x - halving, y: size.y - halving }
    }

    /// A code-block's size at this resolution, where precincts can make it smaller.
    pub fn block_at(&self, resolution: u32) -> Log2Size {
        self.block.min(self.precinct_in_band(resolution))
    }

    fn read(fields: &mut Fields, flags: u32) -> Result<ComponentStyle, SyntaxError> {
        let levels = fields.uint_in(1, "the count of levels", 0..=MAX_LEVELS)?;
        let (x, y) = (fields.uint(1)? + 2, fields.uint(1)? + 2);
        fields.check("the log2 of a code-block's samples", x + y, 4..=MAX_BLOCK_SAMPLES.ilog2())?;
        let block_style = BlockStyle(fields.uint(1)? as u8);
        let wavelet = [Wavelet::Irreversible, Wavelet::Reversible][fields.uint_in(1, "the wavelet", 0..=1)? as usize];
        let precinct = |resolution: u32| {
            if flags & LISTS_PRECINCTS == 0 {
                return Ok(WHOLE_RESOLUTION);
            }
            let both = fields.uint(1)?;
            let side = |log2: u32| fields.check("the log2 of a precinct's side", log2, resolution.min(1)..=15);
            Ok(Log2Size { x: side(both % 16)?, y: side(both / 16)? })
        };
        let precincts = (0..=levels).map(precinct).collect::<Result<_, _>>()?;
        Ok(ComponentStyle { block: Log2Size { x, y }, block_style, wavelet, precincts })
    }

    fn flags(&self) -> u32 {
        if self.precincts.iter().all(|&size| size == WHOLE_RESOLUTION) { 0 } else { LISTS_PRECINCTS }
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend([self.levels() as u8, self.block.x as u8 - 2, self.block.y as u8 - 2, self.block_style.0]);
        out.push((self.wavelet == Wavelet::Reversible).into());
        if self.flags() == LISTS_PRECINCTS {
            out.extend(self.precincts.iter().map(|size| (size.y << 4 | size.x) as u8));
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodingStyle {
    pub progression: Progression,
    /// If there are any, they replace `progression`.
    pub progression_changes: Vec<ProgressionChange>,
    /// At least 1.
    pub layers: u16,
    /// Whether a packet may start with SOP.
    pub may_use_sop: bool,
    /// Whether each packet header ends with EPH.
    pub uses_eph: bool,
    /// Whether the first three components went through the RCT or the ICT.
    pub has_colour_transform: bool,
    pub components: PerComponent<ComponentStyle>,
}

impl CodingStyle {
    /// From the main header of an image with this many `components`.
    pub fn read(header: Segments, components: usize) -> Result<CodingStyle, SyntaxError> {
        let mut style = CodingStyle::read_cod(header.fields_of(COD).next().ok_or(SyntaxError::Missing("COD"))?)?;
        style.read_coc_and_poc(header, components)?;
        Ok(style)
    }

    /// The style of a tile whose tile-parts have these `headers`. A tile's COD also overrides the main header's COC.
    pub fn for_tile(&self, headers: &[Segments], components: usize) -> Result<CodingStyle, SyntaxError> {
        let mut style = match headers.iter().find_map(|header| header.fields_of(COD).next()) {
            Some(bytes) => CodingStyle::read_cod(bytes)?,
            None => CodingStyle { progression_changes: Vec::new(), ..self.clone() },
        };
        for &header in headers {
            style.read_coc_and_poc(header, components)?;
        }
        if style.progression_changes.is_empty() {
            style.progression_changes.clone_from(&self.progression_changes);
        }
        Ok(style)
    }

    /// The colour transform's flag alone, which has the same place in Part 2.
    pub(super) fn peek_colour_transform(header: Segments) -> bool {
        header.fields_of(COD).any(|fields| fields.get(4) == Some(&1))
    }

    fn read_cod(bytes: &[u8]) -> Result<CodingStyle, SyntaxError> {
        let fields = &mut Fields::new("COD", bytes);
        let flags = fields.uint_in(1, "the coding style", 0..=LISTS_PRECINCTS | MAY_USE_SOP | USES_EPH)?;
        Ok(CodingStyle {
            progression: Progression::read(fields)?,
            progression_changes: Vec::new(),
            layers: fields.uint_in(2, "the count of layers", 1..=u16::MAX.into())? as u16,
            may_use_sop: flags & MAY_USE_SOP != 0,
            uses_eph: flags & USES_EPH != 0,
            has_colour_transform: fields.uint_in(1, "the colour transform", 0..=1)? == 1,
            components: PerComponent::uniform(ComponentStyle::read(fields, flags)?),
        })
    }

    fn read_coc_and_poc(&mut self, header: Segments, components: usize) -> Result<(), SyntaxError> {
        for bytes in header.fields_of(COC) {
            let fields = &mut Fields::new("COC", bytes);
            let component = fields.component(components)?;
            let flags = fields.uint_in(1, "the coding style", 0..=LISTS_PRECINCTS)?;
            self.components.overrides.insert(component, ComponentStyle::read(fields, flags)?);
        }
        for bytes in header.fields_of(POC) {
            let fields = &mut Fields::new("POC", bytes);
            while !fields.is_empty() {
                let count = self.progression_changes.len() as u64 + 1;
                fields.check("the count of progression changes", count, 1..=MAX_PROGRESSION_CHANGES)?;
                self.progression_changes.push(ProgressionChange::read(fields, components)?);
            }
        }
        Ok(())
    }

    pub(super) fn write(&self, out: &mut Vec<u8>, components: usize) {
        let default = &self.components.default;
        let flags =
            default.flags() | (u32::from(self.may_use_sop) * MAY_USE_SOP) | (u32::from(self.uses_eph) * USES_EPH);
        write_segment(out, COD, |out| {
            out.extend([flags as u8, self.progression as u8]);
            out.extend(self.layers.to_be_bytes());
            out.push(self.has_colour_transform.into());
            default.write(out);
        });
        for (&component, style) in &self.components.overrides {
            write_segment(out, COC, |out| {
                write_component_index(out, component, components);
                out.push(style.flags() as u8);
                style.write(out);
            });
        }
        if !self.progression_changes.is_empty() {
            write_segment(out, POC, |out| {
                self.progression_changes.iter().for_each(|change| change.write(out, components))
            });
        }
    }
}
