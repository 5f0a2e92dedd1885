// The real definitions behind thin/fuseloop/cuda_*.h.
#include <ATen/cuda/CUDAContextLight.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>

#include "mirror.h"

using namespace c10::cuda;

static_assert(alike<std::pair<int64_t, int64_t>, CUDAStream>);
static_assert(fits_room<CUDAGuard> && fits_room<OptionalCUDAGuard>);

EXPORTS_WHAT_IT_CALLS void streams(CUDAStream stream, c10::Device device, c10::DeviceIndex index) {
  stream.stream(), stream.device_index(), stream.synchronize();
  CUDAGuard{index}, CUDAGuard{device};
  OptionalCUDAGuard{std::optional(device)}, OptionalCUDAGuard{std::optional(index)};
}

void fuseloop::check_cuda(int32_t error, Place place) {
  c10_cuda_check_implementation(error, place.file, place.function, place.line, true);
}

cublasContext* fuseloop::blas_handle() { return at::cuda::getCurrentCUDABlasHandle(); }
