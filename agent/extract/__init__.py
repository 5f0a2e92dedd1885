"""Finds the `ModelNew` in a model's reply."""

from agent.extract.code import Extraction, extract
from agent.extract.reasoning import split_reasoning

__all__ = ["Extraction", "extract", "split_reasoning"]
