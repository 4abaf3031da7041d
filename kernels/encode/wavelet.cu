// One level of the forward wavelet. The first also unpacks the input, and applies the level shift and the colour
// transform. src/codec/transform.rs defines the arithmetic.
//
// Grid:   x counts components, then strips across, then tiles; y counts strips down; z is the part.
// Block:  one warp, which owns a vertical strip of one tile-component.
// Lane:   eight columns. It walks down the strip two rows at a time, lifting vertically in registers and
//         horizontally by shuffles. Lanes 0 and 31 are a halo and store nothing, unless they lie at the
//         tile's edge, so strips are 240 columns apart.
// Shared: none.
#include "common/stage_clock.cuh"
#include "rows.cuh"

struct WaveletLaunch {
    u32 level, levels, components, strips_across, strip_row_pairs;
};

static_assert(sizeof(WaveletLaunch) == 20, "as in src/cuda/encode/abi.rs");

constexpr i32 PREFETCH_ROWS = 8;
// With this many rows, one reflection brings any row that a strip reads into range.
constexpr i32 MIN_PLAIN_ROWS = 8;

struct Reversible {
    typedef i32 Value;
    static constexpr i32 STEPS = 2, FIRST_PARITY = 1;

    static INLINE Value from_bits(u32 bits) { return bits; }
    static INLINE Value centred(u32 sample, u32 centre) { return sample - centre; }
    static INLINE Value add_weighted(Value sum, Value weight, Value value) { return sum + weight * value; }
    static INLINE Value scale_down(Value value, u32 shift) { return value >> shift; }

    static INLINE Value lift(i32 step, Value weight, Value value, Value before, Value after) {
        return value + weight * (step == 0 ? (before + after) >> 1 : (before + after + 2) >> 2);
    }

    static constexpr u32 ROUNDED_ZERO = 0;
    static INLINE u32 rounded(Value value, Value gain, u32 centre) { return value * gain + centre; }
};

struct Irreversible {
    typedef float Value;
    static constexpr i32 STEPS = 4, FIRST_PARITY = 1;

    static INLINE Value from_bits(u32 bits) { return __uint_as_float(bits); }

    // Converts through the mantissa of 2^23, which is faster than the conversion instruction.
    static INLINE Value centred(u32 sample, u32 centre) {
        return from_bits(sample | 0x4B000000) - from_bits(centre | 0x4B000000);
    }

    static INLINE Value add_weighted(Value sum, Value weight, Value value) { return __fmaf_rn(weight, value, sum); }
    static INLINE Value scale_down(Value value, u32) { return value; }

    static INLINE Value lift(i32, Value weight, Value value, Value before, Value after) {
        return __fmaf_rn(weight, before + after, value);
    }

    // The bits of the rounding offset, 1.5 * 2^23.
    static constexpr u32 ROUNDED_ZERO = 0x4B400000;
    static INLINE u32 rounded(Value value, Value gain, u32 centre) {
        return __float_as_uint(__fmaf_rn(value, gain, from_bits(ROUNDED_ZERO + centre)));
    }
};

// Stores four values of `row`, SPACING apart.
template <class Wavelet, class Stored, i32 SPACING>
INLINE void store_four(u64 address, const typename Wavelet::Value* row, u32 gain, u32 centre) {
    u32 values[4];
#pragma unroll
    for (i32 i = 0; i < 4; i++)
        values[i] = Wavelet::rounded(row[i * SPACING], Wavelet::from_bits(gain), sizeof(Stored) == 2 ? centre : 0);
    if (sizeof(Stored) == 2) {
        store(address,
              HalfChunk{{__byte_perm(values[0], values[1], 0x5410), __byte_perm(values[2], values[3], 0x5410)}});
    } else {
        // This centre is too large to go into the rounding offset.
        const u32 zero = Wavelet::ROUNDED_ZERO - centre;
        store(address, Chunk{{values[0] - zero, values[1] - zero, values[2] - zero, values[3] - zero}});
    }
}

