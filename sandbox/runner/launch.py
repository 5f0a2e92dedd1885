"""Starts a runner afresh under a tool, which cannot attach to one that was forked."""

import json
import os
import socket
import sys
from pathlib import Path

import torch

from sandbox.link.channel import Channel
from sandbox.runner.orders import Done
from sandbox.runner.serve import serve

COMMAND_VARIABLE = "FUSELOOP_LAUNCHER"


def launch(fd: int) -> None:
    """Already confined. A tool may close other descriptors, so the channel becomes stdin."""
    os.dup2(fd, 0)
    root = str(Path(__file__).parents[2])
    program = f"import sys; sys.path.insert(0, {root!r}); from {__name__} import arrive; arrive()"
    command = [*json.loads(os.environ[COMMAND_VARIABLE]), sys.executable, "-c", program]
    os.execv(command[0], command)


def arrive() -> None:
    torch.cuda.is_available()  # the tool attaches now, so the greeting shows that it could
    with Channel(socket.socket(fileno=os.dup(0))) as channel:
        channel.send(Done())
    serve(os.dup(0))
