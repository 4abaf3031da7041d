//! A file, a sequence of stills or standard input, as FFmpeg reads it.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gst::Fraction;

use super::audio::AudioFormat;
use super::ffmpeg::{self, Feed, Request};
use super::header::Header;
use super::input::start_of;
use super::probe::{Probe, Section};
use super::selection::Selection;
use super::{Nanos, Packets, SECOND};

/// A seek lands this far before the start, so that the decoders have settled there.
const PREROLL: Nanos = SECOND;
/// An edit list or a stream that begins within a group of pictures can hide many packets.
const PACKETS_TO_PROBE: [u32; 3] = [4, 64, 2048];

pub struct MediaFile {
    /// Up to and with `-i` and its value.
    input: Vec<OsString>,
    pub probe: Probe,
    /// Then FFmpeg reads only the container's header, and never opens its video decoder.
    pub is_ht: bool,
    /// What the probes have taken from standard input.
    taken: Option<Vec<u8>>,
}

fn input(options: &[&str], path: &OsStr) -> Vec<OsString> {
    let mut url = OsString::from("file:");
    url.push(path);
    options.iter().map(Into::into).chain(["-i".into(), url]).collect()
}

impl MediaFile {
    pub fn open(path: &Path) -> Result<MediaFile> {
        let header_only = input(&["-nofind_stream_info"], path.as_ref());
        let probe = Probe::run(&header_only, &[], None)?;
        let file = MediaFile { input: header_only, probe, is_ht: true, taken: None };
        if file.has_ht(path)? { Ok(file) } else { MediaFile::probed(input(&[], path.as_ref()), None) }
    }

    pub fn of_stills(options: &[String], pattern: &OsStr, rate: Fraction) -> Result<MediaFile> {
        let rate = rate.to_string();
        let options = ["-f", "image2", "-framerate", &rate].into_iter().chain(options.iter().map(String::as_str));
        MediaFile::probed(input(&Vec::from_iter(options), pattern), None)
    }

    pub fn of_stdin() -> Result<MediaFile> {
        MediaFile::probed(["-f", "yuv4mpegpipe", "-i", "pipe:0"].map(Into::into).into(), Some(Vec::new()))
    }

    fn probed(input: Vec<OsString>, mut taken: Option<Vec<u8>>) -> Result<MediaFile> {
        let probe = Probe::run(&input, &["-show_frames", "-read_intervals", "%+#1"], taken.as_mut())?;
        Ok(MediaFile { input, probe, is_ht: false, taken })
    }

    pub fn video(&self) -> Result<&Section> {
        self.probe.streams_of("video").next().context("it has no video")
    }

    fn has_ht(&self, path: &Path) -> Result<bool> {
        if !self.video().is_ok_and(|video| video.text("codec_name") == "jpeg2000") {
            return Ok(false);
        } else if self.probe.is("mpegts") {
            // Its header has no picture size, without which ffmpeg copies nothing.
            let start = start_of(path)?;
            return Ok((0..start.len()).any(|offset| start[offset] == 0xFF && Header::is_ht(&start[offset..])));
        }
        let first = self.codestreams(&Selection { allow_damage: true, ..Selection::default() })?.next();
        Ok(Header::is_ht(&first.context("it holds no frame")??.data.map_readable()?))
    }

    /// Has the labels that only a decoder finds.
    pub fn first_frame(&mut self) -> Result<Section> {
        let index = self.video()?.count("index");
        let find = |probe: &Probe| probe.frames.iter().find(|frame| frame.count("stream_index") == index).cloned();
        let mut frame = find(&self.probe);
        for count in PACKETS_TO_PROBE {
            if frame.is_none() {
                let (stream, interval) = (index.to_string(), format!("%+#{count}"));
                let options =
                    ["-show_frames", "-threads", "0", "-select_streams", &stream, "-read_intervals", &interval];
                frame = find(&Probe::run(&self.input, &options, self.taken.as_mut())?);
            }
        }
        frame.with_context(|| {
            format!("it has no frame that decodes as {}", self.video().map_or("", |v| v.text("codec_name")))
        })
    }

    /// ffmpeg joins such a stream's times across jumps, and counts them from its start.
    fn has_jumps(&self) -> bool {
        self.probe.is("mpegts") || self.probe.is("mpeg")
    }

    /// The time of packets at which the file begins.
    pub fn start(&self) -> Nanos {
        self.probe.format.time("start_time").filter(|_| !self.has_jumps()).unwrap_or(0)
    }

