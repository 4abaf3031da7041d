// Copies every packet header and segment from scratch memory to its place in the output.
//
// Grid:   x counts groups of a part's code-blocks, and then of its packets; y is the part.
// Warp:   one code-block's segment, or one packet's header.
// Lane:   every 32nd word of it.
// Shared: none.
#include "tables.cuh"

// Copies to any alignment. `from` is aligned to a word and readable to the end of the word after its last byte.
INLINE void warp_copy(u8* to, u64 from, u32 bytes) {
    constexpr u32 UNROLL = 4;
    const u32 lane = lane_index(), head = min(u32(-reinterpret_cast<u64>(to) % 4), bytes), count = (bytes - head) / 4;
    const u32 edge_byte = lane < head ? lane : lane + 4 * count;
    const u32 edge_word = edge_byte < bytes ? load<u32>(from, edge_byte / 4) : 0;
#pragma unroll 1
    for (u32 start = lane; start < count; start += UNROLL * WARP) {
        u32 words[UNROLL];
#pragma unroll
        for (u32 i = 0; i < UNROLL; i++) {
            u32 at = min(start + i * WARP, count - 1);
            words[i] = __funnelshift_r(load<u32>(from, at), load<u32>(from, at + 1), 8 * head);
        }
#pragma unroll
        for (u32 i = 0; i < UNROLL; i++) {
            if (start + i * WARP < count) reinterpret_cast<u32*>(to + head)[start + i * WARP] = words[i];
        }
    }
    if (edge_byte < bytes) to[edge_byte] = edge_word >> edge_byte % 4 * 8;
}

// VLC runs backwards from the segment's end, and Scup replaces its first twelve bits.
INLINE void warp_copy_vlc(u8* __restrict__ end, u64 from, u32 bytes, u32 scup) {
    constexpr u32 UNROLL = 4;
#pragma unroll 1
    for (u32 start = lane_index(); 4 * start < bytes; start += UNROLL * WARP) {
        u32 words[UNROLL];
#pragma unroll
        for (u32 i = 0; i < UNROLL; i++)
            words[i] = 4 * (start + i * WARP) < bytes ? load<u32>(from, start + i * WARP) : 0;
        if (start == 0) words[0] = (words[0] & ~0xFFFu) | (scup & 15) << 8 | scup >> 4;
#pragma unroll
        for (u32 i = 0; i < 4 * UNROLL; i++) {
            u32 byte = 4 * (start + i / 4 * WARP) + i % 4;
            if (byte < bytes) *(end - 1 - byte) = words[i / 4] >> i % 4 * 8;
        }
    }
}

extern "C" __global__ void gather_packets(const Tables tables) {
    const Part part = tables.part(blockIdx.y);
    const PacketPlace* places = global<const PacketPlace>(part.packet_places);
    u8* output = global<u8>(part.output);
    const u32 item = blockIdx.x * (blockDim.x / WARP) + warp_index();
    if (item >= part.blocks) {
        if (item - part.blocks >= part.packets) return;
        u32 packet = part.first_packet + item - part.blocks;
        const PacketPlace place = places[packet];
        warp_copy(output + place.offset, part.scratch + tables.packet(packet).header * UNIT, place.header_length);
        return;
    }
    const u32 index = part.first_block + item, offset = load<u32>(part.segment_offsets, index);
    const SegmentLengths lengths = load<SegmentLengths>(part.segment_lengths, index);
    const Block block = tables.block(index);
    if (!lengths.is_coded()) return;
    const PacketPlace place = places[block.packet];
    const u64 scratch = part.scratch + block.scratch * UNIT;
    output += place.offset + place.header_length + offset;
    warp_copy(output, scratch, lengths.magsgn);
    warp_copy(output + lengths.magsgn, scratch + block.mel, lengths.mel);
    warp_copy_vlc(output + lengths.total(), scratch + block.vlc, lengths.vlc, lengths.mel + lengths.vlc);
}
