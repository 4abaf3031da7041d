//! The structures that the kernels read. kernels/decode has the same ones.
//!
//! Offsets and strides of type `u32` or `u16` count in `UNIT`s, unless they say otherwise.

use bytemuck::{Pod, Zeroable};

use crate::codec::MAX_COMPONENTS;
use crate::cuda::{UNIT, assert_sizes};

pub const WARP: u32 = 32;
pub const VLC_THREADS: u32 = 128;
pub const MAGSGN_THREADS: u32 = 128;
/// The rows that one thread packs.
pub const PACK_ROWS: u32 = 8;
const MAX_SUFFIX_BYTES: u16 = 4079;

/// Where a code-block's results go, in every picture.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Block {
    /// The start of its first row in its band.
    pub coefficients: u32,
    /// Its pair words, and likewise its refinement words.
    pub pairs: u32,
    pub stride: u16,
    /// Its first column in its band.
    pub x: u16,
    pub width: u16,
    pub height: u16,
}

impl Block {
    /// The room for its pair words.
    pub fn pair_units(&self) -> u32 {
        let across = u32::from(self.width).div_ceil(4);
        across.next_multiple_of(if across > WARP { WARP } else { 4 }) / 4 * u32::from(self.height).div_ceil(2)
    }
}

/// A code-block's coded bytes in one picture. One that is absent has no passes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Segments {
    /// In bytes.
    pub offset: u32,
    /// Its unstuffed streams.
    pub streams: u32,
    pub cleanup_bytes: u16,
    pub refinement_bytes: u16,
    /// The count of passes, and the constants below.
    pub flags: u8,
    pub lowest_plane: u8,
    pub max_exponent: u8,
    /// A stored coefficient is its count of half steps without this many low bits.
    pub dropped_bits: u8,
}

impl Segments {
    pub const CAUSAL: u8 = 4;
    /// Its band has coefficients of 16 bits.
    pub const NARROW: u8 = 8;

    /// The room for its streams, whatever its Scup. MEL and VLC are each unstuffed from all of the suffix.
    pub fn stream_units(&self) -> u32 {
        let units = |bytes: u16| u32::from(bytes).div_ceil(UNIT as u32) + 1;
        let refinement = if self.refinement_bytes > 0 { 2 * units(self.refinement_bytes) } else { 0 };
        let (header, magsgn_and_vlc) = (1, units(self.cleanup_bytes) + 2);
        header + magsgn_and_vlc + units(self.cleanup_bytes.min(MAX_SUFFIX_BYTES)) + refinement
    }
}

/// One level of one tile-component.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Level {
    /// The level's output, moved by a multiple of 16 columns and 2 rows towards the origin. It is never empty.
    pub x0: i32,
    pub y0: i32,
    pub x1: i32,
    pub y1: i32,
    /// LL, HL, LH and HH follow each other. Rows have room for 32-bit coefficients, and narrow bands use half of it.
    pub bands: u32,
    pub band_size: u32,
    pub stride: u32,
    pub component: u32,
    /// The LL band of the next finer level. The last level writes to `Picture::components` instead.
    pub output: u32,
    pub output_stride: u32,
    /// What turns this level's coordinates into the output's.
    pub output_x: i32,
    pub output_y: i32,
}

/// How to read a level's bands in one picture.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Scales {
    /// For 9/7.
    pub of_bands: [f32; 4],
    /// Whether HL, LH and HH are `i16`. All other bands are `i32` with 5/3, and `f32` with 9/7.
    pub is_narrow: u32,
}

/// The addresses of one picture's memory. Its strides are in bytes.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Picture {
    /// Where the wavelet writes samples: into a plane, or as 16-bit words that are yet to be packed.
    pub components: [u64; MAX_COMPONENTS],
    pub planes: [u64; MAX_COMPONENTS],
    /// 0 for alpha that the codestream lacks.
    pub component_strides: [u32; MAX_COMPONENTS],
    pub plane_strides: [u32; MAX_COMPONENTS],
    pub coefficients: u64,
    /// The parts of the codestream that hold segments.
    pub bytes: u64,
    pub streams: u64,
    pub pairs: u64,
    pub refinements: u64,
    /// One for each block.
    pub segments: u64,
    /// One for each level.
    pub scales: u64,
    /// The indices of the blocks with more than one pass.
    pub refined_blocks: u64,
    /// A `u32` in the params, which gets `faults` in the end.
    pub report: u64,
    pub refined_count: u32,
    /// The kernels count faulty blocks here.
    pub faults: u32,
}

/// Every kernel's first parameter.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Tables {
    pub pictures: u64,
    pub blocks: u64,
    pub levels: u64,
    pub codes: u64,
    pub words: u64,
    pub cycles: u64,
}

/// With `profile-stages`, what the wavelet's warps spend their cycles on.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Cycles {
    pub dequantize: u64,
    pub lift: u64,
    pub colour: u64,
    pub store: u64,
}

/// The look-up tables of vlc.cu. codes.rs explains their entries.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Codes {
    pub codewords: [[u32; 8 << 7]; 2],
    pub residuals: [[u32; 1 << 6]; 6],
    pub mel: [[[u32; 2]; 1 << 6]; 13],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct BlockLaunch {
    pub blocks: u32,
    /// A power of two, up to `WARP`.
    pub lanes_per_block: u32,
    /// The pairs in a warp's row of shared memory, with the zeros between blocks.
    pub row_entries: u32,
    pub is_reversible: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct WaveletLaunch {
    pub first_level: u32,
    pub strips_across: u32,
    pub strip_row_pairs: u32,
    /// 0 if there are no levels, and the one band holds the samples.
    pub has_bands: u32,
    pub depth: u32,
    /// A bit for each component whose samples are stored as bytes.
    pub byte_samples: u32,
    /// How far left each component's samples are shifted.
    pub shifts: [u8; MAX_COMPONENTS],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct PackLaunch {
    pub plane: u32,
    pub row_bytes: u32,
    pub rows: u32,
    /// The plane's pattern in `Tables::words`.
    pub first_word: u32,
    pub pattern_words: u32,
    /// The selector of `__byte_perm` that puts a word's bytes in the order of memory.
    pub byte_order: u32,
}

/// One sample's share of a packed word. It is unused if `mask` is 0.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Term {
    pub component: u32,
    /// The component's.
    pub width: u32,
    /// Counted from the start of the pattern.
    pub sample: u32,
    pub samples_per_pattern: u32,
    /// To the left.
    pub rotation: u32,
    pub mask: u32,
}

pub type Word = [Term; 4];

assert_sizes!(Block = 16, Segments = 16, Level = 48, Scales = 20, Picture = 176, Tables = 48, Cycles = 32);
assert_sizes!(Codes = 16384, BlockLaunch = 16, WaveletLaunch = 28, PackLaunch = 24, Word = 96);
