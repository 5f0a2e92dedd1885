"""The Huber loss of each element, weighted by column, then the mean of them all."""

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self, features, delta):
        super().__init__()
        self.register_buffer("weight", torch.rand(features))
        self.delta = delta

    def forward(self, prediction, target):
        losses = F.huber_loss(prediction, target, reduction="none", delta=self.delta)
        return (losses * self.weight).mean()


batch_size = 8192
features = 1024
delta = 0.5


def get_inputs():
    return [torch.randn(batch_size, features), torch.randn(batch_size, features)]


def get_init_inputs():
    return [features, delta]
