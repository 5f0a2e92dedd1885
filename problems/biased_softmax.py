"""Attention scores are capped with tanh and given a learned bias, then softmax."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, heads, length, cap):
        super().__init__()
        self.bias = nn.Parameter(torch.randn(heads, length, length))
        self.cap = cap

    def forward(self, scores):
        return torch.softmax(self.cap * torch.tanh(scores / self.cap) + self.bias, dim=-1)


batch_size = 16
heads, length = 8, 256
cap = 30.0


def get_inputs():
    return [torch.randn(batch_size, heads, length, length)]


def get_init_inputs():
    return [heads, length, cap]
