//! Lost packets: what comes out, and whether other people's decoders read it.

use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use gsthtj2k::codec::encode::{Coding, EncodePlan};
use gsthtj2k::codec::syntax::Progression;
use gsthtj2k::cpu::CpuBackend;

use crate::common::cases::Case;
use crate::common::decode::Decoder;
use crate::common::encode::on_cpu;
use crate::common::picture::{Content, Picture};
use crate::layout::small_codestream;
use crate::link::*;

fn decoded(decoder: Decoder, codestream: &[u8], case: &Case) -> Picture {
    decoder.decode(codestream, case.job().plan.format, case.size)
}

static HD: LazyLock<(Picture, Vec<u8>)> = LazyLock::new(|| {
    let case = low_latency(1920, 1080);
    let picture = case.picture();
    let codestream = on_cpu(&picture, &case.settings, qfactor_for_two_bits(&picture, &case.settings));
    (picture, codestream)
});

/// At least 95% of frames come out. The decoder reads the first `judged` concealed ones at each rate.
fn random_loss_in_hd(decoder: Decoder, judged: usize) {
    let (picture, codestream) = &*HD;
    for rate in [0.001, 0.01] {
        let (mut sender, mut receiver, mut rng) = (Sender::new(""), Receiver::new(""), Rng::with_seed(7));
        let (mut lost, mut concealed) = (0, Vec::new());
        for frame in 0..=200 {
            let mut packets = sender.send(codestream);
            let sent = packets.len();
            // Loss at the very start and end cannot be seen.
            packets.retain(|_| frame % 200 == 0 || rng.f64() >= rate);
            lost += sent - packets.len();
            let (damaged, whole): (Vec<_>, Vec<_>) = receiver.receive(&packets).into_iter().partition(is_corrupted);
            assert!(whole.iter().all(|frame| bytes(frame) == *codestream));
            concealed.extend(damaged.into_iter().take(judged - concealed.len()));
        }
        let [whole, damaged, dropped] = receiver.frame_counts();
        assert_eq!((whole + damaged + dropped, receiver.stat("packets-lost")), (201, lost as u64));
        assert!(dropped <= 10, "{dropped} of 201 frames dropped at {rate}");
        assert!(concealed.len() >= judged.min(50));
        for frame in concealed {
            let psnr = decoder.decode(&bytes(&frame), picture.format, picture.size).psnr(picture);
            assert!(psnr > 20.0, "{psnr} dB");
        }
    }
}

#[test]
fn random_loss_in_hd_lets_nearly_all_frames_through() {
    random_loss_in_hd(Decoder::OpenJpeg, 8);
}

#[test]
#[ignore = "needs current OpenJPH and ffmpeg"]
fn peers_read_every_frame_after_random_loss_in_hd() {
    random_loss_in_hd(Decoder::OpenJph, usize::MAX);
    random_loss_in_hd(Decoder::OpenJpeg, usize::MAX);
    random_loss_in_hd(Decoder::Ffmpeg, 8);
}

#[test]
fn one_lost_packet_harms_only_the_lines_around_it() {
    let case = low_latency(96, 1080);
    let (picture, packets) = (case.picture(), Sender::new("").send(&encoded(&case)));
    for lost in (packets.len() / 2..).take(24) {
        let [frame] = Receiver::new("").receive(&without(&packets, &[lost])).try_into().unwrap();
        let output = decoded(Decoder::OpenJpeg, &bytes(&frame), &case);
        let harmed_rows = |index: usize| {
            let width = picture.plane_size(index).width as usize;
            picture.planes[index].chunks(width).zip(output.planes[index].chunks(width)).filter(|(a, b)| a != b).count()
        };
        let mut rows = [0, 1, 2].map(harmed_rows);
        rows.sort();
        assert!(matches!(rows, [0, 0, 1..=224]), "packet {lost} harms {rows:?} rows");
    }
}

