//! The element between two pads that the test works, and whole pipelines.

// The GPU tests use only a part.
#![allow(dead_code)]

use std::sync::{Arc, Condvar, Mutex, Once};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, unbounded};
use gst::prelude::*;
use gst::{ClockTime, FlowError, FlowSuccess, MessageType};
use gst_video::{VideoFormat, VideoInfo};
use gsthtj2k::codec::Format;
use gsthtj2k::codec::geometry::Size;
use gsthtj2k::metrics::{FrameReport, StatsReport};

use crate::common::frame::pack;
use crate::common::picture::{Content, Picture};

pub const PATIENCE: Duration = Duration::from_secs(60);
/// At the 25 frames a second of [`caps_of`].
pub const FRAME: ClockTime = ClockTime::from_mseconds(40);

pub fn init() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        gst::init().unwrap();
        gsthtj2k::plugin_register_static().unwrap();
        // A critical means that GStreamer was misused.
        gst::glib::log_set_always_fatal(gst::glib::LogLevels::LEVEL_CRITICAL);
    });
}

pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub fn picture(format: &str, width: u32, height: u32, seed: u64) -> Picture {
    init();
    Picture::new(Format::by_name(format).unwrap(), Size::new(width, height), Content::Natural, seed)
}

pub fn info_of(picture: &Picture) -> VideoInfo {
    let Size { width, height } = picture.size;
    VideoInfo::builder(VideoFormat::from_string(picture.format.name), width, height).fps(25).build().unwrap()
}

/// With more fields, as in `interlace-mode=interleaved`.
pub fn caps_of(picture: &Picture, more: &str) -> gst::Caps {
    let separator = if more.is_empty() { "" } else { "," };
    format!("{}{separator}{more}", info_of(picture).to_caps().unwrap()).parse().unwrap()
}

/// In GStreamer's default layout, as frame `index` of a stream.
pub fn buffer_of(picture: &Picture, index: u64) -> gst::Buffer {
    let info = info_of(picture);
    let mut bytes = vec![0; info.size()];
    pack(picture, &mut bytes, info.offset(), &info.stride().iter().map(|&stride| stride as usize).collect::<Vec<_>>());
    stamped(gst::Buffer::from_mut_slice(bytes), index)
}

pub fn stamped(mut buffer: gst::Buffer, index: u64) -> gst::Buffer {
    buffer.make_mut().set_pts(FRAME * index);
    buffer.make_mut().set_duration(FRAME);
    buffer
}

pub fn bytes_of(buffer: &gst::BufferRef) -> Vec<u8> {
    buffer.map_readable().unwrap().to_vec()
}

pub fn segment_event() -> gst::Event {
    gst::event::Segment::new(&gst::FormattedSegment::<ClockTime>::new())
}

#[derive(Debug)]
pub enum Item {
    Buffer(gst::Buffer),
    Event(gst::Event),
}

/// How the test's sink pad behaves.
#[derive(Default)]
pub struct Manner {
    pub blocks: bool,
    pub refuses: Option<FlowError>,
    /// Anything, if `None`.
    pub accepts: Option<gst::Caps>,
    flushing: bool,
}

#[derive(Default)]
struct Steering {
    manner: Mutex<Manner>,
    changed: Condvar,
}

impl Steering {
    fn change(&self, change: impl FnOnce(&mut Manner)) {
        change(&mut self.manner.lock().unwrap());
        self.changed.notify_all();
    }
}

pub struct Rig {
    pub element: gst::Element,
    pub bus: gst::Bus,
    pub src: gst::Pad,
    pub sink: gst::Pad,
    /// What has reached the sink pad.
    pub items: Receiver<Item>,
    steering: Arc<Steering>,
}

impl Rig {
    /// `properties` as on a `gst-launch-1.0` line.
    pub fn stopped(properties: &str) -> Rig {
        Rig::around(&format!("htj2kenc {properties}"))
    }

    /// Any element, or a chain of them. It is stopped.
    pub fn around(line: &str) -> Rig {
        init();
        let flags = gst::ParseFlags::NO_SINGLE_ELEMENT_BINS;
        let (element, bus) = (gst::parse::bin_from_description_full(line, true, None, flags).unwrap(), gst::Bus::new());
        element.set_bus(Some(&bus));
        let (steering, (sender, items)) = (Arc::<Steering>::default(), unbounded());
        let (for_chain, for_events, for_queries) =
            ((steering.clone(), sender.clone()), (steering.clone(), sender), steering.clone());
        let sink = gst::Pad::builder(gst::PadDirection::Sink)
            .chain_function(move |_, _, buffer| {
                let (Steering { manner, changed }, sender) = (&*for_chain.0, &for_chain.1);
                let manner =
                    changed.wait_while(manner.lock().unwrap(), |manner| manner.blocks && !manner.flushing).unwrap();
                manner.flushing.then_some(FlowError::Flushing).or(manner.refuses).map_or(Ok(()), Err)?;
                sender.send(Item::Buffer(buffer)).map(|()| FlowSuccess::Ok).or(Err(FlowError::Flushing))
            })
            .event_function(move |_, _, event| {
                if let kind @ (gst::EventType::FlushStart | gst::EventType::FlushStop) = event.type_() {
                    for_events.0.change(|manner| manner.flushing = kind == gst::EventType::FlushStart);
                }
                for_events.1.send(Item::Event(event)).is_ok()
            })
            .query_function(move |pad, parent, query| {
                let accepts = for_queries.manner.lock().unwrap().accepts.clone().unwrap_or_else(gst::Caps::new_any);
                let gst::QueryViewMut::Caps(caps) = query.view_mut() else {
                    return gst::Pad::query_default(pad, parent, query);
                };
                caps.set_result(&accepts);
                true
            })
            .build();
        let src = gst::Pad::builder(gst::PadDirection::Src).build();
        src.link(&element.static_pad("sink").unwrap()).unwrap();
        element.static_pad("src").unwrap().link(&sink).unwrap();
        Rig { element, bus, src, sink, items, steering }
    }

