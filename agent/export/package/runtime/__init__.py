"""A PyTorch module that runs a verified kernel where it can, and its reference everywhere else.

`Model(...)` makes one, and `wrap(module)` makes one of a module that you have.
"""

from .modules import Model, counts, refresh, why_not, wrap
from .record import RECORD

__all__ = ["RECORD", "Model", "counts", "refresh", "why_not", "wrap"]
