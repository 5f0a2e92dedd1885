"""A graph while it is being rewritten."""

from collections import Counter
from collections.abc import Callable, Sequence

from sandbox.graph.records import Argument, Graph, Node, Value

Rule = Callable[["Editor", Node], Value | None]
"""Gives the value that replaces the node's first result, or None to leave the node alone."""


class Editor:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.remarks: list[str] = []
        self._made = 0
        self._uses: Counter[str] = Counter()
        self._makers: dict[str, Node] = {}
        self._nodes: list[Node] = []

    def apply(self, rule: Rule) -> bool:
        """Offers each node to the rule, in order. True if the graph changed."""
        before = self.graph
        self._uses = Counter(value.name for node in before.nodes for value in node.operands)
        self._uses.update(value.name for value in before.outputs)
        self._makers, self._nodes = {}, []
        replaced: dict[str, Value] = {}
        for node in before.nodes:
            if any(value.name in replaced for value in node.operands):
                arguments = {k: _replace(v, replaced) for k, v in node.arguments.items()}
                node = node.model_copy(update={"arguments": arguments})
            replacement = None if node.effect else rule(self, node)
            if replacement is None:
                self._append(node)
            else:
                replaced[node.result.name] = replacement
                self._uses[replacement.name] += self._uses[node.result.name]
        outputs = tuple(replaced.get(value.name, value) for value in before.outputs)
        self.graph = before.model_copy(update={"nodes": tuple(self._nodes), "outputs": outputs})
        return bool(replaced)

    def prune(self) -> list[Node]:
        """Removes the nodes that nothing depends on, and returns them."""
        needed = {value.name for value in self.graph.outputs}
        live: list[Node] = []
        dead: list[Node] = []
        for node in reversed(self.graph.nodes):
            if node.effect or any(value.name in needed for value in node.results):
                needed.update(value.name for value in node.operands)
                live.append(node)
            else:
                dead.append(node)
        self.graph = self.graph.model_copy(update={"nodes": tuple(reversed(live))})
        return dead[::-1]

    def add(self, op: str, shape: Sequence[int], like: Value, /, **arguments: Argument) -> Value:
        """Adds a call of `op` or `op.overload`, whose result has the type of `like`."""
        op, _, overload = op.partition(".")
        self._made += 1
        value = like.model_copy(update={"name": f"{op}_r{self._made}", "shape": tuple(shape)})
        node = Node(op=op, overload=overload or "default", arguments=arguments, results=(value,))
        self._append(node)
        return value

    def vary(self, node: Node, shape: Sequence[int], /, **changes: Argument) -> Value:
        """Adds the same call with some of its arguments changed."""
        op = f"{node.op}.{node.overload}"
        return self.add(op, shape, node.result, **(node.arguments | changes))

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        if value.shape == tuple(shape):
            return value
        return self.add("reshape", shape, value, self=value, shape=tuple(shape))

    def is_used(self, value: Value) -> bool:
        return self._uses[value.name] > 0

    def maker(self, value: Argument) -> Node | None:
        node = self._makers.get(value.name) if isinstance(value, Value) else None
        return node if node and node.result == value else None

    def private_maker(self, value: Argument) -> Node | None:
        """The node that makes a value which is used only once, and so may be rearranged."""
        node = self.maker(value)
        return node if node and self._uses[node.result.name] <= 1 else None

    def _append(self, node: Node) -> None:
        self._nodes.append(node)
        self._makers.update((value.name, node) for value in node.results)


def _replace(argument: Argument, replaced: dict[str, Value]) -> Argument:
    if isinstance(argument, Value):
        return replaced.get(argument.name, argument)
    if isinstance(argument, tuple):
        return tuple(_replace(item, replaced) for item in argument)
    return argument
