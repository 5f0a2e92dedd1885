"""Where requests go, and the secrets that go with them."""

import os
import re
from dataclasses import dataclass
from urllib.parse import SplitResult, parse_qsl, unquote, urlencode, urlsplit

from agent.answerers.exchange import ServiceError

OPENAI_URL = "https://api.openai.com/v1"

_PUBLIC_QUERY = {"api-version"}
_LONG_SECRET = 12


def public_url(url: str) -> str:
    """Without what may be secret, so that it can be stored and shown."""
    parts = _split(url)
    query = [pair for pair in parse_qsl(parts.query) if pair[0] in _PUBLIC_QUERY]
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=urlencode(query)).geturl()


@dataclass(frozen=True, repr=False)
class Endpoint:
    parts: SplitResult
    key: str | None

    @classmethod
    def find(cls, base_url: str | None, private_url: str | None = None) -> "Endpoint":
        """A stored URL has lost its credentials. A private one for the same place lends its own."""
        private = private_url or os.environ.get("OPENAI_BASE_URL", "").strip()
        url = base_url or private or OPENAI_URL
        if private and _is_valid(private) and public_url(private) == _split(url).geturl():
            url = private
        endpoint = cls(_split(url), os.environ.get("OPENAI_API_KEY", "").strip() or None)
        if endpoint.key and not re.fullmatch(r"[ -~]+", endpoint.key):
            raise ServiceError("OPENAI_API_KEY holds characters that no key has. Set it again.")
        if not endpoint.key and endpoint.host == "api.openai.com":
            raise ServiceError(
                "OPENAI_API_KEY is not set. Set it, name another server with --base-url, "
                "or write the requests to a file with --batch."
            )
        return endpoint

    def __str__(self) -> str:
        return public_url(self.parts.geturl())

    @property
    def host(self) -> str:
        return self.parts.hostname or ""

    @property
    def is_loopback(self) -> bool:
        return bool(re.fullmatch(r"localhost|::1|0\.0\.0\.0|127\.[0-9.]+", self.host))

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.parts.query))

    def mask(self, text: str) -> str:
        """For a server's error, which may repeat any secret, whole or in part."""
        for secret in self._secrets():
            pattern = re.escape(secret)
            # A placeholder such as `x` must not eat the letters of other words.
            text = re.sub(pattern if len(secret) >= 8 else rf"\b{pattern}\b", "***", text)
        return text

    def mask_long(self, text: str) -> str:
        """For a reply, whose code must survive a placeholder key such as `None`."""
        for secret in self._secrets():
            if len(secret) >= _LONG_SECRET:
                text = text.replace(secret, "***")
        return text

    def _secrets(self) -> list[str]:
        in_query = [value for name, value in self.query.items() if name not in _PUBLIC_QUERY]
        typed = [self.key, self.parts.password or self.parts.username, *in_query]
        return [form for secret in typed if secret for form in (secret, unquote(secret))]


def _is_valid(url: str) -> bool:
    try:
        parts = urlsplit(url.strip())
        return (
            parts.scheme in ("http", "https")
            and bool(parts.hostname)
            and parts.port != 0
            and re.search(r"[\x00-\x20\x7f]", url.strip()) is None
        )
    except ValueError:
        return False


def _split(url: str) -> SplitResult:
    if not _is_valid(url):
        # Not repeated, since it may be a key in the wrong place.
        raise ServiceError(
            "The server's address (--base-url or OPENAI_BASE_URL) is not an HTTP URL. "
            "Give one like http://localhost:8000/v1."
        )
    parts = urlsplit(url.strip())
    path = re.sub(r"/chat/completions$", "", parts.path.rstrip("/"))
    return parts._replace(path=path, fragment="")
