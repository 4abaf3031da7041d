//! The two elements in harnesses, with the packets between them as plain bytes.

use std::sync::Once;

use gst::prelude::*;
use gst_check::Harness;
use gsthtj2k::codec::encode::{Preset, Settings};

use crate::common::cases::Case;
use crate::common::encode::on_cpu;
use crate::common::picture::{Content, Picture};

pub const RTP_CAPS: &str = "application/x-rtp,media=video,clock-rate=90000,encoding-name=JPEG2000-SCL";
pub const VIDEO_CAPS: &str = "image/x-jpc,framerate=50/1,sampling=YCbCr-4:2:2,colorimetry=bt709";
pub const FRAME: gst::ClockTime = gst::ClockTime::from_mseconds(20);
/// RTP's header and the payload header.
pub const HEADERS: usize = 20;

pub type Packet = Vec<u8>;

pub fn init() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        gst::init().unwrap();
        gsthtj2k::plugin_register_static().unwrap();
    });
}

pub fn harness(description: &str, caps: &str) -> Harness {
    init();
    let element = gst::parse::launch(description).unwrap();
    element.set_bus(Some(&gst::Bus::new()));
    let mut harness = Harness::with_element(&element, Some("sink"), Some("src"));
    harness.set_src_caps_str(caps);
    harness
}

pub fn bytes(buffer: &gst::Buffer) -> Vec<u8> {
    buffer.map_readable().unwrap().to_vec()
}

pub fn buffer(bytes: &[u8], pts: impl Into<Option<gst::ClockTime>>) -> gst::Buffer {
    init();
    let mut buffer = gst::Buffer::from_slice(bytes.to_vec());
    buffer.make_mut().set_pts(pts.into());
    buffer
}

pub fn drain(harness: &mut Harness) -> Vec<gst::Buffer> {
    std::iter::from_fn(|| harness.try_pull()).collect()
}

pub fn output_caps(harness: &Harness) -> gst::Structure {
    harness.sinkpad().unwrap().current_caps().unwrap().structure(0).unwrap().to_owned()
}

/// The texts of the errors and warnings that the element has posted.
pub fn complaints(harness: &Harness) -> Vec<String> {
    let text = |message: gst::Message| match message.view() {
        gst::MessageView::Error(error) => Some(error.error().to_string()),
        gst::MessageView::Warning(warning) => Some(warning.error().to_string()),
        _ => None,
    };
    harness.element().unwrap().bus().unwrap().iter().filter_map(text).collect()
}

pub fn low_latency(width: u32, height: u32) -> Case {
    Case::new("I422_10LE", width, height, Content::Natural).with(|settings| settings.preset = Preset::LowLatency)
}

pub fn encoded(case: &Case) -> Vec<u8> {
    on_cpu(&case.picture(), &case.settings, case.qfactor)
}

/// The `qfactor` that gives 2 bit/pixel, to within 2%.
pub fn qfactor_for_two_bits(picture: &Picture, settings: &Settings) -> f64 {
    let (mut low, mut high) = (80.0, 100.0);
    for _ in 0..12 {
        let qfactor = (low + high) / 2.0;
        match 8.0 * on_cpu(picture, settings, qfactor).len() as f64 / picture.size.area() as f64 {
            ..1.96 => low = qfactor,
            2.04.. => high = qfactor,
            _ => return qfactor,
        }
    }
    panic!("no qfactor from 80 up gives 2 bit/pixel")
}

pub fn is_main(packet: &Packet) -> bool {
    packet[12] >> 6 != 0
}

/// PID, if the packet signals a resync point.
pub fn resync(packet: &Packet) -> Option<u32> {
    let word = u32::from_be_bytes(packet[16..20].try_into().unwrap());
    (!is_main(packet) && packet[13] >= 0x80).then_some(word & 0xF_FFFF)
}

pub struct Sender {
    pub harness: Harness,
    frames: u64,
}

impl Sender {
    pub fn new(properties: &str) -> Sender {
        Sender::of(harness(&format!("rtpj2ksclpay {properties}"), VIDEO_CAPS))
    }

    pub fn of(harness: Harness) -> Sender {
        Sender { harness, frames: 0 }
    }

    /// As the next frame of 50 a second.
    pub fn send(&mut self, codestream: &[u8]) -> Vec<Packet> {
        self.frames += 1;
        self.harness.push(buffer(codestream, FRAME * (self.frames - 1))).unwrap();
        drain(&mut self.harness).iter().map(bytes).collect()
    }
}

pub struct Receiver(pub Harness);

impl Receiver {
    pub fn new(properties: &str) -> Receiver {
        Receiver(harness(&format!("rtpj2kscldepay {properties}"), RTP_CAPS))
    }

    /// The frames that these packets complete.
    pub fn receive<'a>(&mut self, packets: impl IntoIterator<Item = &'a Packet>) -> Vec<gst::Buffer> {
        for packet in packets {
            self.0.push(buffer(packet, None)).unwrap();
        }
        drain(&mut self.0)
    }

    pub fn codestreams<'a>(&mut self, packets: impl IntoIterator<Item = &'a Packet>) -> Vec<Vec<u8>> {
        self.receive(packets).iter().map(bytes).collect()
    }

    /// Also those that the end of the stream completes.
    pub fn receive_to_the_end<'a>(&mut self, packets: impl IntoIterator<Item = &'a Packet>) -> Vec<gst::Buffer> {
        let frames = self.receive(packets);
        self.0.push_event(gst::event::Eos::new());
        [frames, drain(&mut self.0)].concat()
    }

    pub fn stat(&self, name: &str) -> u64 {
        self.0.element().unwrap().property::<gst::Structure>("stats").get(name).unwrap()
    }

    /// Whole, concealed and dropped.
    pub fn frame_counts(&self) -> [u64; 3] {
        ["frames-whole", "frames-concealed", "frames-dropped"].map(|name| self.stat(name))
    }
}

pub fn is_corrupted(frame: &gst::Buffer) -> bool {
    frame.flags().contains(gst::BufferFlags::CORRUPTED)
}

pub fn without(packets: &[Packet], lost: &[usize]) -> Vec<Packet> {
    packets.iter().enumerate().filter(|(index, _)| !lost.contains(index)).map(|(_, packet)| packet.clone()).collect()
}
