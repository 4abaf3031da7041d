//! `htj2k send` and `htj2k receive`, and their scripts, over loopback. They wait long for packets, so that speed does not matter.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use gst::glib::{ChecksumType, compute_checksum_for_data};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::process::*;
use crate::relay::{Impairment, Path, free_ports};
use crate::rig::eventually;

const FRAME_BYTES: usize = 64 * 48 * 2;
const VIDEO_SINK: &str = "checksumsink hash=md5";
const AUDIO_SINK: &str = "checksumsink hash=sha1";
/// The lengths of their checksums, which tell their lines apart.
const MD5: usize = 32;
const SHA1: usize = 40;

/// Noise at 25 fps, and stereo noise beside it.
struct Clip {
    folder: TempDir,
    video: Vec<u8>,
    audio: Vec<u8>,
}

impl Clip {
    fn new(frames: usize) -> Clip {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let [video, audio] = [("video", FRAME_BYTES), ("audio", 1920 * 6)].map(|(name, bytes)| {
            let noise: Vec<u8> = (0..frames * bytes).map(|_| rng.u8(..)).collect();
            fs::write(folder.path().join(name), &noise).unwrap();
            noise
        });
        Clip { folder, video, audio }
    }

    fn sources(&self) -> [String; 2] {
        let file = |name| format!("filesrc location={}", self.folder.path().join(name).display());
        [
            format!("{} ! rawvideoparse format=y42b width=64 height=48 framerate=25", file("video")),
            format!("{} ! rawaudioparse pcm-format=s24be sample-rate=48000", file("audio")),
        ]
    }

    fn sender(&self, arguments: &[&str]) -> Command {
        let ([video, audio], mut command) = (self.sources(), htj2k(&["send", "-q", "backend=cpu", "--mtu", "300"]));
        command.args(["--video", &video, "--audio", &audio]).args(arguments).current_dir(self.folder.path());
        command
    }

    /// What the sender writes with these arguments, and then with the ports of each pair's first changed for its second's.
    fn sdp(&self, arguments: &[&str], moves: &[(u16, u16)]) -> PathBuf {
        let short = Clip::new(1);
        outcome(&mut short.sender(arguments)).success();
        let mut text = fs::read_to_string(short.folder.path().join("stream.sdp")).unwrap();
        for (&(from, to), offset) in moves.iter().flat_map(|pair| [(pair, 0), (pair, 2)]) {
            text = text.replace(&format!(" {} RTP", from + offset), &format!(" {} RTP", to + offset));
        }
        let path = self.folder.path().join(format!("{}.sdp", moves[0].1));
        fs::write(&path, text).unwrap();
        path
    }

    fn frame_sums(&self) -> Vec<String> {
        self.video
            .chunks(FRAME_BYTES)
            .map(|frame| compute_checksum_for_data(ChecksumType::Md5, frame).unwrap().into())
            .collect()
    }

    /// One for each millisecond, which is a packet.
    fn audio_sums(&self) -> Vec<String> {
        self.audio.chunks(288).map(|one| compute_checksum_for_data(ChecksumType::Sha1, one).unwrap().into()).collect()
    }

    /// Waits for the clip's last frames, and checks that all from `first` have come exactly. Gives the receiver's output.
    ///
    /// Nothing tells of a loss in the very last frame, so that one is left out.
    fn expect_exact(&self, receiver: Process, first: usize) -> String {
        let wanted = self.frame_sums();
        let wanted = &wanted[first..wanted.len() - 1];
        let sums = || Vec::from_iter(checksums(&receiver.output(), MD5).into_iter().map(|(_, sum)| sum));
        eventually("the last frame comes", || sums().contains(wanted.last()?).then_some(()));
        assert!(sums().windows(wanted.len()).any(|sums| sums == wanted), "{}{}", receiver.output(), receiver.errors());
        assert!(!receiver.errors().contains("CRITICAL"));
        receiver.end_with(Signal::INT).success()
    }
}

