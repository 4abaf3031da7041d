// Sizes a sample of each code-block's quad rows, for rate control. src/codec/rate.rs says which rows.
//
// A warp owns a code-block, and treats each sampled row and the one above it as two rows of a shorter
// block, of which only the second counts. Dynamic shared memory and the grid are as in block_coder.cu.
#include "coder_memory.cuh"

struct alignas(8) RowSample {
    u32 bits;
    u16 events, ones;
};

template <class Twin> INLINE void sample_block(const Tables& tables, const CoderLaunch& launch) {
    const Part part = tables.part(blockIdx.y);
    const u32 place = blockIdx.x * (blockDim.x / WARP) + warp_index(), period = part.sampling_period;
    const Block block = tables.block(place < part.blocks ? part.first_block + place : 0);
    const Band band = load<Band>(part.bands, block.band);
    const WarpMemory<Twin> memory(tables, launch, 0);
    if (place >= part.blocks) return;

    const BlockReader<Twin> reader(part, block);
    QuadCoder<Twin> coder(tables, memory.codewords, memory.ring, launch.ring_entries, reader.row_shift);
    const u32 first_row = __umulhi(place * 0x9E3779B9, period);
    const u32 rows = (reader.quad_rows() + period - 1 - first_row) / period;
    u32 bits = 0, events = 0, ones = 0;
    for (u32 start = 0; start < 2 * rows << reader.row_shift; start += WARP) {
        const u32 pair = start + lane_index(), row = pair >> reader.row_shift;
        const i32 quad_row = first_row + row / 2 * period + row % 2 - 1;
        const Coefficients<Twin> coefficients = reader.read(reader.column_of(pair), quad_row);
        const PairQuantiser<Twin, true> quantiser(band, coefficients);
        const Quad<Twin> quads[2] = {quantiser.quad(0), quantiser.quad(1)};
        const PairCode<Twin> code = coder.code(quads, pair, quad_row == 0, coefficients.existing);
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
