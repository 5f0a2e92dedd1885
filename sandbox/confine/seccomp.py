"""A system call filter for what neither namespaces nor Landlock cover."""

import ctypes
import errno
import os
import socket
import struct

from sandbox.confine import linux, syscalls

Program = list[bytes]
Rules = dict[str, Program]
"""By names of calls, separated by spaces."""

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_SET_FILTER, _KEEP_SPECULATION, _NEW_LISTENER = 1, 4, 8

_FIRST_UNKNOWN_CALL = 452
_ANY_NEW_NAMESPACE = 0x7E020000
_F_SETOWN, _F_SETOWN_EX, _FIOSETOWN, _SIOCSPGRP = 8, 15, 0x8901, 0x8902


def install(
    *,
    own_sockets: bool,
    gpu: bool,
    own_pids: bool,
    own_ipc: bool,
    signals_guarded: bool,
    files_guarded: bool,
) -> int | None:
    """The arguments after `gpu` say what is already seen to, and so need not be filtered.

    With `own_sockets`, returns the descriptor on which each `connect` waits for an answer.
    """
    rules = _always()
    if own_sockets:
        rules["connect"] = _ask_the_warden()
        # A later filter with a listener of its own would be asked instead.
        rules["seccomp"] = _when(1, [0], _allow(), _fail(errno.EPERM), mask=_NEW_LISTENER)
    if not gpu:
        # The memory limit leaves out memfds, as the owner's. A GPU driver may need its own.
        rules["memfd_create"] = _fail(errno.ENOSYS)
    if not own_pids:
        rules |= _no_tuning_of_others()
    if not own_ipc:
        rules |= _no_shared_ipc()
    if not signals_guarded:
        rules |= _no_signals_to_others()
    if not files_guarded:
        rules |= _no_truncation()
    architecture, numbers = syscalls.for_this_machine()
    program = _assemble(rules, architecture, numbers)
    code = ctypes.create_string_buffer(b"".join(program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    number, flags = numbers["seccomp"], _NEW_LISTENER if own_sockets else 0
    try:
        # Older kernels otherwise slow a filtered process down, which would skew its timing.
        calls = linux.call("syscall", number, _SET_FILTER, flags | _KEEP_SPECULATION, header)
    except OSError:
        calls = linux.call("syscall", number, _SET_FILTER, flags, header, name="seccomp")
    return calls if own_sockets else None


def _always() -> Rules:
    refuse = _fail(errno.EPERM)
    # CUDA listens on a Unix socket. One for datagrams could send anywhere, with no `connect`.
    connected = _when(1, [socket.SOCK_STREAM, socket.SOCK_SEQPACKET], _allow(), refuse, mask=0xF)
    return {
        "socket socketpair": _when(0, [socket.AF_UNIX], connected, refuse),
        # What CUDA hears on any machine that has no MPS daemon.
        "connect": _fail(errno.ENOENT),
        # The tree stays one process group, which one signal stops or kills. Ninja needs a yes.
        "setsid setpgid": _pretend(),
        "clone": _when(0, [0], _allow(), refuse, mask=_ANY_NEW_NAMESPACE),
        "unshare setns ptrace process_vm_readv process_vm_writev pidfd_getfd": refuse,
        "add_key keyctl request_key bpf perf_event_open syslog userfaultfd": refuse,
        # A filter cannot see into the first three; a timer could wake a paused process.
        "clone3 openat2 io_uring_setup timer_create": _fail(errno.ENOSYS),
        # A file's owner can change these wherever it lies, a device or a file in /proc too.
        "chmod fchmod fchmodat chown fchown lchown fchownat": _pretend(),
        "utime utimes futimesat utimensat": _pretend(),
        "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr": _fail(errno.ENOTSUP),
    }


def _no_tuning_of_others() -> Rules:
    # A thread of its own cannot be told from a stranger by number, so these fail silently.
    only_self = _when(0, [0], _allow(), _pretend())
    return {
        "sched_setaffinity sched_setattr sched_setparam sched_setscheduler": only_self,
        "setpriority": _when(0, [os.PRIO_PROCESS], _when(1, [0], _allow(), _pretend()), _pretend()),
        "ioprio_set": _pretend(),
        "prlimit64": _when(0, [0, os.getpid()], _allow(), _fail(errno.EPERM)),
    }


def _no_shared_ipc() -> Rules:
    return {
        "shmget shmat shmctl semget semop semtimedop semctl": _fail(errno.ENOSYS),
        "msgget msgsnd msgrcv msgctl mq_open mq_unlink": _fail(errno.ENOSYS),
    }


def _no_signals_to_others() -> Rules:
    """Blunter than the kernel's own guards: only the first process, or all at once, can be hit."""
    refuse, pid = _fail(errno.EPERM), os.getpid()
    return {
        "kill": _when(0, [0, pid, -pid], _allow(), refuse),
        "tgkill rt_sigqueueinfo rt_tgsigqueueinfo": _when(0, [pid], _allow(), refuse),
        "tkill pidfd_send_signal": refuse,
        "fcntl": _when(1, [_F_SETOWN, _F_SETOWN_EX], refuse, _allow()),
        "ioctl": _when(1, [_FIOSETOWN, _SIOCSPGRP], refuse, _allow()),
    }


def _no_truncation() -> Rules:
    """Early Landlock lets a file be emptied by any call that does not also open it to write."""
    refuse, mask = _fail(errno.EACCES), os.O_TRUNC | os.O_ACCMODE
    return {
        "truncate": refuse,
        "open": _when(1, [os.O_TRUNC, mask], refuse, _allow(), mask=mask),
        "openat": _when(2, [os.O_TRUNC, mask], refuse, _allow(), mask=mask),
    }


def _assemble(rules: Rules, architecture: int, numbers: dict[str, int]) -> Program:
    absent = _fail(errno.ENOSYS)
    program = [_step(_LOAD, _ARCHITECTURE_AT), _step(_IF_EQUAL, architecture, 1, 0), *absent]
    program += [_step(_LOAD, _NUMBER_AT), _step(_IF_AT_LEAST, _FIRST_UNKNOWN_CALL, 0, 1), *absent]
    for names, rule in rules.items():
        for name in filter(numbers.__contains__, names.split()):
            program += [_step(_IF_EQUAL, numbers[name], 0, len(rule)), *rule]
    return program + _allow()


def _when(
    argument: int, values: list[int], then: Program, otherwise: Program, mask: int = -1
) -> Program:
    """Branches on whether the low 32 bits of an argument are among `values`."""
    tests = [
        _step(_IF_EQUAL, value, len(values) - 1 - index + len(otherwise), 0)
        for index, value in enumerate(values)
    ]
    load = [_step(_LOAD, _ARGUMENTS_AT + 8 * argument), _step(_AND, mask)]
    return load + tests + otherwise + then


def _allow() -> Program:
    return [_step(_RETURN, 0x7FFF0000)]


def _ask_the_warden() -> Program:
    return [_step(_RETURN, 0x7FC00000)]


def _fail(code: int) -> Program:
    return [_step(_RETURN, 0x50000 | code)]


def _pretend() -> Program:
    """The call succeeds, and does nothing."""
    return _fail(0)


def _step(operation: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, value & 0xFFFFFFFF)
