//! `htj2k send`: encodes a source, and sends it with its audio.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gst::prelude::*;
use gst::{PadProbeReturn, PadProbeType};

use super::elements::{add, add_rtcp_sink, declare_no_latency, named, pad, set_report_interval};
use super::sdp::{Destination, FRAME_RATE, Session, Stream, VIDEO_ENCODING, frame_rate};
use super::sending::{Description, Sending};
use super::{retransmission, srt};
use crate::{launch, runner};

const AUDIO_PORT_OFFSET: u16 = 2;

/// Sends live video and audio over RTP (RFC 9828), and writes the SDP file that a receiver needs.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: runner::Options,
    /// A gst-launch line that gives raw video [default: a test picture]
    #[arg(long, value_name = "SOURCE")]
    video: Option<String>,
    /// A gst-launch line that gives raw audio [default: ticks with the test picture or an SDP file that has audio, else none]
    #[arg(long, value_name = "SOURCE")]
    audio: Option<String>,
    /// Where the video goes; it takes this port and the next three. Give it twice for two paths
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:5004", value_parser = resolve)]
    to: Vec<SocketAddr>,
    /// The SDP file to write
    #[arg(long, value_name = "FILE", default_value = "stream.sdp")]
    write_sdp: PathBuf,
    /// Send what this SDP file describes, to its addresses, and refuse a source that differs
    #[arg(long, value_name = "FILE", conflicts_with_all = ["to", "write_sdp", "retransmit"])]
    sdp: Option<PathBuf>,
    /// Send lost packets again when the receiver asks
    #[arg(long)]
    retransmit: bool,
    /// Send inside SRT, with the passphrase in HTJ2K_SRT_PASSPHRASE: srt://HOST:PORT calls, and ?mode=listener waits
    #[arg(long, value_name = "URI", conflicts_with_all = ["to", "retransmit"])]
    srt: Option<String>,
    /// Send each frame in a quarter of its time, for a quiet LAN with room for such bursts
    #[arg(long)]
    lan: bool,
    /// The largest packet, without its IP and UDP headers
    #[arg(long, value_name = "BYTES", default_value_t = 1400, value_parser = clap::value_parser!(u32).range(100..=65_000))]
    mtu: u32,
    /// Properties of htj2kenc
    #[arg(value_name = "PROPERTY=VALUE", default_value = "qfactor=90")]
    properties: Vec<String>,
}

fn resolve(text: &str) -> Result<SocketAddr> {
    let address = text.to_socket_addrs()?.next().context("it has no address")?;
    ensure!((1..u16::MAX - AUDIO_PORT_OFFSET).contains(&address.port()), "the port must leave three above it");
    Ok(address)
}

pub fn send(arguments: &Arguments) -> Result<()> {
    let (session, description) = match &arguments.sdp {
        Some(path) => (Session::load(path)?, Description::Given),
        None => {
            let written =
                Description::Written { path: arguments.write_sdp.clone(), may_overwrite: arguments.options.overwrite };
            (own_session(arguments), written)
        }
    };
    let pipeline = launch::parse(&[line(arguments, &session, matches!(description, Description::Given))?])?;
    let payloaders: Vec<_> =
        session.streams().map(|(_, stream)| named(&pipeline, &format!("{}-payloader", stream.media))).collect();
    Sending::watch(&session, description, &payloaders);

    let rtpbin = add(
        &pipeline,
        "rtpbin",
        &[("rtp-profile", if session.video.retransmission.is_some() { "avpf" } else { "avp" })],
    )?;
    let srt = arguments.srt.as_deref().map(|uri| srt::add_sender(&pipeline, uri)).transpose()?;
    for ((index, stream), payloader) in session.streams().zip(payloaders) {
        let packets = match stream.retransmission {
            Some(repeats) => retransmission::keep_packets(&pipeline, &payloader, stream, repeats)?,
            None => payloader,
        };
        packets.link_pads(None, &rtpbin, Some(&format!("send_rtp_sink_{index}")))?;
        let [rtp, rtcp] = match &srt {
            Some(funnel) => add_srt_sinks(&pipeline, funnel)?,
            None => add_udp_sinks(&pipeline, stream)?,
        };
        rtpbin.link_pads(Some(&format!("send_rtp_src_{index}")), &rtp, None)?;
        rtpbin.link_pads(Some(&format!("send_rtcp_src_{index}")), &rtcp, None)?;
        set_report_interval(&rtpbin, index);
        // A sink would hold each packet for the longest time that the source and the encoder may take.
        declare_no_latency(&pad(&rtp, "sink"));
        if stream.retransmission.is_some() && srt.is_none() {
            retransmission::listen(&pipeline, &rtpbin, index, stream, &rtcp)?;
        }
    }
    runner::run(&pipeline, &arguments.options)
}

