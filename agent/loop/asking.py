"""Requests: stored, then sent, and their replies stored before anything reads them."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import TypeVar

from agent.answerers.exchange import Cancelled, ContextOverflow, Reply, Request, ServiceError
from agent.loop.budget import over_budget
from agent.loop.job import Interrupted
from agent.loop.work import Ending, Work
from agent.search import Move, up_for_review
from agent.store.records import Asked, Attempt, Review, Run
from agent.text import well_formed

Question = TypeVar("Question", bound=Asked)

WAITING = Ending("waiting", "its requests are in a batch")


def add_round(work: Work, moves: Sequence[Move]) -> None:
    transcript = work.transcript
    round_ = transcript.last_round + 1
    work.save(
        *(
            Attempt(
                run=work.run.id,
                number=number,
                round=round_,
                origin="model",
                parent=move.parent,
                strategy=move.strategy,
                messages=work.prompts.request(transcript, round_, transcript.attempt(move.parent)),
                strategy_line=work.prompts.strategy_line(work.run, move.strategy),
            )
            for number, move in enumerate(moves, len(transcript.attempts) + 1)
        )
    )


def ask(work: Work, question: Question) -> Question | Ending:
    """Gives it back with its reply, or else says why there is none yet."""
    while True:
        try:
            # Held until the reply is stored, so that no request follows one that cannot be.
            with work.job.asking:
                answer = _send(work, request_for(work.run, question))
                if isinstance(answer, Ending):
                    return answer
                return keep_reply(work, question, answer)
        except ContextOverflow:
            shorter = shorten(work, question)
            if shorter is None:
                raise
            question = shorter


def request_for(run: Run, question: Asked) -> Request:
    options = run.author if isinstance(question, Attempt) else run.reviewer or run.author
    assert options is not None, "a run with no model has no requests"
    return Request(id=question.request_id, messages=question.prompt, options=options)


def keep_reply(work: Work, question: Question, reply: Reply) -> Question:
    text = {
        "content": well_formed(reply.content),
        "reasoning": reply.reasoning and well_formed(reply.reasoning),
    }
    answered = question.but(reply=reply.model_copy(update=text))
    try:
        work.save(answered)
    except sqlite3.Error as error:
        work.job.failure = error
        raise
    return answered


def shorten(work: Work, question: Question) -> Question | None:
    """Stores the next shorter form of a request that overflowed the context, if there is one."""
    for version in _terse_versions(work, question):
        if _length(version) < _length(question):
            work.note("the prompt does not fit the model's context; asking with a shorter one")
            work.save(version)
            return version
    return None


def _terse_versions(work: Work, question: Question) -> Iterator[Question]:
    transcript, prompts = work.transcript, work.prompts
    changes: list[dict[str, object]] = []
    if isinstance(question, Attempt):
        parent = transcript.attempt(question.parent)
        terse = prompts.request(transcript, question.round, parent, terse=True)
        afresh = prompts.request(transcript, question.round, None, terse=True)
        orphaned = {"parent": None, "strategy": None, "strategy_line": ""} if parent else {}
        changes = [{"messages": terse}, {"messages": afresh, **orphaned}]
    elif isinstance(question, Review):
        reviewed = up_for_review(transcript, question.round)
        changes = [{"messages": prompts.review(transcript, reviewed, terse=True)}]
    return (question.but(**each) for each in changes)


def _length(question: Asked) -> int:
    return sum(len(message.content) for message in question.prompt)


def _send(work: Work, request: Request) -> Reply | Ending:
    job = work.job
    if job.failure:
        raise job.failure
    # A request that is in a batch already may have been paid for.
    if not work.run.batch and (ending := over_budget(work)):
        return ending
    if not work.run.batch:
        work.doing(f"asking {request.options.model}")
    try:
        return job.answerer_for(work.run).answer(request) or WAITING
    except Cancelled:
        if ending := over_budget(work):
            return ending
        raise Interrupted from None
    except ServiceError as error:
        if not isinstance(error, ContextOverflow):
            job.failure = error
        raise
