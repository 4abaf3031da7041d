//! Runs `htj2k send` into `htj2k receive` on loopback, and prints the delay, the frames that arrive exact, and the rate on the wire.
//!
//! `cargo bench --bench link -- --help` lists the options.

#[path = "../tests/tools/relay.rs"]
mod relay;

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use relay::{Impairment, Path, free_ports};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Mode {
    Default,
    Lan,
    /// With the defaults, where first the sender and then the receiver is stopped for half a second.
    Stall,
    /// This and the following lose 1% of the datagrams, on a round trip of 20 ms.
    Unrepaired,
    Retransmit,
    TwoPaths,
    Srt,
}

#[derive(Parser)]
struct Arguments {
    #[arg(value_enum, default_values = ["default", "lan", "stall", "unrepaired", "retransmit", "two-paths", "srt"])]
    modes: Vec<Mode>,
    #[arg(long, default_value_t = 1920)]
    width: u32,
    #[arg(long, default_value_t = 1080)]
    height: u32,
    #[arg(long, default_value_t = 20)]
    seconds: u64,
    #[arg(long, default_value = "auto")]
    backend: String,
    #[arg(long, default_value = "1400")]
    mtu: String,
    #[arg(long, default_value = env!("CARGO_BIN_EXE_htj2k"))]
    htj2k: PathBuf,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

const RATE: u32 = 50;
/// The seconds at the start that are not judged, while the codecs get ready.
const SETTLING: usize = 3;

fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).expect("the child is ours");
}

fn trial(arguments: &Arguments, mode: Mode) {
    let Arguments { width, height, seconds, .. } = *arguments;
    let folder = tempfile::tempdir().expect("a scratch folder");
    let ports: Vec<u16> = (0..if mode == Mode::TwoPaths { 2 } else { 1 }).map(|_| free_ports()).collect();
    let is_lossy = !matches!(mode, Mode::Default | Mode::Lan | Mode::Stall);
    let lossy_path = |(&port, seed)| Path::new(port, Impairment { delay: Duration::from_millis(10), loss: 0.01, seed });
    let paths: Vec<_> = ports.iter().filter(|_| is_lossy).zip(0..).map(lossy_path).collect();
    let first_hops: Vec<u16> = if is_lossy { paths.iter().map(|path| path.port).collect() } else { ports.clone() };

    let command = |words: &[&str]| {
        let mut command = Command::new(&arguments.htj2k);
        command
            .args(words)
            .args(["-q", &format!("backend={}", arguments.backend)])
            .args((mode == Mode::Lan).then_some("--lan"));
        command.env("HTJ2K_SRT_PASSPHRASE", "a benchmark's own").current_dir(&folder).stdout(Stdio::null());
        command
    };
    // One frame of noise, over and over, at 2 bit/pixel.
    let sender = |limit: &str, to: &[u16]| {
        let picture = format!(
            "videotestsrc pattern=snow num-buffers=1 ! video/x-raw,format=I422_10LE,width={width},height={height}"
        );
        let mut command = command(&["send"]);
        command.args([
            "--video",
            &format!("{picture} ! imagefreeze is-live=true {limit} ! video/x-raw,framerate={RATE}/1"),
        ]);
        command.args([
            "--audio",
            &format!("audiotestsrc is-live=true samplesperbuffer=96 {limit}"),
            "--mtu",
            &arguments.mtu,
        ]);
        command
            .arg(format!("bitrate={}", 2 * width * height / 1000 * RATE))
            .args((mode == Mode::Retransmit).then_some("--retransmit"));
        command.args(to.iter().flat_map(|port| ["--to".into(), format!("127.0.0.1:{port}")]));
        command
    };
    assert!(sender("num-buffers=1", &ports).status().expect("htj2k runs").success(), "the sender writes its SDP");

    let (mut receive, mut send) =
        (command(&["receive", "stream.sdp"]), sender("", if mode == Mode::Srt { &[] } else { &first_hops }));
    receive.args(["--json", "log", "--video", "fakevideosink", "--audio", "fakesink sync=true"]);
    if mode == Mode::Srt {
        receive.args(["--srt", &format!("srt://127.0.0.1:{}?mode=listener", ports[0])]);
        send.args(["--srt", &format!("srt://127.0.0.1:{}", first_hops[0])]);
    }
    let receiver = receive.spawn().expect("htj2k runs");
    sleep(Duration::from_secs(1));
    let sender = send.args(["--write-sdp", "/dev/null"]).spawn().expect("htj2k runs");
    sleep(Duration::from_secs(SETTLING as u64));
    let offered = || paths.iter().map(|path| path.bytes_offered.load(Relaxed)).sum::<u64>();
    let before = offered();
    for end in [&sender, &receiver] {
        if mode == Mode::Stall {
            signal(end, Signal::STOP);
            sleep(Duration::from_millis(500));
            signal(end, Signal::CONT);
        }
        sleep(Duration::from_secs(seconds) / 2);
    }
    let megabits = (offered() - before) as f64 * 8e-6 / seconds as f64;
    // `imagefreeze` ignores the EOS that an interrupt sends.
    for (mut end, stop) in [(receiver, Signal::INT), (sender, Signal::KILL)] {
        signal(&end, stop);
        end.wait().expect("the child is ours");
    }
    print_row(
        mode,
        &std::fs::read_to_string(folder.path().join("log")).expect("the receiver's log"),
        is_lossy.then_some(megabits),
    );
}

fn print_row(mode: Mode, log: &str, megabits: Option<f64>) {
    let reports = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let reports = reports.filter(|report| report["message"] == "htj2k-rtp-stats" && report["frames-whole"] != 0);
    let reports: Vec<Value> = reports.skip(SETTLING - 1).collect();
    let [first, .., last, _] = &reports[..] else { return println!("{mode:?}: too little has arrived") };
    let count = |name: &str| last[name].as_u64().unwrap_or(0) - first[name].as_u64().unwrap_or(0);
    let frames: u64 = ["frames-whole", "frames-concealed", "frames-dropped", "frames-missing"].map(count).iter().sum();
    let milliseconds = |name: &str| -> Vec<f64> {
        reports[1..reports.len() - 1].iter().filter_map(|report| Some(report[name].as_f64()?.round() / 1e3)).collect()
    };
    let (delays, worst) = (milliseconds("delay-us"), milliseconds("delay-max-us"));
    let mut sorted = delays.clone();
    sorted.sort_by(f64::total_cmp);
    println!(
        "{mode:?}: {} of {frames} frames exact{}; delay in ms: median {:.1}, first second {:.1}, last second {:.1}, worst frame {:.1}",
        count("frames-whole"),
        megabits.map(|megabits| format!(", {megabits:.0} Mbit/s on the wire")).unwrap_or_default(),
        sorted.get(sorted.len() / 2).unwrap_or(&f64::NAN),
        delays.first().unwrap_or(&f64::NAN),
        delays.last().unwrap_or(&f64::NAN),
        worst.into_iter().fold(f64::NAN, f64::max),
    );
}

fn main() {
    let arguments = Arguments::parse();
    arguments.modes.iter().for_each(|&mode| trial(&arguments, mode));
}
