// Reads a lane's eight columns of a channel, from any input format or from the LL band of the level before.
#pragma once
#include "common/lifting.cuh"
#include "tables.cuh"

// Two rows as they came from memory. Loads into these can stay in flight while other rows are lifted.
typedef RowPair<u32> RawRows;

class RowReader {
    const Channel& channel;
    u64 first_row;  // the address of column 0 in row 0, which need not exist
    u32 stride, mask, shift;
    i32 x, x0, x1;
    u32 wide_step;  // the bytes from one sample to the next, or 0 where wide loads cannot be used

    template <u32 STEP, class Unit> INLINE void fetch_wide(const u64 (&rows)[2], RawRows& raw) const {
        constexpr u32 UNIT_WORDS = sizeof(Unit) / 4;
#pragma unroll
        for (u32 i = 0; i < STEP * COLUMNS / 4 * 2; i += UNIT_WORDS) {
            u32 row = i / (STEP * COLUMNS / 4), word = i % (STEP * COLUMNS / 4);
            const Unit unit = load<Unit>(rows[row] + x * STEP + 4 * word);
#pragma unroll
            for (u32 j = 0; j < UNIT_WORDS; j++) {
                if (STEP < 8) raw.rows[row][word + j] = unit.words[j];
                // Only the word of each pixel that holds the sample is kept.
                else if (j % 2 == 0)
                    raw.rows[row][(word + j) / 2] = channel.field_bytes[0] < 4 ? unit.words[j] : unit.words[j | 1];
            }
        }
    }

    template <u32 STEP> INLINE void unpack_wide(const RawRows& raw, RowPair<u32>& samples) const {
#pragma unroll
        for (u32 i = 0; i < 2 * COLUMNS; i++) {
            u32 row = i / COLUMNS, byte = i % COLUMNS * STEP, bit = byte % 4 * 8 + (STEP > 1 ? shift : 0);
            u32 low = raw.rows[row][byte / 4], high = raw.rows[row][(byte + STEP - 1) / 4];
            samples.rows[row][i % COLUMNS] = byte % 4 + STEP <= 4 ? low >> bit : u32((u64(high) << 32 | low) >> bit);
        }
    }

    // Loads sample by sample: for unaligned rows, groups of several samples, and lanes at the edge of wide pixels.
    // A sample lies in one or two aligned words, whatever its size.
    INLINE void fetch_each(const u64 (&rows)[2], RawRows& raw) const {
        constexpr i32 UNROLL = COLUMNS / 2;
        const u32 fields = channel.field_count, byte_order = channel.big_endian ? 0x3201 : 0x3210;
#pragma unroll 1
        for (i32 first = 0; first < COLUMNS; first += UNROLL) {
#pragma unroll
            for (i32 i = 0; i < UNROLL; i++) {
                u32 column = min(max(x + first + i, x0), x1 - 1);
                u32 group = fields > 1 ? __umulhi(column, channel.per_field) : column, field = column - group * fields;
                u32 offset = group * channel.group_bytes + channel.field_bytes[field];
#pragma unroll
                for (u32 row = 0; row < 2; row++) {
                    u64 start = rows[row] + offset, last = start + channel.word_bytes - 1;
                    u32 word = __funnelshift_r(load<u32>(start & ~3ull), load<u32>(last & ~3ull), 8 * start);
                    // Moving the first half down keeps every index constant, and so the samples in registers.
                    raw.rows[row][i] = raw.rows[row][UNROLL + i];
                    raw.rows[row][UNROLL + i] = __byte_perm(word, 0, byte_order) >> channel.field_shifts[field];
                }
            }
        }
        if (!channel.has_two_bits) return;
#pragma unroll
        for (u32 i = 0; i < 2 * COLUMNS; i++) {
            u32& sample = raw.rows[i / COLUMNS][i % COLUMNS];
            sample = (sample & 3) * (mask / 3);
        }
    }

public:
    INLINE RowReader(const Channel& channel, u64 first_row, u32 stride, i32 x, const Level& level)
        : channel(channel), first_row(first_row), stride(stride), mask(channel.mask), x(x), x0(level.x0), x1(level.x1) {
        u32 step = channel.group_bytes, alignment = step % 2 ? sizeof(HalfChunk) : sizeof(Chunk);
        bool aligned = ((u32(first_row) + x * step) | stride) % alignment == 0;
        bool is_plain = channel.field_count == 1 && !(channel.big_endian | channel.has_two_bits);
        // One aligned load that holds a sample of the line cannot fault.
        bool is_readable = step <= 2 || (x >= x0 && x + COLUMNS <= x1);
        wide_step = is_plain && aligned && is_readable ? step : 0;
        shift = wide_step ? channel.field_bytes[0] % 4 * 8 + channel.field_shifts[0] : 0;
    }

    // Whether samples are aligned 16-bit words, side by side. Only then may the callers below pass WORDS.
    INLINE bool has_words() const { return wide_step == 2; }

    template <bool WORDS> INLINE void fetch(i32 odd_y, i32 even_y, RawRows& raw) const {
        const u64 rows[2] = {first_row + u64(u32(odd_y)) * stride, first_row + u64(u32(even_y)) * stride};
        if (WORDS || has_words())
            fetch_wide<2, Chunk>(rows, raw);
        else if (wide_step == 1)
            fetch_wide<1, HalfChunk>(rows, raw);
        else if (wide_step == 4)
            fetch_wide<4, Chunk>(rows, raw);
        else if (wide_step == 3)
            fetch_wide<3, HalfChunk>(rows, raw);
        else if (wide_step == 8)
            fetch_wide<8, Chunk>(rows, raw);
        else
            fetch_each(rows, raw);
    }

    // The samples as they are stored: unsigned, around `channel.centre`. Those outside the line are undefined.
    template <bool WORDS> INLINE RowPair<u32> unpack(const RawRows& raw) const {
        RowPair<u32> samples;
        if (WORDS || has_words())
            unpack_wide<2>(raw, samples);
        else if (wide_step == 1)
            unpack_wide<1>(raw, samples);
        else if (wide_step == 3)
            unpack_wide<3>(raw, samples);
        else
            unpack_wide<4>(raw, samples);
#pragma unroll
        for (u32 i = 0; i < 2 * COLUMNS; i++) samples.rows[i / COLUMNS][i % COLUMNS] &= mask;
        return samples;
    }

    // Prefetches rows y and y + 1, which must exist, into L2.
    INLINE void prefetch_rows(i32 y) const {
        if (!wide_step) return;
        u64 address = first_row + u64(u32(y)) * stride + x * wide_step;
        prefetch(address);
        prefetch(address + stride);
    }
};
