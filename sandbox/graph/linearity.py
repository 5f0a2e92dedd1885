"""Sums and averages that pass through the linear layer or convolution before them."""

from sandbox.graph.editor import Editor
from sandbox.graph.records import Argument, Node, Value
from sandbox.graph.spelling import is_plain_convolution, is_plain_pool, pool, reduce


def sink_reduction(edit: Editor, node: Node) -> Value | None:
    if node.op not in ("sum", "mean") or node["self"].dtype != node.result.dtype:
        return None
    if "float" not in node.result.dtype or not node["self"].size:
        return None
    source, dims = node["self"], node["dim"]
    maker, steps = _behind_affine_steps(edit, source, dims)
    if maker is None or not (layer := _mean_of_layer(edit, maker, dims)):
        return None
    mean, how = layer
    between = ", and the constant scales and shifts after it" if steps else ""
    edit.remarks.append(
        f"`{node.op}` over dimensions {list(dims)} passes through `{maker.op}`{between}: {how}. "
        f"The {list(source.shape)} output need never be computed."
    )
    for step, operand in reversed(steps):
        side = "other" if operand == "self" else "self"
        changes = {operand: mean}
        if isinstance(step[side], Value):
            changes[side] = _mean(edit, step[side], _own_dims(step[side], source, dims))
        mean = edit.vary(step, mean.shape, **changes)
    if node.op == "sum":
        count = source.size // mean.size
        mean = edit.add("mul.Tensor", mean.shape, mean, self=mean, other=count)
    return edit.reshape(mean, node.result.shape)


