// Packet headers, and the place of every packet and segment in the output.
#include "bit_stream.cuh"
#include "tables.cuh"

constexpr u32 HEADER_THREADS = 512;
// Two trees of up to 14 layers, 21 missing planes, and 27 bits for the passes and the length.
constexpr u32 MAX_HEADER_BITS_PER_BLOCK = 80;
constexpr u32 SHARED_NODES = 4096;

// Bits in the order in which they are sent.
struct HeaderBits {
    u64 bits = 0;
    u32 length = 0;

    INLINE void add(u32 value, u32 count) {
        bits |= u64(value) << length;
        length += count;
    }
};

// Both tag trees of a grid. With one layer and one count of missing planes, all that they need is the
// first coded block under each node. The nodes are those above the leaves, from the lowest layer up.
class TagTrees {
    const Grid grid;
    u32* const nodes;
    const u32 leaf, x, y, layers;

    INLINE u32 across(u32 layer) const { return ((grid.across - 1) >> layer) + 1; }
    INLINE u32 layer_size(u32 layer) const { return across(layer) * (((grid.down - 1) >> layer) + 1); }
    INLINE u32 place_in(u32 layer) const { return (y >> layer) * across(layer) + (x >> layer); }

    static INLINE Grid grid_of(const Tables& tables, const Packet& packet, u32 block) {
        const Grid* grids = global<const Grid>(tables.grids) + packet.first_grid;
        u32 last = packet.grids - 1;
        return grids[min(u32(block >= grids[min(1u, last)].first_block) + (block >= grids[last].first_block), last)];
    }

public:
    INLINE TagTrees(const Tables& tables, const Packet& packet, u32* nodes, u32 block)
        : grid(grid_of(tables, packet, block)),
          nodes(nodes + grid.first_node),
          leaf(block - grid.first_block),
          x(leaf % grid.across),
          y(leaf / grid.across),
          layers(bit_length(max(grid.across, grid.down) - 1)) {}

    INLINE void mark_coded() const {
        // If an earlier block has marked a node, that block also marks those above.
#pragma unroll 1
        for (u32 layer = 1, start = 0; layer <= layers; start += layer_size(layer++)) {
            if (atomicMin(nodes + start + place_in(layer), leaf) < leaf) return;
        }
    }

    // The block's inclusion and, if it is coded, its missing planes.
    INLINE HeaderBits bits(bool is_coded, const Band* bands) const {
        // Counted over the layers from the leaf up: the nodes that are empty, and those that this block is first under.
        u32 empty = !is_coded, first_coded = is_coded;
#pragma unroll 1
        for (u32 layer = 1, start = 0; layer <= layers; start += layer_size(layer++)) {
            u32 first = nodes[start + place_in(layer)];
            empty += first == NO_POSITION;
            first_coded += first == leaf;
        }
        u32 unvisited = leaf == 0 ? layers + 1 : __ffs(x | y);
        HeaderBits header;
        // The walk from the root ends at the first empty node, which an earlier block may already have signalled.
        if (unvisited >= empty) header.add(low_bits(unvisited - empty), unvisited - empty + !is_coded);
        if (first_coded > layers) header.add(0, bands[grid.band].missing_planes);
        header.add(low_bits(first_coded), first_coded);
        return header;
    }
};

// One pass, the growth of Lblock from 3, and the length.
INLINE HeaderBits length_bits(u32 length) {
    u32 width = max(bit_length(length), 3u);
    HeaderBits header;
    header.add(low_bits(width - 3) << 1, width - 1);
    header.add(__brev(length) >> (32 - width), width);
    return header;
}

