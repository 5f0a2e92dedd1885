"""An instance of the kernel's `ModelNew`, on the weights of the module that it stands in for."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from .problem import construct, load, weights_of
from .record import BACKWARD, RECORD, Size

ALIGNMENT = 64
"""Of what PyTorch allocates, and so of all that the kernel has been given. A slice may lack it."""

Holder = dict[Any, Any] | list[Any]


class Unfit(Exception):
    """Why the kernel cannot have these weights."""


class Twin:
    """Whatever it derives from the weights on its first call, it keeps."""

    def __init__(self, model: nn.Module, size: Size, device: torch.device) -> None:
        weights = weights_of(model)
        self._counters = [(weights[name], step) for name, step in size.counters.items()]
        self._inner = construct(load("kernel").ModelNew, size.number, device)
        own = weights_of(self._inner)
        viewed = _viewed(self._inner, list(own.values()))
        with torch.inference_mode(False), torch.no_grad():
            for name, place in size.pairs.items():
                weight, mine = weights[name], own[place]
                learns = BACKWARD and isinstance(weight, nn.Parameter)
                must_share = learns or name in size.updated
                is_safe = must_share or not (RECORD["overwrites_weights"] or name in size.counters)
                if not (is_safe and _fits(weight, mine) and id(mine) not in viewed):
                    if must_share:
                        raise Unfit(f"{name} is not laid out as the kernel needs it")
                    mine.copy_(weight.reshape(mine.shape))
                elif learns:
                    self._replace(mine, weight)
                else:
                    mine.data = weight.detach().view(mine.shape)
        self._at_first = [(each, copy.copy(each)) for each in _holders(self._inner, set())]

    def __call__(self, *args: Any) -> Any:
        output = self._inner(*args)
        for counter, step in self._counters:
            counter.add_(step)
        return output

    def rewind(self) -> None:
        """Makes it forget its calls. That is cheap enough for every step of training."""
        for holder, content in self._at_first:
            if isinstance(holder, list):
                holder[:] = content
            elif holder or content:
                holder.clear()
                holder.update(content)

    def _replace(self, mine: torch.Tensor, weight: torch.Tensor) -> None:
        with torch.enable_grad():
            shaped = weight if weight.shape == mine.shape else weight.view(mine.shape)
        for holder in list(_holders(self._inner, set())):
            for key, each in list(_items(holder)):
                if each is mine:
                    holder[key] = shaped


def _fits(weight: torch.Tensor, mine: torch.Tensor) -> bool:
    is_dense = weight.is_contiguous() and mine.is_contiguous()
    alike = is_dense or (weight.shape, weight.stride()) == (mine.shape, mine.stride())
    is_ordinary = weight.data_ptr() % ALIGNMENT == 0 and not weight.is_inference()
    return alike and is_ordinary and weight.dtype == mine.dtype


def _viewed(model: nn.Module, weights: list[torch.Tensor]) -> set[int]:
    """The ids of the weights that `__init__` took a view of, which must keep their memory."""
    held = [each for holder in _holders(model, set()) for _, each in _items(holder)]
    held += [each for group in held if isinstance(group, tuple) for each in group]
    users: dict[int, set[int]] = {}
    for each in held:
        if isinstance(each, torch.Tensor) and each.layout == torch.strided:
            users.setdefault(each.untyped_storage().data_ptr(), set()).add(id(each))
    return {id(w) for w in weights if len(users.get(w.untyped_storage().data_ptr(), ())) > 1}


def _holders(value: Any, seen: set[int]) -> Iterator[Holder]:
    """Every dictionary and list in which an instance can keep something."""
    if isinstance(value, nn.Module) or type(value).__module__ == load("kernel").__name__:
        value = getattr(value, "__dict__", None)
    if isinstance(value, dict | list) and id(value) not in seen:
        seen.add(id(value))
        yield value
        for _, each in _items(value):
            yield from _holders(each, seen)


def _items(holder: Holder) -> Iterator[tuple[Any, Any]]:
    return iter(holder.items()) if isinstance(holder, dict) else enumerate(holder)
