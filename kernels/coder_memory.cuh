// What the kernels that give a warp to each code-block have in common.
#pragma once
#include "quads.cuh"

struct CoderLaunch {
    u32 ring_entries;
};

// Dynamic shared memory holds the codeword table, and then for each warp its buffers and its ring, zeroed.
template <class Twin> struct WarpMemory {
    const u16* codewords;
    u8 *buffers, *ring;

    // The whole thread block makes these together.
    INLINE WarpMemory(const Tables& tables, const CoderLaunch& launch, u32 buffer_bytes) {
        u8* shared = dynamic_shared();
        u32 own_bytes = buffer_bytes + launch.ring_entries * sizeof(PairRow<Twin>);
        codewords = reinterpret_cast<const u16*>(shared);
        buffers = shared + CODEWORDS * sizeof(u16) + warp_index() * own_bytes;
        ring = buffers + buffer_bytes;
        warp_clear(buffers, own_bytes);
        block_load_table(shared, tables.codewords, CODEWORDS * sizeof(u16));
    }
};

#define CODER_KERNEL(name, ...)                                                                 \
    extern "C" __global__ __launch_bounds__(256) void name(Tables tables, CoderLaunch launch) { \
        __VA_ARGS__(tables, launch);                                                            \
    }
