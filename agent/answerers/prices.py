"""What tokens cost, for servers that do not say."""

import re
from typing import NamedTuple

from agent.answerers.exchange import ModelOptions


class Price(NamedTuple):
    """Dollars a million tokens."""

    input: float
    cached_input: float
    output: float

    def cost_usd(self, input_tokens: int, cached_tokens: int, output_tokens: int) -> float:
        cached = min(cached_tokens, input_tokens)
        fresh = input_tokens - cached
        return (fresh * self.input + cached * self.cached_input + output_tokens * self.output) / 1e6


# The makers' list prices for prompts under 200,000 tokens, as genai-prices 0.4.0 records them.
_LISTED = {
    "claude-haiku-4-5": Price(1, 0.1, 5),
    "claude-opus-4-5": Price(5, 0.5, 25),
    "claude-opus-5": Price(5, 0.5, 25),
    "claude-opus-5-5": Price(4, 0.2, 20),
    "claude-sonnet-4-5": Price(3, 0.3, 15),
    "claude-sonnet-5": Price(2, 0.2, 10),
    "claude-sonnet-5-5": Price(2, 0.1, 10),
    "gpt-4.1": Price(2, 0.5, 8),
    "gpt-4.1-mini": Price(0.4, 0.1, 1.6),
    "gpt-5": Price(1.25, 0.125, 10),
    "gpt-5-mini": Price(0.25, 0.025, 2),
    "gpt-5.1": Price(1.25, 0.125, 10),
    "gpt-5.2": Price(1.75, 0.175, 14),
    "gpt-5.3-codex": Price(1.75, 0.175, 14),
    "gpt-5.4": Price(2.5, 0.25, 15),
    "gpt-5.4-mini": Price(0.75, 0.075, 4.5),
    "gpt-5.5": Price(5, 0.5, 30),
    "gpt-6-astra": Price(10, 1, 50),
    "gpt-6-luna": Price(0.1, 0.01, 0.5),
    "gpt-6-sol": Price(2, 0.2, 10),
    "gpt-6.1-sol": Price(2, 0.1, 10),
    "gpt-6.1-terra": Price(1, 0.05, 5),
    "gpt-6.2-astra": Price(8, 0.4, 40),
    "gpt-6.2-sol": Price(2, 0.1, 10),
    "gpt-6.3-astra": Price(8, 0.4, 40),
    "o4-mini": Price(1.1, 0.275, 4.4),
}


def price_of(options: ModelOptions, *, batch: bool = False) -> Price | None:
    """A price that the user gave is taken as it is. A listed one is halved in a batch."""
    listed = _LISTED.get(re.sub(r"-20\d\d-?\d\d-?\d\d$", "", options.model))
    if listed and batch:
        listed = Price(*(rate / 2 for rate in listed))
    given_input, given_output = options.input_price, options.output_price
    if given_input is not None and given_output is not None:
        return Price(given_input, given_input, given_output)
    if listed and given_input is not None:
        return listed._replace(input=given_input, cached_input=given_input)
    if listed and given_output is not None:
        return listed._replace(output=given_output)
    return listed
