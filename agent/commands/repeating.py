"""Knows a command that is given again, so that it goes on and nothing is paid for twice."""

import hashlib
import json
from collections.abc import Sequence

from agent.commands.candidates import starting_with
from agent.display.tables import print_err
from agent.problems.captured import suited
from agent.store.records import Run, Transcript, new_id
from agent.store.store import Store
from sandbox.problem import Problem


def new_job(
    run: Run, problems: Sequence[Problem], starts: Sequence[tuple[str, str]] = ()
) -> list[Transcript]:
    """A run like this one for each problem."""
    run = run.but(command=_command_hash(run, problems, starts))
    runs = (run.but(id=new_id(), problem=p, settings=suited(run.settings, p)) for p in problems)
    return [starting_with(each, starts) for each in runs]


def _command_hash(run: Run, problems: Sequence[Problem], starts: object) -> str:
    """Of what is asked for. A budget, a price, a server's address or the GPUs may change."""
    mendable = {"base_url", "input_price", "output_price"}
    settings = run.settings.model_copy(update={"device": run.settings.device.partition(":")[0]})
    asked = [
        [(each.name, each.digest) for each in problems],
        run.but(settings=settings).model_dump(include={"settings", "search"}),
        [
            options and options.model_dump(exclude=mendable)
            for options in (run.author, run.reviewer)
        ],
        starts,
    ]
    return hashlib.sha256(json.dumps(asked).encode()).hexdigest()[:32]


def earlier_job(store: Store, wanted: Run, *, even_finished: bool = False) -> list[Transcript]:
    """The runs of the same command, if it did not finish and no other process is at it."""
    same, unfinished = store.run_ids("command = ?", [wanted.command]), set(store.unfinished())
    due = [each for each in same if each in unfinished]
    earlier = due or (same if even_finished else [])
    if not earlier:
        return []
    run_ids = store.run_ids("job = ?", [store.run(earlier[-1]).job])
    if not all(store.lock(each) for each in run_ids):
        print_err("Another process is working on the same command. This one starts new runs.")
        return []
    print_err(f"Going on with the unfinished runs of the same command: {len(due)}.")
    return [Transcript(run=_mended(store.run(each), wanted)) for each in run_ids]


def _mended(run: Run, wanted: Run) -> Run:
    mendable = ("author", "reviewer", "url_from_environment", "budget", "batch")
    settings = run.settings.model_copy(update={"device": wanted.settings.device})
    return run.but(settings=settings, **{name: getattr(wanted, name) for name in mendable})
