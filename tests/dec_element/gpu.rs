//! `htj2kdec` on a real GPU, held against the source of lossless codestreams.
//!
//! Of GStreamer's plugins it needs only coreelements, videotestsrc and nvcodec.

use gst::prelude::*;
use gsthtj2k::metrics::DecFrameReport;

use crate::rig::{Line, init};
use crate::streams::picture_in;

const CUDA: &str = "video/x-raw(memory:CUDAMemory)";

/// Plays lossless frames through the decoder and `tail`, checks them, and gives the decoder's reports and caps.
fn round_trip(source: &str, encoder: &str, tail: &str) -> (Vec<DecFrameReport>, gst::Caps) {
    let line = Line::new(&format!(
        "videotestsrc num-buffers=12 pattern=zone-plate kx2=20 ky2=20 kt=5 ! video/x-raw,{source} \
         ! htj2kenc name=encoder backend=cpu {encoder} ! htj2kdec name=decoder backend=cuda post-messages=true \
         ! {tail} ! fakesink name=sink"
    ));
    let [sent, received] = ["encoder", "sink"].map(|name| {
        let (sender, pictures) = crossbeam_channel::unbounded();
        line.named(name).static_pad("sink").unwrap().add_probe(gst::PadProbeType::BUFFER, move |pad, probe| {
            sender.send(picture_in(probe.buffer().unwrap(), &pad.current_caps().unwrap()).planes).unwrap();
            gst::PadProbeReturn::Ok
        });
        pictures
    });
    let reports: Vec<_> = line.play().iter().filter_map(|message| DecFrameReport::from_message(message)).collect();
    assert!(sent.len() == 12 && sent.try_iter().eq(received.try_iter()), "{source} to {tail}");
    assert!(reports.len() >= 12 && reports.iter().all(|report| report.common.backend == "cuda"));
    (reports, line.named("decoder").static_pad("src").unwrap().current_caps().unwrap())
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_writes_every_cuda_format_in_place() {
    init();
    let offered =
        gst::ElementFactory::make("cudaupload").build().unwrap().static_pad("src").unwrap().pad_template_caps();
    let formats = gsthtj2k::codec::FORMATS.iter().map(|format| (format.name, format!("{CUDA},format={}", format.name)));
    let formats: Vec<_> =
        formats.filter(|(_, caps)| offered.can_intersect(&caps.parse::<gst::Caps>().unwrap())).collect();
    assert!(formats.len() > 5);
    for (format, caps) in formats {
        let (reports, _) = round_trip(&format!("format={format},width=322,height=184"), "", &caps);
        // Only the counts of faults come back.
        assert!(reports.iter().all(|report| report.common.bytes_downloaded < 1000), "{format}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_memory_goes_to_a_cuda_element_with_no_capsfilter() {
    for (source, encoder) in [("format=NV12", ""), ("format=Y444,interlace-mode=interleaved", "preset=low-latency")] {
        let (_, caps) = round_trip(&format!("{source},width=640,height=360"), encoder, "cudadownload ! video/x-raw");
        assert!(caps.features(0).unwrap().contains("memory:CUDAMemory"), "{caps}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_writes_frames_and_fields_to_the_host() {
    let sources = [
        ("format=I422_10LE,width=1920,height=1080", "", "queue"),
        ("format=I420,width=321,height=183", "", "queue"),
        ("format=v210,width=720,height=486,interlace-mode=interleaved", "preset=imf", "video/x-raw,format=v210"),
    ];
    for (source, encoder, tail) in sources {
        let (reports, _) = round_trip(source, encoder, tail);
        assert!(reports.iter().all(|report| report.common.bytes_downloaded > report.output_bytes / 2), "{source}");
    }
}
