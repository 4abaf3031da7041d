// Two neighbouring samples of a row in one word, so that most steps of the block coder do both at once.
// The word is a u32 at narrow precision and a u64 at wide. The left sample is the low half.
#pragma once
#include "tables.cuh"

template <class Twin> struct Halves;

template <> struct Halves<u32> {
    typedef u16 Half;
    static constexpr u32 BITS = 16, ONES = 0x00010001;
};

template <> struct Halves<u64> {
    typedef u32 Half;
    static constexpr u32 BITS = 32;
    static constexpr u64 ONES = 0x0000000100000001;
};

template <class Twin> INLINE u32 left(Twin twin) { return typename Halves<Twin>::Half(twin); }
template <class Twin> INLINE u32 right(Twin twin) { return twin >> Halves<Twin>::BITS; }
template <class Twin> INLINE Twin join(u32 left, u32 right) { return left + (Twin(right) << Halves<Twin>::BITS); }

// Bit `bit` of each half, as 0 or 1.
INLINE u32 bit_of_each(u32 twin, u32 bit) { return twin >> bit & Halves<u32>::ONES; }
INLINE u64 bit_of_each(u64 twin, u32 bit) { return join<u64>(left(twin) >> bit & 1, right(twin) >> bit & 1); }

// No half may overflow.
INLINE u32 times(u32 twin, u32 factor) { return twin * factor; }
INLINE u64 times(u64 twin, u32 factor) { return join<u64>(left(twin) * factor, right(twin) * factor); }
INLINE u32 plus(u32 a, u32 b) { return a + b; }
INLINE u64 plus(u64 a, u64 b) { return join<u64>(left(a) + left(b), right(a) + right(b)); }

// The weights are below 256.
template <class Twin> INLINE u32 add_weighted(u32 sum, Twin twin, u32 left_weight, u32 right_weight) {
#ifdef __CUDA_ARCH__
    if (sizeof(Twin) == 4) {
        asm("dp2a.lo.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(u32(twin)), "r"(left_weight | right_weight << 8));
        return sum;
    }
#endif
    return sum + left(twin) * left_weight + right(twin) * right_weight;
}

// Of signed halves.
INLINE u32 magnitudes(u32 twin) {
#if __CUDA_ARCH__ >= 900
    u32 result;
    asm("{ .reg .b32 n; add.s16x2 n, %1, %2; max.s16x2 %0, n, %3; }"
        : "=r"(result)
        : "r"(~twin), "r"(0x00010001), "r"(twin));
    return result;
#else
    u32 signs = bit_of_each(twin, 15);
    return (twin ^ signs * 0xFFFF) + signs;
#endif
}

INLINE u64 magnitudes(u64 twin) { return join<u64>(abs(i32(left(twin))), abs(i32(right(twin)))); }

INLINE u32 excess(u32 magnitude, u32 offset) { return max(i32(magnitude - offset), 0); }

// The whole steps by which each magnitude exceeds `offset`.
INLINE u32 steps_above_offset(u32 twin, u32 offset, const Band& band) {
    u32 reciprocal = band.multiplier << (16 - band.shift);
#if __CUDA_ARCH__ >= 900
    u32 both, minus_offset = u16(-offset) * Halves<u32>::ONES;
    asm("{ .reg .b32 d; add.s16x2 d, %1, %2; max.s16x2 %0, d, %3; }"
        : "=r"(both)
        : "r"(twin), "r"(minus_offset), "r"(0));
    u32 low = left(both), high = right(both);
#else
    u32 low = excess(left(twin), offset), high = excess(right(twin), offset);
#endif
    return join<u32>(__umulhi(low, reciprocal), __umulhi(high, reciprocal));
}

INLINE u64 steps_above_offset(u64 twin, u32 offset, const Band& band) {
    return join<u64>(__umulhi(excess(left(twin), offset), band.multiplier) >> band.shift,
                     __umulhi(excess(right(twin), offset), band.multiplier) >> band.shift);
}
