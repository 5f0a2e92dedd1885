"""What was measured before the export, and what the install has found out since."""

import functools
import json
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .calls import Form, Spec

PACKAGE = __name__.rpartition(".")[0]
HOME = Path(__file__).parent
BUILT = HOME / "built"
SURVEY = BUILT / "survey.pickle"
RECORD: dict[str, Any] = json.loads((HOME / "record.json").read_text(encoding="utf-8"))
DEVICE: str = RECORD["device"]
TRAINING: bool = RECORD["mode"] == "train"
BACKWARD: bool = RECORD["backward"]
MAIN = len(RECORD["sizes"]) - 1
"""The size that `reference.py` is written at, and from which other shapes were tried."""


@dataclass(frozen=True)
class Size:
    """One call that the kernel was verified for."""

    number: int
    """Its place in the record's `sizes`."""
    given: int
    """How many arguments `ModelNew` gets."""
    form: Form
    inputs: list[Spec]
    output_form: Form
    outputs: list[Spec]
    dtypes: list[torch.dtype]
    """Those of the weights."""
    updated: list[str]
    """The weights that a call changes, such as running statistics."""
    counters: dict[str, int]
    """What a call adds to each batch norm's count, which a kernel need not keep."""
    is_pure: bool
    """It changes nothing, and only the tensors in its result can vary."""
    pairs: dict[str, str]
    """The kernel's name for each of the reference's weights."""


@functools.cache
def verified_sizes() -> list[Size]:
    if not SURVEY.exists():
        raise ImportError(f"{PACKAGE} is not built. Run `pip install` on its folder.")
    with SURVEY.open("rb") as file:
        built_for = pickle.load(file)
        if built_for not in (None, str(torch.__version__)):
            raise ImportError(
                f"{PACKAGE} was compiled for torch {built_for}, and this is {torch.__version__}. "
                "Run `pip install` on its folder again."
            )
        return list(pickle.load(file))
