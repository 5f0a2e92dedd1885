"""Runs a program, such as a compiler, confined."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from sandbox.confine.child import Child
from sandbox.confine.launch import Interpreter, draw_up
from sandbox.confine.policy import Exit, Policy


def run(
    argv: Sequence[str | Path],
    policy: Policy,
    scratch: Path,
    env: Mapping[str, str],
    timeout_s: float,
) -> Exit:
    """Runs `argv` in `scratch`, with `env` added to the allowed variables. Safe in any thread.

    Raises MachineError if the program cannot be confined or started. What it leaves in `scratch`
    is not to be trusted: a link there may point anywhere.
    """
    plan = draw_up([str(arg) for arg in argv], policy, env)
    plan = plan._replace(scratch=str(scratch.absolute()), timeout_s=timeout_s)
    with ExitStack() as cleanup:
        wardens: list[Interpreter] = []

        def start_warden(control: int, ending: int) -> None:
            wardens.append(Interpreter("warden", [control, ending], flags=["-S"]))
            cleanup.callback(wardens[0].close)

        with Child(plan, start_warden, lambda: "".join(it.last_words() for it in wardens)) as child:
            ended = child.wait()
    assert ended is not None
    return ended
