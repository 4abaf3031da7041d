//! `htj2k receive`: receives what an SDP file describes, and plays it in sync.

use std::path::PathBuf;

use anyhow::Result;
use gst::prelude::*;

use super::elements::{add, named, pad, set_if_present};
use super::sdp::{Destination, FRAME_RATE, Session, Stream, frame_rate};
use super::{delay, duplicates, retransmission, srt};
use crate::{launch, runner};

/// Receives live video and audio over RTP (RFC 9828), decodes them and plays them in sync.
///
/// It goes on until Ctrl-C, and takes up a sender that restarts.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: runner::Options,
    /// The session's SDP file
    sdp: PathBuf,
    /// A gst-launch line that takes the raw video
    #[arg(long, value_name = "SINK", default_value = "videoconvert ! autovideosink")]
    video: String,
    /// A gst-launch line that takes the codestreams, which are then not decoded
    #[arg(long, value_name = "SINK", conflicts_with_all = ["video", "properties"])]
    codestreams: Option<String>,
    /// A gst-launch line that takes the raw audio
    #[arg(long, value_name = "SINK", default_value = "audioconvert ! audioresample ! autoaudiosink")]
    audio: String,
    /// How long a packet is waited for, from its frame's first [default: 1.5 frames, and 120 more with retransmission]
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u32).range(..=10_000))]
    latency: Option<u32>,
    /// Wait for 0.7 frames, and keep less in hand, for a quiet LAN and `send --lan`
    #[arg(long)]
    lan: bool,
    /// Receive inside SRT, with the passphrase in HTJ2K_SRT_PASSPHRASE: srt://HOST:PORT calls, and ?mode=listener waits
    #[arg(long, value_name = "URI")]
    srt: Option<String>,
    /// The video that the kernel may hold for each socket
    #[arg(long, value_name = "BYTES", default_value_t = 16 << 20, value_parser = clap::value_parser!(i32).range(1..))]
    socket_buffer: i32,
    /// Properties of htj2kdec
    #[arg(value_name = "PROPERTY=VALUE")]
    properties: Vec<String>,
}

/// The receiver's part of the delay, in milliseconds.
#[derive(Clone, Copy)]
struct Budget {
    /// For a frame's packets to arrive.
    network: u32,
    decoding: u32,
    /// The sound card's buffer, which runs beside the decoding.
    audio_output: u32,
}

impl Budget {
    /// Four tries on a round trip of 20 ms.
    const RETRANSMISSION_MS: u32 = 120;

    fn new(arguments: &Arguments, video: &Stream) -> Budget {
        let rate = video.parameters.get(FRAME_RATE).and_then(|rate| frame_rate(rate)).unwrap_or(25.0);
        // The payloader spreads no picture over more than 100 ms.
        let frames = |count: f64| (count * (1000.0 / rate).min(100.0)).ceil() as u32;
        let (network, decoding, audio_output) = if arguments.lan { (0.7, 0.3, 8) } else { (1.5, 0.75, 16) };
        let repair = video.retransmission.map_or(0, |_| Self::RETRANSMISSION_MS);
        Budget {
            network: arguments.latency.unwrap_or(frames(network) + repair),
            decoding: frames(decoding),
            audio_output,
        }
    }
}

pub fn receive(arguments: &Arguments) -> Result<()> {
    let session = Session::load(&arguments.sdp)?;
    let budget = Budget::new(arguments, &session.video);
    let pipeline = launch::parse(&[line(arguments, &session, budget)])?;
    launch::elements(&pipeline).iter().for_each(|element| shorten_latency(element, budget));
    pipeline.connect_deep_element_added(move |_, _, element| shorten_latency(element, budget));
    delay::measure(&pad(&named(&pipeline, "frames"), "src"), &named(&pipeline, "receiver"));

    let rtpbin = add_rtpbin(&pipeline, &session, budget, arguments.srt.is_some())?;
    match &arguments.srt {
        Some(uri) => srt::add_receiver(&pipeline, &rtpbin, uri)?,
        None => {
            warn_of_small_socket_buffer(&rtpbin, arguments.socket_buffer);
            session.streams().try_for_each(|(index, stream)| {
                add_sockets(&pipeline, &rtpbin, index, stream, arguments.socket_buffer)
            })?;
        }
    }
    runner::run(&pipeline, &arguments.options)
}

/// From each stream's funnel to its sink.
///
/// Every sender that comes gets a pad of the funnel. The silent source beside them keeps the stream open when one leaves,
/// declares the latency before the first, and passes on the end that a signal asks for.
fn line(arguments: &Arguments, session: &Session, budget: Budget) -> String {
    let funnel = |media: &str| {
        let latency = gst::ClockTime::from_mseconds(budget.network.into()).nseconds();
        format!("appsrc is-live=true format=time min-latency={latency} max-latency=-1 ! funnel name={media}-senders")
    };
    let sink = match &arguments.codestreams {
        Some(sink) => format!("queue name=frames ! {sink}"),
        None => format!(
            "queue max-size-bytes=0 ! htj2kdec name=decoder latency={} {} ! identity name=frames ! {}",
            budget.decoding,
            arguments.properties.join(" "),
            arguments.video
        ),
    };
    let audio = session.audio.as_ref().map(|stream| {
        format!("{} ! rtp{}depay ! queue max-size-buffers=0 ! {}", funnel("audio"), stream.encoding, arguments.audio)
    });
    format!("{} ! rtpj2kscldepay name=receiver ! {sink} {}", funnel("video"), audio.unwrap_or_default())
}

