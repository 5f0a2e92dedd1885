"""One HTTP exchange with a server. It is asynchronous so that it can be dropped at any moment."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import aclosing, contextmanager

import openai

from agent.answerers.completion import Completion
from agent.answerers.endpoint import Endpoint
from agent.answerers.refusal import Refusal

CONNECT_S = 10
MAX_EVENT_BYTES = 32_000_000


async def exchange(
    endpoint: Endpoint, path: str, body: Mapping[str, object], completion: Completion
) -> None:
    """Fills `completion` as the reply comes in. Every failure is a `Refusal`."""
    with _as_refusals():
        async with _client(endpoint) as client:
            stream = await client.post(
                path, body=body, cast_to=object, stream=True, stream_cls=openai.AsyncStream[object]
            )
            # The client's own reader finds nothing in the reply of a server that will not stream,
            # and cannot tell a stream that ended from one that broke off.
            try:
                await _read(stream.response.aiter_bytes(), completion)
            finally:
                await stream.close()


async def list_models(endpoint: Endpoint) -> list[str]:
    """Only `agent doctor` asks this: a server need not offer it."""
    with _as_refusals():
        async with _client(endpoint) as client:
            listing = _decode((await client.get("/models", cast_to=str)).encode())
    models = listing.get("data") if isinstance(listing, dict) else None
    if not isinstance(models, list):
        return []
    return [str(model.get("id")) for model in models if isinstance(model, dict)]


@contextmanager
def _as_refusals() -> Iterator[None]:
    try:
        yield
    except openai.APIStatusError as error:
        raise Refusal.from_body(error.body, error.status_code, error.response.headers) from None
    except openai.APIConnectionError as error:
        connected = not type(error.__cause__).__name__.startswith(("Connect", "Proxy"))
        raise Refusal(_root_cause(error), connected=connected) from None


def _client(endpoint: Endpoint) -> openai.AsyncOpenAI:
    try:
        # A cluster's proxy cannot reach this machine's own ports.
        http_client = openai.DefaultAsyncHttpxClient(trust_env=not endpoint.is_loopback)
    except (ImportError, OSError, ValueError) as error:
        problem = f"the proxy or certificate settings cannot be used: {error}"
        raise Refusal(problem, connected=False) from None
    return openai.AsyncOpenAI(
        base_url=endpoint.parts._replace(query="").geturl(),
        default_query=endpoint.query,
        # The client insists on a key, and a server that wants none ignores it.
        api_key=endpoint.key or "none",
        max_retries=0,
        # A model may think for a long time in silence. The caller's deadline bounds that.
        timeout=openai.Timeout(None, connect=CONNECT_S),
        http_client=http_client,
    )


async def _read(chunks: AsyncIterator[bytes], completion: Completion) -> None:
    is_stream = False
    pending = bytearray()
    async with aclosing(_lines(chunks, completion)) as lines:
        async for line in lines:
            field, _, data = line.partition(b":")
            if field == b"data" and data.strip() == b"[DONE]":
                return _check_begun(completion)
            if field in (b"data", b"error"):
                is_stream = True
                _add_event(field, data, completion)
            elif field.strip() and not is_stream and len(pending) < MAX_EVENT_BYTES:
                pending += line
            if completion.is_full:
                return None
    if not is_stream:
        completion.add(_decode(bytes(pending)))
    elif not completion.finish_reason:
        raise Refusal("the reply broke off")
    return _check_begun(completion)


def _add_event(field: bytes, data: bytes, completion: Completion) -> None:
    if field == b"error":
        raise Refusal.from_body(_decode(data))
    if data.strip():
        completion.add(_decode(data))


def _check_begun(completion: Completion) -> None:
    if not completion.has_begun:
        raise Refusal("the server's answer holds no reply")


def _decode(data: bytes) -> object:
    text = data.decode("utf-8-sig", "replace")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if text.lstrip().startswith("<"):
            raise Refusal("a web page, not an API", tags="not_found") from None
        raise Refusal(f"the server's answer is not JSON: {text or 'it is empty'}") from None


async def _lines(
    chunks: AsyncIterator[bytes], completion: Completion
) -> AsyncGenerator[bytes, None]:
    rest = b""
    try:
        async for chunk in chunks:
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                yield line
            if len(rest) > MAX_EVENT_BYTES:
                raise ValueError(f"a line of over {MAX_EVENT_BYTES:,} bytes")
    # The HTTP library's errors, and which library that is depends on the client's version.
    except Exception as error:
        if not completion.finish_reason:
            raise Refusal(f"the reply broke off: {_root_cause(error)}") from None
    else:
        yield rest


def _root_cause(error: BaseException) -> str:
    text = ""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ConnectionRefusedError):
            return "connection refused"
        text = str(cause) or text
        first = cause.exceptions[0] if isinstance(cause, BaseExceptionGroup) else None
        cause = first or cause.__cause__ or cause.__context__
    return text or type(error).__name__
