// Two neighbouring samples of a row in one word, so that one instruction works on both.
// A `Packed2` is a u32 for 16-bit coefficients and a u64 for 32-bit ones. The left sample is the low half.
#pragma once
#include "common/primitives.cuh"

template <class Packed2> struct Halves;

template <> struct Halves<u32> {
    typedef u16 Half;
    static constexpr u32 BITS = 16, ONES = 0x00010001;
};

template <> struct Halves<u64> {
    typedef u32 Half;
    static constexpr u32 BITS = 32;
    static constexpr u64 ONES = 0x0000000100000001;
};

template <class Packed2> INLINE u32 left(Packed2 packed) { return typename Halves<Packed2>::Half(packed); }
template <class Packed2> INLINE u32 right(Packed2 packed) { return packed >> Halves<Packed2>::BITS; }
template <class Packed2> INLINE Packed2 join(u32 left, u32 right) {
    return left + (Packed2(right) << Halves<Packed2>::BITS);
}

// Bit `bit` of each half, as 0 or 1.
INLINE u32 bit_of_each(u32 packed, u32 bit) { return packed >> bit & Halves<u32>::ONES; }
INLINE u64 bit_of_each(u64 packed, u32 bit) { return join<u64>(left(packed) >> bit & 1, right(packed) >> bit & 1); }

// Arithmetic on each half. Neither may overflow.
INLINE u32 times(u32 packed, u32 factor) { return packed * factor; }
INLINE u64 times(u64 packed, u32 factor) { return join<u64>(left(packed) * factor, right(packed) * factor); }
INLINE u32 plus(u32 a, u32 b) { return a + b; }
INLINE u64 plus(u64 a, u64 b) { return join<u64>(left(a) + left(b), right(a) + right(b)); }

// Adds the dot product of the halves and the weights, which are below 256.
template <class Packed2> INLINE u32 add_weighted(u32 sum, Packed2 packed, u32 left_weight, u32 right_weight) {
#ifdef __CUDA_ARCH__
    if (sizeof(Packed2) == 4) {
        asm("dp2a.lo.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(u32(packed)), "r"(left_weight | right_weight << 8));
        return sum;
    }
#endif
    return sum + left(packed) * left_weight + right(packed) * right_weight;
}

// The absolute value of each half, read as a signed number.
INLINE u32 magnitudes(u32 packed) {
#if __CUDA_ARCH__ >= 900
    u32 result;
    asm("{ .reg .b32 n; add.s16x2 n, %1, %2; max.s16x2 %0, n, %3; }"
        : "=r"(result)
        : "r"(~packed), "r"(0x00010001), "r"(packed));
    return result;
#else
    u32 signs = bit_of_each(packed, 15);
    return (packed ^ signs * 0xFFFF) + signs;
#endif
}

INLINE u64 magnitudes(u64 packed) { return join<u64>(abs(i32(left(packed))), abs(i32(right(packed)))); }
