//! All that describes a video but its samples, from ffprobe and from caps, and as caps.

use anyhow::{Context, Result, bail};
use gst::Fraction;
use gst_video::{
    ValidVideoTimeCode, VideoColorMatrix, VideoColorPrimaries, VideoColorRange, VideoColorimetry, VideoFieldOrder,
    VideoTimeCodeFlags, VideoTransferFunction,
};
use itertools::Itertools;

use super::pixels::{Colour, Layout, PixelFormat};
use super::probe::{Probe, Section};
use super::{SECOND, timing};

/// FFmpeg's names at the indexes of their H.273 codes, as far as GStreamer has those. 2 is "unspecified".
#[rustfmt::skip]
const PRIMARIES: [&str; 23] = [
    "", "bt709", "", "", "bt470m", "bt470bg", "smpte170m", "smpte240m", "film", "bt2020", "smpte428", "smpte431",
    "smpte432", "", "", "", "", "", "", "", "", "", "ebu3213",
];
#[rustfmt::skip]
const TRANSFERS: [&str; 19] = [
    "", "bt709", "", "", "bt470m", "bt470bg", "smpte170m", "smpte240m", "linear", "log100", "log316", "", "",
    "iec61966-2-1", "bt2020-10", "bt2020-12", "smpte2084", "", "arib-std-b67",
];
const MATRICES: [&str; 10] = ["gbr", "bt709", "", "", "fcc", "bt470bg", "smpte170m", "smpte240m", "", "bt2020nc"];

/// A turn or a mirroring that players apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Orientation {
    /// The value of GStreamer's tag.
    pub name: &'static str,
    /// The signs of the display matrix's top left corner.
    matrix: [i64; 4],
    /// FFmpeg's filters that apply it.
    pub filters: &'static str,
}

const ORIENTATIONS: [Orientation; 7] = [
    Orientation { name: "rotate-90", matrix: [0, 1, -1, 0], filters: "transpose=clock" },
    Orientation { name: "rotate-180", matrix: [-1, 0, 0, -1], filters: "hflip,vflip" },
    Orientation { name: "rotate-270", matrix: [0, -1, 1, 0], filters: "transpose=cclock" },
    Orientation { name: "flip-rotate-0", matrix: [-1, 0, 0, 1], filters: "hflip" },
    Orientation { name: "flip-rotate-90", matrix: [0, -1, -1, 0], filters: "transpose=clock_flip" },
    Orientation { name: "flip-rotate-180", matrix: [1, 0, 0, -1], filters: "vflip" },
    Orientation { name: "flip-rotate-270", matrix: [0, 1, 1, 0], filters: "transpose=cclock_flip" },
];

impl Orientation {
    pub fn swaps_sides(self) -> bool {
        self.matrix[0] == 0
    }

    pub fn reverses_lines(self) -> bool {
        self.matrix[3] < 0
    }

    /// `None` if the picture is upright.
    pub fn of_probe(sections: [&Section; 2]) -> Result<Option<Orientation>> {
        let of = |section: &Section| {
            let data = section.side_data("Display Matrix").or(section.side_data("displaymatrix"))?;
            let numbers: Vec<i64> = data.text("displaymatrix").split_whitespace().flat_map(str::parse).collect();
            (numbers.len() == 9).then(|| [0, 1, 3, 4].map(|index| numbers[index].signum()))
        };
        let Some(matrix) = sections.into_iter().find_map(of).filter(|&matrix| matrix != [1, 0, 0, 1]) else {
            return Ok(None);
        };
        let known = ORIENTATIONS.into_iter().find(|known| known.matrix == matrix);
        known.map(Some).context("its rotation is no multiple of 90 degrees; add --drop rotation")
    }
}

#[derive(Clone, Debug)]
pub struct Labels {
    pub size: [u32; 2],
    pub format: PixelFormat,
    /// `None` if nothing tells it. Where the rate varies, this is the usual one.
    pub rate: Option<Fraction>,
    pub is_steady: bool,
    pub pixel_aspect: Fraction,
    /// `None` for progressive video.
    pub field_order: Option<VideoFieldOrder>,
    /// Its range is always known.
    pub colorimetry: VideoColorimetry,
    /// These three are the values of caps fields.
    pub chroma_site: Option<String>,
    pub mastering_display: Option<String>,
    pub content_light: Option<String>,
    pub orientation: Option<Orientation>,
    /// The first frame's, with `;` before the frames for drop-frame.
    pub timecode: Option<String>,
}

impl Labels {
    pub fn new(size: [u32; 2], format: PixelFormat) -> Labels {
        let unknown = colorimetry(VideoColorRange::Unknown, [2; 3]);
        let mut labels = Labels {
            size,
            format,
            rate: None,
            is_steady: true,
            pixel_aspect: Fraction::new(1, 1),
            field_order: None,
            colorimetry: unknown,
            chroma_site: None,
            mastering_display: None,
            content_light: None,
            orientation: None,
            timecode: None,
        };
        labels.set_colorimetry(unknown);
        labels
    }

    pub fn layout(&self) -> Layout {
        self.format.layout(self.size)
    }

