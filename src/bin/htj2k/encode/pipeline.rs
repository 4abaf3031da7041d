//! Plays one source through the encoder into the output, and notes what went in.

use std::path::Path;
use std::sync::OnceLock;
use std::thread;

use anyhow::{Context, Result, anyhow};
use gst::prelude::*;
use gst_app::AppSrc;
use gst_video::{VideoBufferFlags, VideoFieldOrder, VideoTimeCodeMeta, prelude::*};
use xxhash_rust::xxh3::xxh3_64;

use super::target::Container;
use crate::launch;
use crate::runner::{self, Monitor};
use crate::source::{self, Labels, Layout, Nanos, Packet, Packets, Source};
use crate::verify::audio::{AudioHasher, AudioSum};

/// What the output must give back.
#[derive(Default)]
pub struct Written {
    pub frames: u64,
    /// Each frame's time from the first, and a fast hash of its pixels. Empty unless the encode is lossless.
    pub hashes: Vec<(Nanos, u64)>,
    pub audio: Vec<AudioSum>,
}

/// An `htj2kenc` with the user's properties.
pub struct Encoder(gst::Element);

impl Encoder {
    pub fn new(properties: &[String]) -> Result<Encoder> {
        let words = [&["htj2kenc".to_owned()], properties, &["!".into(), "fakesink".into()]].concat();
        let holder = launch::parse(&words)?;
        let element = launch::elements(&holder).remove(0);
        holder.remove(&element)?;
        element.set_property("name", "encoder");
        Ok(Encoder(element))
    }

    pub fn is_lossless(&self) -> bool {
        let is_unset =
            |name: &str| self.0.property_value(name).transform::<f64>().is_ok_and(|value| value.get() == Ok(0.0));
        ["qfactor", "bitrate", "target-psnr"].into_iter().filter(|name| self.0.has_property(name)).all(is_unset)
    }
}

pub struct Output<'a> {
    pub container: Container,
    pub path: &'a Path,
    pub title: &'a str,
}

pub fn play(source: Source, encoder: Encoder, output: &Output, monitor: &mut Monitor) -> Result<Written> {
    let Source { labels, frames, is_coded, start, duration, has_captions, audio, .. } = source;
    let (pipeline, is_hashed) = (gst::Pipeline::new(), encoder.is_lossless() && !is_coded);
    let path = output.path.to_str().context("the output's path is not UTF-8")?;
    let sink = output.container.add_sink(&pipeline, path, output.title, has_captions)?;

    let (video_input, layout) = if is_coded {
        (add_input(&pipeline, "video", &source::coded_caps(&labels), &sink)?, labels.layout())
    } else {
        let (caps, layout) = raw_caps(&labels)?;
        let queue = gst::parse::launch("queue max-size-buffers=4 max-size-time=0 max-size-bytes=0")?;
        pipeline.add_many([&encoder.0, &queue])?;
        encoder.0.link(&queue)?;
        queue.link_pads(None, &sink, Some(if output.container == Container::Frames { "sink" } else { "video" }))?;
        keep_colorimetry(&encoder.0, &labels);
        (add_input(&pipeline, "sink", &caps, &encoder.0)?, layout)
    };
    video_input.set_duration(duration.and_then(|time| time.try_into().ok()).map(gst::ClockTime::from_nseconds));
    if let Some(orientation) = labels.orientation {
        add_tag::<gst::tags::ImageOrientation>(&video_input, orientation.name);
    }
    let mut audio_inputs = Vec::new();
    for (number, (format, _)) in audio.iter().enumerate() {
        let input = add_input(&pipeline, &format!("audio_{number}"), &format.caps(), &sink)?;
        format.language.as_deref().inspect(|language| add_tag::<gst::tags::LanguageCode>(&input, language));
        audio_inputs.push(input);
    }

    // The first track that fails ends them all.
    let failure = &OnceLock::new();
    let feed = |input: &AppSrc, packets: Packets, buffer: &mut dyn FnMut(Packet) -> Result<gst::Buffer>| {
        let buffers = packets.take_while(|_| failure.get().is_none()).map(|packet| buffer(packet?));
        source::feed(input, buffers).map_err(|error| failure.set(error)).ok();
    };
    let mut label = frame_labeller(&labels)?;
    let (mut written, source_layout) = (Written::default(), labels.layout());
    monitor.watch(&pipeline);
    // An appsrc that never starts would block its feeder for ever. The cause is on the bus, where `play` finds it.
    if let Err(refusal) = pipeline.set_state(gst::State::Paused) {
        let error = runner::play(&pipeline, monitor).err().unwrap_or(refusal.into());
        pipeline.set_state(gst::State::Null).ok();
        monitor.end_run(false);
        return Err(error);
    }
    let played = thread::scope(|scope| {
        scope.spawn(|| {
            feed(&video_input, frames, &mut |frame| {
                written.frames += 1;
                if is_hashed {
                    written.hashes.push((frame.time - start, xxh3_64(&frame.data.map_readable()?)));
                }
                Ok(label(frame.map(|data| source_layout.repack(data, &layout))?.timed()))
            })
        });
        let track = |((format, samples), input)| {
            let mut hasher = AudioHasher::new(&format, start);
            scope.spawn(move || {
                feed(input, samples, &mut |packet| hasher.add(&packet).map(|()| packet.timed()));
                hasher.finish()
            })
        };
        let tracks: Vec<_> = audio.into_iter().zip(&audio_inputs).map(track).collect();
        let played = runner::play(&pipeline, monitor);
        let stopped = pipeline.set_state(gst::State::Null).context("the pipeline does not stop");
        let sums = tracks.into_iter().map(|track| track.join().map_err(|_| anyhow!("a reader has panicked")));
        played.and(stopped).and(sums.collect::<Result<Vec<_>>>())
    });
    monitor.end_run(played.is_ok() && failure.get().is_none());
    failure.get().map_or(Ok(()), |error| Err(anyhow!("{error:#}")))?;
    Ok(Written { audio: played?, ..written })
}

