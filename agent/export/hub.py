"""A dataset as the Hugging Face Hub has them: data files, a split by problem, and a card."""

import hashlib
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import jinja2

from agent.errors import InputError
from agent.export.folders import filling
from agent.export.kernels import Example
from agent.export.selection import Pick, Selection
from agent.export.tables import Shape, shape_of, write_rows
from agent.store.rows import Row
from agent.text import figure, one_line, printable

CARD = "README.md"
MARK = "<!-- Written by `agent export`, which replaces this file. -->"
DATA_FILES = [f"data/{split}.{end}" for split in ("train", "test") for end in ("jsonl", "parquet")]
TALLIED = ("suite", "model", "origin", "hardware", "backend", "precision", "protocol", "baseline")
SIZES = {"n<1K": 10**3, "1K<n<10K": 10**4, "10K<n<100K": 10**5, "100K<n<1M": 10**6}


class Dataset(NamedTuple):
    name: str
    kind: type[Example]
    picks: Callable[[], list[Pick]]
    row: Callable[[Pick], Example]


@dataclass
class Tally:
    """What the card says of the rows."""

    values: dict[str, Counter[str]] = field(default_factory=dict)
    speedups: list[float] = field(default_factory=list)

    def counting(self, rows: Iterable[Example]) -> Iterator[Example]:
        for row in rows:
            for name in TALLIED:
                self.values.setdefault(name, Counter())[getattr(row, name)] += 1
            self.speedups.append(row.speedup)
            yield row


def check_folder(folder: Path) -> list[Path]:
    """Gives the files of an earlier export. One that we did not write is never replaced."""
    present = [folder / name for name in (CARD, *DATA_FILES) if (folder / name).exists()]
    card = folder / CARD
    if present and not (card.is_file() and MARK.encode() in card.read_bytes()):
        raise InputError(f"{present[0]} is not from an earlier export. Give -o another folder.")
    return present


def split_by_problem(
    picks: Sequence[Pick], runs: dict[str, Row], test_share: float
) -> dict[str, list[Pick]]:
    """By a hash of its name, so that a problem keeps its side at any size and as the data grows."""
    lots: dict[str, float] = {}
    for run in (runs[pick[0].run] for pick in picks):
        lots.setdefault(run["digest"], _lot(run["problem"]))
    drawn = sorted(set(lots.values()))
    # However few the problems, neither side is left empty.
    held = sum(lot < test_share for lot in drawn) or int(test_share > 0)
    held_out = set(drawn[: min(held, len(drawn) - 1)])
    splits: dict[str, list[Pick]] = {"train": [], "test": []}
    for pick in picks:
        splits["test" if lots[runs[pick[0].run]["digest"]] in held_out else "train"].append(pick)
    return {name: each for name, each in splits.items() if each}


def write_folder(
    folder: Path,
    dataset: Dataset,
    splits: dict[str, list[Pick]],
    selection: Selection,
    *,
    parquet: bool,
) -> None:
    tally = Tally()
    files = {name: f"data/{name}.{'parquet' if parquet else 'jsonl'}" for name in splits}
    with filling(folder, check_folder(folder)) as partial:
        (partial / "data").mkdir()
        for name, picks in splits.items():
            rows = tally.counting(map(dataset.row, picks))
            write_rows(partial / files[name], dataset.kind, rows, parquet=parquet)
        digests = {
            name: {selection.runs[pick[0].run]["digest"] for pick in picks}
            for name, picks in splits.items()
        }
        card = _template().render(
            mark=MARK,
            name=dataset.name,
            features=_features(shape_of(dataset.kind)),
            splits=[(name, files[name], len(splits[name]), len(digests[name])) for name in splits],
            size=next((k for k, limit in SIZES.items() if len(tally.speedups) < limit), "1M<n<10M"),
            values=tally.values,
            speedups=[figure(of(tally.speedups)) for of in (min, statistics.median, max)],
            filters=selection.filters,
            verified_again=bool(selection.judged_again),
        )
        (partial / CARD).write_text(card, encoding="utf-8")


def _lot(name: str) -> float:
    """Evenly spread between 0 and 1."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:6]) / 2**48


def _features(shape: Shape) -> object:
    """As `datasets` writes them in a card. With these, it need not guess from the rows."""
    if not isinstance(shape, dict):
        return shape
    return [{"name": name, **_feature(each)} for name, each in shape.items()]


def _feature(shape: Shape) -> dict[str, object]:
    if isinstance(shape, list):
        return {"list": _features(shape[0])}
    return {"dtype" if isinstance(shape, str) else "struct": _features(shape)}


def as_code(text: str) -> str:
    """Text that Markdown leaves alone, in a table too."""
    safe = printable(one_line(text)).replace("`", "'").replace("|", "/")
    return f"`{safe}`" if safe else "none"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("agent.export", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["code"] = as_code
    return environment.get_template("card.md.j2")
