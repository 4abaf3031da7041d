//! A file of over 4 GiB, and pictures that pass through with no copy.

use std::os::unix::fs::FileExt;

use gst::prelude::*;

use crate::feed::{SMALL, Scratch, bytes, encoded, feeding, play};
use crate::files::{assert_silent, mux};
use crate::rig::{FRAME, Line};
use crate::seeking::Player;

fn address(buffer: &gst::BufferRef) -> usize {
    buffer.map_readable().unwrap().as_ptr().addr()
}

/// The frame with 20 MiB of zeros before its EOC, in its only tile-part.
fn inflated(frame: &gst::Sample) -> gst::Buffer {
    let mut codestream = bytes(frame);
    let tile_part = memchr::memmem::find(&codestream, &[0xFF, 0x90, 0, 10]).unwrap();
    codestream.splice(codestream.len() - 2..codestream.len() - 2, vec![0; 20 << 20]);
    let length = (codestream.len() - 2 - tile_part) as u32;
    codestream[tile_part + 6..tile_part + 10].copy_from_slice(&length.to_be_bytes());
    gst::Buffer::from_slice(codestream)
}

#[test]
fn a_frame_behind_4_gib_is_found() {
    let (frames, file) = (encoded(1, SMALL), Scratch::new("large.mxf"));
    let (large, small, caps) =
        (inflated(&frames[0]), gst::Buffer::from_slice(bytes(&frames[0])), frames[0].caps_owned().unwrap());
    let sample = |index| {
        gst::Sample::builder().buffer(if (1..260).contains(&index) { &large } else { &small }).caps(&caps).build()
    };
    let line = feeding("htj2kmxfmux name=mux ! fakesink name=sink", &[&Vec::from_iter((0..262).map(sample))]);

    // The large frames' zeros become holes. They are known by their address, so a copy would fail the test.
    let (disk, large_at) = (std::fs::File::create(&file.path).unwrap(), address(&large));
    let offset = std::sync::Mutex::new(0);
    line.named("sink").static_pad("sink").unwrap().add_probe(gst::PadProbeType::BUFFER_LIST, move |_, probe| {
        let mut offset = offset.lock().unwrap();
        for buffer in probe.buffer_list().unwrap().iter() {
            let length = if address(buffer) == large_at { 1000 } else { buffer.size() };
            assert!(length < 1 << 20);
            disk.write_all_at(&buffer.map_readable().unwrap()[..length], *offset).unwrap();
            *offset += buffer.size() as u64;
        }
        gst::PadProbeReturn::Ok
    });
    assert_silent(&play(line));
    assert!(std::fs::metadata(&file.path).unwrap().len() > 1 << 32);

    let player = Player::new(&file.path, &["video"]);
    assert_eq!(player.0.0.query_duration(), Some(FRAME * 262));
    player.seek(gst::SeekFlags::ACCURATE, FRAME * 260);
    let found = player.first("video");
    assert_eq!((bytes(&found), crate::files::pts(&found)), (bytes(&frames[0]), FRAME * 260));
}

#[test]
fn the_demuxer_gives_upstreams_own_memory() {
    let file = mux(&[&encoded(3, SMALL)]);
    let line = Line::new(&format!(
        "filesrc location={} name=source ! htj2kmxfdemux ! fakesink name=sink",
        file.path.display()
    ));
    let (sender, pulled) = crossbeam_channel::unbounded();
    let after_pull = gst::PadProbeType::PULL | gst::PadProbeType::BUFFER;
    line.named("source").static_pad("src").unwrap().add_probe(after_pull, move |_, probe| {
        sender.send(probe.buffer().unwrap().clone()).ok();
        gst::PadProbeReturn::Ok
    });
    let (sender, pushed) = crossbeam_channel::unbounded();
    line.named("sink").static_pad("sink").unwrap().add_probe(gst::PadProbeType::BUFFER, move |_, probe| {
        sender.send(probe.buffer().unwrap().clone()).ok();
        gst::PadProbeReturn::Ok
    });
    line.play();
    let pulled = Vec::from_iter(pulled.try_iter());
    let is_shared = |frame: &gst::Buffer| pulled.iter().any(|buffer| address(buffer) == address(frame));
    assert_eq!(pushed.try_iter().filter(is_shared).count(), 3);
}
