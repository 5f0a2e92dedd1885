import random
from itertools import product

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from sandbox.graph.records import Symbol, Value
from sandbox.graph.rewrites import rewrites, simplify
from sandbox.graph.trace import trace


class After(nn.Module):
    """A layer, then a function of its output and of a weight for each channel."""

    def __init__(self, layer, function):
        super().__init__()
        self.layer, self.function = layer, function
        self.weight = nn.Parameter(torch.randn(6, 1, 1))

    def forward(self, x):
        return self.function(self.layer(x), self.weight)


def tap_sums(self, dim, slices, divisor):
    sums = [self.movedim(dim, 0)[slice(*bounds)].sum(0) for bounds in slices]
    return torch.stack(sums, dim) / divisor


def run(graph, model, x):
    tensors = {"x": x} | {w.name: eval(w.name, {"self": model}) for w in graph.weights}

    def real(argument):
        if isinstance(argument, Value):
            return tensors[argument.name]
        if isinstance(argument, Symbol):
            return eval(argument.python, {"torch": torch, "device": "cpu"})
        return tuple(map(real, argument)) if isinstance(argument, tuple) else argument

    for node in graph.nodes:
        own = {"tap_sums": tap_sums, "constant": torch.tensor}.get(node.op)
        function = own or getattr(getattr(torch.ops.aten, node.op), node.overload)
        made = function(**{name: real(argument) for name, argument in node.arguments.items()})
        for value, tensor in zip(node.results, made if node.packed else [made], strict=True):
            assert tensor.shape == value.shape
            tensors[value.name] = tensor
    return tensors[graph.outputs[0].name]


@torch.no_grad()
def simplified(layer, function, shape=(2, 4, 13, 11)):
    """Checks that the simpler graph is exact for signed weights, and gives it with its remarks."""
    torch.manual_seed(0)
    model, x = After(layer, function).double(), 3 * torch.randn(shape, dtype=torch.float64)
    graph = trace(model, [x])
    for weight in model.parameters():
        weight.normal_()
    simple = simplify(graph)
    torch.testing.assert_close(run(simple, model, x), model(x), rtol=1e-10, atol=1e-10)
    return simple, " ".join(rewrites(graph))


CONV, LINEAR = nn.Conv2d(4, 6, 3), nn.Linear(11, 8)


@pytest.mark.parametrize(
    ("function", "left", "remark"),
    [
        (lambda y, w: F.leaky_relu(y.relu()), ["relu"], "never negative"),
        (lambda y, w: F.hardtanh(y.tanh() / 2 + 0.5), ["tanh", "div", "add"], "lies in [0, 1]"),
        (lambda y, w: y * 1.0 + 0, [], "its operand is 1.0"),
        (lambda y, w: F.adaptive_max_pool2d(y, 1).mean((2, 3)), ["amax", "reshape"], "size 1"),
        (lambda y, w: F.max_pool2d(F.max_pool2d(y, 2), 3, 1), ["max_pool2d"], "window [6, 6]"),
        (lambda y, w: y.sigmoid().min(1)[0], ["amin", "sigmoid"], "never decreases"),
        (lambda y, w: (y.exp(), y.sin())[1], ["sin"], "dropped: those of `exp`"),
        (lambda y, w: F.max_pool2d(y, 2), ["max_pool2d"], "first [10, 8] of its input's [11, 9]"),
        (lambda y, w: F.avg_pool2d(y * w, 3, 2), ["mul", "avg_pool2d"], "they are one convolution"),
        (lambda y, w: F.instance_norm(y), ["instance_norm"], "cancels the bias"),
    ],
)
def test_a_saving_is_found_and_named(function, left, remark):
    graph, remarks = simplified(CONV, function)
    assert [node.op for node in graph.nodes] == ["conv2d", *left]
    assert remark in remarks


