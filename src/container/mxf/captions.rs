//! CEA-708 caption distribution packets as ancillary data (SMPTE ST 436-1 and ST 334-1).

use bytes::{Buf, BufMut};

use super::klv;

/// A packet's count of bytes is itself one byte.
pub const MAX_PACKET_BYTES: usize = 255;
/// DID and SDID.
const CAPTION_IDS: [u8; 2] = [0x61, 0x01];
const LINE: u16 = 9;
const INTERLACED_VANC: u8 = 1;
const PROGRESSIVE_VANC: u8 = 4;
/// The first of the three codings with 8 bits a sample.
const LUMA_8_BITS: u8 = 4;

/// The data element of one edit unit.
pub fn write(packets: &[Vec<u8>], is_interlaced: bool) -> Vec<u8> {
    let mut element = Vec::new();
    element.put_u16(packets.len() as u16);
    for packet in packets {
        let mut payload = [&CAPTION_IDS[..], &[packet.len() as u8], packet].concat();
        element.put_u16(LINE);
        element.extend([if is_interlaced { INTERLACED_VANC } else { PROGRESSIVE_VANC }, LUMA_8_BITS]);
        element.put_u16(payload.len() as u16);
        payload.resize(payload.len().next_multiple_of(4), 0);
        element.extend(klv::batch(1, &payload));
    }
    element
}

/// The captions of a data element, up to its first damaged packet. Other ancillary data is left out.
pub fn parse(mut element: &[u8]) -> Vec<Vec<u8>> {
    let count = element.try_get_u16().unwrap_or(0);
    let packets = (0..count).map_while(|_| {
        let head = element.split_off(..14)?;
        Some((head[3], element.split_off(..klv::number(&head[6..10])? as usize)?))
    });
    let caption = |(coding, payload): (u8, &[u8])| {
        let (&length, data) = payload.strip_prefix(&CAPTION_IDS)?.split_first()?;
        let is_8_bits = (LUMA_8_BITS..LUMA_8_BITS + 3).contains(&coding);
        data.get(..length.into()).filter(|data| is_8_bits && !data.is_empty()).map(Vec::from)
    };
    packets.filter_map(caption).collect()
}
