"""The prompts, problems and transcripts that come with the package."""

from pathlib import Path
from typing import Literal

_IN_CHECKOUT = {"prompts": "prompts", "problems": "problems", "recorded": "runs/recorded"}


def bundled(kind: Literal["prompts", "problems", "recorded"]) -> Path:
    """The folder: inside the package when installed from a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parent
    installed = package / "data" / kind
    return installed if installed.is_dir() else package.parent / _IN_CHECKOUT[kind]
