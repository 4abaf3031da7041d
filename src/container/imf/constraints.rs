//! What App 2E allows of pictures, codestreams and sound, whichever encoder made them.

use crate::codec::Colour;
use crate::codec::encode::{imf_magnitude_bound, imf_max_levels, imf_precincts};
use crate::codec::geometry::{Rect, Size};
use crate::codec::syntax::markers::{COC, PPM, TLM};
use crate::codec::syntax::{BlockCoders, BlockStyle, Headers, Image, MainHeader, Progression};
use crate::codec::transform::Wavelet;
use crate::container::{Audio, Colorimetry, Frame, Picture, Ratio, Refusal, Scan};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edition {
    /// The earliest with HTJ2K, which more tools know.
    Of2021,
    /// Adds 8K.
    Fifth,
}

impl Edition {
    pub fn identification(self) -> &'static str {
        match self {
            Edition::Of2021 => "http://www.smpte-ra.org/ns/2067-21/2021",
            Edition::Fifth => "http://www.smpte-ra.org/ns/2067-21/5ED",
        }
    }
}

const HD: Size = Size::new(1920, 1080);
const HD_RATES: &[Ratio] = &[Ratio::new(25, 1), Ratio::new(30, 1), Ratio::new(30_000, 1001)];
const FILM_AND_HIGH_RATES: &[Ratio] =
    &[Ratio::new(24, 1), Ratio::new(24_000, 1001), Ratio::new(50, 1), Ratio::new(60, 1), Ratio::new(60_000, 1001)];

/// The codes of H.273 for transfer functions with one curve: BT.709's, BT.601's and BT.2020's two.
const SDR: &[u8] = &[1, 6, 14, 15];

/// A colorimetry of the standard, in the codes of H.273.
struct System {
    primaries: u8,
    transfers: &'static [u8],
    /// The one of `transfers` that labels the file.
    transfer: u8,
    /// For YCbCr.
    matrices: &'static [u8],
    depths: &'static [u32],
}

const SYSTEMS: [System; 7] = [
    System { primaries: 5, transfers: SDR, transfer: 1, matrices: &[5, 6], depths: &[8, 10] },
    System { primaries: 6, transfers: SDR, transfer: 1, matrices: &[5, 6], depths: &[8, 10] },
    System { primaries: 1, transfers: SDR, transfer: 1, matrices: &[1], depths: &[8, 10, 12, 16] },
    System { primaries: 9, transfers: SDR, transfer: 14, matrices: &[9], depths: &[10, 12] },
    System { primaries: 9, transfers: &[16], transfer: 16, matrices: &[9], depths: &[10, 12, 16] },
    System { primaries: 9, transfers: &[18], transfer: 18, matrices: &[9], depths: &[10, 12] },
    System { primaries: 12, transfers: &[16], transfer: 16, matrices: &[], depths: &[10, 12, 16] },
];

fn require(holds: bool, rule: impl FnOnce() -> String) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Refusal(format!("IMF App 2E {}", rule()))) }
}

