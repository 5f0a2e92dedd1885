"""A kernel as an installable package. `runtime/` and `backend.py` are copied, never imported."""
