"""The ways in which modules are put together. `capture` itself checks every output."""

import collections
import dataclasses
import enum
import functools
import inspect
import math
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from agent.capturing import CaptureError
from agent.drafter.reference import model_source

X = torch.linspace(-2, 2, 48).view(2, 3, 8)


def encoder():
    layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False).eval()


class ChannelNorm(nn.LayerNorm):
    def forward(self, x):
        return super().forward(x.mT).mT


class Scaled(ChannelNorm):
    factor = 3

    def forward(self, x):
        return super().forward(x) * self.twice + self.shift(x)

    @property
    def twice(self):
        return 2 * self.factor

    @staticmethod
    def shift(x):
        return x.mean()


class Kind(enum.Enum):
    SOFT, HARD = 1, 2


@dataclasses.dataclass
class Options:
    kind: Kind = Kind.SOFT
    width: int = 8

    def root(self):
        return math.sqrt(self.width)


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return 2 * x

    @staticmethod
    def backward(context, gradient):
        return 2 * gradient


def negated(function):
    @functools.wraps(function)
    def wrapper(*args):
        return -function(*args)

    return wrapper


class Assorted(nn.Module):
    def __init__(self, power):
        super().__init__()
        self.options, self.lock = Options(), threading.Lock()
        self.steps = [lambda x: x + power, lambda x: x * 2, functools.partial(F.elu, alpha=0.5)]
        self.steps.append(F.logsigmoid)
        self.finish = self.gate
        self.gains = nn.ParameterList([torch.randn(8), torch.ones(8)])
        self.heads = nn.ModuleDict({"a b": nn.Linear(8, 8), "if": nn.PReLU()})

    @negated
    def gate(self, x):
        return Doubling.apply(x) if self.options.kind is Kind.SOFT else x

    @torch.no_grad()
    def forward(self, x):
        for step in [*self.steps, *self.heads.values()]:
            x = step(x)
        return {"y": self.finish(x) / self.options.root(), "rest": (self.gains[0] * x, None, 1)}


def altered():
    block = nn.Sequential(collections.OrderedDict(a=nn.Linear(8, 8), b=nn.LayerNorm(8)))
    block.a.bias, block.b.eps = None, 0.5
    block.b.register_buffer("seen", torch.rand(3))
    return block


def local():
    gain = 3

    class Local(nn.Module):
        def forward(self, x):
            return x * gain

    return Local()


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Conv1d(3, 6, 3, padding="same", groups=3, bias=False, padding_mode="reflect"),
        lambda: nn.Sequential(nn.BatchNorm1d(3), nn.Dropout(), nn.MaxPool1d(2), nn.Flatten()),
        lambda: nn.LSTM(8, 4, 2, batch_first=True, bidirectional=True),
        lambda: nn.Sequential(ChannelNorm(3), Scaled(3), Scaled(3, eps=0.1)),
        lambda: Assorted(2),
        encoder,
        altered,
        local,
    ],
)
def test_a_module_is_rebuilt_with_its_keys(captured, make):
    module = make()
    problem = captured(module, X)
    assert list(problem.model().state_dict()) == list(module.state_dict())
    assert "test_modules" not in problem.text
    alone = {}
    exec(model_source(problem.text), alone)
    assert alone["Model"]()(X) is not None and "get_inputs" not in alone


def test_ties_frozen_parts_and_types_are_kept(captured):
    shared = nn.Linear(8, 8)
    block = nn.Sequential(shared, nn.Linear(8, 8), shared, nn.BatchNorm1d(3)).bfloat16()
    block[1].weight = shared.weight
    block[3].float().eval().requires_grad_(False)
    problem = captured(block, X.bfloat16())
    model = problem.model()
    assert model[0] is model[2] and model[1].weight is model[0].weight
    assert model.training and not model[3].training and not model[3].weight.requires_grad
    assert problem.names["CAPTURED"]["precision"] == "bf16"


def test_a_wrapper_around_the_whole_is_taken_off(captured):
    wrapped = nn.DataParallel(nn.Linear(8, 2)).cpu()
    assert list(captured(wrapped, X).data["weights"]) == ["weight", "bias"]


