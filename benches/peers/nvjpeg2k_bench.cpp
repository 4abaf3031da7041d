// nvJPEG2000's HT encoder at its best: for each place the input can lie, the fastest thread count.
// A frame counts once its codestream is in host memory. Pageable frames go through a pinned buffer
// of each thread's own, which is far faster than leaving them to the driver.
#include <nvjpeg2k.h>
#include <cstring>
#include <memory>
#include "bench.h"

struct Encoder {
    const Clip& clip;
    nvjpeg2kEncoder_t handle;
    nvjpeg2kEncodeState_t state;
    nvjpeg2kEncodeParams_t params;
    cudaStream_t stream;
    uint8_t *staging, *upload, *out;

    explicit Encoder(const Clip& clip) : clip(clip) {
        CHECK(nvjpeg2kEncoderCreateSimple(&handle));
        CHECK(nvjpeg2kEncodeStateCreate(handle, &state));
        CHECK(nvjpeg2kEncodeParamsCreate(&params));
        CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        CHECK(cudaMalloc((void**)&upload, clip.frame_bytes()));
        CHECK(cudaMallocHost((void**)&staging, clip.frame_bytes()));
        CHECK(cudaMallocHost((void**)&out, clip.frame_bytes() * 2));
        nvjpeg2kImageComponentInfo_t components[3];
        for (int c = 0; c < 3; c++) components[c] = {clip.w(c), clip.h(c), uint8_t(clip.depth), 0};
        nvjpeg2kEncodeConfig_t config{};
        config.stream_type = NVJPEG2K_STREAM_J2K;
        config.mct_mode = clip.layout == "rgb";
        config.color_space = config.mct_mode ? NVJPEG2K_COLORSPACE_SRGB : NVJPEG2K_COLORSPACE_SYCC;
        config.rsiz = NVJPEG2K_RSIZ_HT, config.encode_modes = NVJPEG2K_MODE_HT;
        config.image_width = clip.width, config.image_height = clip.height;
        config.num_components = 3, config.image_comp_info = components;
        config.prog_order = NVJPEG2K_RPCL, config.num_layers = 1, config.num_resolutions = 6;
        config.code_block_w = config.code_block_h = 64;
        config.irreversible = !clip.lossless();
        CHECK(nvjpeg2kEncodeParamsSetEncodeConfig(params, &config));
    }
    void set_step(double step) {
        if (!clip.lossless())
            CHECK(nvjpeg2kEncodeParamsSpecifyQuality(params, NVJPEG2K_QUALITY_TYPE_QUANTIZATION_STEP, step));
    }
    size_t encode(uint8_t* frame, const std::string& memory) {
        if (memory == "pageable") frame = (uint8_t*)memcpy(staging, frame, clip.frame_bytes());
        if (memory != "device") {
            CHECK(cudaMemcpyAsync(upload, frame, clip.frame_bytes(), cudaMemcpyHostToDevice, stream));
            frame = upload;
        }
        void* planes[3];
        size_t pitches[3], size = 0;
        for (int c = 0; c < 3; c++) planes[c] = frame + clip.offset(c), pitches[c] = clip.w(c) * clip.sample_bytes();
        nvjpeg2kImage_t image{planes, pitches, clip.depth > 8 ? NVJPEG2K_UINT16 : NVJPEG2K_UINT8, 3};
        CHECK(nvjpeg2kEncode(handle, state, params, &image, stream));
        CHECK(nvjpeg2kEncodeRetrieveBitstream(handle, state, nullptr, &size, stream));
        CHECK(nvjpeg2kEncodeRetrieveBitstream(handle, state, out, &size, stream));
        CHECK(cudaStreamSynchronize(stream));
        return size;
    }
};

int main(int argc, char** argv) {
    Clip clip(argc, argv);
    uint8_t *device, *pinned;
    CHECK(cudaMalloc((void**)&device, clip.data.size()));
    CHECK(cudaMallocHost((void**)&pinned, clip.data.size()));
    memcpy(pinned, clip.data.data(), clip.data.size());
    CHECK(cudaMemcpy(device, pinned, clip.data.size(), cudaMemcpyHostToDevice));

    std::vector<std::unique_ptr<Encoder>> encoders;
    for (int t = 0; t < 16; t++) encoders.emplace_back(new Encoder(clip));
    auto first = [&](size_t f) { return encoders[0]->encode(device + f * clip.frame_bytes(), "device"); };
    double step = find_step(clip, 0.05, 2000, [&](size_t f, double s) { return encoders[0]->set_step(s), first(f); });
    for (auto& encoder : encoders) encoder->set_step(step);
    for (size_t f = 0; f < clip.frames(); f++) clip.save(f, encoders[0]->out, first(f));

    std::pair<const char*, uint8_t*> inputs[] = {
        {"device", device}, {"pinned", pinned}, {"pageable", clip.data.data()}};
    for (auto [name, base] : inputs) {
        printf("memory=%s", name);
        double best = 0;
        for (unsigned threads : {1, 4, 8, 16}) {
            Timing timing = run(clip, threads, 0.4, [&, name = name, base = base](unsigned t, size_t f) {
                return encoders[t]->encode(base + f * clip.frame_bytes(), name);
            });
            if (threads == 1) printf(" bytes=%.0f latency_ms=%.2f", timing.bytes_per_frame, timing.median_ms);
            printf(" t%u=%.0f", threads, timing.fps);
            best = std::max(best, timing.fps);
        }
        printf(" fps=%.0f\n", best);
    }
}
