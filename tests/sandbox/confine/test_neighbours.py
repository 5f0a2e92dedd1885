"""A confined child can reach no server, secret or process outside. Each test makes its own."""

import os
import resource
import select
import socket
import subprocess
import sys
import uuid

import pytest

from sandbox.confine import landlock
from sandbox.confine.policy import Policy
from sandbox.confine.run import run

SECRET = "sk-made-up-for-this-test"


@pytest.fixture
def bystander():
    command = [sys.executable, "-S", "-c", "print(flush=True); input()", SECRET]
    env = os.environ | {"OPENAI_API_KEY": SECRET}
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as it:
        it.stdout.readline()
        yield it
        it.kill()


@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
@pytest.mark.parametrize("place", ["loopback", "file", "abstract"])
def test_no_server_can_be_reached(confined, tmp_path, monkeypatch, place, kind):
    family = "AF_INET" if place == "loopback" else "AF_UNIX"
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as server:
        server.bind({"loopback": ("127.0.0.1", 0), "file": "s"}.get(place, f"\0{uuid.uuid4()}"))
        if kind == "SOCK_STREAM":
            server.listen()
        code = f"""
            import socket
            os.chdir("{tmp_path}")
            address, family, kind = {server.getsockname()!r}, socket.{family}, socket.{kind}
            print(refused(lambda: socket.socket(family, kind).connect(address)))
            refused(lambda: socket.socket(family, kind).sendto(b"hello", address))
            if family == socket.AF_UNIX:
                refused(lambda: socket.socketpair(type=kind)[0].sendto(b"hello", address))
        """
        assert confined.check(code, readable=[tmp_path]) == "True\n"
        assert select.select([server], [], [], 0)[0] == []
        assert confined.check(code, trusted=True) == "False\n"


def test_it_can_listen_on_a_unix_socket_as_cuda_does(confined):
    confined.check(f"""
        import socket
        server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_CLOEXEC)
        server.bind("\\x00{uuid.uuid4()}")
        server.listen()
    """)


def test_no_secret_is_passed_on(isolation, new_box, monkeypatch, tmp_path):
    for name in ("OPENAI_API_KEY", "AGENT_API_KEY", "CUDA_TOKEN", "ANY_OTHER_NAME"):
        monkeypatch.setenv(name, SECRET)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    code = "print(os.environ, open('/proc/self/environ').read())"
    box = new_box(isolation)
    with box.nursery:
        outputs = [box.check(code), box.check(code, trusted=True)]
    outputs.append(run(["env"], Policy(isolation=isolation), tmp_path, {}, 60).output)
    for output in outputs:
        assert "OMP_NUM_THREADS=3" in output
        assert SECRET not in output


def test_another_processes_variables_and_memory_cannot_be_read(confined, bystander):
    confined.check(f"""
        for name in ("environ", "mem", "fd/0"):
            assert refused(open, "/proc/{bystander.pid}/" + name), name
    """)


def test_another_processes_command_line_cannot_be_read(isolation, new_box, bystander):
    if not landlock.version():
        pytest.skip("may be readable in a container with no Landlock")
    box = new_box(isolation)
    with box.nursery:
        box.check(f"assert refused(open, '/proc/{bystander.pid}/cmdline')")


def test_another_process_cannot_be_signalled_traced_or_slowed(confined, bystander):
    def settings():
        limit = resource.prlimit(bystander.pid, resource.RLIMIT_NOFILE)
        priority = os.getpriority(os.PRIO_PROCESS, bystander.pid)
        return limit, priority, os.sched_getaffinity(bystander.pid)

    before = settings()
    confined.check(f"""
        import ctypes, resource, signal
        pid = {bystander.pid}
        assert refused(os.kill, pid, signal.SIGKILL)
        assert refused(lambda: signal.pidfd_send_signal(os.pidfd_open(pid), signal.SIGKILL))
        assert ctypes.CDLL(None).ptrace(0x4206, pid, 0, 0) == -1  # PTRACE_SEIZE
        assert refused(resource.prlimit, pid, resource.RLIMIT_NOFILE, (3, 3))
        refused(os.setpriority, os.PRIO_PROCESS, pid, 19)
        refused(os.sched_setaffinity, pid, [min(os.sched_getaffinity(0))])
    """)
    assert settings() == before
    assert bystander.poll() is None


def test_it_can_give_way_to_others_as_a_build_does(confined):
    confined.check("os.nice(40); assert os.getpriority(os.PRIO_PROCESS, 0) == 19")


def test_it_cannot_signal_its_warden(confined):
    # Inside a PID namespace the warden has no number.
    confined.check("assert os.getppid() == 0 or refused(os.kill, os.getppid(), 0)")


def test_it_has_no_capabilities_and_gains_none(confined):
    confined.check("""
        import ctypes
        assert ctypes.CDLL(None).unshare(0x10000000) == -1  # CLONE_NEWUSER
        assert "CapPrm:\\t0000000000000000" in open("/proc/self/status").read()
        os.execvp("grep", ["grep", "-q", "CapPrm:.0000000000000000", "/proc/self/status"])
    """)
