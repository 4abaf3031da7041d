//! A tile's precincts, and the order of their packets.

use std::ops::ControlFlow;

use super::coding_style::{CodingStyle, ComponentStyle, Progression, ProgressionChange};
use super::image::Image;
use crate::codec::geometry::{Band, Rect, Size};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Precinct {
    pub component: usize,
    pub resolution: u32,
    /// The cell in its resolution's grid.
    pub x: u32,
    pub y: u32,
    /// Counts the component's precincts in the tile, from the lowest resolution up, in raster order.
    pub number: u32,
    /// Its top left corner on the reference grid, within the tile.
    corner: (u32, u32),
}

impl Precinct {
    fn sort_key(&self, progression: Progression) -> [u32; 4] {
        let (r, c, (x, y)) = (self.resolution, self.component as u32, self.corner);
        match progression {
            Progression::Lrcp | Progression::Rlcp => [r, c, y, x],
            Progression::Rpcl => [r, y, x, c],
            Progression::Pcrl => [y, x, c, r],
            Progression::Cprl => [c, y, x, r],
        }
    }
}

/// All that decides a tile's precincts and code-blocks.
#[derive(Clone, Copy)]
pub struct TileGeometry<'a> {
    pub image: &'a Image,
    pub coding: &'a CodingStyle,
    /// On the reference grid.
    pub area: Rect,
}

/// One resolution of one tile-component.
struct Resolution<'a> {
    component: usize,
    index: u32,
    subsampling: Size,
    style: &'a ComponentStyle,
    /// The tile-component, in its own samples.
    samples: Rect,
}

impl Resolution<'_> {
    /// The levels between this resolution and the full one.
    fn reduction(&self) -> u32 {
        self.style.levels() - self.index
    }

    fn precinct_cells(&self) -> Rect {
        self.samples.reduced(self.reduction()).cells(self.style.precincts[self.index as usize])
    }
}

impl<'a> TileGeometry<'a> {
    /// Worked out without listing them, so that limits can be checked first.
    pub fn precinct_count(&self) -> usize {
        self.resolutions().map(|resolution| resolution.precinct_cells().size().area()).fold(0, usize::saturating_add)
    }

    /// Worked out without listing them, so that limits can be checked first.
    pub fn block_count(&self) -> usize {
        let counts = self.resolutions().flat_map(|Resolution { index, style, samples, .. }| {
            let count = move |band| samples.band(band).cells(style.block_at(index)).size().area();
            Band::of_resolution(index, style.levels()).map(count)
        });
        counts.fold(0, usize::saturating_add)
    }

    /// In the order of their first packets, unless the progression changes.
    pub fn precincts(&self) -> Vec<Precinct> {
        let (mut precincts, mut number) = (Vec::with_capacity(self.precinct_count()), 0);
        for resolution in self.resolutions() {
            let Resolution { component, index, subsampling, style, .. } = resolution;
            if index == 0 {
                number = 0;
            }
            let size = style.precincts[index as usize];
            let edge = |cell: u32, subsampling: u32, log2: u32| {
                ((u64::from(cell) * u64::from(subsampling)) << (log2 + resolution.reduction())) as u32
            };
            for (x, y) in resolution.precinct_cells().points() {
                let left = edge(x, subsampling.width, size.x).max(self.area.x0);
                let top = edge(y, subsampling.height, size.y).max(self.area.y0);
                precincts.push(Precinct { component, resolution: index, x, y, number, corner: (left, top) });
                number += 1;
            }
        }
        precincts.sort_by_key(|precinct| precinct.sort_key(self.coding.progression));
        precincts
    }

    fn resolutions(&self) -> impl Iterator<Item = Resolution<'a>> + use<'a> {
        let TileGeometry { image, coding, area } = *self;
        image.components.iter().enumerate().flat_map(move |(component, info)| {
            let (subsampling, style) = (info.subsampling, coding.components.get(component));
            let samples = area.subsampled(subsampling);
            (0..=style.levels()).map(move |index| Resolution { component, index, subsampling, style, samples })
        })
    }
}

impl CodingStyle {
    /// Visits a tile's packets in the codestream's order, each as an index into `precincts` and a layer.
    ///
    /// A header can claim billions of packets, so `visit` must break once the data runs out.
    pub fn for_each_packet<'a, B>(
        &self,
        precincts: impl IntoIterator<Item = &'a Precinct>,
        mut visit: impl FnMut(usize, u16) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let all = [ProgressionChange {
            resolutions: 0..u32::MAX,
            components: 0..usize::MAX,
            layer_end: self.layers,
            progression: self.progression,
        }];
        let changes = if self.progression_changes.is_empty() { &all[..] } else { &self.progression_changes };
        let mut precincts: Vec<(usize, &Precinct)> = precincts.into_iter().enumerate().collect();
        let mut next_layers = vec![0; precincts.len()];
        for ProgressionChange { resolutions, components, layer_end, progression } in changes {
            let is_outside = |p: &Precinct| !resolutions.contains(&p.resolution) || !components.contains(&p.component);
            precincts.sort_by_key(|(_, precinct)| (is_outside(precinct), precinct.sort_key(*progression)));
            let inside = &precincts[..precincts.partition_point(|(_, precinct)| !is_outside(precinct))];
            // Each of these runs goes through all layers before the next one starts.
            let runs = inside.chunk_by(|(_, one), (_, next)| match progression {
                Progression::Lrcp => true,
                Progression::Rlcp => one.resolution == next.resolution,
                _ => false,
            });
            for run in runs {
                for layer in 0..self.layers.min(*layer_end) {
                    for &(index, _) in run {
                        if next_layers[index] == layer {
                            next_layers[index] += 1;
                            visit(index, layer)?;
                        }
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }
}
