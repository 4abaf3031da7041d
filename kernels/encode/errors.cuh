// Adds up the quantisation errors of a sample of a code-block's quads. `ErrorSampling` on the host defines which quads,
// and `Quantiser::error` their errors.
#pragma once
#include "coefficients.cuh"

constexpr u32 STRIP_PAIRS = 4, STRIP_STAGGER = 5, ERROR_ROUNDING_BITS = 3;

INLINE u32 first_sampled_row(u32 block, u32 period) { return __umulhi(block * 0x9E3779B9, period); }

// One lane's terms of `ErrorSums`. Those of a whole warp fit in 32 bits.
struct LaneErrors {
    i32 squares = 0, magnitudes = 0, across = 0, down = 0, significant = 0, significant_magnitudes = 0;

    // `value` is as in `Quad`. Gives the error with the coefficient's sign.
    INLINE i32 add(const Band& band, u32 magnitude, bool is_negative, u32 is_significant, u32 value) {
        const u32 scaled = magnitude << band.error_shifts[0] >> band.error_shifts[1];
        const u32 half_steps = (value & ~1u) + 3 * is_significant;
        const i32 error =
            i32(scaled - half_steps * band.half_step + (1 << (ERROR_ROUNDING_BITS - 1))) >> ERROR_ROUNDING_BITS;
        squares += error * error;
        magnitudes += abs(error);
        significant += is_significant;
        significant_magnitudes += is_significant * abs(error);
        return is_negative ? -error : error;
    }
};

// `index` is the block's in the plan. The whole warp calls this, and a lane takes a pair of quads at each step.
template <class Packed2> INLINE void add_sampled_errors(const BlockReader<Packed2>& reader, const Band& band,
                                                        const Part& part, u32 index, ErrorSums& sums) {
    if (index & part.error_block_mask) return;
    constexpr u32 TOP_BIT = Halves<Packed2>::BITS - 1;
    const u32 period = part.error_period, first_row = first_sampled_row(index, period);
    const u32 end = ((reader.quad_rows() + period - 1) >> highest_bit(period)) << reader.row_shift;
#pragma unroll 1
    for (u32 start = 0; start < end; start += WARP) {
        const u32 pair = start + lane_index(), column = reader.column_of(pair);
        const u32 phase = (first_row + column / STRIP_PAIRS * STRIP_STAGGER) & (period - 1);
        const Coefficients<Packed2> coefficients = reader.read(column, (pair >> reader.row_shift) * period + phase);
        const PairQuantiser<Packed2, true> quantiser(band, coefficients);
        LaneErrors lane;
#pragma unroll
        for (u32 i = 0; i < 2; i++) {
            const Quad<Packed2> quad = quantiser.quad(i);
            i32 lefts[2], rights[2];
#pragma unroll
            for (u32 row = 0; row < 2; row++) {
                const Packed2 magnitudes = quantiser.magnitudes_of(i, row), samples = coefficients.rows[row].quads[i];
                lefts[row] = lane.add(band, left(magnitudes), left(samples) >> TOP_BIT, left(quad.significant[row]),
                                      left(quad.values[row]));
                rights[row] = lane.add(band, right(magnitudes), right(samples) >> TOP_BIT, right(quad.significant[row]),
                                       right(quad.values[row]));
            }
            lane.across += lefts[0] * rights[0] + lefts[1] * rights[1];
            lane.down += lefts[0] * lefts[1] + rights[0] * rights[1];
        }
        const i32 terms[6] = {lane.squares, lane.magnitudes,  lane.across,
                              lane.down,    lane.significant, lane.significant_magnitudes};
        // Lane n takes term n, so that one instruction adds all six.
        i32 own = 0;
#pragma unroll
        for (u32 n = 0; n < 6; n++) {
            const i32 total = warp_sum(terms[n]);
            own = lane_index() == n ? total : own;
        }
        if (own != 0) atomicAdd(&sums.terms[lane_index()], u64(own));
    }
}
