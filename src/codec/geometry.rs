//! The grids of T.800 Annex B. All are anchored at the reference grid's origin, and all ranges are half-open.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl Size {
    pub const fn new(width: u32, height: u32) -> Size {
        Size { width, height }
    }

    pub fn div_ceil(self, divisor: Size) -> Size {
        Size::new(self.width.div_ceil(divisor.width), self.height.div_ceil(divisor.height))
    }

    pub fn area(self) -> usize {
        self.width as usize * self.height as usize
    }
}

/// The size of a grid's cells, as powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Log2Size {
    pub x: u32,
    pub y: u32,
}

impl Log2Size {
    pub fn min(self, other: Log2Size) -> Log2Size {
        Log2Size { x: self.x.min(other.x), y: self.y.min(other.y) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rect {
    pub x0: u32,
    pub y0: u32,
    pub x1: u32,
    pub y1: u32,
}

impl Rect {
    pub fn of_size(size: Size) -> Rect {
        Rect { x0: 0, y0: 0, x1: size.width, y1: size.height }
    }

    pub fn width(self) -> u32 {
        self.x1 - self.x0
    }

    pub fn height(self) -> u32 {
        self.y1 - self.y0
    }

    pub fn size(self) -> Size {
        Size::new(self.width(), self.height())
    }

    pub fn is_empty(self) -> bool {
        self.x0 == self.x1 || self.y0 == self.y1
    }

    /// This area of the image, in a component's samples.
    pub fn subsampled(self, by: Size) -> Rect {
        self.map(|x| x.div_ceil(by.width), |y| y.div_ceil(by.height))
    }

    /// This area of a component, in the coefficients of one of its bands.
    pub fn band(self, band: Band) -> Rect {
        let edge = |at: u32, high: bool| {
            let offset = (u64::from(high) << band.level) >> 1;
            ((u64::from(at) + (1 << band.level) - 1 - offset) >> band.level) as u32
        };
        self.map(|x| edge(x, band.orientation.high_x()), |y| edge(y, band.orientation.high_y()))
    }

    /// This area of a component after `levels` decompositions.
    pub fn reduced(self, levels: u32) -> Rect {
        self.band(Band { level: levels, orientation: Orientation::LL })
    }

    /// The indices of a grid's cells that this area touches.
    pub fn cells(self, cell: Log2Size) -> Rect {
        if self.is_empty() {
            return Rect::default();
        }
        let (x1, y1) = (self.x1.div_ceil(1 << cell.x), self.y1.div_ceil(1 << cell.y));
        Rect { x0: self.x0 >> cell.x, y0: self.y0 >> cell.y, x1, y1 }
    }

    /// The part of this area in cell (`x`, `y`) of a grid. It can be empty.
    pub fn in_cell(self, cell: Log2Size, x: u32, y: u32) -> Rect {
        let edge = |index: u32, log2: u32, low: u32, high: u32| index.saturating_mul(1 << log2).clamp(low, high);
        Rect {
            x0: edge(x, cell.x, self.x0, self.x1),
            y0: edge(y, cell.y, self.y0, self.y1),
            x1: edge(x + 1, cell.x, self.x0, self.x1),
            y1: edge(y + 1, cell.y, self.y0, self.y1),
        }
    }

    /// Every (x, y) in raster order.
    pub fn points(self) -> impl Iterator<Item = (u32, u32)> {
        (self.y0..self.y1).flat_map(move |y| (self.x0..self.x1).map(move |x| (x, y)))
    }

    fn map(self, x: impl Fn(u32) -> u32, y: impl Fn(u32) -> u32) -> Rect {
        Rect { x0: x(self.x0), y0: y(self.y0), x1: x(self.x1), y1: y(self.y1) }
    }
}

/// Bit 0 is set for high-pass in x, and bit 1 for high-pass in y.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Orientation {
    LL,
    HL,
    LH,
    HH,
}

impl Orientation {
    pub const ALL: [Orientation; 4] = [Self::LL, Self::HL, Self::LH, Self::HH];

    pub fn high_x(self) -> bool {
        self as u8 & 1 != 0
    }

    pub fn high_y(self) -> bool {
        self as u8 & 2 != 0
    }

    /// The bits by which the band's range exceeds the samples'.
    pub fn gain_bits(self) -> u32 {
        (self as u8).count_ones()
    }
}

/// A sub-band. Level 1 is the finest, and level 0 is the untransformed component.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Band {
    pub level: u32,
    pub orientation: Orientation,
}

impl Band {
    /// The bands that `resolution` adds, in the codestream's order.
    pub fn of_resolution(resolution: u32, levels: u32) -> impl Iterator<Item = Band> {
        let (orientations, level) = match resolution {
            0 => (&Orientation::ALL[..1], levels),
            _ => (&Orientation::ALL[1..], levels - resolution + 1),
        };
        orientations.iter().map(move |&orientation| Band { level, orientation })
    }

    /// All coded bands, in the codestream's order.
    pub fn all(levels: u32) -> impl Iterator<Item = Band> {
        (0..=levels).flat_map(move |resolution| Band::of_resolution(resolution, levels))
    }

    /// The band's place in [`Band::all`].
    pub fn index(self, levels: u32) -> usize {
        3 * (levels - self.level) as usize + self.orientation as usize
    }
}