/// Returns the picture as the file labels it, and the earliest edition that allows it.
pub fn check_picture(picture: &Picture) -> Result<(Picture, Edition), Refusal> {
    let (Image { components, area, .. }, is_rgb) = (&picture.header.image, picture.colour == Colour::Rgb);
    let (size, depth) = (area.size(), components[0].depth);
    if picture.scan != Scan::Progressive {
        return Err(Refusal("IMF is written only for progressive video: deinterlace it, or write MXF or MOV".into()));
    }
    let sampling = Vec::from_iter(components.iter().map(|one| (one.subsampling.width, one.subsampling.height)));
    let is_422 = !is_rgb && matches!(sampling[..], [(1, 1), (2, 1), (2, 1)] | [(1, 1), (2, 1), (2, 1), (1, 1)]);
    let is_444 = sampling.len() >= 3 && sampling.iter().all(|&factors| factors == (1, 1));
    require((is_422 || is_444) && components.iter().all(|one| one.depth == depth), || {
        "takes RGB, and YCbCr 4:2:2 or 4:4:4, of one depth: convert to a format such as I422_10LE".into()
    })?;

    let Colorimetry { primaries, transfer, matrix, full_range } = picture.colorimetry;
    let system = SYSTEMS.iter().find(|system| {
        system.primaries == primaries
            && system.transfers.contains(&transfer)
            && (is_rgb || system.matrices.contains(&matrix))
    });
    let system = system.ok_or_else(|| {
        Refusal(format!(
            "IMF App 2E takes BT.601, BT.709, BT.2020 with SDR, PQ or HLG, and RGB in P3-D65 with PQ. The caps' \
             colorimetry has the H.273 codes {primaries}, {transfer} and {matrix} for primaries, transfer and matrix"
        ))
    })?;
    require(is_rgb || !full_range, || "takes YCbCr only in narrow range".into())?;
    require(system.depths.contains(&depth), || {
        format!("takes this colorimetry at {:?} bits, not {depth}", system.depths)
    })?;

    let fits = |largest: Size| size.width <= largest.width && size.height <= largest.height;
    let has_rate = |rates: &[Ratio]| picture.rate.is_some_and(|rate| rates.contains(&rate));
    let is_601 = matches!(primaries, 5 | 6);
    if is_601 || (is_444 && !is_rgb) {
        require(fits(HD) && has_rate(HD_RATES) && depth <= 10 && !full_range && (is_601 || primaries == 1), || {
            "takes BT.601, and YCbCr 4:4:4, only as narrow-range SDR of up to 1920×1080 and 10 bits, at 25, 30 or \
             30000/1001 frames a second"
                .into()
        })?;
    }
    require(
        has_rate(HD_RATES) || has_rate(FILM_AND_HIGH_RATES) || (is_rgb && has_rate(&[Ratio::new(120, 1)])),
        || "takes 24, 30 and 60 frames a second, each also divided by 1.001, and 25 and 50, and 120 for RGB".into(),
    )?;
    let [in_2021, largest] = if is_rgb {
        [Size::new(4096, 3112), Size::new(8192, 6224)]
    } else {
        [Size::new(3840, 2160), Size::new(7680, 4320)]
    };
    require(fits(largest), || format!("takes such pictures up to {}×{}", largest.width, largest.height))?;

    let colorimetry = Colorimetry { transfer: system.transfer, ..picture.colorimetry };
    Ok((Picture { colorimetry, ..picture.clone() }, if fits(in_2021) { Edition::Of2021 } else { Edition::Fifth }))
}

pub fn check_codestream(frame: &Frame, edition: Edition) -> Result<(), Refusal> {
    let MainHeader { image, capabilities, coding, .. } = &frame.header;
    let headers = Headers::parse(&frame.codestream).map_err(|error| Refusal(format!("A frame is damaged: {error}")))?;
    let (style, size) = (&coding.components.default, image.area.size());
    let is_plain_ht = capabilities
        .is_some_and(|ht| ht.block_coders == BlockCoders::HtOnly && !ht.multiple_sets && !ht.region_of_interest);
    let bound = capabilities.map_or(0, |ht| ht.magnitude_bound);
    let limit =
        imf_magnitude_bound(image.components[0].depth, style.wavelet, coding.has_colour_transform, style.levels());
    let is_bound_fixed = edition == Edition::Fifth && style.wavelet == Wavelet::Reversible;
    let rules = [
        (
            is_plain_ht && image.profile == Image::NEEDS_CAP && style.block_style == BlockStyle::HT,
            "plain HT code-blocks",
        ),
        (image.area == Rect::of_size(size) && image.tile_origin == (0, 0) && image.tile_grid().area() == 1, "one tile"),
        (coding.layers == 1, "one layer"),
        (coding.progression == Progression::Rpcl && coding.progression_changes.is_empty(), "the progression RPCL"),
        ((1..=imf_max_levels(size)).contains(&style.levels()), "1 to 5 levels in 2K, to 6 in 4K and to 7 in 8K"),
        ((5..=7).contains(&style.block.x) && (5..=6).contains(&style.block.y), "code-blocks of 32 to 128 by 32 or 64"),
        (style.precincts == imf_precincts(style.levels()), "precincts of 128 at the lowest resolution and 256 above"),
        (
            headers.main.contains(TLM) && !headers.main.contains(PPM) && !headers.main.contains(COC),
            "TLM, and no PPM or COC",
        ),
        (headers.tile_parts(&frame.codestream).count() == style.precincts.len(), "a tile-part for each resolution"),
        (bound == limit || (bound < limit && !is_bound_fixed), "its own bound on magnitudes in CAP"),
    ];
    rules.into_iter().try_for_each(|(holds, rule)| {
        require(holds, || format!("needs codestreams with {rule}: encode with htj2kenc preset=imf"))
    })
}

pub fn check_audio(audio: &Audio) -> Result<(), Refusal> {
    require(audio.bits == 24 && matches!(audio.rate, 48_000 | 96_000), || {
        format!("takes 24-bit audio at 48 or 96 kHz, and this has {} bits at {} Hz", audio.bits, audio.rate)
    })
}
