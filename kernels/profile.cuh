// Cycle counts for stages that share a kernel.
#pragma once
#include "tables.cuh"

enum Stage { DEINTERLEAVE, MCT, FIRST_LEVEL, QUANTIZE, HT_ENCODE, STAGES };

#ifdef __CUDA_ARCH__
// For profile-stages the host loads the same PTX with this 0 turned into a 1. Otherwise the
// driver's compiler removes all of the counting.
INLINE bool is_profiling() {
    u32 on;
    asm("mov.u32 %0, 0; // profile-stages" : "=r"(on));
    return on;
}
#endif

// Charges a warp's time to stages.
class StageClock {
    u32 last = 0, cycles[STAGES] = {};

public:
    INLINE StageClock() {
        if (is_profiling()) last = clock();
    }

    INLINE void end_of(Stage stage) {
        if (!is_profiling()) return;
        u32 now = clock();
        cycles[stage] += now - last;
        last = now;
    }

    INLINE void report(const Tables& tables) const {
        if (!is_profiling() || lane_index() != 0) return;
#pragma unroll
        for (u32 stage = 0; stage < STAGES; stage++) {
            if (cycles[stage]) atomicAdd(global<u64>(tables.cycles) + stage, u64(cycles[stage]));
        }
    }
};
