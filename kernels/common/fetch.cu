// Copies a batch's description from pinned host memory. A copy engine would take longer to start, and would wait
// behind other batches' uploads.
//
// Grid:   x counts groups of 16-byte chunks.
// Thread: one chunk.
// Shared: none.
#include "common/primitives.cuh"

struct FetchLaunch {
    u64 from, to, chunks;
};

static_assert(sizeof(FetchLaunch) == 24, "as in src/cuda/job.rs");

extern "C" __global__ void fetch_from_host(FetchLaunch launch) {
    const u32 chunk = blockIdx.x * blockDim.x + threadIdx.x;
    if (chunk < launch.chunks) global<Chunk>(launch.to)[chunk] = global<const Chunk>(launch.from)[chunk];
}
