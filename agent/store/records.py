"""What is stored: a run, its attempts and its reviews."""

import secrets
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


class Attempt(Stored):
    """It is stored as a request, again with its reply, and again with its verdict."""

    run: str
    number: int
    """From 1 within its run."""
    round: int
    """0 for drafts and files. A model's rounds count from 1."""
    origin: Origin
    parent: int | None = None
    strategy: str | None = None
    label: str | None = None
    """A file's path as it was given, or a draft's variant."""
    messages: tuple[Message, ...] = ()
    """Without the strategy line: the same for attempts of one round and parent."""
    strategy_line: str = ""
    reply: Reply | None = None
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
    created_at: str = Field(default_factory=now)

    @property
    def request_id(self) -> str:
        return f"{self.run}-{self.number}"

    @property
    def prompt(self) -> tuple[Message, ...]:
        """The messages as they are sent."""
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


class Review(Stored):
    """A model's comparison of attempts. What it says of each is copied to that attempt."""

    run: str
    number: int
    round: int | None
    """The round that it is about, or None for the whole run."""
    messages: tuple[Message, ...]
    reply: Reply | None = None
    advice: str | None = None
    """What it would try next."""
    created_at: str = Field(default_factory=now)

    @property
    def request_id(self) -> str:
        return f"{self.run}-review-{self.number}"


class Transcript(Stored):
    """A whole run. Attempts and reviews are in the order of their numbers."""

    run: Run
    attempts: tuple[Attempt, ...] = ()
    reviews: tuple[Review, ...] = ()

    def attempt(self, number: int | None) -> Attempt | None:
        return next((each for each in self.attempts if each.number == number), None)

    @property
    def best(self) -> Attempt | None:
        return self.attempt(self.run.best)

    @property
    def last_round(self) -> int:
        return max((attempt.round for attempt in self.attempts), default=0)

    def lineage(self, attempt: Attempt) -> list[Attempt]:
        """From the first ancestor to the attempt itself."""
        parent = self.attempt(attempt.parent)
        return [*self.lineage(parent), attempt] if parent else [attempt]
