//! RTP inside SRT: one encrypted connection carries the packets of both streams and their RTCP, and repairs its losses.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gst::prelude::*;
use gst::{PadProbeReturn, PadProbeType};

use super::elements::{add, declare_no_latency, pad, set_if_present};

/// GStreamer cuts larger buffers into several of SRT's messages.
pub const MAX_PACKET_BYTES: u32 = 1316;
/// It is not an argument, since other users can read those.
const PASSPHRASE_VARIABLE: &str = "HTJ2K_SRT_PASSPHRASE";

/// At the end of a stream the connection stays open for its latency and this, which covers a round trip.
const LINGER: Duration = Duration::from_millis(500);

/// `factory` is `srtsink` or `srtsrc`.
fn add_end(pipeline: &gst::Pipeline, factory: &str, uri: &str) -> Result<gst::Element> {
    let passphrase = std::env::var(PASSPHRASE_VARIABLE)
        .with_context(|| format!("--srt needs a passphrase in {PASSPHRASE_VARIABLE}"))?;
    ensure!((10..80).contains(&passphrase.len()), "{PASSPHRASE_VARIABLE} must have 10 to 79 bytes");
    let element = add(pipeline, factory, &[])?;
    let handler = element.dynamic_cast_ref::<gst::URIHandler>().expect("SRT's elements take a URI");
    handler.set_uri(uri).ok().with_context(|| format!("{uri} is not srt://HOST:PORT"))?;
    element.set_property("passphrase", passphrase);
    element.set_property_from_str("pbkeylen", "32");
    fail_if_refused(pipeline, &element);
    Ok(element)
}

/// A caller with the wrong passphrase would only warn, and call again for ever. A listener must outlast such a caller.
fn fail_if_refused(pipeline: &gst::Pipeline, element: &gst::Element) {
    let (bus, element) = (pipeline.bus().expect("a pipeline has a bus"), element.downgrade());
    bus.set_sync_handler(move |_, message| {
        let gst::MessageView::Warning(warning) = message.view() else { return gst::BusSyncReply::Pass };
        let is_refused = |element: &gst::Element| {
            let is_caller = element.property_value("mode").serialize().is_ok_and(|mode| mode == "caller");
            message.src() == Some(element.upcast_ref())
                && is_caller
                && warning.error().matches(gst::ResourceError::NotAuthorized)
        };
        let Some(element) = element.upgrade().filter(is_refused) else { return gst::BusSyncReply::Pass };
        gst::element_error!(
            element,
            gst::ResourceError::NotAuthorized,
            ("The other end has another {PASSPHRASE_VARIABLE}")
        );
        gst::BusSyncReply::Drop
    });
}

/// Returns the element that all streams link to. The stream waits while no receiver is connected.
pub fn add_sender(pipeline: &gst::Pipeline, uri: &str) -> Result<gst::Element> {
    let (funnel, sink) =
        (add(pipeline, "funnel", &[("forward-sticky-events", "false")])?, add_end(pipeline, "srtsink", uri)?);
    ["sync", "async"].into_iter().for_each(|name| sink.set_property(name, false));
    funnel.link(&sink)?;
    // Closing the connection would discard what SRT still holds or has to repeat.
    let latency = Duration::from_millis(sink.property::<i32>("latency").unsigned_abs().into());
    pad(&sink, "sink").add_probe(PadProbeType::EVENT_DOWNSTREAM, move |_, info| {
        if info.event().is_some_and(|event| event.type_() == gst::EventType::Eos) {
            std::thread::sleep(latency + LINGER);
        }
        PadProbeReturn::Ok
    });
    Ok(funnel)
}

/// Feeds all packets to `rtpbin`'s first session, which tells the streams apart by their payload types.
pub fn add_receiver(pipeline: &gst::Pipeline, rtpbin: &gst::Element, uri: &str) -> Result<()> {
    let (source, tee) = (add_end(pipeline, "srtsrc", uri)?, add(pipeline, "tee", &[])?);
    set_if_present(&source, "keep-listening", "true");
    source.link(&tee)?;
    // The jitter buffers are to go by the time of arrival, and not by SRT's own. SRT's latency has passed by then.
    declare_no_latency(&pad(&tee, "sink"));
    pad(&source, "src").add_probe(PadProbeType::BUFFER, |_, info| {
        info.buffer_mut().into_iter().for_each(|packet| packet.make_mut().set_pts(None));
        PadProbeReturn::Ok
    });
    for (kind, wants_rtcp) in [("rtp", false), ("rtcp", true)] {
        let labeller = add(
            pipeline,
            "capssetter",
            &[("caps", &format!("application/x-{kind}")), ("join", "false"), ("replace", "true")],
        )?;
        tee.link(&labeller)?;
        labeller.link_pads(None, rtpbin, Some(&format!("recv_{kind}_sink_0")))?;
        pad(&labeller, "sink").add_probe(PadProbeType::BUFFER, move |_, info| {
            if info.buffer().is_some_and(|packet| is_rtcp(packet) == wants_rtcp) {
                PadProbeReturn::Ok
            } else {
                PadProbeReturn::Handled
            }
        });
    }
    Ok(())
}

/// By the second byte, as RFC 5761 says.
fn is_rtcp(packet: &gst::BufferRef) -> bool {
    let mut byte = [0];
    packet.copy_to_slice(1, &mut byte).is_ok() && (192..=223).contains(&byte[0])
}
