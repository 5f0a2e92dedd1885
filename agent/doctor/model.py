"""The model and its server. No completion is asked for, so no token is spent."""

import asyncio
import difflib

from agent.answerers.advice import explain
from agent.answerers.endpoint import Endpoint
from agent.answerers.exchange import ModelOptions, ServiceError
from agent.answerers.prices import price_of
from agent.answerers.refusal import Refusal, quotable
from agent.doctor.check import Caveat, Check, attempt

_TIMEOUT_S = 15


def check_model(model: str | None, base_url: str | None) -> Check:
    return attempt("model", lambda: _model(model, base_url))


def _model(model: str | None, base_url: str | None) -> str:
    if not model:
        raise Caveat("None is set. Give --model or AGENT_MODEL, with a key or a --base-url.")
    endpoint = Endpoint.find(base_url)
    listed = _listed_models(endpoint, model)
    if not listed:
        raise Caveat(f"{endpoint} answers, but lists no models: the name and key are unchecked.")
    # Ollama lists `name:latest`, and takes the bare name.
    if model not in listed and f"{model}:latest" not in listed:
        close = ", ".join(difflib.get_close_matches(model, listed, cutoff=0))
        raise Caveat(
            f"{endpoint} does not list {model}. Nearest: {quotable(endpoint.mask(close))}."
        )
    price = price_of(ModelOptions(model=model))
    cost = f"${price.input:g} in and ${price.output:g} out a million tokens" if price else None
    return f"{model} at {endpoint}, {cost or 'with no listed price'}"


def _listed_models(endpoint: Endpoint, model: str) -> list[str]:
    from agent.answerers.transport import list_models

    try:
        return asyncio.run(asyncio.wait_for(list_models(endpoint), _TIMEOUT_S))
    except TimeoutError:
        raise ServiceError(f"{endpoint} gave no answer in {_TIMEOUT_S} s. Check it.") from None
    except Refusal as refusal:
        if refusal.status == 401 or not refusal.connected:
            raise explain(refusal, endpoint, model) from None
        return []