#[test]
fn every_progression_is_concealed_also_across_tile_parts() {
    let case = Case::new("I420", 150, 90, Content::Natural).with(|settings| {
        (settings.precinct_width, settings.precinct_height, settings.levels) = (Some(32), Some(16), Some(3))
    });
    let mut results = Vec::new();
    for (progression, parts) in
        Progression::ALL.map(|order| (order, false)).into_iter().chain([(Progression::Rpcl, true)])
    {
        let mut job = case.job();
        let plan = &job.plan;
        let (packet_lengths, tile_part_lengths, tile_part_for_each_resolution) = (true, true, parts);
        let coding = Coding {
            progression,
            packet_lengths,
            tile_part_lengths,
            tile_part_for_each_resolution,
            ..plan.coding.clone()
        };
        job.plan = Arc::new(EncodePlan::with_coding(plan.format, plan.size, coding, plan.mode).unwrap());
        let mut packets = Sender::new("mtu=1000").send(&job.encode(&CpuBackend::new(0)));
        assert_eq!(packets[0][12] & 7, progression as u8 + 1);

        // Only the first tile-part's PLT is at hand, so in the others a loss also takes the precinct before it.
        let lost = if parts { &[15, 18][..] } else { &[15, 18, 40] };
        packets.retain(|packet| resync(packet).is_none_or(|precinct| !lost.contains(&precinct)));
        let [frame] = Receiver::new("").receive(&packets).try_into().unwrap();
        let output = decoded(Decoder::OpenJpeg, &bytes(&frame), &case);
        assert_eq!(output, decoded(Decoder::Oxideav, &bytes(&frame), &case));
        assert!((20.0..80.0).contains(&output.psnr(&case.picture())));
        results.push(output);
    }
    assert!(results[1..5].iter().all(|output| *output == results[0]), "the same precincts give the same picture");
}

#[test]
fn a_frame_that_cannot_be_concealed_is_dropped_alone() {
    for (listed, lost, reason) in
        [(false, 2, "no resync points"), (true, 0, "header was lost"), (true, 1, "header was lost")]
    {
        let codestream = small_codestream([30; 14], listed);
        let (mut sender, mut receiver) = (Sender::new("mtu=80"), Receiver::new(""));
        let frames = [sender.send(&codestream), without(&sender.send(&codestream), &[lost]), sender.send(&codestream)];
        let output = receiver.receive(frames.iter().flatten());
        assert!(output.iter().all(|frame| bytes(frame) == codestream));
        assert!(output[1].flags().contains(gst::BufferFlags::DISCONT));
        assert_eq!((receiver.frame_counts(), receiver.stat("packets-lost")), ([2, 0, 1], 1));
        assert!(complaints(&receiver.0)[0].contains(reason));
    }
}

#[test]
fn a_frame_without_its_last_packet_leaves_with_the_next_frame_or_at_the_end() {
    let codestream = small_codestream([3; 14], true);
    let (mut sender, mut receiver) = (Sender::new(""), Receiver::new(""));
    assert!(receiver.receive(&sender.send(&codestream)[..14]).is_empty());
    let next = sender.send(&codestream);
    assert_eq!(receiver.receive(&next[..1]).len(), 1);
    assert_eq!(receiver.receive_to_the_end(&next[1..9]).len(), 1);
    assert_eq!(receiver.frame_counts(), [0, 2, 0]);
}

#[test]
fn a_packet_that_is_cut_short_counts_as_lost() {
    let packets = Sender::new("").send(&small_codestream([9; 14], true));
    let mut cut = packets.clone();
    cut[5].pop();
    assert_eq!(Receiver::new("").codestreams(&cut), Receiver::new("").codestreams(&without(&packets, &[5])));
}

#[test]
fn a_header_marked_for_reuse_stands_in_for_a_lost_one() {
    let (mut sender, mut receiver) = (Sender::new(""), Receiver::new(""));
    let mut first = sender.send(&small_codestream([3; 14], true));
    first[0][16] |= 0x80;
    receiver.receive(&first);
    let second = sender.send(&small_codestream([5; 14], true));
    assert_eq!(receiver.codestreams(&second[1..]), [small_codestream([5; 14], false)]);
}

#[test]
fn late_and_repeated_packets_do_no_harm() {
    let codestream = encoded(&low_latency(200, 200));
    let (mut sender, mut receiver) = (Sender::new("mtu=300"), Receiver::new(""));
    let (first, second) = (sender.send(&codestream), sender.send(&codestream));
    let twice = first.iter().flat_map(|packet| [packet, packet]);
    let output = receiver.codestreams(twice.chain(&second[..50]).chain(&first[..20]).chain(&second[50..]));
    assert!(output == [codestream.clone(), codestream]);
    assert_eq!((receiver.frame_counts(), receiver.stat("packets-lost")), ([2, 0, 0], 0));
}
