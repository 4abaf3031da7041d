//! Recognises the MXF files that `htj2kmxfdemux` should get: those with HTJ2K pictures, and IMF's sound.

use bytes::Bytes;

use crate::codec::syntax::MainHeader;
use crate::container::mxf::read::{Item, OpenError, Reader, Source, Unavailable, mentions_ht_coding};

/// A stream in push mode shows at least 2 KiB, and mostly 4 KiB or more.
const FIRST_BYTES: [u32; 2] = [4096, 2048];
/// Bounds how far into a file the first picture is looked for.
const MAX_OFFSET: u64 = 32 << 20;

/// Plain `application/mxf` accepts these too, so `mxfdemux` can still be linked by name.
pub fn caps() -> gst::Caps {
    gst::Caps::builder("application/mxf").field("htj2k", true).build()
}

pub fn register(plugin: &gst::Plugin) -> Result<(), gst::glib::BoolError> {
    // The first typefinder to be certain wins, so this one must run before GStreamer's own.
    gst::TypeFind::register(
        Some(plugin),
        "htj2k_mxf_typefind",
        gst::Rank::PRIMARY + 1,
        Some("mxf"),
        Some(&caps()),
        |find| {
            if is_ours(find) {
                find.suggest(gst::TypeFindProbability::Maximum, &caps());
            }
        },
    )
}

fn is_ours(find: &mut gst::TypeFind) -> bool {
    let mut reader = match Reader::open(&mut Peeker(find)) {
        Ok(reader) => reader,
        Err(OpenError::Unavailable(_)) => {
            return FIRST_BYTES.iter().find_map(|&length| find.peek(0, length).map(mentions_ht_coding)) == Some(true);
        }
        Err(_) => return false,
    };
    match &reader.description.picture {
        None => reader.description.sound.iter().all(|track| track.is_imf),
        Some(picture) if picture.is_labelled_ht => true,
        Some(_) => match reader.next(&mut Peeker(find)) {
            Ok(Item::Picture { codestream, .. }) => {
                MainHeader::parse(&codestream).is_ok_and(|header| header.capabilities.is_some())
            }
            _ => false,
        },
    }
}

struct Peeker<'a>(&'a mut gst::TypeFind);

impl Source for Peeker<'_> {
    fn read(&mut self, offset: u64, length: usize) -> Result<Bytes, Unavailable> {
        let length = self.0.length().map_or(length as u64, |size| size.saturating_sub(offset).min(length as u64));
        match (offset, length) {
            (MAX_OFFSET.., _) => Err(Unavailable),
            (_, 0) => Ok(Bytes::new()),
            _ => self.0.peek(offset as i64, length as u32).map(Bytes::copy_from_slice).ok_or(Unavailable),
        }
    }

    fn size(&self) -> Option<u64> {
        None
    }
}
