"""What a problem that `capture` wrote says of itself, in its literal `CAPTURED`."""

import ast
from pathlib import Path

from pydantic import Field

from agent import syntax
from sandbox.errors import ProblemError
from sandbox.problem import Capture, Problem
from sandbox.record import Record
from sandbox.settings import Mode, Precision, Settings

_NAME = "CAPTURED"


class Declaration(Record):
    data: str | None = None
    """The file beside the problem with the real weights and inputs."""
    mode: Mode | None = None
    precision: Precision | None = None
    calls: int = Field(1, gt=0, le=64)


def declaration(source: str) -> Declaration:
    """Raises `ValueError` for one that is broken."""
    if _NAME not in source:
        return Declaration()
    for statement in syntax.parse(source).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Dict()) if name == _NAME:
                return Declaration.model_validate(ast.literal_eval(statement.value))
    return Declaration()


def find_capture(path: Path, source: str) -> Capture | None:
    try:
        name = declaration(source).data
        return Capture.of(path.resolve().parent / name) if name else None
    except (ValueError, TypeError):
        raise _broken(path) from None
    except OSError as error:
        raise ProblemError(
            f"{path} needs its captured weights and inputs, {error.filename}: {error.strerror}."
            f' Put the file there, or remove "data" from {_NAME} to judge without them.'
        ) from None


def suited(settings: Settings, problem: Problem) -> Settings:
    """With the captured mode and precision, unless the user chose others."""
    try:
        declared = declaration(problem.source).model_dump(include={"mode", "precision"})
    except (SyntaxError, ValueError, TypeError):
        raise _broken(problem.name) from None
    unset = declared.keys() - settings.model_fields_set
    return settings.model_copy(update={name: declared[name] for name in unset if declared[name]})


def _broken(where: object) -> ProblemError:
    return ProblemError(f"{where}: {_NAME} is broken. Capture the module again.")
