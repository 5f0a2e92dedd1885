// Compiles only if nvcc has its headers, and accepts the host compiler and the card.
#include <cuda_fp16.h>

__global__ void probe(__half* out) { out[threadIdx.x] = __float2half(1.0f); }
