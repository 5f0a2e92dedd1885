"""A scratch folder in which compilers run confined, and from which nothing is taken on trust."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sandbox.build.errors import parse_errors
from sandbox.build.records import CompilerError, Method, Outcome
from sandbox.build.toolchain import Cuda, Host
from sandbox.confine.policy import Exit, Policy
from sandbox.confine.run import run
from sandbox.confine.scratch import remove
from sandbox.errors import MachineError

TIMEOUT_S = 600.0
MAX_FILE_BYTES = 256 * 2**20
MAX_LOG_CHARS = 16_000
_LOW_DISK_BYTES = 512 * 2**20


@dataclass(frozen=True)
class Built:
    outcome: Outcome
    library: bytes | None = None


@dataclass(frozen=True)
class Workshop:
    folder: Path
    host: Host
    cuda: Cuda | None
    policy: Policy
    timeout_s: float

    def run(self, *argv: str | Path, env: Mapping[str, str] | None = None) -> Exit:
        command = ["nice", *map(str, argv)]
        variables = self._environment() | dict(env or {})
        return run(command, self.policy, self.folder, variables, self.timeout_s)

    def write(self, name: str, text: str) -> None:
        """Creates the file, so that it cannot be a link to one elsewhere."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", errors="replace", newline="") as file:
            file.write(text)

    def read(self, name: str) -> bytes | None:
        """None for all but an ordinary file of a sane size, directly in the folder."""
        try:
            descriptor = os.open(self.folder / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            return None
        try:
            found = os.fstat(descriptor)
            ordinary = stat.S_ISREG(found.st_mode) and found.st_nlink == 1
            if not ordinary or found.st_size > MAX_FILE_BYTES:
                return None
            return os.read(descriptor, found.st_size)
        finally:
            os.close(descriptor)

    def text(self, pattern: str) -> str:
        """The text of the files that match, with this folder's name left out of it."""
        names = sorted(path.name for path in self.folder.glob(pattern))
        text = "\n".join((self.read(name) or b"").decode(errors="replace") for name in names)
        return text.replace(f"{self.folder}/", "")

    def failure(self, method: Method, done: Exit, log: str) -> Built:
        """A compile error, unless it was the machine that failed."""
        self.check_machine(log + done.output)
        if done.limit is not None:
            message = f"the build was stopped at its {done.limit} limit"
            errors: tuple[CompilerError, ...] = (CompilerError(message=message),)
        else:
            last_line = (log.strip() or done.output.strip() or "the build failed").splitlines()[-1]
            errors = parse_errors(log) or (CompilerError(message=last_line[:500]),)
        repeatable = done.limit is None and all(error.line for error in errors)
        return Built(Outcome(method=method, errors=errors, log=capped(log), repeatable=repeatable))

    def check_machine(self, log: str) -> None:
        # The log alone proves nothing: a candidate's `#error` can say anything.
        low_disk = shutil.disk_usage(self.folder).free < _LOW_DISK_BYTES
        if ("No space left on device" in log and low_disk) or not self._can_write():
            raise MachineError(f"the disk that holds {self.folder.parent} is full: free some space")
        compilers = [self.host.compiler, *([self.cuda.compiler] if self.cuda else [])]
        for program in (self.host.ninja, *(compiler.path for compiler in compilers)):
            if not program.exists():
                raise MachineError(f"{program} has gone: install it again")

    def _can_write(self) -> bool:
        try:
            with tempfile.TemporaryFile(dir=self.folder.parent) as file:
                os.posix_fallocate(file.fileno(), 0, 2**20)
        except OSError:
            return False
        return True

    def _environment(self) -> dict[str, str]:
        variables = {
            "PATH": _extended("PATH", first=[self.host.ninja.parent], last=["/usr/bin", "/bin"]),
            "CXX": str(self.host.compiler.path),
            "LC_ALL": "C",
            "TORCH_NO_COMPILER_WRAPPER": "1",
        }
        if self.cuda is not None:
            # Both are searched last, so the wheels only fill the toolkit's gaps.
            includes = [wheel / "include" for wheel in self.cuda.wheels]
            variables |= {
                "CUDA_HOME": str(self.cuda.home),
                "CPLUS_INCLUDE_PATH": _extended("CPLUS_INCLUDE_PATH", last=includes),
                "LIBRARY_PATH": _extended("LIBRARY_PATH", last=["wheels"]),
            }
        return variables


@contextmanager
def scratch(parent: Path, owner: str, cuda: Cuda | None) -> Iterator[Path]:
    """A fresh folder. The caller holds `owner`'s lock, so what else bears that name is litter."""
    parent.mkdir(parents=True, exist_ok=True)
    for stale in parent.glob(f"{owner}-*"):
        # A killed build's compilers may not have stopped yet; the next build will try again.
        with suppress(OSError):
            remove(str(stale))
    folder = Path(tempfile.mkdtemp(prefix=f"{owner}-", dir=parent))
    try:
        if cuda is not None:
            _link_wheel_libraries(folder / "wheels", cuda)
        yield folder
    finally:
        remove(str(folder))


def capped(log: str) -> str:
    if len(log) <= MAX_LOG_CHARS:
        return log
    return f"{log[: MAX_LOG_CHARS * 3 // 4]}\n[...]\n{log[-MAX_LOG_CHARS // 4 + 7 :]}"


def _link_wheel_libraries(folder: Path, cuda: Cuda) -> None:
    """A wheel has `libcublas.so.13`, but not the `libcublas.so` that `-lcublas` looks for."""
    folder.mkdir()
    for directory in (cuda.libraries, *(wheel / "lib" for wheel in cuda.wheels)):
        for library in directory.glob("lib*.so.*"):
            with suppress(FileExistsError):
                (folder / f"{library.name.partition('.so')[0]}.so").symlink_to(library)


def _extended(variable: str, first: Sequence[object] = (), last: Sequence[object] = ()) -> str:
    paths = (*first, os.environ.get(variable, ""), *last)
    return os.pathsep.join(filter(None, map(str, paths)))
