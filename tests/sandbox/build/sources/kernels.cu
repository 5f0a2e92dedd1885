// Every way of reaching a kernel that the fast build's arrangement of nvcc's steps could break.
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>

__constant__ float offset[1];
static __device__ int launches;

namespace {
template <typename T, int Factor>
__global__ void scale(const T* x, T* y, int64_t count) {
  int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] = fminf(x[i] * Factor + offset[0], FLT_MAX);
  if (i == 0) ++launches;
}
}  // namespace

static __global__ void reverse(float* y) {
  __shared__ float row[32];
  row[threadIdx.x] = __half2float(__float2half(y[threadIdx.x]));
  __syncthreads();
  y[threadIdx.x] = row[31 - threadIdx.x];
}

extern "C" __global__ void multiply(const unsigned* a, float* c) {
  asm volatile(
      "mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 "
      "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]));
}

torch::Tensor forward(torch::Tensor x, float shift) {
  TORCH_CHECK(x.is_cuda(), "expected CUDA, got ", x.device());
  const c10::cuda::CUDAGuard guard(x.device());
  const at::cuda::OptionalCUDAGuard other_guard(device_of(x));
  auto stream = at::cuda::getCurrentCUDAStream();
  AT_CUDA_CHECK(cudaMemcpyToSymbolAsync(offset, &shift, 4, 0, cudaMemcpyHostToDevice, stream));
  auto y = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "forward", [&] {
    scale<scalar_t, 2><<<(x.numel() + 31) / 32, 32, 0, stream>>>(
        x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), x.numel());
  });
  y = y.to(torch::kFloat);
  void* first = y.data_ptr();
  void* arguments[] = {&first};
  C10_CUDA_CHECK(cudaLaunchKernel((const void*)reverse, 1, 32, arguments, 0, stream.stream()));
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return y;
}

int count_launches() {
  int count = at::cuda::getCurrentDeviceProperties()->warpSize;
  c10::cuda::getDefaultCUDAStream(c10::cuda::current_device()).synchronize();
  C10_CUDA_CHECK(cudaMemcpyFromSymbol(&count, launches, sizeof count));
  return count;
}

float dot(torch::Tensor x) {
  float result;
  const float* data = x.data_ptr<float>();
  cublasSdot(at::cuda::getCurrentCUDABlasHandle(), x.numel(), data, 1, data, 1, &result);
  return result;
}

void check(int error) { C10_CUDA_CHECK(cudaError_t(error)); }
