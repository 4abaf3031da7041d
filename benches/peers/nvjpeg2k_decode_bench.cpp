// nvJPEG2000's decoder at its best: for each place the output can go, the fastest thread count. A codestream starts
// in ordinary memory, and is handed over there or through a pinned buffer, whichever is faster. Parsing counts.
// For throughput a thread has two decoders, and prepares a frame while the GPU works on the one before.
#include <nvjpeg2k.h>
#include <cstring>
#include <memory>
#include "bench.h"

struct Decoder {
    const Clip& clip;
    nvjpeg2kHandle_t handle;
    nvjpeg2kDecodeState_t state;
    nvjpeg2kStream_t parsed;
    cudaStream_t stream;
    uint8_t *staging, *device, *host;

    explicit Decoder(const Clip& clip) : clip(clip) {
        CHECK(nvjpeg2kCreateSimple(&handle));
        CHECK(nvjpeg2kDecodeStateCreate(handle, &state));
        CHECK(nvjpeg2kStreamCreate(&parsed));
        CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        CHECK(cudaMalloc((void**)&device, clip.frame_bytes()));
        CHECK(cudaMallocHost((void**)&host, clip.frame_bytes()));
        CHECK(cudaMallocHost((void**)&staging, clip.frame_bytes() * 2));
    }
    void submit(const std::vector<uint8_t>& coded, bool staged, bool to_host) {
        auto* bytes = staged ? (const uint8_t*)memcpy(staging, coded.data(), coded.size()) : coded.data();
        CHECK(nvjpeg2kStreamParse(handle, bytes, coded.size(), 0, 0, parsed));
        void* planes[3];
        size_t pitches[3];
        for (int c = 0; c < 3; c++) planes[c] = device + clip.offset(c), pitches[c] = clip.w(c) * clip.sample_bytes();
        nvjpeg2kImage_t image{planes, pitches, clip.depth > 8 ? NVJPEG2K_UINT16 : NVJPEG2K_UINT8, 3};
        CHECK(nvjpeg2kDecodeImage(handle, state, parsed, nullptr, &image, stream));
        if (to_host) CHECK(cudaMemcpyAsync(host, device, clip.frame_bytes(), cudaMemcpyDeviceToHost, stream));
    }
    const uint8_t* wait() {
        CHECK(cudaStreamSynchronize(stream));
        return host;
    }
};

int main(int argc, char** argv) {
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);  // with the default of 8 its streams wait for each other
    Clip clip(argc, argv);
    auto coded = clip.codestreams();
    std::unique_ptr<Decoder> decoders[16][2];
    for (auto& pair : decoders)
        for (auto& decoder : pair) decoder.reset(new Decoder(clip));
    auto alone = [&](size_t f, bool staged, bool to_host) {
        return decoders[0][0]->submit(coded[f], staged, to_host), decoders[0][0]->wait();
    };
    double mse = clip.error([&](size_t f) { return alone(f, false, true); });

    for (bool to_host : {false, true}) {
        double best = 0, latency = 1e9;
        for (bool staged : {false, true}) {
            latency = std::min(
                latency, run(clip, 1, 0.2, [&](unsigned, size_t f) { return alone(f, staged, to_host), 0; }).median_ms);
            for (unsigned threads : {4, 8, 16})
                best = std::max(best, run(clip, threads, 0.3, [&](unsigned t, size_t f) {
                                          auto& [idle, busy] = decoders[t];
                                          return idle->submit(coded[f], staged, to_host), busy->wait(), idle.swap(busy),
                                                 0;
                                      }).fps);
            CHECK(cudaDeviceSynchronize());
        }
        printf("memory=%s mse=%g latency_ms=%.2f fps=%.0f\n", to_host ? "host" : "device", mse, latency, best);
    }
}
