// The HT cleanup pass: quantises a code-block, and writes its MagSgn, MEL and VLC bytes to scratch memory.
// With the 9/7 wavelet it first adds the errors of a sample of the block's quads to its band's sums.
//
// Grid:   x counts groups of a part's code-blocks; y is the part.
// Block:  up to eight warps, which share only the codeword table.
// Warp:   one code-block, 32 pairs of quads at each step (see coefficients.cuh).
// Lane:   a pair of quads. One packed prefix sum gives it its bit position in all three streams.
// Shared: dynamic, laid out by `WarpMemory`, with one `Buffers` for each warp.
#include "bit_stream.cuh"
#include "coder_memory.cuh"
#include "common/stage_clock.cuh"
#include "errors.cuh"
#include "mel.cuh"

// A step adds at most 22 bits for each of 256 samples.
constexpr u32 MAGSGN_STEP_BITS = 22 * 256, MAGSGN_BITS = 8 * 1792;

// A block has at most 1,280 events of 6 bits.
constexpr u32 MEL_BUFFER_BYTES = 976 + STREAM_SLACK_BYTES;

struct alignas(16) Buffers {
    u32 magsgn[(MAGSGN_BITS / 8 + STREAM_SLACK_BYTES) / 4];
    // A block has at most 1,024 quads of 15 bits, after 12 that are reserved for Scup.
    u32 vlc[(1936 + STREAM_SLACK_BYTES) / 4];
    // Each quad may have an event, and each of 256 pairs in the first row one more.
    u32 events[2 * WARP];
};

static_assert(sizeof(Buffers) == 4272, "CODER_BUFFER_BYTES in src/cuda/encode/abi.rs");

// A quad's samples go out column by column.
INLINE void put_magsgn(u32* words, u32 position, const QuadCode<u32>& quad) {
    u32 first = left(quad.bits[0]) | __funnelshift_l(0, left(quad.bits[1]), quad.lengths[0]);
    u32 second = right(quad.bits[0]) | right(quad.bits[1]) << right(quad.lengths[0]);
    put_bits(words, position, first | u64(second) << left(quad.lengths[0] + quad.lengths[1]));
}

INLINE void put_magsgn(u32* words, u32 position, const QuadCode<u64>& quad) {
    put_bits(words, position, left(quad.bits[0]) | u64(left(quad.bits[1])) << left(quad.lengths[0]));
    position += left(quad.lengths[0]) + left(quad.lengths[1]);
    put_bits(words, position, right(quad.bits[0]) | u64(right(quad.bits[1])) << right(quad.lengths[0]));
}

class SegmentWriter {
    static constexpr u32 VLC_SHIFT = 13, EVENT_SHIFT = 23, SCUP_PLACE_BITS = 12;
    Buffers& buffers;
    BitStream<MagSgnRule> magsgn;
    BitStream<VlcRule> vlc;
    u32* const mel_output;
    u32 event_count = 0;

public:
    INLINE SegmentWriter(Buffers& buffers, u32* scratch, const Block& block)
        : buffers(buffers),
          magsgn(buffers.magsgn, scratch),
          vlc(buffers.vlc, scratch + block.vlc / 4),
          mel_output(scratch + block.mel / 4) {
        if (lane_index() == 0) buffers.vlc[0] = low_bits(SCUP_PLACE_BITS);
        vlc.count = SCUP_PLACE_BITS;
    }

    INLINE void add_empty_quads(u32 count) { event_count += count; }

    template <class Packed2> INLINE void add(const PairCode<Packed2>& code) {
        if (magsgn.count > MAGSGN_BITS - MAGSGN_STEP_BITS) magsgn.flush();
        u32 first_length = code.quads[0].magsgn_length();
        u32 own = first_length + code.quads[1].magsgn_length() + (code.vlc_length << VLC_SHIFT) +
                  (code.event_count << EVENT_SHIFT);
        u32 inclusive = warp_inclusive_sum(own), before = inclusive - own, total = warp_last(inclusive);

        u32 position = magsgn.count + before % (1 << VLC_SHIFT);
        put_magsgn(buffers.magsgn, position, code.quads[0]);
        put_magsgn(buffers.magsgn, position + first_length, code.quads[1]);
        put_bits(buffers.vlc, vlc.count + before % (1 << EVENT_SHIFT) / (1 << VLC_SHIFT), code.vlc);
        if (code.events) put_bits(buffers.events, event_count + (before >> EVENT_SHIFT), code.events);

        magsgn.count += total % (1 << VLC_SHIFT);
        vlc.count += total % (1 << EVENT_SHIFT) / (1 << VLC_SHIFT);
        event_count += total >> EVENT_SHIFT;
    }

