//! Formats, layouts and bad buffers.

use gst::MessageType;
use gst::prelude::*;
use gst_video::{VideoFormat, VideoFrameFlags, VideoMeta};
use gsthtj2k::codec::encode::Settings;
use gsthtj2k::codec::geometry::Size;
use gsthtj2k::codec::{FORMATS, Format};

use crate::common::decode::Decoder;
use crate::common::encode::on_cpu;
use crate::common::frame::{Frame, Layout};
use crate::common::picture::{Content, Picture};
use crate::rig::*;

fn known_formats() -> impl Iterator<Item = &'static str> {
    init();
    FORMATS.iter().map(|format| format.name).filter(|name| VideoFormat::from_string(name) != VideoFormat::Unknown)
}

/// The bindings check a meta's numbers, so they are changed once it is on the buffer.
#[allow(unsafe_code)]
fn with_meta(
    picture: &Picture,
    mut buffer: gst::Buffer,
    change: impl FnOnce(&mut gst_video::ffi::GstVideoMeta),
) -> gst::Buffer {
    let (info, fields) = (info_of(picture), buffer.make_mut());
    fields.append_memory(gst::Memory::with_size(info.size()));
    let mut meta =
        VideoMeta::add(fields, VideoFrameFlags::empty(), info.format(), info.width(), info.height()).unwrap();
    // SAFETY: The buffer is writable, and nothing else refers to its meta.
    change(unsafe { &mut *meta.as_mut_ptr() });
    fields.remove_memory(fields.n_memory() - 1);
    buffer
}

fn laid_out(picture: &Picture, frame: &Frame, buffer: gst::Buffer) -> gst::Buffer {
    with_meta(picture, buffer, |meta| {
        for (plane, (&offset, &stride)) in frame.offsets.iter().zip(&frame.strides).enumerate() {
            (meta.offset[plane], meta.stride[plane]) = (offset, stride as i32);
        }
    })
}

#[test]
fn every_format_decodes_to_its_input_in_any_layout() {
    for (name, (width, height)) in known_formats().flat_map(|name| [(name, (37, 23)), (name, (1, 1)), (name, (50, 18))])
    {
        // GStreamer's rows of UYVP can be too short for an odd width.
        let picture = picture(name, if name == "UYVP" { width + width % 2 } else { width }, height, 1);
        let rig = Rig::new("", &caps_of(&picture, ""));
        let plain = rig.encode(buffer_of(&picture, 0));
        assert!(Decoder::OpenJpeg.decode(&plain, picture.format, picture.size) == picture, "{name} {width}x{height}");

        let frame = Frame::new(&picture, Layout { offset: 3, row_padding: 5, stray_bits: true });
        let padded = laid_out(&picture, &frame, gst::Buffer::from_slice(frame.bytes.clone()));
        assert!(rig.encode(padded) == plain, "{name} {width}x{height}, padded");
    }
}

/// The tests pack pictures by the encoder's own table, so this is what ties the table to GStreamer.
#[test]
fn every_format_is_read_as_gstreamer_writes_it() {
    for name in known_formats() {
        let picture = picture(name, 48, 16, 0);
        let line = Line::new(&format!(
            "videotestsrc num-buffers=1 pattern=solid-color foreground-color=0xC0E08020 \
             ! video/x-raw,format={name},width=48,height=16 ! htj2kenc ! fakesink name=sink"
        ));
        let coded = line.tap("sink");
        line.play();
        let decoded = Decoder::OpenJpeg.decode(&coded.recv().unwrap().0, picture.format, picture.size);
        let expected = match picture.format.colour {
            gsthtj2k::codec::Colour::Rgb => [0xE0, 0x80, 0x20, 0xC0],
            // BT.601, in the narrow range.
            _ => [141, 72, 177, 0xC0],
        };
        for ((plane, expected), component) in decoded.planes.iter().zip(expected).zip(picture.format.components) {
            let expected = if component.has_two_bits { 0xFF } else { expected };
            let is_near = |&sample: &u16| (sample >> (picture.format.depth - 8)).abs_diff(expected) <= 4;
            assert!(plane.iter().all(is_near), "{name}: {} for {expected}", plane[0]);
        }
    }
}

