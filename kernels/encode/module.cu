// The encoding module. kernels/build.py compiles it to kernels/ptx/encode_*.ptx.
#include "block_coder.cu"
#include "download.cu"
#include "fetch.cu"
#include "gather.cu"
#include "packets.cu"
#include "sampler.cu"
#include "unpack.cu"
#include "wavelet.cu"
