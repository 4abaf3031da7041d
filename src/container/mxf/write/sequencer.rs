//! Turns timed frames and audio into edit units, each of one picture and the sound that goes with it.
//!
//! MXF has no timestamps: a unit's time is its number. So a stretch with no picture is filled by repeating a frame,
//! and one with no sound by silence. Nothing is dropped.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::{Bytes, BytesMut};

use crate::container::mxf::samples_before;
use crate::container::{Audio, Frame, Output, Picture, Ratio, Refusal, Streams, Timecode, Writer, ticks, time_of};

/// The longest stretch with no picture that is filled. The sound of that stretch waits in memory.
const MAX_FILL: Duration = Duration::from_secs(10);
/// Sound that outlasts the picture by no more than this goes in the last unit, with no frame added for it.
const MAX_OVERHANG: Duration = Duration::from_millis(500);
/// A frame may come one and a half units early, or this much if that is more.
const MIN_TOLERANCE: Duration = Duration::from_millis(40);
/// Sound that was cut at frame boundaries by another cadence ends this near to the end of the last unit.
const ROUNDING_SAMPLES: u64 = 2;

pub struct Unit {
    pub picture: Bytes,
    pub captions: Vec<Vec<u8>>,
    /// For each track, the pieces of its samples.
    pub sound: Vec<Vec<Bytes>>,
}

pub trait UnitWriter: Send {
    /// Refuses a frame that the file cannot hold. Every other is written later, at least once.
    fn accept(&mut self, frame: &Frame) -> Result<(), Refusal>;

    fn write(&mut self, unit: Unit, out: &mut Output) -> Result<(), Refusal>;

    fn finish(&mut self, out: &mut Output) -> Result<(), Refusal>;

    /// Whether the picture must end exactly on a sample of each sound track, and no track may end before it.
    fn needs_equal_lengths(&self) -> bool {
        false
    }
}

/// Tells the user of frames that were added.
pub type Notify = Box<dyn Fn(String) + Send>;

/// Edit units a second: frames, or fields where those are coded apart.
pub fn edit_rate(picture: &Picture) -> Result<Ratio, Refusal> {
    let rate = picture.rate.and_then(|rate| {
        let numer = rate.numer.checked_mul(picture.scan.pictures_per_frame())?;
        i32::try_from(numer).is_ok().then_some(Ratio::new(numer, rate.denom))
    });
    let refusal = "MXF needs a constant frame rate, and the caps give none: add videorate, or use htj2kmovmux";
    rate.ok_or_else(|| Refusal(refusal.into()))
}

/// The frames that are put before the first, to cover sound that starts earlier.
fn leading_frames(picture: &Picture) -> u64 {
    picture.rate.map_or(0, |rate| ticks(picture.start, rate))
}

/// The timecode of the file's first unit. It is zero for a stream that has none.
pub fn start_timecode(streams: &Streams) -> Result<Timecode, Refusal> {
    let rate = streams.picture.rate.unwrap_or(edit_rate(&streams.picture)?);
    let Some(timecode) = streams.timecode else { return Ok(Timecode { frames: 0, rate, drop_frame: false }) };
    let lead = ticks(time_of(leading_frames(&streams.picture), rate), timecode.rate);
    // Drop-frame counting skips two numbers in thirty at nine minutes in ten.
    let numbers = u64::from(timecode.rounded_rate().max(1));
    let day = 86_400 * numbers - if timecode.drop_frame { 1296 * (numbers / 15) } else { 0 };
    Ok(Timecode { frames: ((u64::from(timecode.frames) + day - lead % day) % day) as u32, ..timecode })
}

struct SoundTrack {
    labels: Audio,
    /// What waits for its unit: samples of silence, and then the queue.
    silence: u64,
    queue: VecDeque<Bytes>,
    /// Samples from the start of the file: those received, with the silence before them, and those put in units.
    received: u64,
    taken: u64,
    has_ended: bool,
}

