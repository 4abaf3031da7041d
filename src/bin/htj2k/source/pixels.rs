//! Pixel formats under FFmpeg's names and GStreamer's, and copies between layouts that change no sample.
//!
//! FFmpeg's scaler is not used for those copies, since some of its paths between RGB layouts go through YCbCr.

use anyhow::{Context, Result};
use gst_video::{VideoFormat, VideoInfo};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colour {
    Grey,
    YCbCr,
    Rgb,
}

/// The samples of a picture, whatever their layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampling {
    pub colour: Colour,
    pub depth: u32,
    /// The pixels across and down for one chroma sample.
    pub chroma: [u32; 2],
    pub has_alpha: bool,
}

const CHROMA_NAMES: [(&str, [u32; 2]); 5] =
    [("444", [1, 1]), ("422", [2, 1]), ("420", [2, 2]), ("411", [4, 1]), ("410", [4, 4])];

/// RGB in one plane: the name without its byte order, the depth, and the words of a pixel.
#[rustfmt::skip]
const PACKED: [(&str, u32, &str); 14] = [
    ("rgb24", 8, "RGB"), ("bgr24", 8, "BGR"), ("rgb48", 16, "RGB"), ("bgr48", 16, "BGR"),
    ("rgba", 8, "RGBA"), ("bgra", 8, "BGRA"), ("argb", 8, "ARGB"), ("abgr", 8, "ABGR"),
    ("rgb0", 8, "RGB-"), ("bgr0", 8, "BGR-"), ("0rgb", 8, "-RGB"), ("0bgr", 8, "-BGR"),
    ("rgba64", 16, "RGBA"), ("bgra64", 16, "BGRA"),
];

/// The bytes at which the components start in these families of GStreamer's formats, whose own table has them wrong.
const WORD_OFFSETS: [(&str, [usize; 4]); 5] = [
    ("Y412", [2, 0, 4, 6]),
    ("Y416", [2, 0, 4, 6]),
    ("Y21", [0, 2, 6, 0]),
    ("v216", [2, 0, 4, 0]),
    ("P01", [0, 0, 2, 0]),
];

impl Sampling {
    pub fn components(self) -> usize {
        (if self.colour == Colour::Grey { 1 } else { 3 }) + usize::from(self.has_alpha)
    }

    fn chroma_name(self) -> Option<&'static str> {
        CHROMA_NAMES.iter().find(|(_, chroma)| *chroma == self.chroma).map(|(name, _)| *name)
    }

    /// With a plane for each component.
    pub fn planar(self) -> Option<PixelFormat> {
        let alpha = if self.has_alpha { "a" } else { "" };
        let family = match self.colour {
            Colour::Grey => format!("gray{alpha}"),
            Colour::YCbCr => format!("yuv{alpha}{}p", self.chroma_name()?),
            Colour::Rgb => format!("gbr{alpha}p"),
        };
        PixelFormat::by_name(&if self.depth == 8 { family } else { format!("{family}{}le", self.depth) })
    }

    /// The name of a GStreamer format that the encoder takes, and a format in which this GStreamer can carry it.
    pub fn encoder_format(self) -> Option<(String, VideoFormat)> {
        let chroma = self.chroma_name()?;
        let name = match (self.colour, self.has_alpha, chroma, self.depth) {
            (_, _, _, 9 | 11 | 13..=15) | (Colour::Grey, _, _, 12) => return None,
            (Colour::Grey, _, _, 8) => "GRAY8",
            (Colour::Grey, _, _, 10) => "GRAY10_LE16",
            (Colour::Grey, ..) => "GRAY16_LE",
            (Colour::Rgb, false, _, 8) => "GBR",
            (Colour::Rgb, true, _, 8) => "GBRA",
            (Colour::Rgb, true, _, 16) => "RGBA64_LE",
            (Colour::Rgb, false, _, depth) => &format!("GBR_{depth}LE"),
            (Colour::Rgb, true, _, depth) => &format!("GBRA_{depth}LE"),
            (_, true, "444", 8) => "AYUV",
            (_, true, _, 8) => &format!("A{chroma}"),
            (_, true, _, depth) => &format!("A{chroma}_{depth}LE"),
            (_, _, "444", 8) => "Y444",
            (_, _, "422", 8) => "Y42B",
            (_, _, "420", 8) => "I420",
            (_, _, "411", 8) => "Y41B",
            (_, _, "410", 8) => "YUV9",
            (_, _, "444", depth) => &format!("Y444_{depth}LE"),
            (_, _, "422", 16) => "v216",
            (_, _, "420", 16) => "P016_LE",
            (_, _, _, depth) => &format!("I{chroma}_{depth}LE"),
        };
        let same_planes = match name.split_once('_') {
            Some(("GRAY10", _)) => "GRAY16_LE".into(),
            Some((family, _)) => format!("{family}_10LE"),
            None => name.to_owned(),
        };
        let known = [name, &same_planes].into_iter().find_map(|name| name.parse().ok())?;
        Some((name.into(), known))
    }
}