/// The time and the checksum of each line from `checksumsink` whose checksum has this length.
fn checksums(output: &str, length: usize) -> Vec<(f64, String)> {
    let parse = |line: &str| {
        let (time, sum) = line.split_once(' ').filter(|(_, sum)| sum.len() == length && !sum.contains(' '))?;
        Some((
            time.split(':').try_fold(0.0, |seconds, part| Some(60.0 * seconds + part.parse::<f64>().ok()?))?,
            sum.into(),
        ))
    };
    output.lines().filter_map(parse).collect()
}

fn receiver(sdp: &std::path::Path, arguments: &[&str]) -> Command {
    let mut command = htj2k(&["receive", "--latency", "1500", "--audio", "fakesink sync=true", "--video"]);
    command
        .arg(format!("video/x-raw,format=Y42B ! {VIDEO_SINK} sync=false qos=false"))
        .arg(sdp)
        .arg("backend=cpu")
        .args(arguments);
    command
}

/// Once it has bound the port.
fn listening(command: &mut Command, port: u16) -> Process {
    let process = Process::start(command);
    let is_bound = || fs::read_to_string("/proc/net/udp").unwrap().contains(&format!("0100007F:{port:04X}"));
    eventually("the receiver listens", || (is_bound() || process.errors().contains("htj2k:")).then_some(()));
    assert!(is_bound(), "{}", process.errors());
    process
}

fn address(port: u16) -> String {
    format!("127.0.0.1:{port}")
}

const LOSSY: Impairment = Impairment { delay: Duration::from_millis(10), loss: 0.01, seed: 0 };

#[test]
fn the_scripts_carry_exact_video_and_audio_in_sync() {
    const FRAMES: usize = 75;
    let (clip, port) = (Clip::new(FRAMES), free_ports());
    // The video takes a slower way than the audio, which only RTCP can make up for.
    let path = Path::new(port, Impairment::default());
    path.impairments.lock().unwrap()[..2]
        .fill(Impairment { delay: Duration::from_millis(200), ..Impairment::default() });
    let [sdp, senders_sdp] = [port, path.port].map(|to| clip.sdp(&["--to", &address(port)], &[(port, to)]));

    let mut receive = script("pipelines/rtp-receive.sh");
    receive.env("SDP", sdp).env("LATENCY_MS", "500").env("AUDIO_SINK", AUDIO_SINK);
    let receiver = listening(receive.env("VIDEO_SINK", format!("openjpegdec ! {VIDEO_SINK}")), port + 3);
    let ([video, audio], mut send) = (clip.sources(), script("pipelines/rtp-send.sh"));
    outcome(send.arg("backend=cpu").env("SDP", senders_sdp).env("VIDEO_SOURCE", video).env("AUDIO_SOURCE", audio))
        .success();

    let [frames, milliseconds] = [(MD5, FRAMES), (SHA1, 40 * FRAMES)].map(|(kind, count)| {
        eventually("all has come", || Some(checksums(&receiver.output(), kind)).filter(|sums| sums.len() >= count))
    });
    assert!(frames.iter().map(|(_, sum)| sum).eq(&clip.frame_sums()));
    assert!(milliseconds.iter().map(|(_, sum)| sum).eq(&clip.audio_sums()));
    let lead = frames[FRAMES - 5].0 - milliseconds[(FRAMES - 5) * 40].0;
    assert!(lead.abs() < 0.02, "audio leads by {lead} s");
    let output = receiver.end_with(Signal::INT).success();
    assert!(
        output.contains("packets-lost=0 packets-invalid=0 frames-whole=75 frames-concealed=0 frames-dropped=0"),
        "{output}"
    );
}

#[test]
fn the_scripts_defaults_carry_a_test_picture_and_ticks() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_ports());
    let text = fs::read_to_string("pipelines/rtp.sdp")
        .unwrap()
        .replace("=1920;height=1080", "=64;height=48")
        .replace("rate:50", "rate:29.97");
    let sdp = folder.path().join("session.sdp");
    fs::write(&sdp, text.replace(" 5004 ", &format!(" {port} ")).replace(" 5006 ", &format!(" {} ", port + 2)))
        .unwrap();
    let mut receive = script("pipelines/rtp-receive.sh");
    // No kernel grants this much.
    receive
        .env("SDP", &sdp)
        .env("SOCKET_BUFFER", "2147483647")
        .env("VIDEO_SINK", VIDEO_SINK)
        .env("AUDIO_SINK", AUDIO_SINK);
    let receiver = Process::start(&mut receive);
    let sender = Process::start(script("pipelines/rtp-send.sh").env("SDP", &sdp));
    eventually("both play", || {
        [MD5, SHA1].iter().all(|&kind| !checksums(&receiver.output(), kind).is_empty()).then_some(())
    });
    assert!(receiver.errors().contains("sysctl -w net.core.rmem_max=2147483647"));
    sender.end_with(Signal::INT).success();
    receiver.end_with(Signal::INT).success();
}

