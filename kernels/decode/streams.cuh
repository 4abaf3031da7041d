// What the block kernels hand to each other: a block's unstuffed bit streams, and its pair words.
#pragma once
#include "common/packed2.cuh"
#include "tables.cuh"

// A pair word describes two quads side by side. Its low half is for their left columns, and its high half for their
// right ones. In each half the sample in row r of quad q has a flag at bit 2r + q, and a second flag four bits higher:
//
//   first  second   from the cleanup pass                     from the refinement passes
//     0      0      insignificant                             nothing to add
//     1      0      significant                               a MagRef bit of 1, or a new positive sample
//     0      1      significant, with a known top bit of 0
//     1      1      significant, with a known top bit of 1    a new negative sample
//
// Bit 8 + q is set if quad q has several significant samples, and bits 10 to 15 of half q are its residual u.
constexpr u32 FIRST_FLAGS = 0x000F000F, SECOND_FLAG_SHIFT = 4, SEVERAL_BIT = 8, RESIDUAL_SHIFT = 10;

// The significance of a pair's samples, in the places of their first flags.
INLINE u32 significance(u32 pair_word) { return (pair_word | pair_word >> SECOND_FLAG_SHIFT) & FIRST_FLAGS; }

// The lowest `count % 32` bits.
INLINE u32 keep_bits(u32 value, u32 count) {
#ifdef __CUDA_ARCH__
    asm("szext.wrap.u32 %0, %0, %1;" : "+r"(value) : "r"(count));
    return value;
#else
    return value & low_bits(count % 32);
#endif
}

// Without the lowest `count % 32` bits.
INLINE u32 drop_bits(u32 value, u32 count) { return __funnelshift_r(value, 0, count); }

// An unstuffed stream, lowest bit first. Its last chunk holds only what a reader is to find past the end.
struct Stream {
    u64 start;
    u32 chunks;

    INLINE Stream(u64 start, u32 stuffed_bytes) : start(start), chunks((stuffed_bytes + 15) / 16 + 1) {}
    INLINE Stream next(u32 stuffed_bytes) const { return Stream(start + chunks * sizeof(Chunk), stuffed_bytes); }
    INLINE u32 word(u32 index) const { return load<u32>(start, min(index, 4 * chunks - 1)); }
    INLINE Chunk chunk(u32 index) const { return load<Chunk>(start, min(index, chunks - 1)); }
};

// It stands before a coded block's streams.
struct alignas(8) StreamsHeader {
    // Scup, or 0 if that is illegal. The block then has no streams.
    u32 suffix_bytes;
    u32 magsgn_bits;
};

// Where a coded block's streams lie. `Segments::stream_units` in src/cuda/decode/abi.rs gives the room for them.
struct Streams {
    Stream magsgn, vlc, mel, sigprop, magref;

    static INLINE u64 header_address(const Picture& picture, const Segments& segments) {
        return picture.streams + segments.streams * UNIT;
    }

    INLINE Streams(u64 header_address, const Segments& segments, u32 suffix_bytes)
        : magsgn(header_address + UNIT, segments.cleanup_bytes - suffix_bytes),
          vlc(magsgn.next(suffix_bytes)),
          mel(vlc.next(suffix_bytes)),
          sigprop(mel.next(segments.refinement_bytes)),
          magref(sigprop.next(segments.refinement_bytes)) {}
};

// A code-block of one picture, once its streams are unstuffed.
struct CodedBlock {
    Block block = {};
    Segments segments = {};
    StreamsHeader header = {};
    u64 header_address = 0;

    // An index past the last gives an empty block.
    INLINE CodedBlock(const Tables& tables, const Picture& picture, u32 index, u32 count) {
        if (index >= count) return;
        block = load<Block>(tables.blocks, index), segments = load<Segments>(picture.segments, index);
        header_address = Streams::header_address(picture, segments);
        if (segments.passes() > 0) header = load<StreamsHeader>(header_address);
    }

    INLINE bool has_streams() const { return header.suffix_bytes != 0; }
    INLINE Streams streams() const { return Streams(header_address, segments, header.suffix_bytes); }
};

// Reads a stream in one thread. Each `skip` starts a load that only the next one needs, so it seldom waits for memory.
// A load under a condition would be slower: the compiler copies its result at once.
class BitReader {
    Stream stream;
    u32 low, high, fetched, position = 0;

public:
    INLINE BitReader(Stream stream)
        : stream(stream), low(stream.word(0)), high(stream.word(1)), fetched(stream.word(2)) {}

    // The next 32 bits.
    INLINE u32 peek() const { return __funnelshift_r(low, high, position); }

    // Up to 32 bits.
    INLINE void skip(u32 count) {
        const bool moves_on = (position ^ (position + count)) & 32;
        low = moves_on ? high : low, high = moves_on ? fetched : high;
        position += count, fetched = stream.word(position / 32 + 2);
    }
};
