"""Turns a graph into the statements of a `forward`, and the kernels that those call."""

from collections import defaultdict
from collections.abc import Sequence

from agent.drafter import calls, operations
from agent.drafter.expressions import Buffer
from agent.drafter.fields import Field, Reduction, pointwise, stored
from agent.drafter.indexing import dense_strides
from agent.drafter.kernel import Kernel
from agent.drafter.nest import Nest, find_anchor
from agent.drafter.tiling import Target, choose_tiling
from sandbox.graph.records import Graph, Node, Value
from sandbox.graph.spelling import is_plain_convolution

MOST_PENDING_FIELDS = 64
MOST_REREAD_TENSORS = 2


class Program:
    """Fusable operations wait, as fields, until PyTorch or the caller needs a tensor."""

    def __init__(self, graph: Graph, target: Target) -> None:
        self.statements: list[str] = []
        self.kernels: list[Kernel] = []
        self._target = target
        self._makers = {node.result.name: node for node in graph.nodes if node.results}
        self._users: defaultdict[str, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for value in dict.fromkeys(node.operands):
                self._users[value.name].append(node)
        self._fields: dict[str, Field] = {}
        for given in (*graph.inputs, *graph.weights):
            if isinstance(given, Value):
                self._exists(given)
        for node in graph.nodes:
            if not self._fuse(node):
                self._call(node)
        self.outputs = [self._output(value) for value in graph.outputs]

    def _exists(self, value: Value, order: Sequence[int] | None = None) -> Field:
        buffer = Buffer(value.name, value.shape, dense_strides(value.shape, order))
        self._fields[value.name] = stored(buffer)
        return self._fields[value.name]

    def _fuse(self, node: Node) -> bool:
        if not _is_float32(node):
            return False
        arguments = {
            name: self._fields[argument.name] if isinstance(argument, Value) else argument
            for name, argument in node.arguments.items()
        }
        if node.op == "batch_norm" and node.effect:
            result: Field | None = self._train_batch_norm(node, arguments)
        else:
            result = operations.lower(node, arguments)
        if result is None:
            return False
        self._fields[node.result.name] = result
        upstream = result.upstream(through_reductions=True)
        large = sum(1 for item in upstream if item.buffer and item.size >= result.size > 1)
        is_shared = len(self._users[node.result.name]) > 1
        if len(upstream) > MOST_PENDING_FIELDS or (is_shared and large > MOST_REREAD_TENSORS):
            self._store([result], None)
        return True

    def _train_batch_norm(self, node: Node, a: operations.Arguments) -> Field:
        x = a["input"]
        statistics = operations.moments(x, [0, *range(2, len(x.shape))], a["eps"])
        result = operations.scale_and_shift(operations.normalise(x, statistics), a, channels=True)
        result.label = node.op
        statistics.result(".variance")
        mean, _, variance = self._store(list(statistics.results), None)
        for running, batch in (("running_mean", mean), ("running_var", variance)):
            update = f"lerp_({batch.python}.flatten(), {a['momentum']!r})"
            self.statements.append(f"{self._tensor(node[running])}.{update}")
        return result

    def _call(self, node: Node) -> None:
        convolves = is_plain_convolution(node) and _is_float32(node)
        rank, order, known = len(node.result.shape) if convolves else 0, None, {}
        if self._target.channels_last and rank > 3:
            order = (0, *range(2, rank), 1)
            known[node["input"].name] = self._in_order(self._fields[node["input"].name], order)
        bias = node["bias"] if self._takes_bias(node, convolves) else None
        if bias:
            node = node.model_copy(update={"arguments": node.arguments | {"bias": None}})
        self.statements.append(calls.call(node, lambda v: known.get(v.name) or self._tensor(v)))
        results = [self._exists(value, order) for value in node.results]
        if bias:
            shift = self._fields[bias.name]
            shift = operations.by_channel(shift, rank) if convolves else shift
            self._fields[node.result.name] = pointwise("{0} + {1}", results[0], shift)
            self._fields[node.result.name].label = "bias"

    def _takes_bias(self, node: Node, convolves: bool) -> bool:
        """The next kernel adds a layer's bias for nothing. With cuDNN it is a pass of its own."""
        if not (convolves or (node.op == "linear" and _is_float32(node))):
            return False
        users = self._users[node.result.name]
        fusable = operations.LOWERINGS.keys() - operations.VIEWS
        followed = bool(users) and all(user.op in fusable for user in users)
        return followed or (convolves and self._target.cuda)

    def _tensor(self, value: Value) -> str:
        """Python for the value, in whatever layout is at hand."""
        field, node = self._fields[value.name], self._makers.get(value.name)
        if field.buffer:
            return field.buffer.python
        if node and node.op in operations.VIEWS:
            sizes = node["dims"] if node.op == "permute" else value.shape
            return f"{self._tensor(node['self'])}.{node.op}({sizes})"
        return self._in_order(field, range(len(value.shape)))

    def _output(self, value: Value) -> str:
        """Python for the value as a contiguous tensor that is not one of the inputs."""
        field, node = self._fields[value.name], self._makers.get(value.name)
        if node is None:
            return f"{value.name}.clone(memory_format=torch.contiguous_format)"
        if node.op == "reshape" and not field.buffer:
            return f"{self._output(node['self'])}.view({value.shape})"
        python = self._in_order(field, range(len(value.shape)))
        return f"{python}.contiguous()" if python == value.name else python

    def _in_order(self, field: Field, order: Sequence[int]) -> str:
        if field.buffer:
            pairs = zip(field.buffer.strides, dense_strides(field.shape, order), strict=True)
            if all(n == 1 or a == b for n, (a, b) in zip(field.shape, pairs, strict=True)):
                return field.buffer.python
            field = stored(field.buffer)
        return self._store([field], order)[0].python

    def _store(self, fields: list[Field], order: Sequence[int] | None) -> list[Buffer]:
        """Computes fields of one shape in one kernel, after any that this one cannot replace."""
        while True:
            anchor = find_anchor(fields[0])
            nest = Nest(fields[0].shape, anchor, self._store_reduction)
            nest.write(fields, order, self._name)
            if anchor is None:
                break
            if not nest.passes or any(field.buffer for field in anchor.results):
                continue
            is_merging = anchor.source.buffer and anchor.source.buffer.element != "float"
            parts = 1 if is_merging else choose_tiling(nest, self._target).parts
            if nest.stores_all and (parts > 1 or nest.transposes):
                self._store_reduction(anchor)
            elif parts > 1:
                self._split(anchor, parts)
            else:
                break
        for field, buffer in zip(fields, buffers := self._launch(nest), strict=True):
            field.buffer = buffer
        return buffers

    def _store_reduction(self, reduction: Reduction) -> None:
        self._store(list(reduction.results), None)

    def _split(self, reduction: Reduction, parts: int) -> None:
        """Leaves the reduction only its parts' accumulators to merge."""
        nest = Nest(reduction.shape, reduction, self._store_reduction)
        nest.write_parts(reduction, parts, self._name)
        reduction.source = stored(self._launch(nest)[0])

    def _name(self, stem: str) -> str:
        """For an output of the next kernel."""
        return f"{stem}{len(self.kernels) + 1}"

    def _launch(self, nest: Nest) -> list[Buffer]:
        number = len(self.kernels) + 1
        labels = list(dict.fromkeys(nest.labels)) or ["relayout"]
        name = "_".join(labels if len(labels) <= 4 else [*labels[:2], "to", labels[-1]])
        kernel = Kernel(f"k{number}_{name}", nest, choose_tiling(nest, self._target), self._target)
        self.kernels.append(kernel)
        inputs, outputs = (
            ", ".join(b.python for b in bs) for bs in (kernel.inputs, kernel.outputs)
        )
        self.statements.append(f"{outputs} = fused_kernels.{kernel.name}({inputs})")
        return kernel.outputs


def _is_float32(node: Node) -> bool:
    values = (*node.operands, *node.results)
    return len(node.results) == 1 and all(
        value.dtype == "float32" and value.size and not value.elsewhere for value in values
    )
