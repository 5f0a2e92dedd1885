"""The classes of a module and its submodules, cut down to what `forward` can reach."""

import functools
import inspect
from collections.abc import Collection
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from torch import nn

from agent.capturing.layers import layer_of
from agent.capturing.namespace import Namespace
from agent.capturing.origins import origin_of

_PROTOCOLS = {"__call__", "__getattr__", "__getitem__", "__iter__", "__len__"}
_DESCRIPTORS = (property, functools.cached_property, staticmethod, classmethod)


@dataclass(frozen=True)
class Constructor:
    arguments: str | None
    """To the constructor of its base in torch.nn, in brackets. None passes that over."""
    statements: tuple[str, ...]


@dataclass(frozen=True)
class Class:
    name: str
    bases: list[str]
    constructor: list[str]
    members: list[str]


class Classes:
    def __init__(self, root: nn.Module, ran: Collection[CodeType], names: Namespace) -> None:
        self._modules, self._ran, self._names = list(root.modules()), ran, names
        used = {type(module) for module in self._modules}
        bases_first = dict.fromkeys(k for m in self._modules for k in reversed(type(m).__mro__))
        own = [kind for kind in bases_first if origin_of(kind) != "stock"]
        self._own = [kind for kind in own if kind in used or self._reached(kind)]
        self._variants: dict[type, dict[Constructor, str]] = {kind: {} for kind in self._own}
        for kind in self._own:
            names.claim(kind, kind.__name__)

    def name(self, kind: type, constructor: Constructor) -> str:
        """Each further way to construct a class is a subclass of it."""
        variants = self._variants.setdefault(kind, {})
        if constructor not in variants:
            is_first = kind in self._own and not variants
            key = kind if is_first else (kind, constructor)
            variants[constructor] = self._names.claim(key, kind.__name__)
        return variants[constructor]

    def written(self) -> list[Class]:
        classes = []
        for kind, variants in self._variants.items():
            further, base = list(variants.items()), self._names.spell(kind, kind.__name__)
            if kind in self._own:
                first = (
                    self._statements(kind, further.pop(0)[0], kind.__mro__[1:]) if further else []
                )
                members = [self._member(kind, *each) for each in self._reached(kind).items()]
                classes.append(Class(base, self._bases(kind), first, members))
            for constructor, name in further:
                classes.append(
                    Class(name, [base], self._statements(kind, constructor, kind.__mro__), [])
                )
        return classes

    def _statements(self, kind: type, made: Constructor, bases: tuple[type, ...]) -> list[str]:
        layer = nn.Module if made.arguments is None else layer_of(kind)
        arguments = made.arguments or "()"
        if layer is layer_of(kind) and not any(b in self._own and self._variants[b] for b in bases):
            return [f"super().__init__{arguments}", *made.statements]
        rest = ")" if arguments == "()" else f", {arguments[1:]}".replace(", \n", ",\n", 1)
        return [f"{self._names.spell(layer, '')}.__init__(self{rest}", *made.statements]

    def _bases(self, kind: type) -> list[str]:
        kept = [
            base
            for base in kind.__mro__[1:]
            if base in self._own or (issubclass(base, nn.Module) and origin_of(base) == "stock")
        ]
        nearest = [base for base in kept if not any(base in other.__mro__[1:] for other in kept)]
        return [self._names.spell(base, kind.__name__) for base in nearest]

    def _reached(self, kind: type) -> dict[str, Any]:
        return {
            name: value for name, value in vars(kind).items() if self._is_reached(kind, name, value)
        }

    def _is_reached(self, kind: type, name: str, value: object) -> bool:
        wanted, is_users = self._names.wanted, origin_of(kind) == "user"
        if name.startswith("__") and name.endswith("__"):
            return is_users and name in _PROTOCOLS
        function = _function_in(value)
        if function and name in wanted and inspect.unwrap(function).__code__ in self._ran:
            return True
        # `x.to(...)` and `x.dtype` say nothing of a library's methods of those names.
        is_named = (name if is_users or not function else f"self.{name}") in wanted
        return name == "forward" or (is_named and not hasattr(nn.Module, name))

    def _member(self, kind: type, name: str, value: object) -> str:
        function = _function_in(value)
        if function is None:
            return f"{name} = {self._names.spell(value, f'{kind.__name__}.{name}')}"
        instances = [module for module in self._modules if isinstance(module, kind)]
        source = self._names.source(function, name, instances)
        descriptor = next((each for each in _DESCRIPTORS if isinstance(value, each)), None)
        return f"@{self._names.spell(descriptor, name)}\n{source}" if descriptor else source


def _function_in(value: object) -> FunctionType | None:
    if isinstance(value, _DESCRIPTORS):
        value = next(getattr(value, k) for k in ("fget", "func", "__func__") if hasattr(value, k))
    return value if isinstance(value, FunctionType) else None
