//! Codestreams to feed, and the pictures in what comes out.

use gst_video::prelude::*;
use gst_video::{VideoFrameRef, VideoInfo};
use gsthtj2k::codec::Format;
use gsthtj2k::codec::geometry::Size;
use gsthtj2k::metrics::DecStatsReport;

use crate::common::frame::sample;
use crate::common::picture::Picture;
use crate::rig::{Rig, buffer_of, caps_of, init, stamped};

/// The codestreams of the encoder with these properties, and their caps. `labels` add to the input's.
pub fn encoded(pictures: &[Picture], properties: &str, labels: &str) -> (Vec<gst::Buffer>, gst::Caps) {
    let rig = Rig::new(&format!("backend=cpu {properties}"), &caps_of(&pictures[0], labels));
    pictures.iter().zip(0..).for_each(|(picture, index)| rig.push(buffer_of(picture, index)));
    (rig.finish(), rig.sink.current_caps().unwrap())
}

pub fn caps(text: &str) -> gst::Caps {
    init();
    text.parse().unwrap()
}

pub fn frame_of(bytes: Vec<u8>, index: u64) -> gst::Buffer {
    stamped(gst::Buffer::from_mut_slice(bytes), index)
}

pub fn decoder(properties: &str, caps: &gst::Caps) -> Rig {
    let rig = Rig::around(&format!("htj2kdec backend=cpu {properties}"));
    rig.start(caps);
    rig
}

pub fn stats(element: &gst::Element) -> DecStatsReport {
    DecStatsReport::from_structure(&element.property::<gst::Structure>("stats")).unwrap()
}

pub fn picture_in(buffer: &gst::BufferRef, caps: &gst::CapsRef) -> Picture {
    let info = VideoInfo::from_caps(caps).unwrap();
    let frame = VideoFrameRef::from_buffer_ref_readable(buffer, &info).unwrap();
    let (format, size) = (Format::by_name(info.name()).unwrap(), Size::new(info.width(), info.height()));
    let planes = format.components.iter().map(|component| {
        let Size { width, height } = size.div_ceil(component.subsampling);
        let (plane, stride) =
            (frame.plane_data(component.plane as u32).unwrap(), frame.plane_stride()[component.plane]);
        let row = |y: u32| {
            (0..width as usize).map(move |x| sample(format, component, &plane[(y as i32 * stride) as usize..], x))
        };
        (0..height).flat_map(row).collect()
    });
    Picture { format, size, planes: planes.collect() }
}

impl Rig {
    pub fn pull_picture(&self) -> Picture {
        picture_in(&self.pull(), &self.sink.current_caps().unwrap())
    }

    pub fn decode(&self, buffer: gst::Buffer) -> Picture {
        self.push(buffer);
        self.pull_picture()
    }
}

/// A JP2 or JPH file with an enumerated colour space. `more` goes into its header box.
pub fn boxed_file(brand: &[u8; 4], colour_space: u8, more: &[u8], codestream: &[u8]) -> Vec<u8> {
    let boxed = |kind: &[u8], body: &[u8]| [&(body.len() as u32 + 8).to_be_bytes(), kind, body].concat();
    let header = [&boxed(b"ihdr", &[0; 14]), &boxed(b"colr", &[1, 0, 0, 0, 0, 0, colour_space]), more].concat();
    let types = [*brand, [0; 4], *brand].concat();
    [boxed(b"jP  ", b"\r\n\x87\n"), boxed(b"ftyp", &types), boxed(b"jp2h", &header), boxed(b"jp2c", codestream)]
        .concat()
}
