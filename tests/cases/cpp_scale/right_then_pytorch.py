"""Its kernel feeds a last step in PyTorch.

expect: ok
"""

from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
torch::Tensor run(torch::Tensor x) {
  auto y = torch::empty_like(x);
  const float* in = x.data_ptr<float>();
  float* out = y.data_ptr<float>();
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = std::max(in[i] * 3, 0.f);
  return y;
}
"""
ext = load_inline(name="scale", cpp_sources=SOURCE, functions=["run"], extra_cflags=["-O2"])


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.run(x.contiguous()) * 1.0
