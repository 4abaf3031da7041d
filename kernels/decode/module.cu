// The decoding module. kernels/build.py compiles it to kernels/ptx/decode_*.ptx.
#include "common/fetch.cu"
#include "common/unpack.cu"
#include "magsgn.cu"
#include "pack.cu"
#include "refine.cu"
#include "unstuff.cu"
#include "vlc.cu"
#include "wavelet.cu"
