"""The Python for a call that stays with PyTorch."""

import math
from collections.abc import Callable

from sandbox.graph.records import Argument, Node, Symbol, Value
from sandbox.graph.spelling import CONVOLUTIONS

_FAMILIAR = {
    **{op: f"torch.{op}" for op in (*CONVOLUTIONS, "bmm", "cat", "matmul")},
    **{op: f"torch.nn.functional.{op}" for op in ("linear", "scaled_dot_product_attention")},
}
_CONVOLUTION_DEFAULTS = {"stride": 1, "padding": 0, "output_padding": 0, "dilation": 1, "groups": 1}


def python(argument: Argument, tensor: Callable[[Value], str]) -> str:
    if isinstance(argument, Value):
        return tensor(argument)
    if isinstance(argument, Symbol):
        return argument.python
    if isinstance(argument, tuple):
        items = [python(item, tensor) for item in argument]
        return f"({', '.join(items)}{',' * (len(items) == 1)})"
    if isinstance(argument, float) and not math.isfinite(argument):
        return f'float("{argument}")'
    return repr(argument)


def call(node: Node, tensor: Callable[[Value], str]) -> str:
    """A statement that makes the node's results. `tensor` gives the Python for an operand."""
    function = _FAMILIAR.get(node.op, f"torch.ops.aten.{node.op}.{node.overload}")
    words = [
        python(argument, tensor) if n == 0 else f"{name}={python(argument, tensor)}"
        for n, (name, argument) in enumerate(node.arguments.items())
        if not (node.op in CONVOLUTIONS and _is_default(name, argument))
    ]
    if node.op == "constant":
        function, device = "torch.tensor", '"cpu"' if node.result.elsewhere else "device"
        words += [f"dtype=torch.{node.result.dtype}", f"device={device}"]
    names = ", ".join([*(value.name for value in node.results), *["*_"] * node.packed])
    return f"{names} = {function}({', '.join(words)})"


def _is_default(name: str, argument: Argument) -> bool:
    sizes = argument if isinstance(argument, tuple) else (argument,)
    return all(size == _CONVOLUTION_DEFAULTS.get(name) for size in sizes)
