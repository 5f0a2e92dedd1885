"""Savings that only a kernel can take, since no call of PyTorch's expresses them."""

from sandbox.graph.editor import Editor
from sandbox.graph.records import Node, Value
from sandbox.graph.spelling import CONVOLUTIONS, is_plain_convolution, is_plain_pool


def remark(edit: Editor, node: Node) -> None:
    for find in (_unread_border, _average_of_affine, _bias_before_norm, _norm_after_layer):
        if sentence := find(edit, node):
            edit.remarks.append(sentence)


def _unread_border(edit: Editor, node: Node) -> str | None:
    maker = edit.private_maker(node["self"]) if is_plain_pool(node) else None
    if maker is None or maker.op == "constant_pad_nd":  # padding is no work to save
        return None
    rank = len(node["stride"])
    sides = node["self"].shape[-rank:]
    windows = zip(node.result.shape[-rank:], node["kernel_size"], node["stride"], strict=True)
    read = tuple((n - 1) * stride + size for n, size, stride in windows)
    if read == sides:
        return None
    return (
        f"`{node.op}` reads only the first {list(read)} of its input's {list(sides)} positions: "
        "the rest are computed and then dropped, unless a norm needs them for its statistics."
    )


def _average_of_affine(edit: Editor, node: Node) -> str | None:
    if node.op != "mean" and not (node.op.startswith("avg_pool") and is_plain_pool(node)):
        return None
    maker = edit.private_maker(node["self"])
    while maker and maker.op in ("add", "sub", "mul", "div") and _is_by_channel(maker):
        maker = edit.private_maker(maker["self"])
    if maker is None:
        return None
    first = min(node["dim"]) if node.op == "mean" else len(node["self"].shape) - int(node.op[-2])
    if first >= 2 and maker.op in ("batch_norm", "instance_norm", "group_norm"):
        return (
            f"`{node.op}` passes through `{maker.op}`, which only scales and shifts each channel: "
            "average first and normalise the small result, with the statistics of the whole input."
        )
    if first >= 2 and node.op != "mean" and maker.op in CONVOLUTIONS:
        return (
            f"`{node.op}` passes through `{maker.op}`: together they are one convolution, whose "
            "filter is the sum of the shifted filters, evaluated only at the pooled positions."
        )
    return None


def _is_by_channel(node: Node) -> bool:
    other = node["other"]
    if "rounding_mode" in node.arguments:
        return False
    if not isinstance(other, Value):
        return True
    sides = len(node.result.shape) - 2
    return sides > 0 and set(other.shape[-sides:]) <= {1}


def _layer_before(edit: Editor, norm: Node) -> Node | None:
    """The layer whose output channels are the norm's channels."""
    layer = edit.private_maker(norm["input"])
    if layer is None:
        return None
    is_linear = layer.op == "linear" and len(layer.result.shape) == len(layer["weight"].shape) == 2
    return layer if is_linear or is_plain_convolution(layer) else None


def _bias_before_norm(edit: Editor, node: Node) -> str | None:
    flag = {"batch_norm": "training", "instance_norm": "use_input_stats"}.get(node.op)
    layer = _layer_before(edit, node) if flag and node[flag] else None
    if layer is None or layer["bias"] is None:
        return None
    but = ", though it still enters the running mean" if node["running_mean"] else ""
    return (
        f"`{node.op}` subtracts each channel's mean, which cancels the bias of `{layer.op}`{but}."
    )


def _norm_after_layer(edit: Editor, node: Node) -> str | None:
    layer = _layer_before(edit, node) if node.op == "batch_norm" and not node["training"] else None
    if layer is None:
        return None
    return f"`batch_norm` uses running statistics, so it folds into the weights of `{layer.op}`."
