// The lifting of a strip of columns by one warp, in either direction of the wavelet.
//
// A lane holds eight neighbouring columns of two rows. A `Wavelet` has a `Value` type, a count of `STEPS`, the
// `FIRST_PARITY` of the coordinates that its first step changes, and `lift`, which does one step for one sample.
#pragma once
#include "common/primitives.cuh"

constexpr i32 COLUMNS = 8;
// The lanes between a strip's two halo lanes.
constexpr i32 INNER_LANES = WARP - 2;

struct alignas(8) HalfChunk {
    u32 words[2];
};

// Symmetric extension: maps row `at` into the range from `start` up to `end`.
INLINE i32 mirrored(i32 at, i32 start, i32 end) {
    while (at < start || at >= end) {
        at = end - start == 1 ? start : at < start ? 2 * start - at : 2 * (end - 1) - at;
    }
    return at;
}

// Two rows of one lane, the upper one first.
template <class T> struct RowPair {
    T rows[2][COLUMNS];
};

// A lane's place in strip number `strip` of a line whose lanes start at column `start`, and which ends before `end`.
// Lanes 0 and 31 are a halo and store nothing, unless they lie at the line's edge.
struct StripLane {
    i32 x;
    // Whether the strip is needed. The one before takes this one's second lane too, if the line ends there.
    bool has_columns;
    bool stores;

    INLINE StripLane(i32 start, i32 end, u32 strip, i32 lane) {
        const i32 left = start + strip * INNER_LANES * COLUMNS;
        x = left + lane * COLUMNS;
        has_columns = strip == 0 || left + 2 * COLUMNS < end;
        stores = x < end && (lane > 0 || strip == 0) && (lane <= INNER_LANES || x + COLUMNS >= end);
    }
};

// The state of a lane's columns between one pair of rows and the next.
template <class Wavelet> struct ColumnLifter {
    typedef typename Wavelet::Value Value;
    Value above[Wavelet::STEPS][COLUMNS] = {};

    // Takes a row of FIRST_PARITY and the one below it. Gives two finished rows, STEPS - 1 rows further up.
    INLINE RowPair<Value> push(const RowPair<Value>& in, const Value (&weights)[Wavelet::STEPS]) {
        RowPair<Value> out;
#pragma unroll
        for (i32 i = 0; i < COLUMNS; i++) {
            Value middle = in.rows[0][i], below = in.rows[1][i];
#pragma unroll
            for (i32 step = 0; step < Wavelet::STEPS; step++) {
                Value lifted = Wavelet::lift(step, weights[step], middle, above[step][i], below);
                middle = above[step][i];
                above[step][i] = below;
                below = lifted;
            }
            out.rows[0][i] = below;
            out.rows[1][i] = above[Wavelet::STEPS - 1][i];
        }
        return out;
    }
};

// Where the line starts and ends among a lane's columns: out of range in lanes that hold neither end.
struct LineEnds {
    i32 first, last;
};

// Lifts both rows horizontally. Unless INNER_EDGE, a line can start only with a lane's first column, and end only with
// its last. Otherwise it starts at column MAX_FIRST at the latest.
template <class Wavelet, bool INNER_EDGE, i32 MAX_FIRST = 1, class Value>
INLINE void lift_rows(RowPair<Value>& pair, const Value (&weights)[Wavelet::STEPS], LineEnds ends) {
#pragma unroll
    for (i32 step = 0; step < Wavelet::STEPS; step++) {
#pragma unroll
        for (auto& row : pair.rows) {
            bool odd = step % 2 != Wavelet::FIRST_PARITY;
            Value outer = odd ? __shfl_down_sync(ALL_LANES, row[0], 1) : __shfl_up_sync(ALL_LANES, row[COLUMNS - 1], 1);
#pragma unroll
            for (i32 i = odd; i < COLUMNS; i += 2) {
                Value before = i > 0 ? row[i - 1] : outer, after = i < COLUMNS - 1 ? row[i + 1] : outer;
                if (i <= (INNER_EDGE ? MAX_FIRST : 0) && i == ends.first) before = after;
                if ((INNER_EDGE || i == COLUMNS - 1) && i == ends.last) after = before;
                row[i] = Wavelet::lift(step, weights[step], row[i], before, after);
            }
        }
    }
}
