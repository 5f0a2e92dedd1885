"""The seam between the loop and whoever answers it."""

from typing import Literal, Protocol

from pydantic import JsonValue

from sandbox.record import Record


class Message(Record):
    role: Literal["system", "user", "assistant"]
    content: str


class ModelOptions(Record):
    """How to ask. It is stored with the run, so it holds no key."""

    model: str
    base_url: str | None = None
    temperature: float | None = None
    max_reply_tokens: int | None = None
    reasoning_effort: str | None = None
    extra_body: dict[str, JsonValue] = {}
    input_price: float | None = None
    """Dollars a million tokens."""
    output_price: float | None = None


class Request(Record):
    id: str
    """Unique across databases, and the same each time this request is asked."""
    messages: tuple[Message, ...]
    options: ModelOptions


class Usage(Record):
    """None where the server did not say, or the price is unknown."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None


class Reply(Record):
    content: str
    reasoning: str | None = None
    finish_reason: str | None = None
    model: str | None = None
    """As the server names it."""
    usage: Usage = Usage()
    seconds: float | None = None


class ServiceError(Exception):
    """The model service failed for good. The message says what to do, and holds no key."""


class ContextOverflow(ServiceError):
    """The prompt does not fit the model's context. A shorter one may."""


class Cancelled(Exception):
    """The caller gave up waiting. The request may be asked again."""


class Answerer(Protocol):
    def answer(self, request: Request) -> Reply | None:
        """Blocks until the reply is there. None means that it will come later, in a batch.

        It may be called from many threads at once.
        """
