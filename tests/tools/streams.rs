//! The scripts that start from a source.

use std::io::Read;
use std::net::TcpStream;

use rustix::process::Signal;

use crate::media::*;
use crate::process::*;
use crate::rig::{PATIENCE, eventually};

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
fn a_client_of_the_live_stream_gets_pictures_that_fill_the_cap_and_never_pass_it() {
    const CAP: usize = 2_000_000 / 8 / 25;
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let still = "videotestsrc pattern=zone-plate kx2=30 ky2=30 is-live=true";
    let caps = "video/x-raw,format=I420,width=256,height=256,framerate=25/1";
    let mut server = script("pipelines/live-stream.sh");
    let server =
        Process::start(server.arg("2000").env("SOURCE", format!("{still} ! {caps}")).env("PORT", port.to_string()));

    let (mut client, mut stream) =
        (eventually("the server", || TcpStream::connect(("127.0.0.1", port)).ok()), vec![0; 20 * CAP]);
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    client.read_exact(&mut stream).unwrap();
    server.end_with(Signal::INT).success();
    client.read_to_end(&mut stream).unwrap();
    let file = folder.path().join("received.ts");
    std::fs::write(&file, stream).unwrap();

    let sizes = sizes_through(&file, "tsdemux");
    assert!(sizes.len() > 10 && sizes.iter().all(|size| (CAP * 9 / 10..=CAP).contains(size)), "{sizes:?}");
    let sent = pictures_of(&format!("{still} num-buffers=1 ! {caps}"));
    assert!(psnr(&pictures_in(&file, "I420"), &vec![sent[0].clone(); sizes.len()]) > 25.0);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_memory_goes_through_the_cuda_script_exactly() {
    let (_parent, folder) = scratch();
    let source = format!("{MOVING} num-buffers=20 ! video/x-raw,format=I420,width=1280,height=720");
    let file = folder.join("out.mj2");
    let mut cuda = script("pipelines/cuda.sh");
    let output = outcome(cuda.arg(format!("{source} ! cudaupload")).arg(&file).arg("qfactor=0")).success();
    assert!(output.contains("20 frames") && output.contains(" on cuda ("), "{output}");
    assert!(pictures_through(&file, "qtdemux ! jpeg2000parse ! openjpegdec") == pictures_of(&source));
}

#[test]
fn the_cuda_script_refuses_frames_in_host_memory() {
    let folder = tempfile::tempdir().unwrap();
    outcome(script("pipelines/cuda.sh").arg("videotestsrc").arg(folder.path().join("out.mj2"))).failure("CUDAMemory");
}

#[test]
fn the_live_stream_refuses_colours_that_it_would_mislabel() {
    for colorimetry in ["bt2020", "bt2100-pq", "bt2100-hlg"] {
        let source = format!("videotestsrc is-live=true ! {SMALL},colorimetry={colorimetry}");
        let mut command = script("pipelines/live-stream.sh");
        let process = Process::start(command.arg("2000").env("SOURCE", source).env("PORT", free_port().to_string()));
        // The message passes a filter, which can outlive the command.
        eventually("the refusal names the remedy", || process.errors().contains("use htj2k send").then_some(()));
        assert!(!process.wait().status.success());
    }
}

#[test]
fn the_monitor_wall_shows_each_stream_in_its_place() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let uris = ["white", "black", "white"].iter().zip(0..).map(|(pattern, index)| {
        let (file, caps) = (path(&format!("{index}.mov")), "video/x-raw,format=I420,width=320,height=180");
        let line = format!(
            "videotestsrc pattern={pattern} num-buffers=2 ! {caps} ! htj2kenc ! htj2kmovmux ! filesink location={file}"
        );
        outcome(&mut htj2k(&["run", &line])).success();
        format!("file://{file}")
    });
    let sink = format!("video/x-raw,format=GRAY8 ! filesink location={}", path("wall"));
    outcome(script("pipelines/monitor-wall.sh").args(uris).env("SINK", sink)).success();
    let wall = std::fs::read(path("wall")).unwrap();
    let is_white = [(480, 270), (1440, 270), (480, 810), (1440, 810)].map(|(x, y)| wall[1920 * y + x] > 200);
    assert_eq!(is_white, [true, false, true, false]);
}
