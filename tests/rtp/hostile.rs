//! Broken packets and codestreams: no panic, no hang, and bounded memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use fastrand::Rng;
use gsthtj2k::codec::encode::Preset;

use crate::common::cases::Case;
use crate::common::picture::Content;
use crate::layout::small_codestream;
use crate::link::*;

thread_local! {
    /// The bytes that this thread holds, and the most that it has held. A harness runs its element on the caller's thread.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

fn count(change: isize) {
    HELD.with(|held| held.update(|(now, most)| (now + change, most.max(now + change))));
}

// SAFETY: the system's allocator does the work.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn most_bytes_held(work: impl FnOnce()) -> usize {
    HELD.set((0, 0));
    work();
    HELD.get().1 as usize
}

/// One change of a kind that parsers trip over, most often near the start, where the headers are.
fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    const WORDS: [u16; 14] =
        [0, 1, 2, 0x7FFF, 0xFFFF, 0xFF30, 0xFF4F, 0xFF52, 0xFF53, 0xFF58, 0xFF90, 0xFF91, 0xFF93, 0xFFD9];
    let reach = *rng.choice(&[HEADERS, 200, usize::MAX]).unwrap();
    let at = rng.usize(..=bytes.len().min(reach));
    let until = |length: usize| at..bytes.len().min(at + length);
    match rng.u8(..16) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(until(rng.usize(1..9)))),
        2 => drop(bytes.splice(at..at, bytes[until(rng.usize(1..60))].to_vec())),
        3 => {
            let range = until(rng.usize(1..2000));
            rng.fill(&mut bytes[range]);
        }
        4..8 => drop(bytes.splice(until(2), rng.choice(WORDS).unwrap().to_be_bytes())),
        8..12 => drop(bytes.splice(until(1), [rng.u8(..40)])),
        _ => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << rng.u8(..8)),
    }
}

fn disturb(packets: &mut Vec<Packet>, rng: &mut Rng) {
    let (one, other) = (rng.usize(..packets.len()), rng.usize(..packets.len()));
    match rng.u8(..8) {
        0 => packets.swap(one, other),
        1 => packets.insert(other, packets[one].clone()),
        2 if packets.len() > 1 => drop(packets.remove(one)),
        3 => packets[0].iter_mut().skip(16).take(1).for_each(|flags| *flags |= 0x80),
        4 => mutate(&mut packets[0], rng),
        _ => mutate(&mut packets[one], rng),
    }
}

fn assert_no_panic(harness: &gst_check::Harness, seed: u64) {
    let panics: Vec<_> = complaints(harness).into_iter().filter(|text| text.contains("Panicked")).collect();
    assert!(panics.is_empty(), "seed {seed}: {panics:?}");
}

/// `HTJ2K_FUZZ_ROUNDS` makes it longer.
#[test]
fn fuzz_both_elements() {
    let rounds = std::env::var("HTJ2K_FUZZ_ROUNDS").map_or(10_000, |rounds| rounds.parse().unwrap());
    let plain = Case::new("RGB", 40, 30, Content::Natural).at(80.0);
    let corpus = [
        small_codestream([7; 14], true),
        encoded(&low_latency(70, 140).at(80.0)),
        encoded(&plain.clone().with(|settings| settings.preset = Preset::Imf)),
        encoded(&plain.with(|settings| (settings.tile_width, settings.tile_height) = (16, 16))),
    ];
    let (mut sender, mut receiver) = (Sender::new("mtu=400 ssrc=1 seqnum-offset=0"), Receiver::new(""));
    let most = most_bytes_held(|| {
        for seed in 0..rounds {
            let rng = &mut Rng::with_seed(seed);
            let mut codestream = rng.choice(&corpus).unwrap().clone();
            (0..rng.u8(..3)).for_each(|_| mutate(&mut codestream, rng));
            let taken = sender.harness.push(buffer(&codestream, FRAME * seed)).is_ok();
            let mut packets: Vec<_> = drain(&mut sender.harness).iter().map(bytes).collect();
            assert_no_panic(&sender.harness, seed);
            if !taken {
                continue;
            }
            let joined: Vec<u8> = packets.iter().flat_map(|packet| &packet[HEADERS..]).copied().collect();
            assert!(codestream.starts_with(&joined) && joined.ends_with(&[0xFF, 0xD9]), "seed {seed}");
            (0..rng.u8(..4)).for_each(|_| disturb(&mut packets, rng));
            packets.retain(|packet| !packet.is_empty());
            for frame in receiver.codestreams(&packets) {
                assert!(frame.starts_with(&[0xFF, 0x4F]) && frame.ends_with(&[0xFF, 0xD9]), "seed {seed}");
            }
            assert_no_panic(&receiver.0, seed);
            while receiver.0.try_pull_event().or(sender.harness.try_pull_event()).is_some() {}
        }
    });
    assert!(most < 4 << 20, "{most} bytes");
    let counts = receiver.frame_counts();
    assert!(counts.iter().all(|&count| count > rounds / 50), "each outcome is reached: {counts:?}");

    // Three frames outlast a false sequence number, and then all is well again.
    let good: Vec<_> = (0..3).flat_map(|_| sender.send(&corpus[1])).collect();
    assert!(receiver.codestreams(&good).last() == Some(&corpus[1]));
}

