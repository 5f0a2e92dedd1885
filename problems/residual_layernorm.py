"""A residual sum, then LayerNorm."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.norm = nn.LayerNorm(features)

    def forward(self, x, residual):
        return self.norm(x + residual)


batch_size = 16
length, features = 512, 768


def get_inputs():
    return [torch.randn(batch_size, length, features), torch.randn(batch_size, length, features)]


def get_init_inputs():
    return [features]
