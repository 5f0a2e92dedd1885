"""Which names torch's real headers bring into a file, read from the preprocessor's output.

The fast build does not read those headers. The survey tells it what they would have added: a
system header to include in their place, a name that would have clashed, or, for a name that the
compiler cannot find, that they would not have helped.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sandbox.build.fast.code import WORD, GlobalNames, blank_literals
from sandbox.record import Record

# Real headers that cost little, and that work beside the thin ones.
LIGHT = re.compile(
    r"(c10|torch/headeronly)/macros/.*|(ATen/Config|torch/headeronly/version)\.h"
    r"|c10/util/(Half|BFloat16|BFloat16-math|irange)\.h|ATen/(Parallel|core/TensorAccessor)\.h"
)

# The thin headers have these namespaces too.
_NAMESPACES = {"at", "c10", "caffe2", "torch"}
_C_HEADER = re.compile(r"(sys/)?\w+\.h")
_MARKER = re.compile(r'^# \d+ "(.*)"(?: ([12]))?.*\n', re.MULTILINE)
_DIRECTIVE = re.compile(r'^#(\w+) *[<"]?([^\s>"(]*).*', re.MULTILINE)


class Layer(Record):
    """What one header adds to those before it."""

    header: str
    includes: set[str] = set()
    """Every header that it asks for, at any depth."""
    words: set[str] = set()
    names: dict[str, str | None] = {}
    """Those at global scope, each with a cheap header that has it; None if torch alone does."""
    macros: dict[str, str | None] = {}


class Survey(Record):
    layers: tuple[Layer, ...]


def probe(headers: Sequence[str]) -> str:
    """The file to preprocess, with `-dD -dI`."""
    return "".join(f"#include <{header}>\n" for header in ("fuseloop/base.h", *headers))


def read_survey(preprocessed: str, headers: Sequence[str], torch: Path) -> Survey:
    layers = {header: Layer(header=header) for header in ("", *headers)}
    layer, scope = layers[""], GlobalNames()
    known = set(_NAMESPACES)
    macros: dict[str, Layer] = {}
    for stack, text in _pieces(preprocessed):
        if stack and stack[0][0] in layers:
            layer = layers[stack[0][0]]
        owner = _cheapest(stack, torch)
        for directive, name in _DIRECTIVE.findall(text):
            if directive == "include" and stack:
                layer.includes.add(name)
            elif directive == "define" and name not in macros:
                macros[name] = layer
                layer.macros[name] = owner
            elif directive == "undef" and name in macros:
                del macros.pop(name).macros[name]
        bare = blank_literals(_DIRECTIVE.sub("", text))
        layer.words.update(WORD.findall(bare))
        fresh = scope.read(bare) - known
        known |= fresh
        layer.names.update(dict.fromkeys(fresh, owner))
    return Survey(layers=tuple(layers[header] for header in headers))


def _pieces(preprocessed: str) -> Iterator[tuple[list[tuple[str, str]], str]]:
    """The text between one change of file and the next, with the headers that it is inside.

    Each of those is given as it was asked for, and by its path.
    """
    parts = _MARKER.split(preprocessed)
    stack: list[tuple[str, str]] = []
    pending = [parts[0]]
    for path, change, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        if change:
            piece = "".join(pending)
            yield stack, piece
            asked = _DIRECTIVE.match(piece, max(piece.rfind("#include"), 0))
            stack = [*stack, (asked[2] if asked else path, path)] if change == "1" else stack[:-1]
            pending = []
        pending.append(text)
    yield stack, "".join(pending)


def _cheapest(stack: list[tuple[str, str]], torch: Path) -> str | None:
    """A C header if there is one, since a C++ header that includes it costs far more."""
    outside = [name for name, path in stack if not path.startswith(f"{torch}/")]
    if "cuda_fp16.h" in outside:
        return "cuda_fp16.h"  # not the larger cuda_bf16.h, through which torch first reaches it
    c_headers = filter(_C_HEADER.fullmatch, outside)
    light = [name for name, _ in stack if LIGHT.fullmatch(name)]
    return next(iter((*c_headers, *outside, *light)), None)
