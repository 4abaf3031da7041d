// The encoding kernels, compiled for the host.
#include "host_cuda.h"
#include "kernel_registry.h"

// The namespace keeps this module's types apart from those of the same name in another.
namespace encode {

#include "encode/module.cu"

#define VARIANTS(name) \
    KERNEL(name##_53_narrow), KERNEL(name##_53_wide), KERNEL(name##_97_narrow), KERNEL(name##_97_wide)

const Registration REGISTRATION({
    VARIANTS(wavelet),
    VARIANTS(colour_wavelet),
    VARIANTS(code_blocks),
    KERNEL(place_packets),
    KERNEL(fetch_from_host),
    KERNEL(sample_blocks_narrow),
    KERNEL(sample_blocks_wide),
    KERNEL(report_sums_narrow),
    KERNEL(report_sums_wide),
    KERNEL(gather_packets),
    KERNEL(write_packet_headers),
    KERNEL(unpack_rows),
});

}  // namespace encode
