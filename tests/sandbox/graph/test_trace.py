import pytest
import torch
import torch.nn.functional as F
from torch import nn

from sandbox.graph.records import Graph
from sandbox.graph.trace import Untraceable, trace


class Lambda(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def ops(graph):
    return [node.op for node in graph.nodes]


def test_layers_stay_whole_and_name_their_weights():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.GroupNorm(2, 4), nn.Linear(6, 5))
    graph = trace(model, [torch.rand(2, 3, 8, 8)])
    assert ops(graph) == ["conv2d", "group_norm", "linear"]
    assert graph.nodes[1]["weight"].name == "self[1].weight"
    assert graph.nodes[1]["input"] == graph.nodes[0].result
    assert [(v.shape, v.dtype) for v in graph.outputs] == [((2, 4, 6, 5), "float32")]


def test_a_graph_survives_json():
    def function(x, n):
        x = F.gelu(x.clamp(max=float("inf")), approximate="tanh")
        return [x.to(torch.float64) * n, torch.ones(2, device=x.device)]

    graph = trace(Lambda(function), [torch.rand(3), 2])
    assert Graph.model_validate_json(graph.model_dump_json()) == graph
    assert (graph.inputs[1], graph.returns) == (2, "list")


def test_the_model_and_its_inputs_are_left_alone():
    model, x = nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm1d(3)), -torch.ones(4, 3)
    graph = trace(model, [x])
    assert [node.op for node in graph.nodes if node.effect] == ["relu_", "add_", "batch_norm"]
    assert x.eq(-1).all() and model.training and model[1].num_batches_tracked == 0


def test_sizes_that_no_memory_holds_cost_nothing():
    x = torch.zeros(1).expand(10**6, 10**6)
    assert trace(nn.Softmax(1), [x]).outputs[0].size == 10**12


def test_a_change_in_place_becomes_a_new_value():
    graph = trace(Lambda(lambda x: (x + 1).relu_()), [torch.rand(3)])
    assert ops(graph) == ["add", "relu"]
    assert graph.outputs == graph.nodes[1].results


def test_dropout_is_off_so_the_mode_matters_only_with_batch_norm():
    graph = trace(nn.Sequential(nn.Dropout(), nn.Tanh()), [torch.rand(4, 3)])
    assert (ops(graph), graph.modes) == (["tanh"], None)
    assert trace(nn.BatchNorm1d(3).eval(), [torch.rand(4, 3)]).modes == (False,)


@pytest.mark.parametrize("batch_first", [False, True])
def test_a_recurrent_layer_is_one_node(batch_first):
    layer, x = nn.GRU(3, 5, batch_first=batch_first, bidirectional=True), torch.rand(7, 2, 3)
    graph = trace(layer, [x])
    assert ops(graph).count("gru") == 1
    assert [value.shape for value in graph.outputs] == [tensor.shape for tensor in layer(x)]


def through_a_view(x):
    y = x + 1
    y[0].zero_()
    return y


class Counting(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x * self.calls


GLOBAL = torch.rand(3)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (Lambda(lambda x: x if x.sum() > 0 else -x), "depends on the values"),
        (Lambda(lambda x: x[x > 0]), "depends on the values"),
        (Lambda(through_a_view), "another view"),
        (Lambda(lambda x: x * 2 + x.add_(1)), "then changes it in place"),
        (Lambda(lambda x: x + GLOBAL), "neither an input nor an attribute"),
        (Lambda(lambda x: {"y": x}), "returns something other"),
        (Lambda(lambda x: torch.from_numpy(x.numpy())), "cannot run on shapes alone"),
        (Counting(), "keeps state"),
    ],
)
def test_what_is_no_fixed_list_of_calls_is_refused_with_its_reason(model, reason):
    with pytest.raises(Untraceable, match=reason):
        trace(model, [torch.rand(3)])
