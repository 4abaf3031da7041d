//! Encodes the application's own frames to FOLDER/0.j2c and on, and reads each one's timing from the bus.
//!
//! `cargo run --example embed FOLDER`

use anyhow::{Context, Result};
use gst::prelude::*;
use gst::{ClockTime, MessageView, glib};
use gst_video::{VideoFormat, VideoInfo};
use gsthtj2k::metrics::FrameReport;

const WIDTH: u32 = 640;
const HEIGHT: u32 = 360;
const FRAMES: u32 = 10;
const RATE: i32 = 25;

/// A grey ramp that moves a pixel with each frame.
fn ramp(index: u32) -> gst::Buffer {
    let row: Vec<u8> = (0..WIDTH).map(|x| (x + index) as u8).collect();
    let mut frame = gst::Buffer::from_mut_slice(row.repeat(HEIGHT as usize));
    frame.make_mut().set_pts(ClockTime::SECOND / RATE as u64 * u64::from(index));
    frame
}

fn main() -> Result<()> {
    let folder = std::env::args().nth(1).context("usage: embed FOLDER")?;
    gst::init()?;
    // With the crate linked in, GStreamer needs no plugin path.
    gsthtj2k::register()?;

    let caps = VideoInfo::builder(VideoFormat::Gray8, WIDTH, HEIGHT).fps(RATE).build()?.to_caps()?;
    let frames = gst_app::AppSrc::builder().caps(&caps).format(gst::Format::Time).build();
    let encoder = gst::ElementFactory::make("htj2kenc").build()?;
    let pattern = folder.replace('%', "%%") + "/%d.j2c";
    let files = gst::ElementFactory::make("multifilesink").property("location", pattern).build()?;
    let (pipeline, elements) = (gst::Pipeline::new(), [frames.upcast_ref(), &encoder, &files]);
    pipeline.add_many(elements)?;
    gst::Element::link_many(elements)?;

    let (main_loop, (report_end, end)) = (glib::MainLoop::new(None, false), std::sync::mpsc::channel());
    let _watch = pipeline.bus().context("no bus")?.add_watch({
        let main_loop = main_loop.clone();
        move |_, message| {
            if let Some(frame) = FrameReport::from_message(message) {
                let FrameReport { frame_index, codestream_bytes, total_us, backend, .. } = frame;
                println!("frame {frame_index}: {codestream_bytes} bytes in {total_us:.0} us on {backend}");
            }
            let outcome = match message.view() {
                MessageView::Eos(_) => Ok(()),
                MessageView::Error(error) => Err(error.error()),
                _ => return glib::ControlFlow::Continue,
            };
            report_end.send(outcome).ok();
            main_loop.quit();
            glib::ControlFlow::Continue
        }
    })?;

    pipeline.set_state(gst::State::Playing)?;
    // A refusal comes after an error, which the watch reports.
    (0..FRAMES).try_for_each(|index| frames.push_buffer(ramp(index)).map(drop)).and(frames.end_of_stream()).ok();
    main_loop.run();
    pipeline.set_state(gst::State::Null)?;
    Ok(end.recv()??)
}
