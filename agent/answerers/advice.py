"""What to tell the user when a model service has failed for good."""

from agent.answerers.endpoint import Endpoint
from agent.answerers.exchange import ContextOverflow, Reply, Request, ServiceError
from agent.answerers.refusal import Refusal, quotable

_OLLAMA_PORT = 11434


def explain(refusal: Refusal, endpoint: Endpoint, model: str) -> ServiceError:
    said = quotable(endpoint.mask(str(refusal)))
    if refusal.is_overflow:
        return ContextOverflow(
            f"The prompt does not fit the context of {model} ({said}). "
            "Give the server a longer context, or lower --max-reply-tokens."
        )
    what, remedy = _diagnose(refusal, endpoint, model)
    return ServiceError(f"{endpoint} {what} ({said}). {remedy}")


def _diagnose(refusal: Refusal, endpoint: Endpoint, model: str) -> tuple[str, str]:
    later = "`agent resume` goes on from here."
    if not refusal.connected:
        return "cannot be reached", "Check that the server is running, and check --base-url."
    if refusal.is_out_of_credit:
        return "says that the account is out of credit", f"Add some; {later}"
    if refusal.status == 401 and not endpoint.key:
        return "wants a key", "Set OPENAI_API_KEY."
    if refusal.status == 401:
        return "refused the key", "Check OPENAI_API_KEY."
    if refusal.status == 403:
        return "denied access", f"Check that the key in OPENAI_API_KEY may use {model}."
    if refusal.status in (404, 405) or refusal.mentions("not_found"):
        ending = "" if "/v1" in endpoint.parts.path else ", which usually ends in /v1"
        return f"does not serve {model}", f"Check --model and --base-url{ending}."
    if refusal.is_passing and refusal.retry_after_s:
        return f"asks for a wait of {refusal.retry_after_s:.0f} s", f"Later, {later}"
    if refusal.is_passing:
        return "keeps failing", f"Once it is well, {later}"
    return "refused the request", "Check --model and the options that go to the server."


def check_whole_prompt_was_read(
    request: Request, reply: Reply, endpoint: Endpoint, fingerprint: str
) -> None:
    """Ollama cuts a long prompt without a word. Only its count of tokens gives that away."""
    tokens = reply.usage.input_tokens
    if not tokens or not (fingerprint == "fp_ollama" or endpoint.parts.port == _OLLAMA_PORT):
        return
    chars = sum(len(" ".join(message.content.split())) for message in request.messages)
    # Code and prose take three to four characters a token. A cut prompt fills the context, or
    # half of it, and contexts come in multiples of 1,024.
    at_a_limit = tokens > 1000 and (tokens + 2) % 1024 <= 4
    if chars > tokens * (4 if at_a_limit else 6):
        raise ContextOverflow(
            f"Ollama read only {tokens:,} tokens of a prompt of {chars:,} characters. "
            "Restart it with a longer context: OLLAMA_CONTEXT_LENGTH=32768 ollama serve."
        )
