// Copies a batch's description from pinned host memory. A copy engine would take longer to start, and
// would wait behind other batches' uploads.
//
// Grid: x counts chunks of 16 bytes, a thread each.
#include "tables.cuh"

struct FetchLaunch {
    u64 from, to, chunks;
};

extern "C" __global__ void fetch_description(Tables, FetchLaunch launch) {
    u32 chunk = blockIdx.x * blockDim.x + threadIdx.x;
    if (chunk < launch.chunks) global<Chunk>(launch.to)[chunk] = global<const Chunk>(launch.from)[chunk];
}
