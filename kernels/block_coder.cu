// The HT cleanup pass: quantises a code-block, writes its MagSgn and VLC bytes, and lists its MEL events.
//
// A warp owns a code-block; quads.cuh says how its lanes share it. One packed prefix sum gives each
// lane its place in all three streams. Dynamic shared memory holds the codeword table, then for each
// warp its `Buffers` and its ring of `ring_entries` rows.
//
// Grid: x counts a part's code-blocks, a warp each; y is the part.
#include "bit_stream.cuh"
#include "profile.cuh"
#include "quads.cuh"

struct CoderLaunch {
    u32 ring_entries;
};

// A step adds at most 22 bits for each of 256 samples.
constexpr u32 MAGSGN_STEP_BITS = 22 * 256, MAGSGN_BITS = 8 * 1792;

struct alignas(16) Buffers {
    u32 magsgn[(MAGSGN_BITS / 8 + STREAM_SLACK_BYTES) / 4];
    // A block has at most 1,024 quads of 15 bits, after 12 that hold the place of Scup.
    u32 vlc[(1936 + STREAM_SLACK_BYTES) / 4];
    // Each quad may have an event, and each of 256 pairs in the first row one more.
    u32 events[(1024 + 256) / 32];
};

static_assert(sizeof(Buffers) == 4176, "CODER_BUFFER_BYTES in src/cuda/abi.rs");

template <class Twin> struct WarpMemory {
    const u16* codewords;
    Buffers* buffers;
    PairRow<Twin>* ring;

    // The whole thread block makes these together.
    INLINE WarpMemory(const Tables& tables, const CoderLaunch& launch) {
        u8* shared = dynamic_shared();
        u32 own_bytes = sizeof(Buffers) + launch.ring_entries * sizeof(PairRow<Twin>);
        codewords = reinterpret_cast<const u16*>(shared);
        buffers = reinterpret_cast<Buffers*>(shared + CODEWORDS * sizeof(u16) + warp_index() * own_bytes);
        ring = reinterpret_cast<PairRow<Twin>*>(buffers + 1);
        warp_clear(buffers, own_bytes);
        block_load_table(shared, tables.codewords, CODEWORDS * sizeof(u16));
    }
};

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
    u32* const event_output;
    u32 event_count = 0;

public:
    INLINE SegmentWriter(Buffers& buffers, u32* scratch, const Block& block)
        : buffers(buffers),
          magsgn(buffers.magsgn, scratch),
          vlc(buffers.vlc, scratch + block.vlc / 4),
          event_output(scratch + block.events / 4) {
        if (lane_index() == 0) buffers.vlc[0] = low_bits(SCUP_PLACE_BITS);
        vlc.count = SCUP_PLACE_BITS;
    }

    INLINE void add_empty_quads(u32 count) { event_count += count; }

    template <class Twin> INLINE void add(const PairCode<Twin>& code) {
        if (magsgn.count > MAGSGN_BITS - MAGSGN_STEP_BITS) magsgn.make_room();
        u32 first_length = code.quads[0].magsgn_length();
        u32 own = first_length + code.quads[1].magsgn_length() + (code.vlc_length << VLC_SHIFT) +
                  (code.event_count << EVENT_SHIFT);
        u32 through = warp_prefix_sum(own), before = through - own, total = warp_last(through);

        u32 position = magsgn.count + before % (1 << VLC_SHIFT);
        put_magsgn(buffers.magsgn, position, code.quads[0]);
        put_magsgn(buffers.magsgn, position + first_length, code.quads[1]);
        put_bits(buffers.vlc, vlc.count + before % (1 << EVENT_SHIFT) / (1 << VLC_SHIFT), code.vlc);
        if (code.events) put_bits(buffers.events, event_count + (before >> EVENT_SHIFT), code.events);

        magsgn.count += total % (1 << VLC_SHIFT);
        vlc.count += total % (1 << EVENT_SHIFT) / (1 << VLC_SHIFT);
        event_count += total >> EVENT_SHIFT;
    }

    INLINE SegmentLengths finish() {
        if (lane_index() == 0) put_bits(buffers.magsgn, magsgn.count, 0xFFu);
        StreamEnd magsgn_end = magsgn.finish(), vlc_end = vlc.finish();
        for (u32 i = lane_index(); 32 * i < event_count; i += WARP) event_output[i] = buffers.events[i];
        return {u16(magsgn_end.bytes - magsgn_end.last_is_ff), u16(vlc_end.bytes), 0, u16(event_count)};
    }
};

