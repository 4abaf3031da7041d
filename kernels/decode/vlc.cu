// Decodes the MEL and VLC streams of the cleanup pass into pair words. Each codeword depends on the one before, so
// the time of a launch is that of one code-block, until there are enough to fill the GPU.
//
// Grid:   x counts groups of code-blocks; y is the picture.
// Thread: one code-block, in groups of four pairs of quads.
// Shared: the tables of src/cuda/decode/codes.rs, which explains their entries. After them, for each group of a row
//         and one more, each thread has the significance of the 16 samples above.
#include "streams.cuh"

constexpr u32 VLC_THREADS = 128;
constexpr u32 GROUP_PAIRS = 4;

struct alignas(8) MelStep {
    u32 events, control;
};

struct alignas(16) VlcTables {
    // For the first row, and for the others.
    u32 codewords[2][8 << 7];
    u32 residuals[6 << 6];
    MelStep mel[13 << 6];
};

static_assert(sizeof(VlcTables) == 16384, "as in src/cuda/decode/abi.rs");

constexpr u32 QUAD_FLAGS = 0x00550155, CONTEXT_SHIFT = 9, HAS_RESIDUAL_BIT = 12, LENGTH_SHIFT = 24;

template <class T> INLINE T at_byte(const T* table, u32 offset) {
    return *reinterpret_cast<const T*>(reinterpret_cast<const u8*>(table) + offset);
}

// As `BitReader`, by 128 bits.
class VlcReader {
    Stream stream;
    Chunk first, second, fetched;
    // The stream starts with four bits of Scup.
    u32 position = 4;

public:
    INLINE VlcReader(Stream stream)
        : stream(stream), first(stream.chunk(0)), second(stream.chunk(1)), fetched(stream.chunk(2)) {}

    // The next 128 bits.
    INLINE Chunk peek() const {
        u32 words[8];
#pragma unroll
        for (u32 i = 0; i < 4; i++) words[i] = first.words[i], words[4 + i] = second.words[i];
#pragma unroll
        for (u32 i = 0; i < 6; i++) words[i] = position & 64 ? words[i + 2] : words[i];
#pragma unroll
        for (u32 i = 0; i < 5; i++) words[i] = position & 32 ? words[i + 1] : words[i];
        Chunk bits;
#pragma unroll
        for (u32 i = 0; i < 4; i++) bits.words[i] = __funnelshift_r(words[i], words[i + 1], position);
        return bits;
    }

    // Up to 128 bits.
    INLINE void skip(u32 count) {
        const bool moves_on = (position ^ (position + count)) & 128;
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            first.words[i] = moves_on ? second.words[i] : first.words[i];
            second.words[i] = moves_on ? fetched.words[i] : second.words[i];
        }
        position += count, fetched = stream.chunk(position / 128 + 2);
    }
};

// Expands MEL's runs into one bit for each event, and holds enough for a group.
class MelReader {
    const VlcTables& tables;
    BitReader bits;
    u64 events = 0;
    u32 count = 0, state = 0;

    INLINE void expand() {
        MelStep step = tables.mel[state + bits.peek() % 64];
        if (count > 32) step = {0, state << 16};
        events |= u64(step.events) << count % 64;
        count += step.control >> 8 & 0xFF, state = step.control >> 16;
        bits.skip(step.control & 0xFF);
    }

    INLINE void fill() {
        while (count < 3 * GROUP_PAIRS) expand();
    }

public:
    INLINE MelReader(const VlcTables& tables, Stream stream) : tables(tables), bits(stream) { fill(); }

    // The events for one group, under a marker bit. The caller shifts out those that it takes.
    INLINE u32 peek() const { return u16(events) | 1 << 16; }

    // One step for each group usually keeps the buffer full, so the threads seldom wait for each other here.
    INLINE void skip_to(u32 rest) {
        const u32 taken = 16 - highest_bit(rest);
        events >>= taken, count -= taken;
        expand(), fill();
    }
};

class QuadDecoder {
    const VlcTables& tables;
    VlcReader vlc;
    MelReader mel;

