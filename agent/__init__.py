"""The loop and what a user touches: commands, models, search, store and export."""

from typing import TYPE_CHECKING

__all__ = ["capture"]

if TYPE_CHECKING:
    from agent.capturing.capture import capture
else:

    def __getattr__(name: str) -> object:
        # On first use, since it imports torch.
        if name == "capture":
            from agent.capturing.capture import capture

            return capture
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
