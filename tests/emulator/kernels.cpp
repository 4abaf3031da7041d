// The scheduler that runs a launch of a kernel on the host.
#include <setjmp.h>
#include <ucontext.h>

#include <cstdio>
#include <functional>
#include <vector>

#include "host_cuda.h"
#include "kernel_registry.h"

namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024;
constexpr size_t STACK_BYTES = 64 << 10;

// Values alternate between two rows, so that a thread can go on to the next meeting while others still read.
template <unsigned SEATS> struct Meeting {
    unsigned values[2][SEATS], arrived = 0, round = 0;
};

struct Fibre {
    jmp_buf resume;
    std::vector<char> stack;
    // It can go on once this differs from `round_waited_out`.
    const unsigned* round = nullptr;
    unsigned round_waited_out = 0;
    bool is_done = true;
};

Fibre fibres[MOST_THREADS];
Meeting<WARP> warp_meetings[MOST_THREADS / WARP];
Meeting<MOST_THREADS> block_meeting;
jmp_buf scheduler;
std::function<void()> kernel_body;

// setjmp switches without the system call that swapcontext makes.
__attribute__((noinline)) void switch_to(jmp_buf to, jmp_buf from) {
    if (!_setjmp(from)) _longjmp(to, 1);
}

template <unsigned SEATS> const unsigned* meet(Meeting<SEATS>& meeting, unsigned threads, unsigned value) {
    unsigned* values = meeting.values[meeting.round % 2];
    values[threadIdx.x % SEATS] = value;
    Fibre& fibre = fibres[threadIdx.x];
    fibre.round = &meeting.round, fibre.round_waited_out = meeting.round;
    if (++meeting.arrived == threads) meeting.arrived = 0, meeting.round++;
    switch_to(scheduler, fibre.resume);
    return values;
}

void fibre_main() {
    while (true) {
        kernel_body();
        fibres[threadIdx.x].is_done = true;
        switch_to(scheduler, fibres[threadIdx.x].resume);
    }
}

__attribute__((noinline)) void run_fibre(Fibre& fibre) {
    if (!fibre.stack.empty()) return switch_to(fibre.resume, scheduler);
    fibre.stack.resize(STACK_BYTES);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {fibre.stack.data(), 0, STACK_BYTES};
    makecontext(&context, fibre_main, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
}

// Alternate blocks run their threads in opposite orders, so that a missing barrier shows.
void run_block(bool backwards) {
    for (unsigned i = 0; i < blockDim.x; i++) fibres[i].is_done = false, fibres[i].round = nullptr;
    for (unsigned left = blockDim.x; left > 0;) {
        bool any_ran = false;
        for (unsigned i = 0; i < blockDim.x; i++) {
            threadIdx.x = backwards ? blockDim.x - 1 - i : i;
            Fibre& fibre = fibres[threadIdx.x];
            if (fibre.is_done || (fibre.round && *fibre.round == fibre.round_waited_out)) continue;
            run_fibre(fibre);
            any_ran = true, left -= fibre.is_done;
        }
        if (!any_ran) fputs("the threads of a block wait for each other for ever\n", stderr), abort();
    }
}

}  // namespace

const unsigned* meet_warp(unsigned value) { return meet(warp_meetings[threadIdx.x / WARP], WARP, value); }
const unsigned* meet_block(unsigned value) { return meet(block_meeting, blockDim.x, value); }

extern "C" const Kernel* find_kernel(const char* name) {
    auto found = registered_kernels().find(name);
    return found == registered_kernels().end() ? nullptr : &found->second;
}

// 0 past the last.
extern "C" size_t parameter_size(const Kernel* kernel, size_t index) {
    return index < kernel->parameter_sizes.size() ? kernel->parameter_sizes[index] : 0;
}

// One thread at a time may call this.
extern "C" void run_kernel(const Kernel* kernel, const Dimensions* grid, unsigned threads, unsigned char* shared,
                           bool profiles, void* const* parameters) {
    kernel_body = [=] { kernel->call(parameters); };
    gridDim = *grid, blockDim = {threads, 1, 1}, dynamic_shared_memory = shared, counts_cycles = profiles;
    unsigned count = 0;
    for (blockIdx.z = 0; blockIdx.z < grid->z; blockIdx.z++) {
        for (blockIdx.y = 0; blockIdx.y < grid->y; blockIdx.y++) {
            for (blockIdx.x = 0; blockIdx.x < grid->x; blockIdx.x++) run_block(count++ % 2);
        }
    }
}
