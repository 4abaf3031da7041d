//! Reads a source for `encode` and `verify`: its frames, its audio and their labels, or an error.
//!
//! FFmpeg's programs take the containers apart and decode all but HT. Nothing links to FFmpeg, so the other commands
//! run without it. Each track is an iterator of its own, which ends without an error only if the track was whole.

mod audio;
mod chunks;
mod convert;
mod ffmpeg;
mod file;
mod header;
mod ht;
mod imf;
mod input;
mod labels;
mod nut;
mod pixels;
mod probe;
mod selection;
mod timing;
mod video;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use anyhow::{Context, Result, ensure};
use gst_app::AppSrc;
use gst_video::VideoCaptionMeta;

pub use self::audio::{AudioDepths, AudioFormat};
use self::file::MediaFile;
pub use self::ht::caps as coded_caps;
pub use self::imf::ASSET_MAP;
pub use self::input::{Input, STORED_CAPS, is_still};
pub use self::labels::Labels;
pub use self::pixels::{Colour, Layout, PixelFormat};
use self::probe::Section;
pub use self::selection::{Part, Selection};
pub use self::timing::{ROUNDING, count_in, seconds, time_of};
use self::video::Track;

pub type Nanos = i64;
pub const SECOND: Nanos = 1_000_000_000;

/// A frame, a frame's codestreams, or some audio samples.
#[derive(Clone)]
pub struct Packet {
    pub time: Nanos,
    pub duration: Nanos,
    pub data: gst::Buffer,
}

pub type Packets = Box<dyn Iterator<Item = Result<Packet>> + Send>;

impl Packet {
    fn new(time: Nanos, data: gst::Buffer) -> Packet {
        Packet { time, duration: 0, data }
    }

    pub fn map(self, change: impl FnOnce(gst::Buffer) -> Result<gst::Buffer>) -> Result<Packet> {
        Ok(Packet { data: change(self.data)?, ..self })
    }

    /// The buffer with the packet's times.
    pub fn timed(mut self) -> gst::Buffer {
        let [time, duration] = [self.time, self.duration].map(|time| gst::ClockTime::from_nseconds(time.max(0) as u64));
        let buffer = self.data.make_mut();
        buffer.set_pts(time);
        buffer.set_dts(None);
        buffer.set_duration(duration);
        self.data
    }
}

/// What the output asks of the source.
#[derive(Default)]
pub struct Needs {
    pub audio_depths: AudioDepths,
    /// Set if the frame rate must be steady. It ends the error's sentence.
    pub steady_rate: Option<String>,
    /// An HT source's codestreams are wanted as they are.
    pub codestreams: bool,
}

/// Times count from the start of the earliest track.
pub struct Source {
    pub labels: Labels,
    /// Raw video in the labels' layout, unless `is_coded`.
    pub frames: Packets,
    pub is_coded: bool,
    /// The first frame's time.
    pub start: Nanos,
    /// For a progress bar.
    pub duration: Option<Nanos>,
    /// Whether it is HT that was coded with loss.
    pub is_lossy_ht: bool,
    /// Whether the frames carry captions.
    pub has_captions: bool,
    pub audio: Vec<(AudioFormat, Packets)>,
    /// What the user should know, though it does not stop the job.
    pub notes: Vec<String>,
}

