//! Streams that lose nothing: bytes, caps, times, fields, and changes on the way.

use std::sync::{Arc, Mutex};

use gst::ClockTime;
use gst::prelude::*;
use gst_video::VideoBufferFlags;
use gst_video::prelude::VideoBufferExt;
use gsthtj2k::codec::geometry::Size;

use crate::common::cases::Case;
use crate::common::decode::Decoder;
use crate::common::frame::Frame;
use crate::common::picture::Content;
use crate::layout::small_codestream;
use crate::link::*;

fn timestamp(packet: &gst::Buffer) -> u32 {
    rtp_types::RtpPacket::parse(&bytes(packet)).unwrap().timestamp()
}

/// One buffer through both elements, with the payloader's caps on the depayloader. Also returns the first packet.
fn carry(
    pay: &mut gst_check::Harness,
    depay: &mut gst_check::Harness,
    input: gst::Buffer,
) -> (gst::Buffer, gst::Buffer) {
    pay.push(input).unwrap();
    depay.set_src_caps(pay.sinkpad().unwrap().current_caps().unwrap());
    let packets = drain(pay);
    packets.iter().for_each(|packet| assert!(depay.push(packet.clone()).is_ok()));
    let [frame] = drain(depay).try_into().unwrap();
    (packets[0].clone(), frame)
}

#[test]
fn any_settings_and_mtu_restore_every_byte() {
    let mut receiver = Receiver::new("");
    for seed in 0..60 {
        let codestream = encoded(&Case::random(seed, 120));
        let mtu = [28, 29, 100, 1400, 9000][seed as usize % 5];
        let packets = Sender::new(&format!("mtu={mtu}")).send(&codestream);
        assert!(packets.iter().all(|packet| packet.len() <= mtu));
        assert!(receiver.codestreams(&packets) == [codestream], "seed {seed}");
    }
    assert_eq!((receiver.frame_counts(), receiver.stat("packets-lost")), ([60, 0, 0], 0));
}

#[test]
fn caps_become_sdp_parameters_and_come_back() {
    for (format, sampling, colorspace, colorimetry, pixel, sample) in [
        ("I422_10LE", "YCbCr-4:2:2", "sYUV", Some("bt709"), Some("ycbcr422sdr"), "10"),
        ("I422_12LE", "YCbCr-4:2:2", "sYUV", Some("bt2100-hlg"), Some("ycbcr422hlg"), "12"),
        ("I422_10LE", "YCbCr-4:2:2", "sYUV", Some("bt2020-10"), Some("ycbcr422wcg"), "10"),
        ("I422_10LE", "YCbCr-4:2:2", "sYUV", Some("1:3:5:1"), None, "10"),
        ("I420", "YCbCr-4:2:0", "sYUV", Some("bt709"), Some("ycbcr420sdr"), "8"),
        ("Y444", "YCbCr-4:4:4", "sYUV", Some("bt709"), None, "8"),
        ("Y444", "YCbCr-4:4:4", "sYUV", None, None, "8"),
        ("AYUV", "YCbCrA-4:4:4:4", "sYUV", Some("bt601"), None, "8"),
        ("GBR_16LE", "RGB", "sRGB", Some("1:1:14:7"), Some("rgb444pq"), "16"),
        ("RGBA", "RGBA", "sRGB", Some("sRGB"), None, "8"),
        ("GRAY8", "GRAYSCALE", "GRAY", None, None, "8"),
    ] {
        init();
        let case = Case::new(format, 48, 20, Content::Natural);
        let caps = gst::Structure::builder("image/x-jpc")
            .field("alignment", "frame")
            .field("width", 48)
            .field("height", 20)
            .field("framerate", gst::Fraction::new(60_000, 1001))
            .field("interlace-mode", "progressive")
            .field("sampling", sampling)
            .field("colorspace", colorspace)
            .field_if_some("colorimetry", colorimetry)
            .field("num-components", case.picture().planes.len() as i32)
            .build();
        let (mut pay, mut depay) = (harness("rtpj2ksclpay", &caps.to_string()), Receiver::new("").0);
        let (_, frame) = carry(&mut pay, &mut depay, buffer(&encoded(&case), ClockTime::SECOND));

        let sent = output_caps(&pay);
        let parameters = ["pixel", "sample", "width", "height", "signal"].map(|name| sent.get::<&str>(name).ok());
        assert_eq!(parameters, [pixel, Some(sample), Some("48"), Some("20"), Some("prog")]);
        assert_eq!(output_caps(&depay), caps);
        assert_eq!((frame.pts(), frame.duration()), (Some(ClockTime::SECOND), Some(16_683_333.nseconds())));
    }
}

