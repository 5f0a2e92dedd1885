"""Seeded random problems: chains of the operations that the drafter fuses, at odd sizes."""

import random

import torch
import torch.nn.functional as F
from torch import nn

TEMPLATE = """\
import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.nothing = nn.Identity()
{members}

    def forward(self, {inputs}):
{statements}
        return ({inputs},)


def get_inputs():
    return [torch.randn(shape) for shape in {shapes}]


def get_init_inputs():
    return []
"""
ELEMENTWISE = [
    *(f"F.{name}(X)" for name in ("relu", "gelu", "mish", "silu", "hardswish", "hardsigmoid")),
    *(f"F.{name}(X)" for name in ("softplus", "elu", "selu", "logsigmoid", "relu6", "hardtanh")),
    *(f"torch.{name}(X)" for name in ("tanh", "sigmoid", "abs", "neg", "square")),
    "F.gelu(X, approximate='tanh')",
    "F.leaky_relu(X, 0.2)",
    "F.softplus(X, beta=2, threshold=5)",
    "X.clamp(-0.5, 2)",
    "X * -1.5",
    "2 - X / 3",
    "X * torch.sigmoid(X)",
    "torch.exp(X.clamp(max=2))",
    "torch.log(X.abs() + 2)",
    "torch.rsqrt(X * X + 1)",
    "torch.min(X, torch.tensor(0.5))",
    "(X + 1).mul_(0.5)",
]
SIDES = [1, 2, 3, 4, 5, 7, 8, 9, 12, 13, 17, 20]
LONG_SIDES = [33, 64, 100, 257, 1028]


class Chain:
    """Each method draws an expression in `X`, whose shape is `shape`."""

    def __init__(self, rng, members):
        self.rng, self.members = rng, members

    def member(self, python):
        self.members.append(python)
        return f"self.m{len(self.members)}"

    def some_dims(self, shape):
        dims = range(len(shape))
        return sorted(self.rng.sample(dims, min(len(shape), self.rng.choice([1, 1, 2, 3]))))

    def elementwise(self, shape):
        return self.rng.choice(ELEMENTWISE)

    def broadcast(self, shape):
        own = [self.rng.choice([1, n]) for n in shape[self.rng.randrange(len(shape) + 1) :]]
        weight = self.member(f"nn.Parameter(torch.randn({tuple(own)}))")
        forms = ["X + W", "W - X", "X * W", "torch.maximum(X, W)", "torch.sub(X, W, alpha=2)"]
        return self.rng.choice([*forms, "X / (W.abs() + 1)"]).replace("W", weight)

    def reduction(self, shape):
        name = self.rng.choice(["sum", "mean", "amax", "amin", "logsumexp", "norm", "max", "std"])
        dims, keepdim = self.some_dims(shape), self.rng.random() < 0.5
        if name == "max":
            return f"X.max({dims[0]}, {keepdim}).values"
        if self.rng.random() < 0.25:
            return f"X + X.{name}(dim={dims}, keepdim=True)"
        return f"X.{name}(dim={dims}, keepdim={keepdim})"

    def softmax(self, shape):
        return f"X.{self.rng.choice(['softmax', 'log_softmax'])}({self.some_dims(shape)[0]})"

    def pool(self, shape):
        rank, kind = max(len(shape) - 2, 1), self.rng.choice(["max", "avg"])
        size = self.rng.choice([2, 2, 3, 4])
        options = self.rng.choice(
            ["", "", ", 1", ", 2, 1", ", ceil_mode=True", ", 1, 1, dilation=2"]
        )
        return f"F.{kind}_pool{rank}d(X, {size}{options})"

    def norm(self, shape):
        channels, rank = shape[1], max(len(shape) - 2, 1)
        groups = self.rng.choice([g for g in range(1, channels + 1) if channels % g == 0])
        trailing = list(shape[-self.rng.choice([1, 2]) :])
        layers = [
            f"nn.BatchNorm{rank}d({channels})",
            f"nn.BatchNorm{rank}d({channels}).eval()",
            f"nn.InstanceNorm{rank}d({channels}, affine=True)",
            f"nn.GroupNorm({groups}, {channels})",
            f"nn.LayerNorm({trailing})",
            f"nn.RMSNorm({trailing}, eps=1e-6)",
        ]
        return f"{self.member(self.rng.choice(layers))}(X)"

    def layer(self, shape):
        if len(shape) < 3 or self.rng.random() < 0.2:
            return f"{self.member(f'nn.Linear({shape[-1]}, {self.rng.choice(SIDES)})')}(X)"
        kind, channels = self.rng.choice(["Conv", "ConvTranspose"]), self.rng.choice([3, 8, 12, 20])
        size, stride, padding, dilation = (
            self.rng.randint(*r) for r in [(1, 3), (1, 2), (0, 2), (1, 2)]
        )
        sizes = f"{shape[1]}, {channels}, {size}, {stride}, {padding}, dilation={dilation}"
        return f"{self.member(f'nn.{kind}{len(shape) - 2}d({sizes})')}(X)"

    def view(self, shape):
        a, b = self.rng.randrange(len(shape)), self.rng.randrange(len(shape))
        forms = [f"X.transpose({a}, {b})", f"X.flatten({min(a, b)}, {max(a, b)})"]
        return self.rng.choice([*forms, f"X.reshape({list(shape[::-1])})", f"X.flip({a})"])

    def step(self, x, kind):
        """An expression that PyTorch accepts for `x` and whose values vary, with its result."""
        before = len(self.members)
        try:
            python = kind(tuple(x.shape))
            names = {"torch": torch, "F": F, "nn": nn, "X": x, "self": nn.Module()}
            for n in range(before, len(self.members)):
                setattr(names["self"], f"m{n + 1}", eval(self.members[n], names))
            y = eval(python, names)
            # Noise that a later norm would blow up is no test of a kernel.
            names["X"] = x * (1 + 1e-6 * torch.randn_like(x))
            noise = (eval(python, names) - y).abs().max()
            if 1 < y.numel() < 500_000 and y.std() > 0.02 * y.abs().max() > 2000 * noise:
                return python, y
        except (RuntimeError, ValueError, IndexError, TypeError):
            pass
        del self.members[before:]
        return None

    def draw(self, x, length):
        kinds = [self.elementwise] * 3 + [self.reduction, self.norm, self.pool] * 2
        kinds += [self.broadcast, self.broadcast, self.softmax, self.layer, self.view]
        for attempt in range(40):
            opens_with_layer = attempt == 0 and self.rng.random() < 0.6
            made = self.step(x, self.layer if opens_with_layer else self.rng.choice(kinds))
            if made and length:
                yield made[0]
                x, length = made[1], length - 1


def random_problem(seed, chains):
    """The source of a problem with one input and one output for each chain."""
    rng = random.Random(seed)
    members, statements, shapes = [], [], []
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        for n in range(chains):
            shape = [rng.choice(SIDES) for _ in range(rng.randint(2, 5))]
            if len(shape) < 5 and rng.random() < 0.5:
                shape[rng.randrange(len(shape))] = rng.choice(LONG_SIDES)
            shapes.append(shape)
            for python in Chain(rng, members).draw(torch.randn(shape), rng.randint(2, 5)):
                statements.append(f"x{n} = {python.replace('X', f'x{n}')}")
    return TEMPLATE.format(
        members="\n".join(f"        self.m{n + 1} = {m}" for n, m in enumerate(members)),
        inputs=", ".join(f"x{n}" for n in range(chains)),
        statements="\n".join(f"        {statement}" for statement in statements),
        shapes=shapes,
    )
