//! Writes MOV, MP4 and MJ2.
//!
//! The file is fragmented while it grows, so it can be read whenever the writer dies:
//!
//! ```text
//! ftyp | free | moov (no samples) | moof mdat | moof mdat | …
//! ```
//!
//! At the end a `moov` with every sample is appended. One small write then turns `free` into the header of an `mdat`
//! that covers all before that `moov`, and leaves the plain file that editors expect. The file stays fragmented if
//! the output cannot seek, or if the index has outgrown its limit.

mod atom;
mod entries;
mod fragment;
mod frames;
mod index;
mod movie;

use std::mem;
use std::time::Duration;

use atom::atom;
use bytes::Bytes;
use fragment::Run;
use frames::Frames;
use index::Index;
use movie::{Media, Movie, Track};

use super::{Frame, Output, Ratio, Refusal, Scan, Streams, Writer, ticks, time_of};

/// A fragment is written this often. With the frame that waits for its duration, a crash costs under a second.
const FRAGMENT_TIME: Duration = Duration::from_millis(400);
/// Frames are written sooner where this many bytes of them wait. Small writes overlap with the next frame's hand-over.
const FRAGMENT_BYTES: usize = 256 << 10;
/// Bounds the memory of a long recording. `qtdemux` refuses a `moov` of over 32 MiB.
const MAX_INDEX_BYTES: usize = 24 << 20;
/// Keeps a fragment's audio far below the 2 GiB that its offsets reach.
const MAX_AUDIO_BYTES_PER_SECOND: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    Mov,
    Mp4,
    Mj2,
}

#[derive(Default)]
struct AudioQueue {
    written: u64,
    /// The sample frames in `data`.
    waiting: u32,
    data: Vec<Bytes>,
}

pub struct MovWriter {
    /// Its tracks are the picture, each audio track, and the timecode.
    movie: Movie,
    frames: Frames,
    audio: Vec<AudioQueue>,
    /// The timecode track's one sample, until it is written.
    timecode: Option<Run>,
    fragments: u32,
    fragment_start: Duration,
    /// The offset of `free`, or `None` if the file stays fragmented.
    placeholder: Option<u64>,
}

impl MovWriter {
    pub fn new(streams: Streams, variant: Variant, out: &mut Output) -> Result<MovWriter, Refusal> {
        check(&streams)?;
        let Streams { picture, audio, timecode, .. } = streams;
        let frames = Frames::new(&picture);
        let (timescale, start) = (frames.timescale.numer, picture.start);
        let queues = audio.iter().map(|_| AudioQueue::default()).collect();
        let media = [(timescale, start, Media::Picture(picture.into()))]
            .into_iter()
            .chain(audio.into_iter().map(|audio| (audio.rate, audio.start, Media::Audio(audio))))
            .chain(timecode.map(|timecode| (timescale, start, Media::Timecode(timecode))));
        let track = |((timescale, start, media), id)| Track { id, media, timescale, start, index: Index::default() };
        let movie = Movie { variant, tracks: media.zip(1..).map(track).collect() };
        let timecode = timecode.map(|timecode| Run {
            track_id: movie.tracks.len() as u32,
            time: ticks(start, frames.timescale),
            samples: vec![[ticks(time_of(1, timecode.rate), frames.timescale) as u32, 4]],
            data: vec![timecode.frames.to_be_bytes().to_vec().into()],
        });

        out.append(match variant {
            Variant::Mov => atom!(b"ftyp", b"qt  ", 0x200u32, b"qt  "),
            Variant::Mp4 => atom!(b"ftyp", b"isom", 0x200u32, b"isom", b"iso6", b"mp41"),
            Variant::Mj2 => [atom!(b"jP  ", b"\r\n\x87\n"), atom!(b"ftyp", b"mjp2", 0u32, b"mjp2", b"isom")].concat(),
        });
        let placeholder = out.is_seekable().then_some(out.position());
        out.append(atom!(b"free", 0u64));
        out.append(movie.header());
        let fragment_start = Duration::ZERO;
        Ok(MovWriter { movie, frames, audio: queues, timecode, fragments: 0, fragment_start, placeholder })
    }

    /// Writes a fragment if one is due, now that a stream has reached this time.
    fn advance(&mut self, now: Duration, out: &mut Output) {
        if now >= self.fragment_start + FRAGMENT_TIME {
            self.fragment_start = now;
            let is_stale = self.frames.latest().is_some_and(|[start, _]| now >= start + FRAGMENT_TIME);
            self.write_all(is_stale, out);
        } else if self.frames.ready_bytes() >= FRAGMENT_BYTES {
            let runs = self.timecode.take().into_iter().chain(self.frames.take(1, false)).collect();
            self.write_fragment(runs, out);
        }
    }