    /// The time of the video's first packet.
    pub fn video_start(&self) -> Nanos {
        let [file, video] = [Some(&self.probe.format), self.video().ok()].map(|section| section?.time("start_time"));
        video.unwrap_or(0) - file.filter(|_| self.has_jumps()).unwrap_or(0)
    }

    /// Where the header says that the video ends.
    pub fn stated_end(&self) -> Option<Nanos> {
        let video = self.video().ok().filter(|_| ["mov", "mxf", "avi"].iter().any(|name| self.probe.is(name)))?;
        Some(video.time("start_time").unwrap_or(0) + video.time("duration")?)
    }

    /// Undecoded.
    pub fn codestreams(&self, selection: &Selection) -> Result<Packets> {
        self.packets(
            self.video()?,
            selection,
            &[],
            Request { output: vec!["-c".into(), "copy".into()], ..Request::default() },
        )
    }

    /// `request` is for raw video.
    pub fn frames(&mut self, first: &Section, selection: &Selection, mut request: Request) -> Result<Packets> {
        request.feed =
            self.taken.take().map(|taken| y4m_feed(taken, first.count("pkt_size").into(), selection.allow_damage));
        let video = self.video()?;
        request.output.extend(["-enc_time_base", video.text("time_base")].map(String::from));
        // Only an FFmpeg that would apply a container's cropping reports it.
        let cropping = video.side_data("Frame Cropping").map_or(&[][..], |_| &["-apply_cropping", "codec"]);
        self.packets(video, selection, &[&["-noautorotate"], cropping].concat(), request)
    }

    pub fn samples(&self, stream: &Section, format: &AudioFormat, selection: &Selection) -> Result<Packets> {
        let (codec, rate) = (format!("pcm_{}", format.sample_format().to_lowercase()), format.rate.to_string());
        let request = Request { output: ["-c:a", &codec, "-ar", &rate].map(String::from).into(), ..Request::default() };
        // A change of channels or rate is then an error, where ffmpeg would mix it down to the first.
        let options = if selection.allow_damage { &[][..] } else { &["-reinit_filter", "0"] };
        self.packets(stream, selection, options, request)
    }

    fn packets(
        &self,
        stream: &Section,
        selection: &Selection,
        options: &[&str],
        mut request: Request,
    ) -> Result<Packets> {
        let map = |stream: &Section| ["-map".to_owned(), format!("0:{}", stream.count("index"))];
        let has_index = ["mov", "mxf", "matroska"].iter().any(|name| self.probe.is(name));
        if let Some(start) = selection.start.filter(|&start| has_index && start > PREROLL) {
            request
                .input
                .extend(["-noaccurate_seek", "-ss", &format!("{}us", (start - PREROLL) / 1000)].map(Into::into));
        }
        request.input.extend(options.iter().map(Into::into).chain(self.input.clone()));
        if self.has_jumps() {
            // The start goes by the streams in use, so every process must use the same.
            let audio = self.probe.streams_of("audio").filter(|audio| audio.count("channels") > 0);
            request.input.extend(self.video().into_iter().chain(audio).flat_map(map).map(Into::into));
            request.input.extend(["-c", "copy", "-f", "null", "null"].map(Into::into));
        } else {
            request.input.insert(0, "-copyts".into());
        }
        request.output.extend(map(stream));
        ffmpeg::packets(Request { allows_damage: selection.allow_damage, ..request })
    }
}

/// Passes standard input on.
fn y4m_feed(taken: Vec<u8>, frame_bytes: u64, allows_damage: bool) -> Feed {
    Box::new(move |mut pipe| {
        pipe.write_all(&taken)?;
        let total = taken.len() as u64 + io::copy(&mut io::stdin().lock(), &mut pipe)?;
        check_y4m(&taken, total, frame_bytes, allows_damage)
    })
}

/// ffmpeg drops a last frame that is cut short and reports nothing, so the bytes are counted.
pub fn check_y4m(start: &[u8], total: u64, frame_bytes: u64, allows_damage: bool) -> Result<()> {
    let mut lines = start.split_inclusive(|&byte| byte == b'\n').map(|line| line.len() as u64);
    let (header, marker) = (lines.next().unwrap_or(0), lines.next().unwrap_or(1));
    let is_whole = total.saturating_sub(header).is_multiple_of(marker + frame_bytes);
    ensure!(is_whole || allows_damage, "its last frame is cut short; add --allow-damage to take the others");
    Ok(())
}
