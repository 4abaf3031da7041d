//! The whole link over UDP on loopback: in one process, and through the two scripts.

use std::io::{BufRead, BufReader};
use std::net::UdpSocket;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use gst::prelude::*;
use gst::{ClockTime, glib};
use rustix::process::{Pid, Signal, kill_process};

use crate::common::cases::Case;
use crate::common::decode::Decoder;
use crate::common::frame::Frame;
use crate::link::*;

const PATIENCE: Duration = Duration::from_secs(60);

fn raw(case: &Case) -> Vec<u8> {
    Frame::new(&case.picture(), Default::default()).bytes
}

#[test]
fn lossless_pixels_cross_a_wrap_of_the_sequence_number_and_the_timestamp() {
    init();
    let launch = |line: String| gst::parse::launch(&line).unwrap().downcast::<gst::Pipeline>().unwrap();
    let receiver = launch(format!(
        "udpsrc name=socket address=127.0.0.1 port=0 caps={RTP_CAPS} ! rtpjitterbuffer mode=none ! \
         rtpj2kscldepay name=depay ! appsink name=out sync=false"
    ));
    receiver.set_state(gst::State::Playing).unwrap();
    let port: i32 = receiver.by_name("socket").unwrap().property("port");
    let sender = launch(format!(
        "appsrc name=in format=time caps=video/x-raw,format=I422_10LE,width=160,height=96,framerate=50/1 ! \
         htj2kenc backend=cpu preset=low-latency ! rtpj2ksclpay seqnum-offset=65400 timestamp-offset=4294960000 ! \
         udpsink host=127.0.0.1 port={port}"
    ));
    sender.set_state(gst::State::Playing).unwrap();
    let input: gst_app::AppSrc = sender.by_name("in").unwrap().downcast().unwrap();
    let output: gst_app::AppSink = receiver.by_name("out").unwrap().downcast().unwrap();

    let mut first_pts = None;
    for index in 0..10 {
        let case = Case { seed: index, ..low_latency(160, 96) };
        input.push_buffer(buffer(&raw(&case), FRAME * index)).unwrap();
        let frame = output.try_pull_sample(ClockTime::try_from(PATIENCE).unwrap()).unwrap().buffer_owned().unwrap();
        let picture = case.picture();
        assert!(Decoder::OpenJpeg.decode(&bytes(&frame), picture.format, picture.size) == picture);
        assert_eq!(frame.pts(), Some(*first_pts.get_or_insert(frame.pts().unwrap()) + FRAME * index));
    }
    let stats: gst::Structure = receiver.by_name("depay").unwrap().property("stats");
    assert!(stats.get::<u32>("seqnum").unwrap() < 1000 && stats.get::<u32>("timestamp") == Ok(8904), "{stats}");
    assert_eq!(stats.get("packets-lost"), Ok(0u64));
    [sender, receiver].iter().for_each(|pipeline| assert!(pipeline.set_state(gst::State::Null).is_ok()));
}

/// A running script, and the lines that it prints.
struct Script {
    child: Child,
    lines: mpsc::Receiver<String>,
    _plugins: tempfile::TempDir,
}

impl Script {
    fn start(name: &str, arguments: &[&str], variables: &[(&str, &str)]) -> Script {
        let (output, input) = std::io::pipe().unwrap();
        // Cargo builds the plugin beside the tests, among too many other libraries to scan.
        let plugins = tempfile::tempdir().unwrap();
        let plugin = std::env::current_exe().unwrap().with_file_name("libgsthtj2k.so");
        std::os::unix::fs::symlink(plugin, plugins.path().join("libgsthtj2k.so")).unwrap();
        let child = Command::new(pipelines().join(name))
            .args(arguments)
            .env("GST_PLUGIN_PATH", plugins.path())
            .envs(variables.iter().copied())
            .stdin(Stdio::null())
            .stdout(input.try_clone().unwrap())
            .stderr(input)
            .spawn()
            .unwrap();
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || BufReader::new(output).lines().try_for_each(|line| sender.send(line.unwrap())));
        Script { child, lines, _plugins: plugins }
    }

    /// The lines up to the one that makes `enough` true.
    fn read_until(&self, mut enough: impl FnMut(&str) -> bool) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        while !lines.last().is_some_and(|line| enough(line)) {
            lines.push(self.lines.recv_timeout(PATIENCE).unwrap_or_else(|end| panic!("{end} after {lines:#?}")));
        }
        lines
    }

    fn expect_success(&mut self) {
        self.read_until(|line| line.starts_with("Freeing pipeline"));
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn pipelines() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("pipelines")
}

/// The project's SDP file, with free ports and a small picture.
fn session(folder: &Path) -> String {
    let pair = || {
        let rtp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let port = rtp.local_addr().unwrap().port();
        Some((port, rtp, UdpSocket::bind(("127.0.0.1", port.checked_add(1)?)).ok()?))
    };
    let pairs: Vec<_> = (0..100).filter_map(|_| pair()).take(2).collect();
    let text = std::fs::read_to_string(pipelines().join("rtp.sdp")).unwrap();
    let text = text.replace("width=1920;height=1080", "width=64;height=48").replace("framerate:50", "framerate:25");
    let text = text.replace("video 5004", &format!("video {}", pairs[0].0));
    let path = folder.join("session.sdp");
    std::fs::write(&path, text.replace("audio 5006", &format!("audio {}", pairs[1].0))).unwrap();
    path.display().to_string()
}

