//! Frames that are on the GPU already.

use gst::prelude::*;

use crate::rig::*;
use crate::{encode_and_compare, source};

const UPLOAD: &str = "cudaupload name=upload ! video/x-raw(memory:CUDAMemory)";

fn formats_of_cudaupload() -> Vec<&'static str> {
    init();
    let offered =
        gst::ElementFactory::make("cudaupload").build().unwrap().static_pad("src").unwrap().pad_template_caps();
    let is_offered = |name: &&str| {
        let caps = format!("video/x-raw(memory:CUDAMemory),format={name}").parse::<gst::Caps>().unwrap();
        offered.can_intersect(&caps)
    };
    gsthtj2k::codec::FORMATS.iter().map(|format| format.name).filter(is_offered).collect()
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_reads_every_cuda_format_in_place() {
    let formats = formats_of_cudaupload();
    assert!(formats.contains(&"NV12"));
    for (format, properties) in formats.into_iter().flat_map(|format| [(format, ""), (format, "qfactor=85")]) {
        let (_, reports) =
            encode_and_compare(&source(format, 322, 182, 6), &format!("{UPLOAD} ! htj2kenc backend=cuda"), properties);
        assert!(reports.iter().all(|report| report.backend == "cuda" && report.actual_gpu_timing));
        assert!(reports.iter().all(|report| report.bytes_uploaded == 0), "{format}: {reports:?}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_memory_is_negotiated_with_no_capsfilter() {
    let (line, _) = encode_and_compare(&source("NV12", 640, 360, 3), "cudaupload ! htj2kenc", "");
    let caps = line.named("enc").static_pad("sink").unwrap().current_caps().unwrap();
    assert!(caps.features(0).unwrap().contains("memory:CUDAMemory"), "{caps}");
    assert_eq!(stats_of(&line.named("enc")).backend, "cuda");
}

/// The pool's buffers come round again, so a read that overtakes the upload sees an older picture.
#[test]
#[ignore = "needs a GPU"]
fn gpu_waits_for_upstreams_stream() {
    encode_and_compare(
        &source("Y444_16LE", 3840, 2160, 24),
        &format!("{UPLOAD} ! htj2kenc backend=cuda"),
        "qfactor=60",
    );
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_memory_is_downloaded_for_the_cpu() {
    let (_, reports) =
        encode_and_compare(&source("NV12", 642, 362, 8), &format!("{UPLOAD} ! htj2kenc backend=cpu"), "");
    assert!(reports.iter().all(|report| report.backend == "cpu"));
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_splits_fields_and_tile_rows_in_place() {
    let woven = format!("{},interlace-mode=interleaved", source("NV12", 720, 576, 4));
    let path = format!("{UPLOAD} ! htj2kenc backend=cuda");
    assert_eq!(encode_and_compare(&woven, &path, "preset=low-latency").1.len(), 8);
    encode_and_compare(&source("BGRA", 700, 500, 6), &path, "tile-width=128 tile-height=128 inflight-tiles=4");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_named_by_the_encoder_becomes_upstreams_context() {
    let (line, reports) =
        encode_and_compare(&source("NV12", 640, 360, 4), &format!("{UPLOAD} ! htj2kenc cuda-device-id=0"), "");
    let context = |name| {
        line.named(name)
            .context("gst.cuda.context")
            .unwrap()
            .structure()
            .get::<gst::Object>("gst.cuda.context")
            .unwrap()
    };
    assert_eq!(context("enc"), context("upload"));
    assert!(reports.iter().all(|report| report.backend == "cuda"));
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_follows_frames_that_bring_another_context() {
    let from_a_pipeline_of_its_own = |path: &str| {
        let line = Line::new(&format!("{} ! {path} ! fakesink name=sink", source("NV12", 640, 360, 1)));
        line.play();
        line.named("sink").property::<gst::Sample>("last-sample")
    };
    let samples = [UPLOAD, UPLOAD, "identity", UPLOAD].map(from_a_pipeline_of_its_own);
    let rig = Rig::new("backend=cuda", &samples[0].caps_owned().unwrap());
    for (sample, index) in samples.iter().zip(0..) {
        rig.set_caps(&sample.caps_owned().unwrap());
        rig.push(stamped(sample.buffer_owned().unwrap(), index));
    }
    let (buffers, reports) = (rig.finish(), rig.frame_reports());
    assert!(
        reports.iter().map(|report| report.bytes_uploaded >= 640 * 360).eq([false, false, true, false]),
        "{reports:?}"
    );
    let expected =
        Rig::new("backend=cpu", &samples[2].caps_owned().unwrap()).encode(samples[2].buffer_owned().unwrap());
    // Output outlives the element, and upstream's context.
    drop((rig, samples));
    assert!(buffers.len() == 4 && buffers.iter().all(|buffer| bytes_of(buffer) == expected));
}
