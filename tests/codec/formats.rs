//! The table of formats agrees with GStreamer's own idea of them.

use gst_video::{VideoFormat, VideoInfo, VideoPackFlags};
use gsthtj2k::codec::geometry::Size;
use gsthtj2k::codec::{Colour, FORMATS, Format};

use crate::common::frame::pack;
use crate::common::picture::{Content, Picture};

/// The starts of the names that GStreamer 1.20 may lack. 1.28 has them all.
const NEWER: [&str; 11] =
    ["A420_12", "A420_16", "A422", "A444", "GBR_16", "RBGA", "Y216", "Y416", "GRAY10_LE16", "RGB10x2", "BGR10x2"];

#[test]
fn gstreamer_unpacks_the_samples_that_the_table_locates() {
    gst::init().unwrap();
    for format in FORMATS {
        match VideoFormat::from_string(format.name) {
            VideoFormat::Unknown => {
                let is_newer = NEWER.iter().any(|start| format.name.starts_with(start));
                assert!(is_newer && gst::version() < (1, 28, 0, 0), "GStreamer has no {}", format.name);
            }
            known => [Size::new(24, 6), Size::new(13, 5)].into_iter().for_each(|size| check(format, known, size)),
        }
    }
}

fn check(format: &'static Format, known: VideoFormat, size: Size) {
    let info = VideoInfo::builder(known, size.width, size.height).build().unwrap();
    let about = info.format_info();
    let colour = [(about.is_gray(), Colour::Grey), (about.is_yuv(), Colour::YCbCr), (about.is_rgb(), Colour::Rgb)];
    assert!(colour.contains(&(true, format.colour)), "{}", format.name);
    let depths: Vec<_> = format.components.iter().map(|component| format.stored_depth(component)).collect();
    assert_eq!(about.depth(), depths, "{}", format.name);
    let strides: Vec<_> = info.stride().iter().map(|&stride| stride as usize).collect();
    for (plane, (offset, stride)) in info.offset().iter().zip(&strides).enumerate() {
        let (row_bytes, rows) = format.plane_extent(plane, size);
        assert!(row_bytes <= *stride && offset + rows * stride <= info.size(), "{} at {size:?}", format.name);
    }

    let picture = Picture::new(format, size, Content::Noise, 7);
    // The bindings want every plane to be as high as the picture.
    let mut bytes = vec![0; 2 * info.size()];
    pack(&picture, &mut bytes, info.offset(), &strides);
    let planes: Vec<_> = info.offset().iter().map(|&offset| &bytes[offset..]).collect();
    for y in 0..size.height {
        // Alpha and then three components for each pixel, at the top of a word.
        let mut line = vec![0; size.width as usize * 4 * format.word_bytes()];
        about.unpack(VideoPackFlags::empty(), &mut line, &planes, info.stride(), 0, y as i32, size.width as i32);
        for (index, component) in format.components.iter().enumerate() {
            let word = |at: usize| match format.word_bytes() {
                1 => line[at].into(),
                _ => {
                    (u16::from_ne_bytes([line[2 * at], line[2 * at + 1]]) >> (16 - depths[index]))
                        * format.scale(component)
                }
            };
            let (by, width) = (component.subsampling, picture.plane_size(index).width);
            for x in 0..size.width {
                let wanted = picture.planes[index][(y / by.height * width + x / by.width) as usize];
                assert_eq!(
                    word(4 * x as usize + (index + 1) % 4),
                    wanted,
                    "{} component {index} at {x},{y}",
                    format.name
                );
            }
        }
    }
}
