//! Packets against bytes that are worked out from the RFC's text.

use crate::link::*;

const FIXED: &str = "pt=98 ssrc=0x01020304 timestamp-offset=0x0A0B0C0D";

/// PID of each precinct of [`small_codestream`], in PCRL order.
///
/// Luma has precincts 0 and 1 at resolution 0, and 2 to 5 at resolution 1. Chroma has 0 and 1, then 2 and 3.
const PRECINCTS: [u8; 14] = [0, 6, 1, 7, 2, 8, 9, 3, 12, 4, 10, 5, 11, 15];

/// 16x16 in 4:2:2 with one level, and precincts of 8x4 and 8x8. Packet `i` is `lengths[i]` bytes of `i + 1`.
pub fn small_codestream(lengths: [u8; 14], listed: bool) -> Vec<u8> {
    let mut out = vec![0xFF, 0x4F, 0xFF, 0x51, 0, 47, 0x40, 0];
    out.extend([16u32, 16, 0, 0, 16, 16, 0, 0].iter().flat_map(|word| word.to_be_bytes()));
    out.extend([0, 3, 9, 1, 1, 9, 2, 1, 9, 2, 1]);
    out.extend([0xFF, 0x52, 0, 14, 1, 3, 0, 1, 0, 1, 4, 4, 0x40, 1, 0x23, 0x33]);
    let list = if listed { [&[0xFF, 0x58, 0, 17, 0][..], &lengths].concat() } else { Vec::new() };
    let data: Vec<u8> = lengths.iter().zip(1..).flat_map(|(&length, byte)| vec![byte; length.into()]).collect();
    out.extend([0xFF, 0x90, 0, 10, 0, 0]);
    out.extend((14 + list.len() as u32 + data.len() as u32).to_be_bytes());
    [out, vec![0, 1], list, vec![0xFF, 0x93], data, vec![0xFF, 0xD9]].concat()
}

/// SOC through SOD, with PLT.
const EXTENDED_HEADER: usize = 2 + 49 + 16 + 12 + 19 + 2;

#[test]
fn one_main_packet_and_a_body_packet_for_each_precinct() {
    let codestream = small_codestream([3; 14], true);
    let packets = Sender::new(&format!("{FIXED} seqnum-offset=0xFFFE")).send(&codestream);

    // MH 3, TP 0, ORDH 4; S 1 with BT.709.
    let headers = [0x80, 98, 0xFF, 0xFE, 0x0A, 0x0B, 0x0C, 0x0D, 1, 2, 3, 4, 0b11_000_100, 0, 0, 0, 0x40, 1, 1, 1];
    let mut expected = vec![[&headers, &codestream[..EXTENDED_HEADER]].concat()];
    for (precinct, index) in PRECINCTS.into_iter().zip(0u8..) {
        let [_, high, middle, low] = (0xFFFF + u32::from(index)).to_be_bytes();
        let (marker, resolution) = (if index == 13 { 0x80 } else { 0 }, if precinct < 6 { 6 } else { 7 });
        let rtp = [0x80, marker | 98, middle, low, 0x0A, 0x0B, 0x0C, 0x0D, 1, 2, 3, 4];
        expected.push([&rtp[..], &[resolution, 0x80, 0, high, 0, 0, 0, precinct], &[index + 1; 3]].concat());
    }
    expected[14].extend([0xFF, 0xD9]);
    assert_eq!(packets, expected);
}

#[test]
fn long_headers_and_precincts_are_cut_at_the_mtu_but_eoc_is_not() {
    let mut lengths = [1; 14];
    (lengths[0], lengths[13]) = (100, 39);
    let packets = Sender::new("mtu=60 seqnum-offset=0").send(&small_codestream(lengths, true));
    let shape = |packet: &Packet| (packet[12], packet[13], packet.len() - HEADERS);
    let first: Vec<_> = packets[..7].iter().map(shape).collect();
    let mains = [(0b01_000_100, 0, 40), (0b01_000_100, 0, 40), (0b10_000_100, 0, 20)];
    assert_eq!(first, [&mains[..], &[(6, 0x80, 40), (6, 0, 40), (6, 0, 20), (7, 0x80, 1)]].concat());
    assert_eq!(packets[4][16..20], [0; 4], "POS and PID are 0 without ORDB");
    let [.., before, last] = &packets[..] else { panic!() };
    assert_eq!((shape(before), before[1] >> 7), ((7, 0x80, 39), 0));
    assert_eq!((&last[HEADERS..], last[1] >> 7), (&[0xFF, 0xD9][..], 1));
}