/// By default a sink declares 15 to 20 ms for the elements before it, and a sound card buffers 200. The user's own values stay.
fn shorten_latency(element: &gst::Element, budget: Budget) {
    let buffer_us = 1000 * budget.audio_output;
    let is_sink = element.has_property("processing-deadline");
    let is_audio_sink = is_sink && element.has_property("buffer-time");
    if is_sink {
        element.set_property("processing-deadline", 0u64);
        // One stream plays though the other has not begun.
        element.set_property("async", false);
    }
    for (name, microseconds) in [("buffer-time", buffer_us), ("latency-time", buffer_us / 4)] {
        let default = element
            .find_property(name)
            .filter(|_| is_audio_sink)
            .and_then(|spec| spec.default_value().get::<i64>().ok());
        if default.is_some_and(|default| default == element.property::<i64>(name)) {
            element.set_property(name, i64::from(microseconds));
        }
    }
}

/// With `is_bundled`, its first session has the packets of both streams.
fn add_rtpbin(pipeline: &gst::Pipeline, session: &Session, budget: Budget, is_bundled: bool) -> Result<gst::Element> {
    let streams: Vec<Stream> = session.streams().map(|(_, stream)| stream.clone()).collect();
    let retransmits = session.video.retransmission.is_some() && !is_bundled;
    let rtpbin =
        add(pipeline, "rtpbin", &[("autoremove", "true"), ("rtp-profile", if retransmits { "avpf" } else { "avp" })])?;
    rtpbin.set_property("latency", budget.network);
    rtpbin.set_property("do-retransmission", retransmits);
    // A larger jump of the sequence number is a sender that has restarted under its old SSRC.
    rtpbin.set_property("max-misorder-time", 2 * budget.network);
    rtpbin.set_property("max-dropout-time", 2 * budget.network);
    set_if_present(&rtpbin, "add-reference-timestamp-meta", "true");
    if retransmits {
        retransmission::restore_packets(&rtpbin, streams.clone());
    }

    let find = move |index: u32, payload_type: u32| {
        let mut candidates =
            (0..).zip(&streams).filter(|&(own, _)| is_bundled || own == index).map(|(_, stream)| stream);
        candidates
            .find(|stream| [Some(stream.payload_type), stream.retransmission].contains(&payload_type.try_into().ok()))
            .cloned()
    };
    let find_for_caps = find.clone();
    rtpbin.connect("request-pt-map", false, move |arguments| {
        let [index, payload_type] = [1, 2].map(|at| arguments[at].get::<u32>().expect("the signal gives two numbers"));
        Some(find_for_caps(index, payload_type).map(|stream| stream.caps()).to_value())
    });
    let pipeline = pipeline.downgrade();
    rtpbin.connect_pad_added(move |_, pad| {
        // The name is recv_rtp_src_SESSION_SSRC_PAYLOAD.
        let numbers: Vec<u32> = pad.name().split('_').filter_map(|word| word.parse().ok()).collect();
        if let (&[index, _, payload_type], Some(pipeline)) = (&numbers[..], pipeline.upgrade())
            && let Some(stream) = find(index, payload_type)
        {
            attach_sender(pad, &named(&pipeline, &format!("{}-senders", stream.media)));
        }
    });
    Ok(rtpbin)
}

fn attach_sender(sender: &gst::Pad, funnel: &gst::Element) {
    let input = funnel.request_pad_simple("sink_%u").expect("a funnel takes any count of pads");
    sender.link(&input).expect("a funnel takes any caps");
    // A sender that is gone takes its pad with it. That cannot be done inside the call that unlinks it.
    let funnel = funnel.downgrade();
    input.connect_unlinked(move |input, _| {
        if let Some(funnel) = funnel.upgrade() {
            let input = input.clone();
            funnel
                .call_async(move |funnel| input.parent().into_iter().for_each(|_| funnel.release_request_pad(&input)));
        }
    });
}

/// A socket for RTP and one for RTCP, on each path.
fn add_sockets(
    pipeline: &gst::Pipeline,
    rtpbin: &gst::Element,
    index: u32,
    stream: &Stream,
    buffer_bytes: i32,
) -> Result<()> {
    let rtcp_caps = gst::Caps::new_empty_simple("application/x-rtcp");
    for (kind, port_offset, caps) in [("rtp", 0, stream.caps()), ("rtcp", 1, rtcp_caps)] {
        let paths = add(pipeline, "funnel", &[("forward-sticky-events", "false")])?;
        paths.link_pads(None, rtpbin, Some(&format!("recv_{kind}_sink_{index}")))?;
        if kind == "rtp" && stream.paths.len() > 1 {
            duplicates::drop_at(&pad(&paths, "src"));
        }
        for (path, Destination { host, port, .. }) in stream.paths.iter().enumerate() {
            // A second path, or a restarted sender, has other addresses. `rtpbin` would take those for an SSRC collision.
            let properties = [
                ("address", host.as_str()),
                ("port", &(port + port_offset).to_string()),
                ("retrieve-sender-address", "false"),
            ];
            let socket = add(pipeline, "udpsrc", &properties)?;
            socket.set_property("caps", &caps);
            socket.link(&paths)?;
            match kind {
                "rtp" => socket.set_property("buffer-size", buffer_bytes),
                _ if path == 0 && stream.retransmission.is_some() => {
                    retransmission::answer(pipeline, rtpbin, index, &socket)?
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn warn_of_small_socket_buffer(rtpbin: &gst::Element, wanted: i32) {
    let limit =
        std::fs::read_to_string("/proc/sys/net/core/rmem_max").ok().and_then(|text| text.trim().parse::<i32>().ok());
    if let Some(limit) = limit.filter(|&limit| limit < wanted) {
        gst::element_warning!(
            rtpbin,
            gst::ResourceError::Settings,
            ("The kernel limits a socket's buffer to {limit} bytes, which can lose packets. Run: sysctl -w net.core.rmem_max={wanted}")
        );
    }
}
