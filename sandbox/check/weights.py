"""Weights as training might have left them, and how they find their place in a candidate."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import nn

from sandbox.link.values import Spec, checksum

Weights = Literal["default", "changed", "gently_changed", "captured"]
"""A gentle change keeps every sign, for a reference that takes a weight's root or logarithm."""


class Entry(Spec):
    """One tensor of a `state_dict`."""

    name: str
    is_parameter: bool
    checksum: int


def tensors_of(model: nn.Module) -> dict[str, torch.Tensor]:
    return {k: v for k, v in model.state_dict().items() if isinstance(v, torch.Tensor)}


def inventory(model: nn.Module) -> tuple[Entry, ...]:
    parameters = dict(model.named_parameters(remove_duplicate=False))
    return tuple(
        Entry(**vars(Spec.of(t)), name=name, is_parameter=name in parameters, checksum=checksum(t))
        for name, t in tensors_of(model).items()
    )


def change(model: nn.Module, weights: Weights, seed: int) -> None:
    """Other buffers (masks, tables, counters) are not trained, and stay as they are."""
    if weights == "default":
        return
    statistics = [(n, b) for n, b in model.named_buffers() if n.endswith(("_mean", "_var"))]
    for i, (name, tensor) in enumerate([*model.named_parameters(), *statistics]):
        if tensor.is_floating_point() and tensor.numel():
            generator = torch.Generator(tensor.device).manual_seed(seed + i)
            keep_signs = weights == "gently_changed" or name.endswith("_var")
            tensor.detach().copy_(_changed(tensor.detach().float(), keep_signs, generator))


def _changed(tensor: torch.Tensor, keep_signs: bool, generator: torch.Generator) -> torch.Tensor:
    def uniform(low: float, high: float) -> torch.Tensor:
        return torch.empty_like(tensor).uniform_(low, high, generator=generator)

    if not tensor.any():
        fan_in = tensor[0].numel() if tensor.dim() > 1 else 1
        return uniform(0 if keep_signs else -0.5, 0.5) / math.sqrt(fan_in)
    scaled = tensor * uniform(0.5, 1.5)
    if keep_signs:
        return scaled
    if tensor.min() == tensor.max():
        # A trained scale can be negative, which matters to a max pool or a ReLU after it.
        return scaled.where(uniform(0, 1) > 0.25, -scaled)
    return scaled + uniform(-0.5, 0.5) * tensor.nan_to_num(0, 0, 0).std()


def pair(reference: Sequence[Entry], candidate: Sequence[Entry]) -> dict[str, Entry]:
    """Each reference name's place in the candidate: the same name, else the same initial value."""
    free = {entry.name: entry for entry in candidate}
    pairs = {}
    for entry in reference:
        if entry.name in free and free[entry.name].shape == entry.shape:
            pairs[entry.name] = free.pop(entry.name)
    # Many start as all ones or all zeros, so the better evidence goes first, and then order.
    for needed in (2, 1, 0):
        for entry in (entry for entry in reference if entry.name not in pairs):
            twins = (other for other in free.values() if _value(other) == _value(entry))
            if twin := next((t for t in twins if _likeness(entry, t) >= needed), None):
                pairs[entry.name] = free.pop(twin.name)
    return pairs


def _value(entry: Entry) -> tuple[int, str, int]:
    return entry.checksum, entry.dtype, math.prod(entry.shape)


def _likeness(one: Entry, other: Entry) -> int:
    same_ending = one.name.rpartition(".")[2] == other.name.rpartition(".")[2]
    return (one.is_parameter == other.is_parameter) + same_ending
