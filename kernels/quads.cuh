// From a code-block's coefficients to the codes of its quads, 32 pairs of quads at a time.
//
// A lane owns one pair: four columns of two rows. A row of pairs takes a power of two of lanes, and a
// step takes the next 32 in raster order. The encoder knows every magnitude beforehand, so a lane
// needs only its left neighbour's significance and the row above, which passes through shared memory.
#pragma once
#include "twin.cuh"

// One row of a pair of quads.
template <class Twin> struct alignas(2 * sizeof(Twin)) PairRow {
    Twin quads[2];
};

template <class Twin> struct Coefficients {
    PairRow<Twin> rows[2];
};

// Each array holds the upper row, then the lower.
template <class Twin> struct Quad {
    Twin significant[2];
    // 2 * (magnitude - 1) + sign, or 0.
    Twin values[2];

    // Its bit length is the sample's exponent.
    INLINE Twin exponent_bits(u32 row) const { return values[row] | significant[row]; }
};

// The codeword table is indexed by row kind, context, significance and top pattern.
constexpr u32 RHO_UNIT = 16, CONTEXT_UNIT = 256, FIRST_ROW_UNIT = 2048, CODEWORDS = 2 * FIRST_ROW_UNIT;
constexpr u32 ACTIVITY_SHIFT = 3;

template <class Twin> struct QuadCode {
    u32 codeword, codeword_length, residual;
    bool has_event, event;
    // The MagSgn bits of each sample, and their counts.
    Twin bits[2], lengths[2];

    INLINE u32 magsgn_length() const { return add_weighted(0, plus(lengths[0], lengths[1]), 1, 1); }
};

template <class Twin> struct PairCode {
    QuadCode<Twin> quads[2];
    u32 vlc, vlc_length, events, event_count;
};

