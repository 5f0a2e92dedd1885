"""Whether the candidate's own kernels did some of the work, as seen when it runs."""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace

from sandbox.check.draws import Draw
from sandbox.judge.contestant import Contestant
from sandbox.judge.refusal import Refusal
from sandbox.runner.orders import Returned
from sandbox.verdict import KernelTime, Status

_LIBRARIES = ("at::", "at_cuda_detail::", "cudnn::", "cublas", "c10::")
_MOST_KERNELS = 200


def triton_functions(code: str) -> set[str]:
    return {
        node.name
        for node in ast.walk(ast.parse(code))
        if isinstance(node, ast.FunctionDef)
        if any(re.search(r"\bjit\b", ast.unparse(mark)) for mark in node.decorator_list)
    }


def qualified_name(signature: str) -> str:
    """`void ns::scale<4>(float*)` gives `ns::scale`."""
    name, replaced = signature[:10_000].replace("(anonymous namespace)::", ""), 1
    while replaced:
        name, replaced = re.subn(r"<[^<>]*>|\([^()]*\)", "", name)
    return name.strip().removeprefix("void ")


def kernels_of(runner: Contestant, profile: Returned, on_gpu: bool) -> tuple[KernelTime, ...]:
    """On a GPU, a kernel is its own if it was built for it, or is one of its Triton functions."""
    built = {kernel.name for build in runner.builds for kernel in build.kernels}
    names = built | triton_functions(runner.code or "")
    kernels = []
    for kernel in sorted(profile.kernels, key=lambda k: -k.time_ms)[:_MOST_KERNELS]:
        name = qualified_name(kernel.name)
        is_named = name.rpartition("::")[2] in names and not name.startswith(_LIBRARIES)
        own = is_named if on_gpu else kernel.own and bool(runner.builds)
        kernels.append(kernel.model_copy(update={"name": name[:120], "own": own}))
    return tuple(kernels)


def did_own_work(
    runner: Contestant, instance: str, kernels: Sequence[KernelTime], draws: Sequence[Draw]
) -> bool:
    """A launch is not enough: what it wrote must reach the output, for one draw at least."""
    if not any(kernel.own for kernel in kernels):
        return False
    _witness(runner, instance, replace(draws[0], seed=draws[0].seed + 100))
    return any(_witness(runner, instance, draw) for draw in draws)


def _witness(runner: Contestant, instance: str, draw: Draw) -> bool:
    returned = runner.call(instance, draw, "witness").returned
    if returned.overrun:
        raise Refusal(Status.RUNTIME_ERROR, f"It writes out of bounds, {returned.overrun}.")
    return returned.own_work is not False
