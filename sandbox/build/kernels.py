"""Describes the compiled kernels, from their PTX and from what `ptxas -v` says of them."""

import re

from sandbox.build.records import CompiledKernel

_FUNCTION = re.compile(r"^(?:\.\w+ +)*\.(entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)", re.MULTILINE)
_COMMENT = re.compile(r"//.*")
_TENSOR_CORES = re.compile(r"\b(?:wmma\.mma|mma\.(?:sync|sp)|wgmma\.mma_async|tcgen05\.mma)")
_HALF_PRECISION = re.compile(r"\.(?:b?f16|e4m3|e5m2)(?:x2)?\b")
_LENGTH = re.compile(r"L?(\d+)")


def describe_kernels(ptx: str, log: str) -> tuple[CompiledKernel, ...]:
    parts = _FUNCTION.split(_COMMENT.sub("", ptx))
    bodies: dict[str, dict[str, str]] = {"entry": {}, "func": {}}
    for kind, symbol, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        bodies[kind][symbol] = bodies[kind].get(symbol, "") + body
    reports = re.split(r"Compiling entry function '([\w$]+)'", log)
    usage = dict(zip(reports[1::2], reports[2::2], strict=True))
    return tuple(
        _kernel(symbol, _with_callees(body, bodies["func"]), usage.get(symbol, ""))
        for symbol, body in bodies["entry"].items()
    )


def plain_name(symbol: str) -> str:
    """The innermost name in a mangled symbol: `scale` for `_ZN2ns5scaleIfEEvPT_`."""
    if not symbol.startswith("_Z"):
        return symbol
    nested = symbol.startswith("_ZN")
    name, at = symbol, 3 if nested else 2
    while length := _LENGTH.match(symbol, at):
        at = length.end() + int(length[1][:6])
        name = symbol[length.end() : at]
        if not nested:
            break
    return name


def _with_callees(body: str, functions: dict[str, str]) -> str:
    uncalled = dict(functions)
    while called := [symbol for symbol in uncalled if symbol in body]:
        body += "".join(uncalled.pop(symbol) for symbol in called)
    return body


def _kernel(symbol: str, code: str, usage: str) -> CompiledKernel:
    def number(pattern: str) -> int:
        found = re.search(pattern, usage)
        return int(found[1]) if found else 0

    return CompiledKernel(
        symbol=symbol,
        name=plain_name(symbol),
        registers=number(r"Used (\d{1,9}) registers"),
        spill_bytes=number(r"(\d{1,9}) bytes spill stores"),
        shared_bytes=number(r"(\d{1,9}) bytes smem"),
        tensor_cores=bool(_TENSOR_CORES.search(code)),
        half_precision=bool(_HALF_PRECISION.search(code)),
    )