template <class Twin, bool LOSSY> INLINE void code_block(const Tables& tables, const CoderLaunch& launch) {
    const Part part = tables.part(blockIdx.y);
    u32 index = blockIdx.x * (blockDim.x / WARP) + warp_index();
    bool has_block = index < part.blocks;
    index = part.first_block + (has_block ? index : 0);
    const Block block = tables.block(index);
    WarpMemory<Twin> memory(tables, launch);
    if (!has_block) return;

    StageClock stages;
    QuadCoder<Twin, LOSSY> coder(tables, part, block, memory.codewords, memory.ring, launch.ring_entries);
    SegmentWriter writer(*memory.buffers, part.in_scratch<u32>(block.scratch), block);
    coder.announce();
    const u32 end = coder.quad_rows() << coder.row_shift, context_reach = (1 << coder.row_shift) + 1;
    // Steps from here on have no significant sample before them that is near enough to matter.
    u32 quiet_from = 0;
    Coefficients<Twin> next = coder.read(coder.column_of(lane_index()), lane_index() >> coder.row_shift);
    for (u32 start = 0; start < end; start += WARP) {
        const u32 pair = start + lane_index(), quad_row = pair >> coder.row_shift;
        const u32 existing = coder.existing_quads(coder.column_of(pair), quad_row);
        const Coefficients<Twin> coefficients = next;
        next = coder.read(coder.column_of(pair + WARP), (pair + WARP) >> coder.row_shift);

        Quad<Twin> quads[2] = {coder.find_significant(coefficients, 0), coder.find_significant(coefficients, 1)};
        Twin significant =
            quads[0].significant[0] | quads[0].significant[1] | quads[1].significant[0] | quads[1].significant[1];
        if (__any_sync(ALL_LANES, significant != 0)) {
            quiet_from = start + WARP + context_reach;
        } else if (start >= quiet_from) {
            coder.skip(pair);
            writer.add_empty_quads(__popc(__ballot_sync(ALL_LANES, existing > 0)) +
                                   __popc(__ballot_sync(ALL_LANES, existing > 1)));
            stages.end_of(LOSSY ? QUANTIZE : HT_ENCODE);
            continue;
        }
        coder.finish_quantising(quads[0], coefficients, 0);
        coder.finish_quantising(quads[1], coefficients, 1);
        stages.end_of(LOSSY ? QUANTIZE : HT_ENCODE);
        writer.add(coder.code(quads, pair, quad_row == 0, existing));
        stages.end_of(HT_ENCODE);
    }
    SegmentLengths lengths = quiet_from > 0 ? writer.finish() : SegmentLengths{};
    if (lane_index() == 0) global<SegmentLengths>(part.segment_lengths)[index] = lengths;
    stages.end_of(HT_ENCODE);
    stages.report(tables);
}

#define CODER_KERNEL(name, ...)                                                                 \
    extern "C" __global__ __launch_bounds__(256) void name(Tables tables, CoderLaunch launch) { \
        __VA_ARGS__(tables, launch);                                                            \
    }

CODER_KERNEL(code_blocks_53_narrow, code_block<u32, false>)
CODER_KERNEL(code_blocks_53_wide, code_block<u64, false>)
CODER_KERNEL(code_blocks_97_narrow, code_block<u32, true>)
CODER_KERNEL(code_blocks_97_wide, code_block<u64, true>)
