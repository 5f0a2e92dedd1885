"""The confined process, one an attempt: it runs a candidate and never sees an expected output."""
