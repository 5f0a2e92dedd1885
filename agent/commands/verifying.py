"""`--verify`: what is about to be exported is judged again, on this machine."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from agent.commands.judge_options import Flags, settings_from
from agent.commands.search_options import with_search
from agent.commands.working import open_job
from agent.display.tables import print_err
from agent.errors import InputError
from agent.export.selection import Kernel, Pick, Ref, Selection
from agent.loop.drive import drive
from agent.ranking import contenders
from agent.rejudge import unjudged_copy
from agent.store.records import Run, Transcript
from agent.store.store import Store
from sandbox.errors import MachineError
from sandbox.verdict import Status


def verified(
    picks: Callable[[], list[Pick]], selection: Selection, scratch: Store, flags: Flags
) -> list[Pick]:
    """Where a kernel fails, the next best takes its place and is judged in its turn."""
    while True:
        chosen = picks()
        due = sorted({ref for pick in chosen for ref in pick} - selection.judged_again.keys())
        if not due:
            return chosen
        _judge(due, selection, scratch, flags)
        for ref in sorted({pick[0] for pick in chosen}.intersection(due)):
            _tell_of_failure(selection.load(ref))


def _tell_of_failure(kernel: Kernel) -> None:
    run, attempt = kernel
    for verdict in (attempt.verdict, attempt.confirmation):
        if verdict and verdict.status is not Status.OK:
            what = f"attempt {attempt.number} of {run.problem.name} ({run.id})"
            print_err(f"Left out {what}, which is now {verdict.status}: {verdict.summary}")


def _judge(refs: Iterable[Ref], selection: Selection, scratch: Store, flags: Flags) -> None:
    by_run = defaultdict(list)
    for ref in refs:
        by_run[ref.run].append(ref)
    runs = [_copy(each, selection, scratch, flags) for each in by_run.values()]
    with open_job(scratch, runs, flags) as job:
        drive(job, [run.id for run in runs])
    for run in (scratch.run(each.id) for each in runs):
        if run.state != "finished":
            error = InputError if run.state == "failed" else MachineError
            raise error(f"Nothing was written: {run.problem.name} cannot be judged. {run.reason}")
        _take_doubts(scratch.transcript(run.id), selection)


def _take_doubts(fresh: Transcript, selection: Selection) -> None:
    """What no verdict shows: a failure in a rematch, or a flaw that was not found before."""
    run = fresh.run
    assert run.source and run.brief
    is_newly_flawed = run.brief.flaws and not selection.runs[run.source]["flawed"]
    sound = [] if is_newly_flawed else contenders(fresh)
    selection.refuted |= {Ref(run.source, a.number) for a in fresh.attempts if a not in sound}


def _copy(refs: list[Ref], selection: Selection, scratch: Store, flags: Flags) -> Run:
    run = selection.store.run(refs[0].run)
    attempts = tuple(selection.store.attempt(*ref).but(parent=None) for ref in refs)
    # The other flags of these names choose runs, and change nothing in them.
    settings = settings_from({"device": flags["device"]}, run.settings)
    copy = unjudged_copy(Transcript(run=run, attempts=attempts), settings=settings)
    copy = copy.but(run=copy.run.but(search=with_search(copy.run.search, flags)))
    scratch.save(*copy.parts)
    selection.judged_again |= dict.fromkeys(refs, (scratch, copy.run.id))
    return copy.run
