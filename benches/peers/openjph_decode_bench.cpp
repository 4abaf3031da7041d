// OpenJPH's decoder from memory to memory, one frame a thread: on one core, then on all of them.
#include <openjph/ojph_arch.h>
#include <openjph/ojph_codestream.h>
#include <openjph/ojph_file.h>
#include <openjph/ojph_mem.h>
#include "bench.h"

struct Decoder {
    ojph::codestream stream;
    std::vector<uint8_t> pixels;

    const uint8_t* decode(const Clip& clip, const std::vector<uint8_t>& coded) {
        pixels.resize(clip.frame_bytes());
        ojph::mem_infile in;
        in.open(coded.data(), coded.size());
        stream.restart();
        stream.read_headers(&in);
        stream.set_planar(clip.layout != "rgb");
        stream.create();
        unsigned c, rows[3] = {};
        for (unsigned left = clip.h(0) + clip.h(1) + clip.h(2); left; left--) {
            const int* line = stream.pull(c)->i32;
            unsigned width = clip.w(c);
            auto* row = &pixels[clip.offset(c) + size_t(rows[c]++) * width * clip.sample_bytes()];
            auto limit = [top = (1 << clip.depth) - 1](int v) { return std::clamp(v, 0, top); };
            if (clip.depth > 8)
                std::transform(line, line + width, (uint16_t*)row, limit);
            else
                std::transform(line, line + width, row, limit);
        }
        stream.close();
        return pixels.data();
    }
};

int main(int argc, char** argv) {
    Clip clip(argc, argv);
    auto coded = clip.codestreams();
    unsigned cores = std::thread::hardware_concurrency();
    std::vector<Decoder> decoders(cores);
    double mse = clip.error([&](size_t f) { return decoders[0].decode(clip, coded[f]); });
    auto decode = [&](unsigned t, size_t f) { return decoders[t].decode(clip, coded[f]), coded[f].size(); };
    Timing one = run(clip, 1, 1, decode), all = run(clip, cores, 1, decode);
    printf("bytes=%.0f mse=%g latency_ms=%.2f one_core_fps=%.1f fps=%.1f\n", one.bytes_per_frame, mse, one.median_ms,
           one.fps, all.fps);
}
