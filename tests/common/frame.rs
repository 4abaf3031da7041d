//! A picture in the bytes of its raw format.

use fastrand::Rng;
use gsthtj2k::codec::{Component, Format, MAX_COMPONENTS};
use gsthtj2k::error::Error;
use gsthtj2k::task::pixels::{Pixels, Plane};

use super::picture::Picture;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// Bytes before each plane.
    pub offset: usize,
    /// Bytes between a row's end and the next row.
    pub row_padding: usize,
    /// Whether every bit that is no sample's is random, and not 0.
    pub stray_bits: bool,
}

/// All planes in one buffer, which ends with the last row's last byte.
#[derive(Clone, Debug)]
pub struct Frame {
    pub bytes: Vec<u8>,
    pub offsets: Vec<usize>,
    pub strides: Vec<usize>,
    ends: Vec<usize>,
}

impl Frame {
    pub fn new(picture: &Picture, layout: Layout) -> Frame {
        let mut frame = Frame { bytes: Vec::new(), offsets: Vec::new(), strides: Vec::new(), ends: Vec::new() };
        let mut end = 0;
        for plane in 0..picture.format.plane_count() {
            let (row_bytes, rows) = picture.format.plane_extent(plane, picture.size);
            frame.offsets.push(end + layout.offset);
            frame.strides.push(row_bytes + layout.row_padding);
            end += layout.offset + rows * row_bytes + (rows - 1) * layout.row_padding;
            frame.ends.push(end);
        }
        frame.bytes = vec![0; end];
        if layout.stray_bits {
            Rng::with_seed(end as u64).fill(&mut frame.bytes);
        }
        pack(picture, &mut frame.bytes, &frame.offsets, &frame.strides);
        frame
    }

    /// `bytes` start with a copy of the frame's.
    pub fn planes_in<'a>(&self, bytes: &'a [u8]) -> [Plane<'a>; MAX_COMPONENTS] {
        let mut planes = [Plane::default(); MAX_COMPONENTS];
        for (index, &stride) in self.strides.iter().enumerate() {
            planes[index] = Plane { bytes: &bytes[self.offsets[index]..self.ends[index]], stride };
        }
        planes
    }
}

/// Writes the samples into a buffer of any layout, and leaves its other bits as they are.
pub fn pack(picture: &Picture, bytes: &mut [u8], offsets: &[usize], strides: &[usize]) {
    let format = picture.format;
    let word_bytes = |word: u16| if format.big_endian { word.to_be_bytes() } else { word.to_le_bytes() };
    for (index, component) in format.components.iter().enumerate() {
        for (y, samples) in picture.planes[index].chunks(picture.plane_size(index).width as usize).enumerate() {
            let row = &mut bytes[offsets[component.plane] + y * strides[component.plane]..];
            for (x, &sample) in samples.iter().enumerate() {
                let (byte, shift) = component.locate(x);
                let mask = word_bytes(u16::MAX >> (16 - format.stored_depth(component)) << shift);
                let bits = word_bytes((sample / format.scale(component)) << shift);
                for i in 0..format.word_bytes() {
                    row[byte + i] = row[byte + i] & !mask[i] | bits[i];
                }
            }
        }
    }
}

/// Sample `x` of a component's row. Stray bits above the depth are dropped.
pub fn sample(format: &Format, component: &Component, row: &[u8], x: usize) -> u16 {
    let (byte, shift) = component.locate(x);
    let word = match (format.word_bytes(), format.big_endian) {
        (1, _) => row[byte].into(),
        (_, false) => u16::from_le_bytes([row[byte], row[byte + 1]]),
        (_, true) => u16::from_be_bytes([row[byte], row[byte + 1]]),
    };
    ((word >> shift) & (u16::MAX >> (16 - format.stored_depth(component)))) * format.scale(component)
}

impl Pixels for Frame {
    fn on_host(&self) -> Result<[Plane<'_>; MAX_COMPONENTS], Error> {
        Ok(self.planes_in(&self.bytes))
    }
}
