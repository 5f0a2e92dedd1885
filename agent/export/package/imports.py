"""Points a source's imports into the package, and leaves the rest as it was typed."""

import ast
import sys
from collections.abc import Collection, Iterable, Iterator

from agent import syntax

BUILDER = "torch.utils.cpp_extension"


def redirected(source: str, package: str, companions: Collection[str]) -> str:
    """`load_inline` becomes the package's, and no companion shadows a module of the user's."""
    data = source.replace("\r\n", "\n").replace("\r", "\n").encode()
    starts = [0]
    for line in data.split(b"\n"):
        starts.append(starts[-1] + len(line) + 1)
    edits = [
        (starts[node.lineno - 1] + node.col_offset, starts[last - 1] + column, text)
        for node, text in _edits(syntax.parse(data.decode()), package, companions)
        if (last := node.end_lineno) and (column := node.end_col_offset)
    ]
    for start, end, text in sorted(edits, reverse=True):
        data = data[:start] + text.encode() + data[end:]
    return data.decode()


def outside_needs(sources: Iterable[str], companions: Collection[str]) -> list[str]:
    """The top-level modules that they import, other than torch and Python's own."""
    names: set[str] = set()
    for node in (each for source in sources for each in ast.walk(syntax.parse(source))):
        match node:
            case ast.Import(names=aliases):
                names.update(_top(alias.name) for alias in aliases)
            case ast.ImportFrom(module=str(module), level=0):
                names.add(_top(module))
    return sorted(names - {"torch", *sys.stdlib_module_names, *companions})


def _edits(
    tree: ast.Module, package: str, companions: Collection[str]
) -> Iterator[tuple[ast.stmt | ast.expr, str]]:
    home = f"{package}.companions"
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(attr="load_inline", ctx=ast.Load()):
                yield node, f'__import__("{package}.libraries").libraries.load_inline'
            case ast.ImportFrom(module=module, names=aliases, level=0) if module == BUILDER:
                yield node, "; ".join(_from_builder(alias, package) for alias in aliases)
            case ast.ImportFrom(module=str(module), level=0) if _top(module) in companions:
                yield node, f"from {home}.{module} import {', '.join(map(ast.unparse, node.names))}"
            case ast.Import(names=aliases) if any(_top(a.name) in companions for a in aliases):
                yield node, "; ".join(_import(alias, home, companions) for alias in aliases)


def _from_builder(alias: ast.alias, package: str) -> str:
    if alias.name == "*":
        return f"from {BUILDER} import *; from {package}.libraries import load_inline"
    module = f"{package}.libraries" if alias.name == "load_inline" else BUILDER
    return f"from {module} import {ast.unparse(alias)}"


def _import(alias: ast.alias, home: str, companions: Collection[str]) -> str:
    top = _top(alias.name)
    if top not in companions:
        return f"import {ast.unparse(alias)}"
    if alias.asname or alias.name == top:
        return f"import {home}.{alias.name} as {alias.asname or top}"
    return f"import {home}.{alias.name} as {top}; import {home}.{top} as {top}"


def _top(module: str) -> str:
    return module.partition(".")[0]
