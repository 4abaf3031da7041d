//! A sub-band as a stream of rows: the blocks of a row of blocks are decoded side by side, two rows at a time.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytemuck::{Zeroable, cast_slice};
use fearless_simd::{Simd, dispatch};

use super::magsgn::{BlockStream, LANES, Located, PREFETCH_ROWS, Row, STREAM_MARGIN, Significant, Strip};
use super::unstuff::{FILL_BYTES, OUTPUT_MARGIN, Stream, Unstuffer};
use crate::codec::geometry::Rect;
use crate::cpu::buffers::{Buffer, BufferPool};
use crate::cpu::decode::filter::{Dequantiser, InverseFilter};
use crate::cpu::decode::rows::Rows;
use crate::cpu::decode::stripe::{Context, ScannedPicture};
use crate::cpu::simd::vector_bytes;
use crate::error::Error;
use crate::prefetch::prefetch_all;

const MAX_BANDS: usize = 3;
/// Narrow bands go through each pass together, so that their latencies overlap. Wide ones would overflow the cache.
const MAX_STRIPS_TOGETHER: usize = 48;

/// The working memory that all bands of a stripe use in turn.
#[derive(Default)]
pub struct BandScratch {
    unstuffer: Unstuffer,
    located: Vec<Located>,
}

pub struct BandReader {
    pub rows: Rows,
    /// The blocks that are not yet begun, in `BlockOrder::by_position`.
    waiting: Range<usize>,
    /// The rows that are left of the row of blocks.
    remaining: Range<u32>,
    blocks: Vec<BlockStream>,
    strips: Vec<Strip>,
    significant: Vec<Significant>,
    /// The rows of quads that are done of the row of blocks.
    quad_rows: usize,
    streams: Buffer,
    /// Two arrays of `above_words`.
    above: Buffer,
    above_words: usize,
}

impl BandReader {
    pub fn new(memory: &Arc<BufferPool>) -> Result<BandReader, Error> {
        let (rows, streams, above) = (Rows::new(memory)?, memory.take(0)?, memory.take(0)?);
        let (waiting, remaining, blocks, strips, significant) = Default::default();
        Ok(BandReader {
            rows,
            waiting,
            remaining,
            blocks,
            strips,
            significant,
            quad_rows: 0,
            streams,
            above,
            above_words: 0,
        })
    }

    /// No row above `first_row` will be asked for.
    pub fn start(&mut self, context: &Context, area: Rect, blocks: Range<usize>, first_row: i64) -> Result<(), Error> {
        let own = &context.order.by_position[blocks.clone()];
        let area_of = |&index: &u32| context.plan.blocks[index as usize].area;
        self.waiting =
            blocks.start + own.partition_point(|index| i64::from(area_of(index).y1) <= first_row)..blocks.end;
        self.remaining = 0..0;
        // Readers take an even row and the next, so two rows are enough unless a quad starts at an odd one.
        let is_aligned = own.first().map(area_of).is_none_or(|first| first.y0 % 2 == 0 && first.height() > 1);
        self.rows.start(area, if is_aligned { 2 } else { 4 }, 0, 0)
    }

    /// Decodes up to three bands as far as row `y`, or to their ends.
    pub fn advance<F: InverseFilter>(bands: &mut [BandReader], context: &mut Context, y: i64) -> Result<(), Error> {
        loop {
            let mut strips = 0;
            for band in &mut *bands {
                while band.remaining.is_empty() && !band.waiting.is_empty() && i64::from(band.remaining.start) <= y {
                    band.begin_blocks(context)?;
                }
                strips += if band.is_due(y) { band.strips.len() } else { 0 };
            }
            if strips == 0 {
                return Ok(());
            }
            let located = &mut context.scratch.located;
            located.resize(located.len().max(strips), Located::zeroed());
            for bands in bands.chunks_mut(if strips <= MAX_STRIPS_TOGETHER { MAX_BANDS } else { 1 }) {
                dispatch!(context.level, simd => decode_rows::<_, F>(simd, bands, context.picture, located, y));
            }
        }
    }

    #[inline(always)]
    fn is_due(&self, y: i64) -> bool {
        !self.remaining.is_empty() && i64::from(self.remaining.start) <= y
    }

