//! The instruction set in use, and the few primitives that `fearless_simd` lacks.
//!
//! Everything that names an instruction set is in this file. Each primitive has a portable form.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use fearless_simd::prelude::*;
use fearless_simd::*;

use crate::error::Error;

/// The size of the widest vector.
pub const VECTOR_BYTES: usize = 64;

/// A level of SIMD that this machine has.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet {
    /// The value of `HTJ2K_SIMD` that picks it.
    pub name: &'static str,
    pub(super) level: Level,
}

impl InstructionSet {
    /// Each level of this architecture from the lowest up, and its token if the machine has it.
    fn known() -> Vec<(&'static str, Option<Level>)> {
        let best = Level::new();
        #[cfg(target_arch = "x86_64")]
        return vec![
            ("sse2", best.as_sse2().map(Level::Sse2)),
            ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
            ("avx2", best.as_avx2().map(Level::Avx2)),
            ("avx512", best.as_avx512().map(Level::Avx512)),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        vec![(if cfg!(target_arch = "aarch64") { "neon" } else { "portable" }, Some(best))]
    }

    /// From the lowest up.
    pub fn available() -> Vec<InstructionSet> {
        Self::known().into_iter().filter_map(|(name, level)| Some(InstructionSet { name, level: level? })).collect()
    }

    /// The best that the machine has, up to the one named `cap` if that is not empty.
    pub fn capped(cap: &str) -> Result<InstructionSet, Error> {
        let names: Vec<_> = Self::known().into_iter().map(|(name, _)| name).collect();
        let highest = if cap.is_empty() { Some(usize::MAX) } else { names.iter().position(|name| *name == cap) };
        let refusal = || format!("HTJ2K_SIMD={cap} is not allowed: it must be one of {}", names.join(", "));
        let available = Self::available();
        Ok(available[highest.ok_or_else(|| Error::Resources(refusal()))?.min(available.len() - 1)])
    }
}

/// An array of the expression for each `$j`, by default from 0 to 3.
///
/// A closure would lose the instruction set wherever it was not inlined.
macro_rules! unrolled {
    ($j:ident => $expression:expr) => {
        unrolled!($j => $expression; 0, 1, 2, 3)
    };
    ($j:ident => $expression:expr; $($index:literal),+) => {
        [$({ let $j: usize = $index; $expression }),+]
    };
}
pub(super) use unrolled;

#[inline(always)]
pub fn load<S: Simd, V: SimdBase<S>>(simd: S, from: &[V::Element], at: usize) -> V {
    V::from_slice(simd, &from[at..at + V::LEN])
}

#[inline(always)]
pub fn store<S: Simd, V: SimdBase<S>>(vector: V, to: &mut [V::Element], at: usize) {
    vector.store_slice(&mut to[at..at + V::LEN]);
}

/// Stores the first `count` lanes.
#[inline(always)]
pub fn store_first<S: Simd, V: SimdBase<S>>(vector: V, count: usize, to: &mut [V::Element], at: usize) {
    to[at..at + count].copy_from_slice(&vector.as_slice()[..count]);
}

/// One byte for each lane. It reads a whole vector of bytes.
#[inline(always)]
pub fn load_bytes_as_u32<S: Simd>(simd: S, from: &[u8], at: usize) -> S::u32s {
    load::<S, S::u8s>(simd, from, at).widen().0.widen().0
}

/// `table[index]` in each lane, for indices below 16.
#[inline(always)]
pub fn look_up_nibble<S: Simd>(simd: S, table: &[u8; 16], index: S::u8s) -> S::u8s {
    S::u8s::block_splat(u8x16::from_slice(simd, table)).swizzle_dyn_within_blocks(index)
}

/// Each lane's left neighbour, in a row of which `before` is the vector before `vector`.
#[inline(always)]
pub fn left_neighbours<S: Simd, V: SimdBase<S>>(before: V, vector: V) -> V {
    match V::LEN {
        4 => before.slide::<3>(vector),
        8 => before.slide::<7>(vector),
        16 => before.slide::<15>(vector),
        _ => before.slide::<31>(vector),
    }
}

/// Each lane's sum with all lanes before it, wrapping.
#[inline(always)]
pub fn prefix_sums<S: Simd>(simd: S, mut sums: S::u32s) -> S::u32s {
    let zero = S::u32s::splat(simd, 0);
    macro_rules! add_shifted {
        ($($kept:literal),+) => {{ $(sums += zero.slide::<$kept>(sums);)+ }};
    }
    match S::u32s::LEN {
        4 => add_shifted!(3, 2),
        8 => add_shifted!(7, 6, 4),
        _ => add_shifted!(15, 14, 12, 8),
    }
    sums
}

/// Returns the value of an intrinsic on some vectors of one type, if `$simd` is of the level.
#[cfg(target_arch = "x86_64")]
macro_rules! return_if_level {
    ($simd:ident is $level:ident: $vector:ident, |$($input:ident),+| $body:expr) => {
        if let Level::$level(token) = $simd.level() {
            kernel!(
                #[inline(always)]
                fn run(token: $level, $($input: $vector<$level>),+) -> $vector<$level> {
                    $(let $input = $input.into();)+
                    $body.simd_into(token)
                }
            );
            let result = run(token, $(load(token, $input.as_slice(), 0)),+);
            return load($simd, result.as_slice(), 0);
        }
    };
}

/// The high half of each product.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn multiply_high_u16<S: Simd>(simd: S, a: S::u16s, b: S::u16s) -> S::u16s {
    #[cfg(target_arch = "x86_64")]
    {
        return_if_level!(simd is Avx512: u16x32, |a, b| _mm512_mulhi_epu16(a, b));
        return_if_level!(simd is Avx2: u16x16, |a, b| _mm256_mulhi_epu16(a, b));
    }
    let (low, high) = a.widening_mul(b);
    (low >> 16).narrow(high >> 16)
}

