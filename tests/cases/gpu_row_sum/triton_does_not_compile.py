"""Its block is no power of two.

expect: compile_error
"""

import triton
import triton.language as tl
from torch import nn


@triton.jit
def row_sum(x, y):
    tl.store(y, tl.sum(tl.load(x + tl.arange(0, 100))))


class ModelNew(nn.Module):
    def forward(self, x):
        y = x.new_empty(len(x))
        row_sum[(1,)](x, y)
        return y