impl Source {
    pub fn open(input: &Input, selection: &Selection, needs: &Needs) -> Result<Source> {
        let Track { conversion, coding, packets, file, first_frame, mut notes } = Track::open(input, selection)?;
        let mut labels = conversion.to.clone();
        if let Some(file) = &file {
            notes.extend(check_other_parts(
                file,
                &first_frame,
                coding.as_ref().is_some_and(|c| c.has_captions),
                selection,
            )?);
        }
        let frames = Track::timed(packets, file.as_ref(), &labels, selection);
        let (frames, first_time) = select_frames(frames, file.as_ref(), &mut labels, selection, needs)?;

        let others: Vec<_> = input.audio.iter().map(|path| MediaFile::open(path)).collect::<Result<_>>()?;
        let files = file.iter().chain(&others).filter(|_| !selection.drops(Part::Audio));
        let (mut audio, mut origin) = (Vec::new(), first_time);
        for (file, stream) in files.flat_map(|file| file.probe.streams_of("audio").map(move |stream| (file, stream))) {
            let format = AudioFormat::of_stream(stream, selection, needs.audio_depths)?;
            let start = selection.start.map_or(-FAR, |_| first_time);
            let window = start..selection.duration.map_or(FAR, |duration| first_time + duration);
            let samples =
                audio::gapless(file.samples(stream, &format, selection)?, &format, window, selection.allow_damage);
            let (samples, time) = peek(samples)?;
            origin = origin.min(time.unwrap_or(origin));
            audio.push((format, samples));
        }
        let shift = |packets: Packets| -> Packets {
            Box::new(packets.map(move |packet| packet.map(|packet| Packet { time: packet.time - origin, ..packet })))
        };

        let mut frames = shift(frames);
        let keeps_captions = !selection.drops(Part::Captions);
        let is_coded = needs.codestreams && coding.as_ref().is_some_and(|coding| !coding.has_fields);
        let can_copy = coding.is_some() && !conversion.changes_pixels();
        ensure!(can_copy || !needs.codestreams, "--copy needs an HT source, and no option that changes its pixels");
        if !keeps_captions {
            frames = Box::new(frames.map(|frame| frame?.map(without_captions)));
        }
        if let Some(coding) = coding.as_ref().filter(|_| !is_coded) {
            frames = conversion.apply(ht::decode(frames, &coding.labels, selection.allow_damage)?)?;
        }
        let rest =
            file.and_then(|file| file.probe.format.time("duration")).map(|all| all - selection.start.unwrap_or(0));
        Ok(Source {
            labels,
            frames,
            is_coded,
            start: first_time - origin,
            duration: rest.into_iter().chain(selection.duration).min(),
            is_lossy_ht: coding.as_ref().is_some_and(|coding| !coding.header.is_reversible),
            has_captions: keeps_captions && coding.is_some_and(|coding| coding.has_captions),
            audio: audio.into_iter().map(|(format, samples)| (format, shift(samples))).collect(),
            notes,
        })
    }
}

/// Beyond any time in a file.
const FAR: Nanos = Nanos::MAX / 4;

/// Takes the stretch and gives it the rate that is asked for. Returns the first frame's time too.
fn select_frames(
    mut frames: Packets,
    file: Option<&MediaFile>,
    labels: &mut Labels,
    selection: &Selection,
    needs: &Needs,
) -> Result<(Packets, Nanos)> {
    let rate = labels.rate.expect("a track has one");
    let zero = file.map_or(0, MediaFile::start);
    if selection.start.is_some() || selection.duration.is_some() {
        frames = timing::stretch(frames, selection.start.map(|start| zero + start), selection.duration);
    }
    let (frames, first_time) = peek(frames)?;
    let first_time = first_time.context(if selection.start.is_some() {
        "it has no frame after --start"
    } else {
        "it holds no frame"
    })?;
    if let Some(mut timecode) = labels.parsed_timecode()?.filter(|_| selection.start.is_some()) {
        timecode.add_frames(count_in(first_time - file.map_or(0, MediaFile::video_start), rate).max(0));
        labels.set_timecode(&timecode);
    }
    let frames = match (selection.rate, &needs.steady_rate) {
        (rate_wanted, _) if selection.drops(Part::FrameTimes) => {
            timing::renumbered(frames, rate_wanted.unwrap_or(rate))
        }
        (Some(rate), _) => timing::resampled(frames, rate),
        (None, Some(refusal)) => timing::steady(frames, rate, refusal.clone()),
        (None, None) => return Ok((frames, first_time)),
    };
    labels.change_rate(selection.rate.unwrap_or(rate))?;
    Ok((frames, first_time))
}