/// One of FFmpeg's formats.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PixelFormat {
    pub name: String,
    pub sampling: Sampling,
    /// As in [`PACKED`]. Empty for a planar format.
    packing: &'static str,
}

impl PixelFormat {
    pub fn by_name(name: &str) -> Option<PixelFormat> {
        let bare = name.strip_suffix("le").or(name.strip_suffix("be")).unwrap_or(name);
        let (colour, depth, chroma, has_alpha, packing) = match PACKED.iter().find(|(packed, ..)| *packed == bare) {
            Some(&(_, depth, words)) => (Colour::Rgb, depth, [1, 1], words.contains('A'), words),
            None => {
                let family = bare.trim_end_matches(|c: char| c.is_ascii_digit());
                let depth = bare[family.len()..].parse().unwrap_or(8);
                let (colour, chroma, has_alpha) = match family {
                    "gray" => (Colour::Grey, [1, 1], false),
                    "gbrp" | "gbrap" => (Colour::Rgb, [1, 1], family == "gbrap"),
                    _ => {
                        let chroma = family.strip_prefix("yuv")?.strip_suffix('p')?.trim_start_matches(['a', 'j']);
                        let (_, chroma) = CHROMA_NAMES.iter().find(|(name, _)| *name == chroma)?;
                        (Colour::YCbCr, *chroma, family.starts_with("yuva"))
                    }
                };
                (colour, depth, chroma, has_alpha, "")
            }
        };
        let name = if depth > 8 && name == bare { format!("{name}le") } else { name.into() };
        let sampling = Sampling { colour, depth, chroma, has_alpha };
        (8..=16).contains(&depth).then_some(PixelFormat { name, sampling, packing })
    }

    /// With no padding, as FFmpeg writes and hashes raw video.
    pub fn layout(&self, size: [u32; 2]) -> Layout {
        let Sampling { colour, depth, .. } = self.sampling;
        let word = depth.div_ceil(8) as usize;
        let mut layout = Layout::new(self.sampling, size, word, self.name.ends_with("be"));
        if self.packing.is_empty() {
            let order = if colour == Colour::Rgb { [1, 2, 0, 3] } else { [0, 1, 2, 3] };
            for &index in &order[..layout.components.len()] {
                let component = &mut layout.components[index];
                (component.offset, component.step, component.stride) = (layout.bytes, word, component.width * word);
                layout.bytes += component.stride * component.height;
            }
        } else {
            let step = self.packing.len() * word;
            let stride = size[0] as usize * step;
            for (component, letter) in layout.components.iter_mut().zip("RGBA".chars()) {
                let offset = self.packing.find(letter).unwrap_or_default() * word;
                (component.offset, component.step, component.stride) = (offset, step, stride);
            }
            layout.bytes = stride * size[1] as usize;
        }
        layout
    }
}

/// Where one component's samples lie, in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Component {
    offset: usize,
    step: usize,
    stride: usize,
    width: usize,
    height: usize,
}

/// Components are in the order Y Cb Cr or R G B, and then alpha.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    components: Vec<Component>,
    word: usize,
    is_big_endian: bool,
    /// The unused bits below a sample.
    shift: u32,
    pub bytes: usize,
}

impl Layout {
    fn new(sampling: Sampling, [width, height]: [u32; 2], word: usize, is_big_endian: bool) -> Layout {
        let component = |index| {
            let [across, down] = if index == 1 || index == 2 { sampling.chroma } else { [1, 1] };
            let (width, height) = (width.div_ceil(across) as usize, height.div_ceil(down) as usize);
            Component { width, height, ..Component::default() }
        };
        Layout {
            components: (0..sampling.components()).map(component).collect(),
            word,
            is_big_endian,
            shift: 0,
            bytes: 0,
        }
    }

    /// GStreamer's default layout of `format`, which holds samples of this depth in the low bits of its words.
    pub fn of_gstreamer(sampling: Sampling, format: VideoFormat, size: [u32; 2]) -> Result<Layout> {
        let info = VideoInfo::builder(format, size[0], size[1]).build().context("the picture is too large")?;
        Ok(Layout::of_info(sampling, &info))
    }

