// One level of the inverse wavelet, which dequantises as it loads. The last level also undoes the colour transform, and
// stores samples. src/codec/decode/arithmetic.rs defines the arithmetic.
//
// Grid:   x counts strips across, then tile-components; y counts strips down; z is the picture.
// Block:  one warp, or with the colour transform one for each component.
// Warp:   a vertical strip of one tile-component.
// Lane:   eight columns. It walks down the strip two rows at a time, lifting horizontally by shuffles and vertically in
//         registers. Lanes 0 and 31 are a halo and store nothing, unless they lie at the tile's edge.
// Shared: with the colour transform, two buffers for the rows of three components.
#include "common/lifting.cuh"
#include "common/stage_clock.cuh"
#include "tables.cuh"

struct WaveletLaunch {
    u32 first_level, strips_across, strip_row_pairs, has_bands, depth, byte_samples, shifts;
};

static_assert(sizeof(WaveletLaunch) == 28, "as in src/cuda/decode/abi.rs");

struct Reversible {
    typedef i32 Value;
    static constexpr i32 STEPS = 2, FIRST_PARITY = 0;

    static INLINE Value weight(i32 step) { return step == 0 ? -1 : 1; }
    static INLINE Value from_bits(u32 bits) { return bits; }
    static INLINE u32 to_bits(Value value) { return value; }
    static INLINE Value scaled(Value value, float) { return value; }
    static INLINE Value halved(Value value) { return value >> 1; }
    static constexpr i32 ROUNDED_ZERO = 0;
    static INLINE i32 rounded(Value value) { return value; }

    static INLINE Value lift(i32 step, Value weight, Value value, Value before, Value after) {
        return value + u32(weight) * (step == 0 ? i32(u32(before) + after + 2) >> 2 : i32(u32(before) + after) >> 1);
    }

    static INLINE Value to_rgb(u32 component, u32 y, u32 cb, u32 cr) {
        return y - (i32(cb + cr) >> 2) + (component == 0) * cr + (component == 2) * cb;
    }
};

struct Irreversible {
    typedef float Value;
    static constexpr i32 STEPS = 4, FIRST_PARITY = 0;

    // `LIFTING` of src/codec/transform.rs, negated and from the last.
    static INLINE Value weight(i32 step) {
        return step == 0 ? -0.44350687f : step == 1 ? -0.8829111f : step == 2 ? 0.052980118f : 1.5861343f;
    }

    static INLINE Value from_bits(u32 bits) { return __uint_as_float(bits); }
    static INLINE u32 to_bits(Value value) { return __float_as_uint(value); }
    static INLINE Value scaled(Value value, float scale) { return value * scale; }
    // The band's scale has done it.
    static INLINE Value halved(Value value) { return value; }
    // The bits of 1.5 * 2^23. Adding that rounds faster than a conversion, and the sum's bits stay in order far from
    // it.
    static constexpr i32 ROUNDED_ZERO = 0x4B400000;
    static INLINE i32 rounded(Value value) { return to_bits(value + from_bits(ROUNDED_ZERO)); }

    static INLINE Value lift(i32, Value weight, Value value, Value before, Value after) {
        return __fmaf_rn(weight, before + after, value);
    }

    // By `INVERSE_ICT` of src/codec/decode/arithmetic.rs.
    static INLINE Value to_rgb(u32 component, u32 y, u32 cb, u32 cr) {
        const float of_cb = component == 0 ? 0.0f : component == 1 ? -0.3441363f : 1.772f;
        const float of_cr = component == 0 ? 1.402f : component == 1 ? -0.7141363f : 0.0f;
        return __fmaf_rn(of_cr, from_bits(cr), __fmaf_rn(of_cb, from_bits(cb), from_bits(y)));
    }
};

template <class Wavelet> INLINE Chunk four_values(const typename Wavelet::Value* values) {
    return {{Wavelet::to_bits(values[0]), Wavelet::to_bits(values[1]), Wavelet::to_bits(values[2]),
             Wavelet::to_bits(values[3])}};
}

// What a level's output is.
enum class Output { LL_BAND, SAMPLES, RGB_SAMPLES };