    pub fn new(properties: &str, caps: &gst::Caps) -> Rig {
        let rig = Rig::stopped(properties);
        rig.start(caps);
        rig
    }

    pub fn start(&self, caps: &gst::Caps) {
        self.steer(|manner| manner.flushing = false);
        self.sink.set_active(true).unwrap();
        self.element.set_state(gst::State::Playing).unwrap();
        self.src.set_active(true).unwrap();
        self.src.push_event(gst::event::StreamStart::new("test"));
        self.set_caps(caps);
        self.src.push_event(segment_event());
    }

    /// From the sink up, as a pipeline does.
    pub fn stop(&self) {
        self.steer(|manner| manner.flushing = true);
        self.sink.set_active(false).unwrap();
        self.element.set_state(gst::State::Null).unwrap();
        self.src.set_active(false).unwrap();
    }

    pub fn steer(&self, change: impl FnOnce(&mut Manner)) {
        self.steering.change(change);
    }

    pub fn set_caps(&self, caps: &gst::Caps) {
        self.src.push_event(gst::event::Caps::new(caps));
    }

    pub fn push(&self, buffer: gst::Buffer) {
        assert_eq!(self.src.push(buffer), Ok(FlowSuccess::Ok), "{:?}", self.texts(MessageType::Error));
    }

    pub fn flush(&self) {
        self.src.push_event(gst::event::FlushStart::new());
        self.src.push_event(gst::event::FlushStop::new(true));
        self.src.push_event(segment_event());
    }

    /// The next buffer, past any events.
    pub fn pull(&self) -> gst::Buffer {
        loop {
            if let Item::Buffer(buffer) = self.items.recv_timeout(PATIENCE).expect("a buffer") {
                return buffer;
            }
        }
    }

    pub fn encode(&self, buffer: gst::Buffer) -> Vec<u8> {
        self.push(buffer);
        bytes_of(&self.pull())
    }

    /// Sends EOS, and gives the buffers that have not been pulled.
    pub fn finish(&self) -> Vec<gst::Buffer> {
        self.src.push_event(gst::event::Eos::new());
        let items: Vec<_> = self.items.try_iter().collect();
        assert!(
            matches!(items.last(), Some(Item::Event(last)) if last.type_() == gst::EventType::Eos),
            "{:?}",
            items.last()
        );
        items.into_iter().filter_map(|item| if let Item::Buffer(buffer) = item { Some(buffer) } else { None }).collect()
    }

    pub fn output_caps(&self) -> gst::Structure {
        self.sink.current_caps().unwrap().structure(0).unwrap().to_owned()
    }

    pub fn stats(&self) -> StatsReport {
        stats_of(&self.element)
    }

    /// Empties the bus.
    pub fn frame_reports(&self) -> Vec<FrameReport> {
        self.bus.iter().filter_map(|message| FrameReport::from_message(&message)).collect()
    }

    /// Empties the bus, and gives the texts of its errors, warnings or infos.
    pub fn texts(&self, kind: MessageType) -> Vec<String> {
        self.bus.iter().filter(|message| message.type_() == kind).map(|message| text_of(&message)).collect()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.stop();
    }
}

pub fn stats_of(element: &gst::Element) -> StatsReport {
    StatsReport::from_structure(&element.property::<gst::Structure>("stats")).unwrap()
}

pub fn text_of(message: &gst::Message) -> String {
    message.structure().unwrap().get::<gst::glib::Error>("gerror").unwrap().to_string()
}

pub fn tap(element: &gst::Element) -> Receiver<(Vec<u8>, gst::Caps)> {
    let (sender, receiver) = unbounded();
    element.static_pad("sink").unwrap().add_probe(gst::PadProbeType::BUFFER, move |pad, probe| {
        sender.send((bytes_of(probe.buffer().unwrap()), pad.current_caps().unwrap())).ok();
        gst::PadProbeReturn::Ok
    });
    receiver
}

/// A `gst-launch-1.0` line, which stops when this is dropped.
pub struct Line(pub gst::Pipeline);

impl Line {
    pub fn new(line: &str) -> Line {
        init();
        Line(gst::parse::launch(line).unwrap().downcast().unwrap())
    }

    pub fn named(&self, name: &str) -> gst::Element {
        self.0.by_name(name).unwrap()
    }

    /// Keeps a copy of what enters the named element.
    pub fn tap(&self, name: &str) -> Receiver<(Vec<u8>, gst::Caps)> {
        tap(&self.named(name))
    }

    /// Plays to the end, and gives every message.
    pub fn play(&self) -> Vec<gst::Message> {
        let (bus, mut messages) = (self.0.bus().unwrap(), Vec::new());
        self.0.set_state(gst::State::Playing).ok();
        loop {
            let message = bus.timed_pop(ClockTime::try_from(PATIENCE).ok()).expect("the pipeline has stalled");
            match message.type_() {
                MessageType::Eos => return messages,
                MessageType::Error => panic!("{message:?}"),
                _ => messages.push(message),
            }
        }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.0.set_state(gst::State::Null).unwrap();
    }
}
