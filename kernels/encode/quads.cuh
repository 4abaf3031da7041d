// From quantised quads to their codes, 32 pairs of quads at a time.
//
// The encoder knows every magnitude beforehand, so a lane needs only its left neighbour's significance
// and the row above, which passes through a ring in shared memory.
#pragma once
#include "coefficients.cuh"

// The codeword table is indexed by row kind, context, significance and top pattern.
constexpr u32 RHO_UNIT = 16, CONTEXT_UNIT = 256, FIRST_ROW_UNIT = 2048, CODEWORDS = 2 * FIRST_ROW_UNIT;

template <class Packed2> struct QuadCode {
    u32 codeword, codeword_length, residual;
    bool has_event, event;
    // The MagSgn bits of each sample, and their counts.
    Packed2 bits[2], lengths[2];

    INLINE u32 magsgn_length() const { return add_weighted(0, plus(lengths[0], lengths[1]), 1, 1); }
};

template <class Packed2> struct PairCode {
    QuadCode<Packed2> quads[2];
    u32 vlc, vlc_length, events, event_count;
};

template <class Packed2> class QuadCoder {
    typedef typename Halves<Packed2>::Half Half;
    static constexpr u32 ENTRY = sizeof(PairRow<Packed2>);

    const u16* const codewords;
    const u64 residuals;
    u8* const ring;
    const u32 ring_mask, row_lanes;
    u32 rho_of_last_step = 0;

    template <class T> INLINE T& in_ring(u32 offset) const {
        return *reinterpret_cast<T*>(ring + (offset & ring_mask));
    }

    INLINE QuadCode<Packed2> code_quad(const Quad<Packed2>& quad, u32 rho, u32 row_and_context, u32 above,
                                       bool exists) const {
        Packed2 upper = quad.exponent_bits(0), lower = quad.exponent_bits(1);
        i32 highest = highest_bit(left(upper | lower) | right(upper | lower));
        i32 kappa = highest_bit((rho & (rho - 1) ? above : 0) | 2);
        // With no residual this is one past every sample's bits, which leaves the top pattern empty.
        u32 top_bit = max(highest, kappa), bound = max(highest + 1, kappa);
        u32 index = add_weighted((exists ? row_and_context : 0) + rho, bit_of_each(upper, top_bit), 1, 4);
        u32 entry = codewords[add_weighted(index, bit_of_each(lower, top_bit), 2, 8)];

        QuadCode<Packed2> code;
        code.codeword = entry >> 9;
        code.codeword_length = entry >> 4 & 7;
        code.residual = bound - kappa;
        code.has_event = exists && row_and_context % FIRST_ROW_UNIT == 0;
        code.event = code.has_event && rho != 0;
        // The entry's low four bits mark the samples whose top bit the codeword implies.
        Packed2 known = Packed2(entry & 15) * ((Packed2(1) << (Halves<Packed2>::BITS - 2)) + 1);
#pragma unroll
        for (u32 row = 0; row < 2; row++) {
            Packed2 implied = bit_of_each(known, row);
            code.bits[row] = quad.values[row] & ~times(implied, 1u << top_bit);
            code.lengths[row] = times(quad.significant[row], bound) - implied;
        }
        return code;
    }

public:
    // `ring` is zeroed, and has a power of two of entries: at least a row of pairs and 33.
    INLINE QuadCoder(const Tables& tables, const u16* codewords, u8* ring, u32 ring_entries, u32 row_shift)
        : codewords(codewords),
          residuals(tables.residuals),
          ring(ring),
          ring_mask(ring_entries * ENTRY - 1),
          row_lanes(1 << row_shift) {}

    // Replaces `code` for a step with no significant sample in or next to it.
    INLINE void skip(u32 pair) {
        __syncwarp();
        in_ring<PairRow<Packed2>>(pair * ENTRY) = {};
        rho_of_last_step = 0;
    }

    // `pair` counts the lanes of all steps. The whole warp calls this.
    INLINE PairCode<Packed2> code(const Quad<Packed2> (&quads)[2], u32 pair, bool first_row, u32 quad_count) {
        const bool has_left = pair & (row_lanes - 1), has_right = (pair + 1) & (row_lanes - 1);
        u32 rho[2];
#pragma unroll
        for (u32 i = 0; i < 2; i++) {
            rho[i] = add_weighted(0, quads[i].significant[0], RHO_UNIT, 4 * RHO_UNIT);
            rho[i] = add_weighted(rho[i], quads[i].significant[1], 2 * RHO_UNIT, 8 * RHO_UNIT);
        }
        u32 rho_to_left =
            __shfl_sync(ALL_LANES, lane_index() == WARP - 1 ? rho_of_last_step : rho[1], lane_index() - 1);
        rho_of_last_step = rho[1];
        const u32 rho_before[2] = {has_left ? rho_to_left : 0, rho[0]};

        __syncwarp();
        in_ring<PairRow<Packed2>>(pair * ENTRY) = {{quads[0].exponent_bits(1), quads[1].exponent_bits(1)}};
        __syncwarp();
        const u32 over = (pair - row_lanes) * ENTRY;
        const PairRow<Packed2> above = in_ring<PairRow<Packed2>>(over);
        u32 above_left = has_left ? in_ring<Half>(over - sizeof(Half)) : 0;
        u32 above_right = has_right ? in_ring<Half>(over + ENTRY) : 0;
        // The two samples above each of the pair's three vertical edges.
        const u32 corners[3] = {above_left | left(above.quads[0]), right(above.quads[0]) | left(above.quads[1]),
                                right(above.quads[1]) | above_right};

        u32 contexts[2];
#pragma unroll
        for (u32 i = 0; i < 2; i++) {
            contexts[i] =
                min(corners[i], 1u) + 2 * min(rho_before[i] & 12 * RHO_UNIT, 1u) + 4 * min(corners[i + 1], 1u);
        }
        // The vote makes this a uniform branch, which later steps skip.
        const bool has_first_row = __any_sync(ALL_LANES, first_row);
        if (has_first_row) {
#pragma unroll
            for (u32 i = 0; i < 2; i++) {
                u32 before = rho_before[i] / RHO_UNIT;
                if (first_row) contexts[i] = FIRST_ROW_UNIT / CONTEXT_UNIT + (before >> 1 | (before & 1));
            }
        }

        PairCode<Packed2> code;
#pragma unroll
        for (u32 i = 0; i < 2; i++) {
            code.quads[i] =
                code_quad(quads[i], rho[i], contexts[i] * CONTEXT_UNIT, corners[i] | corners[i + 1], quad_count > i);
        }
        const QuadCode<Packed2>&first = code.quads[0], &second = code.quads[1];
        // An entry holds the code, its length from bit 16, an event in bit 24, and in bit 31 whether there is one.
        u32 residual = load<u32>(residuals, (first_row * 32 + first.residual) * 32 + second.residual);
        code.vlc = first.codeword | (second.codeword | u16(residual) << second.codeword_length)
                                        << first.codeword_length;
        code.vlc_length = first.codeword_length + second.codeword_length + u8(residual >> 16);
        code.events = first.event | second.event << first.has_event;
        code.event_count = first.has_event + second.has_event;
        if (has_first_row) {
            code.events |= (residual >> 24 & 1) << code.event_count;
            code.event_count += residual >> 31;
        }
        return code;
    }
};
