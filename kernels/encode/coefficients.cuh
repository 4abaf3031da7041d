// Reads a code-block's coefficients, and quantises them.
//
// A lane owns a pair of quads: four columns of two rows. A row of pairs takes a power of two of lanes,
// and a step of the warp takes the next 32 pairs in raster order.
#pragma once
#include "common/packed2.cuh"
#include "tables.cuh"

// One row of a pair of quads.
template <class Packed2> struct alignas(2 * sizeof(Packed2)) PairRow {
    Packed2 quads[2];
};

template <class Packed2> struct Coefficients {
    // What lies outside the block is 0.
    PairRow<Packed2> rows[2];
    // How many of the two quads lie in the block.
    u32 quad_count;
};

template <class Packed2> class BlockReader {
    typedef typename Halves<Packed2>::Half Half;

    const u64 origin;
    const u32 stride, width, height;
    // Whether every lane keeps its column, and every pair is whole and aligned.
    const bool is_regular;
    u64 regular_address;
    u32 regular_end;

    INLINE u64 address_of(u32 column, u32 quad_row) const {
        return origin + (2 * quad_row * stride + column * u32(sizeof(PairRow<Packed2>)));
    }

    INLINE Coefficients<Packed2> read_whole(u64 address) const {
        return {{load<PairRow<Packed2>>(address), load<PairRow<Packed2>>(address + stride)}, 2};
    }

    static INLINE Packed2 read_packed(u64 address, i32 columns) {
        const Half* halves = global<const Half>(address);
        return join<Packed2>(columns > 0 ? halves[0] : 0, columns > 1 ? halves[1] : 0);
    }

public:
    // The base-2 logarithm of the lanes that a row of pairs takes.
    const u32 row_shift;

    INLINE BlockReader(const Part& part, const Block& block)
        : origin(part.coefficients + block.coefficients),
          stride(block.stride),
          width(block.width),
          height(block.height),
          is_regular(origin % sizeof(PairRow<Packed2>) == 0 && width % 4 == 0 && height % 2 == 0 && width <= 4 * WARP),
          row_shift(bit_length((width - 1) / 4)) {
        regular_address = address_of(column_of(lane_index()), lane_index() >> row_shift);
        regular_end = 4 * column_of(lane_index()) < width ? quad_rows() << row_shift : 0;
    }

    INLINE u32 quad_rows() const { return (height + 1) / 2; }
    INLINE u32 column_of(u32 pair) const { return pair & ((1 << row_shift) - 1); }

    // Prefetches the whole block into L2.
    INLINE void prefetch_block() const {
#pragma unroll 1
        for (u32 y = lane_index(); y < height; y += WARP) {
#pragma unroll 1
            for (u32 x = 0; x < width * sizeof(Half); x += 64) prefetch(origin + (y * stride + x));
        }
    }

    // Reads any pair. The row may lie outside the block.
    INLINE Coefficients<Packed2> read(u32 column, i32 quad_row) const {
        i32 columns = width - 4 * column, rows = height - 2 * quad_row;
        Coefficients<Packed2> pair = {};
        if (columns <= 0 || rows <= 0 || quad_row < 0) return pair;
        u64 address = address_of(column, quad_row);
        if (columns >= 4 && rows >= 2 && origin % sizeof(PairRow<Packed2>) == 0) return read_whole(address);
#pragma unroll
        for (i32 i = 0; i < 4; i++) {
            u64 at = address + i / 2 * stride + i % 2 * sizeof(Packed2);
            pair.rows[i / 2].quads[i % 2] = read_packed(at, i / 2 < rows ? columns - i % 2 * 2 : 0);
        }
        pair.quad_count = columns > 2 ? 2 : 1;
        return pair;
    }

    // Reads the lane's pair of the next warp step. Call it once for each step, in order.
    INLINE Coefficients<Packed2> read_next(u32 pair) {
        if (!is_regular) return read(column_of(pair), pair >> row_shift);
        u64 address = regular_address;
        regular_address += (2 * WARP >> row_shift) * stride;
        return pair < regular_end ? read_whole(address) : Coefficients<Packed2>{};
    }
};

