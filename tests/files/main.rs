//! `htj2k encode`, `htj2k verify` and the scripts around them. The right value is ffmpeg's decode of the source, and
//! the outputs are read by ffmpeg's demuxers and OpenJPEG.

mod audio;
mod clips;
#[path = "../common/mod.rs"]
mod common;
mod damage;
mod jobs;
mod old_files;
mod pictures;
#[path = "../tools/process.rs"]
#[allow(dead_code)]
mod process;
#[path = "../element/rig.rs"]
mod rig;
mod scripts;
mod timing;
mod verify;

/// The cases that depend most on FFmpeg's version, with a current FFmpeg as the reader, the maker of the sources, and the judge of labels.
#[test]
#[ignore = "needs $HTJ2K_PEERS_BIN"]
fn peers_current_ffmpeg_gives_the_same_results() {
    let path = format!("{}:{}", std::env::var("HTJ2K_PEERS_BIN").unwrap(), std::env::var("PATH").unwrap());
    let mut tests = std::process::Command::new(std::env::current_exe().unwrap());
    assert!(
        tests
            .env("PATH", path)
            .args(["each_kind_of_master", "hdr_labels", "transport_stream", "a_stretch", "between_frames"])
            .status()
            .unwrap()
            .success()
    );
}
