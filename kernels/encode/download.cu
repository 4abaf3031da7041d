// Writes each part's packets to pinned host memory, if they fit the room that the host has guessed at.
// A copy engine would need their size from the host, and leaves the link idle between copies.
//
// Grid: x counts a few thread blocks that share a part; y is the part.
#include "tables.cuh"

constexpr u32 MAX_BATCH_PARTS = 32;

struct Destination {
    u64 address, chunks;
};

struct DownloadLaunch {
    Destination destinations[MAX_BATCH_PARTS];
};

extern "C" __global__ void download_output(Tables tables, DownloadLaunch launch) {
    constexpr u32 AT_ONCE = 4;
    const Part part = tables.part(blockIdx.y);
    const Destination to = launch.destinations[blockIdx.y];
    const PacketPlace last = load<PacketPlace>(part.packet_places, part.first_packet + part.packets - 1);
    const u32 chunks = (u64(last.offset) + last.length + UNIT - 1) / UNIT, threads = gridDim.x * blockDim.x;
    if (chunks > to.chunks) return;
#pragma unroll 1
    for (u32 first = blockIdx.x * blockDim.x + threadIdx.x; first < chunks; first += AT_ONCE * threads) {
        Chunk held[AT_ONCE];
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; i++) held[i] = load<Chunk>(part.output, min(first + i * threads, chunks - 1));
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; i++) {
            if (first + i * threads < chunks) store(to.address + (first + i * threads) * UNIT, held[i]);
        }
    }
}
