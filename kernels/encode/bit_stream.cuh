// A bit stream that many threads write at once.
//
// Threads OR their bits into zeroed shared memory, lowest bit first, at offsets from a prefix sum.
// One warp then stuffs them on their way to global memory: it takes 32 words at a time, and inserts
// a zero bit at each of the few places that the stream's rule finds.
#pragma once
#include "common/primitives.cuh"

// Skips zero bits, since atomics on one word are serialised.
INLINE void or_into(u32* word, u32 bits) {
    if (bits) atomicOr(word, bits);
}

INLINE void put_bits(u32* words, u32 position, u32 bits) {
    words += position / 32;
    or_into(words, __funnelshift_l(0, bits, position));
    or_into(words + 1, __funnelshift_l(bits, 0, position));
}

INLINE void put_bits(u32* words, u32 position, u64 bits) {
    words += position / 32;
    or_into(words, __funnelshift_l(0, u32(bits), position));
    or_into(words + 1, __funnelshift_l(u32(bits), u32(bits >> 32), position));
    or_into(words + 2, __funnelshift_l(u32(bits >> 32), 0, position));
}

// A rule gives the bits of `word` at which a zero goes in. Each byte of `before` precedes that byte of `word`.
constexpr u32 TOP_BITS = 0x80808080;

INLINE u32 low_seven_are_ones(u32 word) { return ((word & ~TOP_BITS) + 0x01010101) & TOP_BITS; }

struct MagSgnRule {
    static INLINE u32 insertions(u32, u32 before) { return low_seven_are_ones(before) & before; }
    static INLINE u32 to_bytes(u32 word) { return word; }
};

struct VlcRule {
    static INLINE u32 insertions(u32 word, u32 before) {
        u32 above_8f = ((before & 0x70707070) + 0x70707070) & before;
        return low_seven_are_ones(word) & above_8f;
    }
    static INLINE u32 to_bytes(u32 word) { return word; }
};

// Packet headers and MEL fill their bytes from the highest bit.
struct MsbFirstRule {
    static INLINE u32 insertions(u32 word, u32 before) { return MagSgnRule::insertions(word, before) >> 7; }
    static INLINE u32 to_bytes(u32 word) { return __byte_perm(__brev(word), 0, 0x0123); }
};

constexpr u32 WINDOW_BITS = 32 * WARP;
// What a buffer needs beyond its bits, since the last window is read whole.
constexpr u32 STREAM_SLACK_BYTES = WINDOW_BITS / 8 + 16;

struct StreamEnd {
    u32 bytes;
    bool last_is_ff;
};

// Every lane of the stuffing warp holds the same state.
template <class Rule> class BitStream {
    u32* output;
    u32 words_written = 0, last_word = 0;

    INLINE u32 word_at(u32 position) const {
        const u32* word = words + position / 32 + lane_index();
        return __funnelshift_r(word[0], word[1], position);
    }

    // The lane's word of the window at `position`, stuffed. Each insertion adds one to `end`, the bits
    // from `position` on. Bytes that start past the end stay as they are.
    INLINE u32 stuffed_window(u32 position, u32& end) const {
        u32 word = word_at(position), settled = 0, lane_start = 32 * lane_index();
        while (true) {
            u32 before = __shfl_up_sync(ALL_LANES, word, 1);
            if (lane_index() == 0) before = last_word;
            u32 insertions = Rule::insertions(word, __funnelshift_l(before, word, 8)) & ~settled;
            u32 first = warp_min_position(insertions ? lane_start + __ffs(insertions) - 1 : NO_POSITION);
            if ((first & ~7u) >= end) return word;
            settled = low_bits(first + 1 - lane_start);
            word = (word & low_bits(first - lane_start)) | (__funnelshift_l(before, word, 1) & ~settled);
            end++;
        }
    }

    // Writes the window at `position`, and moves on. Gives the lane's word, and in `end` the window's bits.
    INLINE u32 write_window(u32& position, u32& end) {
        end = count - position;
        u32 word = stuffed_window(position, end);
        if (32 * lane_index() < end) output[words_written + lane_index()] = Rule::to_bytes(word);
        last_word = warp_last(word);
        words_written += WARP;
        position = count + WINDOW_BITS - end;
        return word;
    }

public:
    u32* const words;
    // The bits in `words`.
    u32 count = 0;

    // `output` has room for whole words.
    INLINE BitStream(u32* words, u32* output) : output(output), words(words) {}

    // Writes all but the last window or less, so that `finish` always has bits left.
    INLINE void flush() {
        __syncwarp();
        u32 position = 0, end;
        while (count - position > WINDOW_BITS) write_window(position, end);
        u32 rest = word_at(position);
        __syncwarp();
        warp_clear(words, (count + 127) / 128 * 16);
        __syncwarp();
        words[lane_index()] = rest;
        count -= position;
        __syncwarp();
    }

    // Writes everything. The last byte is filled with whatever follows the bits in the buffer.
    INLINE StreamEnd finish() {
        __syncwarp();
        u32 position = 0, end, word;
        do word = write_window(position, end);
        while (end > WINDOW_BITS);
        u32 bytes = (end + 7) / 8, last = __shfl_sync(ALL_LANES, word, (bytes - 1) / 4) >> (bytes - 1) % 4 * 8;
        return {4 * (words_written - WARP) + bytes, bytes > 0 && u8(last) == 0xFF};
    }

    // As `finish`, but appends 00 to a last byte of FF, as packet headers and MEL need. Returns the length.
    INLINE u32 finish_without_ff() {
        StreamEnd end = finish();
        __syncwarp();
        if (end.last_is_ff && lane_index() == 0) reinterpret_cast<u8*>(output)[end.bytes] = 0;
        return end.bytes + end.last_is_ff;
    }
};
