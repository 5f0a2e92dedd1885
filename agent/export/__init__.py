"""Stored attempts as datasets, transcripts and benchmark folders."""
