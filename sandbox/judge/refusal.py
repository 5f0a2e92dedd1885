"""How an attempt ends early, and in what words."""

import signal

from sandbox.confine.policy import Exit
from sandbox.errors import ProblemError
from sandbox.runner.orders import Failed
from sandbox.verdict import Diagnostic, Status

_MAX_SUMMARY, _MAX_DETAIL, _MAX_DIAGNOSTICS = 300, 8000, 8


class Refusal(Exception):
    """The candidate's failure, on its way to becoming a verdict."""

    def __init__(
        self,
        status: Status,
        summary: str,
        detail: str = "",
        diagnostics: tuple[Diagnostic, ...] = (),
        *,
        fatal: bool = False,
        out_of_memory: bool = False,
    ) -> None:
        super().__init__(summary)
        self.status, self.summary = status, " ".join(summary.split())[:_MAX_SUMMARY]
        self.detail, self.diagnostics = detail[:_MAX_DETAIL], diagnostics[:_MAX_DIAGNOSTICS]
        self.fatal = fatal
        """The process or its CUDA context did not survive."""
        self.out_of_memory = out_of_memory


def refusal_for_failure(failed: Failed) -> Refusal:
    lines = [line for line in failed.text.splitlines() if line and not line.startswith("line ")]
    error = lines[0] if lines else "an error"
    match failed.cause:
        case "problem":
            raise ProblemError(
                f"The problem does not load in the sandbox: {error}. If it reads a file, "
                "pass --allow-read with that file's folder."
            )
        case "no_model":
            return Refusal(Status.NO_CODE, "The code defines no ModelNew.")
        case "clock":
            return Refusal(Status.VIOLATION, f"It replaces a clock: {error}.")
        case "build":
            first = failed.diagnostics[0] if failed.diagnostics else None
            where = f"line {first.line}: " if first and first.line else ""
            summary = where + (first.message if first else lines[-1] if lines else error)
            return Refusal(Status.COMPILE_ERROR, summary, failed.text, failed.diagnostics)
    return Refusal(
        Status.RUNTIME_ERROR,
        error,
        failed.text,
        fatal="CUDA error" in error,
        out_of_memory=failed.cause == "memory",
    )


def refusal_for_exit(ending: Exit | None) -> Refusal:
    if ending is None:
        summary = "It closed its connection to the judge."
    elif ending.limit:
        summary = f"It went over the sandbox's limit on {ending.limit}."
    elif ending.code < 0:
        summary = f"It crashed: {signal.strsignal(-ending.code)}."
    else:
        summary = f"It ended its own process, with status {ending.code}."
    return Refusal(Status.RUNTIME_ERROR, summary, ending.output if ending else "", fatal=True)
