"""Tells when two files are the same code but for comments and layout."""

import ast
import hashlib
import re

from agent.syntax import parse

C_TOKEN = re.compile(
    r"""(?P<comment> //[^\n]* | /\*.*?\*/ )
    | R"(?P<mark>\w*)\(.*?\)(?P=mark)" | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    | (?<=define\ )\w+\(    # A space before this bracket would make it another macro.
    | [\w.]+ | <<<|>>> | <<=|>>= | \+\+|--|->|::|&&|\|\||<<|>>|\#\# | [-+*/%&|^<>=!]=
    | \n | \S""",
    re.VERBOSE | re.DOTALL,
)


def fingerprint(code: str) -> str:
    try:
        essence = ast.dump(_Essence().visit(parse(code)))
    except (SyntaxError, RecursionError):
        essence = code
    return hashlib.sha256(essence.encode(errors="replace")).hexdigest()


class _Essence(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        is_docstring = isinstance(node.value, ast.Constant)
        return None if is_docstring else self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, str) and ";" in node.value and "(" in node.value:
            return ast.Constant(" ".join(_c_tokens(node.value)))
        return node


def _c_tokens(source: str) -> list[str]:
    """A line break is a token only where it ends a preprocessor directive."""
    tokens = []
    in_directive = False
    for found in C_TOKEN.finditer(source.replace("\\\n", "")):
        token = found[0]
        if not found["comment"] and (token != "\n" or in_directive):
            tokens.append(token)
            in_directive = token != "\n" and (in_directive or token == "#")
    return tokens
