"""Python expressions as text, laid out for reading."""

import math
import textwrap
from collections.abc import Iterable

_WIDTH = 80


def listed(opening: str, items: Iterable[str], closing: str = ")") -> str:
    items = list(items)
    line = f"{opening}{', '.join(items)}{closing}"
    if not items or (len(line) <= _WIDTH and "\n" not in line):
        return line
    if all(len(item) < 25 and "\n" not in item for item in items):
        words = " ".join(item.replace(" ", "\0") + "," for item in items)
        body = textwrap.fill(words, _WIDTH, break_on_hyphens=False).replace("\0", " ")
    else:
        body = "\n".join(f"{item}," for item in items)
    return f"{opening}\n{textwrap.indent(body, '    ')}\n{closing}"


def literal(value: object) -> str:
    is_infinite = isinstance(value, float) and not math.isfinite(value)
    return f'float("{value}")' if is_infinite else repr(value)


def bracketed(kind: type, items: list[str]) -> str:
    if kind is tuple and len(items) == 1:
        return f"({items[0]},)"
    brackets = {"tuple": "()", "list": "[]", "dict": "{}"}[kind.__name__]
    return listed(brackets[0], items, brackets[1])
