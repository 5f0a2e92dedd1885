"""Problem + candidate -> verdict: confine, build, check, time, profile."""
