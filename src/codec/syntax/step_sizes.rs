//! QCD, QCC and RGN: the step size and the bit-planes of each band.

use std::collections::BTreeMap;

use super::coding_style::{CodingStyle, MAX_LEVELS};
use super::error::SyntaxError;
use super::markers::{QCC, QCD, RGN};
use super::per_component::PerComponent;
use super::segment::{Fields, Segments, write_component_index, write_segment};
use crate::codec::geometry::Band;

const MAX_BANDS: usize = 3 * MAX_LEVELS as usize + 1;

/// The values are those of Sqcd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    /// Only exponents are given.
    Unquantised,
    /// Only LL's step is given, and the others follow from it.
    Derived,
    Expounded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepSize {
    pub exponent: u32,
    pub mantissa: u32,
}

/// The fields that QCD and QCC have in common.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepSizes {
    pub kind: StepKind,
    pub guard_bits: u32,
    /// In the order of [`Band::all`]. Never empty.
    pub listed: Vec<StepSize>,
}

impl StepSizes {
    /// The step of a band of a component with this many `levels`. [`QuantisationStyle::check`] ensures that it exists.
    pub fn band(&self, band: Band, levels: u32) -> StepSize {
        match self.kind {
            StepKind::Derived => StepSize { exponent: self.listed[0].exponent + band.level - levels, ..self.listed[0] },
            _ => self.listed[band.index(levels)],
        }
    }

    /// Mb: the band's magnitude bit-planes, before any shift for a region of interest.
    pub fn bit_planes(&self, band: Band, levels: u32) -> u32 {
        (self.guard_bits + self.band(band, levels).exponent).saturating_sub(1)
    }

    fn read(fields: &mut Fields) -> Result<StepSizes, SyntaxError> {
        const KINDS: [StepKind; 3] = [StepKind::Unquantised, StepKind::Derived, StepKind::Expounded];
        let style = fields.uint(1)?;
        let kind = KINDS[fields.check("the quantisation style", style % 32, 0..=2)? as usize];
        let mut listed = Vec::new();
        while listed.is_empty() || (!fields.is_empty() && listed.len() < MAX_BANDS) {
            let word = if kind == StepKind::Unquantised { fields.uint(1)? >> 3 << 11 } else { fields.uint(2)? };
            listed.push(StepSize { exponent: word >> 11, mantissa: word % 2048 });
        }
        Ok(StepSizes { kind, guard_bits: style >> 5, listed })
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.push((self.guard_bits << 5) as u8 | self.kind as u8);
        let bytes = if self.kind == StepKind::Unquantised { 1 } else { 2 };
        for step in &self.listed {
            out.extend(&((step.exponent << 11 | step.mantissa) as u16).to_be_bytes()[..bytes]);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuantisationStyle {
    pub components: PerComponent<StepSizes>,
    /// For each component with a region of interest, the bits by which it is shifted up.
    pub roi_shifts: BTreeMap<usize, u32>,
}

impl QuantisationStyle {
    pub(super) fn read(header: Segments, components: usize) -> Result<QuantisationStyle, SyntaxError> {
        let default = header.fields_of(QCD).next().ok_or(SyntaxError::Missing("QCD"))?;
        let mut style = QuantisationStyle { components: read_qcd(default)?, roi_shifts: BTreeMap::new() };
        style.read_qcc_and_rgn(header, components)?;
        Ok(style)
    }

    /// The style of a tile whose first tile-part has this `header`. A tile's QCD also overrides the main header's QCC.
    pub fn for_tile(&self, header: Segments, components: usize) -> Result<QuantisationStyle, SyntaxError> {
        let mut style = self.clone();
        if let Some(default) = header.fields_of(QCD).next() {
            style.components = read_qcd(default)?;
        }
        style.read_qcc_and_rgn(header, components)?;
        Ok(style)
    }

    /// Checks that every band of a tile with this `coding` has a step.
    ///
    /// The main header's styles need not agree with each other where all tiles override one of them.
    pub fn check(&self, coding: &CodingStyle, components: usize) -> Result<(), SyntaxError> {
        for component in 0..components {
            let (steps, levels) = (self.components.get(component), coding.components.get(component).levels());
            let marker = if self.components.overrides.contains_key(&component) { "QCC" } else { "QCD" };
            let (field, value, range) = match steps.kind {
                StepKind::Derived => ("the exponent of LL", steps.listed[0].exponent, levels.saturating_sub(1)..=31),
                _ => ("the count of steps", steps.listed.len() as u32, 3 * levels + 1..=MAX_BANDS as u32),
            };
            Fields::new(marker, &[]).check(field, value, range)?;
        }
        Ok(())
    }

    fn read_qcc_and_rgn(&mut self, header: Segments, components: usize) -> Result<(), SyntaxError> {
        for bytes in header.fields_of(QCC) {
            let fields = &mut Fields::new("QCC", bytes);
            self.components.overrides.insert(fields.component(components)?, StepSizes::read(fields)?);
        }
        for bytes in header.fields_of(RGN) {
            let fields = &mut Fields::new("RGN", bytes);
            let component = fields.component(components)?;
            fields.uint_in(1, "the style", 0..=0)?;
            self.roi_shifts.insert(component, fields.uint(1)?);
        }
        Ok(())
    }

    pub(super) fn write(&self, out: &mut Vec<u8>, components: usize) {
        write_segment(out, QCD, |out| self.components.default.write(out));
        for (&component, steps) in &self.components.overrides {
            write_segment(out, QCC, |out| {
                write_component_index(out, component, components);
                steps.write(out);
            });
        }
        for (&component, &shift) in &self.roi_shifts {
            write_segment(out, RGN, |out| {
                write_component_index(out, component, components);
                out.extend([0, shift as u8]);
            });
        }
    }
}

fn read_qcd(bytes: &[u8]) -> Result<PerComponent<StepSizes>, SyntaxError> {
    StepSizes::read(&mut Fields::new("QCD", bytes)).map(PerComponent::uniform)
}
