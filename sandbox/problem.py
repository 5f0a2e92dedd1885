"""A problem as text. Nothing here runs it."""

import hashlib
import json

from sandbox.record import Record


class Problem(Record):
    """A file in KernelBench's format: `Model`, `get_inputs` and `get_init_inputs`."""

    name: str
    source: str
    """With any `--set` applied, so that the model reads the sizes that it is judged at."""
    companions: dict[str, str] = {}
    """The files beside it that it imports, by relative path."""
    suite: str | None = None
    suite_id: str | None = None

    @property
    def digest(self) -> str:
        """Equal for problems that run the same code, whatever their names."""
        code = json.dumps([self.source, self.companions], sort_keys=True)
        return hashlib.sha256(code.encode()).hexdigest()