#[test]
fn the_pixel_parameter_stands_in_for_empty_colour_fields() {
    let packets = Sender::of(harness("rtpj2ksclpay", "image/x-jpc")).send(&small_codestream([1; 14], true));
    let mut receiver = Receiver(harness("rtpj2kscldepay", &format!("{RTP_CAPS},pixel=ycbcr422pq")));
    receiver.receive(&packets);
    assert_eq!(output_caps(&receiver.0).get("colorimetry"), Ok("bt2100-pq"));
}

#[test]
fn fields_keep_their_order_and_the_second_is_half_a_frame_later() {
    let (top, bottom) = (VideoBufferFlags::TOP_FIELD, VideoBufferFlags::BOTTOM_FIELD);
    for (order, signal, fields) in
        [("top-field-first", "tff", [(top, 1), (bottom, 2)]), ("bottom-field-first", "bff", [(bottom, 3), (top, 4)])]
    {
        let caps = format!("image/x-jpc,framerate=25/1,interlace-mode=alternate,field-order={order}");
        let (mut pay, mut depay) = (harness("rtpj2ksclpay timestamp-offset=0", &caps), Receiver::new("").0);
        // The second field has its own time, then its frame's, then none.
        let times = [Some(0), Some(20), Some(40), Some(40), Some(80), None];
        for ((time, (flags, scan)), index) in times.into_iter().zip(fields.into_iter().cycle()).zip(0..) {
            let mut field = buffer(&small_codestream([1; 14], true), time.map(ClockTime::from_mseconds));
            field.make_mut().set_video_flags(flags);
            let (packet, output) = carry(&mut pay, &mut depay, field);
            assert_eq!((bytes(&packet)[12] >> 3 & 7, timestamp(&packet)), (scan, 1800 * index));
            assert_eq!((output.video_flags() & top, output.duration()), (flags, Some(FRAME)));
        }
        assert_eq!(output_caps(&pay).get("signal"), Ok(signal));
        let restored = output_caps(&depay);
        assert_eq!((restored.get("interlace-mode"), restored.get("field-order")), (Ok("alternate"), Ok(order)));
        assert_eq!(restored.get("height"), Ok(32));
    }
}

#[test]
fn the_encoders_woven_frames_travel_as_two_fields() {
    init();
    let case = low_latency(64, 48);
    let caps = "video/x-raw,format=I422_10LE,width=64,height=48,framerate=25/1,interlace-mode=interleaved";
    let mut link =
        gst_check::Harness::new_parse("htj2kenc backend=cpu preset=low-latency ! rtpj2ksclpay ! rtpj2kscldepay");
    link.set_src_caps_str(&format!("{caps},field-order=bottom-field-first"));
    let woven = case.picture();
    link.push(buffer(&Frame::new(&woven, Default::default()).bytes, ClockTime::ZERO)).unwrap();
    for (first_line, flag, pts) in
        [(1, VideoBufferFlags::BOTTOM_FIELD, ClockTime::ZERO), (0, VideoBufferFlags::TOP_FIELD, FRAME)]
    {
        let field = link.pull().unwrap();
        assert_eq!((field.video_flags() & VideoBufferFlags::TOP_FIELD, field.pts()), (flag, Some(pts)));
        let decoded = Decoder::OpenJpeg.decode(&bytes(&field), woven.format, Size::new(64, 24));
        assert!(decoded.planes[0].chunks(64).eq(woven.planes[0].chunks(64).skip(first_line).step_by(2)));
    }
    let caps = output_caps(&link);
    assert_eq!((caps.get("height"), caps.get("field-order")), (Ok(48), Ok("bottom-field-first")));
}

#[test]
fn a_decoder_that_knows_no_fields_gets_them_as_pictures() {
    init();
    let woven = low_latency(64, 48).picture();
    let line = "htj2kenc backend=cpu preset=low-latency ! rtpj2ksclpay ! rtpj2kscldepay ! openjpegdec";
    let mut link = gst_check::Harness::new_parse(line);
    link.set_src_caps_str(
        "video/x-raw,format=I422_10LE,width=64,height=48,framerate=25/1,interlace-mode=interleaved,field-order=top-field-first",
    );
    let input = Frame::new(&woven, Default::default()).bytes;
    link.push(buffer(&input, ClockTime::ZERO)).unwrap();
    for first_line in [0, 1] {
        let field = bytes(&link.pull().unwrap());
        assert!(field.chunks(128).take(24).eq(input.chunks(128).skip(first_line).step_by(2).take(24)));
    }
    let caps = output_caps(&link);
    assert_eq!((caps.get("height"), caps.get("framerate")), (Ok(24), Ok(gst::Fraction::new(50, 1))));
}

