// Removes the stuffed bits from each code-block's streams, so that the later kernels only have to shift.
//
// Grid:   x counts groups of code-blocks; y is the picture.
// Warp:   one code-block, stream after stream.
// Lane:   four bytes of every 120. It writes the output word that starts among its bits. Lanes 30 and 31 only supply
//         the rest of the words before them.
// Shared: none.
#include "streams.cuh"

constexpr u32 MAX_SUFFIX_BYTES = 4079;

enum class Order {
    FORWARDS,
    // Each byte from its highest bit. The last 12 bits hold Scup, and read as ones.
    MEL,
    BACKWARDS,
};

// Four bytes of a segment in the order of reading, and the four that start one byte earlier.
struct Bytes {
    u32 own, before;
};

// Reaches up to seven bytes outside the segment.
template <Order ORDER> INLINE Bytes read_bytes(u64 segment, u32 length, u32 index) {
    const u64 lowest = ORDER == Order::BACKWARDS ? segment + length - 4 : segment - 1;
    const u64 aligned = ORDER == Order::BACKWARDS ? (lowest & ~3ull) - index : (lowest & ~3ull) + index;
    const u32 own = (ORDER == Order::BACKWARDS ? 0x0123 : 0x4321) + u32(lowest) % 4 * 0x1111;
    const u32 before = ORDER == Order::BACKWARDS ? own + 0x1111 : own - 0x1111;
    u32 low = 0, high = 0;
    if (index < length) low = load<u32>(aligned), high = load<u32>(aligned + 4);
    return {__byte_perm(low, high, own), __byte_perm(low, high, before)};
}

// In the top bit of each byte: whether its seven low bits are all ones.
INLINE u32 ends_in_seven_ones(u32 bytes) { return (bytes & 0x7F7F7F7F) + 0x01010101; }

// Returns the count of bits in the segment. `fill` follows them, and `forced_ones` is ORed into the first byte.
template <Order ORDER> INLINE u32 unstuff(u64 segment, u32 length, Stream to, u32 fill, u32 forced_ones = 0) {
    constexpr u32 WRITING_LANES = WARP - 2, STEP = 4 * WRITING_LANES;
    const u32 lane = lane_index(), end = to.chunks * 128;
    Bytes next = read_bytes<ORDER>(segment, length, 4 * lane);
    if (lane == 0) {
        next.own |= forced_ones;
        next.before = ORDER == Order::BACKWARDS ? next.before | 0xFF | forced_ones << 8 : next.before & ~0xFF;
    }
    u32 written = 0, index = 4 * lane;
#pragma unroll 1
    for (; written < end; index += STEP) {
        const Bytes bytes = next;
        next = read_bytes<ORDER>(segment, length, index + STEP);
        u32 bits = bytes.own, stuffed = bytes.before & 0x80808080;
        if (ORDER == Order::BACKWARDS) {
            stuffed &= ((bytes.before & 0x70707070) + 0x70707070) & ends_in_seven_ones(bytes.own);
        } else {
            stuffed &= ends_in_seven_ones(bytes.before);
        }
        if (ORDER == Order::MEL) bits = __brev(__byte_perm(bits, 0, 0x0123)), stuffed >>= 7;
        const u32 inside = low_bits(8 * i32(length - index) - (ORDER == Order::MEL ? 12 : 0));
        bits = (bits & inside) | (fill & ~inside), stuffed &= inside;

        const u32 count = 32 - __popc(stuffed);
#pragma unroll 1
        while (stuffed) {
            const u32 below = low_bits(highest_bit(stuffed));
            bits = (bits & below) | (bits >> 1 & ~below), stuffed &= below;
        }
        const u32 through = warp_inclusive_sum(count), position = written + through - count;
        const u32 topped_up = bits | __funnelshift_lc(0, __shfl_down_sync(ALL_LANES, bits, 1), count);
        const u32 following = __shfl_down_sync(ALL_LANES, topped_up, 1), skipped = -position % 32;
        if (lane < WRITING_LANES && skipped < count && position + skipped < end) {
            global<u32>(to.start)[(position + skipped) / 32] =
                bits >> skipped | __funnelshift_lc(0, following, count - skipped);
        }
        written += __shfl_sync(ALL_LANES, through, WRITING_LANES - 1);
    }
    return written - 8 * (index - 4 * lane - length);
}

extern "C" __global__ void unstuff_blocks(Tables tables, BlockLaunch launch) {
    const u32 index = blockIdx.x * (blockDim.x / WARP) + warp_index();
    if (index >= launch.blocks) return;
    const Picture& picture = tables.picture(blockIdx.y);
    const Segments segments = load<Segments>(picture.segments, index);
    if (segments.passes() == 0) return;

    const u64 start = picture.bytes + segments.offset, end = start + segments.cleanup_bytes;
    const u64 header_address = Streams::header_address(picture, segments);
    const u32 suffix_bytes = global<const u8>(end)[-1] << 4 | (global<const u8>(end)[-2] & 15);
    StreamsHeader header = {};
    if (suffix_bytes >= 2 && suffix_bytes <= min(u32(segments.cleanup_bytes), MAX_SUFFIX_BYTES)) {
        const Streams streams(header_address, segments, suffix_bytes);
        const u32 prefix_bytes = segments.cleanup_bytes - suffix_bytes;
        header = {suffix_bytes, unstuff<Order::FORWARDS>(start, prefix_bytes, streams.magsgn, ~0u)};
        unstuff<Order::BACKWARDS>(start + prefix_bytes, suffix_bytes - 1, streams.vlc, 0, 0x0F);
        unstuff<Order::MEL>(start + prefix_bytes, suffix_bytes, streams.mel, ~0u);
        if (segments.passes() > 1) unstuff<Order::FORWARDS>(end, segments.refinement_bytes, streams.sigprop, 0);
        if (segments.passes() > 2) unstuff<Order::BACKWARDS>(end, segments.refinement_bytes, streams.magref, 0);
    }
    if (lane_index() == 0) store(header_address, header);
}