// Reads a lane's four columns of each band. The loads stay in flight while other rows are lifted.
template <class Wavelet> class BandReader {
    typedef typename Wavelet::Value Value;
    const Level& level;
    const Scales scales;
    u64 starts[4];
    u32 stride;
    Chunk raw[4] = {};

    INLINE bool is_narrow(u32 band) const { return band > 0 && scales.is_narrow; }

public:
    // With no levels there is one band of all samples, which is read as if its rows and columns were four bands.
    INLINE BandReader(const Picture& picture, const Level& level, const Scales& scales, bool has_bands, i32 x)
        : level(level), scales(scales), stride(level.stride * UNIT * (has_bands ? 1 : 2)) {
#pragma unroll
        for (u32 band = 0; band < 4; band++) {
            const u64 first = picture.coefficients + level.bands * UNIT;
            starts[band] = has_bands ? first + band * (level.band_size * UNIT) + x / 2 * (is_narrow(band) ? 2 : 4)
                                     : first + band / 2 * (stride / 2) + (x + band % 2 * 4) * 4;
        }
    }

    // The rows 2 * pair and 2 * pair + 1.
    INLINE void fetch(i32 pair) {
        u32 pairs[2] = {u32(pair), u32(pair)};
        if (pair < 1 || 2 * pair + 1 >= level.y1) {
#pragma unroll
            for (i32 row = 0; row < 2; row++) pairs[row] = mirrored(2 * pair + row, level.y0, level.y1) / 2;
        }
#pragma unroll
        for (u32 band = 0; band < 4; band++) {
            const u64 address = starts[band] + u64(pairs[band / 2]) * stride;
            if (is_narrow(band)) {
                const HalfChunk halves = load<HalfChunk>(address);
                raw[band].words[0] = halves.words[0], raw[band].words[1] = halves.words[1];
            } else {
                raw[band] = load<Chunk>(address);
            }
        }
    }

    template <bool NARROW> INLINE RowPair<Value> values() const {
        RowPair<Value> pair;
#pragma unroll
        for (u32 band = 0; band < 4; band++) {
#pragma unroll
            for (u32 i = 0; i < 4; i++) {
                const Value value = NARROW && band > 0 ? Value(short(raw[band].words[i / 2] >> i % 2 * 16))
                                                       : Wavelet::from_bits(raw[band].words[i]);
                pair.rows[band / 2][2 * i + band % 2] = Wavelet::scaled(value, scales.of_bands[band]);
            }
        }
        return pair;
    }

    INLINE RowPair<Value> values() const { return scales.is_narrow ? values<true>() : values<false>(); }
};

