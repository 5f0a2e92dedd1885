// What the strongest answers lean on: the toolkit's C++ libraries, halves and accessors.
#include <cooperative_groups.h>
#include <cuda/pipeline>
#include <mma.h>

namespace cg = cooperative_groups;
using namespace nvcuda;

template <typename T>
__global__ void square(torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits> x) {
  T& value = x[blockIdx.x][cg::this_thread_block().thread_rank()];
  value = value * value;
}

__global__ void product(const half* a, float* c) {
  __shared__ __align__(32) half tile[256];
  auto pipe = cuda::make_pipeline();
  pipe.producer_acquire();
  cuda::memcpy_async(tile + 8 * threadIdx.x, a + 8 * threadIdx.x, 16, pipe);
  pipe.producer_commit();
  pipe.consumer_wait();
  __syncthreads();
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
  wmma::fill_fragment(sum, 0.0f);
  wmma::load_matrix_sync(left, tile, 16);
  wmma::load_matrix_sync(right, tile, 16);
  wmma::mma_sync(sum, left, right, sum);
  wmma::store_matrix_sync(c, sum, 16, wmma::mem_row_major);
}

std::vector<torch::Tensor> forward(torch::Tensor x) {
  auto squares = x.clone();
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "square", [&] {
    square<<<16, 16>>>(squares.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>());
  });
  auto c = torch::empty({16, 16}, x.options().dtype(torch::kFloat32));
  product<<<1, 32>>>(reinterpret_cast<const half*>(x.data_ptr<at::Half>()), c.data_ptr<float>());
  return {squares, c};
}
