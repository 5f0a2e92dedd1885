"""The form of request that a server takes. It is learnt from refusals, which are not billed."""

import re
from dataclasses import dataclass, replace

from pydantic import JsonValue

from agent.answerers.exchange import Message, Request
from agent.answerers.refusal import Refusal

_OPENAI_REASONER = re.compile(r"o[0-9]|gpt-[5-9]")
_UNSUPPORTED = (
    r"unsupported|not support|unrecognized|unknown|unexpected|not (permitted|allowed)"
    r"|only (the default|be set|1 is)|deprecated|must be verified"
)


@dataclass(frozen=True)
class Dialect:
    responses_api: bool = False
    # OpenAI's reasoning models refuse this name, and Ollama ignores the other without a word.
    limit_name: str = "max_tokens"
    temperature: bool = True
    system_role: bool = True
    stream: bool = True
    stream_usage: bool = True

    @classmethod
    def first_guess(cls, model: str) -> "Dialect":
        return cls(limit_name="max_completion_tokens") if _OPENAI_REASONER.match(model) else cls()

    @classmethod
    def for_batch(cls, request: Request) -> "Dialect":
        """A refusal would take hours to come back, so this goes by the model's name."""
        model = request.options.model
        reasons = bool(_OPENAI_REASONER.match(model))
        return replace(
            cls.first_guess(model),
            responses_api=reasons and bool(re.search(r"-(pro|codex)\b", model)),
            temperature=not reasons or request.options.reasoning_effort == "none",
            stream=False,
        )

    @property
    def path(self) -> str:
        return "/responses" if self.responses_api else "/chat/completions"

    def body(self, request: Request) -> dict[str, JsonValue]:
        options = request.options
        messages = request.messages if self.system_role else _without_system(request.messages)
        turns: JsonValue = [{"role": turn.role, "content": turn.content} for turn in messages]
        fields: dict[str, JsonValue] = {
            "model": options.model,
            "temperature": options.temperature if self.temperature else None,
            "stream": self.stream or None,
        }
        effort = options.reasoning_effort
        if self.responses_api:
            fields["input"] = turns
            fields["max_output_tokens"] = options.max_reply_tokens
            fields["reasoning"] = {"effort": effort} if effort else None
            fields["store"] = False
        else:
            fields["messages"] = turns
            fields[self.limit_name] = options.max_reply_tokens
            fields["reasoning_effort"] = effort
            if self.stream and self.stream_usage and options.extra_body.get("stream", True):
                fields["stream_options"] = {"include_usage": True}
        given = {name: value for name, value in fields.items() if value is not None}
        return given | options.extra_body

    def after(self, refusal: Refusal) -> "Dialect | None":
        """Another form that may get past this refusal."""
        # A chat template's complaint may come as a 500.
        if refusal.mentions(r"system (role|messages?) .{0,10}not supported"):
            return replace(self, system_role=False)
        if refusal.is_passing or refusal.is_overflow:
            return None
        if refusal.status == 404 or refusal.mentions(r"v1/responses|responses api"):
            wrong_model = refusal.mentions(r"model_not_found|model .*(not found|not exist)")
            if not wrong_model and not self.responses_api:
                return replace(self, responses_api=True)
        if not refusal.mentions(_UNSUPPORTED):
            return None
        if refusal.mentions(rf"\b{self.limit_name}\b"):
            other = "max_completion_tokens" if self.limit_name == "max_tokens" else "max_tokens"
            return replace(self, limit_name=other)
        if refusal.mentions(r"\btemperature\b"):
            return replace(self, temperature=False)
        if refusal.mentions(r"stream_options|include_usage"):
            return replace(self, stream_usage=False)
        if refusal.mentions(r"\bstream(ing)?\b"):
            return replace(self, stream=False)
        if refusal.mentions(r"'system'"):
            return replace(self, system_role=False)
        return None


def _without_system(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    if len(messages) < 2 or messages[0].role != "system":
        return messages
    system, first, *rest = messages
    return (Message(role="user", content=f"{system.content}\n\n{first.content}"), *rest)
