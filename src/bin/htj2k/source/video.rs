//! Opens a source's video track, and finds its labels.

use anyhow::{Context, Result, bail, ensure};
use gst::Fraction;

use super::convert::Conversion;
use super::file::{MediaFile, check_y4m};
use super::header::Header;
use super::ht::Coded;
use super::input::{Input, Video, start_of};
use super::labels::{Labels, Orientation, colorimetry_of_probe};
use super::pixels::PixelFormat;
use super::probe::Section;
use super::selection::{Part, Selection};
use super::timing::{self, seconds, time_of};
use super::{Nanos, Packet, Packets, chunks, until_error};

/// As in FFmpeg.
const DEFAULT_RATE: Fraction = Fraction::new_raw(25, 1);

/// What the packets hold, where that is not raw video with the final labels.
pub struct Coding {
    pub header: Header,
    pub labels: Labels,
    pub has_fields: bool,
    pub has_captions: bool,
}

pub struct Track {
    pub conversion: Conversion,
    pub coding: Option<Coding>,
    pub packets: Packets,
    /// The file, if FFmpeg knows it, and its first frame, if FFmpeg decodes it.
    pub file: Option<MediaFile>,
    pub first_frame: Section,
    pub notes: Vec<String>,
}

impl Track {
    pub fn open(input: &Input, selection: &Selection) -> Result<Track> {
        let file = match &input.video {
            Video::Stdin => MediaFile::of_stdin()?,
            Video::Container(path) => {
                let file = MediaFile::open(path)?;
                let is_cut = (file.probe.is("mov") || file.probe.is("avi")) && chunks::is_cut_short(path)?;
                ensure!(!is_cut || selection.allow_damage, "it is cut short; add --allow-damage to take what decodes");
                file
            }
            Video::Stills { options, pattern, count } => {
                let file = MediaFile::of_stills(options, pattern, selection.rate.unwrap_or(DEFAULT_RATE))?;
                let mut track = Track::decoded_by_ffmpeg(file, selection)?;
                track.notes.extend(rate_note(selection.rate).filter(|_| *count > 1));
                return Ok(Track { packets: counted(track.packets, *count, selection), ..track });
            }
            Video::Codestreams(files) => return Track::untimed(Coded::of_files(files.clone())?, input, selection),
            Video::Joined(path) => {
                let coded = Coded::of_gstreamer(path, "typefind ! htj2kparse", selection.allow_damage)?;
                return Track::untimed(coded, input, selection);
            }
        };
        match &input.video {
            Video::Container(path) if file.is_ht => {
                let coded = match ["mxf", "mpegts"].map(|name| file.probe.is(name)) {
                    // FFmpeg misreads interlace in MXF, and gives only the first frame of a transport stream.
                    [true, _] => {
                        Coded::of_gstreamer(path, "htj2kmxfdemux name=file file.video", selection.allow_damage)?
                    }
                    [_, true] => {
                        Coded::of_gstreamer(path, "tsdemux ! image/x-jpc ! htj2kparse", selection.allow_damage)?
                    }
                    _ => codestreams_of(&file, selection)?,
                };
                let coded = input.stored_caps.iter().try_fold(coded, |coded, caps| coded.with_caps(caps))?;
                Track::coded(coded, Some(file), selection)
            }
            Video::Container(path) if file.probe.is("yuv4mpegpipe") => {
                let track = Track::decoded_by_ffmpeg(file, selection)?;
                let (total, frame_bytes) = (path.metadata()?.len(), track.first_frame.count("pkt_size").into());
                check_y4m(&start_of(path)?, total, frame_bytes, selection.allow_damage).map(|()| track)
            }
            _ => Track::decoded_by_ffmpeg(file, selection),
        }
    }

    fn decoded_by_ffmpeg(mut file: MediaFile, selection: &Selection) -> Result<Track> {
        let frame = file.first_frame()?;
        let (stream, name) = (file.video()?, frame.text("pix_fmt"));
        let own = PixelFormat::by_name(name);
        let format = own
            .clone()
            .or_else(|| wider_format(name))
            .or_else(|| selection.pixel_format.as_ref().and(deepest_format(name)));
        let Some(format) =
            format.filter(|format| format.sampling.encoder_format().is_some() || selection.pixel_format.is_some())
        else {
            bail!(
                "its pixel format {name} cannot be encoded as it is; add --pixel-format, such as gbrp16le or yuv444p16le"
            );
        };
        let mut labels = Labels::new([frame.count("width"), frame.count("height")], format);
        read_probe(&mut labels, &file, [&frame, stream], selection)?;
        let conversion = Conversion::new(&chosen(labels, selection), selection, own.is_none())?;
        let packets = file.frames(&frame, selection, conversion.request())?;
        Ok(Track { conversion, coding: None, packets, file: Some(file), first_frame: frame, notes: Vec::new() })
    }

    fn coded(coded: Coded, file: Option<MediaFile>, selection: &Selection) -> Result<Track> {
        let Coded { labels, header, has_fields, has_captions, packets } = coded;
        let labels = chosen(labels, selection);
        let conversion = Conversion::new(&labels, selection, false)?;
        let coding = Some(Coding { header, labels, has_fields, has_captions });
        Ok(Track { conversion, coding, packets, file, first_frame: Section::default(), notes: Vec::new() })
    }

