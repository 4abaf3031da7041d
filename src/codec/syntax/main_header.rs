//! The main header as data.

use super::capabilities::Capabilities;
use super::coding_style::CodingStyle;
use super::error::SyntaxError;
use super::image::Image;
use super::markers::SOC;
use super::step_sizes::QuantisationStyle;
use super::tile_part::main_segments;

/// The parameters of a codestream of Part 1 or Part 15.
///
/// Comments, lengths and packed packet headers (COM, TLM, PLM and PPM) stay in [`Headers::main`](super::Headers::main).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MainHeader {
    pub image: Image,
    /// `None` for a codestream without HT code-blocks.
    pub capabilities: Option<Capabilities>,
    pub coding: CodingStyle,
    pub quantisation: QuantisationStyle,
}

impl MainHeader {
    /// `bytes` start at SOC, and reach at least through the first SOT marker.
    pub fn parse(bytes: &[u8]) -> Result<MainHeader, SyntaxError> {
        let (segments, _) = main_segments(bytes)?;
        let image = Image::read(segments)?;
        if image.has_extensions() {
            return Err(SyntaxError::Unsupported("the extensions of JPEG 2000 Part 2"));
        }
        Ok(MainHeader {
            capabilities: Capabilities::read(segments)?,
            coding: CodingStyle::read(segments, image.components.len())?,
            quantisation: QuantisationStyle::read(segments, image.components.len())?,
            image,
        })
    }

    /// Appends SOC and the segments.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend(SOC.to_be_bytes());
        self.image.write(out);
        if let Some(capabilities) = &self.capabilities {
            capabilities.write(out);
        }
        self.coding.write(out, self.image.components.len());
        self.quantisation.write(out, self.image.components.len());
    }
}
