"""`--shapes NAME=A,B,C`: one problem at several sizes."""

import ast
import itertools
from collections.abc import Mapping

from agent import syntax
from agent.problems import overrides
from agent.problems.captured import declaration
from sandbox.errors import ProblemError
from sandbox.problem import Problem

MOST_SIZES = 12

Shapes = Mapping[str, list[str]]
"""Each constant's values, as literals."""


def as_shapes(texts: Mapping[str, str]) -> Shapes:
    return {name: _values(name, text) for name, text in texts.items()}


def resized(problem: Problem, literals: Mapping[str, str], shapes: Shapes) -> Problem:
    """With `--set` applied, at every combination of the values of `--shapes`.

    A captured problem's sizes are its example calls, unless one is chosen.
    """
    source = overrides.apply(problem.source, literals)
    known = overrides.constants(source) if shapes else []
    own = {name: values for name, values in shapes.items() if name in known}
    if not problem.sizes and (calls := declaration(source).calls) > 1 and "call" not in literals:
        own.setdefault("call", list(map(str, range(calls))))
    sizes = {size: overrides.apply(text, literals) for size, text in problem.sizes.items()}
    if own:
        choices = [dict(zip(own, each, strict=True)) for each in itertools.product(*own.values())]
        if len(choices) > MOST_SIZES:
            raise ProblemError(
                f"{problem.name} has {len(choices)} sizes, and the limit is {MOST_SIZES}."
                " Choose fewer with --shapes."
            )
        sizes = {_label(choice): overrides.apply(source, choice) for choice in choices}
    *_, last = source, *sizes.values()
    is_one = len(set(sizes.values())) < 2
    return problem.model_copy(update={"source": last, "sizes": {} if is_one else sizes})


def _label(choice: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in choice.items())


def _values(name: str, text: str) -> list[str]:
    try:
        match syntax.parse(f"[{text}]").body:
            case [ast.Expr(value=ast.List(elts=[_, *_] as values) as whole)]:
                ast.literal_eval(whole)
                return list(dict.fromkeys(map(ast.unparse, values)))
    except (SyntaxError, ValueError, TypeError):
        pass
    raise ProblemError(
        f"--shapes {name}={text}: give Python literals with commas between, such as 1,8,64."
    )
