// Cycle counts for stages that share a kernel.
#pragma once
#include "common/primitives.cuh"

#ifdef __CUDA_ARCH__
// For profile-stages the host loads the same PTX with this 0 turned into a 1. Otherwise the
// driver's compiler removes all of the counting.
INLINE bool is_profiling() {
    u32 on;
    asm("mov.u32 %0, 0; // profile-stages" : "=r"(on));
    return on;
}
#endif

// Attributes a warp's cycles to the STAGES stages that a module numbers.
template <u32 STAGES> class StageClock {
    u32 last = 0, cycles[STAGES] = {};

public:
    INLINE StageClock() {
        if (is_profiling()) last = clock();
    }

    INLINE void end_stage(u32 stage) {
        if (!is_profiling()) return;
        u32 now = clock();
        cycles[stage] += now - last;
        last = now;
    }

    // Adds the counts to the array of u64 at `totals`.
    INLINE void report(u64 totals) const {
        if (!is_profiling() || lane_index() != 0) return;
#pragma unroll
        for (u32 stage = 0; stage < STAGES; stage++) {
            if (cycles[stage]) atomicAdd(global<u64>(totals) + stage, u64(cycles[stage]));
        }
    }
};