    fn untimed(mut coded: Coded, input: &Input, selection: &Selection) -> Result<Track> {
        if let Some(caps) = &input.stored_caps {
            coded = coded.with_caps(caps)?;
            if let Ok(count) = caps.get("frames") {
                coded.packets = counted(coded.packets, count, selection);
            }
        }
        let stated = selection.rate.or(coded.labels.rate);
        coded.labels.change_rate(stated.unwrap_or(DEFAULT_RATE))?;
        coded.packets = timing::renumbered(coded.packets, stated.unwrap_or(DEFAULT_RATE));
        Ok(Track { notes: Vec::from_iter(rate_note(stated)), ..Track::coded(coded, None, selection)? })
    }

    /// Gives the frames their durations, and fails at the end if the file's header promises more.
    pub fn timed(packets: Packets, file: Option<&MediaFile>, labels: &Labels, selection: &Selection) -> Packets {
        let (period, is_steady) = (time_of(1, labels.rate.unwrap_or(DEFAULT_RATE)), labels.is_steady);
        let stated_end = file.and_then(MediaFile::stated_end);
        let last_duration = move |time| stated_end.map(|end| end - time).filter(|&rest| rest > 0 && !is_steady);
        let mut frames = timing::with_durations(packets, move |time| last_duration(time).unwrap_or(period));
        // FFmpeg reports the other containers' missing packets, and our demuxer an MXF file's.
        let is_unreported = |file: &MediaFile| file.probe.is("mxf") && !file.is_ht;
        let promised = stated_end.filter(|_| file.is_some_and(is_unreported) && !selection.allow_damage);
        let mut end: Option<Nanos> = None;
        until_error(move || {
            let frame = frames.next().transpose()?;
            end = frame.as_ref().map(|frame| frame.time + frame.duration).or(end);
            if let (None, Some(end), Some(promised)) = (&frame, end, promised) {
                let [at, of] = [end, promised].map(seconds);
                ensure!(
                    end + period / 2 > promised,
                    "it is cut short at {at} of {of}; add --allow-damage to take that"
                );
            }
            Ok(frame)
        })
    }
}

/// For a container that FFmpeg takes apart.
fn codestreams_of(file: &MediaFile, selection: &Selection) -> Result<Coded> {
    let stream = file.video()?;
    let is_rgb =
        Some(stream.text("color_space")).filter(|name| !["", "unknown"].contains(name)).map(|name| name == "gbr");
    // An edit list leaves the frames that it hides at negative times.
    let is_hidden = |packet: &Result<Packet>| packet.as_ref().is_ok_and(|packet| packet.time < 0);
    let mut coded = Coded::new(Box::new(file.codestreams(selection)?.skip_while(is_hidden)), is_rgb)?;
    read_probe(&mut coded.labels, file, [&Section::default(), stream], selection)?;
    Ok(coded)
}

fn read_probe(labels: &mut Labels, file: &MediaFile, sections: [&Section; 2], selection: &Selection) -> Result<()> {
    labels.read_probe(&file.probe, sections[1], sections[0]);
    labels.set_colorimetry(selection.colorimetry.map_or_else(|| colorimetry_of_probe(sections), Ok)?);
    if !selection.drops(Part::Rotation) {
        labels.orientation = Orientation::of_probe(sections)?;
    }
    labels.rate = Some(labels.rate.or(selection.rate).context("it has no frame rate; add --rate")?);
    Ok(())
}

/// The labels as the options correct them.
fn chosen(mut labels: Labels, selection: &Selection) -> Labels {
    selection.colorimetry.inspect(|&stated| labels.set_colorimetry(stated));
    labels.orientation.take_if(|_| selection.drops(Part::Rotation));
    labels.timecode.take_if(|_| selection.drops(Part::Timecode));
    labels.rate.get_or_insert(DEFAULT_RATE);
    labels
}

/// One that holds every value of a format which [`PixelFormat`] does not describe.
fn wider_format(name: &str) -> Option<PixelFormat> {
    let is_any = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    PixelFormat::by_name(match name {
        "pal8" | "ya8" => "rgba",
        "monow" | "monob" => "gray",
        "nv12" | "nv21" => "yuv420p",
        "uyvy422" | "yuyv422" | "yvyu422" => "yuv422p",
        "p010le" => "yuv420p10le",
        _ if is_any(&["rgb5", "bgr5", "rgb444", "bgr444"]) => "rgb24",
        _ => return None,
    })
}

/// The way from any other format, such as floats, to the one that is asked for.
fn deepest_format(name: &str) -> Option<PixelFormat> {
    let is_rgb = ["gbr", "rgb", "bgr", "xyz", "bayer", "gray", "ya"].iter().any(|part| name.contains(part));
    PixelFormat::by_name(if is_rgb { "gbrap16le" } else { "yuva444p16le" })
}

fn rate_note(rate: Option<Fraction>) -> Option<String> {
    rate.is_none().then(|| "the pictures have no frame rate, so they get 25 a second; --rate gives another".into())
}

/// Fails at the end if there were fewer frames.
fn counted(mut frames: Packets, count: u64, selection: &Selection) -> Packets {
    let (mut seen, allows_damage) = (0, selection.allow_damage);
    until_error(move || {
        let frame = frames.next().transpose()?;
        ensure!(frame.is_some() || seen >= count || allows_damage, "only {seen} of its {count} frames can be read");
        seen += 1;
        Ok(frame)
    })
}