@pytest.mark.parametrize(
    "function",
    [
        lambda y, w: F.leaky_relu(y.relu() * w),
        lambda y, w: (y.relu() * -2).relu(),
        lambda y, w: F.gelu(y).amax(1),
        lambda y, w: F.max_pool2d(F.max_pool2d(y, 3, 2), 2, padding=1),
        lambda y, w: F.avg_pool2d(F.max_pool2d(y, 1, 2), 2, 1),
        lambda y, w: (y * w).sum(1),
        lambda y, w: (w / y).mean((2, 3)),
        lambda y, w: y - y.mean((2, 3), keepdim=True),
        lambda y, w: F.group_norm(y, 2),
        lambda y, w: y.max(1)[1],
        lambda y, w: torch.min(y, torch.tensor(0.5)).transpose(1, -1).flatten(1).clip(-1),
    ],
)
def test_nothing_is_claimed_that_holds_only_for_some_weights(function):
    assert simplified(CONV, function)[1] == ""


@pytest.mark.parametrize(
    ("layer", "function"),
    [
        (CONV, lambda y, w: (w * (y - w) / 3 + 2).sum((2, 3))),
        (CONV, lambda y, w: torch.sub(w, y, alpha=2).mean()),
        (CONV, lambda y, w: (y + w).sum(1, keepdim=True)),
        (LINEAR, lambda y, w: (y * 2).sum(-1)),
        (LINEAR, lambda y, w: y.mean((0, 2))),
        (LINEAR, lambda y, w: F.avg_pool1d(y.flatten(0, 1), 3, 2)),
        (nn.Identity(), lambda y, w: (y[..., :6] @ w[:, 0].expand(6, 9)).sum(3)),
    ],
)
def test_a_linear_reduction_shrinks_the_layer_before_it(layer, function):
    graph, remarks = simplified(layer, function)
    (smaller,) = (node for node in graph.nodes if node.op in ("conv2d", "linear", "matmul"))
    assert smaller.result.size == graph.outputs[0].size
    assert "passes through" in remarks


@pytest.mark.parametrize("seed", range(24))
def test_a_mean_passes_through_any_convolution_borders_included(seed):
    rng = random.Random(seed)
    size, stride, padding, dilation = (
        (rng.randint(low, high), rng.randint(low, high))
        for low, high in [(1, 4), (1, 3), (0, 3), (1, 2)]
    )
    options = {"dilation": dilation, "groups": rng.choice([1, 2]), "bias": rng.random() < 0.7}
    if seed % 2:
        extra = tuple(rng.randrange(s) for s in stride)
        layer = nn.ConvTranspose2d(4, 6, size, stride, padding, extra, **options)
    else:
        layer = nn.Conv2d(4, 6, size, stride, padding, **options)
    dims = rng.choice([(2,), (3,), (2, 3), (0, 2, 3)])
    graph, _ = simplified(layer, lambda y, w: y.mean(dims))
    assert "tap_sums" in [node.op for node in graph.nodes]


@pytest.mark.parametrize("transposed", [False, True])
def test_an_average_pool_and_a_convolution_become_one(transposed):
    merged = 0
    for size, padding, window in product([1, 2, 3, 5], [0, 1, 2], [(2, 2), (3, 2)]):
        if transposed:
            layer = nn.ConvTranspose2d(4, 6, size, window, padding, padding % 2, groups=2)
        else:
            layer = nn.Conv2d(4, 6, size, 1, padding, groups=2)
        graph, _ = simplified(layer, lambda y, w, k=window: F.avg_pool2d(w - y / 2, k))
        merged += graph.nodes[-1].op == "sub"
    assert merged >= (4 if transposed else 24)


def test_an_unread_border_is_named_in_an_output_and_not_in_a_merged_filter():
    layer = nn.ConvTranspose2d(4, 6, 3, 2, 1)
    assert "first [24, 20] of" in simplified(layer, lambda y, w: F.max_pool2d(y, 2))[1]
    assert "reads only" not in simplified(layer, lambda y, w: F.avg_pool2d(y, 2))[1]


def test_running_statistics_outlive_an_unused_batch_norm():
    model = After(nn.Sequential(nn.Conv2d(4, 6, 3), nn.BatchNorm2d(6)), lambda y, w: w + 1)
    graph = trace(model, [torch.rand(2, 4, 5, 5)])
    assert "batch_norm" in [node.op for node in simplify(graph).nodes]
    assert "still enters the running mean" in " ".join(rewrites(graph))