// Writes a lane's eight columns of the output.
template <class Wavelet, Output OUTPUT> class RowWriter {
    typedef typename Wavelet::Value Value;
    u64 first_row;
    u32 stride, sample_bytes;
    i32 lowest, highest;
    // Two clamped samples make a word as `left * factors[0] + right * factors[1] + addend`.
    u32 factors[2], addend;
    LineEnds ends;
    bool is_whole;

    INLINE void write_samples(u64 address, const Value (&row)[COLUMNS]) const {
        u32 words[COLUMNS / 2];
#pragma unroll
        for (i32 i = 0; i < COLUMNS / 2; i++) {
            const auto clamped = [&](Value value) { return u32(max(min(Wavelet::rounded(value), highest), lowest)); };
            words[i] = clamped(row[2 * i]) * factors[0] + (clamped(row[2 * i + 1]) * factors[1] + addend);
        }
        if (is_whole && sample_bytes == 2) return store(address, Chunk{{words[0], words[1], words[2], words[3]}});
        if (is_whole) {
            return store(address,
                         HalfChunk{{__byte_perm(words[0], words[1], 0x6420), __byte_perm(words[2], words[3], 0x6420)}});
        }
#pragma unroll 1
        for (i32 i = max(ends.first, 0); i < COLUMNS && i <= ends.last; i++) {
            const u32 word = i < 4 ? (i < 2 ? words[0] : words[1]) : (i < 6 ? words[2] : words[3]);
            u8* const bytes = global<u8>(address + i * sample_bytes);
            bytes[0] = word >> i % 2 * 16;
            if (sample_bytes == 2) bytes[1] = word >> (i % 2 * 16 + 8);
        }
    }

public:
    INLINE RowWriter(const WaveletLaunch& launch, const Picture& picture, const Level& level, i32 x, LineEnds ends)
        : ends(ends) {
        const u32 component = level.component;
        const bool is_band = OUTPUT == Output::LL_BAND;
        lowest = Wavelet::ROUNDED_ZERO - (1 << (launch.depth - 1)), highest = lowest + low_bits(launch.depth);
        factors[0] = __funnelshift_l(0, 1, launch.shifts >> 8 * component), factors[1] = factors[0] << 16;
        addend = -lowest * (factors[0] + factors[1]);
        sample_bytes = is_band ? 4 : launch.byte_samples >> component & 1 ? 1 : 2;
        stride = is_band ? level.output_stride * UNIT : picture.component_strides[component];
        first_row = (is_band ? picture.coefficients + level.output * UNIT : picture.components[component]) +
                    (long long)level.output_y * stride + (long long)(level.output_x + x) * sample_bytes;
        is_whole = ends.first <= 0 && ends.last >= COLUMNS - 1 &&
                   ((u32(first_row) | stride) & (COLUMNS * sample_bytes - 1)) == 0;
    }

    INLINE void write(i32 y, const Value (&row)[COLUMNS]) const {
        const u64 address = first_row + u64(u32(y)) * stride;
        if (OUTPUT == Output::LL_BAND)
            store(address, four_values<Wavelet>(row)), store(address + sizeof(Chunk), four_values<Wavelet>(row + 4));
        else
            write_samples(address, row);
    }
};

// The whole thread block calls it, with the other buffer each time. Alpha only joins the barrier.
template <class Wavelet, class Value>
INLINE void undo_colour_transform(RowPair<Value>& pair, u32 component, u32 buffer) {
    __shared__ Chunk buffers[2][3][4][WARP];
    auto& chunks = buffers[buffer];
#pragma unroll
    for (u32 i = 0; i < 4 && component < 3; i++) {
        chunks[component][i][lane_index()] = four_values<Wavelet>(&pair.rows[i / 2][i % 2 * 4]);
    }
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < 4 && component < 3; i++) {
        const Chunk y = chunks[0][i][lane_index()], cb = chunks[1][i][lane_index()], cr = chunks[2][i][lane_index()];
#pragma unroll
        for (u32 j = 0; j < 4; j++) {
            pair.rows[i / 2][i % 2 * 4 + j] = Wavelet::to_rgb(component, y.words[j], cb.words[j], cr.words[j]);
        }
    }
}

// Prepares the rows of a level that has no bands, or a line of one sample, for weights of 0 in the vertical lifting.
template <class Wavelet, class Value>
INLINE void adjust_unlifted(RowPair<Value>& pair, const Level& level, bool has_bands) {
    const RowPair<Value> read = pair;
    const bool is_one_wide = level.x1 - level.x0 == 1, is_one_high = level.y1 - level.y0 == 1;
#pragma unroll
    for (i32 i = 0; i < 2 * COLUMNS; i++) {
        const i32 row = i / COLUMNS, column = i % COLUMNS;
        Value value = has_bands ? read.rows[row][column] : read.rows[row][column % 4 * 2 + column / 4];
        if (has_bands && is_one_wide && column % 2) value = Wavelet::halved(value);
        if (has_bands && is_one_high && row == 1) value = Wavelet::halved(value);
        pair.rows[row][column] = is_one_high && row != level.y0 ? 0 : value;
    }
}

