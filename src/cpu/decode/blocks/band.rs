//! A sub-band as a stream of rows: the blocks of a row of blocks are decoded side by side, two rows at a time.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::magsgn::{self, Cursor, LANES, Row, STREAM_MARGIN};
use super::unstuff::{FILL_BYTES, OUTPUT_MARGIN, Stream};
use crate::codec::geometry::Rect;
use crate::cpu::buffers::{Buffer, BufferPool};
use crate::cpu::decode::filter::{Dequantiser, InverseFilter};
use crate::cpu::decode::rows::Rows;
use crate::cpu::decode::stripe::Context;
use crate::cpu::simd::store;
use crate::error::Error;

enum Span {
    Coded {
        block: usize,
        cursor: Cursor,
    },
    /// The indices of columns whose blocks are absent or faulty.
    Zeros(Range<usize>),
}

pub struct BandReader {
    pub rows: Rows,
    /// The blocks that are not yet begun, in `BlockOrder::by_position`.
    blocks: Range<usize>,
    /// The rows that are left of the row of blocks.
    remaining: Range<u32>,
    /// From left to right.
    spans: Vec<Span>,
    streams: Buffer,
    above: Buffer,
}

impl BandReader {
    pub fn new(memory: &Arc<BufferPool>) -> Result<BandReader, Error> {
        let (rows, streams, above) = (Rows::new(memory)?, memory.take(0)?, memory.take(0)?);
        Ok(BandReader { rows, blocks: 0..0, remaining: 0..0, spans: Vec::new(), streams, above })
    }

    /// No row above `first_row` will be asked for.
    pub fn start(&mut self, context: &Context, area: Rect, blocks: Range<usize>, first_row: i64) -> Result<(), Error> {
        let own = &context.order.by_position[blocks.clone()];
        let area_of = |&index: &u32| context.plan.blocks[index as usize].area;
        self.blocks = blocks.start + own.partition_point(|index| i64::from(area_of(index).y1) <= first_row)..blocks.end;
        self.remaining = 0..0;
        // Readers take an even row and the next, so two rows are enough unless a quad starts at an odd one.
        let is_aligned = own.first().map(area_of).is_none_or(|first| first.y0 % 2 == 0 && first.height() > 1);
        self.rows.start(area, if is_aligned { 2 } else { 4 }, 0, 0)
    }

    /// Decodes as far as row `y`, or to the end.
    pub fn advance<F: InverseFilter>(&mut self, context: &mut Context, y: i64) -> Result<(), Error> {
        while i64::from(self.remaining.start) <= y && !(self.remaining.is_empty() && self.blocks.is_empty()) {
            if self.remaining.is_empty() {
                self.begin_blocks(context)?;
                continue;
            }
            dispatch!(context.level, simd => self.decode_row::<_, F>(simd, context));
            self.remaining.start += self.remaining.len().min(2) as u32;
        }
        Ok(())
    }

    fn begin_blocks(&mut self, context: &mut Context) -> Result<(), Error> {
        let Context { plan, picture, .. } = *context;
        let waiting = &context.order.by_position[self.blocks.clone()];
        let first = plan.blocks[waiting[0] as usize].area;
        let row =
            waiting.iter().map(|&index| index as usize).take_while(|&index| plan.blocks[index].area.y0 == first.y0);
        let stream_bytes: usize =
            row.clone().map(|index| picture.records[index].magsgn_bytes as usize + FILL_BYTES).sum();
        self.streams.reserve(stream_bytes + OUTPUT_MARGIN + STREAM_MARGIN)?;
        self.spans.clear();
        let (mut stream, mut above) = (0, 0);
        for index in row {
            let (area, coded, records) =
                (plan.blocks[index].area, &picture.coded.blocks[index], &picture.records[index]);
            let (x, width) = (self.rows.index_of(area.x0.into()), area.width() as usize);
            self.blocks.start += 1;
            if coded.passes == 0 || picture.is_zeroed[index] {
                match self.spans.last_mut() {
                    Some(Span::Zeros(columns)) => columns.end += width,
                    _ => self.spans.push(Span::Zeros(x..x + width)),
                }
                continue;
            }
            let bytes = &picture.coded.bytes[coded.offset as usize..][..records.magsgn_bytes.into()];
            let bits =
                context.unstuffer.run(context.level, Stream::MagSgn, bytes, &mut self.streams.as_mut()[stream..]);
            let cursor = Cursor {
                x,
                quads: width.div_ceil(2),
                record: records.start,
                record_stride: records.stride.into(),
                refinement_offset: records.refinement_offset.into(),
                bit: 8 * stream,
                last_bit: 8 * stream + bits + 8,
                above,
                max_bound: coded.max_exponent.into(),
                passes: coded.passes,
                dequantiser: Dequantiser::new(coded.lowest_plane - u8::from(coded.passes > 1), coded.step),
            };
            (stream, above) = (stream + bytes.len() + FILL_BYTES, above + magsgn::above_words(cursor.quads));
            self.spans.push(Span::Coded { block: index, cursor });
        }
        self.above.reserve(above * size_of::<u32>())?;
        self.above.view_mut()[..above].fill(0u32);
        self.remaining = first.y0..first.y1;
        Ok(())
    }

    #[inline(always)]
    fn decode_row<S: Simd, F: InverseFilter>(&mut self, simd: S, context: &Context) {
        let (picture, out) = (context.picture, self.rows.pair_mut(self.remaining.start.into()));
        let mut row = Row { records: picture.words, streams: self.streams.view(), above: self.above.view_mut(), out };
        for span in &mut self.spans {
            match span {
                Span::Zeros(columns) => {
                    for out in &mut row.out {
                        for at in columns.clone().step_by(LANES) {
                            store(fearless_simd::u32x16::splat(simd, 0), out, at);
                        }
                    }
                }
                Span::Coded { block, cursor } => {
                    let is_sound = match cursor.passes {
                        1 => row.decode::<S, F, false>(simd, cursor),
                        _ => row.decode::<S, F, true>(simd, cursor),
                    };
                    if !is_sound {
                        picture.records[*block].is_faulty.store(true, Ordering::Relaxed);
                    }
                }
            }
        }
    }
}