    INLINE SegmentLengths finish(const MelTable& table) {
        if (lane_index() == 0) put_bits(buffers.magsgn, magsgn.count, 0xFFu);
        StreamEnd magsgn_end = magsgn.finish(), vlc_end = vlc.finish();
        // MEL reuses MagSgn's buffer.
        __syncwarp();
        warp_clear(buffers.magsgn, MEL_BUFFER_BYTES);
        __syncwarp();
        BitStream<MsbFirstRule> mel(buffers.magsgn, mel_output);
        code_mel(table, buffers.events, event_count, mel);
        return {u16(magsgn_end.bytes - magsgn_end.last_is_ff), u16(vlc_end.bytes), u16(mel.finish_without_ff())};
    }
};

template <class Packed2, bool LOSSY> INLINE void code_block(const Tables& tables, const CoderLaunch& launch) {
    const Part part = tables.part(blockIdx.y);
    const u32 place = blockIdx.x * (blockDim.x / WARP) + warp_index(), index = part.first_block + place;
    const Block block = tables.block(place < part.blocks ? index : 0);
    if (blockIdx.x * (blockDim.x / WARP) >= part.blocks) return;
    const Band band = load<Band>(part.bands, block.band);
    BlockReader<Packed2> reader(part, block);
    if (place < part.blocks) reader.prefetch_block();
    const WarpMemory<Packed2> memory(tables, launch, sizeof(Buffers));
    if (place >= part.blocks) return;

    StageClock<STAGES> stages;
    if (LOSSY) {
        add_sampled_errors(reader, band, part, index, part.errors(block.band));
        stages.end_stage(QUANTIZE);
    }
    QuadCoder<Packed2> coder(tables, memory.codewords, memory.ring, launch.ring_entries, reader.row_shift);
    SegmentWriter writer(*reinterpret_cast<Buffers*>(memory.buffers), part.in_scratch<u32>(block.scratch), block);
    const u32 row_lanes = 1 << reader.row_shift, end = reader.quad_rows() * row_lanes;
    // A step from here on has no significant neighbour to its left or above, so it is skipped if it is empty itself.
    u32 skip_from = 0;
    Coefficients<Packed2> next = reader.read_next(lane_index());
    for (u32 start = 0; start < end; start += WARP) {
        const u32 pair = start + lane_index(), quad_count = next.quad_count;
        const PairQuantiser<Packed2, LOSSY> quantiser(band, next);
        next = reader.read_next(pair + WARP);
        if (__any_sync(ALL_LANES, quantiser.has_significant())) {
            skip_from = start + WARP + row_lanes + 1;
        } else if (start >= skip_from) {
            coder.skip(pair);
            writer.add_empty_quads(warp_sum(quad_count));
            stages.end_stage(LOSSY ? QUANTIZE : HT_ENCODE);
            continue;
        }
        const Quad<Packed2> quads[2] = {quantiser.quad(0), quantiser.quad(1)};
        stages.end_stage(LOSSY ? QUANTIZE : HT_ENCODE);
        writer.add(coder.code(quads, pair, pair < row_lanes, quad_count));
        stages.end_stage(HT_ENCODE);
    }
    SegmentLengths lengths = skip_from > 0 ? writer.finish(MelTable(tables.mel)) : SegmentLengths{};
    if (lane_index() == 0) global<SegmentLengths>(part.segment_lengths)[index] = lengths;
    stages.end_stage(HT_ENCODE);
    stages.report(tables.cycles);
}

CODER_KERNEL(code_blocks_53_narrow, code_block<u32, false>)
CODER_KERNEL(code_blocks_53_wide, code_block<u64, false>)
CODER_KERNEL(code_blocks_97_narrow, code_block<u32, true>)
CODER_KERNEL(code_blocks_97_wide, code_block<u64, true>)
