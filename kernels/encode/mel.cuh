// Turns a code-block's MEL events into bits.
//
// The coder is serial, but runs from different states soon converge. So each lane codes 32 events
// from a guessed state, passes its final state to the next lane, and repeats until no lane's start
// changes. One table lookup covers four events.
#pragma once
#include "bit_stream.cuh"

// A row for each state. A column is up to four events under a marking bit. An entry holds the code's
// length in bits 0 to 4, the next state's row in bits 5 to 11, and the code from bit 12.
class MelTable {
    const u64 entries;

public:
    // This column's code flushes the coder at the block's end. Its state is the one after 32 zeros.
    static constexpr u32 FLUSH_COLUMN = 0;

    INLINE explicit MelTable(u64 entries) : entries(entries) {}

    // Only the state of `before`, an entry, matters.
    INLINE u32 after(u32 before, u32 column) const { return load<u32>(entries, state(before) | column); }
    static INLINE u32 state(u32 entry) { return entry & 0xFE0; }
    static INLINE u32 length(u32 entry) { return entry & 31; }
    static INLINE u32 code(u32 entry) { return entry >> 12; }
};

constexpr u32 MEL_LOOKUPS = 8;

// Codes a word of events in each lane, of which `count` exist. Returns the state after the last lane's.
INLINE u32 code_event_words(const MelTable& table, u32 word, i32 count, u32 first_state, BitStream<MsbFirstRule>& mel) {
    u32 columns[MEL_LOOKUPS];
#pragma unroll
    for (i32 i = 0; i < i32(MEL_LOOKUPS); i++) columns[i] = 1 << min(max(count - 4 * i, 0), 4) | (word >> 4 * i & 15);

    u32 start = first_state, end = first_state;
    // The last lane with events has no successor, so it need not iterate.
    for (bool start_changed = count > 32; __any_sync(ALL_LANES, start_changed);) {
        if (start_changed && word == 0) {
            end = table.after(start, MelTable::FLUSH_COLUMN);
        } else if (start_changed) {
            end = start;
#pragma unroll
            for (u32 column : columns) end = table.after(end, column);
        }
        u32 incoming = MelTable::state(__shfl_up_sync(ALL_LANES, end, 1));
        start_changed = lane_index() > 0 && incoming != start && count > 32;
        if (lane_index() > 0) start = incoming;
    }

    u64 codes[MEL_LOOKUPS / 2];
    u32 offsets[MEL_LOOKUPS / 2], length = 0;
    end = start;
#pragma unroll
    for (u32 i = 0; i < MEL_LOOKUPS / 2; i++) {
        u32 first = table.after(end, columns[2 * i]);
        end = table.after(first, columns[2 * i + 1]);
        codes[i] = MelTable::code(first) | u64(MelTable::code(end)) << MelTable::length(first);
        offsets[i] = length;
        length += MelTable::length(first) + MelTable::length(end);
    }
    u32 inclusive = warp_inclusive_sum(length);
#pragma unroll
    for (u32 i = 0; i < MEL_LOOKUPS / 2; i++)
        put_bits(mel.words, mel.count + inclusive - length + offsets[i], codes[i]);
    mel.count += warp_last(inclusive);
    return MelTable::state(__shfl_sync(ALL_LANES, end, __popc(__ballot_sync(ALL_LANES, count > 0)) - 1));
}

// The whole warp calls this. `events` is zero past its `count` bits, up to a multiple of 1,024.
INLINE void code_mel(const MelTable& table, const u32* events, u32 count, BitStream<MsbFirstRule>& mel) {
    u32 state = 0;
#pragma unroll 1
    for (u32 done = 0; done < count; done += WINDOW_BITS) {
        state = code_event_words(table, events[done / 32 + lane_index()], count - done - 32 * lane_index(), state, mel);
    }
    u32 ending = table.after(state, MelTable::FLUSH_COLUMN);
    if (lane_index() == 0) put_bits(mel.words, mel.count, MelTable::code(ending));
    mel.count += MelTable::length(ending);
}
