// The structures that the host passes to the kernels. src/cuda/encode/abi.rs has the same structures, and explains each
// field.
#pragma once
#include "common/primitives.cuh"

// Offsets into a part's coefficients and scratch count in these units.
constexpr u64 UNIT = 16;

// The indices of `Tables::cycles`.
enum Stage { DEINTERLEAVE, MCT, FIRST_LEVEL, QUANTIZE, HT_ENCODE, STAGES };

struct Channel {
    u32 plane, group_bytes, field_count, per_field, word_bytes, big_endian, has_two_bits, mask, centre;
    u8 field_bytes[6], field_shifts[6];
};

struct Source {
    Channel channels[4];
    u32 mix_channels[4][3];
    u32 mix_weights[4][3];
    u32 mix_shifts[4];
};

struct alignas(16) Level {
    i32 x0, y0, x1, y1;
    u32 padding;
    u32 input, input_stride;
    i32 input_x0, input_y0;
    u32 output, band_size, stride;
    u32 vertical[4], horizontal[4];
    u32 gains[4];
};

struct alignas(16) Block {
    u64 coefficients;
    u32 scratch, packet, stride;
    u16 width, height;
    u16 band, vlc, mel, padding;
};

struct Grid {
    u32 first_block, across, down, first_node, band;
};

struct Packet {
    u32 first_block, blocks, first_grid, grids, nodes, scratch, header, gap;
};

struct Band {
    u32 multiplier, shift, min_offset, max_offset, max_dead_zone, min_dead_zone;
    u32 error_shifts[2], half_step, missing_planes;
};

struct ErrorSums {
    // The squares, the magnitudes, the products across and down, and the count and magnitudes of the significant.
    u64 terms[6];
};

struct Sizes {
    u64 bits[3], padding;
};

struct alignas(8) SegmentLengths {
    u16 magsgn, vlc, mel, padding = 0;

    INLINE bool is_coded() const { return vlc != 0; }
    INLINE u32 total() const { return magsgn + vlc + mel; }
};

struct PacketPlace {
    u32 header_length, length, offset;
};

struct alignas(16) Part {
    u64 planes[4];
    u32 strides[4];
    u64 coefficients, scratch, output, bands;
    u64 segment_lengths, segment_offsets, packet_places;
    u64 sums, sums_report, thumbnail_report, lengths_report;
    u32 first_tile, tiles, first_block, blocks, first_packet, packets;
    u32 first_point, points, band_count, sampling_period, step_sets, error_period, error_block_mask, padding;

    INLINE ErrorSums& errors(u32 band) const { return global<ErrorSums>(sums + sizeof(Sizes))[band]; }
    template <class T> INLINE T* in_scratch(u32 units) const { return global<T>(scratch + units * UNIT); }
};

struct Tables {
    u64 parts, sources, levels, blocks, grids, packets, codewords, residuals, mel, thumbnail, cycles;

    INLINE Part part(u32 index) const { return load<Part>(parts, index); }
    INLINE Block block(u32 index) const { return load<Block>(blocks, index); }
    INLINE Packet packet(u32 index) const { return load<Packet>(packets, index); }
};

static_assert(sizeof(Channel) == 48 && sizeof(Source) == 304 && sizeof(Level) == 96, "as in src/cuda/encode/abi.rs");
static_assert(sizeof(Block) == 32 && sizeof(Grid) == 20 && sizeof(Packet) == 32, "as in src/cuda/encode/abi.rs");
static_assert(sizeof(Band) == 40 && sizeof(Part) == 192 && sizeof(Tables) == 88, "as in src/cuda/encode/abi.rs");
static_assert(sizeof(ErrorSums) == 48 && sizeof(Sizes) == 32, "as in src/cuda/encode/abi.rs");
static_assert(sizeof(SegmentLengths) == 8 && sizeof(PacketPlace) == 12, "as in src/cuda/encode/abi.rs");
static_assert(STAGES * sizeof(u64) == 40, "Cycles in src/cuda/encode/abi.rs");
