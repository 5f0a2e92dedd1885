"""Scores by suite and model, on the terminal and as one page."""
