"""A program for each row.

expect: ok
"""

import triton
import triton.language as tl
from torch import nn


@triton.jit
def row_sum(x, y, width, BLOCK: tl.constexpr):
    row, total = tl.program_id(0), tl.zeros([BLOCK], tl.float32)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        total += tl.load(x + row * width + columns, mask=columns < width, other=0.0)
    tl.store(y + row, tl.sum(total))


class ModelNew(nn.Module):
    def forward(self, x):
        y = x.new_empty(len(x))
        row_sum[(len(x),)](x, y, x.shape[1], BLOCK=2048)
        return y
