"""A linear layer, then GELU, a learned scale and the residual."""

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.linear = nn.Linear(features, features)
        self.scale = nn.Parameter(torch.randn(features))

    def forward(self, x):
        return x + self.scale * F.gelu(self.linear(x))


batch_size = 8192
features = 512


def get_inputs():
    return [torch.randn(batch_size, features)]


def get_init_inputs():
    return [features]
