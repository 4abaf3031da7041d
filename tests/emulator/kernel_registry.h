// The kernels by name. Each PTX module has a .cpp file here that compiles its kernels and registers them.
#pragma once
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

struct Kernel {
    std::vector<size_t> parameter_sizes;
    std::function<void(void* const*)> call;
};

template <class... Parameters, size_t... INDICES>
Kernel described(void (*function)(Parameters...), std::index_sequence<INDICES...>) {
    return {{sizeof(Parameters)...},
            [=](void* const* values) { function(*static_cast<Parameters*>(values[INDICES])...); }};
}

template <class... Parameters> Kernel described(void (*function)(Parameters...)) {
    return described(function, std::index_sequence_for<Parameters...>{});
}

#define KERNEL(name) {#name, described(name)}

typedef std::map<std::string, Kernel> Kernels;

inline Kernels& registered_kernels() {
    static Kernels kernels;
    return kernels;
}

// A static object of this type registers a module's kernels when the library loads. Names are unique across modules.
struct Registration {
    Registration(Kernels kernels) { registered_kernels().merge(kernels); }
};
