"""The owner's side of starting a child: the plan, and the interpreter that will carry it out."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sandbox.confine import environment, visible
from sandbox.confine.plan import Plan
from sandbox.confine.policy import Policy
from sandbox.errors import MachineError

STUCK_AFTER_S = 30

# Finds this very copy of the package, whether or not it is installed.
_IMPORT = "import sys; sys.path.insert(0, {root!r}); import sandbox; del sys.path[0]"


def draw_up(command: list[str] | str, policy: Policy | None, env: Mapping[str, str]) -> Plan:
    plan = Plan(os.getpid(), command, dict(env), "none", readable=[], devices=[], limits=None)
    if policy is None:
        return plan
    plan = plan._replace(isolation=policy.isolation, limits=policy.limits.model_dump())
    if policy.isolation == "none":
        return plan
    readable = visible.readable({**os.environ, **env}, policy.gpu)
    for path in policy.readable:
        readable += _to_read(Path(path).absolute())
    plan = plan._replace(gpu=policy.gpu, own_sockets=policy.own_sockets)
    return plan._replace(readable=readable, devices=visible.devices(policy.gpu))


def _to_read(path: Path) -> list[str]:
    """What does not exist yet, such as a cache before its first entry, is left out."""
    if path.resolve() == Path("/"):
        raise MachineError("A sandbox cannot read all of /. Name the folders that it needs.")
    return [str(path)] if os.access(path, os.F_OK) else []


class Interpreter:
    """A fresh Python that has only the allowed variables, and calls one module's `main`."""

    def __init__(
        self,
        module: str,
        fds: Sequence[int],
        args: Sequence[str] = (),
        env: Mapping[str, str] = {},
        flags: Sequence[str] = (),
    ) -> None:
        code = (
            f"{_IMPORT.format(root=str(visible.PACKAGE.parent))}; "
            f"from sandbox.confine.{module} import main; main(*{[*fds, *args]!r}); "
            "import os; os._exit(0)"  # sparing the owner Python's teardown, and torch's
        )
        try:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-P", *flags, "-c", code],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._log,
                pass_fds=fds,
                cwd="/",
                env=environment.allowed() | dict(env),
                start_new_session=True,
            )
        except OSError as error:
            raise MachineError(f"Cannot start {sys.executable}: {error}") from error

    def last_words(self) -> str:
        """The last line of its stderr, which says why if it has failed."""
        if self._log.closed:
            return ""
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), 1000, max(0, size - 1000))
        return tail.decode(errors="replace").strip().rpartition("\n")[2]

    def close(self) -> None:
        """Asks it to finish, and waits until it has."""
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):  # a process stuck in a driver cannot be killed
            self._process.wait(STUCK_AFTER_S)
        self._log.close()