impl SoundTrack {
    /// The samples up to `end`, with silence where there are none.
    fn take(&mut self, end: u64) -> Vec<Bytes> {
        let (count, frame_bytes) = (end.saturating_sub(self.taken), self.labels.frame_bytes());
        let silence = count.min(self.silence);
        (self.silence, self.taken) = (self.silence - silence, self.taken + count);
        let mut pieces = vec![BytesMut::zeroed(silence as usize * frame_bytes).freeze()];
        let mut missing = (count - silence) as usize * frame_bytes;
        while let Some(front) = self.queue.front_mut().filter(|_| missing > 0) {
            let piece = front.split_to(missing.min(front.len()));
            missing -= piece.len();
            pieces.push(piece);
            if front.is_empty() {
                self.queue.pop_front();
            }
        }
        pieces.push(BytesMut::zeroed(missing).freeze());
        pieces
    }

    /// The time at which the samples so far end.
    fn end(&self) -> Duration {
        time_of(self.received, self.labels.sample_rate())
    }
}

pub struct Sequencer<W> {
    writer: W,
    notify: Notify,
    rate: Ratio,
    pictures_per_frame: u64,
    /// The time of the first frame, and its unit.
    first_time: Duration,
    first_unit: u64,
    /// Pictures and their captions that wait for sound.
    queue: VecDeque<(Bytes, Vec<Vec<u8>>)>,
    /// The pictures of the latest frame.
    latest: VecDeque<Bytes>,
    written: u64,
    sound: Vec<SoundTrack>,
}

impl<W: UnitWriter> Sequencer<W> {
    pub fn new(writer: W, streams: &Streams, notify: Notify) -> Result<Sequencer<W>, Refusal> {
        let Streams { picture, audio, .. } = streams;
        if picture.start > MAX_FILL {
            return Err(no_picture(Duration::ZERO));
        }
        let track = |audio: &Audio| {
            let silence = ticks(audio.start, audio.sample_rate());
            SoundTrack {
                labels: audio.clone(),
                silence,
                queue: VecDeque::new(),
                received: silence,
                taken: 0,
                has_ended: false,
            }
        };
        let pictures_per_frame = picture.scan.pictures_per_frame().into();
        Ok(Sequencer {
            writer,
            notify,
            rate: edit_rate(picture)?,
            pictures_per_frame,
            first_time: picture.start,
            first_unit: leading_frames(picture) * pictures_per_frame,
            queue: VecDeque::new(),
            latest: VecDeque::new(),
            written: 0,
            sound: audio.iter().map(track).collect(),
        })
    }

    /// The units that have a picture.
    fn units(&self) -> u64 {
        self.written + self.queue.len() as u64
    }

    fn push_picture(&mut self, picture: Bytes, captions: Vec<Vec<u8>>) {
        self.latest.push_back(picture.clone());
        if self.latest.len() as u64 > self.pictures_per_frame {
            self.latest.pop_front();
        }
        self.queue.push_back((picture, captions));
    }

    /// Adds so many units of the latest frame, or of `first` where there has been none.
    fn repeat(&mut self, units: u64, first: Option<&Bytes>, reason: &str) {
        if units > 0 {
            let (frames, time) = (units.div_ceil(self.pictures_per_frame), time_of(self.units(), self.rate));
            (self.notify)(format!("A frame is repeated {frames} times at {time:.3?}, since {reason}"));
        }
        for _ in 0..units {
            let Some(picture) = self.latest.front().or(first) else { return };
            self.push_picture(picture.clone(), Vec::new());
        }
    }

    /// How many units lie between the last picture and a frame at `time`.
    fn missing_before(&self, time: Duration) -> Result<u64, Refusal> {
        let (due, unit) = (time_of(self.units(), self.rate), time_of(1, self.rate));
        let time = time.saturating_sub(self.first_time) + time_of(self.first_unit, self.rate);
        if due.saturating_sub(time) > MIN_TOLERANCE.max(unit * 3 / 2) {
            let Ratio { numer, denom } = self.rate;
            return Err(Refusal(format!(
                "At {due:.3?} pictures come faster than {numer}/{denom} a second, and MXF needs a constant rate: \
                 add videorate, or use htj2kmovmux"
            )));
        }
        let late = time.saturating_sub(due);
        if late > MAX_FILL + unit {
            return Err(no_picture(due));
        }
        // Up to three quarters of a unit is jitter. Fields are added in pairs, which keeps their order.
        let missing = ticks(late.saturating_sub(unit / 4), self.rate);
        Ok(missing - missing % self.pictures_per_frame)
    }