#[test]
fn planes_may_lie_in_several_memories() {
    let picture = picture("I420", 40, 30, 2);
    let (rig, frame) = (Rig::new("", &caps_of(&picture, "")), Frame::new(&picture, Layout::default()));
    for cuts in [[frame.offsets[1], frame.offsets[2]], [100, 1300]] {
        let mut buffer = gst::Buffer::new();
        for range in [0..cuts[0], cuts[0]..cuts[1], cuts[1]..frame.bytes.len()] {
            buffer.make_mut().append_memory(gst::Memory::from_slice(frame.bytes[range].to_vec()));
        }
        assert!(rig.encode(laid_out(&picture, &frame, buffer)) == on_cpu(&picture, &Settings::default(), 0.0));
    }
}

/// As from `imagefreeze`. A memory counts its maps in eight bits.
#[test]
fn hundreds_of_frames_in_flight_may_share_their_memory() {
    let pictures = [picture("I420", 32, 32, 1), picture("I420", 32, 32, 2)];
    let (rig, buffers) = (
        Rig::new("pipeline-depth=32", &caps_of(&pictures[0], "")),
        pictures.each_ref().map(|picture| buffer_of(picture, 0)),
    );
    (0..3000).for_each(|index| rig.push(stamped(buffers[index % 2].copy(), index as u64)));
    let expected = pictures.iter().map(|picture| on_cpu(picture, &Settings::default(), 0.0)).collect::<Vec<_>>();
    assert!(rig.finish().iter().map(|buffer| bytes_of(buffer)).eq(expected.into_iter().cycle().take(3000)));
}

#[test]
fn a_bad_buffer_is_one_error_after_the_good_ones() {
    let picture = picture("NV12", 64, 48, 3);
    let good = || buffer_of(&picture, 5);
    let bad_meta = |change: fn(&mut gst_video::ffi::GstVideoMeta)| with_meta(&picture, good(), change);
    let cases = [
        (gst::Buffer::with_size(4607).unwrap(), "the buffer has 4607 bytes, and its caps need 4608"),
        (gst::Buffer::new(), "the buffer has 0 bytes"),
        (bad_meta(|meta| meta.offset[1] += 1), "plane 1 ends at byte 4609, and the buffer has 4608 bytes"),
        (bad_meta(|meta| meta.offset[0] = usize::MAX - 9), "plane 0 ends at byte"),
        (bad_meta(|meta| meta.stride[0] = i32::MAX), "plane 0 ends at byte"),
        (bad_meta(|meta| meta.stride[0] = -64), "plane 0 has a stride of -64"),
        (bad_meta(|meta| meta.stride[1] = 63), "plane 1 has a stride of 63, and its rows have 64 bytes"),
        (bad_meta(|meta| meta.height = 47), "the video meta says Nv12 of 64x47"),
        (bad_meta(|meta| meta.n_planes = 1), "in 1 planes"),
        (bad_meta(|meta| meta.format = gst_video::ffi::GST_VIDEO_FORMAT_NV21), "the video meta says Nv21"),
    ];
    for (bad, cause) in cases {
        let rig = Rig::new("", &caps_of(&picture, ""));
        (0..5).for_each(|index| rig.push(buffer_of(&picture, index)));
        assert!(rig.src.push(bad).is_err() && rig.src.push(good()).is_err());
        assert_eq!(rig.finish().len(), 5);
        let errors = rig.texts(MessageType::Error);
        assert!(errors.len() == 1 && errors[0].contains(cause), "{errors:?}");
    }
}

#[test]
fn frames_with_no_timestamps_and_no_rate_are_encoded() {
    let picture = picture("I420", 32, 32, 4);
    let rig = Rig::new("", &caps_of(&picture, "framerate=(fraction)0/1"));
    (0..10).for_each(|_| rig.push(gst::Buffer::from_slice(bytes_of(&buffer_of(&picture, 0)))));
    let (buffers, expected) = (rig.finish(), on_cpu(&picture, &Settings::default(), 0.0));
    assert_eq!(buffers.len(), 10);
    assert!(
        buffers
            .iter()
            .all(|buffer| bytes_of(buffer) == expected && buffer.pts().is_none() && buffer.duration().is_none())
    );
    assert!(rig.frame_reports().iter().map(|report| (report.pts, report.running_time)).eq([(None, None); 10]));
}

