"""A nursery's warm process: it imports what it is told to, then forks a warden for each request."""

import gc
import importlib
import os
import signal
import socket
import sys
from contextlib import suppress

from sandbox.confine import namespaces, warden

_MOST_DESCRIPTORS = 253  # in one message, on Linux


def main(requests_fd: int, *preload: str) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    namespaces.can_have_own_pids()  # it forks to find out, which is cheapest now
    for module in preload:
        importlib.import_module(module)
    gc.freeze()  # or a child's first collection would copy every page that holds an object

    requests = socket.socket(fileno=requests_fd)
    lifeline, our_end = os.pipe()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # reaps the wardens
    signal.signal(signal.SIGTERM, lambda *_: requests.shutdown(socket.SHUT_RD))
    while fds := socket.recv_fds(requests, 1, _MOST_DESCRIPTORS)[1]:
        # If the fork fails, the owner learns of it by its sockets closing.
        with suppress(OSError):
            if os.fork() == 0:
                _become_warden(fds, lifeline, not_ours=(requests_fd, our_end))
        for fd in fds:
            os.close(fd)

    requests.close()
    os.write(our_end, b"end")
    with suppress(ChildProcessError):
        os.wait()  # with SIGCHLD ignored, this waits for them all


def _become_warden(fds: list[int], lifeline: int, not_ours: tuple[int, ...]) -> None:
    try:
        for fd in not_ours:
            os.close(fd)
        for fd in fds:
            os.set_inheritable(fd, False)
        control, ending, *for_the_child = fds
        warden.main(control, ending, for_the_child, lifeline)
    except BaseException as error:
        sys.__excepthook__(type(error), error, error.__traceback__)
    finally:
        os._exit(0)
