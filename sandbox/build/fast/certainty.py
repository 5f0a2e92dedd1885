"""Tells a candidate's own errors from the gaps in the thin headers. In doubt, it is a gap."""

import re
from itertools import takewhile

from sandbox.build.errors import parse_errors
from sandbox.build.fast.code import WORD, Code
from sandbox.build.fast.prelude import Prelude
from sandbox.build.fast.survey import Layer
from sandbox.build.records import CompilerError

# These come after the headers have done their part.
_FROM_LATER_TOOLS = re.compile(r"ptxas|.*(cannot find -l|multiple definition of)")
_UNDEFINED = re.compile(r"""identifier "(\w+)" is undefined|'(\w+)' was not declared in this""")
_NO_MEMBER = re.compile(
    r"""(?:namespace|class) "(?:at|c10|torch)\b[^"]*" has no member "(\w+)"$"""
    r"""|'(\w+)' is not a member of '(?:at|c10|torch)\b"""
    r"""|'(?:const )?class at::Tensor' has no member named '(\w+)'"""
)
_LIBRARY = re.compile(
    r"\b(?:at|c10|caffe2|torch|std|py|pybind11)\s*::|(?i:fuseloop)|\b(?:AT|TORCH|C10|PYBIND11)_"
    r'|"(?:at|c10|torch|std)"|\bthin-'
)
# Under some flags, torch's headers include those that declare these.
_BY_FLAGS = re.compile(r"_m|__m|_cvt|_MM|omp_|v\w+q_|\w+x\d+_t$")


def certain_errors(log: str, preludes: dict[str, Prelude]) -> list[CompilerError]:
    """The errors of one compiler run, up to the first that the stock build might not give."""
    return list(takewhile(lambda error: _is_certain(error, preludes), parse_errors(log)))


def _is_certain(error: CompilerError, preludes: dict[str, Prelude]) -> bool:
    if error.file is None or error.line is None:
        return bool(_FROM_LATER_TOOLS.match(error.message))
    prelude = preludes.get(error.file)
    if prelude is None or not error.context.startswith(error.file):
        return False
    if error.message.endswith("No such file or directory"):
        return True
    code, layers = prelude.code, prelude.reachable
    if layers is None or code.find(r"\bnamespace\s+std\b"):
        return False
    if found := _NO_MEMBER.match(error.message):
        return not _is_word(found[found.lastindex or 0], layers)
    if found := _UNDEFINED.match(error.message):
        return _is_unknown(found[found.lastindex or 0], code, error.line, layers)
    return _is_apart_from_torch(error, code.statement(error.line), layers)


def _is_unknown(name: str, code: Code, line: int, layers: list[Layer]) -> bool:
    if _BY_FLAGS.match(name) or any(name in it.names or name in it.macros for it in layers):
        return False
    # A function in one of torch's namespaces is also found through the types of its arguments.
    called = code.find(rf"\b{name}\s*[(<]")
    on_plain_types = code.in_device_function(line) and not code.find(r"Half|BFloat16|AT_DISPATCH")
    return not called or on_plain_types or not _is_word(name, layers)


def _is_apart_from_torch(error: CompilerError, statement: str, layers: list[Layer]) -> bool:
    """Neither the message nor the statement has to do with anything that the thin headers lack."""
    said = "\n".join(line for line in error.context.splitlines() if not _is_quoted_source(line))
    written = re.sub(r"\b(?:at|torch)::Tensor\b(?!\s*::)", "", statement)
    if _LIBRARY.search(said) or _LIBRARY.search(written):
        return False
    words = set(WORD.findall(written))
    return not any(
        words & layer.macros.keys() or any(layer.names.get(word, "") is None for word in words)
        for layer in layers
    )


def _is_quoted_source(line: str) -> bool:
    """Or g++'s naming of the function that the error is in."""
    return bool(re.match(r"\s*\d* \||\S+: In (?:lambda )?function", line))


def _is_word(name: str, layers: list[Layer]) -> bool:
    return any(name in layer.words for layer in layers)