template <class Wavelet, class Stored, bool COLOUR_TRANSFORM> class Strip {
    typedef typename Wavelet::Value Value;
    // An LL band that feeds another level is stored unsigned, so that it reads as any other picture does.
    static constexpr u32 LL_CENTRE = sizeof(Stored) == 2 ? 1 << 15 : 1 << 22;

    const WaveletLaunch& launch;
    const Source& source;
    const Part& part;
    const Level& level;
    u32 component;
    i32 x;
    RawRows raw = {};
    StageClock<STAGES> stages;

    INLINE RowReader reader(u32 channel_index) const {
        const Channel& channel = source.channels[channel_index];
        if (COLOUR_TRANSFORM || launch.level == 0) {
            return RowReader(channel, part.planes[channel.plane], part.strides[channel.plane], x, level);
        }
        u64 origin = u64(level.input_y0) * level.input_stride + (long long)level.input_x0 * i32(sizeof(Stored));
        return RowReader(channel, part.coefficients + level.input * UNIT - origin, level.input_stride, x, level);
    }

    template <bool PLAIN> INLINE void fetch(const RowReader& reader, i32 odd_y) {
        i32 rows[2] = {odd_y, odd_y + 1};
        if (PLAIN) {
#pragma unroll
            for (i32& y : rows) y = min(max(y, 2 * level.y0 - y), 2 * (level.y1 - 1) - y);
        } else if (odd_y < level.y0 || odd_y + PREFETCH_ROWS + 1 >= level.y1) {
#pragma unroll
            for (i32& y : rows) y = mirrored(y, level.y0, level.y1);
        } else if (COLOUR_TRANSFORM) {
            reader.prefetch_rows(odd_y + PREFETCH_ROWS);
        }
        reader.fetch<PLAIN>(rows[0], rows[1], raw);
    }

    template <bool PLAIN> INLINE RowPair<Value> fetched_values(const RowReader& reader, u32 centre) const {
        RowPair<u32> samples = reader.unpack<PLAIN>(raw);
        RowPair<Value> values;
#pragma unroll
        for (i32 i = 0; i < 2 * COLUMNS; i++) {
            values.rows[i / COLUMNS][i % COLUMNS] = Wavelet::centred(samples.rows[i / COLUMNS][i % COLUMNS], centre);
        }
        return values;
    }

    INLINE RowPair<Value> read_with_colour_transform(i32 odd_y, u32 centre) {
        RowPair<Value> sums = {};
#pragma unroll 1
        for (u32 term = 0; term < 3; term++) {
            Value weight = Wavelet::from_bits(source.mix_weights[component][term]);
            if (weight == 0) continue;
            const RowReader channel = reader(source.mix_channels[component][term]);
            fetch<false>(channel, odd_y);
            RowPair<Value> values = fetched_values<false>(channel, centre);
            stages.end_stage(DEINTERLEAVE);
#pragma unroll
            for (i32 i = 0; i < 2 * COLUMNS; i++) {
                Value& sum = sums.rows[i / COLUMNS][i % COLUMNS];
                sum = Wavelet::add_weighted(sum, weight, values.rows[i / COLUMNS][i % COLUMNS]);
            }
            stages.end_stage(MCT);
        }
#pragma unroll
        for (i32 i = 0; i < 2 * COLUMNS; i++) {
            Value& sum = sums.rows[i / COLUMNS][i % COLUMNS];
            sum = Wavelet::scale_down(sum, source.mix_shifts[component]);
        }
        return sums;
    }

    template <bool PLAIN> INLINE void store_bands(u64 address, const RowPair<Value>& pair) const {
        u64 band_size = level.band_size * UNIT;
#pragma unroll
        for (u32 row = 0; row < 2; row++) {
            const Value* values = pair.rows[row];
            if (!PLAIN && launch.levels == 0) {
                u64 line = address + row * level.stride;
                store_four<Wavelet, Stored, 1>(line, values, level.gains[0], 0);
                store_four<Wavelet, Stored, 1>(line + 4 * sizeof(Stored), values + 4, level.gains[0], 0);
                continue;
            }
            u32 centre = row == 0 && launch.level + 1 < launch.levels ? LL_CENTRE : 0;
            store_four<Wavelet, Stored, 2>(address + 2 * row * band_size, values, level.gains[2 * row], centre);
            store_four<Wavelet, Stored, 2>(address + (2 * row + 1) * band_size, values + 1, level.gains[2 * row + 1],
                                           0);
        }
    }

    // PLAIN is for the strips of most video: 16-bit words, whole lanes, and enough rows. Its loop has no other case,
    // and so is small enough to unroll, which spares it a move of each of the lifter's registers.
    template <bool PLAIN> INLINE void lift(const RowReader& own_reader, i32 first_pair, i32 end_pair, LineEnds ends,
                                           bool has_inner_edge, u64 address, bool stores) {
        Value vertical[Wavelet::STEPS], horizontal[Wavelet::STEPS];
#pragma unroll
        for (i32 step = 0; step < Wavelet::STEPS; step++) {
            vertical[step] = Wavelet::from_bits(level.vertical[step]);
            horizontal[step] = Wavelet::from_bits(level.horizontal[step]);
        }
        const u32 centre = source.channels[component].centre;
        ColumnLifter<Wavelet> columns;
        const auto lift_pair = [&](i32 pair, bool is_inside) {
            i32 odd_y = 2 * pair + Wavelet::STEPS - 1;
            RowPair<Value> input = COLOUR_TRANSFORM ? read_with_colour_transform(odd_y, centre)
                                                    : fetched_values<PLAIN>(own_reader, centre);
            if (!COLOUR_TRANSFORM) fetch<PLAIN>(own_reader, odd_y + 2);
            stages.end_stage(COLOUR_TRANSFORM ? MCT : DEINTERLEAVE);
            RowPair<Value> lifted = columns.push(input, vertical);
            if (is_inside) {
                if (!PLAIN && has_inner_edge)
                    lift_rows<Wavelet, true>(lifted, horizontal, ends);
                else
                    lift_rows<Wavelet, false>(lifted, horizontal, ends);
                if (stores) store_bands<PLAIN>(address, lifted);
                address += PLAIN ? level.stride : pair_stride();
            }
            stages.end_stage(FIRST_LEVEL);
        };
        if (!COLOUR_TRANSFORM) fetch<PLAIN>(own_reader, 2 * first_pair - Wavelet::STEPS - 1);
        if (PLAIN) {
#pragma unroll
            for (i32 above = Wavelet::STEPS; above > 0; above--) lift_pair(first_pair - above, false);
#pragma unroll 2
            for (i32 pair = first_pair; pair < end_pair; pair++) lift_pair(pair, true);
        } else {
#pragma unroll 1
            for (i32 pair = first_pair - Wavelet::STEPS; pair < end_pair; pair++) lift_pair(pair, pair >= first_pair);
        }
    }

    // With no levels, both rows and all eight columns go to the one band.
    INLINE u32 spread() const { return launch.levels == 0 ? 2 : 1; }
    INLINE u32 pair_stride() const { return spread() * level.stride; }

public:
    INLINE Strip(const WaveletLaunch& launch, const Source& source, const Part& part, const Level& level, u32 component,
                 i32 x)
        : launch(launch), source(source), part(part), level(level), component(component), x(x) {}

    // Transforms the rows from 2 * first_pair up to 2 * end_pair.
    INLINE void run(const Tables& tables, i32 first_pair, i32 end_pair, bool stores) {
        u64 address = part.coefficients + level.output * UNIT + u64(first_pair - level.y0 / 2) * pair_stride() +
                      (x - (level.x0 & ~1)) / 2 * spread() * sizeof(Stored);
        const LineEnds ends = {level.x0 - x, level.x1 - 1 - x};
        const bool has_inner_edge = __any_sync(ALL_LANES, ends.first == 1 || u32(ends.last) < COLUMNS - 1);
        // Lanes past the line's end read what the first lane does.
        if (x >= level.x1) x -= threadIdx.x * COLUMNS;
        const RowReader own_reader = reader(component);
        if (!COLOUR_TRANSFORM && launch.levels > 0 && level.y1 - level.y0 >= MIN_PLAIN_ROWS && !has_inner_edge &&
            !__any_sync(ALL_LANES, !own_reader.has_words()))
            lift<true>(own_reader, first_pair, end_pair, ends, false, address, stores);
        else
            lift<false>(own_reader, first_pair, end_pair, ends, has_inner_edge, address, stores);
        if (launch.level == 0) stages.report(tables.cycles);
    }
};