/// The encoder's input.
fn raw_caps(labels: &Labels) -> Result<(gst::Caps, Layout)> {
    let sampling = labels.format.sampling;
    let refusal = || format!("{} cannot be encoded with this GStreamer; add --pixel-format", labels.format.name);
    let (name, carrier) = sampling.encoder_format().with_context(refusal)?;
    let caps = labels.caps("video/x-raw").field("format", carrier.to_str());
    let caps = caps.field_if("coded-format", &name, name != carrier.to_str().as_str());
    Ok((caps.build().into(), Layout::of_gstreamer(sampling, carrier, labels.size)?))
}

fn add_input(pipeline: &gst::Pipeline, pad: &str, caps: &gst::Caps, next: &gst::Element) -> Result<AppSrc> {
    let input: AppSrc = gst::ElementFactory::make("appsrc").build()?.downcast().expect("it is one");
    source::prepare_input(&input, caps);
    pipeline.add(&input)?;
    input.link_pads(None, next, Some(pad).filter(|_| next.static_pad("sink").is_none()))?;
    Ok(input)
}

fn add_tag<'a, T: gst::Tag<'a, TagType = &'a str>>(input: &AppSrc, value: &'a str) {
    let mut tags = gst::TagList::new();
    tags.make_mut().add::<T>(&value, gst::TagMergeMode::Replace);
    input.send_event(gst::event::Tag::new(tags));
}

/// GStreamer's base class replaces a colorimetry whose matrix is unknown with a guess, range and all.
fn keep_colorimetry(encoder: &gst::Element, labels: &Labels) {
    let colorimetry = labels.colorimetry.to_string();
    let pad = encoder.static_pad("src").expect("an encoder has one");
    pad.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |_, info| {
        if let Some(gst::EventView::Caps(event)) = info.event().map(|event| event.view()) {
            let mut caps = event.caps_owned();
            caps.make_mut().set("colorimetry", &colorimetry);
            *info.event_mut().expect("it is an event") = gst::event::Caps::new(&caps);
        }
        gst::PadProbeReturn::Ok
    });
}

/// Gives each frame its field order, and the first its timecode.
fn frame_labeller(labels: &Labels) -> Result<impl FnMut(gst::Buffer) -> gst::Buffer + use<>> {
    let mut timecode = labels.parsed_timecode()?;
    let flags = match labels.field_order {
        Some(VideoFieldOrder::TopFieldFirst) => VideoBufferFlags::INTERLACED | VideoBufferFlags::TFF,
        Some(_) => VideoBufferFlags::INTERLACED,
        None => VideoBufferFlags::empty(),
    };
    Ok(move |mut frame: gst::Buffer| {
        let buffer = frame.make_mut();
        buffer.set_video_flags(flags);
        buffer.meta_mut::<VideoTimeCodeMeta>().map(|old| old.remove());
        timecode.take().map(|timecode| VideoTimeCodeMeta::add(buffer, &timecode));
        frame
    })
}
