//! The whole link over UDP on loopback: in one process, and through the two scripts.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::net::UdpSocket;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use gst::prelude::*;
use gst::{ClockTime, glib};
use rustix::process::{Pid, Signal, kill_process};

use crate::common::cases::Case;
use crate::common::decode::Decoder;
use crate::common::frame::Frame;
use crate::link::*;

const PATIENCE: Duration = Duration::from_secs(60);
/// The lengths of two checksums, which tell the lines of two sinks apart.
const MD5: usize = 32;
const SHA1: usize = 40;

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

/// Sockets for RTP and for RTCP, on neighbouring free ports.
fn socket_pair() -> [UdpSocket; 2] {
    let pair = |_| {
        let rtp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let rtcp = UdpSocket::bind(("127.0.0.1", port(&rtp).checked_add(1)?)).ok()?;
        Some([rtp, rtcp])
    };
    (0..100).find_map(pair).unwrap()
}

fn port(socket: &UdpSocket) -> u16 {
    socket.local_addr().unwrap().port()
}

/// The first ports of two free pairs.
fn free_ports() -> [u16; 2] {
    [socket_pair(), socket_pair()].map(|[rtp, _]| port(&rtp))
}

/// The project's SDP file, with these ports and a small picture.
fn session(folder: &Path, [video, audio]: [u16; 2]) -> String {
    let text = std::fs::read_to_string(pipelines().join("rtp.sdp")).unwrap();
    let text = text.replace("width=1920;height=1080", "width=64;height=48").replace("framerate:50", "framerate:25");
    let text = text.replace("video 5004", &format!("video {video}")).replace("audio 5006", &format!("audio {audio}"));
    let path = folder.join(format!("{video}.sdp"));
    std::fs::write(&path, text).unwrap();
    path.display().to_string()
}

/// Passes each datagram on to another port, a fifth of a second late.
fn delay(socket: UdpSocket, to: u16) {
    let (queue, queued) = mpsc::channel();
    let output = socket.try_clone().unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    std::thread::spawn(move || {
        let mut datagram = [0; 2000];
        while let Ok(length) = socket.recv(&mut datagram) {
            queue.send((Instant::now() + Duration::from_millis(200), datagram[..length].to_vec())).unwrap();
        }
    });
    std::thread::spawn(move || {
        for (due, datagram) in queued {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            output.send_to(&datagram, ("127.0.0.1", to)).unwrap();
        }
    });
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
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name).display().to_string();
    // The video takes a slower way than the audio, which only RTCP can make up for.
    let (detour, [video_port, audio_port]) = (socket_pair(), free_ports());
    let [sdp, senders_sdp] = [video_port, port(&detour[0])].map(|video| session(folder.path(), [video, audio_port]));
    detour.into_iter().zip(video_port..).for_each(|(socket, to)| delay(socket, to));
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
    let sources = [("SDP", &senders_sdp[..]), ("VIDEO_SOURCE", &video_source), ("AUDIO_SOURCE", &audio_source)];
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
    let sdp = session(folder.path(), free_ports());
    // No kernel grants this much.
    let buffer = ("SOCKET_BUFFER", "2147483647");
    let variables = [("SDP", &sdp[..]), ("VIDEO_SINK", "checksumsink"), ("AUDIO_SINK", "fakesink"), buffer];
    let receiver = Script::start("rtp-receive.sh", &[], &variables);
    receiver.read_until(|line| line.contains("bytes while 2147483647 were requested"));
    receiver.read_until(|line| line.contains("PLAYING"));

    // The first sender crashes and the others leave in order. Each has a picture of its own.
    let mut seen = HashMap::new();
    for (pattern, signal) in [("red", Signal::KILL), ("green", Signal::INT), ("blue", Signal::INT)] {
        let source = format!("videotestsrc is-live=true pattern={pattern} ! video/x-raw,format=Y42B,framerate=25/1");
        let mut sender = Script::start("rtp-send.sh", &["backend=cpu"], &[("SDP", &sdp), ("VIDEO_SOURCE", &source)]);
        // A frame that the crash cut short looks new too, but comes only once.
        receiver.read_until(|line| {
            checksum(line, SHA1)
                .is_some_and(|(_, sum)| *seen.entry(sum.to_owned()).and_modify(|n| *n += 1).or_insert(1) == 3)
        });
        kill_process(Pid::from_child(&sender.child), signal).unwrap();
        if signal == Signal::INT {
            sender.expect_success();
        }
    }
}

#[test]
fn the_scripts_defaults_carry_a_test_picture_and_a_tone() {
    let folder = tempfile::tempdir().unwrap();
    let sdp = session(folder.path(), free_ports());
    let sinks = [("SDP", &sdp[..]), ("VIDEO_SINK", "checksumsink hash=md5"), ("AUDIO_SINK", "checksumsink")];
    let receiver = Script::start("rtp-receive.sh", &[], &sinks);
    let _sender = Script::start("rtp-send.sh", &[], &sinks[..1]);
    for kind in [MD5, SHA1] {
        receiver.read_until(|line| checksum(line, kind).is_some());
    }
}
