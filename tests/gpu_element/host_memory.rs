//! Frames in the proposed pool and in ordinary memory.

use gst::prelude::*;
use gsthtj2k::metrics::Stage;

use crate::rig::*;
use crate::{encode_and_compare, source};

/// Without the allocation query, the source takes ordinary memory.
const PAGEABLE: &str = "identity drop-allocation=true ! htj2kenc backend=cuda";
const PINNED: &str = "htj2kenc backend=cuda";

#[test]
#[ignore = "needs a GPU"]
fn gpu_bytes_are_the_cpus_for_any_memory_and_scheduling() {
    let schedulings =
        ["", "pipeline-depth=1", "pipeline-depth=8 row-batch-rows-max=1", "inflight-tiles=3", "profile-stages=true"];
    for (path, format) in [(PINNED, "v210"), (PAGEABLE, "I422_10LE"), (PINNED, "RGB"), (PAGEABLE, "NV12")] {
        for scheduling in schedulings {
            let properties = format!("qfactor=90 tile-width=256 tile-height=128 {scheduling}");
            let (_, reports) = encode_and_compare(&source(format, 1280, 360, 12), path, &properties);
            assert!(reports.iter().all(|report| report.backend == "cuda" && !report.stage(Stage::Upload).is_zero()));
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_reads_the_proposed_pool_with_no_copy_on_the_host() {
    let staging = |path| {
        stats_of(&encode_and_compare(&source("I422_10LE", 3840, 2160, 8), path, "qfactor=50").0.named("enc"))
            .prepare_submit_us
    };
    let (pinned, pageable) = (staging(PINNED), staging(PAGEABLE));
    assert!(10.0 * pinned < pageable, "{pinned} us and {pageable} us");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_pool_buffers_outlive_the_element() {
    let picture = picture("I420", 640, 360, 1);
    let caps = caps_of(&picture, "");
    let (rig, mut query) = (Rig::new("backend=cuda", &caps), gst::query::Allocation::new(Some(&caps), true));
    assert!(rig.src.peer_query(&mut query));
    let pool = query.allocation_pools().next().unwrap().0.unwrap();
    drop(rig);
    pool.set_active(true).unwrap();
    let (mut buffer, raw) = (pool.acquire_buffer(None).unwrap(), bytes_of(&buffer_of(&picture, 0)));
    buffer.make_mut().copy_from_slice(0, &raw).unwrap();
    let encode = |properties, buffer| Rig::new(properties, &caps).encode(buffer);
    assert!(encode("backend=cuda", buffer) == encode("backend=cpu", buffer_of(&picture, 0)));
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_batches_overlap_above_depth_one() {
    let picture = picture("I422_10LE", 1920, 1080, 2);
    let (caps, buffer) = (caps_of(&picture, ""), buffer_of(&picture, 0));
    let parallelism = |depth| {
        let rig = Rig::new(&format!("backend=cuda pipeline-depth={depth} qfactor=50"), &caps);
        (0..1000).for_each(|index| rig.push(stamped(buffer.copy(), index)));
        rig.finish();
        rig.stats().effective_parallelism
    };
    let (one, three) = (parallelism(1), parallelism(3));
    assert!(one <= 1.0 && three > 1.0, "{one} {three}");
}