    fn write_all(&mut self, with_latest_frame: bool, out: &mut Output) {
        let mut runs: Vec<_> = self.timecode.take().into_iter().collect();
        for (queue, track) in self.audio.iter_mut().zip(&self.movie.tracks[1..]).filter(|(queue, _)| queue.waiting > 0)
        {
            // All the audio goes as one sample, as ffmpeg writes it, since readers index each sample of a fragment.
            let (count, data) = (mem::take(&mut queue.waiting), mem::take(&mut queue.data));
            let time = ticks(track.start, Ratio::new(track.timescale, 1)) + queue.written;
            let size = data.iter().map(Bytes::len).sum::<usize>() as u32;
            runs.push(Run { track_id: track.id, time, samples: vec![[count, size]], data });
            queue.written += u64::from(count);
        }
        runs.extend(self.frames.take(1, with_latest_frame));
        self.write_fragment(runs, out);
    }

    fn write_fragment(&mut self, runs: Vec<Run>, out: &mut Output) {
        if runs.is_empty() {
            return;
        }
        self.fragments = self.fragments.wrapping_add(1);
        let offsets = fragment::write(self.fragments, &runs, out);
        for (Run { track_id, samples, .. }, offset) in runs.into_iter().zip(offsets) {
            let Track { media, index, .. } = &mut self.movie.tracks[track_id as usize - 1];
            match media {
                Media::Picture(_) => {
                    index.add_chunk(offset, samples.len() as u32, samples.iter().map(|[_, size]| *size))
                }
                Media::Audio(_) => {
                    let [count, _] = samples[0];
                    index.add_chunk(offset, count, []);
                    index.add_durations(count, 1);
                }
                Media::Timecode(_) => index.add_chunk(offset, 1, []),
            }
        }

        let indexes = self.movie.tracks.iter().map(|track| &track.index);
        let is_too_long = indexes.clone().any(|index| index.samples() > u64::from(u32::MAX));
        if is_too_long || indexes.map(Index::bytes).sum::<usize>() > MAX_INDEX_BYTES {
            self.placeholder = None;
        }
        if self.placeholder.is_none() {
            self.movie.tracks.iter_mut().for_each(|track| track.index = Index::default());
        }
    }
}

impl Writer for MovWriter {
    fn frame(&mut self, frame: Frame, out: &mut Output) -> Result<(), Refusal> {
        if let Some(duration) = self.frames.push(frame)? {
            self.movie.tracks[0].index.add_durations(1, duration);
        }
        if let Some([_, end]) = self.frames.latest() {
            self.advance(end, out);
        }
        Ok(())
    }

    fn audio(&mut self, track: usize, samples: Bytes, out: &mut Output) -> Result<(), Refusal> {
        let (queue, Media::Audio(audio)) = (&mut self.audio[track], &self.movie.tracks[track + 1].media) else {
            return Ok(());
        };
        queue.waiting += (samples.len() / audio.frame_bytes()) as u32;
        queue.data.push(samples);
        let now = audio.start + time_of(queue.written + u64::from(queue.waiting), audio.sample_rate());
        self.advance(now, out);
        Ok(())
    }

    fn finish(mut self: Box<Self>, out: &mut Output) -> Result<(), Refusal> {
        self.write_all(true, out);
        let (Some(placeholder), Some(last)) = (self.placeholder, self.frames.last_duration()) else { return Ok(()) };
        let tracks = &mut self.movie.tracks;
        tracks[0].index.add_durations(1, last);
        let duration = tracks[0].index.duration().min(i32::MAX as u64) as u32;
        if let Some(Track { media: Media::Timecode(_), index, .. }) = tracks.last_mut() {
            index.add_durations(1, duration);
        }
        let covered = out.position() - placeholder;
        out.append(self.movie.with_index());
        out.overwrite(placeholder, [&1u32.to_be_bytes()[..], b"mdat", &covered.to_be_bytes()].concat());
        Ok(())
    }
}

fn check(Streams { picture, audio, timecode, .. }: &Streams) -> Result<(), Refusal> {
    let image = &picture.header.image;
    let (size, components) = (image.area.size(), image.components.len());
    let audio_bytes: u64 = audio.iter().map(|audio| u64::from(audio.rate) * audio.frame_bytes() as u64).sum();
    let reason = if matches!(picture.scan, Scan::Fields(_)) {
        "fields that are coded apart, since no reader weaves them. Encode whole interlaced frames".into()
    } else if size.width.max(size.height) > u32::from(u16::MAX) {
        format!("a picture of {}×{}: a side can be at most {}", size.width, size.height, u16::MAX)
    } else if components > 4 {
        format!("a picture of {components} components: the most is 4")
    } else if let Some(rate) =
        timecode.map(|timecode| timecode.rounded_rate()).filter(|&rate| rate > u32::from(u8::MAX))
    {
        format!("timecode at {rate} frames a second: the most is {}", u8::MAX)
    } else if audio_bytes > MAX_AUDIO_BYTES_PER_SECOND {
        format!("{audio_bytes} bytes of audio a second: the most is {MAX_AUDIO_BYTES_PER_SECOND}")
    } else {
        return Ok(());
    };
    Err(Refusal(format!("MOV, MP4 and MJ2 cannot hold {reason}")))
}
