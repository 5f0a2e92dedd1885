// Stands for c10/cuda/CUDAStream.h.
#pragma once

#include <cuda_runtime_api.h>
#include <fuseloop/cuda_exception.h>

namespace c10::cuda {

class CUDAStream {
 public:
  operator cudaStream_t() const { return stream(); }
  cudaStream_t stream() const;
  DeviceIndex device_index() const;
  void synchronize() const;

 private:
  CUDAStream();
  int64_t opaque_[2];
};

CUDAStream getCurrentCUDAStream(DeviceIndex device = -1);
CUDAStream getDefaultCUDAStream(DeviceIndex device = -1);
DeviceIndex current_device();

}  // namespace c10::cuda
