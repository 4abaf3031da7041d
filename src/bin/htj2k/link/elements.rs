//! Small steps in building both ends' pipelines.

use anyhow::{Context, Result};
use gst::prelude::*;
use gst::{ClockTime, PadProbeReturn, PadProbeType};

/// A receiver has audio and video in sync, and knows the delay, from the first report on.
const REPORT_INTERVAL: ClockTime = ClockTime::from_mseconds(200);

/// Adds a new element, with these properties as gst-launch would read them.
pub fn add(pipeline: &gst::Pipeline, factory: &str, properties: &[(&str, &str)]) -> Result<gst::Element> {
    let builder = gst::ElementFactory::make(factory);
    let builder = properties.iter().fold(builder, |builder, (name, value)| builder.property_from_str(name, value));
    let element = builder.build().with_context(|| format!("GStreamer lacks the element {factory}"))?;
    pipeline.add(&element)?;
    Ok(element)
}

/// An element that the command's own part of the launch line names.
pub fn named(pipeline: &gst::Pipeline, name: &str) -> gst::Element {
    pipeline.by_name(name).expect("the line names this element")
}

pub fn pad(element: &gst::Element, name: &str) -> gst::Pad {
    element.static_pad(name).expect("the element always has this pad")
}

/// For properties that only later GStreamers, or only some sinks, have.
pub fn set_if_present(element: &gst::Element, name: &str, value: &str) {
    if element.has_property(name) {
        element.set_property_from_str(name, value);
    }
}

/// `rtpbin`'s `RTPSession` for one of its sessions, which must have a pad.
pub fn rtp_session(rtpbin: &gst::Element, index: u32) -> gst::glib::Object {
    rtpbin.emit_by_name("get-internal-session", &[&index])
}

pub fn set_report_interval(rtpbin: &gst::Element, index: u32) {
    rtp_session(rtpbin, index).set_property("rtcp-min-interval", REPORT_INTERVAL);
}

/// Adds a sink for RTCP, whose end the pipeline does not wait for: before GStreamer 1.24 that end often never comes.
pub fn add_rtcp_sink(pipeline: &gst::Pipeline) -> Result<gst::Element> {
    let sink = add(pipeline, "multiudpsink", &[("sync", "false"), ("async", "false")])?;
    sink.unset_element_flags(gst::ElementFlags::SINK);
    Ok(sink)
}

/// Hides the latency of all that is upstream of this pad.
pub fn declare_no_latency(sink: &gst::Pad) {
    sink.add_probe(PadProbeType::QUERY_UPSTREAM | PadProbeType::PULL, |_, info| {
        if let Some(gst::QueryViewMut::Latency(query)) = info.query_mut().map(|query| query.view_mut()) {
            query.set(query.result().0, ClockTime::ZERO, ClockTime::NONE);
        }
        PadProbeReturn::Ok
    });
}