    /// Leaves out what cannot be true of this pixel format, and fills in its usual range.
    pub fn set_colorimetry(&mut self, stated: VideoColorimetry) {
        let colour = self.format.sampling.colour;
        let is_other_colour = stated.matrix() != VideoColorMatrix::Unknown
            && (stated.matrix() == VideoColorMatrix::Rgb) != (colour == Colour::Rgb);
        let matrix = match colour {
            Colour::Rgb => VideoColorMatrix::Rgb,
            Colour::YCbCr if !is_other_colour => stated.matrix(),
            _ => VideoColorMatrix::Unknown,
        };
        let range = match stated.range() {
            _ if self.format.name.starts_with("yuvj") => VideoColorRange::Range0_255,
            range if range != VideoColorRange::Unknown && (!is_other_colour || colour == Colour::Grey) => range,
            _ if colour == Colour::YCbCr => VideoColorRange::Range16_235,
            _ => VideoColorRange::Range0_255,
        };
        self.colorimetry = VideoColorimetry::new(range, matrix, stated.transfer(), stated.primaries());
    }

    /// Takes all but the colorimetry and the orientation, which can be refused.
    pub fn read_probe(&mut self, probe: &Probe, stream: &Section, frame: &Section) {
        // Where FFmpeg has not measured a rate, as for DV, it may give the rate of the stream's clock.
        let rate = |name| stream.ratio(name).filter(|rate| rate.numer() / rate.denom() < 1000);
        let [least, mean] = ["r_frame_rate", "avg_frame_rate"].map(rate);
        let quotient = stream.number("r_frame_rate").zip(stream.number("avg_frame_rate")).map(|(a, b)| a / b);
        let is_near = |value: f64| quotient.is_some_and(|quotient| (quotient / value - 1.0).abs() < 1e-4);
        let of_timecode =
            probe.streams_of("data").find_map(|data| data.tag("timecode").and(data.ratio("avg_frame_rate")));
        // FFmpeg gives the rate of fields for interlaced H.264.
        self.rate = if is_near(2.0) { mean.or(least) } else { least.or(of_timecode).or(mean) };
        self.is_steady = mean.is_none() || is_near(1.0) || is_near(2.0);

        let aspect = stream.ratio("sample_aspect_ratio").or(frame.ratio("sample_aspect_ratio"));
        self.pixel_aspect = aspect.unwrap_or(self.pixel_aspect);
        self.field_order =
            match (frame.count("interlaced_frame"), frame.count("top_field_first"), stream.text("field_order")) {
                (1, 1, _) | (0, _, "tt" | "tb") => Some(VideoFieldOrder::TopFieldFirst),
                (1, _, _) | (0, _, "bb" | "bt") => Some(VideoFieldOrder::BottomFieldFirst),
                _ => None,
            };
        let sites = [("left", "mpeg2"), ("center", "jpeg"), ("topleft", "cosited")];
        let site = sites.iter().find(|(name, _)| *name == stream.text("chroma_location"));
        self.chroma_site = site.map(|(_, site)| site.to_string());

        let side_data = |kind| stream.side_data(kind).or(frame.side_data(kind));
        self.mastering_display = side_data("Mastering display").and_then(mastering_display);
        self.content_light = side_data("Content light")
            .map(|light| format!("{}:{}", light.count("max_content"), light.count("max_average")));
        let mut holders = [stream, &probe.format].into_iter().chain(&probe.streams).chain([frame]);
        self.timecode = holders.find_map(|section| section.tag("timecode")).map(String::from);
    }

    /// Takes the fields of raw or coded caps, and those that [`Self::stored_caps`] adds.
    pub fn read_caps(&mut self, caps: &gst::StructureRef) {
        let text = |name| caps.get::<String>(name).ok();
        let fraction = |name| caps.get::<Fraction>(name).ok().filter(|fraction| fraction.numer() > 0);
        self.rate = self.rate.or(fraction("framerate"));
        self.pixel_aspect = fraction("pixel-aspect-ratio").unwrap_or(self.pixel_aspect);
        if text("interlace-mode").is_some_and(|mode| mode != "progressive") {
            // Where only the buffers had the order, it is taken to be the usual one for the height.
            let usual = if matches!(self.size[1], 240 | 243 | 480 | 486) { "bottom" } else { "top" };
            let order = text("field-order").filter(|order| order != "unknown").unwrap_or(usual.into());
            let is_top = order.starts_with("top");
            self.field_order =
                Some(if is_top { VideoFieldOrder::TopFieldFirst } else { VideoFieldOrder::BottomFieldFirst });
        }
        if let Some(stated) = text("colorimetry").and_then(|name| name.parse().ok()) {
            self.set_colorimetry(stated);
        }
        let orientation = text("image-orientation");
        self.orientation = ORIENTATIONS.into_iter().find(|known| Some(known.name) == orientation.as_deref());
        [self.chroma_site, self.mastering_display, self.content_light] =
            ["chroma-site", "mastering-display-info", "content-light-level"].map(text);
        self.timecode = text("timecode").or(self.timecode.take());
    }

