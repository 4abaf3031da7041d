// The encoding module. kernels/build.py compiles it to kernels/ptx/encode_*.ptx.
#include "block_coder.cu"
#include "common/fetch.cu"
#include "common/unpack.cu"
#include "gather.cu"
#include "packets.cu"
#include "report.cu"
#include "sampler.cu"
#include "wavelet.cu"