#[test]
fn without_plt_or_with_a_false_one_there_are_no_resync_points() {
    let mut false_list = small_codestream([20; 14], true);
    false_list[EXTENDED_HEADER - 3] += 1;
    for codestream in [small_codestream([20; 14], false), false_list] {
        let packets = Sender::new("mtu=220 seqnum-offset=0").send(&codestream);
        let headers: Vec<_> = packets.iter().map(|packet| &packet[12..HEADERS]).collect();
        assert_eq!(headers, [[0b11_000_000, 0, 0, 0, 0x40, 1, 1, 1], [0; 8], [0; 8]]);
        assert_eq!(Receiver::new("").codestreams(&packets), [codestream]);
    }
}

#[test]
fn colour_fields_are_h273_codes() {
    let codestream = small_codestream([1; 14], true);
    for (colorimetry, fields) in [
        (",colorimetry=bt2100-pq", [0x40, 9, 16, 9]),
        (",colorimetry=bt2100-hlg", [0x40, 9, 18, 9]),
        (",colorimetry=bt601", [0x40, 6, 6, 6]),
        (",colorimetry=1:3:5:1", [0x41, 1, 1, 1]),
        ("", [0; 4]),
    ] {
        let harness = harness("rtpj2ksclpay", &format!("image/x-jpc,sampling=YCbCr-4:2:2{colorimetry}"));
        assert_eq!(Sender::of(harness).send(&codestream)[0][16..20], fields, "{colorimetry}");
    }
}

#[test]
fn the_receiver_skips_what_the_rfc_tells_it_to() {
    let codestream = small_codestream([5; 14], true);
    let mut sender = Sender::new("seqnum-offset=0");
    let mut packets = sender.send(&codestream);
    // P, XTRAC 2 and PTSTAMP; the reserved bits; then the extra bytes.
    (packets[0][13], packets[0][14]) = (0xAF, 0xFF);
    packets[0][16] |= 0b0001_1110;
    packets[0].splice(HEADERS..HEADERS, [0xEE; 8]);
    // RTP's own header extension and padding.
    packets[1][0] |= 0x30;
    packets[1].splice(12..12, [0xBE, 0xDE, 0, 1, 0, 0, 0, 0]);
    packets[1].extend([0, 0, 3]);
    // Padding behind EOC, and in a packet of its own.
    packets[14].extend([0; 9]);
    packets.push([&packets[14][..1], &[96, 0, 15], &packets[14][4..12], &[0; 30]].concat());
    // TP 7 is an extension value.
    packets.push([&packets[0][..3], &[16], &packets[0][4..12], &[0b11_111_100], &packets[0][13..]].concat());

    let mut receiver = Receiver::new("");
    assert_eq!(receiver.codestreams(&packets), [codestream]);
    assert_eq!((receiver.frame_counts(), receiver.stat("packets-invalid")), ([1, 0, 0], 1));
}

#[test]
fn all_24_bits_of_the_sequence_number_count_and_wrap() {
    let codestream = small_codestream([5; 14], true);
    let mut sender = Sender::new("");
    let renumber = |first: u32, mut packets: Vec<Packet>| {
        for (packet, sequence) in packets.iter_mut().zip(first..) {
            [_, packet[15], packet[2], packet[3]] = sequence.to_be_bytes();
        }
        packets
    };
    let mut receiver = Receiver::new("");
    assert_eq!(receiver.codestreams(&renumber(0xFF_FFF8, sender.send(&codestream))), [&codestream[..]]);
    assert_eq!(receiver.stat("packets-lost"), 0);
    assert_eq!(receiver.codestreams(&renumber(0x01_0007, sender.send(&codestream))), [codestream]);
    assert_eq!(receiver.stat("packets-lost"), 65_536);
}

#[test]
fn a_lost_precinct_becomes_an_empty_packet_and_the_lengths_follow() {
    let mut lengths = [4; 14];
    let packets = Sender::new("").send(&small_codestream(lengths, true));
    let frames = Receiver::new("").receive(&without(&packets, &[3]));

    lengths[2] = 1;
    let mut expected = small_codestream(lengths, false);
    expected[EXTENDED_HEADER - 19 + 8] = 0;
    assert_eq!(frames.iter().map(bytes).collect::<Vec<_>>(), [expected]);
    assert!(is_corrupted(&frames[0]));
}