#[test]
fn the_sender_writes_what_it_sends_and_refuses_a_source_that_differs() {
    let (clip, port) = (Clip::new(1), free_ports());
    let source = |caps: &str| format!("videotestsrc num-buffers=2 ! video/x-raw,format=I422_10LE,width=64,{caps}");
    let send = |caps: &str, arguments: &[&str]| {
        outcome(htj2k(&["send", "--video", &source(caps)]).args(arguments).current_dir(clip.folder.path()))
    };
    let (hlg, to) = ("height=48,framerate=30000/1001,colorimetry=bt2100-hlg", ["--to", &address(port)]);
    send(hlg, &to).success();
    let text = fs::read_to_string(clip.folder.path().join("stream.sdp")).unwrap();
    assert!(
        text.ends_with("a=fmtp:96 pixel=ycbcr422hlg;sample=10;width=64;height=48;signal=prog\r\na=framerate:29.97\r\n"),
        "{text}"
    );
    send(hlg, &to).success();
    send(hlg, &["--sdp", "stream.sdp"]).success();
    for (from, to, cause) in
        [("48", "50", "height=48, and the source has 50"), ("1001", "1000", "framerate=29.97"), ("hlg", "pq", "pixel=")]
    {
        send(&hlg.replace(from, to), &["--sdp", "stream.sdp"]).failure(cause);
    }
    send("height=50", &to).failure("add --overwrite");
}

#[test]
fn a_restarted_sender_is_taken_up_from_its_first_frame_and_the_gap_is_counted() {
    let (clip, port) = (Clip::new(10), free_ports());
    let to = ["--to", &address(port)];
    let metrics = address(free_port());
    let receiver = listening(&mut receiver(&clip.sdp(&to, &[(port, port)]), &["--prometheus", &metrics]), port + 3);
    // The first crashes, and the others leave in order.
    let source = "videotestsrc is-live=true ! video/x-raw,format=Y42B,width=64,height=48,framerate=25/1";
    let crashing = Process::start(htj2k(&["send", "--write-sdp", "/dev/null", "--video", source]).args(to));
    let delay: f64 = eventually("the delay is measured", || {
        let (mut server, mut page) = (TcpStream::connect(&metrics).ok()?, String::new());
        server.write_all(b"GET / HTTP/1.0\r\n\r\n").and_then(|()| server.read_to_string(&mut page)).ok()?;
        page.lines().find_map(|line| line.strip_prefix("htj2k_rtp_delay_seconds{element=\"receiver\"} ")?.parse().ok())
    });
    assert!((1.4..60.0).contains(&delay), "the receiver waits for 1.5 s, and measures {delay}");
    crashing.end_with(Signal::KILL);
    for round in 1..=2 {
        outcome(&mut clip.sender(&to)).success();
        let count = |sum: &String| receiver.output().matches(sum.as_str()).count();
        eventually("every frame of the clip comes", || {
            clip.frame_sums().iter().all(|sum| count(sum) == round).then_some(())
        });
    }
    let output = receiver.end_with(Signal::INT).success();
    assert!(output.contains("sender-restarts=2"), "{output}");
}

