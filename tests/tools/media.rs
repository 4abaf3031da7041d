//! Making and reading media files with GStreamer's own elements.

use std::path::Path;

use gst::prelude::*;
use gst_video::{VideoFrameRef, VideoInfo};

use crate::rig::Line;

/// Pictures that all differ, with colour and without symmetry.
pub const MOVING: &str = "videotestsrc horizontal-speed=2";

/// Plays a line that has an element `file`.
fn with_file(line: &str, path: &Path) -> Line {
    let line = Line::new(line);
    line.named("file").set_property("location", path.to_str().unwrap());
    line
}

/// `streams` end in `muxer.`
pub fn write(path: &Path, muxer: &str, streams: &str) {
    with_file(&format!("{muxer} name=muxer ! filesink name=file {streams}"), path).play();
}

fn buffers(line: &Line) -> Vec<(Vec<u8>, gst::Caps)> {
    let tap = line.tap("sink");
    line.play();
    tap.try_iter().collect()
}

/// Each frame's planes, without the padding of their rows.
fn pictures(line: &Line) -> Vec<Vec<u8>> {
    let picture = |(bytes, caps): (Vec<u8>, gst::Caps)| {
        let (info, buffer) = (VideoInfo::from_caps(&caps).unwrap(), gst::Buffer::from_slice(bytes));
        let frame = VideoFrameRef::from_buffer_ref_readable(&buffer, &info).unwrap();
        let rows = |plane: u32| {
            let length = info.comp_width(plane as u8) as usize * info.comp_pstride(plane as u8) as usize;
            let rows = frame.plane_data(plane).unwrap().chunks(info.stride()[plane as usize] as usize);
            rows.flat_map(move |row| &row[..length]).copied()
        };
        (0..info.n_planes()).flat_map(rows).collect()
    };
    buffers(line).into_iter().map(picture).collect()
}

pub fn pictures_of(source: &str) -> Vec<Vec<u8>> {
    pictures(&Line::new(&format!("{source} ! fakesink name=sink")))
}

/// `reader` leads from the file's bytes to raw video.
pub fn pictures_through(path: &Path, reader: &str) -> Vec<Vec<u8>> {
    pictures(&with_file(&format!("filesrc name=file ! {reader} ! fakesink name=sink"), path))
}

pub fn pictures_in(path: &Path, format: &str) -> Vec<Vec<u8>> {
    pictures_through(path, &format!("decodebin ! video/x-raw ! videoconvert ! video/x-raw,format={format}"))
}

fn joined(line: &Line) -> Vec<u8> {
    buffers(line).into_iter().flat_map(|(bytes, _)| bytes).collect()
}

pub fn sound_of(source: &str) -> Vec<u8> {
    joined(&Line::new(&format!("{source} ! fakesink name=sink")))
}

pub fn sound_in(path: &Path, format: &str) -> Vec<u8> {
    let convert = format!("audioconvert dithering=none ! audio/x-raw,format={format}");
    // The video stays coded, since openjpegdec fails where nothing takes its output.
    let decode = "decodebin caps=\"audio/x-raw;image/x-j2c;image/x-jpc\" ! audio/x-raw";
    joined(&with_file(&format!("filesrc name=file ! {decode} ! {convert} ! fakesink name=sink"), path))
}

/// Over equally many pictures of 8 bits and of equal sizes.
#[track_caller]
pub fn psnr(these: &[Vec<u8>], those: &[Vec<u8>]) -> f64 {
    assert!(!these.is_empty() && these.iter().map(Vec::len).eq(those.iter().map(Vec::len)), "other counts or sizes");
    let (these, those) = (these.concat(), those.concat());
    let squares: f64 = these.iter().zip(those).map(|(&this, that)| f64::from(this.abs_diff(that)).powi(2)).sum();
    10.0 * (255.0 * 255.0 * these.len() as f64 / squares).log10()
}

/// The sizes of the buffers that `reader` makes of a file.
pub fn sizes_through(path: &Path, reader: &str) -> Vec<usize> {
    let line = with_file(&format!("filesrc name=file ! {reader} ! fakesink name=sink"), path);
    buffers(&line).iter().map(|(bytes, _)| bytes.len()).collect()
}