/// Refuses what a viewer would miss, and returns notes on the rest that no output holds.
fn check_other_parts(
    file: &MediaFile,
    frame: &Section,
    carries_captions: bool,
    selection: &Selection,
) -> Result<Vec<String>> {
    let (probe, video) = (&file.probe, file.video()?);
    let is_ancillary =
        |stream: &&Section| stream.text("codec_name").contains("436m") || stream.tag("data_type").is_some();
    let has_captions = probe.streams_of("subtitle").next().is_some()
        || frame.side_data("Closed Captions").is_some()
        || (!carries_captions && probe.streams_of("data").any(|stream| is_ancillary(&stream)));
    ensure!(
        !has_captions || selection.drops(Part::Captions),
        "its captions, subtitles or ancillary data cannot be kept; add --drop captions"
    );
    ensure!(
        probe.streams_of("video").count() == 1 || selection.drops(Part::OtherVideo),
        "it has several video tracks, and an output holds one; add --drop other-video to take the first"
    );
    let dolby = video.side_data("DOVI");
    ensure!(
        dolby.is_none_or(|dolby| dolby.count("dv_bl_signal_compatibility_id") != 0) || selection.colorimetry.is_some(),
        "its colours need Dolby Vision's metadata, which cannot be kept; add --colorimetry to give it another label"
    );
    let is_other_data = |stream: &&Section| stream.tag("timecode").is_none() && !is_ancillary(stream);
    let left_out = [
        (dolby.or(frame.side_data("Dynamic Metadata")).is_some(), "dynamic HDR metadata"),
        (video.side_data("ICC").or(frame.side_data("ICC")).is_some(), "ICC profile"),
        (!probe.chapters.is_empty(), "list of chapters"),
        (probe.streams_of("data").any(|stream| is_other_data(&stream)), "timed metadata"),
    ];
    Ok(left_out.iter().filter(|(has, _)| *has).map(|(_, what)| format!("its {what} is left out")).collect())
}

/// With the first packet's time.
fn peek(mut packets: Packets) -> Result<(Packets, Option<Nanos>)> {
    let first = packets.next().transpose()?;
    let time = first.as_ref().map(|packet| packet.time);
    Ok((Box::new(first.map(Ok).into_iter().chain(packets)), time))
}

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Makes every track fail from now on.
pub fn interrupt() {
    IS_INTERRUPTED.store(true, SeqCst);
}

pub fn check_interrupt() -> Result<()> {
    ensure!(!IS_INTERRUPTED.load(SeqCst), "stopped by a signal");
    Ok(())
}

/// Calls `next` until it gives an error or nothing.
fn until_error(mut next: impl FnMut() -> Result<Option<Packet>> + Send + 'static) -> Packets {
    let mut has_ended = false;
    Box::new(std::iter::from_fn(move || {
        let item = (!has_ended).then(|| check_interrupt().and_then(|()| next()))?.transpose();
        has_ended = !matches!(item, Some(Ok(_)));
        item
    }))
}

/// For [`feed`].
pub fn prepare_input(input: &AppSrc, caps: &gst::Caps) {
    input.set_caps(Some(caps));
    input.set_format(gst::Format::Time);
    input.set_block(true);
    input.set_max_bytes(1 << 20);
}

/// Pushes the buffers as fast as they are taken, and ends the stream whatever happens.
///
/// A pipeline that stops taking them is no error here, since it posts its own.
pub fn feed(input: &AppSrc, mut buffers: impl Iterator<Item = Result<gst::Buffer>>) -> Result<()> {
    let error = buffers.try_for_each(|buffer| input.push_buffer(buffer.map_err(Some)?).map(drop).or(Err(None)));
    input.end_of_stream().ok();
    error.err().flatten().map_or(Ok(()), Err)
}

fn copy_captions(from: &gst::BufferRef, to: &mut gst::BufferRef) {
    for meta in from.iter_meta::<VideoCaptionMeta>() {
        VideoCaptionMeta::add(to, meta.caption_type(), meta.data());
    }
}

fn without_captions(mut buffer: gst::Buffer) -> Result<gst::Buffer> {
    while let Some(meta) = buffer.make_mut().meta_mut::<VideoCaptionMeta>() {
        meta.remove()?;
    }
    Ok(buffer)
}
