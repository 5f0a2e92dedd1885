"""Confinement by Landlock: the host's files stay in place, but only those allowed will open."""

import errno
import os
import stat
import struct
from collections.abc import Iterable

from sandbox.confine import linux

OLDEST = 2
"""Linux 5.19. Before it no file can move between folders, which Triton's cache relies on."""
GUARDS_TRUNCATION = 3
GUARDS_SIGNALS = 6

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_SCOPE_SOCKETS_AND_SIGNALS = 0b11

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1, 2, 4, 8
_TRUNCATE, _IOCTL = 1 << 14, 1 << 15
_READ = _EXECUTE | _READ_FILE | _READ_FOLDER
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL


def version() -> int:
    """The version of Landlock that this kernel offers, or 0."""
    try:
        return linux.call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def enter(readable: Iterable[str], writable: Iterable[str]) -> None:
    abi = version()
    if abi < OLDEST:
        raise OSError(errno.ENOSYS, "Landlock is switched off, or older than in Linux 5.19")
    everything = (1 << {2: 14, 3: 15, 4: 15}.get(abi, 16)) - 1
    scopes = _SCOPE_SOCKETS_AND_SIGNALS if abi >= GUARDS_SIGNALS else 0
    attributes = struct.pack("QQQ", everything, 0, scopes)
    ruleset = linux.call(
        "syscall", _CREATE_RULESET, attributes, len(attributes), 0, name="landlock_create_ruleset"
    )
    for path in readable:
        _allow(ruleset, path, _READ)
    for path in writable:
        _allow(ruleset, path, everything)
    linux.call("syscall", _RESTRICT_SELF, ruleset, 0, name="landlock_restrict_self")
    os.close(ruleset)


def _allow(ruleset: int, path: str, access: int) -> None:
    fd = os.open(path, os.O_PATH)
    try:
        if not stat.S_ISDIR(os.fstat(fd).st_mode):
            access &= _FOR_FILES
        rule = struct.pack("=Qi", access, fd)
        linux.call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0, name=f"allow {path}")
    finally:
        os.close(fd)
