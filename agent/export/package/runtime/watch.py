"""Notices, in a few microseconds, that a module is no longer as it was."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import torch
from torch import nn

_TABLES = ("_parameters", "_buffers", "_modules")
HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


class Watch:
    """It holds no reference to the module, which can then be freed without a collection."""

    def __init__(self, model: nn.Module, owner: object = None) -> None:
        _, *layers = model.modules()
        self._tables: list[dict[Any, Any]] = [getattr(model, name) for name in _TABLES]
        for layer in layers:
            self._tables += [vars(layer), *(getattr(layer, name) for name in _TABLES + HOOKS)]
        self.tensors = [*model.parameters(), *model.buffers()]
        self._versioned = [each for each in self.tensors if not each.is_inference()]
        self._ids = list(map(id, self._values(model)))
        # While these live, nothing else can have their ids.
        self._kept = [each for each in self._values(model) if each is not owner]
        self.addresses = addresses(self.tensors)
        self.note_values()

    def same_objects(self, model: nn.Module) -> bool:
        """Every attribute of every layer, and the memory behind every weight."""
        ids = list(map(id, self._values(model)))
        return ids == self._ids and addresses(self.tensors) == self.addresses

    def same_values(self) -> bool:
        return [each._version for each in self._versioned] == self._versions

    def note_values(self) -> None:
        self._versions = [each._version for each in self._versioned]

    def _values(self, model: nn.Module) -> Iterator[object]:
        return chain(vars(model).values(), *map(dict.values, self._tables))


def addresses(tensors: list[torch.Tensor]) -> list[int]:
    try:
        return [each.data_ptr() for each in tensors]
    except RuntimeError:  # A sparse tensor or a wrapper has none, and is not for the kernel.
        return []
