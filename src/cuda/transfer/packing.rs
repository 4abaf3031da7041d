//! Copies rows to staging memory, and on the way drops the bits that 16-bit words leave unused.
//!
//! Rows go in groups. All but the last are carriers: each of their words holds its own sample in the low
//! bits, and above that a piece of the last row's sample, lowest piece first. The carriers alternate
//! in chunks of 16 bytes. So three rows of 10 bits cross the link as two, and four of 12 as three.

use std::array::from_fn;

use super::streaming::{Chunk, StreamingWriter};
use crate::codec::Format;
use crate::cuda::driver::HostRows;
use crate::prefetch::prefetch;

const CHUNK_BYTES: usize = size_of::<Chunk>();
const CHUNKS_PER_CACHE_LINE: usize = 4;

#[derive(Clone, Copy)]
pub struct Packing {
    pub depth: u32,
    /// Of every sample in its word.
    pub shift: u32,
}

impl Packing {
    pub fn of(format: &Format) -> Option<Packing> {
        let (depth, shift) = (format.depth, format.components[0].fields[0].shift);
        let mut fields = format.components.iter().flat_map(|component| component.fields);
        let has_whole_words = !format.big_endian && fields.all(|field| field.byte % 2 == 0 && field.shift == shift);
        (has_whole_words && (9..=12).contains(&depth)).then_some(Packing { depth, shift: shift.into() })
    }

    /// The rows that a group is packed into. It has one more.
    pub fn carriers(self) -> usize {
        self.depth.div_ceil(16 - self.depth) as usize
    }

    /// In plain loops, since `array::map` is left as a call for each chunk.
    #[inline(always)]
    fn pack<const ROWS: usize, const CARRIERS: usize>(self, rows: [Chunk; ROWS]) -> [Chunk; CARRIERS] {
        let sample = |word: u16| word >> self.shift & !(u16::MAX << self.depth);
        let mut carriers = [Chunk::default(); CARRIERS];
        for (row, carrier) in carriers.iter_mut().enumerate() {
            let carried_before = row as u32 * (16 - self.depth);
            for (x, word) in carrier.iter_mut().enumerate() {
                *word = sample(rows[row][x]) | sample(rows[CARRIERS][x]) >> carried_before << self.depth;
            }
        }
        carriers
    }
}

/// Fills `staged`, which is aligned to a chunk, with rows of whole chunks.
pub fn stage(rows: HostRows, packing: Option<Packing>, staged: &mut [u8]) {
    match packing {
        None => stage_groups::<1, 1>(rows, staged, |row| row),
        Some(packing) if packing.carriers() == 2 => stage_groups::<3, 2>(rows, staged, |rows| packing.pack(rows)),
        Some(packing) => stage_groups::<4, 3>(rows, staged, |rows| packing.pack(rows)),
    }
}

fn stage_groups<const IN: usize, const OUT: usize>(
    rows: HostRows,
    staged: &mut [u8],
    combine: impl Fn([Chunk; IN]) -> [Chunk; OUT],
) {
    let columns: &mut [[Chunk; OUT]] = bytemuck::cast_slice_mut(staged);
    let (whole_chunks, mut writer) = (rows.row_bytes / CHUNK_BYTES, StreamingWriter);
    for (group, columns) in columns.chunks_exact_mut(rows.row_bytes.div_ceil(CHUNK_BYTES)).enumerate() {
        // The last row stands in for those that the last group lacks.
        let row =
            |index: usize| &rows.bytes[(group * IN + index).min(rows.count - 1) * rows.stride..][..rows.row_bytes];
        let lines: [_; IN] = from_fn(|index| row(index).as_chunks::<CHUNK_BYTES>());
        let (whole, rest) = columns.split_at_mut(whole_chunks);
        for (x, column) in whole.iter_mut().enumerate() {
            // The hardware prefetcher stops at each page.
            if x % CHUNKS_PER_CACHE_LINE == 0 {
                lines.iter().for_each(|(chunks, _)| prefetch(chunks[x].as_ptr().wrapping_add(IN * rows.stride)));
            }
            writer.write(column, combine(from_fn(|index| bytemuck::cast(lines[index].0[x]))));
        }
        if let [column] = rest {
            let padded = |rest: &[u8]| from_fn::<u8, CHUNK_BYTES, _>(|byte| rest.get(byte).copied().unwrap_or(0));
            writer.write(column, combine(lines.map(|(_, rest)| bytemuck::cast(padded(rest)))));
        }
    }
}