#[test]
fn files_without_times_get_them_from_the_frame_rate() {
    let mut pay = harness("rtpj2ksclpay timestamp-offset=0", VIDEO_CAPS);
    pay.push_event(gst::event::Segment::new(&gst::FormattedSegment::<gst::format::Bytes>::new()));
    for frame in 0..3 {
        pay.push(buffer(&small_codestream([1; 14], true), None)).unwrap();
        assert!(drain(&mut pay).iter().all(|packet| timestamp(packet) == 1800 * frame));
    }
}

#[test]
fn packets_go_in_lists_and_share_the_codestreams_memory() {
    let mut pay = harness("rtpj2ksclpay", VIDEO_CAPS);
    let listed = Arc::new(Mutex::new(0));
    let count = listed.clone();
    pay.element().unwrap().static_pad("src").unwrap().add_probe(gst::PadProbeType::BUFFER_LIST, move |_, info| {
        *count.lock().unwrap() += info.buffer_list().unwrap().len();
        gst::PadProbeReturn::Ok
    });
    let input = buffer(&encoded(&low_latency(320, 180)), ClockTime::ZERO);
    pay.push(input.clone()).unwrap();
    let packets = drain(&mut pay);
    assert_eq!(*listed.lock().unwrap(), packets.len());
    let mut next = input.map_readable().unwrap().as_ptr_range().start;
    for packet in packets {
        let payload = packet.peek_memory(1).map_readable().unwrap().as_ptr_range();
        assert_eq!(std::mem::replace(&mut next, payload.end), payload.start);
    }
}

#[test]
fn pacing_spreads_a_frame_from_its_time_or_from_now_if_it_is_late() {
    let codestream = encoded(&low_latency(320, 180));
    let mut pay = harness("rtpj2ksclpay mtu=200 pacing=0.5", VIDEO_CAPS);
    pay.use_testclock();
    pay.push_upstream_event(gst::event::Latency::new(30.mseconds()));
    let (playing, paused) = (gst::State::Playing, gst::State::Paused);
    for (state, now, pts, start) in
        [(playing, 120, 100, 100), (playing, 200, 120, 170), (playing, 5000, 140, 340), (paused, 6000, 160, 160)]
    {
        pay.element().unwrap().set_state(state).unwrap();
        pay.set_time(now.mseconds()).unwrap();
        pay.push(buffer(&codestream, pts.mseconds())).unwrap();
        let packets = drain(&mut pay);
        assert!(packets.iter().all(|packet| packet.pts() == Some(pts.mseconds())));
        let bursts: Vec<_> = packets.chunk_by(|one, next| one.dts() == next.dts()).collect();
        assert!(bursts.len() > 10 && bursts.iter().all(|burst| burst.len() <= 32));
        for (burst, index) in bursts.iter().zip(0..) {
            assert_eq!(burst[0].dts(), Some(start.mseconds() + FRAME / 2 * index / bursts.len() as u64));
        }
    }
    pay.element().unwrap().set_property("pacing", 0.0);
    pay.push(buffer(&codestream, ClockTime::SECOND)).unwrap();
    assert!(drain(&mut pay).iter().all(|packet| packet.dts().is_none()));
}

#[test]
fn header_extensions_leave_the_payload_alone() {
    let pay = harness("rtpj2ksclpay", VIDEO_CAPS);
    let extension = gst_rtp::RTPHeaderExtension::create_from_uri("urn:ietf:params:rtp-hdrext:sdes:mid").unwrap();
    gst_rtp::prelude::RTPHeaderExtensionExt::set_id(&extension, 1);
    extension.set_property("mid", "video");
    pay.element().unwrap().emit_by_name::<()>("add-extension", &[&extension]);
    let codestream = small_codestream([9; 14], true);
    let packets = Sender::of(pay).send(&codestream);
    assert!(packets.iter().all(|packet| packet[0] & 0x10 != 0));
    assert_eq!(Receiver::new("").codestreams(&packets), [codestream]);
}

