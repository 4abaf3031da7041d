// The ceilings that an encoder on this machine works under, in GB/s.
#include <cuda_runtime_api.h>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <thread>
#include <vector>

constexpr size_t FRAME = 3840 * 2160 * 4, FRAMES = 16;

static void report(const char* name, std::function<void(size_t)> move_frame) {
    double best = 1e9;
    for (int pass = 0; pass < 4; pass++) {
        auto start = std::chrono::steady_clock::now();
        for (size_t f = 0; f < FRAMES; f++) move_frame(f * FRAME);
        if (cudaDeviceSynchronize() || cudaGetLastError()) return (void)printf("%s: failed\n", name);
        best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    printf("%-44s %7.1f GB/s\n", name, FRAME * FRAMES / best / 1e9);
}

int main() {
    char *device, *other, *pinned, *back;
    cudaStream_t up, down;
    std::vector<char> pageable(FRAME * FRAMES, 1);
    if (cudaMalloc((void**)&device, FRAME * FRAMES) || cudaMalloc((void**)&other, FRAME * FRAMES) ||
        cudaMallocHost((void**)&pinned, FRAME * FRAMES) || cudaMallocHost((void**)&back, FRAME * FRAMES) ||
        cudaStreamCreate(&up) || cudaStreamCreate(&down))
        return puts("no usable GPU"), 1;
    auto upload = [&](char* from, size_t at) {
        cudaMemcpyAsync(device + at, from + at, FRAME, cudaMemcpyHostToDevice, up);
    };
    auto download = [&](size_t at) { cudaMemcpyAsync(back + at, other + at, FRAME, cudaMemcpyDeviceToHost, down); };
    report("pinned to device", [&](size_t at) { upload(pinned, at); });
    report("device to pinned", download);
    report("both at once, each way", [&](size_t at) { upload(pinned, at), download(at); });
    report("pageable to device", [&](size_t at) { upload(pageable.data(), at); });
    report("register, copy, unregister each frame", [&](size_t at) {
        cudaHostRegister(&pageable[at], FRAME, 0), upload(pageable.data(), at);
        cudaStreamSynchronize(up), cudaHostUnregister(&pageable[at]);
    });
    report("device to device (bytes copied)",
           [&](size_t at) { cudaMemcpyAsync(other + at, device + at, FRAME, cudaMemcpyDeviceToDevice, up); });
    for (size_t threads : {1, 4, 8, 16}) {
        char name[64];
        snprintf(name, sizeof name, "memcpy pageable to pinned, %zu threads", threads);
        report(name, [&](size_t at) {
            if (at) return;  // the first call copies the whole clip, so threads start once a pass
            std::vector<std::thread> pool;
            size_t share = FRAME * FRAMES / threads;
            for (size_t t = 0; t < threads; t++)
                pool.emplace_back([&, t] { memcpy(pinned + t * share, &pageable[t * share], share); });
            for (auto& thread : pool) thread.join();
        });
    }
}
