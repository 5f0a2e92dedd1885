"""A function's or a class's syntax tree, rewritten to stand in another file."""

import ast
import copy
import importlib.util
import inspect
import linecache
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any, Protocol

import torch

from agent.capturing import CaptureError
from agent.capturing.origins import origin_of

Function = ast.FunctionDef | ast.Lambda


class Destination(Protocol):
    def refer(self, name: str, value: object, home: str) -> str | ast.stmt:
        """The name of module `home`'s global here, or else the import to put before its use."""

    def spell(self, value: object, where: str) -> str: ...


def of_function(function: Any, into: Destination, instances: Sequence[object] = ()) -> Function:
    """`instances` are those of which it is a method."""
    plain = inspect.unwrap(function)
    node = _find(plain)
    if isinstance(node, ast.FunctionDef):
        # If it is not wrapped, then its decorators only registered it, or are the caller's affair.
        decorators = node.decorator_list if plain is not function else []
        node.decorator_list = [d for d in decorators if _matters(d, plain.__globals__)]
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    scope = dict(plain.__globals__)
    for name, cell in zip(plain.__code__.co_freevars, plain.__closure__ or (), strict=True):
        with suppress(ValueError):
            scope[name] = cell.cell_contents
    _Mover(scope, into, plain.__qualname__, instances).visit(node)

    def default(value: object) -> ast.expr:
        return _expression(into.spell(value, f"A default argument of {plain.__qualname__}"))

    by_keyword = plain.__kwdefaults__ or {}
    node.args.defaults = [default(value) for value in plain.__defaults__ or ()]
    node.args.kw_defaults = [
        default(by_keyword[a.arg]) if a.arg in by_keyword else None for a in node.args.kwonlyargs
    ]
    return node


def of_class(kind: type, into: Destination) -> ast.ClassDef:
    try:
        node = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0]
    except (OSError, TypeError, SyntaxError):
        raise _no_source(kind) from None
    assert isinstance(node, ast.ClassDef)
    _Mover(vars(sys.modules[kind.__module__]), into, kind.__qualname__).visit(node)
    return node