def sink_pool_into_linear(edit: Editor, node: Node) -> Value | None:
    if node.op != "avg_pool1d" or not is_plain_pool(node):
        return None
    layer = edit.private_maker(node["self"])
    if layer and layer.op == "reshape" and layer["self"].shape[-1:] == layer.result.shape[-1:]:
        layer = edit.private_maker(layer["self"])
    if layer is None or layer.op != "linear" or len(layer["weight"].shape) != 2:
        return None
    edit.remarks.append(
        "`avg_pool1d` over the features passes through `linear`: pool the rows of the weight, "
        "and the bias, and the product is that much smaller."
    )
    features = node.result.shape[-1]

    def pooled(weight: Value) -> Value:
        rows = edit.reshape(weight, (1, weight.shape[0], weight.size // weight.shape[0]))
        rows = pool(edit, "avg_pool2d", rows, (*node["kernel_size"], 1), (*node["stride"], 1))
        return edit.reshape(rows, (features, *weight.shape[1:]))

    bias = layer["bias"] and pooled(layer["bias"])
    shape = (*layer.result.shape[:-1], features)
    product = edit.vary(layer, shape, weight=pooled(layer["weight"]), bias=bias)
    return edit.reshape(product, node.result.shape)


def sink_pool_into_convolution(edit: Editor, node: Node) -> Value | None:
    if not (node.op.startswith("avg") and is_plain_pool(node)):
        return None
    source, window = node["self"], node["kernel_size"]
    sides = tuple(range(len(source.shape)))[-len(window) :]
    layer, steps = _behind_affine_steps(edit, source, sides)
    if not (layer and is_plain_convolution(layer) and len(layer["stride"]) == len(window)):
        return None
    others = [step["other" if operand == "self" else "self"] for step, operand in steps]
    if any(isinstance(other, Value) and _own_dims(other, source, sides) for other in others):
        return None
    if node["stride"] != window or not (pooled := _pooled_convolution(edit, layer, node)):
        return None
    edit.remarks.append(
        f"`{node.op}` passes through `{layer.op}`: together they are one convolution, whose filter "
        f"is the mean of the shifted filters. The {list(source.shape)} output is never needed."
    )
    for step, operand in reversed(steps):
        pooled = edit.vary(step, pooled.shape, **{operand: pooled})
    return pooled


def _pooled_convolution(edit: Editor, layer: Node, average: Node) -> Value | None:
    """Possible where the convolution's stride is 1, or the pool undoes a transposed one's."""
    weight, window, shape = layer["weight"], average["kernel_size"], average.result.shape
    ones, zeros = (1,) * len(window), (0,) * len(window)
    transposed = "transpose" in layer.op
    if layer["dilation"] != ones or layer["stride"] != (window if transposed else ones):
        return None
    before = [size - 1 for size in window]
    changes: dict[str, Argument] = {"stride": window}
    if transposed:
        # Only every `size`th tap of the averaged filter meets an input.
        places = [
            divmod(p + size - 1, size) for p, size in zip(layer["padding"], window, strict=True)
        ]
        before = [size - 1 - phase for size, (_, phase) in zip(window, places, strict=True)]
        changes = {"stride": ones, "padding": tuple(p for p, _ in places), "output_padding": zeros}
        for d, size in enumerate(window):
            taps = (before[d] + weight.shape[d + 2] - 1) // size + 1
            if layer["input"].shape[d + 2] + taps - 1 - 2 * places[d][0] != shape[d + 2]:
                return None
    margins = [(left, size - 1) for left, size in zip(before, window, strict=True)]
    wide = [n + sum(margin) for n, margin in zip(weight.shape[2:], margins, strict=True)]
    pad = tuple(n for margin in reversed(margins) for n in margin)
    weight = edit.add("constant_pad_nd", (*weight.shape[:2], *wide), weight, self=weight, pad=pad)
    weight = pool(edit, average.op, weight, window, layer["stride"])
    return edit.vary(layer, shape, weight=weight, **changes)


def _behind_affine_steps(
    edit: Editor, value: Value, dims: tuple[int, ...]
) -> tuple[Node | None, list[tuple[Node, str]]]:
    """What makes the value, but for scales and shifts; and those, the last first."""
    steps = []
    while (maker := edit.private_maker(value)) and (operand := _affine_in(maker, dims)):
        steps.append((maker, operand))
        value = maker[operand]
    return maker, steps


def _affine_in(node: Node, dims: tuple[int, ...]) -> str | None:
    """The argument that the node only shifts, or scales by one factor all along `dims`."""
    if node.op not in ("add", "sub", "mul", "div") or "rounding_mode" in node.arguments:
        return None
    if any(value.dtype != node.result.dtype for value in node.operands):
        return None
    for operand, side in (("self", node["other"]), ("other", node["self"])):
        if not isinstance(node[operand], Value) or node[operand].shape != node.result.shape:
            continue
        varies = isinstance(side, Value) and _own_dims(side, node.result, dims)
        if node.op in ("add", "sub") or (not varies and (node.op, operand) != ("div", "other")):
            return operand
    return None


def _own_dims(operand: Value, whole: Value, dims: tuple[int, ...]) -> tuple[int, ...]:
    """Those of `dims` along which a broadcast operand varies, as it numbers them."""
    missing = len(whole.shape) - len(operand.shape)
    return tuple(d - missing for d in dims if d >= missing and operand.shape[d - missing] > 1)


def _mean(edit: Editor, value: Value, dims: tuple[int, ...]) -> Value:
    dims = tuple(d for d in dims if value.shape[d] > 1)
    return reduce(edit, "mean", value, dims, True) if dims else value


def _mean_of_layer(edit: Editor, layer: Node, dims: tuple[int, ...]) -> tuple[Value, str] | None:
    shape = tuple(1 if d in dims else n for d, n in enumerate(layer.result.shape))
    if is_plain_convolution(layer):
        return _mean_of_convolution(edit, layer, dims, shape)
    if layer.op not in ("linear", "matmul"):
        return None
    rows, weight = ("input", "weight") if layer.op == "linear" else ("self", "other")
    if len(layer[weight].shape) != 2:
        return None
    last = len(shape) - 1
    changes = {rows: _mean(edit, layer[rows], tuple(d for d in dims if d != last))}
    if last not in dims:
        return edit.vary(layer, shape, **changes), "reduce its input first"
    changes[weight] = _mean(edit, layer[weight], (0 if layer.op == "linear" else 1,))
    if layer.arguments.get("bias"):
        changes["bias"] = _mean(edit, layer["bias"], (0,))
    how = "reduce the weight over its output features first, which leaves a matrix-vector product"
    return edit.vary(layer, shape, **changes), how


def _mean_of_convolution(
    edit: Editor, layer: Node, dims: tuple[int, ...], shape: tuple[int, ...]
) -> tuple[Value, str] | None:
    """Along a reduced side, the input shrinks to one element for each tap of the filter.

    `tap_sums(self, dim, slices, divisor)` makes those: its element `i` along `dim` is the sum of
    `self[start:stop:step]` for the `i`th slice, over `divisor`.
    """
    transposed, source, weight = "transpose" in layer.op, layer["input"], layer["weight"]
    sides = [d for d in dims if d >= 2 and layer.result.shape[d] > 1]
    if (1 in dims and layer["groups"] != 1) or any(
        source.shape[d] <= weight.shape[d] for d in sides
    ):
        return None
    sizes = {
        name: list(layer[name])
        for name in ("stride", "padding", "output_padding", "dilation")
        if name in layer.arguments
    }
    how = []
    if 0 in dims:
        source = _mean(edit, source, (0,))
        how.append("reduce the input over the batch first")
    for d in sides:
        taps = weight.shape[d]
        source = edit.add(
            "tap_sums",
            (*source.shape[:d], taps, *source.shape[d + 1 :]),
            source,
            self=source,
            dim=d,
            slices=_tap_slices(layer, d),
            divisor=layer.result.shape[d],
        )
        for name, size in sizes.items():
            size[d - 2] = 1 if name in ("stride", "dilation") else 0
        if transposed:
            sizes["padding"][d - 2] = taps - 1
    if sides:
        how.append(
            "for each tap of the filter, sum the input positions that it takes to the output "
            "(the borders differ from tap to tap), then apply the weights to those sums"
        )
    bias = layer["bias"]
    if 1 in dims:
        weight, bias = _mean(edit, weight, (int(transposed),)), bias and _mean(edit, bias, (0,))
        how.append("reduce the weight over its output channels first")
    changes = {name: tuple(size) for name, size in sizes.items()}
    mean = edit.vary(layer, shape, input=source, weight=weight, bias=bias, **changes)
    return mean, "; ".join(how)


def _tap_slices(layer: Node, d: int) -> tuple[tuple[int, int, int], ...]:
    """For each tap, the input positions that contribute through it to the output."""
    stride, padding, dilation = (layer[name][d - 2] for name in ("stride", "padding", "dilation"))
    inputs, outputs = layer["input"].shape[d], layer.result.shape[d]
    transposed = "transpose" in layer.op
    slices = []
    for tap in range(layer["weight"].shape[d]):
        shift = tap * dilation - padding
        if transposed:
            used = [i for i in range(inputs) if 0 <= i * stride + shift < outputs]
        else:
            used = [i for i in range(shift, shift + outputs * stride, stride) if 0 <= i < inputs]
        slices.append((used[0], used[-1] + 1, 1 if transposed else stride) if used else (0, 0, 1))
    # A transposed convolution meets its taps in reverse.
    return tuple(reversed(slices) if transposed else slices)
