"""A KernelBench run folder as runs: one a problem, with an attempt for each sample."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path

from agent.answerers.exchange import Message, ModelOptions, Reply
from agent.errors import InputError
from agent.importing.run_folders import Place, Sample
from agent.problems.load import load_each
from agent.store.records import Attempt, Run, Transcript
from agent.text import well_formed
from sandbox.errors import ProblemError
from sandbox.problem import Problem
from sandbox.settings import Backend, Settings

SIGNS: dict[Backend, str] = {"cuda": r"__global__|cuda_sources", "triton": r"@triton\.jit"}


def find_problems(folder: Path, given: Path | None) -> Path:
    """The folder that holds level1, level2 and so on. A run folder lies beside it in a checkout."""
    places = [given / "KernelBench", given, given.parent] if given else []
    places = places or [parent / "KernelBench" for parent in folder.resolve().parents[:2]]
    for place in places:
        if any(place.glob("level[0-9]/*.py")):
            return place
    raise InputError(
        f"KernelBench's problems are not {f'in {given}' if given else f'beside {folder}'}."
        " Give --problems the folder that holds level1, level2 and so on."
    )


def likely_backend(samples: Iterable[Sample]) -> Backend | None:
    """GPU code that is judged on a CPU would all be called wrong."""
    texts = [each.code or each.reply or "" for each in samples]
    uses = {
        name: sum(bool(re.search(sign, text)) for text in texts) for name, sign in SIGNS.items()
    }
    return max(uses, key=uses.__getitem__) if any(uses.values()) else None


def load_benchmark(
    problems: Path, places: Iterable[Place], overrides: Mapping[str, str]
) -> tuple[dict[Place, Problem], list[str]]:
    """Each problem by the place of its sample 0, and a message for each that cannot be had."""
    paths: dict[Path, Place] = {}
    errors = []
    for level, number in sorted({place[:2] for place in places}):
        if found := sorted(problems.glob(f"level{level}/{number}_*.py")):
            paths[found[0]] = Place(level, number)
        else:
            errors.append(f"{problems} has no problem {number} of level {level}. Check --problems.")
    loaded = {}
    for place, each in zip(paths.values(), load_each([*map(str, paths)], overrides), strict=False):
        if isinstance(each, ProblemError):
            errors.append(str(each))
        else:
            loaded[place] = each
    return loaded, errors


def as_runs(
    folder: Path,
    samples: Mapping[Place, Sample],
    problems: Mapping[Place, Problem],
    settings: Settings,
    model: str,
) -> Iterator[Transcript]:
    for key, places in groupby(samples, lambda place: place._replace(sample=0)):
        if key in problems:
            run = Run(
                kind="import",
                problem=problems[key],
                settings=settings,
                author=ModelOptions(model=model),
                source=well_formed(folder.resolve().name),
            )
            attempts = (_attempt(run, n, at, samples[at]) for n, at in enumerate(places, 1))
            yield Transcript(run=run, attempts=tuple(attempts))


def _attempt(run: Run, number: int, place: Place, sample: Sample) -> Attempt:
    return Attempt(
        run=run.id,
        number=number,
        round=1,
        origin="import",
        label=f"sample {place.sample}",
        messages=(Message(role="user", content=sample.prompt),) if sample.prompt else (),
        reply=Reply(content=sample.reply) if sample.reply else None,
        # With neither, the loop would ask a model for it.
        code=sample.code or (None if sample.reply else ""),
        claim=sample.claim,
    )