    /// The samples are the top bits of the format's, which may be deeper and may have an alpha that is not needed.
    pub fn of_frames(sampling: Sampling, info: &VideoInfo) -> Result<Layout> {
        let (format, top) = (info.format_info(), info.comp_depth(0) + info.format_info().shift()[0]);
        let has_components = info.n_components() as usize >= sampling.components();
        let shift = top.checked_sub(sampling.depth).filter(|_| has_components && !format.is_complex());
        let shift = shift.with_context(|| format!("{} cannot hold {sampling:?}", info.name()))?;
        Ok(Layout { shift, ..Layout::of_info(sampling, info) })
    }

    fn of_info(sampling: Sampling, info: &VideoInfo) -> Layout {
        let word = info.comp_depth(0).div_ceil(8) as usize;
        let mut layout = Layout::new(sampling, [info.width(), info.height()], word, info.name().ends_with("BE"));
        for (component, index) in layout.components.iter_mut().zip(0..) {
            let within_plane = WORD_OFFSETS.iter().find(|(family, _)| info.name().starts_with(family));
            component.offset = within_plane.map_or(info.comp_offset(index), |(_, offsets)| {
                info.offset()[info.comp_plane(index) as usize] + offsets[usize::from(index)]
            });
            (component.step, component.stride) = (info.comp_pstride(index) as usize, info.comp_stride(index) as usize);
        }
        Layout { bytes: info.size(), ..layout }
    }

    pub fn samples(&self) -> usize {
        self.components.iter().map(|component| component.width * component.height).sum()
    }

    /// Each row of each component, as the component and the row's first byte.
    fn rows(&self) -> impl Iterator<Item = (&Component, usize)> {
        self.components.iter().flat_map(|component| {
            (0..component.height).map(move |row| (component, component.offset + row * component.stride))
        })
    }

    fn read_row(&self, picture: &[u8], (component, start): (&Component, usize), row: &mut Vec<u16>) {
        let (bytes, step, shift) = (&picture[start..], component.step, self.shift);
        let (count, little, big) = (component.width, u16::from_le_bytes, u16::from_be_bytes);
        row.clear();
        match (self.word, self.is_big_endian) {
            (1, _) if step == 1 => row.extend(bytes[..count].iter().map(|&byte| u16::from(byte))),
            (1, _) => row.extend((0..count).map(|x| u16::from(bytes[x * step]))),
            (_, false) if step == 2 => {
                row.extend(bytes.as_chunks().0[..count].iter().map(|&word| little(word) >> shift))
            }
            (_, false) => row.extend((0..count).map(|x| little([bytes[x * step], bytes[x * step + 1]]) >> shift)),
            (_, true) => row.extend((0..count).map(|x| big([bytes[x * step], bytes[x * step + 1]]) >> shift)),
        }
    }

    fn write_row(&self, picture: &mut [u8], (component, start): (&Component, usize), row: &[u16]) {
        let bytes = &mut picture[start..];
        let word = |&sample: &u16| if self.is_big_endian { sample.to_be_bytes() } else { sample.to_le_bytes() };
        match (self.word, component.step) {
            (1, 1) => bytes.iter_mut().zip(row).for_each(|(byte, &sample)| *byte = sample as u8),
            (1, step) => bytes.iter_mut().step_by(step).zip(row).for_each(|(byte, &sample)| *byte = sample as u8),
            (_, 2) => bytes.as_chunks_mut().0.iter_mut().zip(row).for_each(|(place, sample)| *place = word(sample)),
            (_, step) => {
                bytes.chunks_mut(step).zip(row).for_each(|(place, sample)| place[..2].copy_from_slice(&word(sample)))
            }
        }
    }

    /// The same samples in the layout `to`, with the picture's captions. Padding is zero.
    pub fn repack(&self, picture: gst::Buffer, to: &Layout) -> Result<gst::Buffer> {
        if self == to {
            return Ok(picture);
        }
        let (source, mut target, mut row) = (picture.map_readable()?, vec![0; to.bytes], Vec::new());
        for (from_row, to_row) in self.rows().zip(to.rows()) {
            self.read_row(&source, from_row, &mut row);
            to.write_row(&mut target, to_row, &row);
        }
        let mut repacked = gst::Buffer::from_mut_slice(target);
        super::copy_captions(&picture, repacked.make_mut());
        Ok(repacked)
    }

    /// The sum of the squared differences from a picture in the layout `other`.
    pub fn squared_error(&self, picture: &[u8], other: &Layout, other_picture: &[u8]) -> u64 {
        let (mut these, mut those) = (Vec::new(), Vec::new());
        let of_row = |(this, that)| {
            self.read_row(picture, this, &mut these);
            other.read_row(other_picture, that, &mut those);
            these.iter().zip(&those).map(|(&this, &that)| u64::from(this.abs_diff(that)).pow(2)).sum::<u64>()
        };
        self.rows().zip(other.rows()).map(of_row).sum()
    }
}
