"""A problem as text. Nothing here runs it."""

import hashlib
import json
from pathlib import Path
from typing import Self

from sandbox.errors import ProblemError
from sandbox.record import Record


class Capture(Record):
    """The file with a captured module's weights and inputs. Only the judge reads it."""

    path: str
    sha256: str

    @classmethod
    def of(cls, path: Path) -> Self:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return cls(path=str(path.absolute()), sha256=digest)

    def find(self) -> Path:
        """Where it was, or else in the working folder, since a run may have moved."""
        for path in (Path(self.path), Path(Path(self.path).name)):
            if path.is_file() and self.of(path).sha256 == self.sha256:
                return path.absolute()
        raise ProblemError(
            f"The captured weights and inputs are no longer at {self.path}, or have changed."
            " Put that file back, or in the working folder."
        )


class Problem(Record):
    """A file in KernelBench's format: `Model`, `get_inputs` and `get_init_inputs`."""

    name: str
    source: str
    """With any `--set` applied, so that the model reads the sizes that it is judged at."""
    companions: dict[str, str] = {}
    """The files beside it that it imports, by relative path."""
    sizes: dict[str, str] = {}
    """Where it is judged at several: the source at each, by a label such as `batch_size=8`.
    `source` is then the last of them."""
    capture: Capture | None = None
    suite: str | None = None
    suite_id: str | None = None

    @property
    def digest(self) -> str:
        """Equal for problems that run the same code on the same data, whatever their names."""
        extras = filter(None, (self.sizes, self.capture and self.capture.sha256))
        code = json.dumps([self.source, self.companions, *extras], sort_keys=True)
        return hashlib.sha256(code.encode()).hexdigest()

    def at(self, size: str) -> "Problem":
        return self.model_copy(update={"source": self.sizes[size]})
