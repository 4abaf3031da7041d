//! The figures of docs/rtp.md and docs/contributing/rtp.md.
//!
//! `cargo bench --bench rtp -- speed|loss|precincts [CLIP]`, where CLIP is raw 1920x1080 I422_10LE.
//! Each of its frames is coded at 2 bit/pixel. Without one, a synthetic picture stands in.

#[path = "../tests/common/mod.rs"]
mod common;
#[allow(dead_code)]
#[path = "../tests/rtp/link.rs"]
mod link;

use std::sync::Arc;

use common::decode::Decoder;
use common::encode::{Job, on_cpu};
use common::picture::Picture;
use fastrand::Rng;
use gst::prelude::*;
use gsthtj2k::codec::encode::{Coding, EncodePlan, Settings, Tune};
use gsthtj2k::codec::geometry::Log2Size;
use gsthtj2k::cpu::CpuBackend;
use link::*;
use rustix::time::{ClockId, clock_gettime};

/// A payloader, its depayloader and the caps between them.
type Elements = [&'static str; 3];

const OURS: Elements = ["rtpj2ksclpay", "rtpj2kscldepay", RTP_CAPS];
const RFC_5371: Elements = [
    "rtpj2kpay",
    "rtpj2kdepay",
    "application/x-rtp,media=video,clock-rate=90000,encoding-name=JPEG2000,sampling=YCbCr-4:2:2",
];

/// Precinct widths and heights from the lowest resolution up, and the width of the blocks, as powers of two.
const CANDIDATES: [([u32; 6], [u32; 6], u32); 7] = [
    ([11; 6], [1, 1, 2, 3, 4, 5], 8),
    ([11; 6], [1, 2, 3, 4, 5, 6], 7),
    ([4, 5, 6, 7, 8, 9], [1, 2, 3, 4, 5, 6], 7),
    ([9; 6], [1, 2, 3, 4, 5, 6], 7),
    ([9; 6], [2, 3, 4, 5, 5, 6], 7),
    ([9; 6], [2, 3, 4, 5, 6, 7], 7),
    ([8; 6], [3, 4, 5, 6, 7, 8], 6),
];

struct Frame {
    picture: Picture,
    qfactor: f64,
    codestream: Vec<u8>,
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let case = low_latency(1920, 1080);
    let frame = |picture| {
        let qfactor = qfactor_for_two_bits(&picture, &case.settings);
        Frame { codestream: on_cpu(&picture, &case.settings, qfactor), picture, qfactor }
    };
    let pictures = arguments.get(1).map_or_else(|| vec![case.picture()], |path| read_clip(path, &case.picture()));
    let clip: Vec<_> = pictures.into_iter().map(frame).collect();
    match arguments.first().map_or("speed", String::as_str) {
        "speed" => speed(&clip),
        "loss" => loss(&clip),
        "precincts" => precincts(&clip),
        other => panic!("{other} is not speed, loss or precincts"),
    }
}

fn read_clip(path: &str, like: &Picture) -> Vec<Picture> {
    let file = std::fs::read(path).unwrap();
    let mut samples = file.as_chunks().0.iter().map(|&word| u16::from_le_bytes(word));
    let mut plane = |like: &Vec<u16>| like.iter().map(|_| samples.next()).collect::<Option<Vec<_>>>();
    std::iter::from_fn(|| Some(Picture { planes: like.planes.iter().map(&mut plane).collect::<Option<_>>()?, ..*like }))
        .collect()
}

fn cpu_seconds(clock: ClockId, work: impl FnOnce()) -> f64 {
    let start = clock_gettime(clock);
    work();
    std::time::Duration::try_from(clock_gettime(clock) - start).unwrap().as_secs_f64()
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (count, sum) = values.into_iter().fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    sum / count
}

/// The thread's CPU time for pushing these buffers through an element, whose output is freed at once.
///
/// A frame's buffers are made just before they are timed, as a source's would be.
fn time_through(element: &str, caps: &str, frames: impl Iterator<Item = Vec<gst::Buffer>>) -> f64 {
    let harness = harness(element, caps);
    let input = harness.srcpad().unwrap();
    let output = harness.element().unwrap().static_pad("src").unwrap();
    let sink = gst::Pad::builder(gst::PadDirection::Sink)
        .chain_function(|_, _, _| Ok(gst::FlowSuccess::Ok))
        .chain_list_function(|_, _, _| Ok(gst::FlowSuccess::Ok))
        .event_function(|_, _, _| true)
        .build();
    sink.set_active(true).unwrap();
    output.unlink(&output.peer().unwrap()).unwrap();
    output.link_full(&sink, gst::PadLinkCheck::empty()).unwrap();
    let push = |buffers: Vec<_>| buffers.into_iter().for_each(|buffer| assert!(input.push(buffer).is_ok()));
    frames.map(|buffers| cpu_seconds(ClockId::ThreadCPUTime, || push(buffers))).sum()
}

fn speed(clip: &[Frame]) {
    println!("Gbit/s of codestream on one core, as the median of 9 runs of 200 frames");
    let plain: Vec<_> = clip.iter().map(|frame| on_cpu(&frame.picture, &Settings::default(), frame.qfactor)).collect();
    let low_latency: Vec<_> = clip.iter().map(|frame| frame.codestream.clone()).collect();
    for (preset, codestreams) in [("low-latency", low_latency), ("none", plain)] {
        let frames = || codestreams.iter().cycle().take(200);
        let gigabits = frames().map(|codestream| codestream.len() as f64 * 8e-9).sum::<f64>();
        let rate = |run: &dyn Fn() -> f64| {
            let mut seconds = [(); 9].map(|()| run());
            seconds.sort_by(f64::total_cmp);
            gigabits / seconds[4]
        };
        for [pay, depay, caps] in [OURS, RFC_5371] {
            let mut sender = Sender::of(harness(pay, VIDEO_CAPS));
            let packets: Vec<_> = frames().map(|codestream| sender.send(codestream)).collect();
            let coded = || frames().zip(0..).map(|(bytes, index)| vec![buffer(bytes, FRAME * index)]);
            let received = || packets.iter().map(|frame| frame.iter().map(|one| buffer(one, None)).collect());
            let sending = rate(&|| time_through(pay, VIDEO_CAPS, coded()));
            let receiving = rate(&|| time_through(depay, caps, received()));
            let count = mean(packets.iter().map(|frame| frame.len() as f64)).round();
            println!(
                "preset={preset:12} {count:4} packets a frame  {pay:12} {sending:5.1}  {depay:14} {receiving:5.1}"
            );
        }
    }
}

/// Sends each codestream `repeats` times. For each frame that comes out, its PSNR if OpenJPEG reads it.
fn after_loss(elements: Elements, clip: &[(&Picture, &[u8])], rate: f64, repeats: usize) -> Vec<Option<f64>> {
    let [pay, depay, caps] = elements;
    let mut rng = Rng::with_seed(1);
    let mut results = Vec::new();
    for &(picture, codestream) in clip {
        let psnr = |bytes: &[u8]| {
            std::panic::catch_unwind(|| Decoder::OpenJpeg.decode(bytes, picture.format, picture.size).psnr(picture))
                .ok()
        };
        let (mut sender, mut receiver) = (Sender::of(harness(pay, VIDEO_CAPS)), Receiver(harness(depay, caps)));
        let packets: Vec<_> =
            (0..repeats).flat_map(|_| sender.send(codestream)).filter(|_| rng.f64() >= rate).collect();
        let whole = psnr(codestream);
        let frames = receiver.receive_to_the_end(&packets);
        results.extend(frames.iter().map(bytes).map(|frame| if frame == codestream { whole } else { psnr(&frame) }));
    }
    results
}

fn loss(clip: &[Frame]) {
    // A decoder's refusal is a result here.
    std::panic::set_hook(Box::new(|_| ()));
    let clip: Vec<_> = clip.iter().map(|frame| (&frame.picture, &frame.codestream[..])).collect();
    let repeats = 300 / clip.len();
    println!("loss   payloader     sent   out  decode  PSNR of those: mean  median  least");
    for rate in [0.0, 0.001, 0.01] {
        for elements in [OURS, RFC_5371] {
            let out = after_loss(elements, &clip, rate, repeats);
            let mut psnr: Vec<_> = out.iter().flatten().copied().collect();
            psnr.sort_by(f64::total_cmp);
            let [median, least] = [psnr.len() / 2, 0].map(|index| psnr.get(index).copied().unwrap_or(f64::NAN));
            let (sent, out, decoded, mean) = (repeats * clip.len(), out.len(), psnr.len(), mean(psnr));
            println!("{rate:<6} {:12} {sent:5} {out:5} {decoded:7} {mean:20.1} {median:7.1} {least:6.1}", elements[0]);
        }
    }
}

/// The share of the codestream that must arrive before the first 16 lines are final.
fn share_before_first_lines(picture: &Picture, codestream: &[u8]) -> f64 {
    let packets = Sender::new("").send(codestream);
    let first_lines = |packets: &[Packet]| {
        let frame = Receiver::new("").receive_to_the_end(packets).pop()?;
        let planes = Decoder::OpenJpeg.decode(&bytes(&frame), picture.format, picture.size).planes.into_iter();
        Some(planes.map(|plane| plane[..16 * plane.len() / picture.size.height as usize].to_vec()).collect::<Vec<_>>())
    };
    let complete = first_lines(&packets);
    let needed = Vec::from_iter(0..packets.len()).partition_point(|&count| first_lines(&packets[..count]) != complete);
    packets[..needed].iter().map(|packet| packet.len() - HEADERS).sum::<usize>() as f64 / codestream.len() as f64
}

fn precincts(clip: &[Frame]) {
    let backend = CpuBackend::new(1);
    let job = |frame: &Frame, settings: &Settings| {
        Job::new(&frame.picture, Default::default(), settings, frame.qfactor, Tune::default())
    };
    let measure = |jobs: &[Job]| {
        let mut codestreams = Vec::new();
        let mut run = || codestreams = jobs.iter().map(|job| job.encode(&backend)).collect();
        let seconds = (0..25).map(|_| cpu_seconds(ClockId::ProcessCPUTime, &mut run)).fold(f64::MAX, f64::min);
        (codestreams, seconds)
    };
    let size = |codestreams: &[Vec<u8>]| mean(codestreams.iter().map(|codestream| codestream.len() as f64));
    let (plain, plain_seconds) = measure(&Vec::from_iter(clip.iter().map(|frame| job(frame, &Settings::default()))));

    println!("Size and encode time are relative to preset=none, and first lines to the codestream");
    println!(
        "{:30} {:19} block    size  packets  mains  first lines  dB at 0.1%  dB at 1%  encode time",
        "widths", "heights"
    );
    for (widths, heights, block_x) in CANDIDATES {
        let precincts = Vec::from_iter(widths.into_iter().zip(heights).map(|(x, y)| Log2Size { x, y }));
        let block = Log2Size { x: block_x, y: 12 - block_x };
        let with_precincts = |frame| {
            let job = job(frame, &low_latency(1, 1).settings);
            let coding = Coding { precincts: precincts.clone(), block, ..job.plan.coding.clone() };
            Job {
                plan: Arc::new(EncodePlan::with_coding(job.plan.format, job.plan.size, coding, job.plan.mode).unwrap()),
                ..job
            }
        };
        let (codestreams, seconds) = measure(&Vec::from_iter(clip.iter().map(with_precincts)));
        let coded: Vec<_> = clip.iter().zip(&codestreams).map(|(frame, bytes)| (&frame.picture, &bytes[..])).collect();
        let packets: Vec<_> = codestreams.iter().flat_map(|codestream| Sender::new("").send(codestream)).collect();
        let [light, heavy] = [0.001, 0.01].map(|rate| mean(after_loss(OURS, &coded, rate, 50).into_iter().flatten()));
        let [widths, heights] = [widths, heights].map(|sizes| sizes.map(|log2| (1 << log2).to_string()).join(" "));
        let block = format!("{}x{}", 1 << block.x, 1 << block.y);
        println!(
            "{widths:30} {heights:19} {block:6} {:6.3} {:8} {:6.1} {:12.3} {light:11.1} {heavy:9.1} {:12.2}",
            size(&codestreams) / size(&plain),
            packets.len() / clip.len(),
            packets.iter().filter(|packet| is_main(packet)).count() as f64 / clip.len() as f64,
            mean(coded.iter().map(|(picture, codestream)| share_before_first_lines(picture, codestream))),
            seconds / plain_seconds,
        );
    }
}
