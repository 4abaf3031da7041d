//! What the frames of a stream have in common, and the check that this decoder can read them.

use std::collections::BTreeMap;

use super::error::DecodeError;
use crate::codec::format::{Format, MAX_COMPONENTS};
use crate::codec::geometry::{Rect, Size};
use crate::codec::plan::Plan;
use crate::codec::syntax::markers::{COC, COD, POC, RGN};
use crate::codec::syntax::{CodingStyle, Headers, Image, ImageComponent, MainHeader, Segments};

const MAX_DEPTH: u32 = 16;

/// All of a codestream's headers but its step sizes. Frames with equal parameters share a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameters {
    pub image: Image,
    /// The main header's. All tiles and components have its wavelet, levels and colour transform.
    pub coding: CodingStyle,
    /// By tile index, the styles that differ from the main header's.
    pub(super) tile_styles: BTreeMap<usize, CodingStyle>,
}

impl Parameters {
    /// Reads the main header and those of the tile-parts, and refuses by name what cannot be decoded.
    pub fn read(codestream: &[u8]) -> Result<Parameters, DecodeError> {
        let MainHeader { image, capabilities, coding, quantisation } = MainHeader::parse(codestream)?;
        Plan::check_image(&image)?;
        let mut has_roi = !quantisation.roi_shifts.is_empty();
        let mut overrides: BTreeMap<usize, Vec<Segments>> = BTreeMap::new();
        for (part, _) in Headers::parse(codestream)?.tile_parts(codestream) {
            has_roi |= part.segments.contains(RGN);
            if part.segments.iter().any(|segment| matches!(segment.marker, COD | COC | POC)) {
                overrides.entry(part.id.tile.into()).or_default().push(part.segments);
            }
        }
        let mut parameters = Parameters { image, coding, tile_styles: BTreeMap::new() };
        require(capabilities.is_some(), "the code-blocks of JPEG 2000 Part 1")?;
        parameters.check_samples()?;
        require(!has_roi, "a region of interest")?;
        for (tile, headers) in overrides {
            let style = parameters.coding.for_tile(&headers, parameters.image.components.len())?;
            parameters.tile_styles.extend((style != parameters.coding).then_some((tile, style)));
        }
        parameters.check_styles()?;
        Ok(parameters)
    }

    /// The bits of every component's samples.
    pub fn depth(&self) -> u32 {
        self.image.components[0].depth
    }

    pub fn levels(&self) -> u32 {
        self.coding.components.get(0).levels()
    }

    /// A component's part of `area`, without the `reduce` finest levels.
    pub fn component_area(&self, area: Rect, component: usize, reduce: u32) -> Rect {
        area.subsampled(self.image.components[component].subsampling).reduced(reduce.min(self.levels()))
    }

    /// The picture's size, which is that of its first component, without the `reduce` finest levels.
    pub fn size(&self, reduce: u32) -> Size {
        self.component_area(self.image.area, 0, reduce).size()
    }

    /// Whether `format` has the picture's components, whatever their colours, at their depth or more. It may add alpha.
    pub fn fits(&self, format: &Format, reduce: u32) -> bool {
        let (own, size) = (&self.image.components, self.size(reduce));
        let first = own[0].subsampling;
        let has_all = format.components.len() == own.len() || (format.components.len(), own.len()) == (4, 3);
        let is_alike = own.iter().zip(format.components).enumerate().all(|(index, (own, stored))| {
            let step = Size::new(first.width * stored.subsampling.width, first.height * stored.subsampling.height);
            let samples = self.component_area(self.image.area, index, reduce).size();
            own.subsampling == step && samples == size.div_ceil(stored.subsampling)
        });
        has_all && is_alike && format.depth >= self.depth() && size.area() > 0
    }

    fn check_samples(&self) -> Result<(), DecodeError> {
        let components = &self.image.components;
        let all = |test: &dyn Fn(&ImageComponent) -> bool| components.iter().all(test);
        require(components.len() <= MAX_COMPONENTS, "more than four components")?;
        require(components.len() != 2, "two components")?;
        require(all(&|component| !component.signed), "signed samples")?;
        require(all(&|component| component.depth == self.depth()), "components of different depths")?;
        require(self.depth() <= MAX_DEPTH, "samples of more than 16 bits")?;
        let can_transform = matches!(&components[..], [a, b, c, ..] if a == b && a == c);
        require(can_transform || !self.coding.has_colour_transform, "a colour transform without three equal components")
    }

    fn check_styles(&self) -> Result<(), DecodeError> {
        let first = self.coding.components.get(0);
        for style in [&self.coding].into_iter().chain(self.tile_styles.values()) {
            require(
                style.has_colour_transform == self.coding.has_colour_transform,
                "a colour transform in some tiles only",
            )?;
            for own in (0..self.image.components.len()).map(|component| style.components.get(component)) {
                require(own.block_style.is_ht(), "the code-blocks of JPEG 2000 Part 1")?;
                require(own.wavelet == first.wavelet, "both wavelets in one picture")?;
                require(own.levels() == first.levels(), "different counts of levels in one picture")?;
            }
        }
        Ok(())
    }
}

fn require(condition: bool, feature_otherwise: &'static str) -> Result<(), DecodeError> {
    if condition { Ok(()) } else { Err(DecodeError::unsupported(feature_otherwise)) }
}
