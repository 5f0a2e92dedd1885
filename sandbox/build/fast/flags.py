"""The compilers' arguments, as PyTorch would put them together."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sandbox.build.fast.declined import Declined
from sandbox.build.records import BuildRequest
from sandbox.build.toolchain import Cuda, Host

THIN = Path(__file__).with_name("thin")
SPARE_LOOKUPS = "-fno-canonical-system-headers"
"""Or GCC resolves every path that it tries: 13,000 system calls a pass, slow in a container."""

# Only flags that can change neither how types are laid out nor which files are read and written.
_SHARED = (
    r"-O\w*|-w|-std=c\+\+(17|20)|-[ILl][\w/.+-]+"
    r"|-[DU](?!_GLIBCXX|TORCH|AT_|C10|CPU_CAP|PYBIND|Py_|FUSELOOP)\w+(=[\w.+-]*)?"
)
_GCC = re.compile(
    rf"{_SHARED}|-g\d?|-pthread|-shared|-pipe|-std=gnu\+\+(17|20)|-W(?!error|fatal)[\w=-]+"
    r"|-m(arch|tune|cpu|fpmath|prefer-vector-width)=[\w.+-]+"
    r"|-m(no-)?(avx|sse|ssse|fma|f16c|bmi|amx|popcnt|64)[\w.-]*|-ffp-contract=\w+"
    r"|-f(no-)?(openmp(-simd)?|PIC|pic|[\w-]*math[\w-]*|unroll[\w-]*|tree-[\w-]+|signed-zeros"
    r"|strict-aliasing|omit-frame-pointer|inline-functions|prefetch-loop-arrays|peel-loops|plt)"
)
_NVCC = re.compile(
    rf"{_SHARED}|--?(use_fast_math|lineinfo|generate-line-info|restrict|expt-relaxed-constexpr"
    r"|(expt-)?extended-lambda|extra-device-vectorization|allow-unsupported-compiler"
    r"|res-usage|resource-usage|Wno-deprecated-gpu-targets)"
)
_NVCC_WITH_VALUE = re.compile(
    r"--?(gencode|generate-code|arch|gpu-architecture|code|gpu-code|maxrregcount|ftz|fmad"
    r"|prec-div|prec-sqrt|diag-suppress|Xptxas|ptxas-options|Xcompiler|compiler-options)"
    r"(=(?P<value>.+))?"
)


@dataclass(frozen=True)
class Defaults:
    """What differs between versions of `torch.utils.cpp_extension`, read without importing it."""

    standard: str
    nvcc: tuple[str, ...]
    architectures: tuple[str, ...]


def read_defaults(torch: Path) -> Defaults:
    text = (torch / "utils/cpp_extension.py").read_text()

    def strings(pattern: str) -> tuple[str, ...]:
        found = re.search(pattern, text)
        if found is None:
            raise Declined("this version of torch chooses its flags in an unknown way")
        return tuple(re.findall(r"""['"](.*?)['"]""", found[1]))

    return Defaults(
        standard=strings(r"common_cflags \+ \['-fPIC', (.*?)\]")[0],
        nvcc=strings(r"\nCOMMON_NVCC_FLAGS = \[([^]]*)\]"),
        architectures=strings(r"supported_arches = \[([^]]*)\]"),
    )


@dataclass(frozen=True)
class Flags:
    request: BuildRequest
    defaults: Defaults
    host: Host
    cuda: Cuda | None

    def cxx(self, thin: Sequence[str]) -> list[str]:
        """`thin` names folders of headers that go before torch's own."""
        extra = self._checked(_gcc_words(self.request.extra_cflags))
        common = self._common(thin)
        return [str(self.host.compiler.path), *common, "-fPIC", self.defaults.standard, *extra]

    def nvcc(self, thin: Sequence[str]) -> list[str]:
        assert self.cuda is not None
        extra = self._checked(list(_nvcc_words(_words(self.request.extra_cuda_cflags))))
        has_standard = any(flag.startswith("-std=") for flag in extra)
        return [
            str(self.cuda.compiler.path),
            *(["-ccbin", os.environ["CC"]] if os.environ.get("CC") else []),
            *self._common(thin),
            *self.defaults.nvcc,
            *self._architectures(),
            *("--compiler-options", "-fPIC"),
            *extra,
            *([] if has_standard else [self.defaults.standard]),
        ]

    def linker(self) -> list[str]:
        """All but torch's libraries, which a bridge brings with it."""
        cudart = [f"-L{self.cuda.libraries}", "-lcudart"] if self.cuda else []
        extra = _gcc_words(self.request.extra_ldflags)
        return ["-shared", *extra, f"-L{self.host.torch / 'lib'}", *cudart]

    def macros(self) -> set[str]:
        flags = " ".join((*self.request.extra_cflags, *self.request.extra_cuda_cflags))
        return set(re.findall(r"(?<![\w-])-D(\w+)", flags))

    def _common(self, thin: Sequence[str]) -> list[str]:
        toolkit = [self.cuda.home / "include"] if self.cuda else []
        system = [*thin, THIN, *self.host.includes, *toolkit]
        own = [path.strip() for path in self.request.extra_include_paths]
        if not all(re.fullmatch(r"[\w/.+-]*", path) for path in own):
            raise Declined("an include path has unusual characters")
        return [
            f"-DTORCH_EXTENSION_NAME={self.request.name}",
            "-DTORCH_API_INCLUDE_EXTENSION_H",
            *(f"-I{path or '.'}" for path in own),
            *(word for path in system if path != Path("/usr/include") for word in _system(path)),
        ]

    def _architectures(self) -> list[str]:
        if any("arch" in flag for flag in self.request.extra_cuda_cflags):
            return []
        flags = set()
        for entry in re.split("[; ]", self.request.arch_list or ""):
            version = entry.removesuffix("+PTX")
            if version not in self.defaults.architectures:
                raise Declined(f"TORCH_CUDA_ARCH_LIST has {entry!r}")
            number = version.replace(".", "")
            for code in ("sm", "compute") if entry.endswith("+PTX") else ("sm",):
                flags.add(f"-gencode=arch=compute_{number},code={code}_{number}")
        return sorted(flags)

    def _checked(self, words: list[str]) -> list[str]:
        for standard in re.findall(r"-std=\w+\+\+(\d+)", " ".join(words)):
            if standard < self.defaults.standard[-2:]:
                raise Declined(f"C++{standard} is older than this torch asks for")
        return words


def _system(path: object) -> tuple[str, str]:
    return "-isystem", str(path)


def _words(flags: Sequence[str]) -> list[str]:
    """PyTorch leaves flags to a shell, which splits them at spaces and drops empty ones."""
    text = " ".join(flags)
    if not re.fullmatch(r"[\w =,./+-]*", text, re.ASCII):
        raise Declined("a flag has characters that a shell would act on")
    return text.split()


def _gcc_words(flags: Sequence[str]) -> list[str]:
    words = _words(flags)
    for word in words:
        if not _GCC.fullmatch(word):
            raise Declined(f"the flag {word} is not known to be safe")
    return words


def _nvcc_words(words: list[str]) -> Iterator[str]:
    rest = iter(words)
    for word in rest:
        yield word
        if option := _NVCC_WITH_VALUE.fullmatch(word):
            value = option["value"]
            if value is None:
                yield (value := next(rest, ""))
            if "compiler" in option[1]:
                _gcc_words(value.split(","))
        elif not _NVCC.fullmatch(word):
            raise Declined(f"the flag {word} is not known to be safe")
