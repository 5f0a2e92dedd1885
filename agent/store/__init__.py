"""Runs, attempts and reviews, and the SQLite file that keeps them."""
