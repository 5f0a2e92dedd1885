"""The sum of each row, for answers that need a GPU."""

import torch
from torch import nn


class Model(nn.Module):
    def forward(self, x):
        return x.sum(1)


def get_inputs():
    return [torch.rand(4000, 32768)]


def get_init_inputs():
    return []
