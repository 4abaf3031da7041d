//! Describes the input format, and the LL bands, to the wavelet kernels.

use super::abi::{Channel, Source};
use crate::codec::encode::{EncodePlan, Precision};
use crate::codec::transform::{ICT, Wavelet};
use crate::codec::{Component, Format};

/// The weights of R, G and B in each component of the RCT, and the shift after them.
const RCT: [([i32; 3], u32); 3] = [([1, 2, 1], 2), ([0, -1, 1], 0), ([1, -1, 0], 0)];

/// For the first level, and for the others.
pub fn sources(plan: &EncodePlan) -> [Source; 2] {
    let mut first = Source::default();
    for (index, component) in plan.format.components.iter().enumerate() {
        first.channels[index] = input_channel(plan.format, component);
        let is_colour = index < 3;
        first.mix_channels[index] = if is_colour { [0, 1, 2] } else { [index as u32; 3] };
        (first.mix_weights[index], first.mix_shifts[index]) = match (plan.wavelet, is_colour) {
            (Wavelet::Reversible, true) => (RCT[index].0.map(i32::cast_unsigned), RCT[index].1),
            (Wavelet::Reversible, false) => ([1, 0, 0], 0),
            (Wavelet::Irreversible, true) => (ICT[index].map(f32::to_bits), 0),
            (Wavelet::Irreversible, false) => ([1.0, 0.0, 0.0].map(f32::to_bits), 0),
        };
    }
    [first, Source { channels: [band_channel(plan.precision()); _], ..Source::default() }]
}

fn input_channel(format: &Format, component: &Component) -> Channel {
    let field = |index: usize| component.fields[index % component.fields.len()];
    Channel {
        plane: component.plane as u32,
        group_bytes: component.group_bytes as u32,
        field_count: component.fields.len() as u32,
        per_field: (u32::MAX / component.fields.len() as u32).wrapping_add(1),
        word_bytes: format.word_bytes() as u32,
        big_endian: format.big_endian.into(),
        has_two_bits: component.has_two_bits.into(),
        mask: (1 << format.depth) - 1,
        centre: 1 << (format.depth - 1),
        field_bytes: std::array::from_fn(|index| field(index).byte),
        field_shifts: std::array::from_fn(|index| field(index).shift),
    }
}

fn band_channel(precision: Precision) -> Channel {
    let (bytes, centre) = (precision.bytes() as u32, 1 << precision.range_bits());
    Channel {
        group_bytes: bytes,
        field_count: 1,
        word_bytes: bytes,
        mask: 2 * centre - 1,
        centre,
        ..Channel::default()
    }
}
