"""Requests and results as files in OpenAI's Batch format."""

import codecs
import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from agent.answerers.completion import Completion
from agent.answerers.dialect import Dialect
from agent.answerers.exchange import Reply, Request, ServiceError
from agent.answerers.prices import price_of
from agent.answerers.refusal import Refusal, quotable
from agent.files import write_whole
from sandbox.errors import MachineError
from sandbox.record import Record

_MOST_EXAMPLES = 3


class BatchAnswerer:
    """Answers nothing: it collects the requests, to be written to one file."""

    def __init__(self) -> None:
        self._requests: dict[str, Request] = {}

    def answer(self, request: Request) -> None:
        self._requests[request.id] = request

    @property
    def requests(self) -> tuple[Request, ...]:
        """By id, so that the file does not depend on which thread came first."""
        return tuple(request for _, request in sorted(self._requests.copy().items()))

    def write(self, path: Path) -> None:
        """Whole or not at all, since a part would be taken for a smaller batch."""
        try:
            write_whole(path, "".join(map(_request_line, self.requests)))
        except OSError as error:
            raise MachineError(
                f"{path} cannot be written: {error.strerror}. Choose another folder for --batch."
            ) from None


def _request_line(request: Request) -> str:
    dialect = Dialect.for_batch(request)
    url, body = f"/v1{dialect.path}", dialect.body(request)
    return json.dumps({"custom_id": request.id, "method": "POST", "url": url, "body": body}) + "\n"


class BatchResults(Record):
    replies: dict[str, Reply]
    failed: dict[str, str]
    """Why, for each request whose every line is a failure."""
    overflowed: tuple[str, ...]
    """The failed requests whose prompt was too long."""
    missing: tuple[str, ...]
    unknown: tuple[str, ...]
    """Ids in the file that are not among the requests."""
    notes: tuple[str, ...]
    """All that was amiss, a line for each kind."""


def read_results(path: Path, requests: Iterable[Request]) -> BatchResults:
    """Takes every reply that it can. Of two for one request, the first stands."""
    asked = {request.id: request for request in requests}
    replies: dict[str, Reply] = {}
    refusals: dict[str, Refusal] = {}
    unknown, repeated, broken = [], [], []
    for number, text in _lines(path):
        try:
            name, line = _parse(text)
        except ValueError as error:
            broken.append(f"line {number} {error}")
            continue
        if name not in asked:
            unknown.append(name)
        elif name in replies:
            repeated.append(name)
        else:
            try:
                replies[name] = _reply(line, asked[name])
            except Refusal as refusal:
                refusals[name] = refusal
    failed = {name: quotable(str(why)) for name, why in refusals.items() if name not in replies}
    missing = [name for name in asked if name not in replies and name not in failed]
    amiss = {
        "unreadable lines": broken,
        "failed requests": [f"{name} ({why})" for name, why in failed.items()],
        "requests with no result": missing,
        "repeated results, ignored": repeated,
        "results that no request is waiting for, ignored": unknown,
    }
    return BatchResults(
        replies=replies,
        failed=failed,
        overflowed=tuple(name for name in failed if refusals[name].is_overflow),
        missing=tuple(missing),
        unknown=tuple(dict.fromkeys(unknown)),
        notes=tuple(_note(path, kind, cases) for kind, cases in amiss.items() if cases),
    )


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open("rb") as file:
            # PowerShell's `>` writes UTF-16.
            wide = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            lines = io.TextIOWrapper(file, "utf-16" if wide else "utf-8", errors="replace")
            for number, line in enumerate(lines, 1):
                # Files that were joined with `cat` have a mark at the start of each.
                if text := line.lstrip("\ufeff").strip():
                    yield number, text
    except OSError as error:
        raise ServiceError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def _parse(text: str) -> tuple[str, dict[str, object]]:
    try:
        line = json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("is not JSON") from None
    if not isinstance(line, dict) or not isinstance(line.get("custom_id"), str):
        raise ValueError("has no custom_id")
    if "method" in line and "response" not in line:
        raise ValueError("is a request, not a result")
    return line["custom_id"], line


def _reply(line: dict[str, object], request: Request) -> Reply:
    response = line.get("response")
    fields = response if isinstance(response, dict) else {}
    status, body = fields.get("status_code"), fields.get("body")
    failure = status if isinstance(status, int) and status >= 300 else None
    if line.get("error") or failure:
        raise Refusal.from_body(line.get("error") or body, failure)
    completion = Completion()
    completion.add(body)
    if not completion.has_begun:
        raise Refusal("the line has no reply in response.body")
    return completion.reply(price_of(request.options, batch=True))


def _note(path: Path, kind: str, cases: list[str]) -> str:
    examples = "; ".join(map(quotable, cases[:_MOST_EXAMPLES]))
    more = "; ..." if len(cases) > _MOST_EXAMPLES else ""
    return f"{path.name}: {kind}: {len(cases)} ({examples}{more})"
