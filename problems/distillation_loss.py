"""The KL divergence from a teacher's softened logits to a student's, for each example."""

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self, temperature):
        super().__init__()
        self.temperature = temperature

    def forward(self, student, teacher):
        log_q = F.log_softmax(student / self.temperature, dim=1)
        log_p = F.log_softmax(teacher / self.temperature, dim=1)
        return (log_p.exp() * (log_p - log_q)).sum(1) * self.temperature**2


batch_size = 2048
classes = 4096
temperature = 2.0


def get_inputs():
    return [torch.randn(batch_size, classes), torch.randn(batch_size, classes)]


def get_init_inputs():
    return [temperature]
