"""Drives runs: asks, judges, reviews and stores, with many of each at once."""