#[test]
fn retransmission_repairs_random_loss() {
    let (clip, port) = (Clip::new(60), free_ports());
    // This much loss is repaired only if the receiver may ask often, from the stream's start.
    let path = Path::new(port, Impairment { loss: 0.15, ..LOSSY });
    let arguments = ["--retransmit", "--to", &address(path.port)];
    let sdp = clip.sdp(&["--retransmit", "--to", &address(port)], &[(port, port)]);
    let receiver = listening(&mut receiver(&sdp, &[]), port + 3);
    // A source that has ended answers no more requests, so it goes on with silence.
    let ([video, _], mut send) =
        (clip.sources(), htj2k(&["send", "backend=cpu", "--mtu", "300", "--write-sdp", "/dev/null"]));
    let endless = format!(
        "concat name=all {video} ! all. videotestsrc ! video/x-raw,format=Y42B,width=64,height=48,framerate=25/1 ! all. all. ! identity single-segment=true"
    );
    let _sender = Process::start(send.args(["--video", &endless]).args(arguments));
    // Requests can go back only once a report has told where to.
    clip.expect_exact(receiver, 15);
    assert!(path.datagrams_lost.load(Relaxed) > 10);
}

#[test]
fn either_of_two_paths_can_fail() {
    let (clip, ports) = (Clip::new(50), [free_ports(), free_ports()]);
    let sdp = clip.sdp(&["--to", &address(ports[0]), "--to", &address(ports[1])], &[(ports[0], ports[0])]);
    let paths = [(ports[0], 0), (ports[1], 15)]
        .map(|(port, ms)| Path::new(port, Impairment { delay: Duration::from_millis(ms), ..Impairment::default() }));
    let receiver = listening(&mut receiver(&sdp, &[]), ports[1] + 3);
    let sender = Process::start(&mut clip.sender(&["--to", &address(paths[0].port), "--to", &address(paths[1].port)]));
    for path in &paths {
        let set_loss = |loss| path.impairments.lock().unwrap().iter_mut().for_each(|impairment| impairment.loss = loss);
        let offered = path.bytes_offered.load(Relaxed);
        eventually("both paths carry the stream", || {
            (path.bytes_offered.load(Relaxed) > offered + 50_000).then_some(())
        });
        set_loss(1.0);
        eventually("one path is dead", || (path.datagrams_lost.load(Relaxed) > 300).then_some(()));
        set_loss(0.0);
    }
    sender.wait().success();
    assert!(clip.expect_exact(receiver, 0).contains("packets-lost=0"));
}

#[test]
fn two_paths_of_equal_delay_lose_nothing_at_the_start() {
    let (clip, ports) = (Clip::new(10), [free_ports(), free_ports()]);
    let sdp = clip.sdp(&["--to", &address(ports[0]), "--to", &address(ports[1])], &[(ports[0], ports[0])]);
    let mut receive = htj2k(&["receive", "--latency", "500", "--video", "fakesink", "--audio", AUDIO_SINK]);
    let receiver = listening(receive.arg(sdp).arg("backend=cpu"), ports[1] + 3);
    // On one socket, each packet's duplicate is sure to come before the next packet.
    let to = ["--to", &address(ports[0])];
    outcome(&mut clip.sender(&[to, to].concat())).success();
    let sent = clip.audio_sums();
    let sums = || Vec::from_iter(checksums(&receiver.output(), SHA1).into_iter().map(|(_, sum)| sum));
    eventually("the last samples come", || sums().contains(sent.last()?).then_some(()));
    assert_eq!(sums(), sent);
    receiver.end_with(Signal::INT).success();
}

#[test]
fn srt_repairs_random_loss_and_needs_its_passphrase() {
    const VARIABLE: &str = "HTJ2K_SRT_PASSPHRASE";
    let (clip, port) = (Clip::new(60), free_ports());
    let (sdp, path) = (clip.sdp(&["--to", &address(port)], &[(port, port)]), Path::new(port, LOSSY));
    let [listener, caller] = [(port, "&mode=listener"), (path.port, "")]
        .map(|(port, mode)| format!("srt://{}?latency=1000{mode}", address(port)));
    let receiver = listening(receiver(&sdp, &["--srt", &listener]).env(VARIABLE, "ten letters or more"), port);
    outcome(clip.sender(&["--srt", &caller]).env_remove(VARIABLE)).failure(VARIABLE);
    outcome(clip.sender(&["--srt", &caller]).env(VARIABLE, "another passphrase")).without_warnings().failure(VARIABLE);
    assert!(checksums(&receiver.output(), MD5).is_empty());

    outcome(clip.sender(&["--srt", &caller]).env(VARIABLE, "ten letters or more")).success();
    clip.expect_exact(receiver, 0);
    assert!(path.datagrams_lost.load(Relaxed) > 10);
}
