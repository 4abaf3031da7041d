// Copies from pinned host memory without a copy engine: a batch's description, for which an engine would take longer
// to start and would wait behind other batches' uploads, and a share of the input.
//
// Grid: x counts thread blocks. Each thread has one chunk of 16 bytes on its way at a time.
#include "tables.cuh"

struct FetchLaunch {
    u64 from, to, chunks;
};

extern "C" __global__ void fetch_from_host(Tables, FetchLaunch launch) {
#pragma unroll 1
    for (u64 chunk = blockIdx.x * blockDim.x + threadIdx.x; chunk < launch.chunks; chunk += gridDim.x * blockDim.x) {
        global<Chunk>(launch.to)[chunk] = global<const Chunk>(launch.from)[chunk];
    }
}
