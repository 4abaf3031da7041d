// OpenJPH from memory to memory, one frame a thread: on one core, then on all of them.
// With DUMP_PREFIX it only writes the codestreams, for the decoders.
#include <openjph/ojph_arch.h>
#include <openjph/ojph_codestream.h>
#include <openjph/ojph_file.h>
#include <openjph/ojph_mem.h>
#include <openjph/ojph_params.h>
#include "bench.h"

struct Encoder {
    ojph::codestream stream;
    ojph::mem_outfile out;

    size_t encode(const Clip& clip, size_t frame, double step, bool save = false) {
        stream.restart();
        auto siz = stream.access_siz();
        siz.set_image_extent(ojph::point(clip.width, clip.height));
        siz.set_num_components(3);
        for (int c = 0; c < 3; c++) siz.set_component(c, ojph::point(clip.dx(c), clip.dy(c)), clip.depth, false);
        auto cod = stream.access_cod();
        cod.set_num_decomposition(5);
        cod.set_block_dims(64, 64);
        cod.set_color_transform(clip.layout == "rgb");
        cod.set_reversible(clip.lossless());
        if (!clip.lossless()) stream.access_qcd().set_irrev_quant(step);
        stream.set_planar(clip.layout != "rgb");
        out.open(clip.frame_bytes());
        stream.write_headers(&out);
        unsigned c, rows[3] = {};
        for (auto* line = stream.exchange(nullptr, c); line; line = stream.exchange(line, c)) {
            unsigned width = clip.w(c);
            auto* row = &clip.data[frame * clip.frame_bytes() + clip.offset(c) +
                                   size_t(rows[c]++) * width * clip.sample_bytes()];
            if (clip.depth > 8)
                std::copy_n((const uint16_t*)row, width, line->i32);
            else
                std::copy_n(row, width, line->i32);
        }
        stream.flush();
        size_t size = out.tell();
        if (save) clip.save(frame, out.get_data(), size);
        stream.close();
        return size;
    }
};

int main(int argc, char** argv) {
    Clip clip(argc, argv);
    unsigned cores = std::thread::hardware_concurrency();
    std::vector<Encoder> encoders(cores);
    double step = find_step(
        clip, 1e-4, 0.5, [&](size_t f, double s) { return Encoder().encode(clip, f, s); }, std::launch::async);
    for (size_t f = 0; clip.dump && f < clip.frames(); f++) encoders[0].encode(clip, f, step, true);
    if (clip.dump) return 0;
    auto encode = [&](unsigned t, size_t f) { return encoders[t].encode(clip, f, step); };
    Timing one = run(clip, 1, 1, encode), all = run(clip, cores, 1, encode);
    printf("bytes=%.0f latency_ms=%.2f one_core_fps=%.1f fps=%.1f\n", one.bytes_per_frame, one.median_ms, one.fps,
           all.fps);
}
