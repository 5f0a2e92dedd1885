"""Terminal output in which no text is ever read as markup or as an escape code."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console, JustifyMethod, RenderableType
from rich.table import Table
from rich.text import Text

from agent.text import printable

PIPED_WIDTH = 10_000
"""A program that reads our output wants its lines whole."""


def console(*, stderr: bool = False) -> Console:
    on_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if on_terminal else PIPED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def heading(text: str) -> Text:
    return plain(f"\n{text}", "bold")


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """A column whose name starts with `<` or `>` is set to that side, and never wraps.

    None is an empty cell.
    """
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in columns:
        if name.startswith(("<", ">")):
            side: JustifyMethod = "left" if name[0] == "<" else "right"
            grid.add_column(plain(name[1:]), justify=side, no_wrap=True)
        else:
            grid.add_column(plain(name), overflow="fold")
    for row in rows:
        grid.add_row(*map(_cell, row))
    return grid


def print_out(*parts: RenderableType) -> None:
    """Each on its own line. A string is never wrapped, so that a path can be copied."""
    out = console()
    for part in parts:
        line = plain(part) if isinstance(part, str) else part
        out.print(line, soft_wrap=isinstance(line, Text))


def print_err(line: str) -> None:
    print(printable(line), file=sys.stderr)


def _cell(value: object) -> Text:
    return value if isinstance(value, Text) else plain("" if value is None else str(value))
