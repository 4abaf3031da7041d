//! The picture's labels, from its descriptor.

use std::time::Duration;

use bytes::Buf;
use num_integer::Integer;

use super::OpenError;
use super::sets::Set;
use crate::codec::Colour;
use crate::codec::syntax::MainHeader;
use crate::container::mxf::colour::{MATRICES, PRIMARIES, transfer_code};
use crate::container::mxf::items::*;
use crate::container::mxf::keys::{self, Ul};
use crate::container::mxf::klv;
use crate::container::{Colorimetry, ContentLight, FieldOrder, MasteringDisplay, Orientation, Picture, Ratio, Scan};

pub struct PictureTrack {
    /// Whether the label says so. `mxfmux` writes a malformed one.
    pub is_labelled_ht: bool,
    /// What the descriptor says the components are.
    pub colour: Option<Colour>,
    pub scan: Scan,
    pub(super) number: u32,
    pixels: u64,
    display_aspect: Option<Ratio>,
    /// The transfer function, the primaries and the matrix.
    labels: [Option<Ul>; 3],
    /// `None` where the descriptor gives no levels for this kind of samples.
    is_black_zero: Option<bool>,
    mastering_display: Option<MasteringDisplay>,
    content_light: Option<ContentLight>,
}

impl PictureTrack {
    pub(super) fn read(descriptor: Set, container: Ul, number: u32) -> Result<PictureTrack, OpenError> {
        let colour = match descriptor.bytes(PIXEL_LAYOUT) {
            _ if descriptor.is(CDCI_DESCRIPTOR) => Some(Colour::YCbCr),
            Some([b'Y' | b'U' | b'V', ..] | [b'A', _, b'Y', ..]) => Some(Colour::YCbCr),
            Some([b'R' | b'G' | b'B' | b'A', ..]) => Some(Colour::Rgb),
            _ => None,
        };
        // `mxfmux` gives every picture the levels of full-range RGB, and no sub-descriptor.
        let has_levels = descriptor.children(SUB_DESCRIPTORS).next().is_some();
        let black = descriptor.number::<u32>(BLACK_REF_LEVEL).or(descriptor.number(COMPONENT_MIN_REF));
        let side = |item| descriptor.number::<u32>(item).map_or(0, u64::from);
        let light = descriptor.number(MAX_CLL).zip(descriptor.number(MAX_FALL));
        Ok(PictureTrack {
            is_labelled_ht: descriptor
                .label(PICTURE_COMPRESSION)
                .is_some_and(|label| label.starts_as(keys::HT_CODING, 15)),
            colour,
            scan: scan(descriptor, container).ok_or(OpenError::Unsupported("several codestreams in an edit unit"))?,
            number,
            pixels: side(STORED_WIDTH) * side(STORED_HEIGHT),
            display_aspect: descriptor.ratio(IMAGE_ASPECT_RATIO),
            labels: [TRANSFER_CHARACTERISTIC, COLOR_PRIMARIES, CODING_EQUATIONS].map(|item| descriptor.label(item)),
            is_black_zero: black.filter(|_| has_levels).map(|black| black == 0),
            mastering_display: mastering_display(descriptor),
            content_light: light.map(|(max, max_frame_average)| ContentLight { max, max_frame_average }),
        })
    }

    /// Twice what four components of 16-bit noise take, and room for the headers of the most tiles.
    pub(super) fn max_bytes(&self) -> u64 {
        self.pixels.saturating_mul(18).saturating_add(16 << 20).min(i32::MAX as u64)
    }

    /// The labels of a stream whose first codestream has this `header` and `colour`.
    pub fn labels(&self, header: MainHeader, colour: Colour, edit_rate: Ratio) -> Picture {
        let ([transfer, primaries, matrix], size) = (self.labels, header.image.area.size());
        let pictures = u64::from(self.scan.pictures_per_frame());
        let primaries = PRIMARIES.code(primaries);
        let colorimetry = Colorimetry {
            primaries,
            transfer: transfer_code(transfer, primaries, header.image.components[0].depth),
            matrix: if colour == Colour::Rgb { 0 } else { MATRICES.code(matrix) },
            full_range: self.is_black_zero.unwrap_or(colour != Colour::YCbCr),
        };
        let pixel_aspect = self.display_aspect.and_then(|Ratio { numer, denom }| {
            reduced(u64::from(numer) * u64::from(size.height) * pictures, u64::from(denom) * u64::from(size.width))
        });
        Picture {
            header,
            colour,
            rate: reduced(edit_rate.numer.into(), u64::from(edit_rate.denom) * pictures),
            pixel_aspect: pixel_aspect.unwrap_or(Ratio::new(1, 1)),
            scan: self.scan,
            colorimetry,
            mastering_display: self.mastering_display,
            content_light: self.content_light,
            orientation: Orientation::default(),
            start: Duration::ZERO,
        }
    }
}

/// `None` if a term does not fit `i32`.
fn reduced(numer: u64, denom: u64) -> Option<Ratio> {
    let term = |term: u64| i32::try_from(term / numer.gcd(&denom)).ok().map(i32::cast_unsigned);
    Some(Ratio::new(term(numer)?, term(denom)?))
}

/// `None` for the wrappings that have other than one codestream in each edit unit.
fn scan(descriptor: Set, container: Ul) -> Option<Scan> {
    let lines = klv::split_batch(descriptor.bytes(VIDEO_LINE_MAP).unwrap_or_default()).filter_map(klv::number);
    let is_first_on_top = lines.fold(0, |parity, line| parity ^ line).is_odd();
    let is_first_shown_first = descriptor.number(FIELD_DOMINANCE) != Some(2u8);
    let order = if is_first_on_top == is_first_shown_first { FieldOrder::TopFirst } else { FieldOrder::BottomFirst };
    let is = |label| container.starts_as(label, 15);
    match descriptor.number::<u8>(FRAME_LAYOUT) {
        _ if is(keys::FIELDS) => Some(Scan::Fields(order)),
        _ if !is(keys::FRAMES) && !is(keys::PROGRESSIVE_FRAMES) => None,
        Some(1 | 4) => None,
        Some(3) => Some(Scan::Woven(order)),
        _ => Some(Scan::Progressive),
    }
}

fn mastering_display(descriptor: Set) -> Option<MasteringDisplay> {
    let point = |bytes: &mut &[u8]| Some([bytes.try_get_u16().ok()?, bytes.try_get_u16().ok()?]);
    let primaries = &mut descriptor.bytes(MASTERING_PRIMARIES)?;
    Some(MasteringDisplay {
        primaries: [point(primaries)?, point(primaries)?, point(primaries)?],
        white: point(&mut descriptor.bytes(MASTERING_WHITE)?)?,
        max_luminance: descriptor.number(MASTERING_MAXIMUM_LUMINANCE)?,
        min_luminance: descriptor.number(MASTERING_MINIMUM_LUMINANCE)?,
    })
}