#[test]
fn extreme_rates_and_timestamps_overflow_nothing() {
    let picture = picture("UYVY", 32, 32, 4);
    let caps = ["framerate=1/2147483647,pixel-aspect-ratio=1/2147483647", "framerate=2147483647/1"];
    for (caps, scan) in caps.into_iter().flat_map(|caps| [(caps, "progressive"), (caps, "interleaved")]) {
        let rig = Rig::new("preset=low-latency", &caps_of(&picture, &format!("{caps},interlace-mode={scan}")));
        let late = gst::ClockTime::MAX - gst::ClockTime::SECOND;
        for (pts, duration) in [0, 1, 0, 1, 0].map(|at| (late * at, (at == 0).then_some(gst::ClockTime::NSECOND))) {
            let mut buffer = buffer_of(&picture, 0);
            buffer.make_mut().set_pts(pts);
            buffer.make_mut().set_duration(duration);
            rig.push(buffer);
        }
        assert_eq!(rig.finish().len(), if scan == "progressive" { 5 } else { 10 });
        assert_eq!(rig.texts(MessageType::Error), [""; 0]);
    }
}

#[test]
fn sizes_past_the_limit_are_refused_in_negotiation() {
    let rig = Rig::stopped("");
    let accepts = |width, height| {
        let caps = gst_video::VideoCapsBuilder::new()
            .format(VideoFormat::Gray8)
            .width(width)
            .height(height)
            .framerate(1.into());
        rig.src.peer_query_accept_caps(&caps.build())
    };
    assert!(accepts(16_384, 16_384));
    assert!(!accepts(16_385, 16) && !accepts(16, 16_385) && !accepts(i32::MAX, i32::MAX));
}

#[test]
fn cuda_memory_is_preferred_unless_the_cpu_encodes() {
    init();
    let offer: gst::Caps = "video/x-raw,format=NV12; video/x-raw(memory:CUDAMemory),format=NV12".parse().unwrap();
    for (backend, on_gpu) in [("auto", true), ("cuda", true), ("cpu", false)] {
        let answer = Rig::stopped(&format!("backend={backend}")).src.peer_query_caps(Some(&offer));
        assert_eq!(answer.features(0).unwrap().contains("memory:CUDAMemory"), on_gpu, "{answer}");
    }
}

#[test]
fn upstream_is_offered_a_pool_and_video_meta_but_no_crop() {
    let picture = picture("v210", 100, 20, 5);
    let caps = caps_of(&picture, "");
    let (rig, mut query) = (Rig::new("", &caps), gst::query::Allocation::new(Some(&caps), true));
    assert!(rig.src.peer_query(&mut query));
    assert!(query.find_allocation_meta::<VideoMeta>().is_some());
    assert!(query.find_allocation_meta::<gst_video::VideoCropMeta>().is_none());
    assert!(query.allocation_params().all(|(_, params)| params.align() < 32), "libav would not decode into the pool");
    let (pool, size, least, most) = query.allocation_pools().next().unwrap();
    assert_eq!((size as usize, least, most), (info_of(&picture).size(), 2, 0));

    let pool = pool.unwrap();
    pool.set_active(true).unwrap();
    let mut buffer = pool.acquire_buffer(None).unwrap();
    buffer.make_mut().copy_from_slice(0, &bytes_of(&buffer_of(&picture, 0))).unwrap();
    assert!(rig.encode(buffer) == on_cpu(&picture, &Settings::default(), 0.0));
}

#[test]
#[ignore = "takes minutes"]
fn soak_of_the_largest_frames() {
    let cases = [
        ("GRAY8", 16_384, 16_384, "tile-width=512 tile-height=512 memory-budget=16"),
        ("RGBA64_LE", 11_000, 8_000, ""),
    ];
    for (format, width, height, properties) in cases {
        let picture = Picture::new(Format::by_name(format).unwrap(), Size::new(width, height), Content::Sparse, 1);
        init();
        let rig = Rig::new(properties, &caps_of(&picture, ""));
        let coded = rig.encode(buffer_of(&picture, 0));
        let stats = rig.stats();
        assert!(properties.is_empty() || (stats.chunk_count > 1 && stats.effective_memory_mib == 16));
        drop(rig);
        assert!(Decoder::OpenJpeg.decode(&coded, picture.format, picture.size) == picture, "{format}");
    }
}
