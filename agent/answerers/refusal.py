"""A request that failed once, and what the failure means."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from agent.text import one_line, printable

_OUT_OF_CREDIT = re.compile(
    r"insufficient_quota|billing_hard_limit|credit balance is too low|insufficient[ _]balance", re.I
)
_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|max_model_len|maximum (model|prompt) length"
    r"|(prompt|input)\b[^.]{0,40} too long|exceeds the maximum (number of tokens|allowed length)",
    re.I,
)
_BAD_REQUEST = re.compile(r"invalid_|bad_?request|unsupported_|not_?found", re.I)
_MOST_CHARS = 400


class Refusal(Exception):
    """`status` is None where no status says what went wrong: a lost connection, a bad stream."""

    def __init__(
        self,
        message: str,
        status: int | None = None,
        *,
        tags: str = "",
        retry_after_s: float | None = None,
        connected: bool = True,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.tags = tags
        """The error's code, type and parameter."""
        self.retry_after_s = retry_after_s
        self.connected = connected

    @classmethod
    def from_body(
        cls, body: object, status: int | None = None, headers: Mapping[str, str] = {}
    ) -> "Refusal":
        """An error inside a 200 has no status, but often gives one as its code."""
        if isinstance(body, list) and body:
            body = body[0]
        if isinstance(body, dict) and isinstance(body.get("error"), dict):
            body = body["error"]
        fields = body if isinstance(body, dict) else {"message": body}
        code = str(fields.get("code"))
        if status is None and re.fullmatch(r"[45][0-9][0-9]", code):
            status = int(code)
        tags = " ".join(str(fields[name]) for name in ("code", "type", "param") if fields.get(name))
        return cls(_message(fields), status, tags=tags, retry_after_s=_retry_after_s(headers))

    def mentions(self, pattern: str | re.Pattern[str]) -> bool:
        return re.search(pattern, f"{self.tags} {self.message}".lower()) is not None

    @property
    def is_out_of_credit(self) -> bool:
        return self.status == 402 or self.mentions(_OUT_OF_CREDIT)

    @property
    def is_overflow(self) -> bool:
        return self.status == 413 or (self.status not in (401, 429) and self.mentions(_OVERFLOW))

    @property
    def is_passing(self) -> bool:
        """The same request may well succeed later."""
        if self.is_out_of_credit or self.is_overflow:
            return False
        if self.status is None:
            return not _BAD_REQUEST.search(self.tags)
        return self.status in (408, 409, 425, 429) or (self.status >= 500 and self.status != 501)

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.message}" if self.status else self.message


def quotable(text: str) -> str:
    """A server's words, fit for a terminal: short, with no escape codes or part of a key."""
    text = re.sub(r"\bsk-[\w*.-]{5,}[\w*]", "***", text)
    return printable(one_line(text, _MOST_CHARS)).removesuffix(".")


def _message(fields: dict[str, object]) -> str:
    said = fields.get("message") or fields.get("detail") or fields.get("error") or "no reason given"
    message = said if isinstance(said, str) else json.dumps(said)
    if re.match(r"\s*<(!doctype|html)", message, re.I):
        title = re.search(r"<title>([^<]*)", message, re.I)
        return f"a web page ({title[1]})" if title else "a web page"
    # OpenRouter keeps the provider's own words here.
    metadata = fields.get("metadata")
    raw = metadata.get("raw") if isinstance(metadata, dict) else None
    return f"{message}: {raw}" if raw else message


def _retry_after_s(headers: Mapping[str, str]) -> float | None:
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]+(\.[0-9]*)?", headers.get(name, "")):
            return float(headers[name]) * unit_s
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0.0, mktime_tz(date) - time.time()) if date else None