    fn begin_blocks(&mut self, context: &mut Context) -> Result<(), Error> {
        let Context { level, plan, picture, .. } = *context;
        let waiting = context.order.by_position[self.waiting.clone()].iter().map(|&index| index as usize);
        let first = plan.blocks[context.order.by_position[self.waiting.start] as usize].area;
        let row = waiting.take_while(|&index| plan.blocks[index].area.y0 == first.y0);
        let stream_bytes = row.clone().map(|index| usize::from(picture.records[index].magsgn_bytes) + FILL_BYTES);
        self.streams.reserve(stream_bytes.sum::<usize>() + OUTPUT_MARGIN + STREAM_MARGIN)?;
        self.blocks.clear();
        self.strips.clear();
        let lanes = vector_bytes(level) / size_of::<u32>();
        let (mut stream, mut above) = (0, LANES);
        let magsgn = |index: usize| {
            &picture.coded.bytes[picture.coded.blocks[index].offset as usize..]
                [..picture.records[index].magsgn_bytes.into()]
        };
        let mut ahead = row.clone().skip(1);
        for index in row {
            ahead.next().map(magsgn).into_iter().for_each(prefetch_all);
            let (area, coded, records) =
                (plan.blocks[index].area, &picture.coded.blocks[index], &picture.records[index]);
            let (x, quads) = (self.rows.index_of(area.x0.into()), area.width().div_ceil(2) as usize);
            let columns = (0..quads).step_by(lanes).map(|quad| (quad, (x + 2 * quad) as u32));
            self.waiting.start += 1;
            if coded.passes == 0 || picture.is_zeroed[index] {
                self.strips.extend(columns.map(|(_, x)| Strip { x, ..Strip::default() }));
                continue;
            }
            let is_refined = coded.passes > 1;
            self.strips.extend(columns.map(|(quad, x)| Strip {
                record: records.start + quad,
                record_stride: records.stride,
                refinement_offset: if is_refined { records.refinement_offset } else { 0 },
                quads: lanes.min(quads - quad) as u8,
                max_bound: coded.max_exponent,
                has_magref: coded.passes == 3,
                block: self.blocks.len() as u32,
                x,
                above: (above + quad) as u32,
                dequantiser: Dequantiser::new(coded.lowest_plane - u8::from(is_refined), coded.step),
            }));
            let first_rows = records.start..records.start + PREFETCH_ROWS * usize::from(records.stride);
            prefetch_all(cast_slice(picture.words.get(first_rows).unwrap_or_default()));
            let bytes = magsgn(index);
            let bits =
                context.scratch.unstuffer.run(level, Stream::MagSgn, bytes, &mut self.streams.as_mut()[stream..]);
            self.blocks.push(BlockStream {
                index,
                bit: 8 * stream,
                too_far: 8 * stream + bits + 9,
                exceeds_bound: false,
            });
            (stream, above) = (stream + bytes.len() + FILL_BYTES, above + quads.next_multiple_of(lanes) + lanes);
        }
        // The output still holds rows of the blocks above.
        self.significant.clear();
        self.significant.resize(self.strips.len().div_ceil(64), [u64::MAX; 3]);
        self.above.reserve(2 * above * size_of::<u32>())?;
        self.above.view_mut()[..2 * above].fill(0u32);
        (self.above_words, self.remaining, self.quad_rows) = (above, first.y0..first.y1, 0);
        Ok(())
    }

    #[inline(always)]
    fn row<'a>(&'a mut self, picture: &'a ScannedPicture) -> Row<'a> {
        Row {
            records: picture.words,
            streams: self.streams.view(),
            blocks: &mut self.blocks,
            index: self.quad_rows,
            strips: &self.strips,
            significant: &mut self.significant,
            above: self.above.view_mut().split_at_mut(self.above_words).into(),
            out: self.rows.pair_mut(self.remaining.start.into()),
        }
    }

    #[inline(always)]
    fn end_row(&mut self, picture: &ScannedPicture) {
        self.quad_rows += 1;
        self.remaining.start += self.remaining.len().min(2) as u32;
        // Some stripe decodes all of a block's rows, so its faults show by the last.
        let finished = if self.remaining.is_empty() { &self.blocks[..] } else { &[] };
        for block in finished.iter().filter(|block| block.exceeds_bound || block.bit == block.too_far) {
            picture.records[block.index].is_faulty.store(true, Ordering::Relaxed);
        }
    }
}

/// The next row of quads of each band that has not reached row `y`.
#[inline(always)]
fn decode_rows<S: Simd, F: InverseFilter>(
    simd: S,
    bands: &mut [BandReader],
    picture: &ScannedPicture,
    located: &mut [Located],
    y: i64,
) {
    for band in bands.iter_mut().filter(|band| band.is_due(y)) {
        band.row(picture).find_significant(simd);
    }
    let (mut counts, mut first) = ([0; MAX_BANDS], 0);
    for (band, count) in bands.iter_mut().zip(&mut counts).filter(|(band, _)| band.is_due(y)) {
        *count = band.row(picture).locate(simd, &mut located[first..]);
        first += *count;
    }
    let mut located = &*located;
    for (band, count) in bands.iter_mut().zip(counts).filter(|(band, _)| band.is_due(y)) {
        let mut row = band.row(picture);
        row.clear(simd);
        row.read::<S, F>(simd, located.split_off(..count).unwrap_or_default());
        band.end_row(picture);
    }
}
