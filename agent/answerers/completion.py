"""A reply put together from what a server sends: whole or in chunks, on either API.

Servers stray from the format in many small ways, so no field is required and none is trusted to
have its type.
"""

from agent.answerers.exchange import Reply, Usage
from agent.answerers.prices import Price
from agent.answerers.refusal import Refusal, quotable
from agent.extract import MAX_REPLY_CHARS


class Completion:
    def __init__(self) -> None:
        self.finish_reason: str | None = None
        self.fingerprint = ""
        self.has_begun = False
        """Whether anything so far had the shape of a reply."""
        self._content: list[str] = []
        self._reasoning: list[str] = []
        self._chars = 0
        self._model = ""
        self._usage: object = None

    @property
    def has_text(self) -> bool:
        return self._chars > 0

    @property
    def is_full(self) -> bool:
        return self._chars >= MAX_REPLY_CHARS

    def add(self, event: object) -> None:
        """Takes a whole body or one event of a stream. Raises `Refusal` if it is an error."""
        kind = _text(event, "type")
        if _at(event, "error") or "error" in (kind, _text(event, "object")):
            raise Refusal.from_body(event)
        if kind == "response.output_text.delta":
            self._append(self._content, _text(event, "delta"))
        elif kind in ("response.reasoning_text.delta", "response.reasoning_summary_text.delta"):
            self._append(self._reasoning, _text(event, "delta"))
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._add_response(_at(event, "response"))
        elif isinstance(_at(event, "output"), list):
            self._add_response(event)
        else:
            self._add_totals(event)
            for choice in _items(event, "choices"):
                if _at(choice, "index") in (None, 0, "0"):
                    self._add_choice(choice)

    def reply(self, price: Price | None, seconds: float | None = None) -> Reply:
        return Reply(
            content=_storable("".join(self._content)),
            reasoning=_storable("".join(self._reasoning)) or None,
            finish_reason="length" if self.is_full else self.finish_reason,
            model=quotable(self._model) or None,
            usage=_usage(self._usage, price),
            seconds=seconds,
        )

    def _add_totals(self, event: object) -> None:
        self._model = _text(event, "model") or self._model
        self.fingerprint = _text(event, "system_fingerprint") or self.fingerprint
        self._usage = _at(event, "usage") or self._usage

    def _add_choice(self, choice: object) -> None:
        finish_reason = _text(choice, "finish_reason")
        if _at(choice, "error") or finish_reason in ("error", "abort"):
            raise Refusal.from_body(_at(choice, "error") or "the server gave up on the reply")
        message = _at(choice, "delta") or _at(choice, "message")
        self.has_begun |= bool(finish_reason) or isinstance(message, dict)
        self.finish_reason = quotable(finish_reason) or self.finish_reason
        # Some servers send the same text under both names.
        thought = _text(message, "reasoning_content") or _text(message, "reasoning")
        self._append(self._reasoning, thought)
        self._append(self._content, _text(message, "content") or _text(message, "refusal"))
        for part in _items(message, "content"):
            self._append(self._content, _text(part, "text"))
            self._append(self._reasoning, _joined(_items(part, "thinking"), ""))

    def _add_response(self, response: object) -> None:
        if _at(response, "error") or _text(response, "status") in ("failed", "cancelled"):
            raise Refusal.from_body(response)
        self._add_totals(response)
        self.has_begun = True
        if output := _items(response, "output"):
            # It repeats all that was streamed.
            self._content, self._reasoning, self._chars = [], [], 0
        for item in output:
            if _text(item, "type") == "reasoning":
                parts = _items(item, "content") or _items(item, "summary")
                self._append(self._reasoning, _joined(parts, "\n\n"))
            else:
                self._append(self._content, "\n\n" if self._content else "")
                self._append(self._content, _joined(_items(item, "content"), ""))
        if _text(response, "status") != "incomplete":
            self.finish_reason = "stop"
        elif _text(response, "incomplete_details", "reason") == "content_filter":
            self.finish_reason = "content_filter"
        else:
            self.finish_reason = "length"

    def _append(self, parts: list[str], text: str) -> None:
        if text := text[: MAX_REPLY_CHARS - self._chars]:
            parts.append(text)
            self._chars += len(text)
            self.has_begun = True


def _usage(usage: object, price: Price | None) -> Usage:
    prompt, reply = ("input", "output") if _at(usage, "input_tokens") else ("prompt", "completion")
    inputs, outputs = _count(usage, f"{prompt}_tokens"), _count(usage, f"{reply}_tokens")
    if not inputs and not outputs:
        # Zeros are how some servers say that they did not count.
        inputs = outputs = None
    cost = _reported_cost(usage)
    if inputs is not None and outputs is not None:
        # Some servers count reasoning in the total alone, and bill it as output.
        outputs = max(outputs, (_count(usage, "total_tokens") or 0) - inputs)
        if cost is None and price:
            cached = _count(usage, f"{prompt}_tokens_details", "cached_tokens") or 0
            cost = price.cost_usd(inputs, cached, outputs)
    return Usage(
        input_tokens=inputs,
        output_tokens=outputs,
        reasoning_tokens=_count(usage, f"{reply}_tokens_details", "reasoning_tokens"),
        cost_usd=cost,
    )


def _reported_cost(usage: object) -> float | None:
    cost = _amount(usage, "cost")
    if cost is not None and _at(usage, "is_byok"):
        # With the user's own provider key, OpenRouter's `cost` is only its fee.
        cost += _amount(usage, "cost_details", "upstream_inference_cost") or 0
    return cost


def _storable(text: str) -> str:
    """Joins surrogate pairs that were split between chunks. SQLite refuses a lone half."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _joined(parts: list[object], separator: str) -> str:
    return separator.join(_text(part, "text") or _text(part, "refusal") for part in parts)


def _at(value: object, *path: str) -> object:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _text(value: object, *path: str) -> str:
    found = _at(value, *path)
    return found if isinstance(found, str) else ""


def _items(value: object, *path: str) -> list[object]:
    found = _at(value, *path)
    return found if isinstance(found, list) else []


def _amount(value: object, *path: str) -> float | None:
    found = _at(value, *path)
    if isinstance(found, bool) or not isinstance(found, int | float):
        return None
    return found if 0 <= found < 1e12 else None


def _count(value: object, *path: str) -> int | None:
    amount = _amount(value, *path)
    return None if amount is None else int(amount)
