"""What is stored: a run, its attempts and its reviews."""

import hashlib
import secrets
from bisect import bisect_left
from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import Field

from agent.answerers.exchange import Message, ModelOptions, Reply
from sandbox.brief import Brief
from sandbox.problem import Problem
from sandbox.record import Record
from sandbox.settings import Settings
from sandbox.verdict import Rematch, Variation, Verdict

Kind = Literal["solve", "eval", "replay", "import"]
State = Literal["running", "waiting", "stopped", "finished", "failed"]
Origin = Literal["model", "draft", "file", "import"]

UNFINISHED: tuple[State, ...] = ("running", "waiting", "stopped")


def new_id() -> str:
    """Random, so that databases can be merged."""
    return secrets.token_hex(6)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Stored(Record):
    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class Search(Stored):
    """How a run looks for its kernel, and what it accepts as the best."""

    samples: int = Field(2, gt=0)
    rounds: int | None = Field(None, gt=0)
    """None stops near the floor or on a plateau."""
    independent: bool = False
    hint: str | None = None
    draft: bool = False
    confirm: bool = True
    """The winner is judged again with the stock build."""
    vary: bool = True
    """The winner is tried at other sizes and in the other mode."""
    examine: bool = True
    """Crashes, leaders and the winner also run under NVIDIA's tools."""
    allow_no_kernel: bool = False
    templates: dict[str, str] = {}
    """The user's own prompts by file name, kept here so that the database alone resumes."""


class Budget(Stored):
    """For all the runs of a job together."""

    max_cost_usd: float | None = None
    max_tokens: int | None = None
    max_time_s: float | None = None
    """Counted afresh by each command."""


class Run(Stored):
    """One problem, under one set of settings."""

    id: str = Field(default_factory=new_id, pattern=r"^[0-9A-Za-z_]{1,40}$")
    kind: Kind
    problem: Problem
    settings: Settings
    search: Search = Search()
    author: ModelOptions | None = None
    """The model that writes kernels, if there is one."""
    reviewer: ModelOptions | None = None
    url_from_environment: bool = False
    """OPENAI_BASE_URL named the server, and so may name another when the run is resumed."""
    budget: Budget = Budget()
    batch: tuple[str, ...] = ()
    """Places to look for the batch folder, absolute or relative to the database's folder."""
    job: str = Field(default_factory=new_id)
    """Shared by the runs that one command started."""
    command: str | None = None
    """A hash of what that command asked for, by which its repetition is known."""
    source: str | None = None
    """The run or the folder that this one judges again."""
    brief: Brief | None = None
    """As measured on the machine that last worked on the run."""
    state: State = "running"
    reason: str = ""
    """Why it is in that state."""
    best: int | None = None
    """The number of the best attempt."""
    created_at: str = Field(default_factory=now)


class Claim(Stored):
    """What an attempt's source said of it, before it was judged here."""

    status: str
    right: bool
    time_ms: float | None = None
    speedup: float | None = None
    device: str | None = None


class Asked(Stored):
    """Something that a model may be asked for. It is stored before it is sent."""

    run: str
    number: int
    """From 1 within its run."""
    messages: tuple[Message, ...] = ()
    reply: Reply | None = None
    created_at: str = Field(default_factory=now)

    @property
    def prompt(self) -> tuple[Message, ...]:
        """The messages as they are sent."""
        return self.messages

    @property
    def request_id(self) -> str:
        """It ends in a hash of the prompt, so that a batch result never lands on another."""
        text = "\0".join(message.content for message in self.prompt)
        digest = hashlib.sha256(text.encode()).hexdigest()[:6]
        return f"{self.run}-{type(self).__name__.lower()}{self.number}-{digest}"


class Attempt(Asked):
    """It is stored again with its reply, and again with its verdict."""

    round: int
    """0 for drafts and files. A model's rounds count from 1."""
    origin: Origin
    parent: int | None = None
    strategy: str | None = None
    label: str | None = None
    """A file's path as it was given, or a draft's variant."""
    strategy_line: str = ""
    """Kept out of `messages`, which are the same for the attempts of one round and parent."""
    code: str | None = None
    verdict: Verdict | None = None
    duplicate_of: int | None = None
    """The attempt with the same code, whose verdict this one carries."""
    rival: int | None = None
    """The best attempt at the time, which `rematch` timed this one against."""
    rematch: Rematch | None = None
    confirmation: Verdict | None = None
    """A winner's second verdict, from the stock build."""
    variations: tuple[Variation, ...] | None = None
    """How a winner behaves at other sizes and in the other mode. None if it was not tried."""
    review: str | None = None
    """A model's opinion. It decides nothing."""
    claim: Claim | None = None

    @property
    def prompt(self) -> tuple[Message, ...]:
        if not self.strategy_line:
            return self.messages
        *earlier, last = self.messages
        content = f"{last.content}\n\n{self.strategy_line}"
        return (*earlier, Message(role=last.role, content=content))

    @property
    def awaits_reply(self) -> bool:
        return self.reply is None and self.code is None and self.verdict is None

    @property
    def speedup(self) -> float:
        """0 for one that is not right."""
        return (self.verdict and self.verdict.speedup) or 0.0


class Review(Asked):
    """A model's comparison of attempts. What it says of each is copied to that attempt."""

    round: int | None
    """The round that it is about, or None for the whole run."""
    advice: str | None = None
    """What it would try next. None until the review has been read."""


class Transcript(Stored):
    """A whole run. Attempts and reviews are in the order of their numbers."""

    run: Run
    attempts: tuple[Attempt, ...] = ()
    reviews: tuple[Review, ...] = ()

    def attempt(self, number: int | None) -> Attempt | None:
        at = bisect_left(self.attempts, number or 0, key=lambda each: each.number)
        return next((each for each in self.attempts[at : at + 1] if each.number == number), None)

    @property
    def best(self) -> Attempt | None:
        return self.attempt(self.run.best)

    @property
    def parts(self) -> tuple[Run | Asked, ...]:
        return (self.run, *self.attempts, *self.reviews)

    @property
    def last_round(self) -> int:
        return max((attempt.round for attempt in self.attempts), default=0)

    @property
    def spent(self) -> tuple[int, float]:
        """Tokens and dollars, as far as they are known."""
        usages = [each.reply.usage for each in self.attempts + self.reviews if each.reply]
        tokens = sum((each.input_tokens or 0) + (each.output_tokens or 0) for each in usages)
        return tokens, sum(each.cost_usd or 0 for each in usages)

    def holding(self, part: Run | Asked) -> Self:
        """With the part added, or in the place of its earlier self."""
        if isinstance(part, Run):
            return self.but(run=part)
        name = "attempts" if isinstance(part, Attempt) else "reviews"
        by_number = {each.number: each for each in getattr(self, name)} | {part.number: part}
        return self.but(**{name: tuple(by_number.values())})

    def lineage(self, attempt: Attempt) -> list[Attempt]:
        """From the first ancestor to the attempt itself."""
        backwards = [attempt]
        while parent := self.attempt(backwards[-1].parent):
            backwards.append(parent)
        return backwards[::-1]
