"""The top of the problem file: the imports, constants and helpers that its modules need."""

import ast
import builtins
import dataclasses
import enum
import functools
import inspect
import logging
import sys
import types
from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from agent.capturing import CaptureError, definitions
from agent.capturing.layout import bracketed, listed, literal
from agent.capturing.origins import origin_of, package_of
from agent.capturing.tables import MOST_INLINE, Recipe, Tables
from agent.capturing.tensors import SCALARS

_RESERVED = ("Model", "ModelNew", "CAPTURED", "call", "get_inputs", "get_init_inputs")
_USUAL = {nn: "nn", F: "F", torch: "torch"}
_HOMES = (torch, F, nn, torch.fft, torch.linalg, torch.special, types)


class Namespace:
    def __init__(
        self, ran: Collection[CodeType], libraries: set[str], tables: Tables, wanted: set[str]
    ) -> None:
        """What ran of `libraries` is carried. Of an object, only the `wanted` attributes are."""
        self._files = {code.co_filename for code in ran}
        self._libraries, self._tables, self.wanted = libraries, tables, wanted
        self._names: dict[Hashable, str] = {name: name for name in _RESERVED}
        self._spelling: set[int] = set()
        self.imports: set[str] = set()
        self.definitions: list[str] = []
        self.packages: set[str] = set()
        self.words: set[str] = set()
        """Every attribute that the carried code may read, as `name` or also as `self.name`."""
        self.module(torch)
        self.module(nn)

    def claim(self, key: Hashable, name: str) -> str:
        taken = set(self._names.values())
        options = (name if n == 1 else f"{name}_{n}" for n in range(1, len(taken) + 2))
        return self._names.get(key) or self._names.setdefault(
            key, next(option for option in options if option not in taken)
        )

    def module(self, module: ModuleType, name: str | None = None) -> str:
        path = module.__name__
        if origin_of(module) == "user":
            raise CaptureError(f"Your module {path} is used as a value. Import names from it.")
        name = self.claim(module, name or _USUAL.get(module) or path.rpartition(".")[2])
        if origin_of(module) == "library":
            self.packages.add(package_of(module))
        if module is nn:
            self.imports.add("from torch import nn")
        else:
            self.imports.add(f"import {path}" + f" as {name}" * (name != path))
        return name

    def refer(self, name: str, value: object, home: str) -> str | ast.stmt:
        if isinstance(value, ModuleType) and origin_of(value) != "library":
            return self.module(value, name)
        if isinstance(value, type) and value in self._names:
            return self._names[value]
        is_code = callable(value) or isinstance(value, ModuleType)
        if home in sys.modules and origin_of(sys.modules[home]) == "library":
            value, is_literal = _undecorated(name, value), False
            with suppress(ValueError, SyntaxError):
                is_literal = not is_code and ast.literal_eval(repr(value)) == value
            is_stock = is_code and origin_of(value) == "stock" and self._public(value)
            if not (is_literal or is_stock or self._is_carried(value)):
                self.packages.add(home.partition(".")[0])
                return ast.ImportFrom(home, [ast.alias(name)], 0)
        text = self.spell(value, f"{home}.{name}")
        if is_code and text.isidentifier():
            return text
        if (name, text) not in self._names:
            self.definitions.append(f"{self.claim((name, text), name)} = {text}")
        return self._names[name, text]

    def spell(self, value: Any, where: str) -> str:
        """An expression for the value. `where` names it in an error."""
        if id(value) in self._spelling and not callable(value):
            raise CaptureError(f"{where} holds itself, so it cannot be written as Python.")
        self._spelling.add(id(value))
        try:
            return self._spell(value, lambda item: self.spell(item, where), where)
        finally:
            self._spelling.discard(id(value))

    def _spell(self, value: Any, spell: Callable[[Any], str], where: str) -> str:
        def keywords(items: Any) -> list[str]:
            return [f"{key}={self.spell(item, f'{where}.{key}')}" for key, item in items]

        match value:
            case _ if type(value) in (*SCALARS, bytes, complex, range, slice, torch.dtype):
                return literal(value)
            case torch.device():
                return f"torch.device({value.type!r})"
            case np.generic():
                return spell(value.item())
            case enum.Enum():
                return f"{spell(type(value))}.{value.name}"
            case tuple() if hasattr(value, "_fields"):
                return listed(f"{spell(type(value))}(", map(spell, value))
            case tuple() | list():
                return bracketed(list if isinstance(value, list) else tuple, [*map(spell, value)])
            case set() | frozenset():
                return listed(f"{type(value).__name__}([", sorted(map(spell, value)), "])")
            case dict() if origin_of(type(value)) == "stock":
                return bracketed(dict, [f"{spell(k)}: {spell(v)}" for k, v in value.items()])
            case torch.Tensor():
                return self.table(self._tables.exact(value, None), where)
            case ModuleType():
                return self.module(value)
            case logging.Logger():
                return f"{self.module(logging)}.getLogger({value.name!r})"
            case functools.partial():
                parts = [*map(spell, [value.func, *value.args]), *keywords(value.keywords.items())]
                return listed(f"{self.module(functools)}.partial(", parts)
            case _ if isinstance(value, type) and value in self._names:
                return self._names[value]
            case _ if self._is_carried(value):
                return self._carry(value)
            case _ if isinstance(getattr(value, "__self__", None), type):
                return f"{spell(value.__self__)}.{value.__name__}"
            case _ if callable(value):
                if public := self._public(value):
                    return public
            case _ if dataclasses.is_dataclass(value) and origin_of(type(value)) == "user":
                fields = [field.name for field in dataclasses.fields(value) if field.init]
                if self.wanted & (set(dir(value)) - set(fields)) & set(vars(type(value))):
                    pairs = [(name, getattr(value, name)) for name in fields]
                    return listed(f"{spell(type(value))}(", keywords(pairs))
                return listed(f"{self.module(types)}.SimpleNamespace(", keywords(self._read(value)))
            case _ if hasattr(value, "__dict__"):
                return listed(f"{self.module(types)}.SimpleNamespace(", keywords(self._read(value)))
        raise CaptureError(
            f"{where} holds a {type(value).__name__}, which cannot be written as Python. "
            "Make it a plain value, a function, a buffer or a registered submodule."
        )

    def table(self, recipe: Recipe | None, where: str) -> str:
        if recipe is None:
            raise CaptureError(
                f"{where} is a tensor that is in no checkpoint, and how it was made is unknown. "
                "Give its module's constructor arguments with init={TheClass: {...}}, register it "
                f"as a persistent buffer, or, for up to {MOST_INLINE} values that the language "
                "model may read, pass inline_tensors=True. If it is a cache, clear it."
            )
        if not recipe.steps:
            return recipe.result
        is_new = recipe not in self._names
        name = self.claim(recipe, f"make_{where.rpartition('.')[2].strip('_')}")
        if is_new:
            body = "\n".join([*recipe.steps, f"return {recipe.result}"]).replace("\n", "\n    ")
            self.definitions.append(f"def {name}():\n    {body}")
        return f"{name}()"

    def source(self, function: Any, name: str, instances: Sequence[object] = ()) -> str:
        node = definitions.of_function(function, self, instances)
        if isinstance(node, ast.Lambda):
            return f"{name} = {self._text(node)}"
        node.name = name
        return self._text(node)

    def _carry(self, value: Any) -> str:
        if value in self._names:
            return self._names[value]
        if value.__name__ == "<lambda>":
            return self._text(definitions.of_function(value, self))
        name = self.claim(value, value.__name__)
        if isinstance(value, type):
            node = definitions.of_class(value, self)
            node.name = name
            self.definitions.append(self._text(node))
        else:
            self.definitions.append(self.source(value, name))
        return name

    def _is_carried(self, value: Any) -> bool:
        if isinstance(value, type):
            return origin_of(value) == "user"
        plain = inspect.unwrap(value) if inspect.isroutine(value) else None
        if not isinstance(plain, FunctionType) or inspect.ismethod(value):
            return False
        # The neighbours of what ran may run at another size, and a leaf brings nothing along.
        read = [plain.__globals__.get(name, torch) for name in plain.__code__.co_names]
        is_leaf = all(isinstance(each, ModuleType) and origin_of(each) == "stock" for each in read)
        is_near = is_leaf or plain.__code__.co_filename in self._files
        return origin_of(plain) == "user" or (is_near and package_of(plain) in self._libraries)

    def _public(self, value: Any) -> str | None:
        """How to reach it through an import."""
        name, path = getattr(value, "__name__", ""), getattr(value, "__module__", None) or ""
        if getattr(torch.Tensor, name, None) is value:
            return f"torch.Tensor.{name}"
        if getattr(builtins, name, None) is value:
            return name
        parents = [path.lstrip("_").rsplit(".", n)[0] for n in range(path.count("."), -1, -1)]
        for home in [*_HOMES, *filter(None, map(sys.modules.get, parents))]:
            # `F.logsigmoid` calls itself `log_sigmoid`.
            found = [key for key, item in vars(home).items() if item is value]
            if found and origin_of(home) != "user":
                return f"{self.module(home)}.{name if name in found else found[0]}"
        return None

    def _read(self, config: object) -> list[tuple[str, object]]:
        found = []
        for name in sorted(name for name in self.wanted if name.isidentifier()):
            with suppress(Exception):
                if not name.startswith("__") and not inspect.ismethod(
                    item := getattr(config, name)
                ):
                    found.append((name, item))
        return found

    def _text(self, definition: ast.AST) -> str:
        for node in ast.walk(definition):
            match node:
                case ast.Attribute(value=owner, attr=name, ctx=ast.Load()):
                    self.words |= {name, f"self.{name}" if ast.unparse(owner) == "self" else name}
                case ast.AugAssign(target=ast.Attribute(attr=name)) | ast.Constant(value=str(name)):
                    self.words.add(name)
        return ast.unparse(definition)


def _undecorated(name: str, value: object) -> object:
    """The function of that name inside a module that a decorator made, as Hub kernels are."""
    forward = getattr(type(value), "forward", None) if isinstance(value, nn.Module) else None
    held = inspect.getclosurevars(forward).nonlocals.values() if forward else ()
    return next((each for each in held if getattr(each, "__name__", None) == name), value)
