//! A session's description: read as other equipment writes it, and written from what is sent.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use sdp_types::Media;

pub const VIDEO_ENCODING: &str = "JPEG2000-SCL";
/// As caps name SDP's `a=framerate`. It is kept with the parameters of `a=fmtp`.
pub const FRAME_RATE: &str = "a-framerate";
/// Those of RFC 9828 that describe the picture, and its rate.
pub const VIDEO_PARAMETERS: [&str; 6] = ["pixel", "sample", "width", "height", "signal", FRAME_RATE];
const AUDIO_ENCODINGS: [&str; 2] = ["L24", "L16"];

/// Where a stream's packets go. Its RTCP goes to the next port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    pub host: String,
    pub port: u16,
    /// For a multicast group.
    pub ttl: Option<u8>,
}

impl From<SocketAddr> for Destination {
    fn from(address: SocketAddr) -> Destination {
        let ttl = (address.is_ipv4() && address.ip().is_multicast()).then_some(16);
        Destination { host: address.ip().to_string(), port: address.port(), ttl }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stream {
    /// `video` or `audio`.
    pub media: &'static str,
    /// One for each path. All get the same packets.
    pub paths: Vec<Destination>,
    pub payload_type: u8,
    /// In capitals.
    pub encoding: String,
    pub clock_rate: u32,
    pub channels: u32,
    /// The payload type of retransmissions, as in RFC 4588.
    pub retransmission: Option<u8>,
    /// By their names in small letters.
    pub parameters: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Session {
    pub video: Stream,
    pub audio: Option<Stream>,
}

impl Stream {
    /// The caps of its RTP packets.
    pub fn caps(&self) -> gst::Caps {
        let known = self.parameters.iter().filter(|(name, _)| VIDEO_PARAMETERS.contains(&name.as_str()));
        let caps = gst::Caps::builder("application/x-rtp")
            .field("media", self.media)
            .field("payload", i32::from(self.payload_type))
            .field("clock-rate", self.clock_rate as i32)
            .field("encoding-name", &self.encoding)
            .field_if("channels", self.channels as i32, self.media == "audio")
            .field_if("rtcp-fb-nack", true, self.retransmission.is_some());
        known.fold(caps, |caps, (name, value)| caps.field(name.as_str(), value)).build()
    }

    /// The first of a medium's formats that has one of these encodings.
    fn read(
        session: &sdp_types::Session,
        medium: &Media,
        media: &'static str,
        encodings: &[&str],
    ) -> Result<Option<Stream>> {
        let formats = || medium.fmt.split_whitespace().filter_map(|format| Some((format, rtpmap(medium, format)?)));
        let is_usable = medium.media.eq_ignore_ascii_case(media) && medium.port != 0;
        let found = formats().find(|(_, map)| is_usable && encodings.contains(&map[0].as_str()));
        let Some((format, map)) = found else { return Ok(None) };
        let is_plain_rtp = ["RTP/AVP", "RTP/AVPF"].iter().any(|known| medium.proto.eq_ignore_ascii_case(known));
        ensure!(is_plain_rtp, "its {media} uses {}, where RTP/AVP or RTP/AVPF is needed", medium.proto);
        ensure!(medium.port < u16::MAX, "its {media} port leaves none above it for RTCP");

        let connection = medium.connections.first().or(session.connection.as_ref());
        let mut address = connection
            .with_context(|| format!("it has no c= line for its {media}"))?
            .connection_address
            .trim()
            .split('/');
        let (host, ttl) =
            (address.next().unwrap_or_default().to_owned(), address.next().and_then(|ttl| ttl.parse().ok()));
        let number = |text: &str| {
            text.parse::<i32>().ok().and_then(|number| u32::try_from(number).ok()).filter(|&number| number > 0)
        };
        let illegal = || format!("its a=rtpmap for payload type {format} has an illegal number");
        let payload_type = |format: &str| format.parse().ok().filter(|&number: &u8| number < 128);
        let retransmits = |(own, map): &(&str, Vec<String>)| {
            map[0] == "RTX" && fmtp(medium, own).get("apt").is_some_and(|of| of == format)
        };
        let mut parameters = fmtp(medium, format);
        let rate = parameters.remove("exactframerate").or(attributes(medium, "framerate").next().map(str::to_owned));
        parameters.extend(rate.map(|rate| (FRAME_RATE.to_owned(), rate)));
        Ok(Some(Stream {
            media,
            paths: vec![Destination { host, port: medium.port, ttl }],
            payload_type: payload_type(format).with_context(illegal)?,
            clock_rate: map.get(1).and_then(|rate| number(rate)).with_context(illegal)?,
            // RFC 8866 lets one channel go unsaid.
            channels: map.get(2).map_or(Some(1), |channels| number(channels)).with_context(illegal)?,
            encoding: map[0].clone(),
            retransmission: formats().find(retransmits).and_then(|(own, _)| payload_type(own)),
            parameters,
        }))
    }

    fn lines(&self) -> Vec<String> {
        let Stream { media, payload_type, clock_rate, .. } = self;
        let encoding = match self.media {
            "audio" => format!("{}/{clock_rate}/{}", self.encoding, self.channels),
            _ => format!("{}/{clock_rate}", self.encoding.to_lowercase()),
        };
        let in_fmtp = VIDEO_PARAMETERS.iter().filter(|&&name| name != FRAME_RATE);
        let fmtp = in_fmtp.filter_map(|&name| Some(format!("{name}={}", self.parameters.get(name)?))).join(";");
        let mut lines = Vec::new();
        for (index, Destination { host, port, ttl }) in self.paths.iter().enumerate() {
            lines.push(match self.retransmission {
                Some(repeats) => format!("m={media} {port} RTP/AVPF {payload_type} {repeats}"),
                None => format!("m={media} {port} RTP/AVP {payload_type}"),
            });
            let ttl = ttl.map(|ttl| format!("/{ttl}")).unwrap_or_default();
            lines.push(format!("c=IN {} {host}{ttl}", if host.contains(':') { "IP6" } else { "IP4" }));
            lines.push(format!("a=rtpmap:{payload_type} {encoding}"));
            lines.extend((!fmtp.is_empty()).then(|| format!("a=fmtp:{payload_type} {fmtp}")));
            lines.extend(self.parameters.get(FRAME_RATE).map(|rate| format!("a=framerate:{rate}")));
            lines.extend((self.media == "audio").then(|| "a=ptime:1".to_owned()));
            if let Some(repeats) = self.retransmission {
                lines.push(format!("a=rtcp-fb:{payload_type} nack"));
                lines.push(format!("a=rtpmap:{repeats} rtx/{clock_rate}"));
                lines.push(format!("a=fmtp:{repeats} apt={payload_type}"));
            }
            lines.extend((self.paths.len() > 1).then(|| format!("a=mid:{media}{index}")));
        }
        lines
    }
}

impl Session {
    pub fn load(path: &Path) -> Result<Session> {
        let load = || Session::parse(&std::fs::read_to_string(path)?);
        load().with_context(|| format!("cannot use the SDP file {}", path.display()))
    }

    pub fn parse(text: &str) -> Result<Session> {
        // Editors add a byte order mark, blank lines and spaces, which SDP does not allow.
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty());
        let session = sdp_types::Session::parse(lines.map(|line| format!("{line}\r\n")).join("").as_bytes())?;
        Ok(Session {
            video: stream(&session, "video", &[VIDEO_ENCODING])?.context("it has no video in jpeg2000-scl")?,
            audio: stream(&session, "audio", &AUDIO_ENCODINGS)?,
        })
    }

    pub fn streams(&self) -> impl Iterator<Item = (u32, &Stream)> {
        (0..).zip([&self.video].into_iter().chain(&self.audio))
    }

    /// It names no time and no host of its own, so a sender that restarts writes the same text.
    pub fn to_text(&self) -> String {
        let mut lines: Vec<String> = ["v=0", "o=- 1 1 IN IP4 0.0.0.0", "s=HTJ2K", "t=0 0"].map(Into::into).into();
        for (_, Stream { media, paths, .. }) in self.streams().filter(|(_, stream)| stream.paths.len() > 1) {
            lines.push(format!("a=group:DUP {}", (0..paths.len()).map(|index| format!("{media}{index}")).join(" ")));
        }
        lines.extend(self.streams().flat_map(|(_, stream)| stream.lines()));
        lines.join("\r\n") + "\r\n"
    }
}

/// The first stream of its kind, with the paths of those that RFC 7104's `a=group:DUP` calls its duplicates.
fn stream(session: &sdp_types::Session, media: &'static str, encodings: &[&str]) -> Result<Option<Stream>> {
    let groups = session.attributes.iter().filter(|line| line.attribute.eq_ignore_ascii_case("group"));
    let groups: Vec<Vec<&str>> =
        groups.filter_map(|line| Some(line.value.as_deref()?.split_whitespace().collect())).collect();
    let are_duplicates = |ids: [Option<&str>; 2]| {
        let has_both = |members: &[&str]| ids.iter().all(|id| id.is_some_and(|id| members.contains(&id)));
        groups
            .iter()
            .filter_map(|group| group.split_first())
            .any(|(kind, members)| kind.eq_ignore_ascii_case("DUP") && has_both(members))
    };
    let mut first: Option<(Stream, Option<&str>)> = None;
    for medium in &session.medias {
        let id = attributes(medium, "mid").next();
        match (&mut first, Stream::read(session, medium, media, encodings)?) {
            (None, Some(stream)) => first = Some((stream, id)),
            (Some((first, first_id)), Some(stream)) if are_duplicates([*first_id, id]) => {
                first.paths.extend(stream.paths)
            }
            _ => {}
        }
    }
    Ok(first.map(|(stream, _)| stream))
}

fn attributes<'a>(medium: &'a Media, name: &'a str) -> impl Iterator<Item = &'a str> {
    let lines = medium.attributes.iter().filter(move |line| line.attribute.eq_ignore_ascii_case(name));
    lines.filter_map(|line| Some(line.value.as_deref()?.trim()))
}

/// What an attribute says of one payload type.
fn of_format<'a>(medium: &'a Media, name: &'a str, format: &str) -> Option<&'a str> {
    let mut values = attributes(medium, name).filter_map(|value| value.split_once(char::is_whitespace));
    values.find(|(own, _)| *own == format).map(|(_, rest)| rest)
}

/// The encoding's name in capitals, and the numbers behind it.
fn rtpmap(medium: &Media, format: &str) -> Option<Vec<String>> {
    Some(of_format(medium, "rtpmap", format)?.split('/').map(|part| part.trim().to_uppercase()).collect())
}

fn fmtp(medium: &Media, format: &str) -> BTreeMap<String, String> {
    let pairs =
        of_format(medium, "fmtp", format).unwrap_or_default().split(';').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (name.trim().to_lowercase(), value.trim().to_lowercase())).collect()
}

/// Frames a second, from a decimal or a fraction.
pub fn frame_rate(text: &str) -> Option<f64> {
    let (frames, seconds) = text.split_once('/').unwrap_or((text, "1"));
    Some(frames.parse::<f64>().ok()? / seconds.parse::<f64>().ok()?).filter(|rate| rate.is_normal() && *rate > 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const OURS: &str = include_str!("../../../../pipelines/rtp.sdp");

    #[test]
    fn the_forms_of_other_equipment_mean_the_same() {
        let wanted = Session::parse(OURS).unwrap();
        assert_eq!((wanted.video.parameters["width"].as_str(), wanted.audio.as_ref().unwrap().channels), ("1920", 2));
        let address_in_each =
            OURS.replace("c=IN IP4 127.0.0.1\n", "").replace("\na=rtpmap", "\nc=IN IP4 127.0.0.1\na=rtpmap");
        for text in [
            OURS.replace("jpeg2000-scl", "JPEG2000-SCL").replace("L24", "l24").replace("pixel=ycbcr", "PIXEL=YCbCr"),
            OURS.replace(';', "; ").replace('\n', " \r\n") + "\r\n",
            OURS.replace("RTP/AVP 96\n", "RTP/AVP 98 96\na=rtpmap:98 raw/90000\n"),
            OURS.replace("a=framerate:50\n", "").replace("signal=prog", "signal=prog;exactframerate=50"),
            format!("\u{feff}{OURS}"),
            address_in_each,
            wanted.to_text(),
        ] {
            assert_eq!(Session::parse(&text).unwrap(), wanted, "{text}");
        }
    }

    #[test]
    fn audio_can_be_mono_absent_or_elsewhere() {
        let audio = |text: &str| Session::parse(text).unwrap().audio;
        assert_eq!(audio(&OURS.replace("48000/2", "48000")).unwrap().channels, 1);
        assert_eq!(audio(OURS.split("m=audio").next().unwrap()), None);
        assert_eq!(audio(&OURS.replace("audio 5006", "audio 0")), None);
        let elsewhere = audio(&OURS.replace("AVP 97\n", "AVP 97\nc=IN IP4 239.1.2.3/32\n")).unwrap().paths;
        assert_eq!(elsewhere, [Destination { host: "239.1.2.3".into(), port: 5006, ttl: Some(32) }]);
    }

    #[test]
    fn paths_and_retransmission_are_read_back() {
        let mut session = Session::parse(OURS).unwrap();
        session.video.paths.push("[::1]:6000".parse::<SocketAddr>().unwrap().into());
        session.video.retransmission = Some(98);
        assert_eq!(Session::parse(&session.to_text()).unwrap(), session);
        let unrelated = Session::parse(&session.to_text().replace("group:DUP", "group:LS")).unwrap();
        assert_eq!(unrelated.video.paths.len(), 1);
    }

    #[test]
    fn a_refusal_names_the_cause() {
        for (from, to, cause) in [
            ("jpeg2000-scl", "jpeg2000", "no video in jpeg2000-scl"),
            ("c=IN IP4 127.0.0.1\n", "", "no c= line"),
            ("RTP/AVP 96", "RTP/SAVP 96", "RTP/SAVP"),
            ("48000/2", "48000/0", "payload type 97"),
        ] {
            assert!(Session::parse(&OURS.replace(from, to)).unwrap_err().to_string().contains(cause), "{cause}");
        }
    }
}
