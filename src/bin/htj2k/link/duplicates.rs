//! With two paths, drops the second copy of each packet before it reaches `rtpbin`.
//!
//! `rtpbin` drops duplicates itself only once it knows the packet rate. In a sender's first frames it takes them for a
//! break in the sequence, and discards the packets that it holds.

use std::sync::Mutex;

use gst::prelude::*;
use gst::{PadProbeReturn, PadProbeType};

pub fn drop_at(pad: &gst::Pad) {
    // For each sequence number, the timestamp and the SSRC that it last came with.
    let seen = Mutex::new(vec![None; 1 << u16::BITS]);
    pad.add_probe(PadProbeType::BUFFER, move |_, info| {
        let mut header = [0; 12];
        if info.buffer().is_none_or(|packet| packet.copy_to_slice(0, &mut header).is_err()) {
            return PadProbeReturn::Ok;
        }
        let [_, _, high, low, rest @ ..] = header;
        let last = seen.lock().expect("no probe panics")[usize::from(u16::from_be_bytes([high, low]))].replace(rest);
        if last == Some(rest) { PadProbeReturn::Handled } else { PadProbeReturn::Ok }
    });
}
