"""Attempts as conversations, in TRL's formats for supervised and preference training."""

from dataclasses import dataclass

from agent.answerers.exchange import Message
from agent.export.kernels import Example, example, verdict_of
from agent.export.selection import Kernel, Pick, Selection
from agent.extract import split_reasoning
from agent.prompts import Prompts, fenced, plan
from agent.store.records import Attempt, Transcript


class SftRow(Example):
    messages: list[Message]


class DpoRow(Example):
    prompt: list[Message]
    chosen: list[Message]
    rejected: list[Message]
    rejected_attempt: int
    rejected_status: str
    rejected_speedup: float


@dataclass(frozen=True)
class Dialogues:
    selection: Selection
    whole_path: bool = False
    reasoning: bool = False

    def sft_row(self, pick: Pick) -> SftRow:
        kernel = self.selection.load(pick[0])
        return SftRow(**dict(example(kernel)), messages=self._path(kernel) or self._direct(kernel))

    def dpo_row(self, pick: Pick) -> DpoRow:
        kernel, (_, rejected) = map(self.selection.load, pick)
        return DpoRow(
            **dict(example(kernel)),
            prompt=_shared_prompt(kernel),
            chosen=[self._answer(kernel.attempt)],
            rejected=[self._answer(rejected)],
            rejected_attempt=rejected.number,
            rejected_status=verdict_of(rejected).status,
            rejected_speedup=rejected.speedup,
        )

    def _direct(self, kernel: Kernel) -> list[Message]:
        attempt = kernel.attempt
        answer = self._answer(attempt)
        if attempt.parent is not None:
            # Its words and its reasoning are about an earlier file, which this row does not show.
            answer = Message(role="assistant", content=fenced(attempt.code or "", "python"))
        return [_shared_prompt(kernel)[0], answer]

    def _path(self, kernel: Kernel) -> list[Message] | None:
        """None if it was not asked for, or starts from something that is no answer to learn."""
        if not self.whole_path:
            return None
        lineage = [kernel.attempt]
        while (parent := lineage[0].parent) is not None:
            lineage.insert(0, self.selection.store.attempt(kernel.run.id, parent))
        first, *later = lineage
        if not self.selection.takes_kind_of(first):
            return None
        messages = [*(first.prompt or _shared_prompt(kernel)[:1]), self._answer(first)]
        for attempt in later:
            messages += [attempt.prompt[-1], self._answer(attempt)]
        return messages

    def _answer(self, attempt: Attempt) -> Message:
        text, thoughts = spoken(attempt)
        if self.reasoning and thoughts:
            text = f"<think>\n{thoughts}\n</think>\n\n{text}"
        return Message(role="assistant", content=text)


def spoken(attempt: Attempt) -> tuple[str, str | None]:
    """The answer, holding the very code that was judged, and the reasoning behind it."""
    reply = attempt.reply
    text, thoughts = split_reasoning(reply.content if reply else "")
    if attempt.code and attempt.code.strip() not in text:
        text = f"{plan(attempt)}\n\n{fenced(attempt.code, 'python')}"
    return text.strip(), (reply and reply.reasoning) or thoughts


def _shared_prompt(kernel: Kernel) -> list[Message]:
    """A draft answered no prompt, so it gets the one that a model would have."""
    run, attempt = kernel
    return list(attempt.messages or Prompts(run).request(Transcript(run=run), 1, None))
