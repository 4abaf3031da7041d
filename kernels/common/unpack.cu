// Restores rows of 10 or 12 bits that the host packed for the upload. See src/cuda/transfer/packing.rs.
//
// Grid:   x counts groups of a row's 16-byte chunks; y counts groups of rows that were packed together.
// Thread: one chunk of each row of its group.
// Shared: none.
#include "common/primitives.cuh"

struct UnpackLaunch {
    u64 from, to;
    u32 row_chunks, rows, carriers, depth, shift, padding;
};

static_assert(sizeof(UnpackLaunch) == 40, "as in src/cuda/transfer/staging.rs");

extern "C" __global__ void unpack_rows(UnpackLaunch launch) {
    constexpr u32 BOTH_HALVES = 0x10001;
    const u32 x = blockIdx.x * blockDim.x + threadIdx.x, spare_bits = 16 - launch.depth;
    const u32 sample_mask = low_bits(launch.depth) * BOTH_HALVES;
    if (x >= launch.row_chunks) return;
    const u64 from = launch.from + (u64(blockIdx.y) * launch.row_chunks + x) * launch.carriers * sizeof(Chunk);
    const auto put = [&](u32 row, Chunk samples) {
        const u32 y = blockIdx.y * (launch.carriers + 1) + row;
#pragma unroll
        for (u32& word : samples.words) word = (word & sample_mask) << launch.shift;
        if (y < launch.rows) store(launch.to + (u64(y) * launch.row_chunks + x) * sizeof(Chunk), samples);
    };
    Chunk carried = {};
    for (u32 row = 0; row < launch.carriers; row++) {
        const Chunk carrier = load<Chunk>(from, row);
#pragma unroll
        for (u32 i = 0; i < 4; i++)
            carried.words[i] |= (carrier.words[i] & ~sample_mask) >> (launch.depth - row * spare_bits);
        put(row, carrier);
    }
    put(launch.carriers, carried);
}