#[test]
fn a_receiver_joins_late_and_follows_a_change_of_size_and_of_sender() {
    let (small, large) = (encoded(&low_latency(64, 48)), encoded(&low_latency(200, 100)));
    let mut receiver = Receiver::new("");
    let mut sender = Sender::new("ssrc=1 seqnum-offset=5000 timestamp-offset=0");
    assert!(receiver.receive(&sender.send(&small)[3..]).is_empty());
    let mut expect = |sender: &mut Sender, codestream: &[u8], width: i32| {
        assert!(receiver.codestreams(&sender.send(codestream)) == [codestream]);
        assert_eq!(output_caps(&receiver.0).get("width"), Ok(width));
    };
    expect(&mut sender, &small, 64);
    expect(&mut sender, &large, 200);
    assert_eq!(output_caps(&sender.harness).get("width"), Ok("200"));
    expect(&mut Sender::new("ssrc=2 seqnum-offset=4000 timestamp-offset=0"), &small, 64);
    expect(&mut Sender::new("ssrc=2 seqnum-offset=0 timestamp-offset=77"), &large, 200);
    assert_eq!((receiver.frame_counts(), receiver.stat("packets-lost")), ([4, 0, 0], 0));
    assert!(receiver.0.element().unwrap().property::<gst::Structure>("stats").has_field("seqnum"));
}

#[test]
fn a_flush_forgets_the_frame_on_its_way() {
    let codestream = small_codestream([3; 14], true);
    let (mut sender, mut receiver) = (Sender::new(""), Receiver::new(""));
    receiver.receive(&sender.send(&codestream)[..5]);
    receiver.0.push_event(gst::event::FlushStart::new());
    receiver.0.push_event(gst::event::FlushStop::new(true));
    receiver.0.push_event(gst::event::Segment::new(&gst::FormattedSegment::<ClockTime>::new()));
    assert_eq!(receiver.codestreams(&sender.send(&codestream)), [codestream]);
    assert_eq!(receiver.stat("packets-lost"), 0);
}

#[test]
fn a_buffer_that_is_not_one_codestream_is_an_error_with_the_reason() {
    let good = small_codestream([3; 14], true);
    for (input, reason) in [
        (good[2..].to_vec(), "does not start with SOC"),
        (good[..60].to_vec(), "cut short"),
        (good[..good.len() - 1].to_vec(), "do not lead to EOC"),
        (good.repeat(2), "another codestream follows its EOC"),
    ] {
        let mut pay = harness("rtpj2ksclpay", VIDEO_CAPS);
        assert_eq!(pay.push(buffer(&input, ClockTime::ZERO)), Err(gst::FlowError::Error));
        assert!(complaints(&pay)[0].contains(reason), "{reason}");
    }
    let padded = [&good[..], &[0; 50]].concat();
    assert_eq!(Receiver::new("").codestreams(&Sender::new("").send(&padded)), [good]);
}

/// `udpsrc` puts what exceeds its `mtu` in a second memory, and a payloader its headers in one of their own.
#[test]
fn packets_in_several_memories_are_read_and_released() {
    let codestream = encoded(&low_latency(64, 48));
    for cut in [12, HEADERS, HEADERS + 1] {
        let (mut receiver, alive) = (Receiver::new(""), Arc::new(()));
        for packet in Sender::new("").send(&codestream) {
            let mut buffer = gst::Buffer::new();
            for part in [&packet[..cut], &packet[cut..]] {
                buffer.make_mut().append_memory(gst::Memory::from_slice(Counted(part.to_vec(), alive.clone())));
            }
            receiver.0.push(buffer).unwrap();
        }
        assert!(receiver.codestreams([]) == [&codestream[..]]);
        drop(receiver);
        assert_eq!(Arc::strong_count(&alive), 1, "memories of packets cut at byte {cut} are still held");
    }
}

