"""The stretches of Python in a reply, with fences or without.

Models drop and repeat fences, so opening and closing ones are not paired up. The text is cut at
each, and every piece is taken for what it looks like.
"""

import ast
import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from agent import syntax

_FENCE = re.compile(
    r"^[ \t]*(?:`{3,}+|~{3,}+)[ \t]*+(?P<label>[^\s`]*+)(?:[ \t]+(?=import |from )|[^\n`]*+$\n?)"
    r"|(?<!`)`{3,}(?P<trailing>[\w+]*)[ \t]*$\n?",
    re.MULTILINE,
)
_CODE_START = re.compile(
    r"\s*(import [\w., ]+(#.*)?$|from [\w.]+ import |class \w+ ?[(:]|def \w+\(|@\w|\w+ ?\+?= ?\S)"
)
_MARKUP = re.compile(r"\*\*|[-*>|] |---|[0-9]+[.)] |<\W?\w|`|[A-Z]\w*[.:!]\s*$")
_FIRST_WORDS = re.compile(r"([^\W\d][\w']*)[,:]? +([\w`*]+)(?![\w`*]| ?[=,])")
_STRING_START = re.compile(r"""#.*|\"\"\"|'''|"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?""")
_MOST_FENCES = 2000
_MOST_FENCES_IN_STRINGS = 12


@dataclass(frozen=True)
class Block:
    text: str
    open_ended: bool
    """The reply ends inside it."""
    fenced: bool = False
    """It was marked as Python, so it is code even if it does not parse."""

    @cached_property
    def parsed(self) -> ast.Module | SyntaxError:
        try:
            return syntax.parse(self.text)
        except SyntaxError as error:
            return error

    @property
    def valid(self) -> bool:
        return isinstance(self.parsed, ast.Module)


@dataclass(frozen=True)
class _Piece:
    start: int
    end: int
    label: str
    """Of the fence before it."""
    next_label: str | None
    """None at the end of the reply."""


def find_blocks(text: str) -> Iterator[Block]:
    pieces = _cut_at_fences(text)
    index = 0
    while index < len(pieces):
        piece, count = _rejoined(text, pieces[index : index + _MOST_FENCES_IN_STRINGS + 1])
        index += count
        block = _block(text, piece)
        if block.text and (block.valid or block.fenced):
            yield block
        else:
            yield from _among_prose(text[piece.start : piece.end], block.open_ended)


def _cut_at_fences(text: str) -> list[_Piece]:
    pieces = []
    start, label = 0, ""
    for fence in islice(_FENCE.finditer(text), _MOST_FENCES):
        next_label = (fence["label"] or fence["trailing"] or "").lower()
        pieces.append(_Piece(start, fence.start(), label, next_label))
        start, label = fence.end(), next_label
    return [*pieces, _Piece(start, len(text), label, None)]


def _rejoined(text: str, pieces: list[_Piece]) -> tuple[_Piece, int]:
    """The first piece, with as many more as were cut from it at fences inside its strings."""
    first = pieces[0]
    for count, last in enumerate(pieces, 1):
        joined = replace(first, end=last.end, next_label=last.next_label)
        parsed = _block(text, joined).parsed
        in_string = isinstance(parsed, SyntaxError) and "unterminated triple" in parsed.msg
        in_comment = "#" in text[last.start : last.end].rpartition("\n")[2]
        if not (in_string or in_comment):
            return (joined, count) if isinstance(parsed, ast.Module) else (first, 1)
    return first, 1


def _block(text: str, piece: _Piece) -> Block:
    return Block(
        _dedent(text[piece.start : piece.end].split("\n")),
        open_ended=piece.next_label is None,
        fenced=piece.label.startswith("py") and piece.next_label == "",
    )


def _dedent(lines: list[str]) -> str:
    """By the first line's margin: lines inside a string may have less."""
    margin = _margin(next((line for line in lines if line.strip()), ""))
    text = "\n".join(line.removeprefix(margin) for line in lines).lstrip("\n").rstrip()
    return text + "\n" if text else ""


def _margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _among_prose(text: str, open_ended: bool) -> Iterator[Block]:
    code: list[str] = []
    quote = ""
    for line in text.split("\n"):
        if code and not quote and _ends_code(line, _margin(code[0])):
            yield Block(_dedent(code), open_ended=False)
            code = []
        if code or _CODE_START.match(line):
            code.append(line)
            quote = _open_quote(line, quote)
    if code:
        yield Block(_dedent(code), open_ended)


def _ends_code(line: str, margin: str) -> bool:
    own = len(_margin(line))
    if own > len(margin) or not line.strip():
        return False
    if own < len(margin) or _MARKUP.match(line, own):
        return True
    words = _FIRST_WORDS.match(line, own)
    return bool(words and not keyword.iskeyword(words[1]) and words[1] not in keyword.softkwlist)


def _open_quote(line: str, quote: str) -> str:
    """The triple quote that is open after this line, given the one that was open before it."""
    position = 0
    while True:
        if quote:
            end = line.find(quote, position)
            if end < 0:
                return quote
            position = end + len(quote)
        token = _STRING_START.search(line, position)
        if not token:
            return ""
        position = token.end()
        quote = token[0] if token[0] in ('"""', "'''") else ""
