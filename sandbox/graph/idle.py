"""Operations that leave their input as it is."""

from math import inf

from sandbox.graph.editor import Editor
from sandbox.graph.records import Node, Value
from sandbox.graph.spelling import REDUCTIONS, is_plain_pool

_RANGES = {"sigmoid": (0, 1), "hardsigmoid": (0, 1), "softmax": (0, 1), "tanh": (-1, 1)}
_NEVER_NEGATIVE = {"abs", "exp", "sqrt"}
_KEEPS_RANGE = {"reshape", "permute", "amax", "amin", "max_pool1d", "max_pool2d", "max_pool3d"}
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1}
_LOOK_BACK = 12


def drop_idle(edit: Editor, node: Node) -> Value | None:
    source = node.arguments.get("self")
    if not isinstance(source, Value) or len(node.results) != 1:
        return None
    if source.dtype != node.result.dtype or not (reason := _why_idle(edit, node, source)):
        return None
    edit.remarks.append(f"`{node.op}` on {list(source.shape)} does nothing: {reason}.")
    return edit.reshape(source, node.result.shape)


def _why_idle(edit: Editor, node: Node, source: Value) -> str | None:
    if node.op in REDUCTIONS and source.size == node.result.size:
        return "it reduces only dimensions of size 1"
    if is_plain_pool(node) and {*node["kernel_size"], *node["stride"]} == {1}:
        return "its window is one element"
    if _has_number(node) and node["other"] == _NEUTRAL[node.op]:
        return f"its operand is {node['other']}"
    if node.op in ("relu", "leaky_relu", "abs") and _range(edit, source)[0] >= 0:
        return "its input is never negative"
    if limits := _limits(node):
        low, high = _range(edit, source)
        if limits[0] <= low and high <= limits[1]:
            return f"its input already lies in [{low:g}, {high:g}]"
    return None


def _has_number(node: Node) -> bool:
    """It is plain arithmetic with a Python number."""
    return (
        node.op in _NEUTRAL
        and isinstance(node["other"], int | float)
        and node.arguments.get("alpha", 1) == 1
        and "rounding_mode" not in node.arguments
    )


def _limits(node: Node) -> tuple[float, float] | None:
    if node.op == "relu":
        return 0, inf
    if node.op != "clamp" or node.overload != "default":
        return None
    return -inf if node["min"] is None else node["min"], inf if node["max"] is None else node["max"]


def _range(edit: Editor, value: Value, look_back: int = _LOOK_BACK) -> tuple[float, float]:
    """Bounds that hold whatever the weights and inputs."""
    node = edit.maker(value)
    if node is None or not look_back or "float" not in value.dtype:
        return -inf, inf
    if node.op in _RANGES:
        return _RANGES[node.op]
    if node.op in _NEVER_NEGATIVE:
        return 0, inf
    limits = _limits(node)
    if not (
        limits or node.op in _KEEPS_RANGE or (_has_number(node) and 0 < abs(node["other"]) < inf)
    ):
        return -inf, inf
    low, high = _range(edit, node["self"], look_back - 1)
    if limits:
        return min(max(low, limits[0]), limits[1]), min(max(high, limits[0]), limits[1])
    if node.op in ("add", "sub"):
        shift = node["other"] if node.op == "add" else -node["other"]
        return low + shift, high + shift
    if node.op in ("mul", "div"):
        factor = node["other"] if node.op == "mul" else 1 / node["other"]
        return min(low * factor, high * factor), max(low * factor, high * factor)
    return low, high
