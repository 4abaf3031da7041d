// Copies every packet header and segment to its place in the output.
//
// Grid: x counts a part's code-blocks and then its packets, a warp each; y is the part.
#include "tables.cuh"

// `from` is aligned to a word and readable to the end of the word after its last byte.
INLINE void warp_copy(u8* __restrict__ to, const u8* __restrict__ from, u32 bytes) {
    const u32 lane = lane_index(), head = min(u32(-reinterpret_cast<u64>(to) % 4), bytes), words = (bytes - head) / 4;
    const u32* source = reinterpret_cast<const u32*>(from);
#pragma unroll 4
    for (u32 i = lane; i < words; i += WARP) {
        reinterpret_cast<u32*>(to + head)[i] = __funnelshift_r(source[i], source[i + 1], 8 * head);
    }
    u32 loose = lane < head ? lane : lane + 4 * words;
    if (loose < bytes) to[loose] = from[loose];
}

// VLC runs backwards from the segment's end, and its first twelve bits give way to Scup.
INLINE void warp_copy_vlc(u8* __restrict__ end, const u32* __restrict__ from, u32 bytes, u32 scup) {
#pragma unroll 2
    for (u32 i = lane_index(); 4 * i < bytes; i += WARP) {
        u32 word = i > 0 ? from[i] : (from[0] & ~0xFFFu) | (scup & 15) << 8 | scup >> 4;
#pragma unroll
        for (u32 byte = 0; byte < 4; byte++) {
            if (4 * i + byte < bytes) *(end - 1 - 4 * i - byte) = word >> 8 * byte;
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
        warp_copy(output + place.offset, part.in_scratch<const u8>(tables.packet(packet).header), place.header_length);
        return;
    }
    const u32 index = part.first_block + item;
    const SegmentLengths lengths = global<const SegmentLengths>(part.segment_lengths)[index];
    const Block block = tables.block(index);
    if (!lengths.is_coded()) return;
    const PacketPlace place = places[block.packet];
    const u8* scratch = part.in_scratch<const u8>(block.scratch);
    output += place.offset + place.header_length + global<const u32>(part.segment_offsets)[index];
    warp_copy(output, scratch, lengths.magsgn);
    warp_copy(output + lengths.magsgn, scratch + block.mel, lengths.mel);
    const u32* vlc = reinterpret_cast<const u32*>(scratch + block.vlc);
    warp_copy_vlc(output + lengths.total(), vlc, lengths.vlc, lengths.mel + lengths.vlc);
}
