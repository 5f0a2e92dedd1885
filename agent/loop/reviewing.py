"""A model's review of attempts. It explains and advises; it changes no verdict and no rank."""

import re

from agent.answerers.exchange import ContextOverflow
from agent.extract import split_reasoning
from agent.loop.asking import ask
from agent.loop.budget import over_budget
from agent.loop.work import Ending, Work
from agent.search import up_for_review
from agent.store.records import Review

HEADING = re.compile(
    r"^(?:#+ *|\*\*)+(?:attempt #?(?P<number>\d{1,6})|next)\b[*:. ]*", re.IGNORECASE | re.MULTILINE
)


def review_last_round(work: Work) -> Ending | None:
    transcript = work.transcript
    round_ = transcript.last_round
    has_new_code = any(a.code and a.duplicate_of is None for a in up_for_review(transcript, round_))
    if work.run.reviewer is None or round_ == 0 or not has_new_code:
        return None
    return review(work, round_)


def review(work: Work, round_: int | None) -> Ending | None:
    """Of a round, or of the whole run. One that is stored is not asked for again."""
    transcript = work.transcript
    attempts = up_for_review(transcript, round_)
    if round_ is None:
        # A run that has grown since its review needs another.
        same = [work.prompts.review(transcript, attempts, terse=each) for each in (False, True)]
        stored = [each for each in transcript.reviews if each.messages in same]
    else:
        stored = [each for each in transcript.reviews if each.round == round_]
    if not stored:
        if ending := over_budget(work):
            return ending
        messages = work.prompts.review(transcript, attempts)
        number = len(transcript.reviews) + 1
        stored = [Review(run=work.run.id, number=number, round=round_, messages=messages)]
        work.save(*stored)
    return _complete(work, stored[-1])


def _complete(work: Work, question: Review) -> Ending | None:
    if question.advice is not None:
        return None
    try:
        answered = question if question.reply else ask(work, question)
    except ContextOverflow:
        give_up(work, question)
        return None
    if isinstance(answered, Ending):
        return answered
    assert answered.reply is not None
    opinions, advice = sections(answered.reply.content)
    attempts = up_for_review(work.transcript, question.round)
    noted = [each.but(review=opinions[each.number]) for each in attempts if each.number in opinions]
    work.save(answered.but(advice=advice), *noted)
    return None


def give_up(work: Work, question: Review) -> None:
    work.note("the review does not fit the model's context; going on without it")
    work.save(question.but(advice=""))


def sections(content: str) -> tuple[dict[int, str], str]:
    """What it says of each attempt, and its advice: all of it, if it has no headings."""
    answer, _ = split_reasoning(content)
    opening, *rest = HEADING.split(answer)
    opinions, advice = {}, "" if rest else opening
    for number, text in zip(rest[::2], rest[1::2], strict=True):
        if number:
            opinions[int(number)] = text.strip()
        else:
            advice += text
    return opinions, advice.strip()
