"""Lets an inmate connect to its own abstract Unix sockets, as NVIDIA's tools do, and to no other.

A filter cannot read an address, and a socket file answers even on a read-only mount. So the filter
hands each `connect` to the warden, which makes it with a copy that the inmate cannot change.
"""

import errno
import fcntl
import os
import re
import signal
import socket
import struct
from contextlib import ExitStack, suppress
from pathlib import Path

from sandbox.confine import linux, syscalls

_RECEIVE, _SEND, _IS_PENDING = 0xC0502100, 0xC0182101, 0x80082102
_CALL, _ANSWER = struct.Struct("=QI20x6Q"), struct.Struct("=QqiI")
_OPEN_ITS_NETWORK = 0x894C
_ABSTRACT = struct.pack("HB", socket.AF_UNIX, 0)
_LONGEST_ADDRESS = 110
_PATIENCE_S = 0.05


def answer(calls: int) -> None:
    """Takes one call from the filter's descriptor."""
    # A listener that never accepts must not keep the warden from its watch.
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, _PATIENCE_S, _PATIENCE_S)
    with suppress(OSError):  # the caller was interrupted, or has gone
        call = fcntl.ioctl(calls, _RECEIVE, bytes(_CALL.size))
        code = 0
        try:
            _connect(calls, call)
        except OSError as error:
            code = errno.EAGAIN if error.errno == errno.EINTR else error.errno or errno.EPERM
        except OverflowError:
            code = errno.EFAULT
        fcntl.ioctl(calls, _SEND, _ANSWER.pack(_CALL.unpack(call)[0], 0, -code, 0))
    signal.setitimer(signal.ITIMER_REAL, 0)


def _connect(calls: int, call: bytes) -> None:
    ticket, thread, fd, pointer, length, *_ = _CALL.unpack(call)
    with ExitStack() as cleanup:

        def held(descriptor: int) -> int:
            cleanup.callback(os.close, descriptor)
            return descriptor

        status = Path(f"/proc/{thread}/status").read_bytes()
        process = held(os.pidfd_open(int(re.findall(rb"\nTgid:\s(\d+)", status)[0])))
        memory = held(os.open(f"/proc/{thread}/mem", os.O_RDONLY))
        # While the call is pending, its thread's number has not passed to another.
        fcntl.ioctl(calls, _IS_PENDING, struct.pack("Q", ticket))
        address = os.pread(memory, min(length, _LONGEST_ADDRESS), pointer)
        if not address.startswith(_ABSTRACT):
            raise OSError(errno.ENOENT, "not abstract")  # as the filter answers without us
        number = syscalls.for_this_machine()[1]["pidfd_getfd"]
        theirs = held(linux.call("syscall", number, process, fd, 0))
        # A name is looked up in the socket's network. The warden may open only the inmate's.
        held(linux.call("ioctl", theirs, _OPEN_ITS_NETWORK))
        linux.call("connect", theirs, address, len(address))