/// The formats are filled in once the payloaders know them.
fn own_session(arguments: &Arguments) -> Session {
    let stream = |media: &'static str, port_offset: u16, payload_type: u8, encoding: &str, clock_rate: u32| Stream {
        media,
        paths: arguments.to.iter().map(|to| Destination { port: to.port() + port_offset, ..(*to).into() }).collect(),
        payload_type,
        encoding: encoding.into(),
        clock_rate,
        channels: 1,
        retransmission: arguments.retransmit.then_some(payload_type + 2),
        parameters: Default::default(),
    };
    let has_audio = arguments.audio.is_some() || arguments.video.is_none();
    Session {
        video: stream("video", 0, 96, VIDEO_ENCODING, 90_000),
        audio: has_audio.then(|| stream("audio", AUDIO_PORT_OFFSET, 97, "L24", 48_000)),
    }
}

/// From the sources to the payloaders.
fn line(arguments: &Arguments, session: &Session, has_given_format: bool) -> Result<String> {
    const QUEUE: &str = "queue max-size-buffers=2 max-size-bytes=0 max-size-time=0";
    let mtu = arguments.srt.as_ref().map_or(arguments.mtu, |_| arguments.mtu.min(srt::MAX_PACKET_BYTES));
    // A repeated packet has two more bytes.
    let mtu = mtu - if session.video.retransmission.is_some() { 2 } else { 0 };
    let source = arguments.video.clone().unwrap_or_else(|| test_picture(&session.video));
    let video = format!(
        "{source} ! {QUEUE} ! videoconvert ! htj2kenc name=encoder preset=low-latency {} ! {QUEUE} ! \
         rtpj2ksclpay name=video-payloader pt={} mtu={mtu} pacing={}",
        arguments.properties.join(" "),
        session.video.payload_type,
        if arguments.lan { 0.25 } else { 0.8 },
    );
    let Some(Stream { payload_type, encoding, clock_rate, channels, .. }) = &session.audio else {
        ensure!(arguments.audio.is_none(), "the SDP file has no audio in L24 or L16, so --audio has nowhere to go");
        return Ok(video);
    };
    let source =
        arguments.audio.clone().unwrap_or_else(|| "audiotestsrc is-live=true wave=ticks samplesperbuffer=96".into());
    let channels = if has_given_format { format!(",channels={channels}") } else { String::new() };
    Ok(format!(
        "{video} {source} ! queue ! audioconvert ! audioresample ! audio/x-raw,rate={clock_rate}{channels} ! \
         rtp{encoding}pay name=audio-payloader pt={payload_type} mtu={mtu} min-ptime=1000000 max-ptime=1000000"
    ))
}

/// In the stream's size and rate, and else in 1080p50.
fn test_picture(stream: &Stream) -> String {
    let side =
        |name: &str, default: u32| stream.parameters.get(name).and_then(|side| side.parse().ok()).unwrap_or(default);
    let rate = stream.parameters.get(FRAME_RATE).and_then(|rate| frame_rate(rate)).unwrap_or(50.0);
    let (width, height, frames, seconds) =
        (side("width", 1920), side("height", 1080), rate.ceil(), (1000.0 * rate.ceil() / rate).round());
    format!(
        "videotestsrc is-live=true horizontal-speed=4 ! \
         video/x-raw,format=I422_10LE,colorimetry=bt709,width={width},height={height},framerate={frames}000/{seconds}"
    )
}

/// For RTP and RTCP. The first waits for the time that the payloader has given each burst of packets.
fn add_udp_sinks(pipeline: &gst::Pipeline, stream: &Stream) -> Result<[gst::Element; 2]> {
    let rtp = add(pipeline, "multiudpsink", &[("processing-deadline", "0"), ("enable-last-sample", "false")])?;
    let sinks = [rtp, add_rtcp_sink(pipeline)?];
    for (sink, port_offset) in sinks.iter().zip(0..) {
        for Destination { host, port, ttl } in &stream.paths {
            sink.set_property("ttl-mc", i32::from(ttl.unwrap_or(1)));
            sink.emit_by_name::<()>("add", &[host, &(i32::from(*port) + port_offset)]);
        }
    }
    Ok(sinks)
}

/// For RTP and RTCP. SRT paces the packets itself, so only a source that is not live has to be held to the clock.
fn add_srt_sinks(pipeline: &gst::Pipeline, funnel: &gst::Element) -> Result<[gst::Element; 2]> {
    let (rtp, rtcp) = (add(pipeline, "clocksync", &[])?, add(pipeline, "identity", &[])?);
    rtp.link(funnel)?;
    rtcp.link(funnel)?;
    // The end of RTCP may never come, and the funnel would wait for it.
    let rtcp_end = pad(&rtcp, "src");
    pad(&rtp, "src").add_probe(PadProbeType::EVENT_DOWNSTREAM, move |_, info| {
        if info.event().is_some_and(|event| event.type_() == gst::EventType::Eos) {
            rtcp_end.push_event(gst::event::Eos::new());
        }
        PadProbeReturn::Ok
    });
    Ok([rtp, rtcp])
}
