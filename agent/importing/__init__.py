"""Runs from elsewhere: KernelBench's run folders, transcripts and other databases."""
