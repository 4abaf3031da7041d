// Decodes the MagSgn stream of the cleanup pass, adds the refinement, and writes each code-block's coefficients.
// Blocks that are absent or faulty become zeros.
//
// Grid:   x counts groups of code-blocks; y is the picture.
// Warp:   `32 / lanes_per_block` code-blocks, row of quads by row of quads. A prefix sum finds each lane's bits.
// Lane:   a pair of quads. In blocks wider than 128 samples it takes every 32nd pair of a row.
// Shared: for each warp, the values of the row above and those of the row that it is writing, with a zero entry at both
//         sides of each code-block.
//
// It works on two samples at once: in 16 bits each if all of the warp's blocks are narrow, and otherwise in 32.
#include "common/lifting.cuh"
#include "streams.cuh"

constexpr u32 MAGSGN_THREADS = 128;

// The four values that a pair of quads has in one row.
template <class Packed2> struct alignas(2 * sizeof(Packed2)) PairRow {
    Packed2 quads[2];
};

// Two flags of a pair word, one for each half of a `Packed2`.
template <class Packed2> INLINE Packed2 widened(u32 flags) {
    return sizeof(Packed2) == 4 ? flags : join<Packed2>(left(flags), right(flags));
}

// 64 bits of a stream.
INLINE HalfChunk read_bits(const Stream& stream, u32 position) {
    const u64 address = stream.start + u64(min(position / 32, 4 * stream.chunks - 3)) * 4;
    const u32 words[3] = {load<u32>(address), load<u32>(address + 4), load<u32>(address + 8)};
    return {{__funnelshift_r(words[0], words[1], position), __funnelshift_r(words[1], words[2], position)}};
}

// The bits of a quad's two rows, with other bits above them. `top` and `column` are the lengths of its top samples and
// of its columns.
INLINE void read_quad(const Stream& stream, u32 position, u32 top, u32 column, u32 (&rows)[2]) {
    const HalfChunk bits = read_bits(stream, position);
    const u32 first = bits.words[0], second = __funnelshift_r(bits.words[0], bits.words[1], column);
    rows[0] = __byte_perm(first, second, 0x5410);
    rows[1] = __byte_perm(drop_bits(first, top), drop_bits(second, right(top)), 0x5410);
}

INLINE void read_quad(const Stream& stream, u32 position, u32 top, u32 column, u64 (&rows)[2]) {
    const HalfChunk first = read_bits(stream, position), second = read_bits(stream, position + left(column));
    rows[0] = join<u64>(first.words[0], second.words[0]);
    rows[1] = join<u64>(__funnelshift_r(first.words[0], first.words[1], top),
                        __funnelshift_r(second.words[0], second.words[1], right(top)));
}

// The parts of a stored magnitude. src/codec/decode/arithmetic.rs defines it in halves of a step.
struct Reconstruction {
    // For each unit of μ − 1, for a significant sample, for a MagRef bit of 1, and for a sample that SigProp added.
    u32 unit, significant, refined, added;

    INLINE Reconstruction(const Segments& segments) {
        const auto scaled = [&](u32 quarters) {
            return u32((u64(quarters) << segments.lowest_plane) >> (segments.dropped_bits + 1));
        };
        unit = scaled(4), significant = scaled(segments.passes() == 3 ? 5 : 6), refined = scaled(2), added = scaled(3);
    }
};

// A pair word, with the lengths that follow from the row above.
struct Pair {
    u32 word, bounds[2];
    // By quad and row, a flag for each column.
    u32 significant[2][2], known[2][2];
    // For each quad, the MagSgn bits of each column's top sample, and of both its samples.
    u32 top[2], column[2];
    u32 first_length, length;

    template <class Packed2> INLINE Pair(u32 word, const PairRow<Packed2>* above) : word(word) {
        const PairRow<Packed2> own = *above;
        const auto* const samples = reinterpret_cast<const typename Halves<Packed2>::Half*>(above);
        // The highest bit among the values above is the largest exponent less 1.
        const u32 middle = right(own.quads[0]) | left(own.quads[1]);
        const u32 neighbours[2] = {samples[-1] | left(own.quads[0]) | middle,
                                   middle | right(own.quads[1]) | samples[4]};
#pragma unroll
        for (u32 q = 0; q < 2; q++) {
            const u32 residual = word >> (16 * q + RESIDUAL_SHIFT) & 63;
            bounds[q] = residual + highest_bit((word >> (SEVERAL_BIT + q) & 1 ? neighbours[q] : 0) | 2);
#pragma unroll
            for (u32 r = 0; r < 2; r++) {
                significant[q][r] = bit_of_each(word | word >> SECOND_FLAG_SHIFT, 2 * r + q);
                known[q][r] = bit_of_each(word, SECOND_FLAG_SHIFT + 2 * r + q);
            }
            top[q] = significant[q][0] * bounds[q] - known[q][0];
            column[q] = top[q] + significant[q][1] * bounds[q] - known[q][1];
        }
        first_length = add_weighted(0, column[0], 1, 1), length = add_weighted(first_length, column[1], 1, 1);
    }

