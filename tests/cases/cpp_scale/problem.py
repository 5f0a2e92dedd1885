"""A scale and a ReLU, for answers that really build C++."""

import torch
from torch import nn


class Model(nn.Module):
    def forward(self, x):
        return torch.relu(x * 3)


def get_inputs():
    return [torch.rand(60, 500)]


def get_init_inputs():
    return []