// A quantised quad. Each array holds the upper row, then the lower.
template <class Packed2> struct Quad {
    Packed2 significant[2];
    // 2 * (magnitude - 1) + sign, or 0.
    Packed2 values[2];

    // Its bit length is the sample's exponent.
    INLINE Packed2 exponent_bits(u32 row) const { return values[row] | significant[row]; }
};

INLINE u32 excess(u32 magnitude, u32 offset) { return max(i32(magnitude - offset), 0); }

// The whole steps by which each magnitude exceeds `offset`.
INLINE u32 steps_above_offset(u32 packed, u32 offset, const Band& band) {
    u32 reciprocal = band.multiplier << (16 - band.shift);
#if __CUDA_ARCH__ >= 900
    u32 both, minus_offset = u16(-offset) * Halves<u32>::ONES;
    asm("{ .reg .b32 d; add.s16x2 d, %1, %2; max.s16x2 %0, d, %3; }"
        : "=r"(both)
        : "r"(packed), "r"(minus_offset), "r"(0));
    u32 low = left(both), high = right(both);
#else
    u32 low = excess(left(packed), offset), high = excess(right(packed), offset);
#endif
    return join<u32>(__umulhi(low, reciprocal), __umulhi(high, reciprocal));
}

INLINE u64 steps_above_offset(u64 packed, u32 offset, const Band& band) {
    return join<u64>(__umulhi(excess(left(packed), offset), band.multiplier) >> band.shift,
                     __umulhi(excess(right(packed), offset), band.multiplier) >> band.shift);
}

constexpr u32 DEAD_ZONE_SHIFT = 3, OFFSET_SHIFT = 5;

// Quantises a pair of quads as `Quantiser::quad` does on the host. The constructor only tests significance,
// since many warp steps have no significant sample and need nothing more.
template <class Packed2, bool LOSSY> class PairQuantiser {
    static constexpr u32 TOP_BIT = Halves<Packed2>::BITS - 1;
    static constexpr Packed2 ONES = Halves<Packed2>::ONES;

    const Band& band;
    const Coefficients<Packed2> pair;
    // By quad and row. The top bit of each half of `tests` is its significance.
    Packed2 sizes[2][2], tests[2][2];
    u32 activities[2];

public:
    INLINE PairQuantiser(const Band& band, const Coefficients<Packed2>& pair) : band(band), pair(pair) {
#pragma unroll
        for (u32 i = 0; i < 2; i++) {
            sizes[i][0] = magnitudes(pair.rows[0].quads[i]);
            sizes[i][1] = magnitudes(pair.rows[1].quads[i]);
            activities[i] = add_weighted(0, plus(sizes[i][0], sizes[i][1]), 1, 1);
            i32 narrowed = band.max_dead_zone - (activities[i] >> DEAD_ZONE_SHIFT);
            u32 dead_zone = LOSSY ? max(narrowed, i32(band.min_dead_zone)) : 1;
            Packed2 to_top_bit = times(ONES, (1u << TOP_BIT) - dead_zone);
            tests[i][0] = plus(sizes[i][0], to_top_bit);
            tests[i][1] = plus(sizes[i][1], to_top_bit);
        }
    }

    INLINE bool has_significant() const {
        return (tests[0][0] | tests[0][1] | tests[1][0] | tests[1][1]) & ONES << TOP_BIT;
    }

    INLINE Packed2 magnitudes_of(u32 i, u32 row) const { return sizes[i][row]; }

    INLINE Quad<Packed2> quad(u32 i) const {
        const u32 offset = max(i32(band.max_offset - (activities[i] >> OFFSET_SHIFT)), i32(band.min_offset));
        Quad<Packed2> quad;
#pragma unroll
        for (u32 row = 0; row < 2; row++) {
            quad.significant[row] = bit_of_each(tests[i][row], TOP_BIT);
            Packed2 minus_one =
                LOSSY ? steps_above_offset(sizes[i][row], offset, band) : sizes[i][row] - quad.significant[row];
            quad.values[row] = plus(times(minus_one, 2), pair.rows[row].quads[i] >> TOP_BIT & quad.significant[row]);
        }
        return quad;
    }
};
