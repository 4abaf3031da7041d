//! The inverse wavelet of one tile-component, as a stream of rows that each level pulls from the one before.

use std::sync::Arc;

use fearless_simd::dispatch;

use super::blocks::BandReader;
use super::extension::Extension;
use super::filter::{InverseFilter, Rounding};
use super::lifting::{Destination, Edges, Lifting, Neighbours};
use super::rows::{MARGIN, Rows};
use super::stripe::Context;
use crate::codec::decode::DecodePlan;
use crate::codec::decode::arithmetic::band_gain;
use crate::codec::geometry::{Band, Orientation, Rect};
use crate::cpu::buffers::{Buffer, BufferPool};
use crate::error::Error;
use crate::metrics::Stage;

pub struct Synthesis {
    /// From the finest on.
    levels: Vec<WaveletLevel>,
    lowest: BandReader,
}

struct WaveletLevel {
    /// HL, LH and HH.
    bands: [BandReader; 3],
    rows: Rows,
    /// What the columns keep from step to step.
    memory: Buffer,
    /// The first of the two band rows that the next step takes. It is even.
    next_row: i64,
    extension: Extension,
    /// The band columns that a step takes.
    columns: usize,
    gain: f32,
    rounding: Option<Rounding>,
}

impl Synthesis {
    pub fn new(memory: &Arc<BufferPool>, levels: u32) -> Result<Synthesis, Error> {
        let band = || BandReader::new(memory);
        let level = |_| {
            let (bands, rows, memory) = ([band()?, band()?, band()?], Rows::new(memory)?, memory.take(0)?);
            Ok(WaveletLevel {
                bands,
                rows,
                memory,
                next_row: 0,
                extension: Extension::default(),
                columns: 0,
                gain: 0.0,
                rounding: None,
            })
        };
        Ok(Synthesis { levels: (0..levels).map(level).collect::<Result<_, Error>>()?, lowest: band()? })
    }

    /// No row above `first_row` will be asked for.
    pub fn start<F: InverseFilter>(
        &mut self,
        context: &Context,
        tile: usize,
        component: usize,
        mut first_row: i64,
    ) -> Result<(), Error> {
        let (plan, area) = (context.plan, context.plan.tiles[tile].components[component]);
        let start_band = |reader: &mut BandReader, band: Band, first_row: i64| {
            reader.start(context, area.band(band), context.order.band(plan, tile, component, band), first_row)
        };
        for (own, level) in self.levels.iter_mut().zip(1..) {
            own.start::<F>(area.reduced(level - 1), first_row)?;
            // The coded LL band has its gain in its step.
            own.gain = if level == plan.levels { 1.0 } else { band_gain(own.rows.area.size(), Orientation::LL) };
            own.rounding = (level == 1 && Self::rounds(plan, component)).then(|| Rounding::new(plan, component));
            first_row = own.next_row;
            for (reader, &orientation) in own.bands.iter_mut().zip(&Orientation::ALL[1..]) {
                start_band(reader, Band { level, orientation }, first_row)?;
            }
        }
        start_band(&mut self.lowest, Band { level: plan.levels, orientation: Orientation::LL }, first_row)
    }

    /// Whether the last level rounds its results to samples of 16 bits, which saves a pass over them.
    pub fn rounds(plan: &DecodePlan, component: usize) -> bool {
        plan.levels > 0 && !(plan.has_colour_transform && component < 3)
    }

    /// The rows, with `y` among them. They are asked for from the top down.
    pub fn rows<F: InverseFilter>(
        &mut self,
        context: &mut Context,
        y: i64,
        destination: Destination,
    ) -> Result<&mut Rows, Error> {
        advance::<F>(&mut self.levels, &mut self.lowest, context, y, destination)
    }
}

/// The output of the first of `levels`, as far as row `y` or to the end.
fn advance<'a, F: InverseFilter>(
    levels: &'a mut [WaveletLevel],
    lowest: &'a mut BandReader,
    context: &mut Context,
    y: i64,
    destination: Destination,
) -> Result<&'a mut Rows, Error> {
    let Some((level, coarser)) = levels.split_first_mut() else {
        BandReader::advance::<F>(std::slice::from_mut(lowest), context, y)?;
        context.clock.profile(Stage::HtEncode);
        return Ok(&mut lowest.rows);
    };
    let area = level.rows.area;
    while !area.is_empty() && 2 * level.next_row - F::STEPS as i64 <= y.min(i64::from(area.y1) - 1) {
        let low = advance::<F>(coarser, lowest, context, level.next_row + 1, None)?;
        BandReader::advance::<F>(&mut level.bands, context, level.next_row + 1)?;
        context.clock.profile(Stage::HtEncode);
        level.step::<F>(context, low, destination);
        context.clock.profile(Stage::Dwt);
    }
    Ok(&mut level.rows)
}

impl WaveletLevel {
    fn start<F: InverseFilter>(&mut self, area: Rect, first_row: i64) -> Result<(), Error> {
        let (steps, x0) = (F::STEPS as i64, i64::from(area.x0));
        self.next_row = ((first_row - steps).max(area.y0.into()) / 2) & !1;
        self.extension = Extension::new::<F>(area);
        let first_column = self.extension.first_column;
        self.columns = ((i64::from(area.x1) + steps + 1) / 2 - first_column) as usize;
        self.memory.reserve(2 * F::STEPS * self.columns.next_multiple_of(MARGIN) * size_of::<u32>())?;
        self.rows.start(area, 4, steps, (x0 - (2 * first_column - steps)) as usize)
    }

    fn step<F: InverseFilter>(&mut self, context: &Context, low: &mut Rows, destination: Destination) {
        let (y, edges) = (self.next_row, self.edges::<F>());
        let [hl, lh, hh] = &mut self.bands;
        let extension = &self.extension;
        let (ll, hl) = (extension.apply::<F>(low, 0, y), extension.apply::<F>(&mut hl.rows, 1, y));
        let (lh, hh) = (extension.apply::<F>(&mut lh.rows, 0, y), extension.apply::<F>(&mut hh.rows, 1, y));
        let lifting = &mut Lifting {
            input: [[ll[0], hl[0]], [lh[0], hh[0]], [ll[1], hl[1]], [lh[1], hh[1]]],
            gain: self.gain,
            count: self.columns,
            memory: self.memory.view_mut(),
            out: self.rows.four_mut(),
            rounding: self.rounding,
            destination,
        };
        match edges {
            None => dispatch!(context.level, simd => lifting.run::<_, F>(simd, Edges::NONE)),
            Some(edges) => dispatch!(context.level, simd => lifting.run::<_, F>(simd, edges)),
        }
        self.next_row += 2;
    }

    /// `None` if the next step meets no end of a line.
    fn edges<F: InverseFilter>(&self) -> Option<Edges> {
        let (area, mut edges) = (self.rows.area, Edges::NONE);
        let (first, last) = (i64::from(area.y0), i64::from(area.y1) - 1);
        if area.width() == 1 {
            edges.across = Neighbours::None;
        } else if first + F::STEPS as i64 <= 2 * self.next_row && 2 * self.next_row + 2 < last {
            return None;
        }
        for (pair, steps) in (self.next_row..).zip(&mut edges.down) {
            for (step, neighbours) in (0..).zip(&mut steps[..F::STEPS]) {
                *neighbours = match (2 * pair - step == first, 2 * pair - step == last) {
                    (false, false) => Neighbours::Both,
                    (false, true) => Neighbours::Before,
                    (true, false) => Neighbours::After,
                    (true, true) => Neighbours::None,
                };
            }
        }
        Some(edges)
    }
}
