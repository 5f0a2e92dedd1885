"""The operations that the drafter fuses, for both backends. Any other stays a PyTorch call."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from agent.drafter.expressions import Call, Expression
from agent.drafter.fields import (
    Field,
    Reader,
    Reduction,
    dimension_names,
    pointwise,
    reshape,
    view,
)
from agent.drafter.indexing import Clipped, Index, Point, dot
from sandbox.graph.records import Node, Symbol
from sandbox.graph.spelling import POOLS, REDUCTIONS

Arguments = dict[str, Any]
"""A node's, with a field in place of each tensor."""

POINTWISE = {
    "abs": "fabsf({self})",
    "add": "{self} + {other}",
    "div": "{self} / {other}",
    "elu": "elu({self}, {alpha}, {input_scale}) * {scale}",
    "exp": "fast_exp({self})",
    "hardsigmoid": "hardsigmoid({self})",
    "hardswish": "hardswish({self})",
    "leaky_relu": "leaky_relu({self}, {negative_slope})",
    "log": "logf({self})",
    "log_sigmoid": "-softplus(-{self}, INFINITY)",
    "maximum": "larger({self}, {other})",
    "minimum": "smaller({self}, {other})",
    "mish": "mish({self})",
    "mul": "{self} * {other}",
    "neg": "-{self}",
    "reciprocal": "1.0f / {self}",
    "relu": "larger({self}, 0.0f)",
    "rsqrt": "1.0f / sqrtf({self})",
    "rsub": "{other} - {self}",
    "selu": "elu({self}, 1.67326324f, 1.0f) * 1.05070099f",
    "sigmoid": "sigmoid({self})",
    "silu": "silu({self})",
    "softplus": "softplus({self} * {beta}, {threshold}) / {beta}",
    "sqrt": "sqrtf({self})",
    "square": "square({self})",
    "sub": "{self} - {other}",
    "tanh": "fast_tanh({self})",
}
LOSSES = {
    "huber_loss": "huber({self} - {target}, {delta})",
    "l1_loss": "fabsf({self} - {target})",
    "mse_loss": "square({self} - {target})",
    "smooth_l1_loss": "huber({self} - {target}, {beta}) / {beta}",
}
VIEWS = {"reshape", "permute"}
LONGEST_FLOAT_SUM = 256


def lower(node: Node, arguments: Arguments) -> Field | None:
    """The node's result, or None if this use of the operation is not one that we know."""
    if node.op not in LOWERINGS or arguments.get("rounding_mode"):
        return None
    result = LOWERINGS[node.op](node, arguments)
    if result and node.op not in VIEWS:
        result.label = node.op
    if result and result.shape != node.result.shape:
        result = reshape(result, node.result.shape)
    return result


def by_channel(weight: Field, rank: int) -> Field:
    return reshape(weight, (weight.size, *[1] * (rank - 2)))


def _formula(formula: str, arguments: Arguments) -> Field:
    names = [name for name in arguments if f"{{{name}}}" in formula]
    numbered = formula.format(**{name: f"{{{n}}}" for n, name in enumerate(names)})
    return pointwise(numbered, *(arguments[name] for name in names))


def _pointwise(node: Node, a: Arguments) -> Field:
    formula = POINTWISE[node.op]
    if node.op in ("add", "sub", "rsub") and a["alpha"] != 1:
        formula += " * {alpha}"
    return _formula(formula, a)


def _clamp(node: Node, a: Arguments) -> Field:
    formula = "{self}" if a["min"] is None else "larger({self}, {min})"
    return _formula(formula if a["max"] is None else f"smaller({formula}, {{max}})", a)


def _gelu(node: Node, a: Arguments) -> Field:
    exact = a["approximate"] == Symbol(python="'none'")
    return pointwise("gelu({0})" if exact else "tanh_gelu({0})", a["self"])


def _pow(node: Node, a: Arguments) -> Field:
    simple = {2: "square({self})", 3: "square({self}) * {self}", 0.5: "sqrtf({self})"}
    return _formula(simple.get(a["exponent"], "powf({self}, {exponent})"), a)


