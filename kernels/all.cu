// The one module that the encoder loads.
#include "block_coder.cu"
#include "download.cu"
#include "fetch.cu"
#include "gather.cu"
#include "packets.cu"
#include "sampler.cu"
#include "unpack.cu"
#include "wavelet.cu"
