// Integer and warp primitives. Every lane of the warp must call the warp_ ones together.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef int i32;

#define INLINE __device__ __forceinline__

constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = 0xFFFFFFFF;

// A 16-byte unit of memory, for wide loads and stores.
struct alignas(16) Chunk {
    u32 words[4];
};

// NVRTC never finishes these kernels with __cvta_global_to_generic or __grid_constant__, so the hot
// loops use `load` and `store`, which name the address space themselves.
template <class T> INLINE T* global(u64 address) { return reinterpret_cast<T*>(address); }

// Loads through the read-only cache, so no running kernel may write the memory. T is aligned to 4 bytes or more.
template <class T> INLINE T load(u64 address) {
#ifdef __CUDA_ARCH__
    T value;
#pragma unroll
    for (u32 i = 0; i < sizeof(T) / alignof(T); i++) {
        if (alignof(T) == 16) reinterpret_cast<uint4*>(&value)[i] = __ldg(global<const uint4>(address) + i);
        if (alignof(T) == 8) reinterpret_cast<uint2*>(&value)[i] = __ldg(global<const uint2>(address) + i);
        if (alignof(T) == 4) reinterpret_cast<u32*>(&value)[i] = __ldg(global<const u32>(address) + i);
    }
    return value;
#else
    return *global<const T>(address);
#endif
}

template <class T> INLINE T load(u64 array, u32 index) { return load<T>(array + u64(index) * sizeof(T)); }

// T is 8 or 16 bytes, and aligned to its size.
template <class T> INLINE void store(u64 address, const T& value) {
#ifdef __CUDA_ARCH__
    if (sizeof(T) == 16) __stwb(global<uint4>(address), reinterpret_cast<const uint4&>(value));
    if (sizeof(T) == 8) __stwb(global<uint2>(address), reinterpret_cast<const uint2&>(value));
#else
    *global<T>(address) = value;
#endif
}

#ifdef __CUDA_ARCH__
INLINE void prefetch(u64 address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

INLINE u8* dynamic_shared() {
    extern __shared__ Chunk chunks[];
    return reinterpret_cast<u8*>(chunks);
}
#endif

INLINE u32 lane_index() { return threadIdx.x % WARP; }

// The shuffle lets the compiler keep values derived from this in the warp's uniform registers.
INLINE u32 warp_index() { return __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0); }

// The index of the highest set bit, or -1 for 0.
INLINE i32 highest_bit(u32 value) {
#ifdef __CUDA_ARCH__
    i32 bit;
    asm("bfind.u32 %0, %1;" : "=r"(bit) : "r"(value));
    return bit;
#else
    return 31 - __clz(value);
#endif
}

INLINE u32 bit_length(u32 value) { return highest_bit(value) + 1; }

// The lowest `count` bits: none below 0, and all from 32.
INLINE u32 low_bits(i32 count) { return __funnelshift_lc(~0u, 0, max(count, 0)); }

// The prefix sum over this lane and those before it, in groups of `width` lanes, which is a power of two.
INLINE u32 warp_inclusive_sum(u32 value, u32 width = WARP) {
#pragma unroll
    for (u32 distance = 1; distance < WARP; distance *= 2) {
#ifdef __CUDA_ARCH__
        // The shuffle's own predicate says whether there is such a lane, which saves a select.
        asm volatile("{ .reg .pred p; .reg .u32 v; shfl.sync.up.b32 v|p, %0, %1, %2, -1; @p add.u32 %0, %0, v; }"
                     : "+r"(value)
                     : "r"(distance), "r"((WARP - width) << 8));
#else
        u32 before = __shfl_up_sync(ALL_LANES, value, distance);
        value += lane_index() % width >= distance ? before : 0;
#endif
    }
    return value;
}

INLINE u32 warp_last(u32 value) { return __shfl_sync(ALL_LANES, value, WARP - 1); }

INLINE u32 warp_sum(u32 value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(ALL_LANES, value);
#else
    return warp_last(warp_inclusive_sum(value));
#endif
}

INLINE u32 warp_max(u32 value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(ALL_LANES, value);
#else
    for (u32 distance = 1; distance < WARP; distance *= 2) {
        value = max(value, __shfl_sync(ALL_LANES, value, lane_index() ^ distance));
    }
    return value;
#endif
}

constexpr u32 NO_POSITION = 0xFFFFFFFF;

// The lowest position, where positions rise with the lane and a lane that has none gives NO_POSITION.
INLINE u32 warp_min_position(u32 position) {
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(ALL_LANES, position);
#else
    return __shfl_sync(ALL_LANES, position, __ffs(__ballot_sync(ALL_LANES, position != NO_POSITION)) - 1);
#endif
}

// The sum over the threads before this one, and in `total` over all. The whole thread block calls it.
INLINE u32 block_exclusive_sum(u32 value, u32& total) {
    __shared__ u32 warp_totals[WARP];
    u32 within = warp_inclusive_sum(value), warp = threadIdx.x / WARP;
    __syncthreads();
    if (lane_index() == WARP - 1) warp_totals[warp] = within;
    __syncthreads();
    u32 own = lane_index() < blockDim.x / WARP ? warp_totals[lane_index()] : 0;
    u32 across = warp_inclusive_sum(own);
    total = warp_last(across);
    return __shfl_sync(ALL_LANES, across - own, warp) + within - value;
}

// Fills `bytes`, a multiple of 16, with zeros.
INLINE void warp_clear(void* memory, u32 bytes) {
#pragma unroll 2
    for (u32 i = lane_index(); i < bytes / sizeof(Chunk); i += WARP) static_cast<Chunk*>(memory)[i] = Chunk{};
}

// The whole thread block copies a table of `bytes`, a multiple of 16, and waits for it.
INLINE void block_load_table(void* to, u64 from, u32 bytes) {
    for (u32 i = threadIdx.x; i < bytes / sizeof(Chunk); i += blockDim.x) {
        static_cast<Chunk*>(to)[i] = load<Chunk>(from, i);
    }
    __syncthreads();
}
