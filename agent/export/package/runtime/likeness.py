"""Whether a module is the one that was verified, in all but the values of its weights."""

import functools
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from .calls import spec_of
from .problem import construct, dropout_rate, init_inputs, problem_at, weights_of
from .record import MAIN, PACKAGE
from .watch import HOOKS

_MACHINERY = {*vars(nn.Module()), "_flat_weights", "_flat_weight_refs"}
_SCALARS = (type(None), int, float, str, torch.dtype)


@functools.cache
def pattern(number: int) -> nn.Module:
    """The reference at that size. Its weights are on the meta device, and take no memory."""
    model = construct(problem_at(number).Model, number)
    weights = set(map(id, weights_of(model).values()))
    for module in model.modules():
        for table in (module._parameters, module._buffers):
            for name, each in table.items():
                if each is not None and id(each) in weights:
                    table[name] = nn.Parameter(each.to("meta"), requires_grad=False)
    return model


def built_alike(number: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """The reference's constructor was given that size's arguments."""
    signature = inspect.signature(problem_at(MAIN).Model.__init__)
    given, known = signature.bind(None, *args, **kwargs), signature.bind(None, *init_inputs(number))
    given.apply_defaults()
    known.apply_defaults()
    return _same(given.arguments, known.arguments)


def differences(model: nn.Module, number: int) -> Iterator[str]:
    """In what it is: its layers, their settings and the shapes of its weights."""
    expected = pattern(number)
    ours, theirs = weights_of(expected), weights_of(model)
    for name in sorted(ours.keys() ^ theirs.keys()):
        yield f"it has {'no' if name in ours else 'an extra'} {name}"
    for name, weight in ours.items():
        if name in theirs and theirs[name].shape != weight.shape:
            yield f"{name} is {list(theirs[name].shape)}, and not {list(weight.shape)}"
    layers = dict(model.named_modules(remove_duplicate=False))
    known = dict(expected.named_modules(remove_duplicate=False))
    for path in sorted(layers.keys() ^ known.keys()):
        yield f"it has {'no' if path in known else 'an extra'} layer {path}"
    for path, layer in known.items():
        if path in layers:
            yield from _layer_differences(path, layers[path], layer)


def _layer_differences(path: str, layer: nn.Module, expected: nn.Module) -> Iterator[str]:
    if path and not _same_kind(layer, expected):
        yield f"{path} is a {type(layer).__name__}, and not a {type(expected).__name__}"
    theirs = vars(layer) | layer._buffers
    for name, value in (vars(expected) | expected._buffers).items():
        is_setting = name in theirs and name not in _MACHINERY and name != dropout_rate(layer)
        # What starts as None and becomes a tensor is a cache.
        is_cache = value is None and isinstance(theirs.get(name), torch.Tensor)
        if is_setting and not is_cache and not _same(theirs[name], value):
            values = f"{theirs[name]!r:.40}, and not {value!r:.40}"
            is_short = isinstance(value, (*_SCALARS, tuple))
            yield f"{path}.{name} is {values if is_short else 'not the same'}".lstrip(".")


def conditions(model: nn.Module, number: int) -> Iterator[str]:
    """In the state that it is in, given that it has no `differences`."""
    expected = pattern(number)
    for path, known in expected.named_modules():
        layer = model.get_submodule(path)
        if layer.training != known.training:
            yield f"{path or 'it'} is in {'train' if layer.training else 'eval'} mode"
        hooked = any(len(getattr(layer, name)) > len(getattr(known, name)) for name in HOOKS)
        if path and (hooked or "forward" in vars(layer).keys() - vars(known).keys()):
            yield f"{path} has hooks, which the kernel would skip"
    theirs = weights_of(model)
    for name, weight in weights_of(expected).items():
        if spec_of(theirs[name])[0] is not torch.Tensor:
            yield f"{name} is a {type(theirs[name]).__name__}, and no plain tensor"
        elif theirs[name].dtype != weight.dtype:
            yield f"{name} is {theirs[name].dtype}, and not {weight.dtype}"


def _same_kind(layer: object, expected: nn.Module) -> bool:
    """The package has its own copies of a user's classes, and may have numbered them."""
    for kind in type(expected).__mro__:
        if not kind.__module__.startswith(f"{PACKAGE}."):
            return type(layer) is kind
        if _stem(kind.__name__) == _stem(type(layer).__name__):
            return True
    return False


def _stem(name: str) -> str:
    return name.rstrip("_0123456789")


def _same(value: Any, expected: Any, depth: int = 6) -> bool:
    if isinstance(expected, torch.Tensor):
        if not isinstance(value, torch.Tensor) or value.shape != expected.shape:
            return False
        if expected.is_meta or value.is_meta or isinstance(expected, nn.Parameter):
            return True
        # A table may have been computed on another device.
        return torch.allclose(value.cpu().to(expected.dtype), expected, atol=1e-6, equal_nan=True)
    if isinstance(expected, _SCALARS):
        return isinstance(value, _SCALARS) and (value == expected or repr(value) == repr(expected))
    if depth == 0:
        return True
    if isinstance(expected, list | tuple):
        alike = isinstance(value, list | tuple) and len(value) == len(expected)
        return alike and all(_same(*pair, depth - 1) for pair in zip(value, expected, strict=True))
    if isinstance(expected, dict):
        alike = isinstance(value, dict) and value.keys() == expected.keys()
        return alike and all(_same(value[key], each, depth - 1) for key, each in expected.items())
    if inspect.isroutine(expected) or inspect.isclass(expected):
        is_copied = (expected.__module__ or "").startswith(f"{PACKAGE}.")
        name = getattr(value, "__name__", "")
        if is_copied:
            return name == "<lambda>" or _stem(name) == _stem(expected.__name__)
        return bool(name == expected.__name__)
    if isinstance(expected, functools.partial):
        parts = ("func", "args", "keywords")
        return all(_same(getattr(value, p, None), getattr(expected, p), depth - 1) for p in parts)
    if isinstance(expected, nn.Module) and not _same_kind(value, expected):
        return False
    # Of a configuration object, the reference may hold only the part that it reads.
    fields = getattr(expected, "__dict__", {})
    return all(
        _same(getattr(value, name, each), each, depth - 1)
        for name, each in fields.items()
        if name == "_value_" or not (name.startswith("_") or name in _MACHINERY)
    )
