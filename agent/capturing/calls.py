"""The example calls with every argument by position, and a `forward` that takes them so."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

from agent.capturing import CaptureError
from agent.capturing.layout import listed

Call = tuple[Sequence[Any], Mapping[str, Any]]

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


@dataclass(frozen=True)
class Forward:
    parameters: list[str]
    statements: list[str]


class Calls:
    def __init__(self, forward: Callable[..., Any], calls: Sequence[Call]) -> None:
        self._signature = inspect.signature(forward)
        self._rest, self._options = (
            next((p.name for p in self._of_kind(kind)), None)
            for kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        )
        bound = [self._bind(number, *call) for number, call in enumerate(calls)]
        self._given = [named for named, _ in bound]
        positional = [p.name for p in self._of_kind(*_POSITIONAL)]
        self._by_keyword = list(
            dict.fromkeys(k for g in self._given for k in g if k not in positional)
        )
        counts = {len(rest) for _, rest in bound}
        if self._by_keyword and len(counts) > 1:
            raise CaptureError(
                f"The calls differ in the length of *{self._rest}. Capture each alone."
            )
        self._spare = [f"{self._rest}_{index}" for index in range(max(counts))]
        self.arguments: list[dict[str, Any]] = []
        """Of each call, in order, up to the last that it gave."""
        for named, rest in bound:
            named |= dict(zip(self._spare, rest, strict=False))
            names = [*positional, *self._spare, *self._by_keyword]
            count = max((names.index(name) + 1 for name in named), default=0)
            self.arguments.append({k: named.get(k, self._default(k)) for k in names[:count]})

    def forward(self, spell: Callable[[object, str], str]) -> Forward | None:
        """None where the original's will do."""
        if not self._by_keyword:
            return None

        def optional(name: str) -> str:
            return f"{name}={spell(self._default(name), f'The default of {name}')}"

        def declared(p: Parameter) -> str:
            return p.name if p.default is p.empty else optional(p.name)

        positional, keyword = self._of_kind(*_POSITIONAL), self._of_kind(Parameter.KEYWORD_ONLY)
        unused = [declared(p) for p in keyword if p.name not in self._by_keyword]
        options = [f"**{self._options}"] if self._options else []
        parameters = [*map(declared, positional), *map(optional, self._spare + self._by_keyword)]
        parameters += ["*"] * bool(unused) + unused + options
        passed = (
            [p.name for p in positional] + self._spare + [f"{p.name}={p.name}" for p in keyword]
        )
        statements = []
        for name in (k for k in self._by_keyword if k not in [p.name for p in keyword]):
            # It came through **kwargs, where being absent need not mean the same as None.
            store = f"{self._options}[{name!r}] = {name}"
            was_none = any(given.get(name, ...) is None for given in self._given)
            statements.append(store if was_none else f"if {name} is not None:\n    {store}")
        call = listed("return super().forward(", passed + options)
        return Forward(["self", *parameters], [*statements, call])

    def _bind(
        self, number: int, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[dict[str, Any], tuple[Any, ...]]:
        try:
            named = dict(self._signature.bind(*args, **kwargs).arguments)
        except TypeError as error:
            raise CaptureError(
                f"Call {number} does not fit the module's forward: {error}."
            ) from None
        rest, options = named.pop(self._rest or "", ()), named.pop(self._options or "", {})
        return named | options, rest

    def _default(self, name: str) -> Any:
        parameter = self._signature.parameters.get(name)
        return (
            None if parameter is None or parameter.default is Parameter.empty else parameter.default
        )

    def _of_kind(self, *kinds: object) -> list[Parameter]:
        return [p for p in self._signature.parameters.values() if p.kind in kinds]
