"""The headers that stand in for torch's when one file is compiled, cut to what that file names."""

import re
from collections import ChainMap
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from sandbox.build.fast.code import Code
from sandbox.build.fast.declined import Declined
from sandbox.build.fast.flags import THIN
from sandbox.build.fast.operators import Operators
from sandbox.build.fast.survey import LIGHT, Layer, Survey

CUDA_STAND_INS = {
    "c10/cuda/CUDAException.h": "fuseloop/cuda_exception.h",
    "c10/cuda/CUDAStream.h": "fuseloop/cuda_stream.h",
    "c10/cuda/CUDAGuard.h": "fuseloop/cuda_guard.h",
    "ATen/cuda/CUDAContext.h": "fuseloop/cuda_context.h",
}
# The light headers ask for these, and find what they need of them in the thin ones.
_ALWAYS_EMPTY = ("c10/util/Exception.h", "c10/util/ArrayRef.h")

_ACCESSORS = r"[aA]ccessor|PtrTraits"
_HALVES = r"\b(?:Half|BFloat16|AT_DISPATCH_\w+_AND\w*)\b"
# The usual mentions of those types, for which their names are enough.
_HALVES_BY_NAME = re.compile(
    r"ScalarType::\w+|(?:\*\s*>\s*\(|\*\s*\))\s*\w+\.\w*data_ptr<\w+::\w+>\(\)(?!\s*[-+\[])"
)
# Real headers for a source that matches, if torch would have included them.
_ON_DEMAND = {
    "c10/util/Half.h": _HALVES,
    "c10/util/BFloat16.h": _HALVES,
    "c10/util/BFloat16-math.h": _HALVES,
    "c10/util/irange.h": r"\birange\b",
    "ATen/Parallel.h": r"\b(?:parallel_for|parallel_reduce|[gs]et_num_threads|get_thread_num)\b",
    "algorithm": r"\b(?:min|max)\s*(?:<[^<>]*>\s*)?\(\s*\{",
    "vector": r"\.\s*vec\s*\(",
}
_STANDARD = {
    "algorithm": "clamp sort stable_sort max_element min_element reverse find transform copy_n",
    "array": "array",
    "functional": "function multiplies plus",
    "iostream": "cout cerr endl",
    "memory": "unique_ptr make_unique shared_ptr make_shared",
    "numeric": "accumulate iota",
    "stdexcept": "runtime_error invalid_argument logic_error out_of_range",
    "string": "string to_string",
    "string_view": "string_view",
    "tuple": "tuple make_tuple tie get ignore",
    "vector": "vector",
}
# What base.h has of the standard library.
_IN_BASE = re.compile(
    r"min|max|swap|fill|fill_n|copy|pair|make_pair|move|forward|numeric_limits|initializer_list"
    r"|optional|nullopt|make_optional|u?int\w+_t|size_t|ptrdiff_t|mem(cpy|set|move)|printf"
    r"|malloc|free|aligned_alloc|is_same(_v)?|(conditional|enable_if)(_t)?|integral_constant"
    r"|(f?abs|exp2?|expm1|log(2|10|1p)?|sqrt|cbrt|pow|a?(sin|cos|tan)h?|erfc?|floor|ceil|l?round"
    r"|trunc|rint|nearbyint|fma|fmax|fmin|fmod|copysign|ldexp|frexp|isnan|isinf|isfinite)f?"
)
# Torch includes these too, but they do not compile everywhere that it does.
_NOT_STANDARD = re.compile(r".*[./].*|execution|source_location|coroutine|stdfloat")


