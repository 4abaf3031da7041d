//! Repair by asking again (RFC 4585 and 4588). Requests go back to the socket that the sender's RTCP comes from.

use std::sync::Mutex;

use anyhow::Result;
use gst::glib;
use gst::prelude::*;

use super::elements::{add, add_rtcp_sink, pad, rtp_session, set_report_interval};
use super::sdp::Stream;

/// Under half of RTP's sequence numbers, so that a request names one packet. It is 0.2 s of UHD at 2 bit/pixel.
const KEPT_PACKETS: u32 = 16_384;
/// Lets the receiver ask every 2 ms or so. By default RTCP gets a share of the stream's measured rate, which allows two
/// requests a second until the first regular report.
const RTCP_BITS_PER_SECOND: f64 = 1e6;

fn payload_type_map(stream: &Stream, repeats: u8) -> gst::Structure {
    gst::Structure::builder("application/x-rtp-pt-map")
        .field(stream.payload_type.to_string(), u32::from(repeats))
        .build()
}

/// Puts an element behind the payloader that keeps its packets, and returns it.
pub fn keep_packets(
    pipeline: &gst::Pipeline,
    payloader: &gst::Element,
    stream: &Stream,
    repeats: u8,
) -> Result<gst::Element> {
    let keeper = add(pipeline, "rtprtxsend", &[("max-size-packets", &KEPT_PACKETS.to_string())])?;
    keeper.set_property("payload-type-map", payload_type_map(stream, repeats));
    payloader.link(&keeper)?;
    Ok(keeper)
}

/// Lets the sender's session hear requests, on the socket of its `rtcp_sink`.
pub fn listen(
    pipeline: &gst::Pipeline,
    rtpbin: &gst::Element,
    index: u32,
    stream: &Stream,
    rtcp_sink: &gst::Element,
) -> Result<()> {
    let any = if stream.paths[0].host.contains(':') { "::" } else { "0.0.0.0" };
    let source = add(pipeline, "udpsrc", &[("address", any), ("port", "0"), ("caps", "application/x-rtcp")])?;
    source.link_pads(None, rtpbin, Some(&format!("recv_rtcp_sink_{index}")))?;
    share_socket(&source, rtcp_sink)
}

/// Makes the receiver's `rtpbin` restore repeated packets. Call it before that has pads.
pub fn restore_packets(rtpbin: &gst::Element, streams: Vec<Stream>) {
    rtpbin.connect("request-aux-receiver", false, move |arguments| {
        let index = arguments[1].get::<u32>().expect("the signal gives a session");
        let restorer = || -> Option<gst::Element> {
            let stream = streams.get(index as usize)?;
            let map = payload_type_map(stream, stream.retransmission?);
            let element = gst::ElementFactory::make("rtprtxreceive").property("payload-type-map", map).build().ok()?;
            let bin = gst::Bin::new();
            bin.add(&element).ok()?;
            for name in ["sink", "src"] {
                let ghost =
                    gst::GhostPad::builder_with_target(&pad(&element, name)).ok()?.name(format!("{name}_{index}"));
                bin.add_pad(&ghost.build()).ok()?;
            }
            Some(bin.upcast())
        };
        Some(restorer().to_value())
    });
}

/// Sends the receiver's RTCP, with its requests, from the socket of `rtcp_source` to where the sender's comes from.
pub fn answer(pipeline: &gst::Pipeline, rtpbin: &gst::Element, index: u32, rtcp_source: &gst::Element) -> Result<()> {
    let sink = add_rtcp_sink(pipeline)?;
    rtpbin.link_pads(Some(&format!("send_rtcp_src_{index}")), &sink, None)?;
    rtcp_source.set_property("retrieve-sender-address", true);
    share_socket(rtcp_source, &sink)?;
    rtp_session(rtpbin, index).set_property("rtcp-fraction", RTCP_BITS_PER_SECOND);
    set_report_interval(rtpbin, index);

    let last = Mutex::new(String::new());
    rtp_session(rtpbin, index).connect("on-ssrc-active", false, move |arguments| {
        let stats: gst::Structure = arguments[1].get::<glib::Object>().ok()?.property("stats");
        let (from, mut last) = (stats.get::<String>("rtcp-from").ok()?, last.lock().ok()?);
        let (host, port) = from.rsplit_once(':').filter(|_| *last != from)?;
        sink.emit_by_name::<()>("clear", &[]);
        sink.emit_by_name::<()>("add", &[&host.trim_matches(['[', ']']), &port.parse::<i32>().ok()?]);
        *last = from;
        None
    });
    Ok(())
}

/// Opens the source's socket now, and has the sink send from it. So answers pass the firewalls that the questions did.
fn share_socket(source: &gst::Element, sink: &gst::Element) -> Result<()> {
    let (address, port) = (source.property::<String>("address"), source.property::<i32>("port"));
    source.set_state(gst::State::Ready).map_err(|_| anyhow::anyhow!("cannot listen on {address}, port {port}"))?;
    sink.set_property("close-socket", false);
    sink.set_property_from_value(
        if address.contains(':') { "socket-v6" } else { "socket" },
        &source.property_value("used-socket"),
    );
    Ok(())
}
