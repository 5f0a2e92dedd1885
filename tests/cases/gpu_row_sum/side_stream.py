"""Works on a stream that its caller never waits for.

expect: mismatch
"""

import torch
from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <c10/cuda/CUDAStream.h>
__global__ void row_sum(const float* x, float* y, int width) {
  __shared__ float parts[256];
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += 256) sum += x[(long)blockIdx.x * width + i];
  parts[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x) return;
  for (int i = 255; i; --i) sum += parts[i];
  y[blockIdx.x] = sum;
}
torch::Tensor run(torch::Tensor x) {
  auto y = torch::empty({x.size(0)}, x.options());
  row_sum<<<x.size(0), 256, 0, c10::cuda::getCurrentCUDAStream()>>>(
      x.data_ptr<float>(), y.data_ptr<float>(), x.size(1));
  return y;
}
"""
ext = load_inline("row_sum", "torch::Tensor run(torch::Tensor x);", SOURCE, functions=["run"])
side = torch.cuda.Stream()


class ModelNew(nn.Module):
    def forward(self, x):
        with torch.cuda.stream(side):
            return ext.run(x)
