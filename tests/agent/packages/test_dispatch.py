"""Which calls an exported module gives to its kernel, and that all of them are right."""

import copy
import gc
import io
import weakref

import pytest
import torch
from torch import nn

from sandbox.verdict import Variation
from tests.agent.packages.kernels import PACKING, PROBLEM

X = torch.rand(4, 16)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture
def package(installed):
    return installed()


def answerer(package, block, *args, **kwargs):
    """Checks the answer, and says who gave it."""
    expected = copy.deepcopy(block).reference_forward(*args, **kwargs)
    before = package.counts(block)
    torch.testing.assert_close(block(*args, **kwargs), expected, rtol=1e-4, atol=1e-4)
    [who] = (name for name, count in package.counts(block).items() if count > before[name])
    return who


def test_a_verified_call_goes_to_the_kernel_however_it_is_spelt(package):
    block = package.Model(width=16).eval()
    assert answerer(package, block, X, 2.0) == "kernel"
    assert answerer(package, block, shift=None, scale=2.0, x=X) == "kernel"
    assert package.why_not(block, X, 2.0) is None
    assert block.state_dict().keys() == package.reference.Model(16).state_dict().keys()
    package.parity.test_parity()


@pytest.mark.parametrize(
    ("args", "why"),
    [
        ((torch.rand(3, 16), 2.0), "float32[3, 16]"),
        ((torch.rand(16, 4).t(), 2.0), "strides"),
        ((torch.rand(65)[1:].view(4, 16), 2.0), "64 bytes"),
        ((X,), "1.0"),
        ((X, 2.0, X), "the arguments"),
    ],
)
def test_other_arguments_go_to_the_reference(package, args, why):
    block = package.Model().eval()
    assert answerer(package, block, *args) == "reference"
    assert why in package.why_not(block, *args)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda block: block.train(), "train mode"),
        (lambda block: block.norm.train(), "norm is in train mode"),
        (lambda block: setattr(block.norm, "eps", 0.5), "norm.eps is 0.5"),
        (lambda block: setattr(block, "drop", nn.Tanh()), "drop is a Tanh"),
        (lambda block: block.linear.register_forward_hook(lambda *a: a[2] + 1), "hooks"),
    ],
)
def test_a_module_that_was_changed_uses_the_reference(package, change, why):
    block = package.Model().eval()
    block(X, 2.0)
    change(block)
    assert answerer(package, block, X, 2.0) == "reference"
    assert why in package.why_not(block, X, 2.0)


def test_autocast_gradients_types_and_other_constructor_arguments_use_the_reference(package):
    block = package.Model().eval()
    with torch.autocast("cpu"):
        assert answerer(package, block, X, 2.0) == "reference"
    with torch.enable_grad():
        assert block(X, 2.0).requires_grad
        assert answerer(package, block.requires_grad_(False), X, 2.0) == "kernel"
    torch.testing.assert_close(torch.vmap(lambda x: block(x, 2.0))(X[None])[0], block(X, 2.0))
    assert answerer(package, block.double(), X.double(), 2.0) == "reference"
    assert answerer(package, package.Model(16, 0.5).eval(), X, 2.0) == "reference"


def fused_step(parent):
    with torch.enable_grad():
        parent[0](X, 2.0).square().sum().backward()
    torch.optim.Adam(parent.parameters(), lr=0.1, fused=True).step()


def doubled(parent):
    return {name: each * 2 for name, each in parent.state_dict().items()}


@pytest.mark.parametrize(
    "change",
    [
        lambda parent: parent.load_state_dict(doubled(parent)),
        lambda parent: parent.load_state_dict(doubled(parent), assign=True),
        lambda parent: parent[0].linear.load_state_dict(doubled(parent[0].linear)),
        lambda parent: parent.bfloat16().float(),
        lambda parent: parent[0].linear.weight.mul_(2),
        lambda parent: setattr(parent[0].linear.weight, "data", torch.rand(16, 16).t()),
        lambda parent: setattr(parent[0].linear, "weight", nn.Parameter(torch.rand(16, 16))),
        fused_step,
    ],
)
def test_packed_weights_are_derived_afresh(package, change):
    parent = nn.Sequential(package.Model()).eval()
    parent[0](X, 2.0)
    change(parent)
    assert answerer(package, parent[0], X, 2.0) == "kernel"


def test_weights_are_packed_once_until_a_refresh(package):
    block, state = package.Model().eval(), torch.get_rng_state()
    first = block(X, 2.0)
    assert torch.get_rng_state().equal(state)
    block.linear.weight.data.mul_(2)
    assert block(X, 2.0).equal(first)
    package.refresh(nn.Sequential(block))
    assert answerer(package, block, X, 2.0) == "kernel"


def test_inference_mode_works_for_calls_and_for_weights(package):
    outside = package.Model().eval()
    with torch.inference_mode():
        inside = package.Model().eval()
        for block in (outside, inside):
            block(X, 2.0)
            block.load_state_dict(doubled(block))
            assert answerer(package, block, X.clone(), 2.0) == "kernel"
    assert answerer(package, outside, X, 2.0) == "kernel"


