"""The part of a problem's source that a draft carries along: its `Model`, and what that needs."""

import ast
import symtable

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


def model_source(source: str) -> str:
    lines = source.replace("\r\n", "\n").split("\n")
    statements = [s for s in ast.parse(source).body if not _is_incidental(s)]
    needed, kept = {"Model"}, list[ast.stmt]()
    while more := [s for s in statements if s not in kept and _is_needed(s, needed)]:
        kept += more
        for statement in more:
            needed |= _globals_read(symtable.symtable(ast.unparse(statement), "problem", "exec"))
    text, end = "", 0
    for statement in sorted(kept, key=lambda s: s.lineno):
        decorators = getattr(statement, "decorator_list", [])
        start = max(min(s.lineno for s in [statement, *decorators]) - 1, end)
        blank = 2 if isinstance(statement, _DEFINITIONS) else min(start - end, 1)
        end = statement.end_lineno or statement.lineno
        text += "\n" * blank + "".join(f"{line}\n" for line in lines[start:end])
    return text.strip()


def _globals_read(scope: symtable.SymbolTable) -> set[str]:
    # A class's body may read a global and assign the same name.
    symbols = (s for s in scope.get_symbols() if s.is_global() or scope.get_type() == "class")
    own = {symbol.get_name() for symbol in symbols if symbol.is_referenced()}
    return own.union(*map(_globals_read, scope.get_children()))


def _is_incidental(statement: ast.stmt) -> bool:
    """A docstring, a `print`, or the block that runs the file as a script."""
    if isinstance(statement, ast.If):
        return "__name__" in ast.unparse(statement.test)
    return isinstance(statement, ast.Expr) and (
        isinstance(statement.value, ast.Constant) or ast.unparse(statement).startswith("print(")
    )


def _is_needed(statement: ast.stmt, needed: set[str]) -> bool:
    if isinstance(statement, _DEFINITIONS):
        return statement.name in needed
    if not isinstance(statement, ast.Assign):
        return True
    targets = (node for target in statement.targets for node in ast.walk(target))
    return any(isinstance(node, ast.Name) and node.id in needed for node in targets)
