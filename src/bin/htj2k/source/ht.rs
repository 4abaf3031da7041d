//! HT video. FFmpeg 5.1 decodes it wrongly and reports nothing, so only our own decoder gets it.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow, bail, ensure};
use gst::prelude::*;
use gst_app::{AppSink, AppSrc};
use gst_video::{VideoCaptionMeta, VideoInfo, VideoMeta, VideoTimeCodeMeta};

use super::header::Header;
use super::labels::Labels;
use super::pixels::{Colour, Layout};
use super::timing::seconds;
use super::{Nanos, Packet, Packets, feed, prepare_input, until_error};
use crate::text;

/// Codestreams, with what they and their container say.
pub struct Coded {
    pub labels: Labels,
    pub header: Header,
    /// Whether each packet holds a frame as two codestreams.
    pub has_fields: bool,
    pub has_captions: bool,
    pub packets: Packets,
}

impl Coded {
    /// `is_rgb` is the container's label.
    pub fn new(mut packets: Packets, is_rgb: Option<bool>) -> Result<Coded> {
        let first = packets.next().context("it holds no frame")??;
        let header = Header::read(&first.data.map_readable()?)?;
        let mut labels = Labels::new(header.size, header.format(is_rgb)?);
        first.data.meta::<VideoTimeCodeMeta>().inspect(|meta| labels.set_timecode(&meta.tc()));
        let has_captions = first.data.meta::<VideoCaptionMeta>().is_some();
        let packets = Box::new([Ok(first)].into_iter().chain(packets));
        Ok(Coded { labels, header, has_fields: false, has_captions, packets })
    }

    /// A file for each picture. They have no times.
    pub fn of_files(files: Vec<PathBuf>) -> Result<Coded> {
        let read = |path: PathBuf| {
            let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            ensure!(bytes.ends_with(&[0xFF, 0xD9]), "the frame {} is cut short", path.display());
            Ok(Packet::new(0, gst::Buffer::from_mut_slice(bytes)))
        };
        Coded::new(Box::new(files.into_iter().map(read)), None)
    }

    /// `reader` leads from the file's bytes to single codestreams. The first gets the time 0.
    pub fn of_gstreamer(path: &Path, reader: &str, allows_damage: bool) -> Result<Coded> {
        let mut pipeline = Pipeline::new(&format!("filesrc name=input ! {reader}"), allows_damage)?;
        pipeline.input().set_property("location", path.to_str().context("its path is not UTF-8")?);
        let first = pipeline.pull()?.context("it holds no frame")?;
        let caps = first.caps().and_then(|caps| caps.structure(0)).context("it has no caps")?.to_owned();
        let time = |buffer: &gst::Buffer| buffer.pts().map_or(0, |time| time.nseconds() as Nanos);
        let (origin, mut first) = (first.buffer_owned().map_or(0, |buffer| time(&buffer)), Some(first));
        let packets = until_error(move || {
            let sample = first.take().map_or_else(|| pipeline.pull(), |first| Ok(Some(first)))?;
            Ok(sample
                .and_then(|sample| sample.buffer_owned())
                .map(|buffer| Packet::new(time(&buffer) - origin, buffer)))
        });
        Coded::new(packets, caps.get::<&str>("colorspace").ok().map(|space| space == "sRGB"))?.with_caps(&caps)
    }

    /// Takes the labels, and pairs the pictures if the caps show them to be fields.
    pub fn with_caps(mut self, caps: &gst::StructureRef) -> Result<Coded> {
        self.labels.read_caps(caps);
        let ([width, height], side) = (self.header.size, |name| caps.get::<i32>(name).unwrap_or(0) as u32);
        let stated = [side("width"), side("height")];
        // Release 0.1.0 stored the caps from before it turned the picture upright.
        let is_turned = width != height && stated == [height, width];
        self.has_fields = self.labels.field_order.is_some() && stated == [width, 2 * height];
        if is_turned && !self.has_fields {
            self.labels.pixel_aspect = gst::Fraction::new(1, 1) / self.labels.pixel_aspect;
        } else if self.has_fields {
            self.labels.size = stated;
            let mut fields = self.packets;
            self.packets = until_error(move || {
                let Some(mut first) = fields.next().transpose()? else { return Ok(None) };
                let second = fields.next().context("its last frame lacks a field")??;
                first.data.append(second.data);
                Ok(Some(first))
            });
        }
        Ok(self)
    }
}