/// The high half of each product with `factor`.
#[inline(always)]
pub fn multiply_high_u32<S: Simd>(a: S::u32s, factor: u32) -> S::u32s {
    const LOW_HALF: u64 = u32::MAX as u64;
    let pairs: S::u64s = a.bitcast();
    let (even, odd) = ((pairs & LOW_HALF) * u64::from(factor), (pairs >> 32) * u64::from(factor));
    (even >> 32 | odd & !LOW_HALF).bitcast()
}

/// A bit for each lane where `wanted` holds, from the lowest up: whether `values` holds there.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn extract_bits<S: Simd>(simd: S, values: S::mask8s, wanted: S::mask8s) -> u64 {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = simd.level().as_avx2() {
        kernel!(
            #[inline(always)]
            fn extract(_token: Avx2, values: u64, wanted: u64) -> u64 {
                _pext_u64(values, wanted)
            }
        );
        return extract(avx2, values.to_bitmask(), wanted.to_bitmask());
    }
    values.to_vector().compress(wanted).simd_ne(0).to_bitmask()
}

/// For byte `8 * i + j` of the result, the eight bits at that byte's offset in lane `i` of `windows[j]`.
///
/// The offsets are below 64. Bits beyond a window's end can have any value.
#[inline(always)]
pub fn bytes_at_bits<S: Simd>(simd: S, windows: &[S::u64s; 8], offsets: S::u8s) -> S::u8s {
    let offsets: S::u64s = offsets.bitcast();
    let bytes = unrolled!(j => byte_at_bit(simd, windows[j], offsets, 8 * j as u32).to_bytes(); 0, 1, 2, 3, 4, 5, 6, 7);
    // A tree of blends is shorter than a chain.
    let upper = unrolled!(i => S::u8s::from_fn(simd, |byte| byte as u8 >> i & 1).simd_ne(0); 0, 1, 2);
    let pairs = unrolled!(j => upper[0].select(bytes[2 * j + 1], bytes[2 * j]));
    upper[2].select(upper[1].select(pairs[3], pairs[2]), upper[1].select(pairs[1], pairs[0]))
}

/// The byte at `shift` of each lane is that of `window` at the offset in the same byte of `offsets`.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn byte_at_bit<S: Simd>(simd: S, window: S::u64s, offsets: S::u64s, shift: u32) -> S::u64s {
    #[cfg(target_arch = "x86_64")]
    return_if_level!(simd is Avx512: u64x8, |offsets, window| _mm512_multishift_epi64_epi8(offsets, window));
    window >> (offsets >> shift & 63) << shift
}

