// The structures that the host passes to the kernels. src/cuda/decode/abi.rs has the same structures, and explains each
// field.
#pragma once
#include "common/primitives.cuh"

// Offsets into a picture's working memory count in these units.
constexpr u64 UNIT = 16;

// The indices of `Tables::cycles`.
enum Stage { DEQUANTIZE, LIFT, COLOUR, STORE, STAGES };

struct alignas(16) Block {
    u32 coefficients, pairs;
    u16 stride, x, width, height;

    INLINE u32 pairs_across() const { return (width + 3) / 4; }
    INLINE u32 quad_rows() const { return (height + 1) / 2; }
    // The pair words from one row of quads to the next.
    INLINE u32 pitch() const { return pairs_across() > WARP ? (pairs_across() + 31) & ~31 : (pairs_across() + 3) & ~3; }
};

struct alignas(16) Segments {
    u32 offset, streams;
    u16 cleanup_bytes, refinement_bytes;
    u8 flags, lowest_plane, max_exponent, dropped_bits;

    INLINE u32 passes() const { return flags & 3; }
    INLINE bool is_causal() const { return flags & 4; }
    INLINE bool is_narrow() const { return flags & 8; }
};

struct alignas(16) Level {
    i32 x0, y0, x1, y1;
    u32 bands, band_size, stride, component;
    u32 output, output_stride;
    i32 output_x, output_y;
};

struct Scales {
    float of_bands[4];
    u32 is_narrow;
};

struct alignas(16) Picture {
    u64 components[4], planes[4];
    u32 component_strides[4], plane_strides[4];
    u64 coefficients, bytes, streams, pairs, refinements, segments, scales, refined_blocks, report;
    u32 refined_count, faults;
};

struct Tables {
    u64 pictures, blocks, levels, codes, words, cycles;

    INLINE Picture& picture(u32 index) const { return global<Picture>(pictures)[index]; }
};

// The parameter of the kernels that decode blocks.
struct BlockLaunch {
    u32 blocks, lanes_per_block, row_entries, is_reversible;
};

static_assert(sizeof(Block) == 16 && sizeof(Segments) == 16 && sizeof(Level) == 48, "as in src/cuda/decode/abi.rs");
static_assert(sizeof(Scales) == 20 && sizeof(Picture) == 176 && sizeof(Tables) == 48, "as in src/cuda/decode/abi.rs");
static_assert(sizeof(BlockLaunch) == 16 && STAGES * sizeof(u64) == 32, "as in src/cuda/decode/abi.rs");
