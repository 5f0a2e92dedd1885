"""Kernels as a KernelBench run folder, for that benchmark's own scripts to grade.

It has no `eval_results.json`, since those scripts skip every problem that the file lists.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from agent.errors import InputError
from agent.export.folders import filling
from agent.export.kernels import Example, example
from agent.export.selection import Pick, Selection
from agent.export.tables import json_lines, write_lines

SUITE = "KernelBench"
MANIFEST = "fuseloop.jsonl"
KERNEL_FILES = "level_*_problem_*_sample_*_kernel.py"
CONDITIONS = {
    "hardware": "on several devices. Choose by --hardware",
    "precision": "at several precisions. Choose by --precision",
    "problem_hash": "at several sizes. Choose by --run",
    "mode": "in both modes. Choose by --run",
    "backward": "with and without a backward pass. Choose by --run",
}


class Listed(Example):
    file: str


def check_folder(folder: Path) -> list[Path]:
    """Gives the files of an earlier export."""
    present = sorted(folder.glob(KERNEL_FILES))
    if (folder / "eval_results.json").exists() or (present and not (folder / MANIFEST).exists()):
        raise InputError(f"{folder} holds other kernels, or their grades. Give -o another folder.")
    return present


def write_run_folder(folder: Path, picks: Sequence[Pick], selection: Selection) -> list[int]:
    """A problem's best kernel is its sample 0. Gives the levels."""
    samples: dict[tuple[int, int], list[Listed]] = defaultdict(list)
    with filling(folder, check_folder(folder)) as partial:
        for kernel in (selection.load(pick[0]) for pick in picks):
            row = example(kernel)
            level, number = key = _place(row)
            _check_alike(row, samples[key])
            name = f"level_{level}_problem_{number}_sample_{len(samples[key])}_kernel.py"
            (partial / name).write_text(kernel.attempt.code or "", encoding="utf-8")
            samples[key].append(Listed(**dict(row), file=name))
        rows = (row for each in samples.values() for row in each)
        write_lines(partial / MANIFEST, json_lines(rows))
    return sorted({level for level, _ in samples})


def _place(row: Example) -> tuple[int, int]:
    found = re.fullmatch(rf"{SUITE}/level([0-9]+) ([0-9]+)", f"{row.suite} {row.suite_id}")
    if found is None:
        raise InputError(f"{row.problem} is none of KernelBench's problems. Give no other --suite.")
    return int(found[1]), int(found[2])


def _check_alike(row: Example, others: Sequence[Example]) -> None:
    for column, advice in CONDITIONS.items():
        if others and getattr(row, column) != getattr(others[0], column):
            raise InputError(f"{row.problem} has kernels {advice}.")
