// Decodes the SigProp and MagRef passes into refinement words, which lie as the pair words do. It needs only the
// cleanup pass's significance.
//
// Grid:   x counts groups of the code-blocks that have these passes; y is the picture.
// Thread: one code-block, in stripes of four rows, and in those by groups of four columns.
// Shared: none.
//
// A mask of a group's samples is the first flags of four pair words, one above the other. It starts one row above the
// stripe and ends one row below it.
#include "streams.cuh"

constexpr u32 STRIPE = 0x03FC03FC, ROW_ABOVE = 0x00030003, ROW_BELOW = 0x0C000C00;
constexpr u32 FIRST_COLUMN = 0x555, LAST_COLUMN_SHIFT = 17;

// The bit of sample `index` of a group, in the order of the passes.
INLINE constexpr u32 sample_bit(u32 index) { return 4u << (index / 4 % 2 * 16 + index / 8 + index % 4 * 2); }

// The neighbours of a sample that follow it in its group.
INLINE constexpr u32 later_neighbours(u32 index) {
    const u32 below = index % 4 < 3 ? sample_bit(index + 1) : 0, right = index < 12 ? sample_bit(index + 4) : 0;
    return (below | right | right << 2 | right >> 2) & STRIPE;
}

// The samples that are significant or have a significant neighbour, given the groups at the left and the right.
INLINE u32 dilated(u32 left, u32 own, u32 right) {
    const u32 across = own | __byte_perm(own, 0, 0x1032) | (own >> 15 & 0xAAA) | (own & 0xAAA) << 15 |
                       (left >> LAST_COLUMN_SHIFT & FIRST_COLUMN) | (right & FIRST_COLUMN) << LAST_COLUMN_SHIFT;
    return across | across << 2 | across >> 2;
}

// Gives each sample of `samples` one of `bits`, and returns those that got a 1.
INLINE u32 deposit(u32 bits, u32 samples) {
    u32 ones = 0;
#pragma unroll
    for (u32 index = 0; index < 16; index++) {
        if (samples & sample_bit(index)) ones += bits % 2 * sample_bit(index), bits >>= 1;
    }
    return ones;
}

class Refiner {
    const CodedBlock& coded;
    BitReader sigprop, magref;
    u64 pairs, refinements;
    u32 pitch;

    // The masks of four groups, from byte `offset` of the pair words. `rows` is the count of rows from the stripe's
    // first.
    INLINE Chunk read_masks(u32 offset, i32 rows) const {
        Chunk upper = load<Chunk>(pairs + offset), lower = {}, below = {}, above = {}, new_above = {}, masks;
        if (rows > 2) lower = load<Chunk>(pairs + offset + pitch);
        if (rows > 4 && !coded.segments.is_causal()) below = load<Chunk>(pairs + offset + 2 * pitch);
        if (rows < coded.block.height) {
            above = load<Chunk>(pairs + offset - pitch), new_above = *global<Chunk>(refinements + offset - pitch);
        }
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            masks.words[i] = (significance(above.words[i] | new_above.words[i]) >> 2 & ROW_ABOVE) |
                             significance(upper.words[i]) << 2 | significance(lower.words[i]) << 6 |
                             (significance(below.words[i]) << 10 & ROW_BELOW);
        }
        return masks;
    }

    // Adds the new samples to `own`, and returns the first flags with the second ones in `signs`.
    INLINE u32 refine_group(u32 left, u32& own, u32 right, u32 inside, u32& signs) {
        const u32 insignificant = inside & ~own;
        u32 candidates = dilated(left, own, right) & insignificant, bits = sigprop.peek(), added = 0, ones = 0;
#pragma unroll
        for (u32 index = 0; index < 16; index++) {
            if (!(candidates & sample_bit(index))) continue;
            if (bits % 2) added |= sample_bit(index), candidates |= later_neighbours(index) & insignificant;
            bits >>= 1;
        }
        signs = added ? deposit(bits, added) : 0;
        sigprop.skip(__popc(candidates) + __popc(added));
        if (coded.segments.passes() == 3) {
            ones = deposit(magref.peek(), own & STRIPE);
            magref.skip(__popc(own & STRIPE));
        }
        own |= added;
        return added | ones;
    }

public:
    INLINE Refiner(const Picture& picture, const CodedBlock& coded)
        : coded(coded),
          sigprop(coded.streams().sigprop),
          magref(coded.streams().magref),
          pairs(picture.pairs + coded.block.pairs * UNIT),
          refinements(picture.refinements + coded.block.pairs * UNIT),
          pitch(4 * coded.block.pitch()) {}

    INLINE void refine_stripe(u32 first_row) {
        const i32 rows = coded.block.height - first_row;
        const u32 inside_rows = low_bits(2 * min(rows, 4)) * 4 * Halves<u32>::ONES;
        u32 offset = first_row / 2 * pitch, left = 0;
        Chunk next = read_masks(offset, rows);
#pragma unroll 1
        for (i32 columns = coded.block.width; columns > 0; columns -= 16, offset += sizeof(Chunk)) {
            Chunk masks = next, upper = {}, lower = {};
            next = columns > 16 ? read_masks(offset + sizeof(Chunk), rows) : Chunk{};
#pragma unroll
            for (i32 i = 0; i < 4; i++) {
                const i32 own_columns = columns - 4 * i;
                if (own_columns <= 0) break;
                const u32 inside = own_columns > 3   ? ~0u
                                   : own_columns > 2 ? 0x5555FFFF
                                   : own_columns > 1 ? 0x55555555
                                                     : 0x5555;
                const u32 right = i < 3 ? masks.words[(i + 1) % 4] : next.words[0];
                u32 signs;
                const u32 flags = refine_group(left, masks.words[i], right, inside & inside_rows, signs);
                left = masks.words[i];
                upper.words[i] = (flags >> 2 & FIRST_FLAGS) | (signs >> 2 & FIRST_FLAGS) << SECOND_FLAG_SHIFT;
                lower.words[i] = (flags >> 6 & FIRST_FLAGS) | (signs >> 6 & FIRST_FLAGS) << SECOND_FLAG_SHIFT;
            }
            *global<Chunk>(refinements + offset) = upper;
            if (rows > 2) *global<Chunk>(refinements + offset + pitch) = lower;
        }
    }
};

extern "C" __global__ void refine_blocks(Tables tables, BlockLaunch launch) {
    const Picture& picture = tables.picture(blockIdx.y);
    const u32 entry = blockIdx.x * blockDim.x + threadIdx.x;
    if (entry >= picture.refined_count) return;
    const CodedBlock coded(tables, picture, load<u32>(picture.refined_blocks, entry), launch.blocks);
    if (!coded.has_streams()) return;
    Refiner refiner(picture, coded);
#pragma unroll 1
    for (u32 row = 0; row < coded.block.height; row += 4) refiner.refine_stripe(row);
}
