//! Recognises raw HTJ2K codestreams. GStreamer's own typefinder gives up at their CAP marker.

use gst::glib;

use super::caps::{BARE, colour_fields};
use crate::codec::Colour;
use crate::codec::geometry::Size;

const SOC_AND_SIZ: [u8; 4] = [0xFF, 0x4F, 0xFF, 0x51];
const CAP: [u8; 2] = [0xFF, 0x50];
const COD: [u8; 2] = [0xFF, 0x52];
/// COD is among the first few segments of any real header.
const MOST_SEGMENTS: usize = 16;

pub fn register(plugin: &gst::Plugin) -> Result<(), glib::BoolError> {
    let any = gst::Caps::new_empty_simple(BARE);
    gst::TypeFind::register(
        Some(plugin),
        "htj2k_typefind",
        gst::Rank::PRIMARY,
        Some("j2c,jhc,jpc"),
        Some(&any),
        |find| {
            if let Some(caps) = recognise(find) {
                find.suggest(gst::TypeFindProbability::Maximum, &caps);
            }
        },
    )
}

/// With `sampling` and `colorspace`, since without them `jpeg2000parse` calls every picture RGB.
fn recognise(find: &mut gst::TypeFind) -> Option<gst::Caps> {
    let start = find.peek(0, 48).filter(|start| start.starts_with(&SOC_AND_SIZ))?;
    let components = usize::from(u16::from_be_bytes([start[40], start[41]]));
    let chroma = Size::new(start[46].into(), start[47].into());
    segment(find, CAP)?;
    let has_colour_transform = segment(find, COD)?[8] == 1;
    let colour = match components {
        1 => Colour::Grey,
        3 | 4 if has_colour_transform => Colour::Rgb,
        3 | 4 if matches!((chroma.width, chroma.height), (1, 1) | (2, 1) | (2, 2)) => Colour::YCbCr,
        _ => return Some(gst::Caps::new_empty_simple(BARE)),
    };
    let (samplings, colorspace) = colour_fields(colour, components, chroma);
    Some(gst::Caps::builder(BARE).field("sampling", samplings[0]).field("colorspace", colorspace).build())
}

/// The first bytes of the main header's segment with this marker.
fn segment(find: &mut gst::TypeFind, marker: [u8; 2]) -> Option<[u8; 9]> {
    let mut offset = 2;
    for _ in 0..MOST_SEGMENTS {
        let head: [u8; 9] = find.peek(offset, 9)?.try_into().ok()?;
        if head.starts_with(&marker) {
            return Some(head);
        }
        offset += 2 + i64::from(u16::from_be_bytes([head[2], head[3]]));
    }
    None
}
