// Reads a lane's eight columns of a channel, from any input format or from the LL band of the level before.
#pragma once
#include "tables.cuh"

constexpr i32 COLUMNS = 8;

struct alignas(8) HalfChunk {
    u32 words[2];
};

// The coordinate that stands for `at` when the line from `start` to `end` is mirrored at both ends.
INLINE i32 mirrored(i32 at, i32 start, i32 end) {
    while (at < start || at >= end) {
        at = end - start == 1 ? start : at < start ? 2 * start - at : 2 * (end - 1) - at;
    }
    return at;
}

// Two rows of one lane: an odd one, and the even one below it.
template <class T> struct RowPair {
    T rows[2][COLUMNS];
};

class RowReader {
    const Channel& channel;
    u64 first_row;  // the address of column 0 in row 0, which need not exist
    u32 stride, mask, shift;
    i32 x, x0, x1;
    u32 wide_step;  // the bytes from one sample to the next, or 0 where wide loads cannot be used

    template <u32 STEP, class Unit> INLINE void read_wide(const u64 (&rows)[2], RowPair<u32>& samples) const {
        constexpr u32 WORDS = STEP * COLUMNS / 4, UNIT_WORDS = sizeof(Unit) / 4;
        Unit units[2][WORDS / UNIT_WORDS];
#pragma unroll
        for (u32 row = 0; row < 2; row++) {
#pragma unroll
            for (u32 i = 0; i < WORDS / UNIT_WORDS; i++) units[row][i] = load<Unit>(rows[row] + x * STEP, i);
        }
#pragma unroll
        for (u32 row = 0; row < 2; row++) {
#pragma unroll
            for (u32 i = 0; i < COLUMNS; i++) {
                u32 low = i * STEP / 4, high = (i * STEP + STEP - 1) / 4,
                    bit = i * STEP % 4 * 8 + (STEP > 1 ? shift : 0);
                u32 first = units[row][low / UNIT_WORDS].words[low % UNIT_WORDS];
                u32 second = units[row][high / UNIT_WORDS].words[high % UNIT_WORDS];
                samples.rows[row][i] = low == high ? first >> bit : u32((u64(second) << 32 | first) >> bit);
            }
        }
    }

    INLINE u32 word_at(u64 address) const {
        if (channel.word_bytes == 4) return *global<const u32>(address);
        u32 first = *global<const u8>(address);
        if (channel.word_bytes == 1) return first;
        u32 second = *global<const u8>(address + 1);
        return channel.big_endian ? first << 8 | second : second << 8 | first;
    }

    // For the ends of a line, rows that are not aligned, and groups of several samples.
    INLINE void read_each(const u64 (&rows)[2], RowPair<u32>& samples) const {
#pragma unroll 1
        for (i32 i = 0; i < COLUMNS; i++) {
            u32 column = mirrored(x + i, x0, x1), group = column, field = 0;
            if (channel.field_count > 1) group = column / channel.field_count, field = column % channel.field_count;
            u32 offset = group * channel.group_bytes + channel.field_bytes[field];
#pragma unroll
            for (u32 row = 0; row < 2; row++) {
                // Shifting the others along keeps every index constant, and so the samples in registers.
#pragma unroll
                for (i32 j = 0; j < COLUMNS - 1; j++) samples.rows[row][j] = samples.rows[row][j + 1];
                samples.rows[row][COLUMNS - 1] = word_at(rows[row] + offset) >> channel.field_shifts[field];
            }
        }
    }

public:
    INLINE RowReader(const Channel& channel, u64 first_row, u32 stride, i32 x, const Level& level)
        : channel(channel),
          first_row(first_row),
          stride(stride),
          mask(channel.mask),
          shift(8 * channel.field_bytes[0] + channel.field_shifts[0]),
          x(x),
          x0(level.x0),
          x1(level.x1) {
        u32 step = channel.group_bytes, alignment = step % 2 ? sizeof(HalfChunk) : sizeof(Chunk);
        bool aligned = ((u32(first_row) + x * step) | stride) % alignment == 0;
        bool is_plain = channel.field_count == 1 && !channel.big_endian;
        wide_step = is_plain && aligned && x >= x0 && x + COLUMNS <= x1 ? step : 0;
    }

    // The samples as they are stored: unsigned, around `channel.centre`.
    INLINE RowPair<u32> read(i32 odd_y, i32 even_y) const {
        const u64 rows[2] = {first_row + u64(u32(odd_y)) * stride, first_row + u64(u32(even_y)) * stride};
        RowPair<u32> samples = {};
        if (wide_step == 2)
            read_wide<2, Chunk>(rows, samples);
        else if (wide_step == 1)
            read_wide<1, HalfChunk>(rows, samples);
        else if (wide_step == 4)
            read_wide<4, Chunk>(rows, samples);
        else if (wide_step == 3)
            read_wide<3, HalfChunk>(rows, samples);
        else if (wide_step == 8)
            read_wide<8, Chunk>(rows, samples);
        else
            read_each(rows, samples);
#pragma unroll
        for (u32 i = 0; i < 2 * COLUMNS; i++) samples.rows[i / COLUMNS][i % COLUMNS] &= mask;
        return samples;
    }

    // Starts two rows, which must exist, on their way into the cache.
    INLINE void announce(i32 y) const {
        if (!wide_step) return;
        u64 address = first_row + u64(u32(y)) * stride + x * wide_step;
        prefetch(address);
        prefetch(address + stride);
    }
};
