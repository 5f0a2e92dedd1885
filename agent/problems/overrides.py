"""`--set NAME=VALUE`, applied to the source so that the model reads the sizes it is judged at."""

import ast
from collections.abc import Mapping

from agent import syntax
from sandbox.errors import ProblemError


def constants(source: str) -> list[str]:
    """The names that can be set, in the file's order."""
    assignments = map(syntax.assigned_names, syntax.statements(syntax.parse(source)))
    return list(dict.fromkeys(name for names in assignments for name in names))


def as_literals(overrides: Mapping[str, str]) -> dict[str, str]:
    """Each value as one line of Python that holds nothing but a literal."""
    return {name: _literal(name, text) for name, text in overrides.items()}


def apply(source: str, literals: Mapping[str, str]) -> str:
    """Rewrites every module-level assignment to these names. The rest stays as it was typed."""
    for name, literal in literals.items():
        data = source.encode()
        # Last first, so that the positions of the others still hold.
        for statement in reversed(list(syntax.statements(syntax.parse(source)))):
            if name in syntax.assigned_names(statement):
                data = _rewrite(data, statement, name, literal)
        source = data.decode()
    return source


def _literal(name: str, text: str) -> str:
    try:
        match syntax.parse(text.strip()).body:
            case [ast.Expr(value=value)]:
                ast.literal_eval(value)
                return ast.unparse(value)
    except (SyntaxError, ValueError, TypeError):
        pass
    raise ProblemError(
        f"--set {name}={text}: the value must be a Python literal, "
        "such as 8, 0.5, True, (3, 3) or 'same' with its quotes."
    )


def _rewrite(data: bytes, statement: ast.stmt, name: str, literal: str) -> bytes:
    if value := _own_value(statement, name):
        start, end = _span(data, value)
        return data[:start] + literal.encode() + data[end:]
    start, end = _span(data, statement)
    assignment = f"{name} = {literal}"
    match statement:
        case ast.AugAssign():
            text = assignment
        case ast.Assign(targets=targets, value=shared):
            # `height = width = 128` becomes `width = 128; height = 8`.
            others = [target for target in targets if not _is_name(target, name)]
            text = " = ".join(map(ast.unparse, [*others, shared])) + f"; {assignment}"
        case _:
            text = f"{data[start:end].decode()}; {assignment}"
    return data[:start] + text.encode() + data[end:]


def _own_value(statement: ast.stmt, name: str) -> ast.expr | None:
    """The expression that gives `name`, and no other name, its value."""
    match statement:
        case ast.Assign(targets=[target], value=value):
            return _paired(target, value, name)
        case ast.AnnAssign(value=annotated):
            return annotated
    return None


def _paired(target: ast.expr, value: ast.expr, name: str) -> ast.expr | None:
    if _is_name(target, name):
        return value
    if not isinstance(target, ast.Tuple | ast.List) or not isinstance(value, ast.Tuple | ast.List):
        return None
    if any(isinstance(node, ast.Starred) for node in [*target.elts, *value.elts]):
        return None
    pairs = zip(target.elts, value.elts, strict=False)
    return next(filter(None, (_paired(left, right, name) for left, right in pairs)), None)


def _is_name(node: ast.expr, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def _span(data: bytes, node: ast.expr | ast.stmt) -> tuple[int, int]:
    """In bytes, which is how the parser counts columns."""
    assert node.end_lineno is not None and node.end_col_offset is not None
    lengths = [len(line) for line in data.splitlines(keepends=True)]
    return (
        sum(lengths[: node.lineno - 1]) + node.col_offset,
        sum(lengths[: node.end_lineno - 1]) + node.end_col_offset,
    )