    /// The fields that raw and coded caps share.
    pub fn caps(&self, media_type: &str) -> gst::structure::Builder {
        gst::Structure::builder(media_type)
            .field("width", self.size[0] as i32)
            .field("height", self.size[1] as i32)
            .field("framerate", self.rate.filter(|_| self.is_steady).unwrap_or(Fraction::new(0, 1)))
            .field("pixel-aspect-ratio", self.pixel_aspect)
            .field("interlace-mode", if self.field_order.is_some() { "interleaved" } else { "progressive" })
            .field_if_some("field-order", self.field_order.map(VideoFieldOrder::to_str))
            .field("colorimetry", self.colorimetry.to_string())
            .field_if_some("chroma-site", self.chroma_site.as_deref())
            .field_if_some("mastering-display-info", self.mastering_display.as_deref())
            .field_if_some("content-light-level", self.content_light.as_deref())
    }

    /// For a folder's `source.caps`.
    pub fn stored_caps(&self, frames: u64) -> gst::Caps {
        let fields = self
            .caps("video/x-raw")
            .field_if_some("format", self.format.sampling.encoder_format().map(|(name, _)| name))
            .field_if_some("image-orientation", self.orientation.map(|orientation| orientation.name))
            .field_if_some("timecode", self.timecode.as_deref())
            .field("frames", frames);
        fields.build().into()
    }

    pub fn parsed_timecode(&self) -> Result<Option<ValidVideoTimeCode>> {
        let parse = |text: &String| {
            let [hours, minutes, seconds, frames] = text.split([':', ';', '.']).flat_map(str::parse).collect_array()?;
            let flags =
                if text.contains([';', '.']) { VideoTimeCodeFlags::DROP_FRAME } else { VideoTimeCodeFlags::empty() };
            ValidVideoTimeCode::new(self.rate?, None, flags, hours, minutes, seconds, frames, 0).ok()
        };
        let refusal = |text| format!("its timecode {text} does not suit the frame rate; add --drop timecode");
        self.timecode.as_ref().map(|text| parse(text).with_context(|| refusal(text))).transpose()
    }

    /// Makes the rate steady, and keeps the timecode's time of day.
    pub fn change_rate(&mut self, rate: Fraction) -> Result<()> {
        if let Some(old) = self.rate.filter(|&old| old != rate)
            && let Some(code) = self.parsed_timecode()?
        {
            let frames = timing::count_in(timing::time_of(code.frames().into(), old), rate)
                .min(timing::count_in(SECOND, rate) - 1);
            self.timecode =
                Some(format!("{:02}:{:02}:{:02}:{frames:02}", code.hours(), code.minutes(), code.seconds()));
        }
        (self.rate, self.is_steady) = (Some(rate), true);
        Ok(())
    }

    pub fn set_timecode(&mut self, code: &ValidVideoTimeCode) {
        let mark = if code.flags().contains(VideoTimeCodeFlags::DROP_FRAME) { ';' } else { ':' };
        let text = format!("{:02}:{:02}:{:02}{mark}{:02}", code.hours(), code.minutes(), code.seconds(), code.frames());
        self.timecode = Some(text);
    }
}

/// From the H.273 codes of the matrix, the transfer and the primaries.
fn colorimetry(range: VideoColorRange, [matrix, transfer, primaries]: [u32; 3]) -> VideoColorimetry {
    VideoColorimetry::new(
        range,
        VideoColorMatrix::from_iso(matrix),
        VideoTransferFunction::from_iso(transfer),
        VideoColorPrimaries::from_iso(primaries),
    )
}

/// The first section that knows a label decides it.
pub fn colorimetry_of_probe(sections: [&Section; 2]) -> Result<VideoColorimetry> {
    let stated = |field| {
        let mut names = sections.into_iter().map(move |section| section.text(field));
        names.find(|name| !["", "unknown", "reserved"].contains(name))
    };
    let code = |field, names: &[&str]| match stated(field) {
        None => Ok(2),
        Some(name) => match names.iter().position(|known| *known == name) {
            Some(code) => Ok(code as u32),
            None => bail!("no output can hold its {field} of {name}; add --colorimetry to give it another label"),
        },
    };
    let range = match stated("color_range") {
        Some("pc") => VideoColorRange::Range0_255,
        Some("tv") => VideoColorRange::Range16_235,
        _ => VideoColorRange::Unknown,
    };
    let codes =
        [code("color_space", &MATRICES)?, code("color_transfer", &TRANSFERS)?, code("color_primaries", &PRIMARIES)?];
    Ok(colorimetry(range, codes))
}

fn mastering_display(data: &Section) -> Option<String> {
    let points = ["red_x", "red_y", "green_x", "green_y", "blue_x", "blue_y", "white_point_x", "white_point_y"];
    let units = points.map(|name| (name, 50_000.0)).into_iter().chain([("max_luminance", 1e4), ("min_luminance", 1e4)]);
    let values: Vec<_> = units.map(|(name, unit)| data.number(name).map(|value| (value * unit).round())).collect();
    values.iter().any(Option::is_some).then(|| values.iter().map(|value| value.unwrap_or(0.0)).join(":"))
}