template <class Twin, bool LOSSY> class QuadCoder {
    typedef typename Halves<Twin>::Half Half;
    static constexpr Twin ONES = Halves<Twin>::ONES;
    static constexpr u32 TOP_BIT = Halves<Twin>::BITS - 1;

    const Block block;
    const Band band;
    const u64 origin;
    const u16* const codewords;
    const u64 residuals;
    PairRow<Twin>* const lower_rows;
    const u32 ring_mask;
    u32 rho_of_last_step = 0;

    INLINE Twin read_twin(u64 address, i32 columns) const {
        const Half* halves = global<const Half>(address);
        return join<Twin>(columns > 0 ? halves[0] : 0, columns > 1 ? halves[1] : 0);
    }

    INLINE QuadCode<Twin> code_quad(const Quad<Twin>& quad, u32 rho, u32 row_and_context, u32 above,
                                    bool exists) const {
        Twin upper = quad.exponent_bits(0), lower = quad.exponent_bits(1);
        i32 highest = highest_bit(left(upper | lower) | right(upper | lower));
        i32 kappa = highest_bit((rho & (rho - 1) ? above : 0) | 2);
        // With no residual this is one past every sample's bits, which leaves the top pattern empty.
        u32 top_bit = max(highest, kappa), bound = max(highest + 1, kappa);
        u32 index = add_weighted((exists ? row_and_context : 0) + rho, bit_of_each(upper, top_bit), 1, 4);
        u32 entry = codewords[add_weighted(index, bit_of_each(lower, top_bit), 2, 8)];

        QuadCode<Twin> code;
        code.codeword = entry >> 9;
        code.codeword_length = entry >> 4 & 7;
        code.residual = bound - kappa;
        code.has_event = exists && row_and_context % FIRST_ROW_UNIT == 0;
        code.event = code.has_event && rho != 0;
        // The entry's low four bits mark the samples whose top bit the codeword tells.
        Twin known = Twin(entry & 15) * ((Twin(1) << (TOP_BIT - 1)) + 1);
#pragma unroll
        for (u32 row = 0; row < 2; row++) {
            Twin told = bit_of_each(known, row);
            code.bits[row] = quad.values[row] & ~times(told, 1u << top_bit);
            code.lengths[row] = times(quad.significant[row], bound) - told;
        }
        return code;
    }

public:
    const u32 row_shift;

    // `lower_rows` is zeroed, and has a power of two of entries: at least a row of pairs and 33.
    INLINE QuadCoder(const Tables& tables, const Part& part, const Block& block, const u16* codewords,
                     PairRow<Twin>* lower_rows, u32 ring_entries)
        : block(block),
          band(load<Band>(part.bands, block.band)),
          origin(part.coefficients + block.coefficients),
          codewords(codewords),
          residuals(tables.residuals),
          lower_rows(lower_rows),
          ring_mask(ring_entries - 1),
          row_shift(bit_length((block.width - 1) / 4)) {}

    INLINE u32 quad_rows() const { return (block.height + 1) / 2; }
    INLINE u32 column_of(u32 pair) const { return pair & ((1 << row_shift) - 1); }

    INLINE u32 existing_quads(u32 column, u32 quad_row) const {
        return quad_row < quad_rows() ? min(max((i32(block.width) + 1) / 2 - 2 * i32(column), 0), 2) : 0;
    }

    // Starts the whole block on its way into the cache.
    INLINE void announce() const {
        for (u32 y = lane_index(); y < block.height; y += WARP) {
            for (u32 x = 0; x < block.width * sizeof(Half); x += 128) prefetch(origin + y * block.stride + x);
        }
    }

    // What lies outside the block reads as 0.
    INLINE Coefficients<Twin> read(u32 column, u32 quad_row) const {
        u64 address = origin + (2 * quad_row * block.stride + column * u32(sizeof(PairRow<Twin>)));
        i32 columns = block.width - 4 * column, rows = block.height - 2 * quad_row;
        Coefficients<Twin> pair = {};
        if (columns >= 4 && rows >= 2 && origin % sizeof(PairRow<Twin>) == 0) {
            pair.rows[0] = load<PairRow<Twin>>(address);
            pair.rows[1] = load<PairRow<Twin>>(address + block.stride);
        } else if (columns > 0 && rows > 0) {
#pragma unroll
            for (i32 i = 0; i < 4; i++) {
                u64 at = address + i / 2 * block.stride + i % 2 * sizeof(Twin);
                pair.rows[i / 2].quads[i % 2] = read_twin(at, i / 2 < rows ? columns - i % 2 * 2 : 0);
            }
        }
        return pair;
    }

    // Follows `Quantiser::quad` in src/codec/steps.rs. The values are left to `finish_quantising`.
    INLINE Quad<Twin> find_significant(const Coefficients<Twin>& pair, u32 index) const {
        Quad<Twin> quad;
        quad.values[0] = magnitudes(pair.rows[0].quads[index]);
        quad.values[1] = magnitudes(pair.rows[1].quads[index]);
        i32 zero_bin = 1;
        if (LOSSY) {
            u32 activity = add_weighted(0, plus(quad.values[0], quad.values[1]), 1, 1);
            zero_bin = max(i32(band.widest_zero_bin - (activity >> ACTIVITY_SHIFT)), i32(band.narrowest_zero_bin));
        }
        Twin to_top_bit = times(ONES, (1u << TOP_BIT) - zero_bin);
#pragma unroll
        for (u32 row = 0; row < 2; row++)
            quad.significant[row] = bit_of_each(plus(quad.values[row], to_top_bit), TOP_BIT);
        return quad;
    }

    INLINE void finish_quantising(Quad<Twin>& quad, const Coefficients<Twin>& pair, u32 index) const {
#pragma unroll
        for (u32 row = 0; row < 2; row++) {
            Twin less_one =
                LOSSY ? steps_above_offset(quad.values[row], band) : quad.values[row] - quad.significant[row];
            quad.values[row] = plus(times(less_one, 2), pair.rows[row].quads[index] >> TOP_BIT & quad.significant[row]);
        }
    }

    // For a step with no significant sample in or next to it.
    INLINE void skip(u32 pair) {
        lower_rows[pair & ring_mask] = {};
        rho_of_last_step = 0;
    }

    // `pair` counts the lanes of all steps. The whole warp calls this.
    INLINE PairCode<Twin> code(const Quad<Twin> (&quads)[2], u32 pair, bool first_row, u32 existing) {
        u32 rho[2], column = column_of(pair), pair_above = pair - (1 << row_shift);
#pragma unroll
        for (u32 i = 0; i < 2; i++) {
            rho[i] = add_weighted(0, quads[i].significant[0], RHO_UNIT, 4 * RHO_UNIT);
            rho[i] = add_weighted(rho[i], quads[i].significant[1], 2 * RHO_UNIT, 8 * RHO_UNIT);
        }
        u32 rho_to_left =
            __shfl_sync(ALL_LANES, lane_index() == WARP - 1 ? rho_of_last_step : rho[1], lane_index() - 1);
        rho_of_last_step = rho[1];
        const u32 rho_before[2] = {column > 0 ? rho_to_left : 0, rho[0]};

        __syncwarp();
        lower_rows[pair & ring_mask] = {{quads[0].exponent_bits(1), quads[1].exponent_bits(1)}};
        __syncwarp();
        PairRow<Twin> above = lower_rows[pair_above & ring_mask];
        const Half* halves = reinterpret_cast<const Half*>(lower_rows);
        u32 above_left = column > 0 ? halves[4 * ((pair_above - 1) & ring_mask) + 3] : 0;
        u32 above_right = column_of(pair + 1) > 0 ? halves[4 * ((pair_above + 1) & ring_mask)] : 0;
        // The two samples above each of the pair's three vertical edges.
        const u32 corners[3] = {above_left | left(above.quads[0]), right(above.quads[0]) | left(above.quads[1]),
                                right(above.quads[1]) | above_right};

        PairCode<Twin> code;
#pragma unroll
        for (u32 i = 0; i < 2; i++) {
            u32 before = rho_before[i] / RHO_UNIT;
            u32 context = min(corners[i], 1u) + (before >= 4 ? 2 : 0) + 4 * min(corners[i + 1], 1u);
            if (first_row) context = FIRST_ROW_UNIT / CONTEXT_UNIT + (before >> 1 | (before & 1));
            code.quads[i] =
                code_quad(quads[i], rho[i], context * CONTEXT_UNIT, corners[i] | corners[i + 1], existing > i);
        }
        const QuadCode<Twin>&first = code.quads[0], &second = code.quads[1];
        // An entry holds the code, its length from bit 16, an event in bit 24, and in bit 31 whether there is one.
        u32 residual = load<u32>(residuals, (first_row * 32 + first.residual) * 32 + second.residual);
        code.vlc = first.codeword | (second.codeword | u16(residual) << second.codeword_length)
                                        << first.codeword_length;
        code.vlc_length = first.codeword_length + second.codeword_length + u8(residual >> 16);
        code.events = first.event | second.event << first.has_event;
        code.event_count = first.has_event + second.has_event;
        if (first_row) {
            code.events |= (residual >> 24 & 1) << code.event_count;
            code.event_count += residual >> 31;
        }
        return code;
    }
};
