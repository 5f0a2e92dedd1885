"""`capture` as a user calls it, with its check in a fresh process."""

import importlib
import random
import subprocess
import sys

import pytest
import torch
from torch import nn

from agent import capture
from agent.capturing import CaptureError
from agent.problems.load import load_problem

PACKAGE = {
    "__init__.py": "",
    "training.py": "SECRET = 'unrelated'",
    "ops.py": """
import torch
GAIN = 1.5
def swish(x): return x * torch.sigmoid(GAIN * x)
def unused(x): return x
""",
    "model.py": """
import torch
from torch import nn
from . import ops, training

class Model(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.config = config
        self.linear, self.norm = nn.Linear(config.width, 8), nn.BatchNorm1d(8)
        self.scale = nn.Parameter(torch.randn(8))

    def forward(self, x: torch.Tensor, *, residual=None) -> torch.Tensor:
        from .ops import GAIN
        y = ops.swish(self.norm(self.linear(x.mul_(GAIN)))) * self.scale * self.config.gain
        return y if residual is None else y + residual

    def save(self):
        return training.SECRET

class Config:
    width, gain, token = 8, 2.0, "hunter2"
""",
}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    def make(files, installed=False):
        root = tmp_path / "repository"
        (root / "shop").mkdir(parents=True)
        for name, text in files.items():
            (root / "shop" / name).write_text(text)
        if installed:
            (root / "shop-1.2.dist-info").mkdir()
            (root / "shop-1.2.dist-info/METADATA").write_text("Name: shop\nVersion: 1.2\n")
        monkeypatch.syspath_prepend(root)
        monkeypatch.setenv("PYTHONPATH", str(root))
        return importlib.import_module("shop.model")

    yield make
    for name in [name for name in sys.modules if name.partition(".")[0] == "shop"]:
        del sys.modules[name]


def test_importing_agent_does_not_import_torch():
    code = "import agent, sys; assert 'torch' not in sys.modules and not hasattr(agent, 'other')"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_block_leaves_its_repository_and_is_left_untouched(repository, tmp_path):
    shop = repository(PACKAGE)
    block, x, larger = shop.Model(shop.Config()), torch.randn(4, 8), torch.randn(6, 8)
    before = {k: v.clone() for k, v in {**block.state_dict(), "x": x}.items()}
    states = torch.get_rng_state(), random.getstate()

    calls = [((x,), {}), ((), {"x": larger, "residual": larger})]
    path = capture(block, tmp_path / "out/block.py", calls=calls)

    torch.testing.assert_close({**block.state_dict(), "x": x}, before, rtol=0, atol=0)
    assert torch.equal(states[0], torch.get_rng_state()) and states[1] == random.getstate()
    assert sorted(p.name for p in path.parent.iterdir()) == ["block.pt", "block.py"]
    text = path.read_text()
    assert 'CAPTURED = {"data": "block.pt", "mode": "train", "calls": 2}\ncall = 0\n' in text
    assert "def swish" in text and "It needs PyTorch alone." in text
    assert not any(word in text for word in ("shop", "unused", "SECRET", "hunter2"))
    assert not any(f"{value:.3f}" in text for value in block.scale.tolist())
    assert load_problem(str(path)).companions == {}
    data = torch.load(path.with_suffix(".pt"), weights_only=True)
    torch.testing.assert_close(data["weights"], block.state_dict())
    torch.testing.assert_close(data["inputs"], [[x], [larger, larger]])


LIBRARY = {
    "__init__.py": "",
    "caches.py": "class Cache: pass\nclass Output(dict): pass",
    "kinds.py": """
import functools
class Registry(dict): pass
def deprecated(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))
def squared(x): return x * x
KINDS = Registry(squared=squared)
""",
    "model.py": """
from torch import nn
from .caches import Cache, Output
from .kinds import KINDS, deprecated

class Layer(nn.Module):
    kind = "squared"

    @deprecated
    def forward(self, x, cache=None, named=False):
        if cache is not None:
            assert isinstance(cache, Cache)
        y = KINDS[self.kind](x)
        if named:
            return Output(y=y)
        return y
""",
}


