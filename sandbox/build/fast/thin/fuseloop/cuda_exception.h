// Stands for c10/cuda/CUDAException.h.
#pragma once

#include <cuda.h>

#define C10_CUDA_CHECK(EXPRESSION)                                       \
  do {                                                                   \
    const cudaError_t __err = EXPRESSION;                                \
    ::fuseloop::check_cuda(static_cast<int32_t>(__err), FUSELOOP_PLACE); \
  } while (0)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())
