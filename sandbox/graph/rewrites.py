"""Rewrites that are exact, in real arithmetic, for any weights and inputs."""

from sandbox.graph.editor import Editor
from sandbox.graph.idle import drop_idle
from sandbox.graph.linearity import (
    sink_pool_into_convolution,
    sink_pool_into_linear,
    sink_reduction,
)
from sandbox.graph.records import Graph, Node, Value
from sandbox.graph.remarks import remark
from sandbox.graph.spelling import is_plain_pool, pool, respell

MAX_SENTENCES = 12
_NEVER_DECREASING = {"relu", "sigmoid", "tanh", "hardsigmoid", "exp", "clamp"}


def simplify(graph: Graph) -> Graph:
    """The same outputs and effects for less work, in the spelling that `spelling.py` describes."""
    return _rewrite(graph).graph


def rewrites(graph: Graph) -> tuple[str, ...]:
    """What `simplify` does, and what a kernel could save beyond that, a sentence each."""
    edit = _rewrite(graph)
    edit.apply(remark)
    # An effect is never offered to a rule, but may be remarked on.
    for node in edit.graph.nodes:
        if node.effect:
            remark(edit, node)
    return tuple(dict.fromkeys(edit.remarks))[:MAX_SENTENCES]


def _rewrite(graph: Graph) -> Editor:
    edit = Editor(graph)
    if dead := edit.prune():
        names = ", ".join(dict.fromkeys(f"`{node.op}`" for node in dead))
        edit.remarks.append(f"Some results are computed and then dropped: those of {names}.")
    edit.apply(respell)
    edit.prune()
    while edit.apply(_first_that_fits):
        edit.prune()
    return edit


def _first_that_fits(edit: Editor, node: Node) -> Value | None:
    sinks = (sink_reduction, sink_pool_into_linear, sink_pool_into_convolution)
    for rule in (drop_idle, _merge_pools, _select_first, *sinks):
        if replacement := rule(edit, node):
            return replacement
    return None


def _merge_pools(edit: Editor, node: Node) -> Value | None:
    first = edit.private_maker(node["self"]) if is_plain_pool(node) else None
    if not first or first.op != node.op or not is_plain_pool(first):
        return None
    if first["stride"] != first["kernel_size"]:
        return None
    window, stride = (
        tuple(a * b for a, b in zip(first["kernel_size"], node[name], strict=True))
        for name in ("kernel_size", "stride")
    )
    edit.remarks.append(
        f"Two `{node.op}` in a row are one, with window {list(window)} and stride {list(stride)}."
    )
    return pool(edit, node.op, first["self"], window, stride)


def _select_first(edit: Editor, node: Node) -> Value | None:
    """The largest or smallest element stays so under a function that never decreases."""
    if node.op not in ("amax", "amin") and not (node.op.startswith("max") and is_plain_pool(node)):
        return None
    function = edit.private_maker(node["self"])
    if not function or function.op not in _NEVER_DECREASING or len(function.operands) != 1:
        return None
    if node.result.size >= node["self"].size or function["self"].dtype != node.result.dtype:
        return None
    edit.remarks.append(
        f"`{function.op}` never decreases, so it can follow `{node.op}`, on fewer elements."
    )
    selected = edit.vary(node, node.result.shape, self=function["self"])
    return edit.vary(function, node.result.shape, self=selected)
