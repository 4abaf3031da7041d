// What the peer benchmarks share: the clip and its codestreams, the search for a step size, and the timed loop.
#pragma once
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <future>
#include <string>
#include <thread>
#include <vector>

// Exits unless a CUDA or nvJPEG2000 call returns 0.
#define CHECK(call)                                      \
    do {                                                 \
        if (int e = (call)) {                            \
            fprintf(stderr, "%s: error %d\n", #call, e); \
            exit(1);                                     \
        }                                                \
    } while (0)

inline std::vector<uint8_t> read_file(const std::string& path) {
    std::ifstream in(path, std::ios::binary | std::ios::ate);
    std::vector<uint8_t> bytes(in ? size_t(in.tellg()) : 0);
    if (bytes.empty()) fprintf(stderr, "%s is missing or empty\n", path.c_str()), exit(2);
    in.seekg(0).read((char*)bytes.data(), bytes.size());
    return bytes;
}

// A raw planar clip, as make_clip.py writes it, and what to do with it.
struct Clip {
    std::vector<uint8_t> data;
    unsigned width, height, depth;
    std::string layout;     // 420, 422, 444 or rgb
    double bits_per_pixel;  // mean over the clip; 0 asks for lossless
    const char* dump;       // where an encoder writes the codestreams and a decoder finds them, or null

    Clip(int argc, char** argv) {
        if (argc < 7) {
            fprintf(stderr, "usage: %s CLIP WIDTH HEIGHT 420|422|444|rgb DEPTH lossless|BITS_PER_PIXEL [DUMP_PREFIX]\n",
                    argv[0]);
            exit(2);
        }
        width = atoi(argv[2]), height = atoi(argv[3]), layout = argv[4], depth = atoi(argv[5]);
        bits_per_pixel = atof(argv[6]);
        dump = argc > 7 ? argv[7] : nullptr;
        data = read_file(argv[1]);
        if (data.size() % frame_bytes()) {
            fprintf(stderr, "%s is not a whole number of such frames\n", argv[1]);
            exit(2);
        }
    }
    bool lossless() const { return bits_per_pixel == 0; }
    unsigned sample_bytes() const { return depth > 8 ? 2 : 1; }
    unsigned dx(int c) const { return c && (layout == "420" || layout == "422") ? 2 : 1; }
    unsigned dy(int c) const { return c && layout == "420" ? 2 : 1; }
    unsigned w(int c) const { return (width + dx(c) - 1) / dx(c); }
    unsigned h(int c) const { return (height + dy(c) - 1) / dy(c); }
    size_t offset(int c) const { return c ? offset(c - 1) + size_t(w(c - 1)) * h(c - 1) * sample_bytes() : 0; }
    size_t frame_bytes() const { return offset(3); }
    size_t frames() const { return data.size() / frame_bytes(); }
    void save(size_t frame, const uint8_t* bytes, size_t size) const {
        if (dump)
            std::ofstream(dump + std::to_string(frame) + ".j2c", std::ios::binary).write((const char*)bytes, size);
    }
    std::vector<std::vector<uint8_t>> codestreams() const {
        std::vector<std::vector<uint8_t>> all;
        for (size_t f = 0; f < frames(); f++) all.push_back(read_file((dump ? dump : "") + std::to_string(f) + ".j2c"));
        return all;
    }
    // The mean squared error over the clip; `decode` returns one frame's pixels, laid out as in the clip.
    double error(std::function<const uint8_t*(size_t)> decode) const {
        auto sample = [&](const uint8_t* p) { return depth > 8 ? p[0] | p[1] << 8 : p[0]; };
        double sum = 0;
        for (size_t f = 0, size = frame_bytes(); f < frames(); f++) {
            const uint8_t *got = decode(f), *source = &data[f * size];
            for (size_t i = 0; i < size; i += sample_bytes()) sum += std::pow(sample(got + i) - sample(source + i), 2);
        }
        return sum * sample_bytes() / data.size();
    }
};

// The step size at which the clip averages its target rate; `size` encodes one frame at one step.
inline double find_step(const Clip& clip, double low, double high, std::function<size_t(size_t, double)> size,
                        std::launch how = std::launch::deferred) {
    for (int i = 0; i < 12 && !clip.lossless(); i++) {
        double step = std::sqrt(low * high), bytes = 0;
        std::vector<std::future<size_t>> sizes;
        for (size_t f = 0; f < clip.frames(); f++) sizes.push_back(std::async(how, size, f, step));
        for (auto& one : sizes) bytes += one.get();
        (bytes * 8 / clip.frames() / clip.width / clip.height > clip.bits_per_pixel ? low : high) = step;
    }
    return high;
}

struct Timing {
    double fps, median_ms, bytes_per_frame;
};

// Runs `code(thread, frame)` on every thread for a fixed time, after one pass over the clip.
inline Timing run(const Clip& clip, unsigned threads, double seconds, std::function<size_t(unsigned, size_t)> code) {
    using Clock = std::chrono::steady_clock;
    auto since = [](Clock::time_point t) { return std::chrono::duration<double>(Clock::now() - t).count(); };
    std::vector<std::vector<double>> times(threads);
    std::vector<double> rates(threads);
    std::atomic<unsigned> warm{0};
    std::atomic<size_t> bytes{0};
    std::vector<std::thread> pool;
    for (unsigned t = 0; t < threads; t++)
        pool.emplace_back([&, t] {
            for (size_t f = 0; f < clip.frames(); f++) bytes += code(t, f);
            for (warm++; warm < threads;) std::this_thread::yield();
            auto start = Clock::now();
            for (size_t f = t; since(start) < seconds || (f - t) % clip.frames(); f++) {
                auto before = Clock::now();
                code(t, f % clip.frames());
                times[t].push_back(since(before) * 1e3);
            }
            rates[t] = times[t].size() / since(start);
        });
    for (auto& thread : pool) thread.join();
    std::vector<double> all;
    double fps = 0;
    for (unsigned t = 0; t < threads; t++) fps += rates[t], all.insert(all.end(), times[t].begin(), times[t].end());
    std::sort(all.begin(), all.end());
    return {fps, all[all.size() / 2], double(bytes) / threads / clip.frames()};
}
