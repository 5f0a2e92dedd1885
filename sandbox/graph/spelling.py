"""One spelling for what PyTorch can say in several ways.

Afterwards copies are gone, views are `reshape` or `permute`, bounds are `clamp`, a reduction's
`dim` is a sorted tuple, and a pool or convolution has a full tuple for each of its sizes.
"""

from sandbox.graph.editor import Editor
from sandbox.graph.records import Node, Value

CONVOLUTIONS = {f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)}
POOLS = {f"{kind}_pool{rank}d" for kind in ("avg", "max") for rank in (1, 2, 3)}
REDUCTIONS = {"sum", "mean", "amax", "amin", "logsumexp"}

_COPIES = {"alias", "clone", "contiguous", "detach", "to", "_to_copy", "type_as"}
_RESHAPES = {
    "flatten",
    "reshape",
    "reshape_as",
    "squeeze",
    "unflatten",
    "unsqueeze",
    "view",
    "view_as",
}
_SYNONYMS = {
    "absolute": "abs",
    "clip": "clamp",
    "divide": "div",
    "multiply": "mul",
    "negative": "neg",
    "special_expit": "sigmoid",
    "subtract": "sub",
    "true_divide": "div",
}


def respell(edit: Editor, node: Node) -> Value | None:
    source = node.arguments.get("self", node.arguments.get("input"))
    if not isinstance(source, Value) or not node.results:
        return None
    result = node.result
    if (source.dtype, source.elsewhere) != (result.dtype, result.elsewhere):
        return None
    if any(edit.is_used(value) for value in node.results[1:]):
        return None
    if node.op in _COPIES:
        return source
    if node.op in _RESHAPES:
        return edit.reshape(source, result.shape)
    if node.op in POOLS | CONVOLUTIONS:
        return _windowed(edit, node)
    if node.op in _SYNONYMS:
        node = node.model_copy(update={"op": _SYNONYMS[node.op]})
        return _elementwise(edit, node, source) or edit.vary(node, result.shape)
    return (
        _permutation(edit, node, source)
        or _elementwise(edit, node, source)
        or _reduction(edit, node, source)
    )


def reduce(edit: Editor, op: str, source: Value, dims: tuple[int, ...], keepdim: bool) -> Value:
    """Adds one of `REDUCTIONS`."""
    shape = [1 if d in dims else n for d, n in enumerate(source.shape) if keepdim or d not in dims]
    overload = {"sum": "dim_IntList", "mean": "dim"}.get(op, "default")
    return edit.add(f"{op}.{overload}", shape, source, self=source, dim=dims, keepdim=keepdim)


def _windowed(edit: Editor, node: Node) -> Value | None:
    if node.overload == "padding":
        return None
    rank = int(node.op[-2])
    sizes = {}
    for name in ("kernel_size", "stride", "padding", "output_padding", "dilation"):
        if name in node.arguments:
            given = node["kernel_size"] if node[name] == () else node[name]
            given = given if isinstance(given, tuple) else (given,)
            sizes[name] = given * (rank // len(given))
    return edit.vary(node, node.result.shape, **sizes)


def _permutation(edit: Editor, node: Node, source: Value) -> Value | None:
    rank = len(source.shape)
    dims = list(range(rank))
    if node.op in ("t", "numpy_T"):
        dims.reverse()
    elif node.op in ("transpose", "mT") and rank:
        a, b = (node["dim0"], node["dim1"]) if node.op == "transpose" else (-1, -2)
        dims[a], dims[b] = dims[b], dims[a]
    elif node.op == "permute":
        dims = [d % rank for d in node["dims"]]
    else:
        return None
    return edit.add("permute", node.result.shape, source, self=source, dims=tuple(dims))


def _elementwise(edit: Editor, node: Node, source: Value) -> Value | None:
    shape, other = node.result.shape, node.arguments.get("other")
    maker = edit.maker(other)
    literal = maker["data"] if maker and maker.op == "constant" and not maker.result.shape else None
    match node.op:
        case "add" | "sub" | "mul" | "div" if literal is not None:
            return edit.vary(node, shape, other=literal)
        case "min" | "max" | "minimum" | "maximum" if other is not None:
            if literal is None:
                return edit.add(f"{node.op[:3]}imum", shape, source, self=source, other=other)
            low, high = (None, literal) if node.op.startswith("min") else (literal, None)
        case "hardtanh":
            low, high = node["min_val"], node["max_val"]
        case "relu6":
            low, high = 0, 6
        case "clamp_min" | "clamp_max" if node.overload == "default":
            low, high = node.arguments.get("min"), node.arguments.get("max")
        case _:
            return None
    return edit.add("clamp", shape, source, self=source, min=low, max=high)


def _reduction(edit: Editor, node: Node, source: Value) -> Value | None:
    rank = len(source.shape)
    if node.op.startswith(("adaptive_avg_pool", "adaptive_max_pool")):
        return _adaptive_pool(edit, node, source)
    op = {"max": "amax", "min": "amin"}.get(node.op, node.op)
    if op not in REDUCTIONS:
        return None
    if not rank:
        return source
    given = node.arguments.get("dim")
    dims = (given,) if isinstance(given, int) else node["dim"] if given else range(rank)
    keepdim = bool(node.arguments.get("keepdim"))
    return reduce(edit, op, source, tuple(sorted(d % rank for d in dims)), keepdim)


def _adaptive_pool(edit: Editor, node: Node, source: Value) -> Value | None:
    op, rank = node.op.removeprefix("adaptive_"), int(node.op[-2])
    before, after = source.shape[-rank:], node.result.shape[-rank:]
    if set(after) == {1}:
        dims = tuple(range(len(source.shape)))[-rank:]
        return reduce(edit, "mean" if op.startswith("avg") else "amax", source, dims, True)
    if 0 in after or any(n % m for n, m in zip(before, after, strict=True)):
        return None
    window = tuple(n // m for n, m in zip(before, after, strict=True))
    return pool(edit, op, source, window, window)


def pool(
    edit: Editor, op: str, source: Value, window: tuple[int, ...], stride: tuple[int, ...]
) -> Value:
    """Adds one of `POOLS`, with no padding."""
    rank = len(window)
    sides = zip(source.shape[-rank:], window, stride, strict=True)
    shape = (*source.shape[:-rank], *((n - k) // s + 1 for n, k, s in sides))
    return edit.add(
        op, shape, source, self=source, kernel_size=window, stride=stride, padding=(0,) * rank
    )


def is_plain_pool(node: Node) -> bool:
    """Every window is whole, dense and inside the input."""
    return (
        node.op in POOLS
        and not any(node["padding"])
        and not node.arguments.get("ceil_mode")
        and not node.arguments.get("divisor_override")
        and ("dilation" not in node.arguments or set(node["dilation"]) == {1})
    )


def is_plain_convolution(node: Node) -> bool:
    """It has a batch dimension, and its padding is given in numbers."""
    return (
        node.op in CONVOLUTIONS
        and node.overload != "padding"
        and len(node.result.shape) == int(node.op[-2]) + 2
    )
