// Counts the coded bits of a sample of each code-block's quad rows, for rate control. `first_sampled_row` on the host
// defines which rows.
//
// Grid:   x counts groups of a part's code-blocks; y is the part.
// Block:  up to eight warps, which share only the codeword table.
// Warp:   one code-block. It codes each sampled row below the row above it, which only gives the context.
// Lane:   a pair of quads at each step.
// Shared: dynamic, laid out by `WarpMemory`, with no buffers.
#include "coder_memory.cuh"

struct alignas(8) RowSample {
    u32 bits;
    u16 events, ones;
};

static_assert(sizeof(RowSample) == 8, "as in src/cuda/encode/abi.rs");

template <class Packed2> INLINE void sample_block(const Tables& tables, const CoderLaunch& launch) {
    const Part part = tables.part(blockIdx.y);
    const u32 place = blockIdx.x * (blockDim.x / WARP) + warp_index(), period = part.sampling_period;
    const Block block = tables.block(place < part.blocks ? part.first_block + place : 0);
    const Band band = load<Band>(part.bands, block.band);
    const WarpMemory<Packed2> memory(tables, launch, 0);
    if (place >= part.blocks) return;

    const BlockReader<Packed2> reader(part, block);
    QuadCoder<Packed2> coder(tables, memory.codewords, memory.ring, launch.ring_entries, reader.row_shift);
    const u32 first_row = __umulhi(place * 0x9E3779B9, period);
    const u32 rows = (reader.quad_rows() + period - 1 - first_row) / period;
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
    const RowSample sample = {warp_sum(bits), u16(warp_sum(events)), u16(warp_sum(ones))};
    if (lane_index() == 0) global<RowSample>(part.report)[place] = sample;
}

CODER_KERNEL(sample_blocks_narrow, sample_block<u32>)
CODER_KERNEL(sample_blocks_wide, sample_block<u64>)
