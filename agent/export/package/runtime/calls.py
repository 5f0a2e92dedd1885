"""Arguments and results, taken apart. `torch.compile` traces this, so it is plain Python."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

Form = tuple[Any, ...] | None
"""A container's type, keys and the forms of its items. None for a leaf."""
Spec = tuple[Any, ...]
"""`Tensor`, dtype, shape and strides (None if contiguous); or any other value's type and itself."""

PLAIN = (torch.Tensor, torch.nn.Parameter)


class Missing:
    """Stands for an argument that has no default."""


class Binder:
    """Puts a call's arguments in the order of the reference's `forward`."""

    def __init__(self, reference: Callable[..., Any], own: Callable[..., Any]) -> None:
        """What a call leaves out is as `own`, the method that it would have gone to, has it."""
        self.names = _positional(reference)
        # A captured `forward` names the items of its original's `*args`.
        rest = tuple(f"{p.name}_" for p in _parameters(own) if p.kind is p.VAR_POSITIONAL)
        self._by_position = len(_positional(own)) + sum(n.startswith(rest) for n in self.names)
        self.defaults = _defaults(reference) | _defaults(own)

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any] | None:
        """None for a keyword that cannot be passed by position, unless it changes nothing."""
        rest = self.names[len(args) :]
        for name, value in kwargs.items():
            if name not in rest and not self._is_default(name, value):
                return None
        return [*args, *[kwargs.get(name, self.defaults.get(name, Missing)) for name in rest]]

    def unbind(self, values: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        """A call for `own`, which may take by keyword only what the reference takes by position."""
        args = values if len(values) > len(self.names) else values[: self._by_position]
        rest = zip(self.names[len(args) :], values[len(args) :], strict=False)
        return args, dict(rest)

    def _is_default(self, name: str, value: Any) -> bool:
        is_scalar = value is None or isinstance(value, (int, float, str))
        is_known = name not in self.names and name in self.defaults
        return is_scalar and is_known and spec_of(value) == spec_of(self.defaults[name])


def _parameters(method: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(inspect.signature(method).parameters.values())[1:]


def _positional(method: Callable[..., Any]) -> list[str]:
    return [p.name for p in _parameters(method) if p.kind <= p.POSITIONAL_OR_KEYWORD]


def _defaults(method: Callable[..., Any]) -> dict[str, Any]:
    return {p.name: p.default for p in _parameters(method) if p.default is not p.empty}


def flatten(value: Any, leaves: list[Any]) -> Form:
    if isinstance(value, (tuple, list)):
        return type(value), None, [flatten(item, leaves) for item in value]
    if isinstance(value, dict):
        return type(value), list(value), [flatten(item, leaves) for item in value.values()]
    leaves.append(value)
    return None


def leaves_of(form: Form, value: Any) -> list[Any]:
    """In the order of `form`, whatever the order of a dictionary's keys."""
    if form is None:
        return [value]
    _, keys, forms = form
    items = value if keys is None else [value[key] for key in keys]
    return [leaf for pair in zip(forms, items, strict=True) for leaf in leaves_of(*pair)]


def unflatten(form: Form, leaves: Iterator[Any]) -> Any:
    if form is None:
        return next(leaves)
    kind, keys, forms = form
    items = [unflatten(each, leaves) for each in forms]
    if keys is not None:
        named = {key: items[i] for i, key in enumerate(keys)}
        return named if kind is dict else kind(**named)
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def spec_of(leaf: Any) -> Spec:
    if type(leaf) in PLAIN and leaf.layout == torch.strided and not leaf.is_nested:
        strides = None if leaf.is_contiguous() else tuple(leaf.stride())
        return torch.Tensor, leaf.dtype, tuple(leaf.shape), strides
    return type(leaf), leaf


def is_tensor(spec: Spec) -> bool:
    return len(spec) == 4


def filled(form: Form, specs: list[Spec], tensors: Sequence[torch.Tensor]) -> Any:
    """The value that `form` and `specs` describe, with these tensors in it."""
    rest = iter(tensors)
    return unflatten(form, iter([next(rest) if is_tensor(spec) else spec[1] for spec in specs]))


def described(specs: list[Spec]) -> str:
    def text(spec: Spec) -> str:
        if not is_tensor(spec):
            return f"{spec[1]!r:.40}"
        _, dtype, shape, strides = spec
        layout = f" with strides {list(strides)}" if strides else ""
        return f"{str(dtype).removeprefix('torch.')}{list(shape)}{layout}"

    return f"({', '.join(map(text, specs))})"
