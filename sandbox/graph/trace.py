"""Records a model's forward pass on fake tensors, which have shapes and no data."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch._ops import OpOverload
from torch._subclasses import fake_tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from sandbox.graph.records import Argument, Graph, Node, Symbol, Value

MAX_NODES = 5000
MAX_CONSTANT_SIZE = 256
DROPOUTS = {"dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"}
DROPOUT_RATES = {"dropout", "dropout_p"}
"""The arguments by which attention and recurrent layers take theirs."""
RECURRENT = {"gru", "lstm", "rnn_relu", "rnn_tanh"}
UPDATES_STATISTICS = {"batch_norm": "training", "instance_norm": "use_input_stats"}
"""These change their running statistics when the flag is set, though their schemas deny it."""


class Untraceable(Exception):
    """The forward pass is not one fixed list of operations. The message says why."""


def trace(model: nn.Module, inputs: Sequence[object]) -> Graph:
    """The graph of `model(*inputs)` with dropout off. Neither is changed, and no data is read."""
    graph = _trace(model, inputs)
    try:
        if _trace(model, inputs, other_mode=True) == graph:
            return graph
    except Untraceable:
        pass
    return graph.model_copy(update={"modes": tuple(m.training for m in model.modules())})


def _trace(model: nn.Module, inputs: Sequence[object], *, other_mode: bool = False) -> Graph:
    # Inference mode skips autograd, which would break `linear` or `group_norm` into pieces.
    try:
        with torch.inference_mode(), fake_tensor.FakeTensorMode(allow_non_fake_inputs=True):
            return _record(model, inputs, other_mode)
    except Untraceable:
        raise
    except (fake_tensor.DataDependentOutputException, fake_tensor.DynamicOutputShapeException) as e:
        raise Untraceable("what it does depends on the values in a tensor") from e
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0][:200]
        raise Untraceable(f"it cannot run on shapes alone ({first_line})") from error


def _record(model: nn.Module, inputs: Sequence[object], other_mode: bool) -> Graph:
    tensors = [item for item in inputs if isinstance(item, Tensor)]
    if not tensors:
        raise Untraceable("none of its inputs is a tensor")
    if any(
        isinstance(leaf, Tensor)
        for i in inputs
        if not torch.is_tensor(i)
        for leaf in tree_leaves(i)
    ):
        raise Untraceable("an input is a collection of tensors")
    recorder = _Recorder(tensors[0].device)
    stand_ins: dict[int, Any] = {}
    for name, weight in _weights(model, "self"):
        if id(weight) not in stand_ins:
            stand_ins[id(weight)] = recorder.stand_in(name, weight)
    weights = tuple(recorder.values.values())
    twin = copy.deepcopy(model, stand_ins)
    if other_mode:
        twin.train(not model.training)
    fakes = [
        recorder.stand_in(f"x{n}" if n else "x", item) if isinstance(item, Tensor) else item
        for n, item in enumerate(inputs)
    ]
    arguments = tuple(recorder.argument(item) for item in fakes)
    before = _state(twin)
    with recorder:
        returned = twin(*fakes)
    if _state(twin) != before:
        raise Untraceable("it keeps state in an attribute from one call to the next")
    returns, outputs = _outputs(returned)
    return Graph(
        inputs=arguments,
        weights=weights,
        outputs=tuple(recorder.value(output) for output in outputs),
        nodes=tuple(recorder.nodes),
        returns=returns,
    )


def _weights(module: nn.Module, path: str) -> Iterator[tuple[str, Tensor]]:
    members = {**vars(module), **module._parameters, **module._buffers, **module._modules}
    indexed = isinstance(module, nn.Sequential | nn.ModuleList)
    positions = {str(n) for n, key in enumerate(module._modules) if indexed and key == str(n)}
    for key, member in members.items():
        if key in positions:
            name = f"{path}[{key}]"
        else:
            name = f"{path}.{key}" if key.isidentifier() else f"getattr({path}, {key!r})"
        if isinstance(member, Tensor):
            yield name, member
        elif isinstance(member, nn.Module):
            yield from _weights(member, name)


def _state(model: nn.Module) -> list[object]:
    return [
        (key, id(member) if isinstance(member, Tensor) else member)
        for module in model.modules()
        for key, member in {**vars(module), **module._buffers}.items()
        if isinstance(member, Tensor | int | float)
    ]


def _outputs(returned: Any) -> tuple[Literal["tensor", "tuple", "list"], Sequence[Tensor]]:
    if isinstance(returned, Tensor):
        return "tensor", [returned]
    if type(returned) in (tuple, list) and all(isinstance(item, Tensor) for item in returned):
        return ("tuple" if isinstance(returned, tuple) else "list"), returned
    raise Untraceable("it returns something other than a tensor, or a tuple or list of them")


def _storage(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


class _Recorder(TorchDispatchMode):
    """Turns calls into nodes. A change in place to an intermediate becomes a new value."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device
        self.nodes: list[Node] = []
        self.values: dict[int, Value] = {}
        self.sharers: dict[int, list[Tensor]] = {}
        """By storage. Holding the tensors also keeps their ids from being used again."""
        self.external: set[int] = set()
        self.read: set[int] = set()
        """A rewrite may delay a read, so these storages must not change afterwards."""

    def stand_in(self, name: str, real: Tensor) -> Tensor:
        fake = torch.empty_strided(real.shape, real.stride(), dtype=real.dtype, device=real.device)
        self.external.add(_storage(fake))
        self._bind(name, fake)
        return fake

    def value(self, tensor: Tensor) -> Value:
        if id(tensor) in self.values:
            return self.values[id(tensor)]
        if isinstance(tensor, fake_tensor.FakeTensor):
            raise Untraceable("it changes a tensor in place and reads it through another view")
        raise Untraceable("it uses a tensor that is neither an input nor an attribute of a module")

    def argument(self, item: object) -> Argument:
        if isinstance(item, Tensor):
            return self.value(item)
        if item is None or isinstance(item, bool | int | float):
            return item
        if isinstance(item, tuple | list):
            return tuple(self.argument(part) for part in item)
        if isinstance(item, torch.device):
            same = item.type == self.device.type
            return Symbol(python="device" if same else f"torch.device({str(item)!r})")
        if isinstance(item, str | torch.dtype | torch.layout | torch.memory_format):
            return Symbol(python=repr(item))
        raise Untraceable(f"it passes a {type(item).__name__}, which a graph cannot hold")

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        op = func.overloadpacket.__name__
        if op.removesuffix("_") in DROPOUTS:
            return args[0]
        if op in RECURRENT and func._overloadname == "input":
            returned = _one_step(func, args)
        else:
            returned = func(*args, **(kwargs or {}))
        makes_tensors = any(isinstance(leaf, Tensor) for leaf in tree_leaves(returned))
        if op == "lift_fresh":
            self._add("constant", "default", {"data": self._data(args[0])}, returned)
        elif func.namespace != "aten" and makes_tensors:
            raise Untraceable(f"it calls {func}, which is not one of PyTorch's own operations")
        elif makes_tensors or func._schema.is_mutable:
            self._call(func, _by_name(func, args, kwargs or {}), returned)
        return returned

    def _call(self, func: Any, given: dict[str, Any], returned: object) -> None:
        op, overload = func.overloadpacket.__name__, func._overloadname
        rates = DROPOUT_RATES & given.keys()
        arguments = {k: 0.0 if k in rates else self.argument(v) for k, v in given.items()}
        effect = torch.Tag.nondeterministic_seeded in func.tags and not rates
        if op in UPDATES_STATISTICS:
            effect = given[UPDATES_STATISTICS[op]] and given["running_mean"] is not None
        read = {_storage(t) for t in tree_leaves(given) if isinstance(t, Tensor)}
        if func._schema.is_mutable:
            if self._overwrite(func, given):
                effect = True
                read.remove(_storage(given["self"]))
            else:
                op = op.removesuffix("_")
        self.read |= read
        self._add(op, overload, arguments, returned, effect)

    def _overwrite(self, func: Any, given: dict[str, Any]) -> bool:
        """Forgets the target's other views. True if it is a weight or an input, and must change."""
        op, target = func.overloadpacket.__name__, given.get("self")
        if not (op.endswith("_") and isinstance(target, Tensor)):
            raise Untraceable(f"{op} writes to a tensor that it is given")
        storage = _storage(target)
        if torch.Tag.inplace_view not in func.tags:
            for sharer in self.sharers[storage]:
                self.values.pop(id(sharer), None)
        if storage in self.external:
            if storage in self.read:
                raise Untraceable("it reads a weight or an input, and then changes it in place")
            return True
        pure = getattr(getattr(torch.ops.aten, op[:-1], None), func._overloadname, None)
        floats = {t.dtype for t in given.values() if torch.is_tensor(t) and t.is_floating_point()}
        if pure is None or not floats <= {target.dtype}:
            raise Untraceable(f"{op} has no twin that leaves its input alone")
        return False

    def _data(self, constant: Tensor) -> Argument:
        if constant.numel() > MAX_CONSTANT_SIZE:
            raise Untraceable("it builds a large tensor from Python data")
        with fake_tensor.unset_fake_temporarily():
            return self.argument(constant.tolist())

    def _add(
        self,
        op: str,
        overload: str,
        arguments: dict[str, Argument],
        returned: object,
        effect: bool = False,
    ) -> None:
        if len(self.nodes) == MAX_NODES:
            raise Untraceable(f"it makes more than {MAX_NODES} calls")
        stem = f"{op.strip('_')}_{len(self.nodes) + 1}"
        results = [leaf for leaf in tree_leaves(returned) if isinstance(leaf, Tensor)]
        values = tuple(self._bind(f"{stem}_{n}" if n else stem, t) for n, t in enumerate(results))
        self.nodes.append(
            Node(
                op=op,
                overload=overload,
                arguments=arguments,
                results=values,
                packed=not isinstance(returned, Tensor),
                effect=effect,
            )
        )

    def _bind(self, name: str, tensor: Tensor) -> Value:
        self.sharers.setdefault(_storage(tensor), []).append(tensor)
        self.values[id(tensor)] = Value(
            name=name,
            shape=tuple(tensor.shape),
            dtype=str(tensor.dtype).removeprefix("torch."),
            elsewhere=tensor.device.type != self.device.type,
        )
        return self.values[id(tensor)]


def _one_step(func: OpOverload, args: Sequence[Any]) -> tuple[Tensor, ...]:
    """A recurrent layer's results, without the seconds that faking every step would take."""
    sequence, time = args[0], int(_by_name(func, args, {})["batch_first"])
    output, *states = func(sequence.narrow(time, 0, 1), *args[1:])
    return output.new_empty((*sequence.shape[:2], output.shape[2])), *states


def _by_name(func: OpOverload, args: Sequence[object], kwargs: dict[str, Any]) -> dict[str, Any]:
    return {
        formal.name: args[n] if n < len(args) else kwargs.get(formal.name, formal.default_value)
        for n, formal in enumerate(func._schema.arguments)
    }
