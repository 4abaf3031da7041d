//! IMF Application 2E (SMPTE ST 2067-21): its picture track file, and a package of one composition.

mod constraints;
mod documents;
mod package;
mod xml;

use constraints::Edition;
pub use package::{Package, Settings};

use super::mxf::write::{Op1a, Unit, UnitWriter};
use super::{Frame, Output, Refusal, Streams};

/// A picture track file, which refuses all that the application does not allow.
pub struct PictureFile {
    mxf: Op1a,
    edition: Edition,
    drops_captions: bool,
}

impl PictureFile {
    /// A track file has no place for captions, so a frame that has some is refused unless it `drops_captions`.
    pub fn new(streams: &Streams, drops_captions: bool) -> Result<PictureFile, Refusal> {
        let (picture, edition) = constraints::check_picture(&streams.picture)?;
        Ok(PictureFile { mxf: Op1a::for_imf(&Streams { picture, ..streams.clone() })?, edition, drops_captions })
    }
}

impl UnitWriter for PictureFile {
    fn accept(&mut self, frame: &Frame) -> Result<(), Refusal> {
        if !frame.captions.is_empty() && !self.drops_captions {
            let refusal =
                "IMF has no place for CEA-708 captions: remove them with ccextractor remove-caption-meta=true";
            return Err(Refusal(refusal.into()));
        }
        constraints::check_codestream(frame, self.edition)?;
        self.mxf.accept(frame)
    }

    fn write(&mut self, unit: Unit, out: &mut Output) -> Result<(), Refusal> {
        self.mxf.write(unit, out)
    }

    fn finish(&mut self, out: &mut Output) -> Result<(), Refusal> {
        self.mxf.finish(out)
    }
}