pub fn caps(labels: &Labels) -> gst::Caps {
    let space = match labels.format.sampling.colour {
        Colour::Grey => "GRAY",
        Colour::YCbCr => "sYUV",
        Colour::Rgb => "sRGB",
    };
    labels.caps("image/x-jpc").field("alignment", "frame").field("colorspace", space).build().into()
}

/// Frames in the layout of the labels. No time may be negative.
pub fn decode(packets: Packets, labels: &Labels, allows_damage: bool) -> Result<Packets> {
    let mut pipeline = Pipeline::new("appsrc name=input ! htj2kdec", allows_damage)?;
    let input = pipeline.input().downcast::<AppSrc>().expect("it is one");
    prepare_input(&input, &caps(labels));
    pipeline.start();
    pipeline.feeder = Some(thread::spawn(move || feed(&input, packets.map(|packet| Ok(packet?.timed())))));

    let (sampling, size, layout, mut count) = (labels.format.sampling, labels.size, labels.layout(), 0);
    Ok(until_error(move || {
        let sample = pipeline.pull().with_context(|| format!("cannot decode frame {count}"))?;
        let Some((buffer, caps)) = sample.and_then(|sample| sample.buffer_owned().zip(sample.caps_owned())) else {
            return Ok(None);
        };
        let [time, duration] =
            [buffer.pts(), buffer.duration()].map(|time| time.unwrap_or_default().nseconds() as Nanos);
        let is_damaged = buffer.flags().contains(gst::BufferFlags::CORRUPTED) && !allows_damage;
        ensure!(!is_damaged, "frame {count} at {} is damaged; add --allow-damage to take it", seconds(time));
        let info = VideoInfo::from_caps(&caps)?;
        let is_default = buffer.meta::<VideoMeta>().is_none_or(|meta| meta.stride() == info.stride());
        ensure!([info.width(), info.height()] == size && is_default, "the picture's size changes at frame {count}");
        count += 1;
        Ok(Some(Packet { time, duration, data: Layout::of_frames(sampling, &info)?.repack(buffer, &layout)? }))
    }))
}

/// Ends in an `appsink`. Stopped when dropped.
struct Pipeline {
    pipeline: gst::Pipeline,
    sink: AppSink,
    allows_damage: bool,
    is_started: bool,
    feeder: Option<JoinHandle<Result<()>>>,
}

impl Pipeline {
    fn new(line: &str, allows_damage: bool) -> Result<Pipeline> {
        let line = format!("{line} ! appsink name=output sync=false max-buffers=2 enable-last-sample=false");
        let pipeline = crate::launch::parse(&[line])?;
        let sink = pipeline.by_name("output").and_downcast().expect("the line has it");
        Ok(Pipeline { pipeline, sink, allows_damage, is_started: false, feeder: None })
    }

    fn input(&self) -> gst::Element {
        self.pipeline.by_name("input").expect("the line has it")
    }

    /// A failure is on the bus too.
    fn start(&mut self) {
        if !std::mem::replace(&mut self.is_started, true) {
            self.pipeline.set_state(gst::State::Playing).ok();
        }
    }

    /// The samples from before an error come first.
    fn pull(&mut self) -> Result<Option<gst::Sample>> {
        self.start();
        loop {
            if let Some(sample) = self.sink.try_pull_sample(gst::ClockTime::from_mseconds(100)) {
                return Ok(Some(sample));
            }
            let has_ended = self.sink.is_eos();
            if let Some(feeder) = self.feeder.take_if(|_| has_ended) {
                // It may still be blocked, if the decoder has ended the stream after an error.
                let fault = self.fault();
                self.pipeline.set_state(gst::State::Null)?;
                let fed = feeder.join().map_err(|_| anyhow!("a reader has panicked"))?;
                return fed.and(fault).map(|()| None);
            }
            self.fault()?;
            if has_ended {
                return Ok(None);
            }
        }
    }

    fn fault(&self) -> Result<()> {
        for message in self.pipeline.bus().expect("a pipeline has a bus").iter() {
            let text = || text::describe(&message).unwrap_or_default();
            match message.view() {
                gst::MessageView::Error(_) => bail!(text()),
                gst::MessageView::Warning(warning) if warning.error().is::<gst::StreamError>() => {
                    ensure!(self.allows_damage, "{}; add --allow-damage to take what decodes", text())
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.pipeline.set_state(gst::State::Null).ok();
    }
}