template <class Wavelet, Output OUTPUT> INLINE void invert(const Tables& tables, const WaveletLaunch& launch) {
    typedef typename Wavelet::Value Value;
    constexpr i32 STEPS = Wavelet::STEPS;
    const Picture& picture = tables.picture(blockIdx.z);
    // The block decoders have ended, so their count can go to the host.
    if (OUTPUT != Output::LL_BAND && (blockIdx.x | blockIdx.y | threadIdx.x) == 0)
        *global<u32>(picture.report) = picture.faults;

    const u32 strip = blockIdx.x % launch.strips_across, owner = blockIdx.x / launch.strips_across;
    const u32 index =
        launch.first_level + (OUTPUT == Output::RGB_SAMPLES ? owner * (blockDim.x / WARP) + warp_index() : owner);
    const Level level = load<Level>(tables.levels, index);
    // The strip's rows start with an odd one, since the vertical lifting finishes an odd row and the even one below it.
    const i32 first_pair = level.y0 + blockIdx.y * launch.strip_row_pairs;
    const i32 end_pair = min(first_pair + i32(launch.strip_row_pairs), level.y1 / 2 + 1);
    const StripLane own(level.x0 & -COLUMNS, level.x1, strip, lane_index());
    if (first_pair >= end_pair || !own.has_columns) return;

    const LineEnds ends = {level.x0 - own.x, level.x1 - 1 - own.x};
    const bool has_inner_edge =
        __any_sync(ALL_LANES, u32(ends.first - 1) < COLUMNS - 1 || u32(ends.last) < COLUMNS - 1);
    const bool lifts_rows = launch.has_bands && level.x1 - level.x0 > 1,
               lifts_columns = launch.has_bands && level.y1 - level.y0 > 1;
    Value horizontal[STEPS], vertical[STEPS];
#pragma unroll
    for (i32 step = 0; step < STEPS; step++) {
        horizontal[step] = Wavelet::weight(step), vertical[step] = lifts_columns ? Wavelet::weight(step) : 0;
    }
    // Lanes past the line's end read its last columns.
    BandReader<Wavelet> reader(picture, level, load<Scales>(picture.scales, index), launch.has_bands,
                               min(own.x, (level.x1 - 1) & -COLUMNS));
    const RowWriter<Wavelet, OUTPUT> writer(launch, picture, level, own.x, ends);
    ColumnLifter<Wavelet> columns;
    StageClock<STAGES> stages;

    reader.fetch(first_pair - STEPS / 2 - 1);
#pragma unroll 1
    for (i32 pair = first_pair - STEPS; pair < end_pair; pair++) {
        RowPair<Value> input = reader.values();
        reader.fetch(pair + STEPS / 2);
        stages.end_stage(DEQUANTIZE);
        if (lifts_rows && !has_inner_edge)
            lift_rows<Wavelet, false>(input, horizontal, ends);
        else if (lifts_rows)
            lift_rows<Wavelet, true, COLUMNS - 1>(input, horizontal, ends);
        if (!lifts_rows || !lifts_columns) adjust_unlifted<Wavelet>(input, level, launch.has_bands);
        RowPair<Value> output = columns.push(input, vertical);
        stages.end_stage(LIFT);
        if (pair < first_pair) continue;
        if (OUTPUT == Output::RGB_SAMPLES) undo_colour_transform<Wavelet>(output, level.component, pair % 2);
        stages.end_stage(OUTPUT == Output::RGB_SAMPLES ? COLOUR : LIFT);
        if (own.stores && 2 * pair - 1 >= level.y0) writer.write(2 * pair - 1, output.rows[0]);
        if (own.stores && 2 * pair < level.y1) writer.write(2 * pair, output.rows[1]);
        stages.end_stage(OUTPUT == Output::LL_BAND ? LIFT : STORE);
    }
    stages.report(tables.cycles);
}

#define WAVELET_KERNEL(name, warps, ...)                                                                              \
    extern "C" __global__ __launch_bounds__(warps* WARP, 16 / warps) void name(Tables tables, WaveletLaunch launch) { \
        invert<__VA_ARGS__>(tables, launch);                                                                          \
    }

WAVELET_KERNEL(invert_53_to_band, 1, Reversible, Output::LL_BAND)
WAVELET_KERNEL(invert_97_to_band, 1, Irreversible, Output::LL_BAND)
WAVELET_KERNEL(invert_53_to_samples, 1, Reversible, Output::SAMPLES)
WAVELET_KERNEL(invert_97_to_samples, 1, Irreversible, Output::SAMPLES)
WAVELET_KERNEL(invert_53_to_rgb, 4, Reversible, Output::RGB_SAMPLES)
WAVELET_KERNEL(invert_97_to_rgb, 4, Irreversible, Output::RGB_SAMPLES)