@pytest.mark.parametrize(
    ("named", "needs"), [(False, "not take import shop==1.2"), (True, "PyTorch and shop==1.2")]
)
def test_a_library_is_imported_only_where_it_is_needed(repository, tmp_path, named, needs):
    layer = repository(LIBRARY, installed=True).Layer()
    text = capture(layer, tmp_path / "p.py", (torch.randn(3),), {"named": named}).read_text()
    assert needs in text and "def squared" in text
    assert "\nfrom shop" not in text and "KINDS" not in text


def test_a_hidden_need_of_the_repository_is_found_and_nothing_is_written(repository, tmp_path):
    source = """
import importlib
from torch import nn
class Block(nn.Module):
    def forward(self, x):
        return importlib.import_module("shop.ops").swish(x)
"""
    block = repository(PACKAGE | {"model.py": source}).Block()
    with pytest.raises(CaptureError, match=r"No module named 'shop'.*import_module") as caught:
        capture(block, tmp_path / "out/p.py", (torch.randn(3),))
    assert "class Block" in caught.value.source and not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["problem.py", "problem.pt"])
def test_only_an_earlier_capture_is_overwritten_unasked(captured, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(CaptureError, match=f"{name} exists"):
        captured(nn.ReLU(), torch.randn(3))
    assert (tmp_path / name).read_text() == "mine"
    captured(nn.ReLU(), torch.randn(3), overwrite=True)
    assert "Tanh" in captured(nn.Tanh(), torch.randn(3)).text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"args": torch.ones(2)}, r"args=\(x,\)"),
        ({"calls": []}, "A call is"),
        ({"calls": [(torch.ones(2),)]}, "A call is"),
        ({"args": (1,), "calls": [((1,), {})]}, "not both"),
        ({"kwargs": {"other": 1}}, "does not fit"),
        ({"args": ([torch.ones(2), object()],)}, r"argument input\[1\] is a object"),
        ({"args": (torch.ones(2).to_sparse(),)}, "argument input"),
        ({"args": (torch.ones(3),)}, "itself fails on call 0"),
    ],
)
def test_a_bad_call_is_named(tmp_path, options, message):
    with pytest.raises(CaptureError, match=message):
        capture(nn.Linear(2, 2), tmp_path / "p.py", **options)


@pytest.mark.gpu
def test_a_module_on_the_gpu_stays_there(tmp_path):
    block = nn.Sequential(nn.Linear(8, 8), nn.Dropout()).cuda().bfloat16()
    x = torch.randn(4, 8, device="cuda", dtype=torch.bfloat16)
    state = torch.cuda.get_rng_state()
    data = torch.load(capture(block, tmp_path / "p.py", (x,)).with_suffix(".pt"))
    assert block[0].weight.is_cuda and torch.equal(state, torch.cuda.get_rng_state())
    assert data["weights"]["0.weight"].is_cpu and data["inputs"][0][0].is_cpu


@pytest.mark.slow
def test_a_llama_layer_needs_only_pytorch(tmp_path):
    llama = pytest.importorskip("transformers.models.llama.modeling_llama")
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}
    config = llama.LlamaConfig(**sizes, num_key_value_heads=2, attn_implementation="sdpa")
    x = torch.randn(2, 5, 32, dtype=torch.bfloat16)
    angles = llama.LlamaRotaryEmbedding(config)(x, torch.arange(5)[None])
    layer = llama.LlamaDecoderLayer(config, 0).bfloat16().eval()
    text = capture(layer, tmp_path / "p.py", (x,), {"position_embeddings": angles}).read_text()
    assert "It needs PyTorch alone." in text and "def rotate_half" in text
