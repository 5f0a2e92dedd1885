"""The head and tail of what a child prints."""

import os


class Output:
    def __init__(self, pipe: int, most_bytes: int) -> None:
        os.set_blocking(pipe, False)
        self.pipe = pipe
        self._most_bytes = most_bytes
        self._kept = bytearray()
        self._dropped = 0

    def read(self) -> bool:
        """Takes what is waiting in the pipe, and says whether there was any."""
        try:
            chunk = os.read(self.pipe, 1 << 20)
        except BlockingIOError:
            return False
        self._kept += chunk
        excess = max(0, len(self._kept) - self._most_bytes)
        middle = self._most_bytes // 2
        del self._kept[middle : middle + excess]
        self._dropped += excess
        return bool(chunk)

    def text(self) -> str:
        middle = self._most_bytes // 2
        gap = b"\n[... %d bytes left out ...]\n" % self._dropped if self._dropped else b""
        return (self._kept[:middle] + gap + self._kept[middle:]).decode(errors="replace")
