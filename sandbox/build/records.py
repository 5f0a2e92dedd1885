"""What a runner asks to have built, and what it gets back."""

from typing import Literal

from sandbox.record import Record
from sandbox.verdict import Diagnostic

Method = Literal["fast", "stock"]


class BuildRequest(Record):
    """The arguments of one `load_inline` call. They are the candidate's, so not to be trusted."""

    name: str
    cpp_sources: tuple[str, ...] = ()
    cuda_sources: tuple[str, ...] = ()
    functions: dict[str, str] | None = None
    """Each name with its docstring."""
    extra_cflags: tuple[str, ...] = ()
    extra_cuda_cflags: tuple[str, ...] = ()
    extra_ldflags: tuple[str, ...] = ()
    extra_include_paths: tuple[str, ...] = ()
    with_cuda: bool | None = None
    is_python_module: bool = True
    with_pytorch_error_handling: bool = True
    no_implicit_headers: bool = False
    arch_list: str | None = None
    """TORCH_CUDA_ARCH_LIST, as it stood at the call."""

    @property
    def uses_cuda(self) -> bool:
        return bool(self.cuda_sources) if self.with_cuda is None else self.with_cuda


class CompiledKernel(Record):
    """One `__global__` function, or one instance of such a template."""

    symbol: str
    """Mangled."""
    name: str
    """With no namespace, template arguments or parameters."""
    registers: int = 0
    spill_bytes: int = 0
    shared_bytes: int = 0
    """Static shared memory only: the dynamic part is chosen at launch."""
    tensor_cores: bool = False
    half_precision: bool = False


class BuildResult(Record):
    library: str | None
    """A path in the cache, or None after a compile error."""
    method: Method
    cached: bool = False
    seconds: float = 0.0
    diagnostics: tuple[Diagnostic, ...] = ()
    log: str = ""
    kernels: tuple[CompiledKernel, ...] = ()
    fallback: str | None = None
    """Why the fast build passed this request on to the stock build."""


class CompilerError(Record):
    """One error, placed in the C++ or CUDA file that `load_inline` writes."""

    message: str
    file: str | None = None
    line: int | None = None
    context: str = ""
    """All that the compiler printed about it."""


class Outcome(Record):
    """The part of a result that does not depend on the Python around the call, and is cached."""

    method: Method
    errors: tuple[CompilerError, ...] = ()
    """Empty if, and only if, a library was built."""
    log: str = ""
    kernels: tuple[CompiledKernel, ...] = ()
    fallback: str | None = None
    repeatable: bool = True
    """False where a limit stopped the compiler, which a quieter machine might not reach."""
