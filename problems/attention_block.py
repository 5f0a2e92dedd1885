"""A transformer's attention block: LayerNorm, self-attention spelled out, and the residual."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, features, heads):
        super().__init__()
        self.norm = nn.LayerNorm(features)
        self.query = nn.Linear(features, features)
        self.key = nn.Linear(features, features)
        self.value = nn.Linear(features, features)
        self.out = nn.Linear(features, features)
        self.heads = heads

    def forward(self, x):
        y = self.norm(x)
        q, k, v = (
            layer(y).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        weights = torch.softmax(q @ k.transpose(2, 3) / q.shape[-1] ** 0.5, dim=-1)
        return x + self.out((weights @ v).transpose(1, 2).flatten(2))


batch_size = 16
length, features, heads = 256, 256, 8


def get_inputs():
    return [torch.randn(batch_size, length, features)]


def get_init_inputs():
    return [features, heads]
