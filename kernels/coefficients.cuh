// Reads a code-block's coefficients, and quantises them.
//
// A lane owns a pair of quads: four columns of two rows. A row of pairs takes a power of two of lanes,
// and a step of the warp takes the next 32 pairs in raster order.
#pragma once
#include "twin.cuh"

// One row of a pair of quads.
template <class Twin> struct alignas(2 * sizeof(Twin)) PairRow {
    Twin quads[2];
};

template <class Twin> struct Coefficients {
    // What lies outside the block is 0.
    PairRow<Twin> rows[2];
    // How many of the two quads lie in the block.
    u32 existing;
};

template <class Twin> class BlockReader {
    typedef typename Halves<Twin>::Half Half;

    const u64 origin;
    const u32 stride, width, height;
    // Whether every lane keeps its column, and every pair is whole and aligned.
    const bool is_regular;
    u64 regular_address;
    u32 regular_end;

    INLINE u64 address_of(u32 column, u32 quad_row) const {
        return origin + (2 * quad_row * stride + column * u32(sizeof(PairRow<Twin>)));
    }

    INLINE Coefficients<Twin> read_whole(u64 address) const {
        return {{load<PairRow<Twin>>(address), load<PairRow<Twin>>(address + stride)}, 2};
    }

    static INLINE Twin read_twin(u64 address, i32 columns) {
        const Half* halves = global<const Half>(address);
        return join<Twin>(columns > 0 ? halves[0] : 0, columns > 1 ? halves[1] : 0);
    }

public:
    // A row of pairs takes two to this power of lanes.
    const u32 row_shift;

    INLINE BlockReader(const Part& part, const Block& block)
        : origin(part.coefficients + block.coefficients),
          stride(block.stride),
          width(block.width),
          height(block.height),
          is_regular(origin % sizeof(PairRow<Twin>) == 0 && width % 4 == 0 && height % 2 == 0 && width <= 4 * WARP),
          row_shift(bit_length((width - 1) / 4)) {
        regular_address = address_of(column_of(lane_index()), lane_index() >> row_shift);
        regular_end = 4 * column_of(lane_index()) < width ? quad_rows() << row_shift : 0;
    }

    INLINE u32 quad_rows() const { return (height + 1) / 2; }
    INLINE u32 column_of(u32 pair) const { return pair & ((1 << row_shift) - 1); }

    // Starts the whole block on its way into the cache.
    INLINE void announce() const {
#pragma unroll 1
        for (u32 y = lane_index(); y < height; y += WARP) {
#pragma unroll 1
            for (u32 x = 0; x < width * sizeof(Half); x += 64) prefetch(origin + (y * stride + x));
        }
    }

    // The row may lie outside the block.
    INLINE Coefficients<Twin> read(u32 column, i32 quad_row) const {
        i32 columns = width - 4 * column, rows = height - 2 * quad_row;
        Coefficients<Twin> pair = {};
        if (columns <= 0 || rows <= 0 || quad_row < 0) return pair;
        u64 address = address_of(column, quad_row);
        if (columns >= 4 && rows >= 2 && origin % sizeof(PairRow<Twin>) == 0) return read_whole(address);
#pragma unroll
        for (i32 i = 0; i < 4; i++) {
            u64 at = address + i / 2 * stride + i % 2 * sizeof(Twin);
            pair.rows[i / 2].quads[i % 2] = read_twin(at, i / 2 < rows ? columns - i % 2 * 2 : 0);
        }
        pair.existing = columns > 2 ? 2 : 1;
        return pair;
    }

    // For the lane's pair in the first step, and then in each next one.
    INLINE Coefficients<Twin> read_next(u32 pair) {
        if (!is_regular) return read(column_of(pair), pair >> row_shift);
        u64 address = regular_address;
        regular_address += (2 * WARP >> row_shift) * stride;
        return pair < regular_end ? read_whole(address) : Coefficients<Twin>{};
    }
};

// Each array holds the upper row, then the lower.
template <class Twin> struct Quad {
    Twin significant[2];
    // 2 * (magnitude - 1) + sign, or 0.
    Twin values[2];

    // Its bit length is the sample's exponent.
    INLINE Twin exponent_bits(u32 row) const { return values[row] | significant[row]; }
};

constexpr u32 ZERO_BIN_SHIFT = 3, OFFSET_SHIFT = 5;

// Follows `Quantiser::quad` in src/codec/steps.rs. It first finds out only what is significant, since
// many steps hold nothing that is.
template <class Twin, bool LOSSY> class PairQuantiser {
    static constexpr u32 TOP_BIT = Halves<Twin>::BITS - 1;
    static constexpr Twin ONES = Halves<Twin>::ONES;

    const Band& band;
    const Coefficients<Twin> pair;
    // By quad and row. The top bit of each half of `tests` is its significance.
    Twin sizes[2][2], tests[2][2];
    u32 activities[2];

public:
    INLINE PairQuantiser(const Band& band, const Coefficients<Twin>& pair) : band(band), pair(pair) {
#pragma unroll
        for (u32 i = 0; i < 2; i++) {
            sizes[i][0] = magnitudes(pair.rows[0].quads[i]);
            sizes[i][1] = magnitudes(pair.rows[1].quads[i]);
            activities[i] = add_weighted(0, plus(sizes[i][0], sizes[i][1]), 1, 1);
            i32 narrowed = band.widest_zero_bin - (activities[i] >> ZERO_BIN_SHIFT);
            u32 zero_bin = LOSSY ? max(narrowed, i32(band.narrowest_zero_bin)) : 1;
            Twin to_top_bit = times(ONES, (1u << TOP_BIT) - zero_bin);
            tests[i][0] = plus(sizes[i][0], to_top_bit);
            tests[i][1] = plus(sizes[i][1], to_top_bit);
        }
    }

    INLINE bool has_significant() const {
        return (tests[0][0] | tests[0][1] | tests[1][0] | tests[1][1]) & ONES << TOP_BIT;
    }

    INLINE Quad<Twin> quad(u32 i) const {
        const u32 offset = max(i32(band.most_offset - (activities[i] >> OFFSET_SHIFT)), i32(band.least_offset));
        Quad<Twin> quad;
#pragma unroll
        for (u32 row = 0; row < 2; row++) {
            quad.significant[row] = bit_of_each(tests[i][row], TOP_BIT);
            Twin less_one =
                LOSSY ? steps_above_offset(sizes[i][row], offset, band) : sizes[i][row] - quad.significant[row];
            quad.values[row] = plus(times(less_one, 2), pair.rows[row].quads[i] >> TOP_BIT & quad.significant[row]);
        }
        return quad;
    }
};
