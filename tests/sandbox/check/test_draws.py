from types import SimpleNamespace

import numpy as np
import pytest
import torch

from sandbox.check.draws import Draw, InputSource, Spread
from sandbox.check.modules import construct

LARGE = Spread(signed=True, scale=100)


def drawn(get_inputs, seed=1, spread=LARGE):
    return InputSource(get_inputs, torch.device("cpu")).make(Draw(seed, spread)).arguments


def seeds_itself():
    torch.manual_seed(7)
    return [torch.rand(20, 20).triu()]


TRIANGLES = {
    "torch": lambda: [torch.rand(20, 20).triu()],
    "in place": lambda: [torch.empty(20, 20).uniform_().triu()],
    "numpy": lambda: [torch.from_numpy(np.random.rand(20, 20)).float().triu()],
    "constant": lambda: [torch.ones(20, 20).triu()],
    "seeded": seeds_itself,
    "on a gpu": lambda: (torch.rand(20, 20, device="cuda").triu().cuda(),),
}


@pytest.mark.parametrize("get_inputs", TRIANGLES.values(), ids=TRIANGLES)
def test_large_signed_inputs_keep_their_structure(get_inputs):
    (x,) = drawn(get_inputs)
    assert x.min() < -10 and x.max() > 10
    assert torch.equal(x, x.triu())


@pytest.mark.parametrize("get_inputs", TRIANGLES.values(), ids=TRIANGLES)
def test_each_seed_has_its_own_values(get_inputs):
    first, again, other = (drawn(get_inputs, seed, Spread())[0] for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize("spread", [None, Spread()])
@pytest.mark.parametrize("seed", [0, 42])
def test_inputs_do_not_repeat_the_weights_of_the_same_seed(seed, spread):
    problem = SimpleNamespace(get_init_inputs=lambda: [100, 100])
    weight = construct(torch.nn.Linear, problem, torch.device("cpu"), seed, "train").weight
    (x,) = drawn(lambda: [torch.rand(100, 100)], seed, spread)
    assert torch.corrcoef(torch.stack([weight.flatten(), x.flatten()]))[0, 1].abs() < 0.05


def test_labels_and_scalars_stay_as_they_are():
    _, labels, scalar = drawn(lambda: [torch.rand(50), (torch.rand(50) * 10).long(), 2.5])
    assert labels.min() >= 0 and labels.max() < 10
    assert scalar == 2.5