def _reduce(op: str, source: Field, dims: Sequence[int], divisor: int = 1, **options: Any) -> Field:
    options.setdefault("label", op)
    count = math.prod(source.shape[d] for d in dims)
    if op == "logsumexp":
        return Reduction("Softmax", source, tuple(dims), **options).result(".logsumexp")
    if op in ("amax", "amin"):
        return Reduction(op[1:].title(), source, tuple(dims), **options).result()
    accumulator = "Sum<float>" if count <= LONGEST_FLOAT_SUM else "Sum<double>"
    divisor = count if op == "mean" else divisor
    finish = f"1.0 / {divisor}" if divisor > 1 else ""
    return Reduction(accumulator, source, tuple(dims), finish, **options).result()


def _dims(source: Field, given: int | Sequence[int] | None) -> tuple[int, ...]:
    rank = len(source.shape)
    dims = [given] if isinstance(given, int) else given or range(rank)
    return tuple(sorted(d % rank for d in dims)) if rank else ()


def _reduction(node: Node, a: Arguments) -> Field:
    return _reduce(node.op, a["self"], a["dim"])


def _vector_norm(node: Node, a: Arguments) -> Field | None:
    x = a["self"]
    if a["ord"] not in (1, 2):
        return None
    terms = pointwise("fabsf({0})" if a["ord"] == 1 else "square({0})", x)
    total = _reduce("sum", terms, _dims(x, a["dim"]))
    return total if a["ord"] == 1 else pointwise("sqrtf({0})", total)


def _loss(node: Node, a: Arguments) -> Field | None:
    if a.get("beta") == 0:
        return None
    losses = _formula(LOSSES[node.op], a)
    op = (None, "mean", "sum")[a["reduction"]]
    return _reduce(op, losses, _dims(losses, None)) if op else losses


def _softmax(node: Node, a: Arguments) -> Field:
    x = a["self"]
    row = Reduction("Softmax", x, _dims(x, a["dim"]), label=node.op)
    if node.op == "softmax":
        return pointwise("fast_exp({0} - {1}) * {2}", x, row.result(".top"), row.result(".scale"))
    return pointwise("{0} - {1} - {2}", x, row.result(".top"), row.result(".log_total"))


def _pool(node: Node, a: Arguments) -> Field | None:
    is_max = node.op.startswith("max")
    uneven = a.get("ceil_mode") or (any(a["padding"]) and not a.get("count_include_pad", True))
    if not is_max and (uneven or a.get("divisor_override")):
        return None
    x, shape, rank = a["self"], node.result.shape, len(a["stride"])
    dilation = a.get("dilation", (1,) * rank)

    def element(read: Reader, point: Point) -> Expression:
        """Past an edge it reads the edge instead, and then discards that."""
        inside, tests, tested = list(point[: -2 * rank]), [], list[Index]()
        for d, (padding, size) in enumerate(zip(a["padding"], x.shape[-rank:], strict=True)):
            at = dot((point[d - 2 * rank], point[d - rank]), (a["stride"][d], dilation[d]))
            if padding or at.largest >= size:
                tested.append(at)
                tests.append(f"within({{{len(tested)}}} - {padding}, {size})")
                at = Index.of(Clipped(at, padding, size))
            inside.append(at)
        value, neutral = read(x, tuple(inside)), "-INFINITY" if is_max else "0.0f"
        return (
            Call(f"{' & '.join(tests)} ? {{0}} : {neutral}", (value, *tested)) if tests else value
        )

    windows = Field((*shape, *a["kernel_size"]), (x,), element)
    names = dimension_names(len(shape))
    names += [f"k{name}" for name in names[-rank:]]
    dims = range(len(shape), len(shape) + rank)
    op = "amax" if is_max else "mean"
    return _reduce(op, windows, dims, names=names, is_window=True, label=node.op)


def _tap_sums(node: Node, a: Arguments) -> Field:
    x, d = a["self"], a["dim"]
    starts, stops, steps = zip(*a["slices"], strict=True)
    start, stop = (f"pick({{1}}, {', '.join(map(str, ends))})" for ends in (starts, stops))
    stride = max(steps)
    on_stride = f" & (({{2}} - {start}) % {stride} == 0)" if stride > 1 else ""
    formula = f"({{2}} >= {start}) & ({{2}} < {stop}){on_stride} ? {{0}} : 0.0f"

    def element(read: Reader, point: Point) -> Expression:
        return Call(formula, (read(x, (*point[:d], *point[d + 1 :])), point[d], point[d + 1]))

    taken = Field((*x.shape[:d], len(a["slices"]), *x.shape[d:]), (x,), element)
    names = dimension_names(len(x.shape))
    names.insert(d, "tap")
    return _reduce("sum", taken, [d + 1], a["divisor"], names=names, label=node.op)


