"""A rough reading of C++ text: enough to tell which names it uses and which it declares."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

WORD = re.compile(r"\b[A-Za-z_]\w*")

_COMMENT_OR_LITERAL = re.compile(
    r"""//.*|/\*(?s:.*?)(?:\*/|\Z)|"(?:\\.|[^"\\\n])*+"?|(?<!\d)'(?:\\.|[^'\\\n])*+'?"""
)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\n)*.*", re.MULTILINE)
_INCLUDE = re.compile(r"""^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]""", re.MULTILINE)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", re.MULTILINE)
_BRACE = re.compile(r"([{}])")
# Blocks whose names belong to the scope around them.
_TRANSPARENT = re.compile(r"(?:\bextern|\bnamespace|\benum(?!\s+(?:class|struct)\b)[\w\s:]*)\s*$")
_NOT_DECLARED = re.compile(r"\btemplate\s*<[^>]{0,999}+>|(?:\b\w++)?::\s*+~?\w+")
_TYPE_PARAMETER = re.compile(r"\b(?:typename|class)[\s.]+(\w+)\s*[,>=]")
_KEYWORDS = re.compile(
    r"\b(?:alignas|auto|class|const(?:expr|eval|init)|decltype|explicit|final|namespace|noexcept"
    r"|nullptr|private|public|requires|sizeof|static_assert|thread_local|true|false|typename|using)\b"
)
_POINTER_TO_FUNCTION = re.compile(r"\(\s*+\*?\s*+(\w+)\s*\)(?=\s*\()")
_PARENTHESES = re.compile(r"\([^()]*\)")


@dataclass(frozen=True)
class Code:
    text: str

    @cached_property
    def bare(self) -> str:
        """With comments and literals blanked, and everything else in its place."""
        return blank_literals(self.text)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(WORD.findall(self.bare))

    @cached_property
    def free_words(self) -> frozenset[str]:
        """Those that are neither members nor qualified by a namespace."""
        return frozenset(WORD.findall(re.sub(r"(?:\.|->|(?<=\w)::)\s*\w+", " ", self._no_includes)))

    @cached_property
    def declared(self) -> frozenset[str]:
        """At least the names that it declares at global scope."""
        return frozenset(GlobalNames().read(_DIRECTIVE.sub("", self.bare)))

    @cached_property
    def includes(self) -> tuple[tuple[int, str], ...]:
        """Each header, after its offset."""
        found = _INCLUDE.finditer(self.text)
        return tuple((it.start(), it[1]) for it in found if "#" in self.bare[it.start() : it.end()])

    @cached_property
    def defines(self) -> tuple[tuple[int, str], ...]:
        """Each macro, after its offset."""
        return tuple((match.start(), match[1]) for match in _DEFINE.finditer(self.bare))

    def find(self, pattern: str) -> set[str]:
        return set(re.findall(pattern, self._no_includes))

    def statement(self, line: int) -> str:
        """The line, with the lines before it of a statement that runs into it."""
        lines = self.bare.split("\n")
        before = _DIRECTIVE.sub("", "\n".join(lines[: line - 1]))
        return "\n".join((re.split(r"[;{}]", before)[-1], *lines[line - 1 : line]))

    def in_device_function(self, line: int) -> bool:
        return any(first <= line <= last for first, last in self._device_functions())

    def _device_functions(self) -> Iterator[tuple[int, int]]:
        depth, line, first = 0, 1, None
        for token in re.findall(r"\b__(?:global|device)__\b|[{};\n]", self.bare):
            line += token == "\n"
            if token.startswith("__"):
                first = first or line
            elif first is not None and token != "\n":
                depth += {"{": 1, "}": -1, ";": 0}[token]
                if depth <= 0:
                    yield first, line
                    depth, first = 0, None

    @cached_property
    def _no_includes(self) -> str:
        return _INCLUDE.sub("", self.bare)


class GlobalNames:
    """Reads a file piece by piece, and gives the words that stand at global scope."""

    def __init__(self) -> None:
        self._blocks: list[bool] = []
        self._hidden = 0
        self._last = ""

    def read(self, bare: str) -> set[str]:
        visible = []
        for piece in _BRACE.split(bare):
            if piece == "{":
                hides = bool(self._hidden) or not _TRANSPARENT.search(self._last.rstrip()[-200:])
                self._blocks.append(hides)
                self._hidden += hides
                self._last = ""
            elif piece == "}":
                self._hidden -= bool(self._blocks and self._blocks.pop())
            elif not self._hidden and piece.strip():
                visible.append(piece)
                self._last = piece
        text = _KEYWORDS.sub(" ", _NOT_DECLARED.sub(" ", whole := " ".join(visible)))
        text = _POINTER_TO_FUNCTION.sub(r" \1 ", text)
        for _ in range(4):
            text = _PARENTHESES.sub(" ", text)
        return set(WORD.findall(text)).difference(_TYPE_PARAMETER.findall(whole))


def blank_literals(text: str) -> str:
    def blank(match: re.Match[str]) -> str:
        found = match[0]
        return re.sub(r".", " ", found) if "\n" in found else " " * len(found)

    return _COMMENT_OR_LITERAL.sub(blank, text)
