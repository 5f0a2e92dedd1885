"""Finds the `ModelNew` in a model's reply."""

from agent.extract.code import MAX_REPLY_CHARS, Extraction, extract
from agent.extract.reasoning import split_reasoning

__all__ = ["MAX_REPLY_CHARS", "Extraction", "extract", "split_reasoning"]