// Writes each packet's header to scratch memory, and finds the offsets of its segments.
//
// Grid:   x counts a part's packets; y is the part.
// Block:  one packet, with at most HEADER_THREADS threads. The first warp does the bit stuffing.
// Thread: one code-block at a time.
// Shared: the header's bits before stuffing, and the tag trees if they fit.
extern "C" __global__ __launch_bounds__(HEADER_THREADS) void write_packet_headers(const Tables tables) {
    __shared__ Chunk
        buffer[((HEADER_THREADS * MAX_HEADER_BITS_PER_BLOCK + WINDOW_BITS) / 8 + STREAM_SLACK_BYTES) / sizeof(Chunk)];
    __shared__ u32 shared_nodes[SHARED_NODES], bits_left;
    const Part part = tables.part(blockIdx.y);
    if (blockIdx.x >= part.packets) return;
    const u32 index = part.first_packet + blockIdx.x;
    const Packet packet = tables.packet(index);
    const SegmentLengths* segments = global<const SegmentLengths>(part.segment_lengths);
    const u32 end = packet.first_block + packet.blocks;

    u32* nodes = packet.nodes <= SHARED_NODES ? shared_nodes : part.in_scratch<u32>(packet.scratch);
    for (u32 i = threadIdx.x; i < packet.nodes; i += blockDim.x) nodes[i] = NO_POSITION;
    for (u32 i = threadIdx.x; i < sizeof(buffer) / sizeof(Chunk); i += blockDim.x) buffer[i] = Chunk{};
    __syncthreads();
    bool has_coded = false;
    for (u32 block = packet.first_block + threadIdx.x; block < end; block += blockDim.x) {
        if (!segments[block].is_coded()) continue;
        TagTrees(tables, packet, nodes, block).mark_coded();
        has_coded = true;
    }
    has_coded = __syncthreads_or(has_coded);

    BitStream<MsbFirstRule> stream(buffer[0].words, part.in_scratch<u32>(packet.header));
    if (threadIdx.x == 0) put_bits(stream.words, 0, u32(has_coded));
    stream.count = 1;
    u32 body_length = 0;
    for (u32 start = packet.first_block; has_coded && start < end; start += blockDim.x) {
        if (start > packet.first_block) {
            if (threadIdx.x < WARP) stream.flush();
            if (threadIdx.x == 0) bits_left = stream.count;
            __syncthreads();
            stream.count = bits_left;
        }
        const u32 block = start + threadIdx.x, length = block < end ? segments[block].total() : 0;
        HeaderBits trees, rest;
        if (block < end)
            trees = TagTrees(tables, packet, nodes, block).bits(length > 0, global<const Band>(part.bands));
        if (length > 0) rest = length_bits(length);

        u32 added_bits, added_bytes;
        u32 position = stream.count + block_exclusive_sum(trees.length + rest.length, added_bits);
        u32 offset = body_length + block_exclusive_sum(length, added_bytes);
        put_bits(stream.words, position, trees.bits);
        put_bits(stream.words, position + trees.length, u32(rest.bits));
        if (length > 0) global<u32>(part.segment_offsets)[block] = offset;
        stream.count += added_bits;
        body_length += added_bytes;
        __syncthreads();
    }
    if (threadIdx.x >= WARP) return;
    u32 header_length = stream.finish_without_ff();
    if (threadIdx.x == 0)
        global<PacketPlace>(part.packet_places)[index] = {header_length, header_length + body_length, 0};
}

// Gives each packet its offset in the output, and reports the lengths to the host.
//
// Grid:   y is the part.
// Block:  all packets of the part.
// Thread: one packet at a time.
// Shared: only that of the prefix sum.
extern "C" __global__ void place_packets(const Tables tables) {
    const Part part = tables.part(blockIdx.y);
    PacketPlace* places = global<PacketPlace>(part.packet_places) + part.first_packet;
    for (u32 start = 0, offset = 0; start < part.packets; start += blockDim.x) {
        u32 i = start + threadIdx.x, added;
        u32 length = i < part.packets ? places[i].length : 0;
        u32 gap = i < part.packets ? tables.packet(part.first_packet + i).gap : 0;
        u32 before = offset + block_exclusive_sum(gap + length, added);
        offset += added;
        if (i >= part.packets) continue;
        places[i].offset = before + gap;
        global<u32>(part.lengths_report)[i] = length;
    }
}
