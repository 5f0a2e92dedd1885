"""Tensors inside arguments and results, and their copies."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from agent.capturing import CaptureError

SCALARS = (type(None), bool, int, float, str)


def tensors_in(value: object, name: str, *, is_result: bool = False) -> Iterator[torch.Tensor]:
    """Refuses what the judge could not pass on. It reads a result's subclasses as their base."""
    is_known = is_result or type(value) in (tuple, list, dict)
    match value:
        case torch.Tensor(layout=torch.strided, is_nested=False, is_meta=False) if type(value) in (
            torch.Tensor,
            torch.nn.Parameter,
        ):
            yield value
        case tuple() | list() if is_known:
            for index, item in enumerate(value):
                yield from tensors_in(item, f"{name}[{index}]", is_result=is_result)
        case dict() if is_known and all(type(key) in (str, int) for key in value):
            for key, item in value.items():
                yield from tensors_in(item, f"{name}[{key!r}]", is_result=is_result)
        case _ if type(value) not in SCALARS:
            raise CaptureError(
                f"{name} is a {type(value).__name__}. Use plain dense tensors, None, bool, int, "
                "float, str, and tuples, lists and dicts of them, if need be through a wrapper."
            )


def unexpanded(tensor: torch.Tensor) -> torch.Tensor:
    return tensor[tuple(slice(None if step else 1) for step in tensor.stride())]


def cloned(value: Any, device: str | None = None) -> Any:
    """With the same strides, and none of the data that lies around or between a view's elements."""

    def clone(tensor: torch.Tensor) -> torch.Tensor:
        core = unexpanded(tensor.detach())
        span = 1 + sum((n - 1) * step for n, step in zip(core.shape, core.stride(), strict=True))
        storage = torch.zeros(max(span, 0), dtype=core.dtype, device=device or core.device)
        storage.as_strided(core.shape, core.stride()).copy_(core)
        return storage.as_strided(tensor.shape, tensor.stride()).requires_grad_(
            tensor.requires_grad
        )

    return tree_map_only(torch.Tensor, clone, value)
