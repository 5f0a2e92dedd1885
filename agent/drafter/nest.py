"""One kernel's loops: which variables, in which order, and what is computed inside."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agent.drafter.expressions import Buffer, Call, Expression, Fold, Load, walk
from agent.drafter.fields import Field, Reduction, dimension_names
from agent.drafter.indexing import Index, Point, Var, dense_strides, dot, reshaped

LARGEST_UNROLLED_WINDOW = 9


@dataclass(frozen=True)
class Store:
    buffer: Buffer
    offset: Index
    value: Expression


def is_unrolled(reduction: Reduction) -> bool:
    """One thread can do it on the way, so it need not shape the kernel."""
    return reduction.is_window and reduction.count <= LARGEST_UNROLLED_WINDOW


def find_anchor(root: Field) -> Reduction | None:
    """The nearest reduction that `root` only follows, or that it spreads over its own input."""
    for item in root.upstream(through_reductions=False):
        if item.buffer or not item.reduction or is_unrolled(item.reduction):
            continue
        spreads = root.size == item.reduction.source.size and not item.reduction.is_window
        if spreads or root.size == item.size:
            return item.reduction
    return None


class Nest:
    """For each value of `kept`: passes over `reduced`, one after another, then the stores.

    A reduction that fits these loops becomes a pass. Any other is handed to `store`, which
    computes it in a kernel of its own.
    """

    def __init__(
        self, shape: Sequence[int], anchor: Reduction | None, store: Callable[[Reduction], None]
    ) -> None:
        self._anchor, self._store = anchor, store
        self._shape = anchor.source.shape if anchor else tuple(shape)
        self._taken: set[str] = set()
        self._known: dict[tuple[Field, Point], Expression] = {}
        self._folds: dict[tuple[Reduction, Point], Fold] = {}
        names = (anchor and anchor.names) or dimension_names(len(self._shape))
        variables = [self._var(*side) for side in zip(names, self._shape, strict=True)]
        self._point = tuple(map(Index.of, variables))
        self.reduced = [variables[d] for d in (anchor.dims if anchor else ()) if self._shape[d] > 1]
        self.kept = [var for var in variables if var.size > 1 and var not in self.reduced]
        self.part: Var | None = None
        """Numbers the stretches of `reduced` that are summed up apart from one another."""
        self.passes: list[Fold] = []
        self.stores: list[Store] = []
        self.labels: list[str] = []
        self.strides: dict[Var, float] = {}
        """How far each variable moves in the memory that decides the order of the loops."""
        self.stores_all = False
        """The stores are inside the loops over `reduced` too."""

    def write(
        self, fields: Sequence[Field], order: Sequence[int] | None, name: Callable[[str], str]
    ) -> None:
        """Stores fields of one shape: in `order`, or else in the order that suits the loops."""
        point, shape = self._point, self._shape
        self.stores_all = bool(self.reduced) and fields[0].size == math.prod(shape)
        if self._anchor and not self.stores_all:
            point, shape = self._kept_point(self._anchor), self._anchor.shape
        point = reshaped(point, shape, fields[0].shape)
        values = [self._read(field, point) for field in fields]
        members = [field.reduction.results[field] if field.reduction else "" for field in fields]
        names = [name(member.lstrip(".") or "y") for member in members]
        self._arrange(values, names, point, fields[0].shape, order, "float")

    def write_parts(self, anchor: Reduction, parts: int, name: Callable[[str], str]) -> None:
        """Stores the anchor's accumulators, `parts` of them in place of each result."""
        self.part = Var("part", parts)
        point, shape = list(self._kept_point(anchor)), list(anchor.shape)
        fold = self._fold(anchor, tuple(point), finish=None)
        self.labels.append(anchor.label)
        point[anchor.dims[0]], shape[anchor.dims[0]] = Index.of(self.part), parts
        names = [name("parts")]
        self._arrange([fold], names, tuple(point), tuple(shape), None, anchor.accumulator)

    @property
    def loads(self) -> list[Load]:
        return _loads([store.value for store in self.stores])

    @property
    def largest_load(self) -> Load:
        return max(self.loads, key=lambda load: load.buffer.size)

    @property
    def by_speed(self) -> list[Var]:
        """All variables, the one that moves least in memory first."""
        return sorted(self.kept + self.reduced, key=self.strides.__getitem__)

    @property
    def transposes(self) -> bool:
        """Neighbours in what it reads are far apart in what it writes."""
        if not self.by_speed or (self.passes and not self.stores_all):
            return False
        return self.stores[0].offset.stride(self.by_speed[0]) > 1

    def _var(self, name: str, size: int) -> Var:
        while name in self._taken:
            name += "x"
        self._taken.add(name)
        return Var(name, size)

    def _kept_point(self, anchor: Reduction) -> Point:
        return tuple(Index() if d in anchor.dims else at for d, at in enumerate(self._point))

    def _read(self, field: Field, point: Point) -> Expression:
        if (field, point) not in self._known:
            self._known[field, point] = self._evaluate(field, point)
            if field.label and not field.buffer:
                self.labels.append(field.label)
        return self._known[field, point]

    def _evaluate(self, field: Field, point: Point) -> Expression:
        reduction = field.reduction
        if reduction and not field.buffer and not self._fits(reduction, point):
            self._store(reduction)
        if field.buffer:
            return Load(field.buffer, dot(point, field.buffer.strides))
        if reduction:
            fold = self._fold(reduction, point, reduction.finish)
            return Call("{0}" + reduction.results[field], (fold,))
        assert field.element
        return field.element(self._read, point)

    def _fits(self, reduction: Reduction, point: Point) -> bool:
        """It can be done here, and no result of it would be computed twice."""
        results = math.prod(reduction.shape)
        if is_unrolled(reduction):
            return math.prod(self._shape) <= results
        sizes = [n for d in reduction.dims if (n := reduction.source.shape[d]) > 1]
        return (
            self._anchor is not None
            and self.part is None
            and sizes == [var.size for var in self.reduced]
            and results == math.prod(self._anchor.shape)
            and all(index.variables <= set(self.kept) for index in point)
        )

    def _fold(self, reduction: Reduction, point: Point, finish: str | None) -> Fold:
        if (reduction, point) in self._folds:
            return self._folds[reduction, point]
        shape, variables = reduction.source.shape, self.reduced
        dims = [d for d in reduction.dims if shape[d] > 1]
        if reduction.names and is_unrolled(reduction):
            variables = [self._var(reduction.names[d], shape[d]) for d in dims]
        moving = dict(zip(dims, map(Index.of, variables), strict=True))
        source = self._read(reduction.source, tuple(moving.get(*at) for at in enumerate(point)))
        fold = Fold(reduction.accumulator, source, tuple(variables), finish)
        self._folds[reduction, point] = fold
        if not is_unrolled(reduction):
            self.passes.append(fold)
        return fold

    def _arrange(
        self,
        values: Sequence[Expression],
        names: Sequence[str],
        point: Point,
        shape: tuple[int, ...],
        order: Sequence[int] | None,
        element: str,
    ) -> None:
        variables = self.kept + self.reduced
        guide = max(_loads(values), key=lambda load: load.buffer.size).offset
        if not self._anchor and not guide.variables >= set(variables):
            guide = dot(point, dense_strides(shape, order))
        # A variable that rereads memory goes just outside the innermost loop, for the cache.
        innermost = min(filter(guide.stride, variables), key=guide.stride, default=None)
        rereads = guide.stride(innermost) * innermost.size - 0.5 if innermost else 1
        self.strides = {var: guide.stride(var) or rereads for var in variables}
        if order is None:
            paces = [min((self.strides.get(v, 0) for v in at.variables), default=0) for at in point]
            order = sorted(range(len(shape)), key=lambda d: -paces[d])
        strides = dense_strides(shape, order)
        self.stores = [
            Store(Buffer(name, shape, strides, element), dot(point, strides), value)
            for name, value in zip(names, values, strict=True)
        ]
        used = [self.stores[0].offset, *(i for i in walk(values) if isinstance(i, Index))]
        indices = [part for index in used for part in index.parts()]
        self.kept, self.reduced = (self._merge(v, indices) for v in (self.kept, self.reduced))

    def _merge(self, variables: list[Var], indices: list[Index]) -> list[Var]:
        """Sorts them, the slowest first, and joins those that everywhere move as one."""
        merged: list[Var] = []
        for var in sorted(variables, key=lambda var: -self.strides[var]):
            if merged and all(i.factor(merged[-1]) == i.factor(var) * var.size for i in indices):
                outer = merged.pop()
                var.name, var.size, outer.size = outer.name + var.name, outer.size * var.size, 1
            merged.append(var)
        return merged


def _loads(values: Sequence[Expression]) -> list[Load]:
    return [item for item in walk(values) if isinstance(item, Load)]