struct Counted(Vec<u8>, #[expect(dead_code, reason = "only its count is read")] Arc<()>);

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

#[test]
fn a_colour_label_wins_and_without_one_the_colour_transform_decides() {
    for (format, label, expected) in [
        ("Y444", "", "YCbCr-4:4:4"),
        ("RGB", "", "RGB"),
        ("RGB", ",colorimetry=bt709", "RGB"),
        ("Y444", ",sampling=RGB", "RGB"),
        ("Y444", ",colorspace=sRGB,colorimetry=sRGB", "RGB"),
        ("Y42B", ",sampling=RGB", "YCbCr-4:2:2"),
    ] {
        let codestream = encoded(&Case::new(format, 16, 16, Content::Natural));
        let mut receiver = Receiver::new("");
        receiver.receive(&Sender::of(harness("rtpj2ksclpay", &format!("image/x-jpc{label}"))).send(&codestream));
        assert_eq!(output_caps(&receiver.0).get("sampling"), Ok(expected), "{format}{label}");
    }
}

#[test]
fn decimal_rates_stand_for_those_over_1001() {
    let packets = Sender::new("").send(&encoded(&low_latency(16, 16)));
    for (text, rate) in [
        ("29.97", (30000, 1001)),
        ("59.94", (60000, 1001)),
        ("23.976", (24000, 1001)),
        ("23.98", (24000, 1001)),
        ("119.88", (120000, 1001)),
        ("30", (30, 1)),
        ("12.5", (25, 2)),
        ("\"30000/1001\"", (30000, 1001)),
    ] {
        let mut receiver = Receiver(harness("rtpj2kscldepay", &format!("{RTP_CAPS},a-framerate=(string){text}")));
        receiver.receive(&packets);
        assert_eq!(output_caps(&receiver.0).get("framerate"), Ok(gst::Fraction::from(rate)), "{text}");
    }
}

#[test]
fn timestamps_step_evenly_whatever_the_rounding_of_the_input() {
    let codestream = encoded(&low_latency(16, 16));
    for (frames, seconds, steps) in [(30, 1, 3000..=3000), (30000, 1001, 3003..=3003), (60000, 1001, 1501..=1502)] {
        // To the nanosecond, and to the millisecond as in Matroska.
        for unit in [1, 1_000_000] {
            let mut pay = harness("rtpj2ksclpay", &format!("image/x-jpc,framerate={frames}/{seconds}"));
            let stamps = (0..50).map(|index| {
                let pts = (7_654_321 + index * 1_000_000_000 * seconds / frames) / unit * unit;
                pay.push(buffer(&codestream, ClockTime::from_nseconds(pts))).unwrap();
                timestamp(&drain(&mut pay)[0])
            });
            let stamps: Vec<u32> = stamps.collect();
            assert!(stamps.windows(2).all(|pair| steps.contains(&pair[1].wrapping_sub(pair[0]))), "{stamps:?}");
            assert_eq!(u64::from(stamps[48].wrapping_sub(stamps[0])), 48 * 90_000 * seconds / frames);
        }
    }
}

#[test]
fn padding_of_any_value_is_ignored() {
    let codestream = encoded(&low_latency(64, 48));
    for padding in [&[0xFF; 5][..], &[0xFF, 0x4F, 0xFF, 0xD9, 7], b"pad"] {
        let mut packets = Sender::new("").send(&[&codestream, padding].concat());
        packets[0].splice(HEADERS..HEADERS, padding.iter().copied());
        packets.last_mut().unwrap().extend(padding);
        assert!(Receiver::new("").codestreams(&packets) == [codestream.clone()], "{padding:?}");
    }
}

#[test]
fn the_resolution_is_filled_in_without_plt() {
    let resolutions = |case: &Case| -> Vec<u8> {
        let packets = Sender::new("mtu=40").send(&encoded(case));
        let mut resolutions: Vec<_> =
            packets.iter().filter(|packet| !is_main(packet)).map(|packet| packet[12] & 7).collect();
        resolutions.dedup();
        resolutions
    };
    let case = Case::new("Y444", 64, 64, Content::Noise).with(|settings| settings.levels = Some(2));
    assert_eq!(resolutions(&case), [5, 6, 7]);
    assert_eq!(resolutions(&case.with(|settings| settings.tile_height = 32)), [5, 6, 7, 5, 6, 7]);
}

#[test]
fn a_restart_under_the_same_ssrc_loses_frames_and_no_packets() {
    let codestream = encoded(&low_latency(16, 16));
    let mut depay = harness("rtpj2kscldepay", &format!("{RTP_CAPS},a-framerate=(string)50"));
    for (properties, arrival) in
        [("seqnum-offset=10 timestamp-offset=900000", 0), ("seqnum-offset=20000 timestamp-offset=5", 8)]
    {
        for packet in Sender::new(&format!("ssrc=1 {properties}")).send(&codestream) {
            depay.push(buffer(&packet, FRAME * arrival)).unwrap();
        }
    }
    let counts = ["frames-whole", "frames-missing", "sender-restarts", "packets-lost"];
    let receiver = Receiver(depay);
    assert_eq!(counts.map(|name| receiver.stat(name)), [2, 7, 1, 0]);
}
