"""A transformer's feed-forward block: RMSNorm, a SwiGLU MLP and the residual."""

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self, features, hidden):
        super().__init__()
        self.norm = nn.RMSNorm(features, eps=1e-6)
        self.gate = nn.Linear(features, hidden, bias=False)
        self.up = nn.Linear(features, hidden, bias=False)
        self.down = nn.Linear(hidden, features, bias=False)

    def forward(self, x):
        y = self.norm(x)
        return x + self.down(F.silu(self.gate(y)) * self.up(y))


batch_size = 8
length, features, hidden = 512, 256, 704


def get_inputs():
    return [torch.randn(batch_size, length, features)]


def get_init_inputs():
    return [features, hidden]