#[test]
fn random_payloads_yield_nothing() {
    let (mut receiver, mut rng) = (Receiver::new(""), Rng::with_seed(1));
    for sequence in 0..20_000u16 {
        let mut packet = vec![0; rng.usize(12..80)];
        rng.fill(&mut packet[12..]);
        (packet[0], packet[1], packet[7]) = (0x80, 96 | rng.u8(..2) << 7, rng.u8(..3));
        packet[2..4].copy_from_slice(&sequence.to_be_bytes());
        assert!(receiver.receive([&packet]).is_empty());
    }
    assert_eq!(receiver.stat("packets-received"), 20_000);
}

#[test]
fn a_frame_that_never_ends_stays_within_the_limit() {
    const LIMIT: usize = 1 << 20;
    let codestream = small_codestream([3; 14], true);
    let mut receiver = Receiver::new(&format!("max-frame-size={LIMIT}"));
    // Long payloads fill the frame, and short ones the list of resync points.
    for (ssrc, payload_bytes, packet_count, bound) in
        [(1, 1400, 10_000, 2 * LIMIT), (2, 1, 300_000, 2 * LIMIT + (16 << 20))]
    {
        let packets = Sender::new(&format!("ssrc={ssrc} seqnum-offset=0")).send(&codestream);
        let mut body = packets[1].clone();
        body.resize(HEADERS + payload_bytes, 1);
        let most = most_bytes_held(|| {
            receiver.receive(&packets[..1]);
            for sequence in 1..packet_count as u32 {
                [_, body[15], body[2], body[3]] = sequence.to_be_bytes();
                assert!(receiver.receive([&body]).is_empty());
            }
        });
        assert!(most < bound, "{most} bytes");
    }
    assert_eq!(receiver.codestreams(&Sender::new("").send(&codestream)), [codestream]);
    assert!(complaints(&receiver.0)[0].contains("longer than max-frame-size=1048576"));
}

#[test]
fn a_header_that_claims_a_huge_picture_costs_nothing() {
    for (side, comes_out) in [(16_384, true), (16_385, false), (u32::MAX, false)] {
        let mut codestream = small_codestream([3; 14], true);
        let mut damaged = without(&Sender::new("").send(&codestream), &[4]);
        for field in [8, 12, 24, 28] {
            codestream[field..field + 4].copy_from_slice(&side.to_be_bytes());
        }
        damaged[0][HEADERS..][..40].copy_from_slice(&codestream[..40]);
        let (mut sender, mut receiver) = (Sender::new(""), Receiver::new(""));
        let most = most_bytes_held(|| {
            assert_eq!(receiver.receive(&sender.send(&codestream)).len(), usize::from(comes_out));
            assert!(receiver.receive(&damaged).is_empty());
        });
        assert!(most < 64 << 10, "{most} bytes");
        assert_eq!(complaints(&receiver.0)[0].contains("claims more than"), !comes_out);
    }
}

#[test]
fn code_block_caching_is_refused_with_the_reason() {
    let mut packets = Sender::new("").send(&small_codestream([3; 14], true));
    packets[0][16] |= 0b1010_0000;
    let mut receiver = Receiver::new("");
    assert!(receiver.receive(&packets).is_empty());
    assert!(complaints(&receiver.0)[0].contains("code-block caching"));
}
