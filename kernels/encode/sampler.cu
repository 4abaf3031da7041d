// The trials of rate control that write no bits: each code-block's estimated size, or its errors, from a sample of its
// quad rows. `first_sampled_row` on the host defines which rows.
//
// Grid:   x counts groups of a part's code-blocks; y is the part.
// Block:  up to eight warps, which share only the codeword table.
// Warp:   one code-block. For each set of steps it codes each sampled row below the row above it, which only gives the
//         context.
// Lane:   a pair of quads at each step.
// Shared: dynamic, laid out by `WarpMemory`, with no buffers.
#include "coder_memory.cuh"
#include "errors.cuh"

// As `RowSample` on the host, which explains the constants.
struct RowSample {
    u32 bits, events, ones;

    INLINE u32 block_bits(u32 first_row, u32 height, u32 period) const {
        constexpr u32 BLOCK_OVERHEAD_BITS = 40, SINGLE_QUAD_MAX_BITS = 23, MISSED_BITS_PER_ROW = 21;
        const u32 zeros = events - ones, run_bits = highest_bit(min(max(zeros / (ones + 1), 1u), 32u));
        const u32 emitted = bits + ones * (1 + run_bits) + (zeros >> run_bits), quad_rows = (height + 1) / 2;
        const u32 missed = ones == 1 && bits <= SINGLE_QUAD_MAX_BITS ? MISSED_BITS_PER_ROW * (max(period, 8u) - 8) : 0;
        if (quad_rows <= period) return emitted * period + missed + BLOCK_OVERHEAD_BITS * period / quad_rows;
        const u32 lines = height - 2 * first_row;
        return emitted * height / (lines / (2 * period) * 2 + min(lines % (2 * period), 2u)) + missed +
               BLOCK_OVERHEAD_BITS;
    }
};

template <class Packed2> INLINE RowSample sample_rows(const BlockReader<Packed2>& reader, QuadCoder<Packed2> coder,
                                                      const Band& band, u32 first_row, u32 period) {
    const u32 rows = (reader.quad_rows() + period - 1 - first_row) >> highest_bit(period);
    u32 bits = 0, events = 0, ones = 0;
    for (u32 start = 0; start < 2 * rows << reader.row_shift; start += WARP) {
        const u32 pair = start + lane_index(), row = pair >> reader.row_shift;
        const i32 quad_row = first_row + row / 2 * period + row % 2 - 1;
        const Coefficients<Packed2> coefficients = reader.read(reader.column_of(pair), quad_row);
        const PairQuantiser<Packed2, true> quantiser(band, coefficients);
        const Quad<Packed2> quads[2] = {quantiser.quad(0), quantiser.quad(1)};
        const PairCode<Packed2> code = coder.code(quads, pair, quad_row == 0, coefficients.quad_count);
        if (row % 2 == 0) continue;
        bits += code.quads[0].magsgn_length() + code.quads[1].magsgn_length() + code.vlc_length;
        events += code.event_count;
        ones += __popc(code.events);
    }
    return {warp_sum(bits), warp_sum(events), warp_sum(ones)};
}

template <class Packed2> INLINE void sample_block(const Tables& tables, const CoderLaunch& launch) {
    const Part part = tables.part(blockIdx.y);
    if (blockIdx.x * (blockDim.x / WARP) >= part.blocks) return;
    const u32 place = blockIdx.x * (blockDim.x / WARP) + warp_index(), index = part.first_block + place;
    const Block block = tables.block(place < part.blocks ? index : 0);
    const BlockReader<Packed2> reader(part, block);
    const u32 period = part.sampling_period, first_row = first_sampled_row(index, period);
    if (period == 0) {
        if (place >= part.blocks) return;
        const Band band = load<Band>(part.bands, block.band);
        return add_sampled_errors(reader, band, part, index, part.errors(block.band));
    }
    const WarpMemory<Packed2> memory(tables, launch, 0);
    if (place >= part.blocks || first_row >= reader.quad_rows()) return;

    const QuadCoder<Packed2> coder(tables, memory.codewords, memory.ring, launch.ring_entries, reader.row_shift);
#pragma unroll 1
    for (u32 set = 0; set < part.step_sets; set++) {
        // What the ring still holds of the set before lies above the first row, whose codes are not counted.
        const Band band = load<Band>(part.bands, set * part.band_count + block.band);
        const RowSample sample = sample_rows(reader, coder, band, first_row, period);
        if (sample.bits == 0 || lane_index() > 0) continue;
        atomicAdd(&global<Sizes>(part.sums)->bits[set], u64(sample.block_bits(first_row, block.height, period)));
    }
}

CODER_KERNEL(sample_blocks_narrow, sample_block<u32>)
CODER_KERNEL(sample_blocks_wide, sample_block<u64>)
