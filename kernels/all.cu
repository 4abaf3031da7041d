// The one module that the encoder loads, in the order in which its kernels run.
#include "wavelet.cu"

#include "block_coder.cu"
#include "mel.cu"
#include "packets.cu"

#include "gather.cu"
