// The shared memory and the entry points of the kernels that give each code-block a warp.
#pragma once
#include "quads.cuh"

struct CoderLaunch {
    u32 ring_entries;
};

static_assert(sizeof(CoderLaunch) == 4, "as in src/cuda/encode/abi.rs");

// Dynamic shared memory holds the codeword table, and then for each warp its buffers and its ring, zeroed.
template <class Packed2> struct WarpMemory {
    const u16* codewords;
    u8 *buffers, *ring;

    // Every thread of the block must call this.
    INLINE WarpMemory(const Tables& tables, const CoderLaunch& launch, u32 buffer_bytes) {
        u8* shared = dynamic_shared();
        u32 warp_bytes = buffer_bytes + launch.ring_entries * sizeof(PairRow<Packed2>);
        codewords = reinterpret_cast<const u16*>(shared);
        buffers = shared + CODEWORDS * sizeof(u16) + warp_index() * warp_bytes;
        ring = buffers + buffer_bytes;
        warp_clear(buffers, warp_bytes);
        block_load_table(shared, tables.codewords, CODEWORDS * sizeof(u16));
    }
};

#define CODER_KERNEL(name, ...)                                                                 \
    extern "C" __global__ __launch_bounds__(256) void name(Tables tables, CoderLaunch launch) { \
        __VA_ARGS__(tables, launch);                                                            \
    }