@pytest.mark.slow
def test_a_compiled_module_is_captured_as_written(captured):
    assert list(captured(torch.compile(nn.Linear(8, 2)), X).data["weights"]) == ["weight", "bias"]


class Flexible(nn.Module):
    def forward(self, x, shift=1.0, scale=2.0, *, power, unused=5, **options):
        return (x + shift + unused) ** power * scale + options.get("extra", 7)


def test_keywords_become_positional_and_still_work_by_name(captured):
    calls = [((X,), {"power": 2, "scale": 3.0}), ((X,), {"extra": X, "power": 1})]
    problem = captured(Flexible(), calls=calls)
    model = problem.model()
    names = ["x", "shift", "scale", "power", "extra", "unused", "options"]
    assert list(inspect.signature(model.forward).parameters) == names
    assert problem.inputs(0)[1:] == [1.0, 3.0, 2] and len(problem.inputs(1)) == 5
    assert torch.equal(model(X, unused=0, power=3), Flexible()(X, unused=0, power=3))


class Tables(nn.Module):
    def __init__(self, length, base=100.0):
        super().__init__()
        self.base = base
        angles = torch.arange(length)[:, None] / base ** (torch.arange(0, 8, 2) / 8)
        table = torch.zeros(length, 8)
        table[:, 0::2], table[:, 1::2] = angles.sin(), angles.cos()
        self.register_buffer("table", table, persistent=False)
        self.causal = torch.full((8, 8), -math.inf).triu(1)
        self.window = torch.from_numpy(np.hanning(8)).float()

    def forward(self, x):
        return (x + self.table[:3]) * self.window + self.causal[:3]


def test_tables_outside_the_checkpoint_are_exact(captured):
    module = Tables(5000, base=50.0).half()
    with pytest.raises(CaptureError, match=r"is a tensor that is in no checkpoint.*init="):
        captured(module, X)
    problem = captured(module, X, init={Tables: {"length": 5000}})
    for name in ("table", "causal", "window"):
        assert torch.equal(getattr(problem.model(), name), getattr(module, name))
    assert len(problem.text) < 3000 and not problem.data["weights"]


def test_a_tensor_of_unknown_origin_is_written_out_only_if_asked(captured):
    module, init = Tables(3), {Tables: {"length": 3}}
    module.window = torch.rand(8)
    with pytest.raises(CaptureError, match=r"window .*inline_tensors"):
        captured(module, X, init=init)
    assert repr(module.window[0].item()) in captured(module, X, inline_tensors=True).text


def hooked():
    layer = nn.Linear(8, 8)
    layer.register_forward_hook(lambda *_: None)
    return nn.Sequential(layer)


def half_in_training():
    block = nn.Sequential(nn.Dropout()).eval()
    block[0].train()
    return block


class Boxed(nn.Module):
    def forward(self, x):
        return Options(width=x)


def sourceless():
    scope = {"nn": nn, "__name__": "__main__"}
    exec("class Typed(nn.Module):\n    def forward(self, x): return x", scope)
    return scope["Typed"]()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (hooked, r"0 \(Linear\) has a forward hook"),
        (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(8, 8)), "remove_parametrizations"),
        (lambda: nn.Sequential(nn.DataParallel(nn.ReLU())), "wrapper"),
        (lambda: nn.LazyLinear(2), "Call it once"),
        (lambda: nn.Linear(8, 8, device="meta"), "is on meta"),
        (half_in_training, r"Call eval\(\)"),
        (Boxed, "The output is a Options"),
        (sourceless, "source of Typed.forward cannot be found"),
        (lambda: F.relu, "takes a torch.nn.Module"),
    ],
)
def test_what_cannot_be_captured_is_explained(captured, make, message):
    with pytest.raises(CaptureError, match=message):
        captured(make(), X)


def test_autocast_is_refused(captured):
    with torch.autocast("cpu"), pytest.raises(CaptureError, match="Autocast is on"):
        captured(nn.Linear(8, 8), X)
