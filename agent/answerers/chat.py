"""Asks an OpenAI-compatible server."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import tenacity

from agent.answerers import advice
from agent.answerers.completion import Completion
from agent.answerers.dialect import Dialect
from agent.answerers.endpoint import Endpoint
from agent.answerers.exchange import Cancelled, ModelOptions, Reply, Request, ServiceError
from agent.answerers.prices import price_of
from agent.answerers.refusal import Refusal, quotable

_TRIES_AT_FIRST_CONTACT = 2


@dataclass
class _Call:
    request: Request
    endpoint: Endpoint
    dialect: Dialect
    completion: Completion = field(default_factory=Completion)
    """Of the latest try."""


class ChatAnswerer:
    """One serves any number of threads, models and servers."""

    def __init__(
        self,
        *,
        deadline_s: float = 1800,
        attempts: int = 6,
        first_wait_s: float = 1,
        private_url: str | None = None,
        on_wait: Callable[[Request, str], None] | None = None,
    ) -> None:
        """`deadline_s` is for a request with all its retries. `private_url` is a base URL with
        the credentials that a stored one lacks. `on_wait` is told why a request is sent again.
        """
        self._deadline_s = deadline_s
        self._attempts = attempts
        self._backoff = tenacity.wait_exponential(first_wait_s / 2, max=60) + tenacity.wait_random(
            0, first_wait_s / 2
        )
        self._private_url = private_url
        self._on_wait = on_wait
        # No lock guards these: each use is one atomic step, and a signal handler may cancel.
        self._dialects: dict[tuple[str, str], Dialect] = {}
        self._running: set[asyncio.Task[Reply]] = set()
        self._cancelled = False

    def check(self, options: ModelOptions) -> None:
        """Raises `ServiceError` for what is plainly wrong, without using the network."""
        Endpoint.find(options.base_url, self._private_url)

    def answer(self, request: Request) -> Reply:
        try:
            return asyncio.run(self._cancellable(request))
        except asyncio.CancelledError:
            raise Cancelled from None

    def cancel(self) -> None:
        """Every call of `answer`, now or later, drops its connection and raises `Cancelled`."""
        self._cancelled = True
        for task in self._running.copy():
            with contextlib.suppress(RuntimeError):  # It has just finished, and closed its loop.
                task.get_loop().call_soon_threadsafe(task.cancel)

    def close(self) -> None:
        self.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _cancellable(self, request: Request) -> Reply:
        task = asyncio.create_task(self._answer(request))
        self._running.add(task)
        try:
            if self._cancelled:
                task.cancel()
            return await task
        finally:
            self._running.discard(task)

    async def _answer(self, request: Request) -> Reply:
        model = request.options.model
        endpoint = Endpoint.find(request.options.base_url, self._private_url)
        dialect = self._dialects.get((str(endpoint), model)) or Dialect.first_guess(model)
        call = _Call(request, endpoint, dialect)
        started = time.monotonic()
        try:
            async with asyncio.timeout(self._deadline_s):
                await self._retrying(call)(self._negotiate, call)
        except Refusal as refusal:
            raise advice.explain(refusal, endpoint, model) from None
        except TimeoutError:
            if not call.completion.has_text:
                raise ServiceError(
                    f"{endpoint} gave no reply in {self._deadline_s:g} s. "
                    "Check the server; `agent resume` goes on from here."
                ) from None
            # What came is paid for, so it is kept.
            call.completion.finish_reason = call.completion.finish_reason or "deadline"
        self._dialects[str(endpoint), model] = call.dialect
        return _reply(call, time.monotonic() - started)

    def _retrying(self, call: _Call) -> tenacity.AsyncRetrying:
        def wait(state: tenacity.RetryCallState) -> float:
            asked = _refusal(state).retry_after_s
            return self._backoff(state) if asked is None else asked

        def never_there(state: tenacity.RetryCallState) -> bool:
            """A server that has answered may be restarting. Any other is likelier a typo."""
            known = any(url == str(call.endpoint) for url, _ in self._dialects.copy())
            tried = state.attempt_number >= _TRIES_AT_FIRST_CONTACT
            return tried and not known and not _refusal(state).connected

        def announce(state: tenacity.RetryCallState) -> None:
            call.completion = Completion()
            said = quotable(call.endpoint.mask(str(_refusal(state))))
            self._tell(call, f"{said}; asking again in {state.upcoming_sleep:.0f} s")

        capped = tenacity.stop_after_attempt(self._attempts) | tenacity.stop_before_delay(
            self._deadline_s
        )
        return tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, Refusal) and e.is_passing),
            wait=wait,
            stop=lambda state: capped(state) or never_there(state),
            before_sleep=announce,
            reraise=True,
        )

    async def _negotiate(self, call: _Call) -> None:
        """Sends the request, and again in another form for as long as refusals suggest one."""
        # Importing the client takes a second, which only those who ask a server should pay.
        from agent.answerers.transport import exchange

        refusals: list[Refusal] = []
        sent = []
        while True:
            body = call.dialect.body(call.request)
            sent.append(body)
            call.completion = Completion()
            try:
                return await exchange(call.endpoint, call.dialect.path, body, call.completion)
            except Refusal as refusal:
                refusals.append(refusal)
                other = call.dialect.after(refusal)
                if other is None or other.body(call.request) in sent:
                    # Where neither API is found, the first one's refusal says more.
                    neither = refusal.status in (404, 405) and refusals[0].status == 404
                    raise refusals[0 if neither else -1] from None
                if call.dialect.temperature and not other.temperature:
                    self._tell(call, "the model refuses a temperature; asking without one")
                call.dialect = other

    def _tell(self, call: _Call, text: str) -> None:
        if self._on_wait:
            self._on_wait(call.request, text)


def _refusal(state: tenacity.RetryCallState) -> Refusal:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, Refusal)
    return error


def _reply(call: _Call, seconds: float) -> Reply:
    reply = call.completion.reply(price_of(call.request.options), seconds)
    advice.check_whole_prompt_was_read(
        call.request, reply, call.endpoint, call.completion.fingerprint
    )
    mask = call.endpoint.mask_long
    reasoning = reply.reasoning and mask(reply.reasoning)
    return reply.model_copy(update={"content": mask(reply.content), "reasoning": reasoning})