def test_wrap_shares_the_weights_of_a_live_module(package):
    own = package.reference.Model(16).eval()
    block = package.wrap(own)
    block(X, 2.0)
    own.linear.weight.mul_(2)
    torch.testing.assert_close(block(X, 2.0), own(X, 2.0))
    assert package.counts(block) == {"kernel": 2, "reference": 0}
    assert isinstance(block, type(own))
    with pytest.raises(ValueError, match=r"linear.weight is \[8, 8\], and not \[16, 16\]"):
        package.wrap(package.reference.Model(8))


@pytest.mark.parametrize("wrapped", [False, True])
def test_copies_and_pickles_are_their_own_and_memory_is_freed_at_once(package, wrapped):
    block = (package.wrap(package.reference.Model(16)) if wrapped else package.Model()).eval()
    first, file = block(X, 2.0), io.BytesIO()
    torch.save(block, file)
    for other in (
        copy.deepcopy(block),
        torch.load(io.BytesIO(file.getvalue()), weights_only=False),
    ):
        other.linear.weight.mul_(2)
        assert answerer(package, other, X, 2.0) == "kernel"
    assert block(X, 2.0).equal(first)
    gc.disable()
    weight, block = weakref.ref(block.linear.weight), None
    gc.enable()
    assert weight() is None


def test_each_size_is_verified_but_one_that_falls_back(installed):
    package = installed(batches={2: False, 4: True, 8: False})
    block = package.Model().eval()
    answers = [answerer(package, block, torch.rand(n, 16), 2.0) for n in (2, 4, 8, 7)]
    assert answers == ["kernel", "reference", "kernel", "reference"]


@pytest.mark.parametrize("any_shape", [False, True])
def test_any_shape_allows_smaller_sizes_where_the_judge_tried_them(installed, any_shape):
    held = Variation(name="other_batch", outcome="holds", text="At [3, 16] it is right.")
    package = installed(any_shape=any_shape, variations=(held,))
    block = package.Model().eval()
    assert (answerer(package, block, torch.rand(2, 16), 2.0) == "kernel") == any_shape
    assert answerer(package, block, torch.rand(5, 16), 2.0) == "reference"
    assert package.why_not(block, torch.rand(4, 15), 2.0)


@pytest.mark.parametrize(
    ("old", "new", "findings"),
    [
        ("self.linear", "self.dense", ["renamed_parameters"]),
        ("self.library = torch", "self.view = self.linear.bias.data", []),
        ("weight.t().clone()", "weight.mul_(2).t() / 2", ["weights_modified"]),
    ],
)
def test_a_kernel_may_rename_view_or_overwrite_weights(installed, old, new, findings):
    code = PACKING.replace(old, new)
    if "view" in new:
        code = code.replace("+ self.linear.bias", "+ self.view")
    package = installed(code, findings=findings)
    block = package.Model().eval()
    before = copy.deepcopy(block.state_dict())
    assert answerer(package, block, X, 2.0) == "kernel"
    torch.testing.assert_close(block.state_dict(), before)
    package.parity.test_parity()


def test_live_dropout_is_not_verified(installed):
    package = installed(source=PROBLEM.replace("[16]", "[16, 0.5]"), mode="train")
    block = package.Model()
    assert package.why_not(block, X, 2.0) == "dropout is on"
    block.drop.p = 0.0
    assert answerer(package, block, X, 2.0) == "kernel"


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("x = nn.functional.dropout(x, 0.5)", "applies dropout"),
        ("x = self.last = x + getattr(self, 'last', 0)", "keeps state"),
    ],
)
def test_the_install_refuses_what_could_never_be_right(installed, line, why):
    with pytest.raises(Exception, match=why):
        installed(source=PROBLEM.replace("y = self.drop", f"{line}; y = self.drop"))


@pytest.mark.parametrize("backward", [False, True])
def test_training_gives_the_references_weights_and_statistics(installed, backward):
    package = installed(
        PACKING.replace("self.linear", "self.dense"), mode="train", backward=backward
    )
    own = package.reference.Model(16)
    block = package.wrap(copy.deepcopy(own))
    for model in (own, block):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01, fused=True)
        for _ in range(3):
            with torch.enable_grad():
                (model(X, 2.0) * X).sum().backward()
            optimizer.step()
            model(X, 2.0)
    torch.testing.assert_close(block.state_dict(), own.state_dict(), rtol=1e-3, atol=1e-4)
    assert package.counts(block)["kernel"] == (6 if backward else 3)
    package.parity.test_parity()


def test_companions_stay_inside_and_results_keep_their_type(installed):
    companions = {
        "json/__init__.py": "",
        "json/kinds.py": "import collections\nPair = collections.namedtuple('Pair', 'y rest')",
    }
    source = PROBLEM.replace("return y if", "return json.kinds.Pair(y, None) if")
    code = PACKING.replace("* factor", "* factor, None")
    package = installed(code, f"import json.kinds\n{source}", companions=companions)
    block = package.Model().eval()
    assert block(X, 2.0).y.shape == X.shape
    assert torch.compile(block, backend="aot_eager", fullgraph=True)(X, 2.0).rest is None
    assert package.counts(block)["kernel"] == 2