@dataclass(frozen=True)
class Prelude:
    code: Code
    survey: Survey
    operators: Operators
    torch: Path

    def headers(self, flag_macros: set[str]) -> dict[str, str]:
        """Each header's text, by the name that hides torch's. Raises `Declined`."""
        self._check_names()
        self._check_macros(flag_macros)
        members = self.operators.members(self.code.find(r"(?:\.|->)\s*(\w+)\s*\("))
        functions = self.operators.free_functions(self._function_names())
        entry_points = self.operators.entry_points(members + functions)
        first = self.code.includes[0][1]
        return {
            **dict.fromkeys(_ALWAYS_EMPTY, ""),
            **{name: self._stand_in(name) for name in self.torch_includes},
            "entry_points.inc": entry_points,
            "methods.inc": members,
            first: self._opening(entry_points) + functions,
        }

    @cached_property
    def torch_includes(self) -> list[str]:
        """The headers of torch's that it includes, but for those that are read as they are."""
        return [name for _, name in self.code.includes if self._is_heavy(name)]

    @cached_property
    def included(self) -> list[Layer]:
        """The layers that it is sure to have under the stock build."""
        return [layer for layer in self.survey.layers if layer.header in self._layer_headers]

    @cached_property
    def reachable(self) -> list[Layer] | None:
        """The layers that it may have; None if it includes something that was not surveyed."""
        asked = {name for _, name in self.code.includes if self._is_torch(name)}
        layers = []
        for layer in self.survey.layers:
            if asked:
                layers.append(layer)
                asked -= {layer.header, *layer.includes}
        return None if asked else layers

    @cached_property
    def _layer_headers(self) -> set[str]:
        return {name.replace("torch/torch.h", "torch/extension.h") for name in self.torch_includes}

    def _opening(self, entry_points: str) -> str:
        """Stands for the header on the first line, which `load_inline` put there."""
        words = self.code.words
        text = _HALVES_BY_NAME.sub("", self.code.bare)
        light = [name for name, pattern in _ON_DEMAND.items() if re.search(pattern, text)]
        accessors = self.code.find(_ACCESSORS)
        binds = "PYBIND11_MODULE" in words and "torch/extension.h" in self._layer_headers
        headers = [
            "fuseloop/base.h",
            *filter(self._comes_with_torch, self._standard_headers(entry_points)),
            "fuseloop/tensor.h",
            *filter(self._comes_with_torch, light),
            *self._borrowed_headers(),
            "fuseloop/dispatch.h",
            *(["fuseloop/binding.h"] if binds else []),
            *(["fuseloop/openmp.h"] if self._comes_with_torch("ATen/Parallel.h") else []),
        ]
        lines = ["#pragma once", *(["#define FUSELOOP_ACCESSORS"] if accessors else [])]
        return "\n".join((*lines, *(f"#include <{name}>" for name in headers), ""))

    def _standard_headers(self, entry_points: str) -> list[str]:
        names = self.code.find(r"\bstd\s*::\s*(\w+)") | set(re.findall(r"std::(\w+)", entry_points))
        if re.search(r'"(cuda|cpu)(:\d+)?"', self.code.text):
            names.add("string")
        if self.code.find(r"\bnamespace\s+std\b"):
            names.add("*")
        headers = [name for name, known in _STANDARD.items() if names & set(known.split())]
        unknown = names.difference(*(known.split() for known in _STANDARD.values()))
        if all(_IN_BASE.fullmatch(name) for name in unknown):
            return headers
        everything = {name for layer in self.included for name in layer.includes}
        return sorted(name for name in everything if not _NOT_STANDARD.fullmatch(name))

    def _borrowed_headers(self) -> list[str]:
        """Those with a name that the source takes for granted, or that it would clash with."""
        tables = [table for layer in self.included for table in (layer.names, layer.macros)]
        # With <cuda/pipeline>, it has the namespace `cuda` already.
        words = self.code.free_words - {name.partition("/")[0] for _, name in self.code.includes}
        found = {table.get(word) for table in tables for word in words}
        return sorted(filter(None, found))

    def _function_names(self) -> set[str]:
        qualified = self.code.find(r"\b(?:at|torch)\s*::\s*(\w+)")
        # An operator of the same name is found through the arguments, and may be the better match.
        rivals = self.code.find(r"\b(\w+)\s*\([^()]*?\bTensor\b")
        return qualified | rivals

    def _stand_in(self, name: str) -> str:
        if name in CUDA_STAND_INS:
            return f"#include <{CUDA_STAND_INS[name]}>\n"
        if name != "torch/torch.h" and not self._comes_with_torch(name):
            raise Declined(f"it includes {name}")
        return ""

    def _check_names(self) -> None:
        if self.code.find(r"\bnamespace\s+(?:\w+\s*=\s*)?(?:::)?(?:at|c10|torch|pybind11)\b"):
            raise Declined("it opens one of torch's namespaces")
        for layer in self.reachable or self.survey.layers:
            for name in self.code.declared & layer.names.keys():
                if layer.names[name] is None:
                    raise Declined(f"torch's headers declare {name} too")
        bound = re.findall(r'\.def\(\s*"(\w+)"', self.code.text)
        if len(bound) != len(set(bound)):
            raise Declined("it binds overloads")

    def _check_macros(self, flag_macros: set[str]) -> None:
        layers = self.reachable or self.survey.layers
        real = ChainMap(*(layer.macros for layer in layers))
        own = {name for _, name in self.code.defines}
        own -= self.code.find(r"(?:\bifn?def|\bdefined)[\s(]+(\w+)")
        for name in sorted(self.code.words - own - _thin_macros()):
            if real.get(name, "") is None:
                raise Declined(f"it uses the macro {name}")
        # A macro that is defined before a header is read rewrites that header.
        later = [at for at, name in self.code.includes if name in self._first_read()]
        early = {name for at, name in self.code.defines if at < max(later, default=0)}
        for name in sorted(flag_macros | early):
            if any(name in layer.words for layer in layers[0 if name in flag_macros else 1 :]):
                raise Declined(f"its macro {name} is a name in torch's headers")

    def _first_read(self) -> set[str]:
        first = self.survey.layers[0]
        return set(self.torch_includes) - first.includes - {first.header}

    def _comes_with_torch(self, name: str) -> bool:
        return any(name == layer.header or name in layer.includes for layer in self.included)

    def _is_torch(self, name: str) -> bool:
        # Such a name becomes the path of a file that trusted code writes.
        if not re.fullmatch(r"(?:[\w-]{1,99}/){0,9}[\w.-]{1,99}", name):
            return False
        folders = ("include", "include/torch/csrc/api/include")
        return any((self.torch / folder / name).is_file() for folder in folders)

    def _is_heavy(self, name: str) -> bool:
        return self._is_torch(name) and not LIGHT.fullmatch(name)


@cache
def _thin_macros() -> set[str]:
    texts = (path.read_text() for path in (THIN / "fuseloop").iterdir())
    return {name for text in texts for _, name in Code(text).defines}