class _Mover(ast.NodeTransformer):
    """Points every global at its new place. Annotations and docstrings stay behind."""

    def __init__(
        self,
        scope: Mapping[str, Any],
        into: Destination,
        where: str,
        instances: Sequence[object] = (),
    ) -> None:
        self._scope, self._into, self._where, self._instances = {**scope}, into, where, instances
        self._locals: set[str] = set()
        self._imports: list[list[ast.stmt]] = []
        self._in_class = False

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.stmt):
            return super().visit(node)
        # An import stands just before its use, so a branch that is not taken needs no package.
        self._imports.append([])
        moved = super().visit(node)
        imports = list({ast.unparse(each): each for each in self._imports.pop()}.values())
        if imports and not self._imports:
            raise CaptureError(
                f"{self._where} cannot be moved: it needs {ast.unparse(imports[0])}."
            )
        return [*imports, moved]

    def _visit_scope(self, node: Function | ast.ClassDef) -> ast.AST:
        outer = self._locals, self._in_class
        self._locals, self._in_class = self._locals | _bound(node), isinstance(node, ast.ClassDef)
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        if not isinstance(node, ast.Lambda) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
        self.generic_visit(node)
        self._locals, self._in_class = outer
        return node

    visit_FunctionDef = visit_Lambda = visit_ClassDef = _visit_scope

    def visit_arg(self, node: ast.arg) -> ast.arg:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if self._in_class:  # It may declare a dataclass's field.
            node.annotation = ast.Constant(ast.unparse(node.annotation))
            return self.generic_visit(node)
        if node.value is None:
            return ast.Pass()
        return self.generic_visit(ast.Assign([node.target], node.value, lineno=node.lineno))

    def visit_Global(self, node: ast.Global) -> ast.AST:
        raise CaptureError(
            f"{self._where} assigns the global {node.names[0]}. Make it an attribute."
        )

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        home = "." * node.level + (node.module or "")
        node.module, node.level = importlib.util.resolve_name(home, self._scope["__package__"]), 0
        return self._visit_import(node, node.module)

    def visit_Import(self, node: ast.Import) -> ast.AST:
        return self._visit_import(node, node.names[0].name)

    def _visit_import(self, node: ast.Import | ast.ImportFrom, home: str) -> ast.AST:
        """What a function imports from the user's own code is treated as its global."""
        package = sys.modules.get(home.partition(".")[0])
        if package is None or origin_of(package) != "user":
            return node
        exec(ast.unparse(node), self._scope)
        return ast.Pass()

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if not self._is_global(node):
            return node
        return self._reference(node.id, self._scope[node.id], self._scope["__name__"])

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        home = self._user_module(node.value)
        if home and hasattr(home, node.attr) and not self._user_module(node):
            return self._reference(node.attr, getattr(home, node.attr), home.__name__)
        return self.generic_visit(node)

    def _visit_lookup(self, node: ast.Call | ast.Subscript) -> ast.AST:
        """A library's `REGISTRY[self.config.kind]` becomes the function that it finds."""
        registry = (
            node.value if isinstance(node, ast.Subscript) else getattr(node.func, "value", node)
        )
        if self._is_global(registry) and isinstance(
            table := self._scope[ast.unparse(registry)], Mapping
        ):
            found = set()
            with suppress(Exception):
                scopes = [{**self._scope, "self": each} for each in self._instances]
                names = {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
                if origin_of(table) == "library" and not names & (self._locals - {"self"}):
                    found = {eval(ast.unparse(node), scope) for scope in scopes}
            if len(found) == 1 and isinstance(function := found.pop(), FunctionType):
                return self._reference(function.__name__, function, function.__module__)
        return self.generic_visit(node)

    visit_Call = visit_Subscript = _visit_lookup

    def _reference(self, name: str, value: object, home: str) -> ast.expr:
        place = self._into.refer(name, value, home)
        if isinstance(place, str):
            return _expression(place)
        if not self._imports:
            raise CaptureError(f"{self._where} cannot be moved: make it a def, not a lambda.")
        self._imports[-1].append(place)
        return ast.Name(name)

    def _is_global(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id not in self._locals and node.id in self._scope

    def _user_module(self, node: ast.AST) -> ModuleType | None:
        if isinstance(node, ast.Attribute):
            value = getattr(self._user_module(node.value), node.attr, None)
        else:
            value = self._scope[ast.unparse(node)] if self._is_global(node) else None
        return value if isinstance(value, ModuleType) and origin_of(value) == "user" else None


def _bound(scope: ast.AST) -> set[str]:
    names: set[str] = set()
    for node in ast.iter_child_nodes(scope):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                # A class's methods do not see each other's names.
                names |= set() if isinstance(scope, ast.ClassDef) else {name}
                continue
            case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()):
                names.add(name)
            case ast.ExceptHandler(name=str(name)):
                names.add(name)
        names |= set() if isinstance(node, ast.Lambda) else _bound(node)
    return names


def _matters(decorator: ast.expr, scope: dict[str, Any]) -> bool:
    """A library's decorators document, deprecate or swap in kernels. The final check is the net."""
    try:
        value = eval(ast.unparse(getattr(decorator, "func", decorator)), scope)
    except (NameError, AttributeError):
        return True
    is_descriptor = isinstance(value, type) and hasattr(value, "__get__")
    return not (is_descriptor or value is torch.compile or origin_of(value) == "library")


def _find(function: FunctionType) -> Function:
    code = function.__code__
    source = "".join(linecache.getlines(code.co_filename, function.__globals__))
    nodes = _functions(source).get((code.co_name, code.co_firstlineno), [])
    # Of the lambdas on one line, the innermost around its instructions.
    columns = [start for _, _, start, end in code.co_positions() if end]
    if len(nodes) > 1:
        nodes = [n for n in nodes if n.col_offset <= max(filter(None, columns), default=0)]
    if not nodes:
        raise _no_source(function)
    return copy.deepcopy(max(nodes, key=lambda node: node.col_offset))


@lru_cache(maxsize=64)
def _functions(source: str) -> dict[tuple[str, int], list[Function]]:
    found: dict[tuple[str, int], list[Function]] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, Function):
            line = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
            found.setdefault((getattr(node, "name", "<lambda>"), line), []).append(node)
    return found


def _no_source(thing: Callable[..., object]) -> CaptureError:
    return CaptureError(
        f"The source of {thing.__qualname__} cannot be found. Define it in a file, "
        "and do not edit that between importing it and capturing."
    )


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body
