//! Hands a clip to one element over and over, with no element in between, and waits for its output.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, select, unbounded};
use gst::ClockTime;
use gst::prelude::*;
use gst_video::{VideoFrameRef, VideoInfo};

use super::scenario::Memory;

/// Lets the encoder's threads fall asleep, as they do between a live source's frames.
const PAUSE: Duration = Duration::from_millis(2);

pub struct Feeder {
    pad: gst::Pad,
    clip: Vec<gst::Buffer>,
    memory: Memory,
    frame_duration: Duration,
    sent: usize,
    arrivals: Receiver<Instant>,
    /// Disconnects when the pipeline has failed.
    failure: Receiver<()>,
}

#[derive(Default)]
pub struct Punctuality {
    /// Frames that came out more than their duration after they were due to go in.
    pub late: usize,
    /// Frames that could not go in before the next was due.
    pub missing: usize,
    pub longest: Duration,
}

impl Feeder {
    pub fn new(
        encoder: &gst::Element,
        clip: &[gst::Buffer],
        memory: Memory,
        rate: u32,
        failure: Receiver<()>,
    ) -> Result<Feeder> {
        let [pad, output] = ["sink", "src"].map(|name| encoder.static_pad(name).expect("an encoder has both pads"));
        let (sender, arrivals) = unbounded();
        output.add_probe(gst::PadProbeType::BUFFER, move |_, _| {
            sender.send(Instant::now()).ok();
            gst::PadProbeReturn::Ok
        });
        // The source's own segment would clip frames outside its times.
        pad.send_event(gst::event::Segment::new(&gst::FormattedSegment::<ClockTime>::new()));
        let clip = if memory == Memory::Pinned { copy_to_pool(clip, &pad)? } else { clip.to_vec() };
        Ok(Feeder { pad, clip, memory, frame_duration: Duration::from_secs(1) / rate, sent: 0, arrivals, failure })
    }

    /// Sends whole rounds of the clip for at least this long. Gives their frames' count, and when the last came out.
    pub fn flood(&mut self, length: Duration) -> Result<(usize, Instant)> {
        let (began, before) = (Instant::now(), self.sent);
        while self.sent == before || began.elapsed() < length {
            (0..self.clip.len()).try_for_each(|_| self.send())?;
        }
        let last = (before..self.sent).try_fold(began, |_, _| self.arrival())?;
        Ok((self.sent - before, last))
    }

    /// Sends frames at their rate from `start` on, as a live source does, up to the end of those that are `judged`.
    pub fn live(&mut self, start: Instant, judged: Range<u32>) -> Result<Punctuality> {
        let (mut sent, mut result, duration) = (Vec::new(), Punctuality::default(), self.frame_duration);
        for (index, due) in (0..judged.end).map(|index| (index, start + duration * index)) {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            if due.elapsed() < duration {
                self.send()?;
                sent.push((index, due));
            } else {
                result.missing += usize::from(judged.contains(&index));
            }
        }
        for (index, due) in sent {
            let time = self.arrival()? - due;
            if judged.contains(&index) {
                (result.late, result.longest) = (result.late + usize::from(time > duration), result.longest.max(time));
            }
        }
        Ok(result)
    }

    pub fn frames_sent(&self) -> u64 {
        self.sent as u64
    }

    /// The time of one frame through the idle encoder.
    pub fn alone(&mut self) -> Result<Duration> {
        std::thread::sleep(PAUSE);
        let began = Instant::now();
        self.send()?;
        Ok(self.arrival()? - began)
    }

    fn send(&mut self) -> Result<()> {
        let frame = &self.clip[self.sent % self.clip.len()];
        // The copy shares the frame's memory.
        let mut buffer = frame.copy();
        let fields = buffer.make_mut();
        if self.memory == Memory::Pageable {
            // The same bytes in a new memory object, as from a source without a pool.
            let bytes = frame.clone().into_mapped_buffer_readable().ok().context("a frame cannot be read")?;
            fields.replace_all_memory(gst::Memory::from_slice(bytes));
        }
        let duration = ClockTime::try_from(self.frame_duration)?;
        fields.set_pts(duration * self.sent as u64);
        fields.set_dts(None);
        fields.set_duration(duration);
        fields.unset_flags(gst::BufferFlags::DISCONT);
        self.sent += 1;
        self.pad.chain(buffer).map(drop).context("the element refuses a frame")
    }

    fn arrival(&self) -> Result<Instant> {
        let arrival = select! {
            recv(self.arrivals) -> arrival => arrival.ok(),
            recv(self.failure) -> _ => None,
        };
        arrival.context("a frame is lost")
    }
}

fn copy_to_pool(clip: &[gst::Buffer], encoder: &gst::Pad) -> Result<Vec<gst::Buffer>> {
    let caps = encoder.current_caps().context("the encoder has no caps")?;
    let (info, mut query) = (VideoInfo::from_caps(&caps)?, gst::query::Allocation::new(Some(&caps), true));
    encoder.query(&mut query);
    let pool = query.allocation_pools().find_map(|(pool, ..)| pool).context("the encoder proposes no pool")?;
    pool.set_active(true)?;
    let copy = |frame: &gst::Buffer| {
        let mut pooled = pool.acquire_buffer(None)?;
        VideoFrameRef::from_buffer_ref_readable(frame, &info)?
            .copy(&mut VideoFrameRef::from_buffer_ref_writable(pooled.make_mut(), &info)?)?;
        Ok(pooled)
    };
    let copies = clip.iter().map(copy).collect();
    pool.set_active(false)?;
    copies
}
