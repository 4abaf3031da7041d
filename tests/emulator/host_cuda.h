// What the kernels use of CUDA, for a host compiler. Each thread is a fibre, and warp and block
// intrinsics are the points where fibres meet.
#pragma once
#include <cmath>
#include <cstdlib>
#include <ctime>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
// One thread block runs at a time.
#define __shared__ static

struct Dimensions {
    unsigned x, y, z;
};

inline Dimensions threadIdx, blockIdx, blockDim, gridDim;
inline unsigned char* dynamic_shared_memory;
inline bool counts_cycles;

// Waits for the whole warp, or thread block, and returns the value that each of its threads brought.
const unsigned* meet_warp(unsigned value);
const unsigned* meet_block(unsigned value);

inline unsigned char* dynamic_shared() { return dynamic_shared_memory; }
inline bool is_profiling() { return counts_cycles; }
inline void prefetch(unsigned long long) {}

template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a > b ? a : b; }

template <class To, class From> To same_bits(From from) { return __builtin_bit_cast(To, from); }
inline float __uint_as_float(unsigned bits) { return same_bits<float>(bits); }
inline unsigned __float_as_uint(float value) { return same_bits<unsigned>(value); }
inline float __fmaf_rn(float a, float b, float c) { return std::fma(a, b, c); }

inline int __clz(unsigned value) { return value ? __builtin_clz(value) : 32; }
inline int __ffs(unsigned value) { return __builtin_ffs(value); }
inline int __popc(unsigned value) { return __builtin_popcount(value); }
inline unsigned long long joined(unsigned low, unsigned high) { return low | 1ull * high << 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return joined(low, high) << by % 32 >> 32; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return joined(low, high) >> by % 32; }
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) {
    return joined(low, high) << min(by, 32u) >> 32;
}

inline unsigned __brev(unsigned value) {
    unsigned reversed = 0;
    for (int bit = 0; bit < 32; bit++) reversed |= (value >> bit & 1) << (31 - bit);
    return reversed;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    unsigned picked = 0;
    for (int byte = 0; byte < 4; byte++)
        picked |= (joined(low, high) >> (selector >> 4 * byte & 7) * 8 & 255) << 8 * byte;
    return picked;
}

template <class T, class Change> T update(T* place, Change change) {
    T before = *place;
    *place = change(before);
    return before;
}

template <class T> T atomicOr(T* place, T value) {
    return update(place, [=](T old) { return old | value; });
}
template <class T> T atomicAdd(T* place, T value) {
    return update(place, [=](T old) { return old + value; });
}
template <class T> T atomicMin(T* place, T value) {
    return update(place, [=](T old) { return min(old, value); });
}

inline void __syncwarp() { meet_warp(0); }
inline void __syncthreads() { meet_block(0); }

inline bool __syncthreads_or(bool value) {
    const unsigned* values = meet_block(value);
    for (unsigned thread = 0; thread < blockDim.x; thread++) value |= values[thread];
    return value;
}

template <class T> T __shfl_sync(unsigned, T value, unsigned lane) {
    return same_bits<T>(meet_warp(same_bits<unsigned>(value))[lane % 32]);
}

template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned by) {
    unsigned lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, lane >= by ? lane - by : lane);
}

template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned by) {
    unsigned lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, lane + by < 32 ? lane + by : lane);
}

inline unsigned __ballot_sync(unsigned, bool value) {
    const unsigned* values = meet_warp(value);
    unsigned votes = 0;
    for (int lane = 0; lane < 32; lane++) votes |= values[lane] << lane;
    return votes;
}

inline bool __any_sync(unsigned mask, bool value) { return __ballot_sync(mask, value) != 0; }