    /// Writes the units whose sound is there, but for the last, which takes any sound that outlasts the picture.
    fn write_ready(&mut self, out: &mut Output) -> Result<(), Refusal> {
        let is_ready = |this: &Self| {
            let end = |track: &SoundTrack| samples_before(this.written + 1, this.rate, track.labels.rate);
            this.sound.iter().all(|track| track.has_ended || track.received >= end(track))
        };
        while self.queue.len() > usize::from(!self.sound.is_empty()) && is_ready(self) {
            self.write_unit(false, out)?;
        }
        Ok(())
    }

    fn write_unit(&mut self, is_last: bool, out: &mut Output) -> Result<(), Refusal> {
        let Some((picture, captions)) = self.queue.pop_front() else { return Ok(()) };
        self.written += 1;
        let shortfall = if self.writer.needs_equal_lengths() { 0 } else { ROUNDING_SAMPLES };
        let sound = self.sound.iter_mut().map(|track| {
            let end = samples_before(self.written, self.rate, track.labels.rate);
            let ends_here = is_last && !track.queue.is_empty() && track.received + shortfall >= end;
            track.take(if ends_here { track.received } else { end })
        });
        let unit = Unit { picture, captions, sound: sound.collect() };
        self.writer.write(unit, out)
    }

    fn sound_overhang(&self) -> Duration {
        let end =
            self.sound.iter().filter(|track| !track.queue.is_empty()).map(SoundTrack::end).max().unwrap_or_default();
        end.saturating_sub(time_of(self.units(), self.rate))
    }
}

fn no_picture(time: Duration) -> Refusal {
    Refusal(format!(
        "From {time:.3?} there is no picture for over {MAX_FILL:?}, and MXF cannot hold such a gap: use htj2kmovmux"
    ))
}

impl<W: UnitWriter> Writer for Sequencer<W> {
    fn frame(&mut self, frame: Frame, out: &mut Output) -> Result<(), Refusal> {
        let missing = self.missing_before(frame.time)?;
        self.writer.accept(&frame)?;
        let reason = if self.units() == 0 { "the audio starts before the picture" } else { "the picture has a gap" };
        self.repeat(missing, Some(&frame.codestream), reason);
        self.push_picture(frame.codestream, frame.captions);
        self.write_ready(out)
    }

    fn audio(&mut self, track: usize, samples: Bytes, out: &mut Output) -> Result<(), Refusal> {
        let picture_end = time_of(self.units(), self.rate);
        let track = &mut self.sound[track];
        if track.end() > picture_end + MAX_FILL + MAX_OVERHANG {
            return Err(no_picture(picture_end));
        }
        track.received += (samples.len() / track.labels.frame_bytes()) as u64;
        track.queue.push_back(samples);
        self.write_ready(out)
    }

    fn end_audio(&mut self, track: usize) {
        self.sound[track].has_ended = true;
    }

    fn finish(mut self: Box<Self>, out: &mut Output) -> Result<(), Refusal> {
        let overhang = self.sound_overhang();
        if overhang > MAX_OVERHANG {
            let units = ticks(overhang, self.rate).next_multiple_of(self.pictures_per_frame);
            self.repeat(units, None, "the audio outlasts the picture");
        }
        if self.writer.needs_equal_lengths() {
            let Ratio { numer, denom } = self.rate;
            let ends_on_a_sample = |units: u64| {
                let is_whole =
                    |rate: u32| (u128::from(units) * u128::from(rate) * u128::from(denom)).is_multiple_of(numer.into());
                self.sound.iter().all(|track| is_whole(track.labels.rate))
            };
            let units = (0..numer.into()).find(|more| ends_on_a_sample(self.units() + more)).unwrap_or(0);
            self.repeat(units, None, "IMF needs the picture to end on an audio sample");
        }
        while !self.queue.is_empty() {
            self.write_unit(self.queue.len() == 1, out)?;
        }
        self.writer.finish(out)
    }
}
