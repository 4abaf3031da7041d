// Copies a round's sums and the thumbnail's coefficients to the host.
//
// Grid:   x counts groups of a part's thumbnail points, and has at least one; y is the part.
// Block:  the first also copies the sums.
// Thread: one point, and 16 bytes of the sums at a time.
// Shared: none.
#include "tables.cuh"

template <class Coefficient> INLINE void report_sums(const Tables& tables) {
    const Part part = tables.part(blockIdx.y);
    const u32 point = blockIdx.x * blockDim.x + threadIdx.x;
    if (point < part.points) {
        const u64 offset = load<u64>(tables.thumbnail, part.first_point + point);
        global<i32>(part.thumbnail_report)[point] = *global<const Coefficient>(part.coefficients + offset);
    }
    // A part with no work in this round keeps its last report.
    if (blockIdx.x > 0 || part.blocks == 0) return;
    const u32 chunks = (sizeof(Sizes) + part.band_count * sizeof(ErrorSums)) / sizeof(Chunk);
    for (u32 i = threadIdx.x; i < chunks; i += blockDim.x)
        global<Chunk>(part.sums_report)[i] = load<Chunk>(part.sums, i);
}

extern "C" __global__ void report_sums_narrow(const Tables tables) { report_sums<short>(tables); }
extern "C" __global__ void report_sums_wide(const Tables tables) { report_sums<i32>(tables); }
