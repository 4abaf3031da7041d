// Turns each code-block's MEL events into bytes.
//
// The coder is serial, so a thread owns a code-block, and a table in shared memory takes it through
// four events at a time.
//
// Grid: x counts a part's code-blocks, a thread each; y is the part.
#include "tables.cuh"

// The table has a row for each state. A column is up to four events under a marking bit, and column 0
// ends the block. An entry holds the next row's byte offset in bits 7 to 13, over the code's length in
// bits 0 to 4, and the code from bit 14.
constexpr u32 MEL_STATES = 85, MEL_COLUMNS = 32;

class MelWriter {
    const u32* const table;
    u8* const output;
    u32 state = 0, pending = 0, pending_count = 0, byte_bits = 8;

public:
    u32 bytes = 0;

    INLINE MelWriter(const u32* table, u8* output) : table(table), output(output) {}

    INLINE void add(u32 column) {
        u32 entry = table[state / 4 + column], length = entry & 31;
        state = entry & 0x3F80;
        pending = pending << length | entry >> 14;
        for (pending_count += length; pending_count >= byte_bits;) {
            pending_count -= byte_bits;
            u32 byte = pending >> pending_count & low_bits(byte_bits);
            output[bytes++] = byte;
            byte_bits = byte == 0xFF ? 7 : 8;
        }
    }

    INLINE void finish() {
        add(0);
        if (pending_count > 0 || byte_bits == 7)
            output[bytes++] = (pending & low_bits(pending_count)) << (byte_bits - pending_count);
    }
};

extern "C" __global__ void code_mel(const Tables tables) {
    __shared__ Chunk table[MEL_STATES * MEL_COLUMNS / 4];
    const Part part = tables.part(blockIdx.y);
    u32 index = blockIdx.x * blockDim.x + threadIdx.x;
    bool has_block = index < part.blocks;
    index = part.first_block + (has_block ? index : 0);
    const Block block = tables.block(index);
    SegmentLengths& lengths = global<SegmentLengths>(part.segment_lengths)[index];
    const u32 count = has_block ? lengths.events : 0;
    block_load_table(table, tables.mel, sizeof(table));
    if (count == 0) return;

    const u32* events = part.in_scratch<const u32>(block.scratch) + block.events / 4;
    MelWriter writer(table[0].words, part.in_scratch<u8>(block.scratch) + block.mel);
    u32 next = events[0];
    for (u32 done = 0; done < count; done += 32) {
        u32 word = next, left = min(count - done, 32u);
        if (done + 32 < count) next = events[done / 32 + 1];
        for (; left >= 4; left -= 4, word >>= 4) writer.add(16 | (word & 15));
        if (left > 0) writer.add(1 << left | word);
    }
    writer.finish();
    lengths.mel = writer.bytes;
}