/// The time and the checksum in a line from `checksumsink`, if the checksum has this length.
fn checksum(line: &str, length: usize) -> Option<(f64, &str)> {
    let (time, sum) = line.split_once(' ').filter(|(_, sum)| sum.len() == length)?;
    Some((time.split(':').try_fold(0.0, |seconds, part| Some(60.0 * seconds + part.parse::<f64>().ok()?))?, sum))
}

#[test]
fn the_scripts_carry_exact_video_and_audio_in_sync() {
    // Five seconds outlast the first RTCP reports, which tie the two streams' clocks together.
    const FRAMES: usize = 125;
    const MD5: usize = 32;
    const SHA1: usize = 40;
    let folder = tempfile::tempdir().unwrap();
    let (sdp, path) = (session(folder.path()), |name| folder.path().join(name).display().to_string());
    let video: Vec<_> = (0..FRAMES as u64).map(|seed| raw(&Case { seed, ..low_latency(64, 48) })).collect();
    let mut audio = vec![0; FRAMES * 1920 * 6];
    fastrand::Rng::with_seed(1).fill(&mut audio);
    std::fs::write(path("video"), video.concat()).unwrap();
    std::fs::write(path("audio"), &audio).unwrap();

    let sinks = [("VIDEO_SINK", "openjpegdec ! checksumsink hash=md5"), ("AUDIO_SINK", "checksumsink hash=sha1")];
    let mut receiver = Script::start("rtp-receive.sh", &[], &[("SDP", &sdp), sinks[0], sinks[1]]);
    receiver.read_until(|line| line.contains("PLAYING"));
    let video_source =
        format!("filesrc location={} ! rawvideoparse format=i422-10le width=64 height=48 framerate=25", path("video"));
    let audio_source = format!("filesrc location={} ! rawaudioparse pcm-format=s24be sample-rate=48000", path("audio"));
    let sources = [("SDP", &sdp[..]), ("VIDEO_SOURCE", &video_source), ("AUDIO_SOURCE", &audio_source)];
    Script::start("rtp-send.sh", &["backend=cpu"], &sources).expect_success();

    let mut missing = FRAMES + FRAMES * 40;
    let lines = receiver.read_until(|line| {
        missing -= usize::from(checksum(line, MD5).or(checksum(line, SHA1)).is_some());
        missing == 0
    });
    let [frames, milliseconds] = [MD5, SHA1].map(|kind| Vec::from_iter(lines.iter().filter_map(|l| checksum(l, kind))));
    let sum = |kind, bytes: &[u8]| glib::compute_checksum_for_data(kind, bytes).unwrap();
    assert!(frames.iter().map(|line| line.1).eq(video.iter().map(|frame| sum(glib::ChecksumType::Md5, frame))));
    assert!(milliseconds.iter().map(|line| line.1).eq(audio.chunks(288).map(|one| sum(glib::ChecksumType::Sha1, one))));
    let lead = frames[FRAMES - 5].0 - milliseconds[(FRAMES - 5) * 40].0;
    assert!(lead.abs() < 0.02, "audio leads by {lead} s");

    kill_process(Pid::from_child(&receiver.child), Signal::INT).unwrap();
    let summary = receiver.read_until(|line| line.starts_with("packets-received=")).pop().unwrap();
    assert!(summary.ends_with("lost=0 packets-invalid=0 frames-whole=125 frames-concealed=0 frames-dropped=0"));
    receiver.expect_success();
}

#[test]
fn the_receiver_warns_of_a_small_socket_buffer_and_takes_up_a_restarted_sender() {
    let folder = tempfile::tempdir().unwrap();
    let sdp = session(folder.path());
    // No kernel grants this much.
    let buffer = ("SOCKET_BUFFER", "2147483647");
    let variables = [("SDP", &sdp[..]), ("VIDEO_SINK", "checksumsink"), ("AUDIO_SINK", "fakesink"), buffer];
    let receiver = Script::start("rtp-receive.sh", &[], &variables);
    receiver.read_until(|line| line.contains("bytes while 2147483647 were requested"));
    receiver.read_until(|line| line.contains("PLAYING"));
    for _ in 0..2 {
        let mut sender = Script::start("rtp-send.sh", &["backend=cpu", "qfactor=80"], &[("SDP", &sdp)]);
        let mut frames = 0;
        receiver.read_until(|line| {
            frames += usize::from(checksum(line, 40).is_some());
            frames == 25
        });
        kill_process(Pid::from_child(&sender.child), Signal::INT).unwrap();
        sender.expect_success();
        while receiver.lines.recv_timeout(Duration::from_millis(300)).is_ok() {}
    }
}