def moments(
    x: Field, dims: Sequence[int], eps: float, correction: float = 1, **options: Any
) -> Reduction:
    finish = f"{math.prod(x.shape[d] for d in dims)}, {eps!r}, {correction!r}"
    return Reduction("Moments", x, tuple(dims), finish, label="moments", **options)


def _variance(node: Node, a: Arguments) -> Field:
    correction = a.get("correction", a.get("unbiased"))
    x, correction = a["self"], 1 if correction is None else float(correction)
    variance = moments(x, _dims(x, a.get("dim")), 0, correction).result(".variance")
    return variance if node.op == "var" else pointwise("sqrtf({0})", variance)


def normalise(x: Field, statistics: Reduction) -> Field:
    return pointwise("({0} - {1}) * {2}", x, statistics.result(".mean"), statistics.result(".rstd"))


def scale_and_shift(x: Field, a: Arguments, *, channels: bool) -> Field:
    for name, formula in (("weight", "{0} * {1}"), ("bias", "{0} + {1}")):
        if a.get(name):
            x = pointwise(formula, x, by_channel(a[name], len(x.shape)) if channels else a[name])
    return x


def _layer_norm(node: Node, a: Arguments) -> Field:
    x = a["input"]
    dims = range(len(x.shape))[-len(a["normalized_shape"]) :]
    if node.op == "layer_norm":
        return scale_and_shift(normalise(x, moments(x, dims, a["eps"])), a, channels=False)
    power = _reduce("mean", pointwise("square({0})", x), dims)
    scale = pointwise("1.0f / sqrtf({0} + {1})", power, 2**-23 if a["eps"] is None else a["eps"])
    return scale_and_shift(pointwise("{0} * {1}", x, scale), a, channels=False)


def _group_norm(node: Node, a: Arguments) -> Field:
    shape, groups = a["input"].shape, a["num_groups"]
    x = reshape(a["input"], (shape[0], groups, shape[1] // groups, *shape[2:]))
    batch, *names = dimension_names(len(shape))
    statistics = moments(x, range(2, len(x.shape)), a["eps"], names=[batch, "g", *names])
    return scale_and_shift(reshape(normalise(x, statistics), shape), a, channels=True)


def _channel_norm(node: Node, a: Arguments) -> Field | None:
    """Batch and instance norm, where they leave running statistics alone."""
    x, rank = a["input"], len(a["input"].shape)
    if node.effect:
        return None
    if a.get("training") or a.get("use_input_stats"):
        dims = [0] * (node.op == "batch_norm") + list(range(2, rank))
        return scale_and_shift(normalise(x, moments(x, dims, a["eps"])), a, channels=True)
    mean, variance = by_channel(a["running_mean"], rank), by_channel(a["running_var"], rank)
    x = pointwise("({0} - {1}) * (1.0f / sqrtf({2} + {3}))", x, mean, variance, a["eps"])
    return scale_and_shift(x, a, channels=True)


def _permute(node: Node, a: Arguments) -> Field:
    back = [a["dims"].index(d) for d in range(len(a["dims"]))]
    return view(a["self"], node.result.shape, lambda point: tuple(point[d] for d in back))


LOWERINGS: dict[str, Callable[[Node, Arguments], Field | None]] = {
    **dict.fromkeys(POINTWISE, _pointwise),
    **dict.fromkeys(LOSSES, _loss),
    **dict.fromkeys(POOLS, _pool),
    **dict.fromkeys(REDUCTIONS, _reduction),
    **dict.fromkeys(("softmax", "log_softmax"), _softmax),
    **dict.fromkeys(("layer_norm", "rms_norm"), _layer_norm),
    **dict.fromkeys(("batch_norm", "instance_norm"), _channel_norm),
    **dict.fromkeys(("var", "std"), _variance),
    "clamp": _clamp,
    "gelu": _gelu,
    "group_norm": _group_norm,
    "linalg_vector_norm": _vector_norm,
    "permute": _permute,
    "pow": _pow,
    "reshape": lambda node, a: reshape(a["self"], node.result.shape),
    "tap_sums": _tap_sums,
}
