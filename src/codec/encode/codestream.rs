//! Assembles a codestream around a back end's packets, usually without copying them.

use std::ops::Range;
use std::sync::Arc;

use super::error_sample::ErrorSums;
use super::headers::{self, TilePartHeader};
use super::plan::EncodePlan;
use super::steps::Steps;
use crate::codec::syntax::markers::EOC;
use crate::codec::syntax::{TILE_PART_HEADER_BYTES, TilePartId};

/// What [`Codestream::boxed`] adds.
pub const BOX_HEADER_BYTES: usize = 8;

/// Memory that a back end hands over, such as a pooled pinned chunk.
pub trait Storage: AsRef<[u8]> + AsMut<[u8]> + Send + 'static {}

impl<T: AsRef<[u8]> + AsMut<[u8]> + Send + 'static> Storage for T {}

/// The packets of a run of tiles, with room left for the markers.
///
/// `storage` holds [`Body::headroom`] free bytes, then the packets, with [`TILE_PART_HEADER_BYTES`]
/// free bytes before each that starts a tile-part, then at least [`Body::TAILROOM`] free bytes.
pub struct Body {
    pub storage: Box<dyn Storage>,
    pub packet_lengths: Vec<u32>,
    /// What the packets were quantised with.
    pub steps: Arc<Steps>,
    /// For each of the plan's bands. All 0 if lossless.
    pub errors: Vec<ErrorSums>,
    /// The coefficients at those of the plan's thumbnail points that lie in these tiles.
    pub thumbnail: Vec<i32>,
}

impl Body {
    pub const TAILROOM: usize = EOC.len();

    pub fn headroom(plan: &EncodePlan) -> usize {
        (BOX_HEADER_BYTES + headers::max_leading_bytes(plan)).next_multiple_of(256)
    }
}

/// The bytes from SOC to EOC.
pub struct Codestream {
    storage: Box<dyn Storage>,
    range: Range<usize>,
}

/// Where a tile-part's packets lie.
struct PacketRange {
    body: usize,
    bytes: Range<usize>,
}

impl Codestream {
    /// `bodies` cover the plan's tiles, in order.
    pub fn assemble(plan: &EncodePlan, mut bodies: Vec<Body>) -> Codestream {
        let (headers, ranges) = tile_parts(plan, bodies.iter().map(|body| &body.packet_lengths[..]));
        let mut leading = Vec::with_capacity(Body::headroom(plan));
        headers::write_main_header(&mut leading, plan, &bodies[0].steps, &headers);

        let fits_the_gaps = headers[1..].iter().all(|header| header.bytes.len() == TILE_PART_HEADER_BYTES);
        if bodies.len() == 1 && fits_the_gaps {
            let mut storage = bodies.swap_remove(0).storage;
            let bytes = (*storage).as_mut();
            let mut write_before = |end: usize, what: &[u8]| bytes[end - what.len()..end].copy_from_slice(what);
            for (header, range) in headers.iter().zip(&ranges) {
                write_before(range.bytes.start, &header.bytes);
            }
            let first_tile_part = ranges[0].bytes.start - headers[0].bytes.len();
            let end = ranges[ranges.len() - 1].bytes.end + EOC.len();
            write_before(first_tile_part, &leading);
            write_before(end, &EOC);
            return Codestream { storage, range: first_tile_part - leading.len()..end };
        }

        let mut pieces: Vec<&[u8]> = vec![&[0; BOX_HEADER_BYTES], &leading];
        for (header, range) in headers.iter().zip(ranges) {
            pieces.extend([&header.bytes, &(*bodies[range.body].storage).as_ref()[range.bytes]]);
        }
        pieces.push(&EOC);
        let joined = pieces.concat();
        Codestream { range: BOX_HEADER_BYTES..joined.len(), storage: Box::new(joined) }
    }

    /// The size that a whole picture's packets will have once assembled.
    pub fn size(plan: &EncodePlan, steps: &Steps, packet_lengths: &[u32]) -> usize {
        let (headers, mut leading) = (tile_parts(plan, [packet_lengths]).0, Vec::new());
        headers::write_main_header(&mut leading, plan, steps, &headers);
        leading.len() + headers.iter().map(|header| header.length as usize).sum::<usize>() + EOC.len()
    }

    /// The same codestream in a `jp2c` box. Call it once: there is room for one.
    pub fn boxed(mut self) -> Codestream {
        self.range.start -= BOX_HEADER_BYTES;
        let length = self.range.len() as u32;
        self.as_mut()[..4].copy_from_slice(&length.to_be_bytes());
        self.as_mut()[4..BOX_HEADER_BYTES].copy_from_slice(b"jp2c");
        self
    }
}

impl AsRef<[u8]> for Codestream {
    fn as_ref(&self) -> &[u8] {
        &(*self.storage).as_ref()[self.range.clone()]
    }
}

impl AsMut<[u8]> for Codestream {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut (*self.storage).as_mut()[self.range.clone()]
    }
}

/// `bodies` gives the packet lengths of each.
fn tile_parts<'a>(
    plan: &EncodePlan,
    bodies: impl IntoIterator<Item = &'a [u32]>,
) -> (Vec<TilePartHeader>, Vec<PacketRange>) {
    let (mut headers, mut ranges) = (Vec::new(), Vec::new());
    let mut tiles = plan.tiles.iter().zip(0..=u16::MAX);
    for (body, mut lengths) in bodies.into_iter().enumerate() {
        let mut end = Body::headroom(plan);
        while !lengths.is_empty() {
            let (tile, tile_index) = tiles.next().expect("a body holds whole tiles of its plan");
            let parts = plan.packets[tile.packets.clone()].chunk_by(|_, next| !next.starts_tile_part);
            let count = parts.clone().count() as u8;
            for (packets, index) in parts.zip(0..) {
                let own = lengths.split_off(..packets.len()).expect("a body holds whole tiles of its plan");
                let start = end + TILE_PART_HEADER_BYTES;
                end = start + own.iter().map(|&length| length as usize).sum::<usize>();
                headers.push(TilePartHeader::new(plan, TilePartId { tile: tile_index, index, count }, own));
                ranges.push(PacketRange { body, bytes: start..end });
            }
        }
    }
    (headers, ranges)
}
