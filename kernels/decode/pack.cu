// Writes the planes in which samples do not simply follow each other, from 16-bit samples of each component.
//
// Grid:   x counts groups of a row's 32-bit words; y counts groups of rows; z is the picture.
// Thread: one word of each of its rows. A table tells which samples make each word of the row's repeating pattern.
// Shared: none.
#include "tables.cuh"

constexpr u32 PACK_ROWS = 8, MAX_TERMS = 4;

struct PackLaunch {
    u32 plane, row_bytes, rows, first_word, pattern_words, byte_order;
};

struct Term {
    u32 component, width, sample, samples_per_pattern, rotation, mask;
};

struct alignas(16) Word {
    Term terms[MAX_TERMS];
};

static_assert(sizeof(PackLaunch) == 24 && sizeof(Word) == 96, "as in src/cuda/decode/abi.rs");

extern "C" __global__ void pack_plane(Tables tables, PackLaunch launch) {
    const u32 index = blockIdx.x * blockDim.x + threadIdx.x, first_row = blockIdx.y * PACK_ROWS;
    if (4 * index >= launch.row_bytes) return;
    const Picture& picture = tables.picture(blockIdx.z);
    const Word word = load<Word>(tables.words, launch.first_word + index % launch.pattern_words);
    const u32 rows = min(PACK_ROWS, launch.rows - first_row);

    u32 words[PACK_ROWS] = {};
#pragma unroll
    for (const Term& term : word.terms) {
        const u32 x = index / launch.pattern_words * term.samples_per_pattern + term.sample;
        if (term.mask == 0 || x >= term.width) continue;
        const u32 stride = picture.component_strides[term.component];
        const u64 first = picture.components[term.component] + u64(first_row) * stride + 2 * x;
#pragma unroll
        for (u32 row = 0; row < PACK_ROWS; row++) {
            // A component that the codestream lacks is opaque alpha, and has no stride.
            const u32 sample = stride && row < rows ? *global<const u16>(first + row * stride) : 0xFFFF;
            words[row] |= __funnelshift_l(sample, sample, term.rotation) & term.mask;
        }
    }

    const u32 stride = picture.plane_strides[launch.plane], bytes = min(launch.row_bytes - 4 * index, 4u);
    const u64 first = picture.planes[launch.plane] + u64(first_row) * stride + 4 * index;
    const bool is_whole = bytes == 4 && (u32(first) | stride) % 4 == 0;
#pragma unroll
    for (u32 row = 0; row < PACK_ROWS; row++) {
        const u32 ordered = __byte_perm(words[row], 0, launch.byte_order);
        const u64 address = first + u64(row) * stride;
        if (row >= rows) break;
        if (is_whole) *global<u32>(address) = ordered;
#pragma unroll 1
        for (u32 i = 0; i < bytes && !is_whole; i++) global<u8>(address)[i] = ordered >> 8 * i;
    }
}
