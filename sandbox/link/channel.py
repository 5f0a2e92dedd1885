"""Records, and the odd file descriptor, over a Unix socket."""

import socket
import struct
from collections.abc import Sequence
from typing import Self, TypeVar

from sandbox.record import Record

MAX_MESSAGE_BYTES = 64 << 20
_LENGTH = struct.Struct("<I")

R = TypeVar("R", bound=Record)


class Channel:
    """A closed peer raises `EOFError`, a slow one `TimeoutError`, and nonsense `ValueError`."""

    def __init__(self, connection: socket.socket, *, takes_fds: bool = False) -> None:
        self._socket = connection
        self._max_fds = 4 if takes_fds else 0
        self.fds: list[int] = []
        """Those that came with the last message. The receiver closes them."""

    def send(self, record: Record, fds: Sequence[int] = (), timeout_s: float | None = None) -> None:
        body = f"{type(record).__name__} {record.model_dump_json()}".encode()
        self._socket.settimeout(timeout_s)
        try:
            socket.send_fds(self._socket, [_LENGTH.pack(len(body))], fds)
            self._socket.sendall(body)
        except ConnectionError as error:
            raise EOFError from error

    def receive(self, kinds: Sequence[type[R]], timeout_s: float | None = None) -> R:
        self._socket.settimeout(timeout_s)
        try:
            head, self.fds, _, _ = socket.recv_fds(self._socket, _LENGTH.size, self._max_fds)
            (length,) = _LENGTH.unpack(head + self._read(_LENGTH.size - len(head)))
            if length > MAX_MESSAGE_BYTES:
                raise ValueError(f"a message of {length} bytes")
            name, _, body = self._read(length).partition(b" ")
        except ConnectionError as error:
            raise EOFError from error
        for kind in kinds:
            if kind.__name__.encode() == name:
                return kind.model_validate_json(body)
        raise ValueError(f"an unexpected message, {name[:40]!r}")

    def _read(self, count: int) -> bytes:
        data = bytearray()
        while len(data) < count:
            piece = self._socket.recv(min(count - len(data), 1 << 20))
            if not piece:
                raise EOFError
            data += piece
        return bytes(data)

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
