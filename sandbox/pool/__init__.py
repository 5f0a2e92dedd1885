"""Judging on many devices: those of this machine, or of a Ray cluster."""
