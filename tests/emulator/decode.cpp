// The decoding kernels, compiled for the host.
#include "host_cuda.h"
#include "kernel_registry.h"

// Every module has these two. encode.cpp registers them, and C names take no namespace.
#define fetch_from_host decode_fetch_from_host
#define unpack_rows decode_unpack_rows

namespace decode {

#include "decode/module.cu"

#define WAVELETS(output) KERNEL(invert_53_to_##output), KERNEL(invert_97_to_##output)

const Registration REGISTRATION({
    KERNEL(unstuff_blocks),
    KERNEL(decode_vlc),
    KERNEL(refine_blocks),
    KERNEL(decode_magsgn),
    WAVELETS(band),
    WAVELETS(samples),
    WAVELETS(rgb),
    KERNEL(pack_plane),
});

}  // namespace decode
