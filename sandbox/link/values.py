"""Arguments and results, taken apart into a JSON structure and a list of tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from sandbox.record import Record

# A subclass could put off its work until it is read, after the clock has stopped.
_PLAIN = (torch.Tensor, torch.nn.Parameter)


class Spec(Record):
    shape: tuple[int, ...]
    dtype: str

    @staticmethod
    def of(tensor: torch.Tensor) -> "Spec":
        return Spec(shape=tuple(tensor.shape), dtype=dtype_name(tensor.dtype))


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def flatten(value: object, *, floats_are_tensors: bool = False) -> tuple[Any, list[torch.Tensor]]:
    """In a result, a Python float is a number to compare within the allowance, like a tensor."""
    tensors: list[torch.Tensor] = []
    return _walk(value, tensors, floats_are_tensors), tensors


# Not a closure: one that calls itself is a cycle, which would keep gigabytes until a collection.
def _walk(node: object, tensors: list[torch.Tensor], floats: bool) -> Any:
    match node:
        case torch.Tensor() if type(node) in _PLAIN and _is_dense(node):
            tensors.append(node)
            return ["tensor", len(tensors) - 1]
        case np.generic():
            return _walk(node.item(), tensors, floats)
        case float() if floats:
            tensors.append(torch.tensor(node, dtype=torch.float64))
            return ["float", len(tensors) - 1]
        case float():
            return ["hex", node.hex()]  # JSON has no infinity
        case None | bool() | int() | str():
            return ["value", node]
        case tuple() | list():
            items = [_walk(item, tensors, floats) for item in node]
            return ["list" if isinstance(node, list) else "tuple", items]
        case dict() if all(isinstance(key, str | int) for key in node):
            keys = sorted(node, key=str)
            return ["dict", [[key, _walk(node[key], tensors, floats)] for key in keys]]
    return ["other", type(node).__name__]


def _is_dense(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_meta)


def unflatten(structure: Any, tensors: Sequence[torch.Tensor]) -> Any:
    kind, content = structure
    match kind:
        case "tensor":
            return tensors[content]
        case "hex":
            return float.fromhex(content)
        case "value":
            return content
        case "tuple":
            return tuple(unflatten(item, tensors) for item in content)
        case "list":
            return [unflatten(item, tensors) for item in content]
        case "dict":
            return {key: unflatten(item, tensors) for key, item in content}
    raise TypeError(f"a {content} cannot be an input: use tensors, numbers, strings and lists")


def describe(structure: Any, specs: Sequence[Spec]) -> str:
    """Such as `(float32[4, 8], None)`. The structure may be a runner's, and so anything at all."""
    match structure:
        case ["tensor", int(index)] if 0 <= index < len(specs):
            return f"{specs[index].dtype}{list(specs[index].shape)}"
        case ["float", _]:
            return "a Python float"
        case ["value", value]:
            return repr(value)
        case ["tuple" | "list" as kind, list(items)]:
            inside = ", ".join(describe(item, specs) for item in items)
            return f"[{inside}]" if kind == "list" else f"({inside}{',' * (len(items) == 1)})"
        case ["dict", list(items)]:
            return "{" + ", ".join(describe(["item", item], specs) for item in items) + "}"
        case ["item", [key, item]]:
            return f"{key!r}: {describe(item, specs)}"
        case ["other", name]:
            return f"a {name}, which is no plain dense tensor"
    return "something unreadable"


def checksum(tensor: torch.Tensor) -> int:
    """Of the bits, so it is the same in every process and whatever the shape."""
    data = tensor.detach().contiguous().reshape(-1).view(torch.uint8)
    if data.storage_offset() % 8:
        data = data.clone()
    whole = len(data) // 8 * 8
    tail = data[whole:].tolist() if whole < len(data) else []
    return hash((int(data[:whole].view(torch.int64).sum()) if whole else 0, len(data), *tail))
