//! The structures that the kernels read. kernels/encode/tables.cuh declares the same ones.
//!
//! Offsets into a part's coefficients and scratch count in `UNIT`s, unless a field says otherwise.

use bytemuck::{Pod, Zeroable};

use crate::codec::MAX_COMPONENTS;
use crate::codec::encode::{ErrorSums, MAX_TRIAL_STEPS, Quantiser};
use crate::cuda::{UNIT, assert_sizes};

pub const WARP: u32 = 32;
/// The columns that a lane of the wavelet holds, and the lanes of a strip that are not halo.
pub const LANE_COLUMNS: u32 = 8;
pub const INNER_LANES: u32 = 30;
/// The block coder's shared memory: the codeword table, and each warp's bit streams.
pub const CODEWORD_TABLE_BYTES: u32 = 8192;
pub const CODER_BUFFER_BYTES: u32 = 4272;
pub const MAX_HEADER_THREADS: u32 = 512;
pub const MAX_HEADER_BITS_PER_BLOCK: u64 = 80;
/// The size of a block's entry in `Part::segment_lengths`, and of a packet's in `Part::packet_places`.
pub const SEGMENT_LENGTHS_BYTES: u64 = 8;
pub const PACKET_PLACE_BYTES: u64 = 12;
pub const CYCLES_BYTES: usize = size_of::<Cycles>().next_multiple_of(UNIT as usize);

/// Where a component's samples lie in a row.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Channel {
    pub plane: u32,
    pub group_bytes: u32,
    pub field_count: u32,
    /// 2^32 over `field_count`, rounded up, to divide by.
    pub per_field: u32,
    pub word_bytes: u32,
    pub big_endian: u32,
    /// Whether a sample has two bits in memory, and is scaled up to `mask`.
    pub has_two_bits: u32,
    pub mask: u32,
    /// The stored value that stands for 0.
    pub centre: u32,
    pub field_bytes: [u8; 6],
    pub field_shifts: [u8; 6],
}

/// How a wavelet level reads its input. With a colour transform, a component is a weighted sum of
/// three channels, shifted right. Weights are the bits of an `i32` with 5/3, and of an `f32` with 9/7.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Source {
    pub channels: [Channel; MAX_COMPONENTS],
    pub mix_channels: [[u32; 3]; MAX_COMPONENTS],
    pub mix_weights: [[u32; 3]; MAX_COMPONENTS],
    pub mix_shifts: [u32; MAX_COMPONENTS],
}

/// One level of one component of one tile.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Level {
    /// The input's area: x0, y0, x1, y1.
    pub area: [u32; 4],
    pub padding: u32,
    /// Past the first level: the LL band to read, its stride in bytes, and its first stored column and row.
    pub input: u32,
    pub input_stride: u32,
    pub input_origin: [u32; 2],
    /// LL, HL, LH and HH lie `band_size` apart, with `stride` bytes from row to row.
    pub output: u32,
    pub band_size: u32,
    pub stride: u32,
    /// The weights of the lifting steps and the gains of the bands, in the type of `Source::mix_weights`.
    pub vertical: [u32; 4],
    pub horizontal: [u32; 4],
    pub gains: [u32; 4],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Block {
    /// The offset of its first coefficient, in bytes.
    pub coefficients: u64,
    /// Where its MagSgn bytes go.
    pub scratch: u32,
    pub packet: u32,
    /// In bytes.
    pub stride: u32,
    pub width: u16,
    pub height: u16,
    /// Its entry in `Part::bands`.
    pub band: u16,
    /// Where its VLC and MEL bytes go, in bytes from `scratch`.
    pub vlc: u16,
    pub mel: u16,
    pub padding: u16,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Grid {
    pub first_block: u32,
    pub across: u32,
    pub down: u32,
    /// Among its packet's tag-tree nodes.
    pub first_node: u32,
    pub band: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Packet {
    pub first_block: u32,
    pub blocks: u32,
    pub first_grid: u32,
    pub grids: u32,
    /// The count of tag-tree nodes above the leaves, and room for them if shared memory is too small.
    pub nodes: u32,
    pub scratch: u32,
    /// Where its header goes.
    pub header: u32,
    /// The bytes to leave free before it.
    pub gap: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Band {
    pub quantiser: Quantiser,
    pub missing_planes: u32,
}

/// One part of a batch. The tables' offsets and indices count from the start of the frame, so each
/// address that they are added to is where the frame's first tile would lie.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Part {
    pub planes: [u64; MAX_COMPONENTS],
    pub strides: [u32; MAX_COMPONENTS],
    pub coefficients: u64,
    pub scratch: u64,
    /// The part's packets, from its first.
    pub output: u64,
    /// `band_count` entries for each set of steps.
    pub bands: u64,
    pub segment_lengths: u64,
    /// Of each block in its packet's body, as a `u32`.
    pub segment_offsets: u64,
    pub packet_places: u64,
    /// A round's `Sizes`, and then its `ErrorSums` for each band. They start at 0.
    pub sums: u64,
    /// Host memory for a copy of the sums, for the thumbnail, and for the lengths of the part's packets, from its first.
    pub sums_report: u64,
    pub thumbnail_report: u64,
    pub lengths_report: u64,
    pub first_tile: u32,
    pub tiles: u32,
    pub first_block: u32,
    pub blocks: u32,
    pub first_packet: u32,
    pub packets: u32,
    pub first_point: u32,
    /// The thumbnail's points to report.
    pub points: u32,
    pub band_count: u32,
    /// For a trial of the size: its period, which is 0 in a trial of the errors, and its sets of steps.
    pub sampling_period: u32,
    pub step_sets: u32,
    /// As in `ErrorSampling`.
    pub error_period: u32,
    pub error_block_mask: u32,
    pub padding: u32,
}

/// The estimated bits of a part's blocks, with each set of steps.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Sizes {
    pub bits: [u64; MAX_TRIAL_STEPS],
    pub padding: u64,
}

/// Every kernel's first parameter: the address of each table.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Tables {
    pub parts: u64,
    /// The first level's, then that of the others.
    pub sources: u64,
    pub levels: u64,
    pub blocks: u64,
    pub grids: u64,
    pub packets: u64,
    pub codewords: u64,
    pub residuals: u64,
    pub mel: u64,
    /// The offset of each point's coefficient in bytes, as a `u64`.
    pub thumbnail: u64,
    pub cycles: u64,
}

/// What the kernels count with `profile-stages`, summed over warps.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Cycles {
    pub deinterleave: u64,
    pub mct: u64,
    pub first_level: u64,
    pub quantize: u64,
    pub ht_encode: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct WaveletLaunch {
    /// Counted from 0.
    pub level: u32,
    pub levels: u32,
    pub components: u32,
    pub strips_across: u32,
    pub strip_row_pairs: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct CoderLaunch {
    pub ring_entries: u32,
}

assert_sizes!(Channel = 48, Source = 304, Level = 96, Block = 32, Grid = 20, Packet = 32, Band = 40, Part = 192);
assert_sizes!(Tables = 88, Cycles = 40, Sizes = 32, ErrorSums = 48, WaveletLaunch = 20, CoderLaunch = 4);
