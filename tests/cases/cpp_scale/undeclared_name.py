"""Does not compile.

expect: compile_error
"""

from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
torch::Tensor run(torch::Tensor x) {
  return x * factor;
}
"""
ext = load_inline(name="scale", cpp_sources=SOURCE, functions=["run"], extra_cflags=["-O2"])


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.run(x.contiguous())