/// The 32 bits at each lane's offset, which lies in the first two vectors of `bytes`. It reads four bytes beyond those.
#[inline(always)]
pub fn words_at_bits<S: Simd>(simd: S, bytes: &[u8], offsets: S::u32s) -> S::u32s {
    let (indices, shift) = (offsets >> 5, offsets & 31);
    let [low, high] = unrolled!(next => {
        let [first, second] = unrolled!(i => load::<S, S::u8s>(simd, bytes, 4 * next + i * S::u8s::LEN).bitcast(); 0, 1);
        pick_words(simd, first, second, indices)
    }; 0, 1);
    low >> shift | high << 1 << (shift ^ 31)
}

/// The lanes of `first` and then `second` that `indices` name.
#[inline(always)]
fn pick_words<S: Simd>(simd: S, first: S::u32s, second: S::u32s, indices: S::u32s) -> S::u32s {
    #[cfg(target_arch = "x86_64")]
    {
        return_if_level!(simd is Avx512: u32x16, |first, second, indices| {
            _mm512_permutex2var_epi32(first, indices, second)
        });
        return_if_level!(simd is Avx2: u32x8, |first, second, indices| {
            let (low, high) = (_mm256_permutevar8x32_epi32(first, indices), _mm256_permutevar8x32_epi32(second, indices));
            _mm256_blendv_epi8(low, high, _mm256_cmpgt_epi32(indices, _mm256_set1_epi32(7)))
        });
    }
    first.concat_swizzle_dyn(second, (indices * 0x0404_0404 + S::u32s::splat(simd, 0x0302_0100)).to_bytes())
}

/// The bytes of the same 16 that `indices` name, and zeros for indices of 128.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn pick_bytes_or_zero<S: Simd>(simd: S, bytes: S::u8s, indices: S::u8s) -> S::u8s {
    #[cfg(target_arch = "x86_64")]
    {
        return_if_level!(simd is Avx512: u8x64, |bytes, indices| _mm512_shuffle_epi8(bytes, indices));
        return_if_level!(simd is Avx2: u8x32, |bytes, indices| _mm256_shuffle_epi8(bytes, indices));
    }
    // All other vectors have 16 bytes.
    bytes.swizzle_dyn_precise(indices)
}

/// The bytes of a vector.
pub fn vector_bytes(level: Level) -> usize {
    fn of<S: Simd>(_: S) -> usize {
        S::u8s::LEN
    }
    dispatch!(level, simd => of(simd))
}

/// Pairs of bytes in 8 rows and 128 columns.
#[repr(align(64))]
pub struct PairTable {
    /// For each row, its first bytes and its second bytes.
    #[cfg(target_arch = "x86_64")]
    planes: [[[u8; 128]; 2]; 8],
    /// By `row << 8 | column`.
    words: [u16; 8 << 8],
}

impl PairTable {
    pub fn new(entry: impl Fn(usize, usize) -> [u8; 2]) -> PairTable {
        use std::array::from_fn;
        PairTable {
            #[cfg(target_arch = "x86_64")]
            planes: from_fn(|row| from_fn(|byte| from_fn(|column| entry(row, column)[byte]))),
            words: from_fn(|index| u16::from_le_bytes(entry(index >> 8, index & 0x7F))),
        }
    }

    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub fn look_up<S: Simd>(&self, simd: S, row: S::u8s, column: S::u8s) -> (S::u8s, S::u8s) {
        // One instruction looks 64 lanes up in a row, which beats any gather.
        #[cfg(target_arch = "x86_64")]
        if let Level::Avx512(_) = simd.level() {
            let mut found = [row; 2];
            for (planes, index) in self.planes.iter().zip(0u8..) {
                for (found, plane) in found.iter_mut().zip(planes) {
                    let (low, high) = (load::<S, S::u8s>(simd, plane, 0), load::<S, S::u8s>(simd, plane, 64));
                    *found = row.simd_eq(index).select(low.concat_swizzle_dyn(high, column), *found);
                }
            }
            return found.into();
        }
        let (low, high) = column.interleave(row);
        let mut halves: [S::u16s; 2] = [low.bitcast(), high.bitcast()];
        for half in &mut halves {
            for word in half.as_mut_slice() {
                *word = self.words[usize::from(*word) % self.words.len()];
            }
        }
        halves[0].to_bytes().deinterleave(halves[1].to_bytes())
    }
}
