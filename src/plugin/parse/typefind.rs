//! Recognises a raw HTJ2K codestream by its main header.

use crate::codec::syntax::MainHeader;
use crate::codec::syntax::markers::SIGNATURE;
use crate::plugin::common::codestream_caps::Sampling;

pub const RAW_FILE: &str = "image/x-jphc";
/// Bounds how much of a file is read. The longest TLM of one part for each tile takes 400 kB.
const MAX_HEADER_BYTES: usize = 1 << 20;

pub fn register(plugin: &gst::Plugin) -> Result<(), gst::glib::BoolError> {
    let any = gst::Caps::new_empty_simple(RAW_FILE);
    gst::TypeFind::register(
        Some(plugin),
        "htj2k_typefind",
        gst::Rank::PRIMARY,
        Some("j2c,jhc,jpc"),
        Some(&any),
        |find| {
            if let Some(header) = main_header(find).filter(|header| header.capabilities.is_some()) {
                find.suggest(gst::TypeFindProbability::Maximum, &caps(&header));
            }
        },
    )
}

fn main_header(find: &mut gst::TypeFind) -> Option<MainHeader> {
    find.peek(0, SIGNATURE.len() as u32).filter(|&start| start == SIGNATURE)?;
    let length = MainHeader::bytes_needed(|at| {
        let at = (at < MAX_HEADER_BYTES).then_some(at as i64)?;
        Some(u16::from_be_bytes(*find.peek(at, 2)?.first_chunk()?))
    })?;
    MainHeader::parse(find.peek(0, length as u32)?).ok()
}

fn caps(header: &MainHeader) -> gst::Caps {
    let sampling = Sampling::of_codestream(&header.image, header.coding.has_colour_transform, None);
    gst::Caps::builder(RAW_FILE)
        .field_if("sampling", sampling.name(), sampling.has_name())
        .field_if("colorspace", sampling.colorspace(), sampling.has_name())
        .build()
}