    // Gives `2 (μ − 1) + sign` for each significant sample, and 0 for the others.
    template <class Packed2> INLINE void read(const Stream& stream, u32 position, PairRow<Packed2> (&rows)[2]) const {
#pragma unroll
        for (u32 q = 0; q < 2; q++) {
            Packed2 bits[2];
            read_quad(stream, position + q * first_length, top[q], column[q], bits);
            const u32 top_bit = __funnelshift_l(0, 1, bounds[q] - 1);
#pragma unroll
            for (u32 r = 0; r < 2; r++) {
                const Packed2 mask = times(widened<Packed2>(significant[q][r]), 2 * top_bit - 1) ^
                                     times(widened<Packed2>(known[q][r]), top_bit);
                const u32 known_ones = word >> (2 * r + q) & known[q][r];
                rows[r].quads[q] = plus(bits[r] & mask, times(widened<Packed2>(known_ones), top_bit));
            }
        }
    }

    // Turns what `read` gave into signed coefficients.
    template <class Packed2>
    INLINE void reconstruct(const Reconstruction& parts, u32 refinement, PairRow<Packed2> (&rows)[2]) const {
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            Packed2& value = rows[i / 2].quads[i % 2];
            const Packed2 is_significant = widened<Packed2>(significant[i % 2][i / 2]),
                          flag = widened<Packed2>(bit_of_each(refinement, i));
            Packed2 signs = value & Halves<Packed2>::ONES;
            Packed2 magnitude = plus(times((value ^ signs) >> 1, parts.unit), times(is_significant, parts.significant));
            magnitude = plus(magnitude, plus(times(flag & is_significant, parts.refined),
                                             times(flag & ~is_significant, parts.added)));
            signs |= widened<Packed2>(bit_of_each(refinement, SECOND_FLAG_SHIFT + i));
            value = plus(magnitude ^ times(signs, typename Halves<Packed2>::Half(~0u)), signs);
        }
    }
};

// A lane's part of one code-block.
class BlockLane {
    const BlockLaunch& launch;
    const Picture& picture;
    const CodedBlock& coded;
    // The lane's place among those of its block.
    u32 lane;

    INLINE u32 sample_bytes() const { return coded.segments.is_narrow() ? 2 : 4; }
    INLINE u32 stride() const { return coded.block.stride * UNIT; }

    INLINE u64 first_address() const {
        return picture.coefficients + coded.block.coefficients * UNIT + (coded.block.x + 4 * lane) * sample_bytes();
    }

    // Wide 9/7 coefficients are floats.
    INLINE u32 wide_form(u32 value) const { return launch.is_reversible ? value : __float_as_uint(float(i32(value))); }

    template <class Packed2> INLINE void store_row(u64 address, const PairRow<Packed2>& row) const {
        const Packed2 first = row.quads[0], second = row.quads[1];
        if (sizeof(Packed2) == 4) {
            store(address, row);
        } else if (coded.segments.is_narrow()) {
            store(address, HalfChunk{{__byte_perm(left(first), right(first), 0x5410),
                                      __byte_perm(left(second), right(second), 0x5410)}});
        } else {
            store(address, Chunk{{wide_form(left(first)), wide_form(right(first)), wide_form(left(second)),
                                  wide_form(right(second))}});
        }
    }

    // `columns` and `rows` count from the pair to the block's edges. Returns the OR of the values outside them.
    template <class Packed2>
    INLINE u32 store_pair(u64 address, const PairRow<Packed2> (&values)[2], i32 columns, i32 rows) const {
        if (columns >= 4 && rows >= 2 && coded.block.x % 4 == 0) {
            store_row(address, values[0]), store_row(address + stride(), values[1]);
            return 0;
        }
        u32 outside = 0;
#pragma unroll
        for (i32 i = 0; i < 8; i++) {
            const Packed2 both = values[i / 4].quads[i % 4 / 2];
            const u32 value = i % 2 ? right(both) : left(both);
            const u64 row = address + i / 4 * stride();
            if (i % 4 >= columns || i / 4 >= rows)
                outside |= value;
            else if (sizeof(Packed2) == 4 || coded.segments.is_narrow())
                global<u16>(row)[i % 4] = value;
            else
                global<u32>(row)[i % 4] = wide_form(value);
        }
        return outside;
    }

public:
    INLINE BlockLane(const BlockLaunch& launch, const Picture& picture, const CodedBlock& coded)
        : launch(launch), picture(picture), coded(coded), lane(lane_index() % launch.lanes_per_block) {}

