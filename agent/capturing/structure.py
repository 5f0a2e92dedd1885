"""Constructors that give a tree of live modules, written from its state.

The real constructors stay behind, with their configuration objects and all that they import, and
whatever was done to the module after them is kept.
"""

import collections
import inspect
import keyword
from collections.abc import Iterator

import torch
from torch import nn

from agent.capturing import layers, stand_ins
from agent.capturing.classes import Classes, Constructor
from agent.capturing.layout import listed
from agent.capturing.namespace import Namespace
from agent.capturing.origins import origin_of
from agent.capturing.tables import Tables

_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)


class Structure:
    def __init__(self, names: Namespace, classes: Classes, tables: Tables) -> None:
        self._names, self._classes, self._tables = names, classes, tables
        self._draws: dict[tuple[object, ...], str] = {}

    def call(self, module: nn.Module, path: str = "") -> tuple[str, list[str]]:
        """The class and the arguments that give the module."""
        kind, members, made = type(module), layers.members(module), dict[str, object]()
        layer, arguments = layers.layer_of(kind), None
        if layer in _CONTAINERS:
            children = {k: self._value(module, path, k, members.pop(k)) for k in module._modules}
            arguments = self._contents(layer, children)
        elif recovered := layers.recover(module, layer):
            values, made = recovered
            arguments = [f"{k}={self._names.spell(v, f'{path}.{k}')}" for k, v in values.items()]
        stored = {*module._parameters, *module._modules, *_saved_buffers(module)}
        statements = tuple(
            self._statement(module, path, name, value)
            for name, value in members.items()
            if name in stored or name in made or name in self._names.wanted or arguments is None
            if not (name in made and layers.same(value, made[name]))
        )
        if origin_of(kind) == "stock" and arguments is not None and not statements:
            return self._names.spell(kind, path), arguments
        bracketed = None if arguments is None else listed("(", arguments)
        return self._classes.name(kind, Constructor(bracketed, statements)), []

    def _contents(self, container: type, children: dict[str, str]) -> list[str]:
        values, pairs = list(children.values()), [f"{k!r}: {v}" for k, v in children.items()]
        if container is nn.ModuleDict:
            return [listed("{", pairs, "}")]
        if list(children) != [str(index) for index in range(len(children))]:
            return [listed(f"{self._names.module(collections)}.OrderedDict({{", pairs, "})")]
        if container is nn.Sequential:
            return values
        if len(values) > 1 and len(set(values)) == 1:
            return [f"[{values[0]} for _ in range({len(values)})]"]
        return [listed("[", values, "]")]

    def _statement(self, owner: nn.Module, path: str, name: str, value: object) -> str:
        text = self._value(owner, path, name, value)
        if isinstance(value, torch.Tensor) and name not in owner._parameters:
            # A plain attribute becomes a buffer too, so that it moves with the model.
            unsaved = ["persistent=False"] * (name not in _saved_buffers(owner))
            return listed("self.register_buffer(", [repr(name), text, *unsaved])
        return _assignment("self", name, text)

    def _value(self, owner: nn.Module, path: str, name: str, value: object) -> str:
        path = f"{path}.{name}".lstrip(".")
        if isinstance(value, nn.Module) and name in owner._modules:
            callee, arguments = self.call(value, path)
            return listed(f"{callee}(", arguments)
        if isinstance(value, nn.Parameter):
            is_exact = not (value.is_floating_point() or value.is_complex())
            return listed("nn.Parameter(", [self._draw(owner, name, value), *["False"] * is_exact])
        if isinstance(value, torch.Tensor) and name in _saved_buffers(owner):
            recipe = self._tables.derived(value, path)
            return self._names.table(recipe, path) if recipe else self._draw(owner, name, value)
        if isinstance(value, torch.Tensor):
            return self._names.table(self._tables.exact(value, path), path)
        if inspect.ismethod(value) and value.__self__ is owner:
            self._names.words |= {value.__name__, f"self.{value.__name__}"}
            return _place(value.__name__)
        return self._names.spell(value, path)

    def _draw(self, owner: nn.Module, name: str, weight: torch.Tensor) -> str:
        """One for all instances, so that their scales alone do not make each a class."""
        key = (type(owner), name, weight.shape, weight.dtype)
        if key not in self._draws or not weight.is_floating_point():
            self._draws[key] = stand_ins.weight(weight)
        return self._draws[key]


def finishing_touches(root: nn.Module) -> Iterator[str]:
    """The statements that tie parts together, or set one apart."""
    parameters = root.named_parameters(remove_duplicate=False)
    buffers = root.state_dict(keep_vars=True).items()
    first: dict[int, str] = {}
    repeated: list[str] = []
    for path, part in [
        *root.named_modules(remove_duplicate=False),
        *dict([*parameters, *buffers]).items(),
    ]:
        parent, _, name = path.rpartition(".")
        if any(path.startswith(f"{prefix}.") for prefix in repeated):
            continue
        if first.setdefault(id(part), path) != path:
            repeated.append(path)
            yield _assignment(_place(parent), name, _place(first[id(part)]))
        elif isinstance(part, nn.Module) and part.training != root.get_submodule(parent).training:
            yield f"{_place(path)}.train({part.training})"
    frozen = [path for path, weight in root.named_parameters() if not weight.requires_grad]
    is_all = len(frozen) == len(list(root.parameters())) > 0
    yield from (f"{_place(path)}.requires_grad_(False)" for path in ([""] if is_all else frozen))


def _saved_buffers(module: nn.Module) -> set[str]:
    return module._buffers.keys() - module._non_persistent_buffers_set


def _place(path: str) -> str:
    text = "self"
    for name in filter(None, path.split(".")):
        text = f"{text}.{name}" if _is_name(name) else f"getattr({text}, {name!r})"
    return text


def _assignment(owner: str, name: str, text: str) -> str:
    return f"{owner}.{name} = {text}" if _is_name(name) else f"setattr({owner}, {name!r}, {text})"


def _is_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)
