"""ATen's operators, cut out of the installed torch's generated headers one name at a time.

A source gets the real overloads and defaults of just the operators that it names. They call
`at::_ops::*::call` in libtorch, as they always do, so they go through the dispatcher.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from sandbox.record import Record

_STRUCT = re.compile(r"^struct TORCH_API (\w+) \{(?s:.*?)^  (static .* call\(.*\);)$", re.MULTILINE)
_FUNCTION = re.compile(r"^inline .*?(\w+)\(.*\) \{\n(?: .*\n){1,2}\}", re.MULTILINE)
_METHOD = re.compile(r"^inline (.*?)Tensor::(\w+)\((.*)\) const \{\n(.*_ops::.*)\n\}", re.MULTILINE)
_MEMBER = re.compile(r"^  (?! |/).*?\b(\w+)\(.*", re.MULTILINE)
_DEFAULT = re.compile(r"=(?:\{.*?\}|\w[\w:]*\(.*?\)|[^,)]*)")
_CALLED = re.compile(r"_ops::(\w+)::call")
# Types that the thin headers lack.
_FOREIGN = re.compile(r"c10::(List|SymBool)\b|at::(Storage|Stream|QScheme|Reduction)\b|std::array")
# The overloads of these that are not generated are in thin/fuseloop/tensor.h.
_MIRRORED = {"to", "item", "size", "stride", "var", "std"}


class Operators(Record):
    """Each table has all the overloads of a name, or none: a part could resolve differently."""

    calls: dict[str, str]
    functions: dict[str, str]
    factories: dict[str, str]
    """Those that `torch::` has a version of its own."""
    methods: dict[str, str]
    """As members of `Tensor`, with their bodies."""

    def members(self, names: Iterable[str]) -> str:
        return _pick(self.methods, names)

    def free_functions(self, names: set[str]) -> str:
        return (
            f"namespace at {{\n{_pick(self.functions, names)}\n}}\n"
            f"namespace torch {{\n{_pick(self.factories, names)}\n}}\n"
        )

    def entry_points(self, text: str) -> str:
        """Declares the functions in libtorch that `text` calls."""
        return f"namespace _ops {{\n{_pick(self.calls, _CALLED.findall(text))}\n}}\n"


def read_operators(torch: Path) -> Operators:
    include = torch / "include"
    calls: dict[str, str] = {}
    overloads = []
    for header in sorted((include / "ATen/ops").glob("*_ops.h")):
        for name, call in _STRUCT.findall(header.read_text()):
            calls[name] = _in_thin_terms(f"struct {name} {{ {call} }};")
        public = header.with_name(header.name.removesuffix("_ops.h") + ".h")
        overloads += _functions(public.read_text()) if public.exists() else []
    by_hand = re.findall(r"^inline .*?(\w+)\(", (include / "ATen/Functions.h").read_text(), re.M)
    functions = _by_name(overloads, without=set(by_hand))
    factories = (include / "torch/csrc/autograd/generated/variable_factories.h").read_text()
    found = _functions(factories)
    return Operators(
        calls=calls,
        functions=functions,
        factories=_by_name(found, without={name for name, _ in found} - functions.keys()),
        methods=_methods((include / "ATen/core/TensorBody.h").read_text()),
    )


def _functions(header: str) -> list[tuple[str, str]]:
    return [(match[1], match[0]) for match in _FUNCTION.finditer(header)]


def _methods(header: str) -> dict[str, str]:
    """Joins each declaration, which has the defaults, with its definition."""
    bodies = {
        f"{result}{name}({parameters}) const;": body
        for result, name, parameters, body in _METHOD.findall(header)
    }
    declarations = header.partition("class TORCH_API Tensor:")[2].partition("\n};")[0]
    generated, by_hand = [], set()
    for member in _MEMBER.finditer(declarations):
        name, line = member[1], member[0]
        body = bodies.get(_DEFAULT.sub("", line.strip()))
        if body is None:
            by_hand.add(name)
        else:
            generated.append((name, f"{line.removesuffix(';')} {{ {body} }}"))
    return _by_name(generated, without=by_hand - _MIRRORED)


def _by_name(overloads: list[tuple[str, str]], without: set[str]) -> dict[str, str]:
    texts: dict[str, str] = defaultdict(str)
    for name, text in overloads:
        texts[name] += f"{text}\n"
    return {
        name: _in_thin_terms(text)
        for name, text in texts.items()
        if name not in without and not _FOREIGN.search(text)
    }


def _in_thin_terms(text: str) -> str:
    text = text.replace("autograd::make_variable", "::fuseloop::make_variable")
    return text.replace("c10::string_view", "::std::string_view")


def _pick(table: dict[str, str], names: Iterable[str]) -> str:
    return "\n".join(table[name] for name in sorted(table.keys() & set(names)))
