import torch
from torch import nn

from sandbox.check.weights import change, inventory, pair


def seeded(**layers):
    torch.manual_seed(0)
    return nn.ModuleDict({name: make() for name, make in layers.items()})


def paired(reference, candidate):
    return {k: v.name for k, v in pair(inventory(reference), inventory(candidate)).items()}


def test_renamed_norms_pair_like_with_like_and_in_order():
    norm = lambda: nn.BatchNorm1d(4)  # noqa: E731
    pairs = paired(seeded(a=norm, b=norm), seeded(x=norm, y=norm))
    assert len(pairs) == 10
    assert all(to == {"a": "x", "b": "y"}[name[0]] + name[1:] for name, to in pairs.items())


def test_a_bare_parameter_pairs_with_a_parameter_and_not_a_statistic():
    candidate = nn.ParameterDict({"gamma": torch.ones(4, 1), "beta": torch.zeros(4, 1)})
    assert paired(nn.BatchNorm1d(4), candidate) == {"weight": "gamma", "bias": "beta"}


def test_other_names_with_other_values_do_not_pair():
    reference = seeded(a=lambda: nn.Linear(3, 3))
    assert paired(reference, nn.ModuleDict({"b": nn.Linear(3, 3)})) == {}


def test_changed_weights_are_all_new_and_variances_stay_positive():
    model = seeded(linear=lambda: nn.Linear(64, 64), norm=lambda: nn.BatchNorm1d(64))
    model.register_buffer("mask", torch.ones(3))
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    change(model, "changed", seed=0)
    same = [name for name, t in model.state_dict().items() if (t == before[name]).any()]
    assert same == ["mask", "norm.num_batches_tracked"]
    assert model.norm.running_var.min() > 0
    assert model.norm.weight.min() < 0
