// Stands for ATen/cuda/CUDAContext.h.
#pragma once

#include <fuseloop/cuda_stream.h>

#define AT_CUDA_CHECK(EXPRESSION) C10_CUDA_CHECK(EXPRESSION)

namespace at::cuda {

cudaDeviceProp* getCurrentDeviceProperties();
cudaDeviceProp* getDeviceProperties(DeviceIndex device);
int warp_size();
inline cublasContext* getCurrentCUDABlasHandle() { return fuseloop::blas_handle(); }

}  // namespace at::cuda
