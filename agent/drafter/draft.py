"""A problem's brief in, replies like a model's out."""

import ast
import hashlib
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import jinja2

from agent.drafter.calls import python
from agent.drafter.program import Program
from agent.drafter.reference import model_source
from agent.drafter.tiling import BLOCK, Target
from sandbox.brief import Brief
from sandbox.graph.records import Graph, Value
from sandbox.graph.rewrites import simplify
from sandbox.problem import Problem
from sandbox.record import Record
from sandbox.settings import Settings

TEMPLATES = Path(__file__).parent / "templates"
_DEFINES = re.compile(r"^(?:#define|struct|[\w<>:]+ [\w<>:]+) (\w+)", re.MULTILINE)


class Draft(Record):
    label: str
    """What sets this variant apart."""
    reply: str
    """A short plan, then one block of Python."""


class CannotDraft(Exception):
    """The message says why, as a clause."""


def draft(problem: Problem, settings: Settings, brief: Brief) -> tuple[Draft, ...]:
    """Variants for the judge to choose among, the likeliest winner first."""
    if settings.backend == "triton":
        raise CannotDraft("it writes CUDA and C++, not Triton")
    if settings.backward:
        raise CannotDraft("it writes no backward pass")
    if brief.graph is None:
        raise CannotDraft(f"the problem cannot be traced: {brief.untraceable}")
    graph = simplify(brief.graph)
    if any(node.op.startswith("as_strided") for node in graph.nodes):
        raise CannotDraft("the problem depends on how its tensors lie in memory (`as_strided`)")
    drafts: dict[str, Draft] = {}
    for label, target in _variants(graph, settings, brief):
        program = Program(graph, target)
        if any(kernel.nest.labels for kernel in program.kernels):
            reply = _reply(problem, brief, graph, program, target)
            drafts.setdefault(reply, Draft(label=label, reply=reply))
    if not drafts:
        ops = ", ".join(dict.fromkeys(node.op for node in graph.nodes)) or "nothing"
        raise CannotDraft(
            "it fuses the usual float32 elementwise operations, pools, norms and reductions, and "
            f"finds none in what the problem calls ({ops})"
        )
    return tuple(drafts.values())


def _variants(graph: Graph, settings: Settings, brief: Brief) -> list[tuple[str, Target]]:
    plain = Target(cuda=settings.backend == "cuda", cores=brief.environment.cores)
    if any(re.fullmatch(r"conv.*[23]d", node.op) for node in graph.nodes):
        return [("channels last", replace(plain, channels_last=True)), ("contiguous", plain)]
    return [("contiguous", plain), ("more work a thread", replace(plain, elements=64))]


def _reply(problem: Problem, brief: Brief, graph: Graph, program: Program, target: Target) -> str:
    template = _templates().get_template
    kernels = "\n".join(
        template("kernel.j2").render(k=kernel, t=kernel.tiling, block=BLOCK)
        for kernel in program.kernels
    )
    source = f"{_helpers(kernels, target)}\n\n{kernels}"
    tensors = [value for value in graph.inputs if isinstance(value, Value)]
    code = template("module.py.j2").render(
        reference=model_source(problem.source),
        source=source,
        digest=hashlib.sha256(source.encode()).hexdigest()[:12],
        cuda=target.cuda,
        graph=graph,
        program=program,
        init_inputs=_init_inputs(brief),
        parameters=[
            x.name if isinstance(x, Value) else f"_{n}" for n, x in enumerate(graph.inputs)
        ],
        call=[
            python(argument, lambda value: _signature(value, target)) for argument in graph.inputs
        ],
        device_of=tensors[0].name
        if re.search(r"=device\b", " ".join(program.statements))
        else None,
    )
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`+", code)))
    return template("reply.md.j2").render(program=program, target=target, code=code, fence=fence)


def _signature(value: Value, target: Target) -> str:
    device = "cuda" if target.cuda and not value.elsewhere else "cpu"
    return f'({value.shape}, torch.{value.dtype}, "{device}")'


def _init_inputs(brief: Brief) -> str:
    """The constructor's arguments, whose values are compiled into the kernels."""
    try:
        ast.literal_eval(brief.init_inputs.replace("inf", "0"))
    except (ValueError, SyntaxError):
        raise CannotDraft("the constructor takes something other than plain values") from None
    return repr(brief.init_inputs)


def _helpers(kernels: str, target: Target) -> str:
    """Those paragraphs of the headers that the kernels need, directly or not."""
    headers = ["cuda.h" if target.cuda else "cpu.h", "functions.h", "accumulators.h", "tensors.h"]
    paragraphs = [p for name in headers for p in (TEMPLATES / name).read_text().split("\n\n")]
    text = kernels
    kept: list[str] = []
    for paragraph in reversed(paragraphs):
        names = _DEFINES.findall(paragraph)
        if not names or re.search(rf"\b({'|'.join(names)})\b", text):
            kept.append(paragraph.strip())
            text += re.sub("//.*", "", paragraph)
    return "\n\n".join(reversed(kept))


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
