//! The scripts that start from a source.

use crate::media::*;
use crate::process::*;

#[test]
fn each_channel_gets_its_own_pictures() {
    let (_parent, folder) = scratch();
    let sources =
        ["smpte", "ball", "snow"].map(|pattern| format!("{MOVING} pattern={pattern} num-buffers=9 ! {SMALL}"));
    outcome(script("pipelines/channels.sh").arg(&folder).args(&sources).env("PROPERTIES", "qfactor=0 levels=3"))
        .success();
    let files = files_in(&folder, "channel-");
    assert!(files.iter().map(|file| pictures_in(file, "I420")).eq(sources.map(|source| pictures_of(&source))));
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_memory_goes_through_the_cuda_script_with_no_upload() {
    let (_parent, folder) = scratch();
    let source = format!("{MOVING} num-buffers=20 ! video/x-raw,format=I420,width=1280,height=720");
    let file = folder.join("out.mj2");
    let mut cuda = script("pipelines/cuda.sh");
    let output = outcome(cuda.arg(format!("{source} ! cudaupload")).arg(&file).arg("qfactor=0")).success();
    assert!(output.contains("20 frames") && output.contains(" on cuda (") && !output.contains("upload 0."), "{output}");
    assert!(pictures_through(&file, "qtdemux ! jpeg2000parse ! openjpegdec") == pictures_of(&source));
}

#[test]
fn the_cuda_script_refuses_frames_in_host_memory() {
    let folder = tempfile::tempdir().unwrap();
    outcome(script("pipelines/cuda.sh").arg("videotestsrc").arg(folder.path().join("out.mj2"))).failure("CUDAMemory");
}