    // The whole warp calls it. Returns whether this lane found no fault. If PLAIN, no block of the warp has refinement
    // passes, or is wider than the warp.
    template <class Packed2, bool PLAIN> INLINE bool decode(u8* shared) const {
        typedef PairRow<Packed2> Row;
        const Block& block = coded.block;
        const u32 lanes = launch.lanes_per_block, last_lane = lane_index() | (lanes - 1);
        const u32 pairs_across = PLAIN || lanes < WARP ? WARP : block.pairs_across();
        const Stream stream = coded.streams().magsgn;
        const Reconstruction parts(coded.segments);

        warp_clear(shared, 2 * launch.row_entries * sizeof(Row));
        __syncwarp();
        Row* above = reinterpret_cast<Row*>(shared) + 1 + lane_index() + lane_index() / lanes;
        Row* below = above + launch.row_entries;

        // The pair words are read in the order in which they lie, one step ahead.
        const u32 word_step = 4 * min(block.pitch(), WARP), pair_bytes = 4 * sample_bytes();
        const i32 own_columns = block.width - 4 * lane;
        i32 rows = coded.has_streams() && own_columns > 0 ? block.height : 0;
        u64 word_address = picture.pairs + block.pairs * UNIT + 4 * lane, address = first_address();
        u32 next_word = rows > 0 ? load<u32>(word_address) : 0, position = 0, max_bound = 0, outside = 0;
#pragma unroll 1
        for (i32 rows_left = warp_max(rows); rows_left > 0; rows_left -= 2, rows -= 2, address += 2 * stride()) {
#pragma unroll 1
            for (u32 across = 0; across < pairs_across; across += WARP) {
                const i32 columns = own_columns - 4 * across;
                const bool is_active = columns > 0 && rows > 0,
                           is_refined = !PLAIN && is_active && coded.segments.passes() > 1;
                const u32 word = PLAIN || is_active ? next_word : 0;
                const u32 refinement = is_refined ? load<u32>(word_address + (picture.refinements - picture.pairs)) : 0;
                word_address += word_step;
                next_word = rows > (across + WARP < pairs_across ? 0 : 2) ? load<u32>(word_address) : 0;

                Row values[2] = {};
                below[across] = Row{};
                if (__any_sync(ALL_LANES, word | refinement)) {
                    const Pair pair(word, above + across);
                    const u32 through = warp_inclusive_sum(pair.length, lanes);
                    pair.read(stream, position + through - pair.length, values);
                    below[across] = values[1];
                    pair.reconstruct(parts, refinement, values);
                    position += __shfl_sync(ALL_LANES, through, last_lane);
                    max_bound = max(max_bound, max(pair.bounds[0], pair.bounds[1]));
                }
                if (is_active) outside |= store_pair(address + across * pair_bytes, values, columns, rows);
            }
            Row* const written = below;
            below = above, above = written;
            __syncwarp();
        }
        return outside == 0 && max_bound <= coded.segments.max_exponent && position <= coded.header.magsgn_bits + 8;
    }

    INLINE void clear() const {
        const PairRow<u64> zeros[2] = {};
#pragma unroll 1
        for (i32 x = 0; x + 4 * i32(lane) < coded.block.width; x += 4 * WARP) {
            u64 address = first_address() + x * sample_bytes();
#pragma unroll 1
            for (i32 rows = coded.block.height; rows > 0; rows -= 2, address += 2 * stride()) {
                store_pair(address, zeros, coded.block.width - x - 4 * lane, rows);
            }
        }
    }
};

extern "C" __global__ __launch_bounds__(MAGSGN_THREADS) void decode_magsgn(Tables tables, BlockLaunch launch) {
    Picture& picture = tables.picture(blockIdx.y);
    const u32 lanes = launch.lanes_per_block;
    CodedBlock coded(tables, picture, (blockIdx.x * MAGSGN_THREADS + threadIdx.x) / lanes, launch.blocks);
    // Lanes whose block has no streams still read, so they get memory that exists.
    if (!coded.has_streams()) coded.header_address = picture.streams, coded.segments.cleanup_bytes = 0;
    const BlockLane own(launch, picture, coded);

    bool is_sound = true;
    if (__any_sync(ALL_LANES, coded.has_streams())) {
        u8* shared = dynamic_shared() + warp_index() * 2 * launch.row_entries * sizeof(PairRow<u64>);
        const bool any_is_wide = __any_sync(ALL_LANES, coded.has_streams() && !coded.segments.is_narrow());
        if (__any_sync(ALL_LANES, coded.segments.passes() > 1 || coded.block.pairs_across() > WARP))
            is_sound = any_is_wide ? own.decode<u64, false>(shared) : own.decode<u32, false>(shared);
        else
            is_sound = any_is_wide ? own.decode<u64, true>(shared) : own.decode<u32, true>(shared);
    }
    const bool has_fault = coded.has_streams() ? !is_sound : coded.segments.passes() > 0;
    const bool is_faulty = __ballot_sync(ALL_LANES, has_fault) >> (lane_index() & -lanes) & low_bits(lanes);
    if (is_faulty && lane_index() % lanes == 0) atomicAdd(&picture.faults, 1u);
    if (is_faulty || !coded.has_streams()) own.clear();
}
