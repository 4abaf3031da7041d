//! The encoder's output for a spread of formats and settings, pinned by its hash.
//!
//! Redundant encoders of different versions must agree, so a change of these bytes is a change for users. Where one
//! is intended, copy the lines that the failure prints into `hashes.txt`, and say so in the changelog.

use gst::glib::{Checksum, ChecksumType};
use gst_video::{VideoBufferFlags, VideoFormat, VideoInfo};

const FRAMES: u32 = 2;
const FRAME_DURATION: gst::ClockTime = gst::ClockTime::from_mseconds(40);

/// A 16-bit sample of a picture with gradients, edges, a flat area and grain.
fn sample(x: u32, y: u32, seed: u32) -> u32 {
    let grain = (x ^ y << 12 ^ seed << 24).wrapping_mul(0x9E37_79B1).rotate_left(15).wrapping_mul(0x85EB_CA6B) >> 16;
    let gradient = ((x * (90 + 20 * seed) + y * 140) % 60_000).abs_diff(30_000);
    match (x / 53 + y / 37 + seed) % 4 {
        0 => 0x9000,
        1 => gradient + grain / 64,
        2 => gradient + 20_000 + grain / 8,
        _ => gradient + 30_000 * ((x / 3 + y / 5) % 2),
    }
}

fn frame(info: &VideoInfo, index: u32) -> gst::Buffer {
    let (format, mut bytes) = (info.format_info(), vec![0; info.size()]);
    if format.format() == VideoFormat::V210 {
        for (y, row) in (0..).zip(bytes.chunks_mut(info.stride()[0] as usize)) {
            for (x, word) in (0..).zip(row.chunks_mut(4)) {
                let fields = (0..3).map(|field| sample(3 * x + field, y, index) >> 6 << (10 * field));
                word.copy_from_slice(&fields.sum::<u32>().to_le_bytes());
            }
        }
    } else {
        for component in 0..info.n_components() as u8 {
            let (depth, shift) = (info.comp_depth(component), format.shift()[usize::from(component)]);
            let word_bytes = depth.div_ceil(8) as usize;
            for y in 0..format.scale_height(component, info.field_height()) {
                let row = info.comp_offset(component) + y as usize * info.comp_stride(component) as usize;
                for x in 0..info.comp_width(component) {
                    let word = sample(x, y, index + u32::from(component)) >> (16 - depth) << shift;
                    let at = row + x as usize * info.comp_pstride(component) as usize;
                    bytes[at..at + word_bytes].copy_from_slice(&word.to_le_bytes()[..word_bytes]);
                }
            }
        }
    }
    let mut buffer = gst::Buffer::from_mut_slice(bytes);
    buffer.make_mut().set_pts(FRAME_DURATION * u64::from(index));
    buffer.make_mut().set_duration(FRAME_DURATION);
    if info.is_interlaced() {
        let flags = VideoBufferFlags::INTERLACED | VideoBufferFlags::TFF;
        buffer.make_mut().set_flags(gst::BufferFlags::from_bits_retain(flags.bits()));
    }
    buffer
}

fn hash_of_output(input: &str, properties: &str, output: &str) -> String {
    let caps: gst::Caps = format!("video/x-raw,framerate=25/1,{input}").parse().unwrap();
    let info = VideoInfo::from_caps(&caps).unwrap();
    let encoder = gst::parse::launch(&format!("htj2kenc {properties}")).unwrap();
    let mut harness = gst_check::Harness::with_element(&encoder, Some("sink"), Some("src"));
    harness.set_sink_caps_str(output);
    harness.set_src_caps(caps);
    for index in 0..FRAMES {
        harness.push(frame(&info, index)).unwrap();
    }
    // The encoder pushes every frame before it passes EOS on.
    harness.push_event(gst::event::Eos::new());

    let (mut checksum, mut buffers) = (Checksum::new(ChecksumType::Sha256).unwrap(), 0);
    while let Some(buffer) = harness.try_pull() {
        checksum.update(&buffer.map_readable().unwrap());
        buffers += 1;
    }
    assert!(buffers >= FRAMES, "{input} {properties}: {buffers} buffers");
    checksum.string().unwrap()[..16].into()
}

fn check(backend: &str) {
    gst::init().unwrap();
    gsthtj2k::plugin_register_static().unwrap();
    let cases = include_str!("hashes.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let changed = cases.filter_map(|line| {
        let columns: Vec<_> = line.split('|').map(str::trim).collect();
        let [pinned, output, input, properties] = columns[..] else { panic!("not four columns: {line}") };
        let hash = hash_of_output(input, &format!("backend={backend} {properties}"), output);
        (hash != pinned).then(|| line.replacen(pinned, &hash, 1))
    });
    let changed: Vec<_> = changed.collect();
    assert!(changed.is_empty(), "the output has changed:\n{}", changed.join("\n"));
}

#[test]
fn cpu_output_is_unchanged() {
    check("cpu");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_output_is_unchanged() {
    // Without a channel that stays open, each case would create a context and load the kernels.
    let _open = gsthtj2k::cuda::CudaBackend::new(gsthtj2k::cuda::Gpu::open(0).unwrap(), 0);
    check("cuda");
}
