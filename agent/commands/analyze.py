"""`agent analyze`."""

from collections.abc import Iterator, Sequence
from typing import Any

import click
from rich.console import RenderableType

from agent.answerers.exchange import ServiceError
from agent.commands.eval import evaluation
from agent.commands.judge_options import Flags, judge_options
from agent.commands.model_options import model_options, results_option, review_options, with_models
from agent.commands.options import db_option, json_option
from agent.commands.working import gravest, open_job, work_on
from agent.display.attempts import attempts_table, evidence, name_of
from agent.display.json_lines import attempt_json, print_json
from agent.display.runs import latest_advice, run_header
from agent.display.tables import heading, print_err, print_out
from agent.errors import Exit, InputError, explain
from agent.loop.batches import collect
from agent.loop.reviewing import review
from agent.loop.work import Work
from agent.ranking import ranked
from agent.store.records import Budget, Transcript
from agent.store.store import Store


@click.command("analyze")
@click.argument("subject", metavar="RUN|PROBLEM")
@click.argument("candidates", metavar="[CANDIDATE]...", nargs=-1)
@model_options
@review_options
@results_option
@judge_options
@db_option
@json_option
def analyze(subject: str, candidates: Sequence[str], **flags: Any) -> None:
    """Rank the attempts of RUN, or each CANDIDATE for PROBLEM, and say why they differ.

    The ranking and the findings are measured. With --model, a model's review explains them.
    """
    new = evaluation(subject, candidates, flags) if candidates else None
    statuses = []
    with Store(flags["db"], create=new is not None) as store:
        if new:
            statuses.append(work_on(store, [new], flags).status)
        transcript = store.transcript(new.run.id if new else store.find(subject))
        is_asked = (flags["model"] or flags["review_model"]) and not flags["no_review"]
        if (
            is_asked
            and Exit.INTERRUPTED not in statuses
            and any(a.verdict for a in transcript.attempts)
        ):
            statuses.append(_review(store, transcript, flags))
            transcript = store.transcript(transcript.run.id)
    if flags["as_json"]:
        for rank, attempt in enumerate(ranked(transcript), 1):
            print_json({"rank": rank, **attempt_json(attempt)})
    else:
        print_out(*_analysis(transcript))
    raise click.exceptions.Exit(gravest(statuses))


def _review(store: Store, transcript: Transcript, flags: Flags) -> Exit:
    run_id = transcript.run.id
    if not store.lock(run_id):
        raise InputError(f"Another process is working on run {run_id}. Wait, or give --no-review.")
    # These options serve this review alone: the stored run keeps its own.
    bare = transcript.run.but(author=None, reviewer=None, batch=(), budget=Budget())
    model = flags["review_model"] or flags["model"]
    run = with_models(bare, {**flags, "model": model}, store.path)
    again = f"agent analyze {run_id}, with the same options"
    with open_job(store, [run], flags, then=again) as job:
        work = Work(job, store.transcript(run_id).but(run=run))
        collect(job, [work], flags["results"])
        try:
            return Exit.WAITING if review(work, None) else Exit.VERIFIED
        except ServiceError as error:
            status, message = explain(error)
    print_err(f"Error: {message}")
    return status


def _analysis(transcript: Transcript) -> Iterator[RenderableType]:
    yield from run_header(transcript)
    yield heading("Ranking, by measurement")
    yield attempts_table(transcript, ranked(transcript))
    for attempt in ranked(transcript):
        yield heading(f"Attempt {attempt.number}: {name_of(attempt)}")
        yield from evidence(attempt)
    yield from latest_advice(transcript)
