"""Reads Python that someone else wrote, without running it."""

import ast
import builtins
import symtable
import warnings
from collections.abc import Iterator

_FILENAME = "<foreign>"
_PREDEFINED = {*dir(builtins), "__file__"}


def parse(source: str) -> ast.Module:
    """Raises `SyntaxError` for whatever Python would refuse, and never prints a warning."""
    # A narrow, lasting filter, since `catch_warnings` is not safe among threads.
    warnings.filterwarnings("ignore", module=_FILENAME)
    try:
        symtable.symtable(source, _FILENAME, "exec")
        return ast.parse(source, _FILENAME)
    except (RecursionError, MemoryError):
        raise SyntaxError("too deeply nested") from None
    except ValueError as error:
        raise SyntaxError(str(error)) from None


def is_main_guard(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.If)
        and isinstance(node.test, ast.Compare)
        and isinstance(node.test.ops[0], ast.Eq)
        and any(isinstance(n, ast.Constant) and n.value == "__main__" for n in ast.walk(node.test))
    )


def statements(node: ast.AST, *, nested: bool = False) -> Iterator[ast.stmt]:
    """Those that an import runs, in order; with `nested`, those in functions and classes too."""
    for child in ast.iter_child_nodes(node):
        if is_main_guard(child) or isinstance(child, ast.expr):
            continue
        if isinstance(child, ast.stmt):
            yield child
        if nested or not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from statements(child, nested=nested)


def assigned_names(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.Assign(targets=targets):
            pass
        case ast.AugAssign(target=target) | ast.AnnAssign(target=target, value=ast.expr()):
            targets = [target]
        case _:
            return []
    return [
        node.id
        for target in targets
        for node in ast.walk(target)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]


def defined_names(tree: ast.Module) -> set[str]:
    """What importing the module defines. A star import adds `*`."""
    names: set[str] = set()
    for statement in statements(tree):
        match statement:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                names.add(name)
            case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
                names.update(alias.asname or alias.name.partition(".")[0] for alias in aliases)
            case _:
                names.update(assigned_names(statement))
    return names


def undefined_names(source: str) -> set[str]:
    """The globals that valid `source` needs from elsewhere."""
    module = symtable.symtable(source, _FILENAME, "exec")
    used: set[str] = set()
    bound: set[str] = set()
    tables = [module]
    while tables:
        table = tables.pop()
        tables.extend(table.get_children())
        for symbol in table.get_symbols():
            if table is module or symbol.is_global():
                is_bound = symbol.is_assigned() or symbol.is_imported()
                (bound if is_bound else used).add(symbol.get_name())
    return (used - bound - _PREDEFINED) | _only_extended(parse(source))


def _only_extended(tree: ast.Module) -> set[str]:
    """Names whose first assignment is like `+=`, which needs an earlier value."""
    first: dict[str, ast.stmt] = {}
    for statement in statements(tree):
        for name in assigned_names(statement):
            first.setdefault(name, statement)
    return {name for name, statement in first.items() if isinstance(statement, ast.AugAssign)}
