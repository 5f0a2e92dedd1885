"""Tensors that no checkpoint holds, such as rotary tables, and so must be written exactly."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode, resolve_name

from agent.capturing import stand_ins
from agent.capturing.layout import bracketed, listed, literal
from agent.capturing.tensors import SCALARS

MOST_INLINE = 4096
_LONGEST_RECIPE = 3000
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "truediv": "/", "pow": "**"}

Arguments = Mapping[type[nn.Module], Mapping[str, Any]]


@dataclass(frozen=True)
class Recipe:
    result: str
    steps: tuple[str, ...] = ()


class Tables:
    """Finds how a tensor was made by calling its owner's constructor again, and watching."""

    def __init__(self, root: nn.Module, init: Arguments, inline: bool) -> None:
        self._root, self._init, self._inline = root, init, inline
        self._rebuilt: dict[str, tuple[nn.Module | None, _Recorder]] = {}

    def exact(self, tensor: torch.Tensor, path: str | None) -> Recipe | None:
        """For a tensor at this path from the root, or for one that is no attribute."""
        tensor = tensor.detach().cpu()
        if recipe := self.derived(tensor, path):
            return recipe
        is_constant = self._inline or any(_equal(made, tensor) for made, _ in self._twins(path))
        if is_constant and tensor.numel() <= MOST_INLINE:
            values = listed("[", map(literal, tensor.flatten().tolist()), "]")
            text = listed("torch.tensor(", [values, f"dtype={tensor.dtype}"])
            return Recipe(text + f".view({tuple(tensor.shape)})" * (tensor.dim() != 1))
        return None

    def derived(self, tensor: torch.Tensor, path: str | None) -> Recipe | None:
        """Only from what cannot have been learned."""
        tensor = tensor.detach().cpu()
        for value in (0, 1):
            if (tensor == value).all():
                return Recipe(stand_ins.filled(tensor, value))
        if text := stand_ins.pattern(tensor):
            return Recipe(text)
        for made, recorder in self._twins(path):
            if _equal(made, tensor):
                with suppress(Exception):
                    recipe = recorder.recipe(made, tensor.dtype)
                    scope: dict[str, Any] = {"torch": torch}
                    exec(text := "\n".join([*recipe.steps, f"table = {recipe.result}"]), scope)
                    if len(text) <= _LONGEST_RECIPE and _equal(scope["table"], tensor):
                        return recipe
        return None

    def _twins(self, path: str | None) -> Iterator[tuple[Any, "_Recorder"]]:
        """The same attribute in new instances of its owner, and of the modules around that."""
        parts = path.split(".") if path else []
        for depth in reversed(range(len(parts))):
            owner = ".".join(parts[:depth])
            if owner not in self._rebuilt:
                self._rebuilt[owner] = self._rebuild(self._root.get_submodule(owner))
            twin, recorder = self._rebuilt[owner]
            yield reduce(lambda at, name: getattr(at, name, None), parts[depth:], twin), recorder

    def _rebuild(self, module: nn.Module) -> tuple[nn.Module | None, "_Recorder"]:
        kind, recorder = type(module), _Recorder()
        known = {
            name: value
            for name in inspect.signature(kind.__init__).parameters
            for value in [vars(module)[key] for key in (f"_{name}", name) if key in vars(module)]
            if not isinstance(value, torch.Tensor)
        }
        with suppress(Exception), torch.device("cpu"), recorder:
            return kind(**{**known, **self._init.get(kind, {})}), recorder
        return None, recorder


class _Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._log: list[tuple[Any, Any, Any, Any]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) or func is torch.Tensor.__setitem__:
            self._log.append((func, args, kwargs or {}, result))
        elif isinstance(result, tuple | list) and all(map(torch.is_tensor, result)):
            self._log.append((func, args, kwargs or {}, tuple(result)))
        return result

    def recipe(self, tensor: torch.Tensor, dtype: torch.dtype) -> Recipe:
        """Raises where a step cannot be written."""
        # By storage, since a write through a view counts too.
        needed, kept = _storages(tensor), []
        for entry in reversed(self._log):
            _, args, kwargs, result = entry
            if needed & _storages(args[0] if result is None else result):
                needed |= _storages([*args, *kwargs.values()])
                kept.append(entry)
        names: dict[int, str] = {}
        steps = []
        for func, args, kwargs, result in reversed(kept):
            if func in (torch.Tensor.detach, torch.Tensor.requires_grad_):
                names[id(result)] = names[id(args[0])]
                continue
            text = _call(func, args, kwargs, names)
            made = result if isinstance(result, tuple) else () if result is None else (result,)
            targets = [names.setdefault(id(each), f"t{len(names)}") for each in made]
            target = ", ".join(targets) + "," * (isinstance(result, tuple) and len(made) == 1)
            steps.append(f"{target} = {text}" if targets else text)
        return Recipe(names[id(tensor)] + f".to({dtype})" * (dtype != tensor.dtype), tuple(steps))


def _call(func: Any, args: Any, kwargs: Any, names: dict[int, str]) -> str:
    name = resolve_name(func) or ""
    method = name.removeprefix("torch.Tensor.")
    first = _spelled(args[0], names) if args else ""
    if method in ("__getitem__", "__setitem__"):
        index = args[1] if isinstance(args[1], tuple) else (args[1],)
        item = f"{first}[{', '.join(_subscript(part, names) for part in index)}]"
        return item if len(args) == 2 else f"{item} = {_spelled(args[2], names)}"
    rest = [_spelled(value, names) for value in args[1:]]
    rest += [f"{k}={_spelled(v, names)}" for k, v in kwargs.items() if k != "device"]
    if method == name:
        return listed(f"{name}(", [first] * bool(args) + rest)
    if len(rest) == 1 and (
        sign := _OPERATORS.get(method.strip("_") if method[-2:] == "__" else method)
    ):
        return f"{first} {sign} {rest[0]}"
    if len(rest) == 1 and (sign := _OPERATORS.get(method.removeprefix("__r").removesuffix("__"))):
        return f"{rest[0]} {sign} {first}"
    if method.endswith(".__get__"):
        return f"{first}.{method.removesuffix('.__get__')}"
    return listed(f"{first}.{method}(", rest)


def _subscript(part: object, names: dict[int, str]) -> str:
    if not isinstance(part, slice):
        return "..." if part is ... else _spelled(part, names)
    bounds = (part.start, part.stop, part.step)
    return ":".join("" if b is None else _spelled(b, names) for b in bounds).removesuffix(":")


def _spelled(value: object, names: dict[int, str]) -> str:
    if isinstance(value, tuple | list):
        kind = list if isinstance(value, list) else tuple
        return bracketed(kind, [_spelled(item, names) for item in value])
    if isinstance(value, torch.device):
        return repr(value.type)
    return literal(value) if type(value) in (*SCALARS, torch.dtype) else names[id(value)]


def _storages(value: object) -> set[int]:
    if isinstance(value, tuple | list):
        return set().union(*map(_storages, value))
    return {value.untyped_storage()._cdata} if isinstance(value, torch.Tensor) else set()


def _equal(made: object, tensor: torch.Tensor) -> bool:
    """But for the module's conversion to another type, and a GPU's last bits."""
    if not isinstance(made, torch.Tensor) or made.shape != tensor.shape:
        return False
    return torch.allclose(made.detach().cpu().to(tensor.dtype), tensor, rtol=1e-6, atol=0)
