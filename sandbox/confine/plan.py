"""What an owner asks of a warden, and how the two talk."""

import json
import socket
from typing import Any, Literal, NamedTuple

Isolation = Literal["namespaces", "landlock", "none"]
Limit = Literal["time", "memory", "processes", "disk"]

PAUSE = b"p"
RESUME = b"r"


class Plan(NamedTuple):
    """Not a Record: importing pydantic would take longer than all the rest of a launch."""

    owner: int
    """The process whose death ends the child."""
    command: list[str] | str
    """A program's arguments, or `module:function`."""
    env: dict[str, str]
    isolation: Isolation
    readable: list[str]
    devices: list[str]
    limits: dict[str, int] | None
    """The fields of `Limits`; None for a trusted child."""
    gpu: bool = False
    own_sockets: bool = False
    scratch: str | None = None
    """None for a fresh folder, which is removed afterwards."""
    timeout_s: float | None = None


def send(channel: socket.socket, message: object) -> None:
    body = json.dumps(message).encode()
    channel.sendall(len(body).to_bytes(8) + body)


def receive(channel: socket.socket) -> Any:
    """Raises EOFError if the other end has gone."""
    size = int.from_bytes(_read(channel, 8))
    return json.loads(_read(channel, size))


def _read(channel: socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        chunk = channel.recv(size - len(data))
        if not chunk:
            raise EOFError
        data += chunk
    return data