    // `neighbours` has bit 2q set if quad q has a significant sample above its left edge, and `left` is the entry of
    // the quad before. Adds the bottom row's significance to `bottom`, from its highest bit.
    template <bool FIRST_ROW> INLINE Chunk decode_group(i32 quads, u32 neighbours, u32& left, u32& bottom) {
        Chunk window = vlc.peek(), pair_words;
        u32 events = mel.peek(), used = 0;
#pragma unroll
        for (i32 pair = 0; pair < i32(GROUP_PAIRS); pair++) {
            u32 bits = window.words[0], entries[2], length = 0;
#pragma unroll
            for (i32 side = 0; side < 2; side++) {
                const i32 quad = 2 * pair + side;
                u32 context = left & 7 << CONTEXT_SHIFT;
                if (!FIRST_ROW) context |= (neighbours << CONTEXT_SHIFT) >> 2 * quad & 5 << CONTEXT_SHIFT;
                // A branch here would cost more than the look-up that it saves.
                const u32 entry = at_byte(tables.codewords[!FIRST_ROW], context | (4 * bits & 4 * 127));
                left = (quad < quads) & ((context | events % 2) != 0) ? entry : 0;
                events = (quad < quads) & (context == 0) ? events >> 1 : events;
                entries[side] = left;
                bottom = __funnelshift_l(left, bottom, 2);
                bits = drop_bits(bits, left >> LENGTH_SHIFT), length += left >> LENGTH_SHIFT;
            }
            u32 mode =
                (entries[0] >> (HAS_RESIDUAL_BIT - 8) & 1 << 8) | (entries[1] >> (HAS_RESIDUAL_BIT - 9) & 1 << 9);
            if (FIRST_ROW && mode == 3 << 8) mode = (4 + events % 2) << 8, events >>= 1;
            const u32 residuals = at_byte(tables.residuals, mode | (4 * bits & 4 * 63));
            bits = drop_bits(bits, residuals);
            const u32 suffixes[2] = {keep_bits(bits, residuals >> 5),
                                     keep_bits(drop_bits(bits, residuals >> 5), residuals >> 16)};
            pair_words.words[pair] = (entries[0] & QUAD_FLAGS) + 2 * (entries[1] & QUAD_FLAGS) +
                                     (residuals & 0xFC00FC00) + (join<u32>(suffixes[0], suffixes[1]) << RESIDUAL_SHIFT);
            // A pair takes at most 30 bits.
            length = (length + (residuals >> 21)) % 32, used += length;
#pragma unroll
            for (i32 i = 0; i + 1 + pair < i32(GROUP_PAIRS); i++) {
                window.words[i] = __funnelshift_r(window.words[i], window.words[i + 1], length);
            }
        }
        vlc.skip(used), mel.skip_to(events);
        return pair_words;
    }

public:
    INLINE QuadDecoder(const VlcTables& tables, const Streams& streams)
        : tables(tables), vlc(streams.vlc), mel(tables, streams.mel) {}

    template <bool FIRST_ROW> INLINE void decode_row(i32 quads, u16* above, u64 output) {
        u32 left = 0, above_left = 0, above_own = FIRST_ROW ? 0 : *above;
#pragma unroll 1
        for (; quads > 0; quads -= 2 * GROUP_PAIRS, above += VLC_THREADS, output += sizeof(Chunk)) {
            const u32 above_right = FIRST_ROW ? 0 : above[VLC_THREADS];
            const u32 row = above_own | above_right << 16;
            u32 bottom = 0;
            store(output, decode_group<FIRST_ROW>(quads, row | row << 1 | above_left >> 15, left, bottom));
            *above = __brev(bottom) >> 16;
            above_left = above_own, above_own = above_right;
        }
        if (FIRST_ROW) *above = 0;
    }
};

extern "C" __global__ __launch_bounds__(VLC_THREADS) void decode_vlc(Tables tables, BlockLaunch launch) {
    const Picture& picture = tables.picture(blockIdx.y);
    const CodedBlock coded(tables, picture, blockIdx.x * VLC_THREADS + threadIdx.x, launch.blocks);
    block_load_table(dynamic_shared(), tables.codes, sizeof(VlcTables));
    if (!coded.has_streams()) return;

    u16* above = reinterpret_cast<u16*>(dynamic_shared() + sizeof(VlcTables)) + threadIdx.x;
    QuadDecoder decoder(*reinterpret_cast<const VlcTables*>(dynamic_shared()), coded.streams());
    const u32 quads = (coded.block.width + 1) / 2, pitch = 4 * coded.block.pitch();
    u64 output = picture.pairs + coded.block.pairs * UNIT;
    decoder.decode_row<true>(quads, above, output);
#pragma unroll 1
    for (u32 row = 1; row < coded.block.quad_rows(); row++) decoder.decode_row<false>(quads, above, output += pitch);
}