template <class Wavelet, class Stored, bool COLOUR_TRANSFORM>
INLINE void transform(const Tables& tables, const WaveletLaunch& launch) {
    const Part& part = global<const Part>(tables.parts)[blockIdx.z];
    u32 component = blockIdx.x % launch.components, across = blockIdx.x / launch.components;
    u32 strip = across % launch.strips_across, tile = across / launch.strips_across;
    if (tile >= part.tiles) return;
    u32 tile_component = (part.first_tile + tile) * launch.components + component;
    const Level level = load<Level>(tables.levels, tile_component * max(launch.levels, 1u) + launch.level);

    i32 first_pair = level.y0 / 2 + blockIdx.y * launch.strip_row_pairs;
    i32 end_pair = min(first_pair + i32(launch.strip_row_pairs), (level.y1 + 1) / 2);
    const StripLane own(level.x0 & ~1, level.x1, strip, threadIdx.x);
    if (level.x0 == level.x1 || level.y0 == level.y1 || first_pair >= end_pair || !own.has_columns) return;

    const Source& source = global<const Source>(tables.sources)[launch.level > 0];
    Strip<Wavelet, Stored, COLOUR_TRANSFORM> own_strip(launch, source, part, level, component, own.x);
    own_strip.run(tables, first_pair, end_pair, own.stores);
}

// Caps the registers so that this many strips fit a multiprocessor. With more, the unrolled loop runs short of them.
constexpr u32 RESIDENT_STRIPS = 16;

#define WAVELET_KERNEL(name, ...)                                                                                   \
    extern "C" __global__ __launch_bounds__(WARP, RESIDENT_STRIPS) void name(Tables tables, WaveletLaunch launch) { \
        transform<__VA_ARGS__>(tables, launch);                                                                     \
    }

WAVELET_KERNEL(wavelet_53_narrow, Reversible, u16, false)
WAVELET_KERNEL(wavelet_53_wide, Reversible, u32, false)
WAVELET_KERNEL(wavelet_97_narrow, Irreversible, u16, false)
WAVELET_KERNEL(wavelet_97_wide, Irreversible, u32, false)
WAVELET_KERNEL(colour_wavelet_53_narrow, Reversible, u16, true)
WAVELET_KERNEL(colour_wavelet_53_wide, Reversible, u32, true)
WAVELET_KERNEL(colour_wavelet_97_narrow, Irreversible, u16, true)
WAVELET_KERNEL(colour_wavelet_97_wide, Irreversible, u32, true)
