"""A child that may connect to its own sockets, as a tool must, still reaches no others."""

import select
import socket
import textwrap
import uuid

import pytest

from sandbox.confine import namespaces
from sandbox.confine.child import CannotStart


def spawn(box, code, fds=(), **options):
    policy = box.policy(**options).model_copy(update={"own_sockets": True})
    snippet = f"import socket\n{textwrap.dedent(code)}"
    return box.nursery.spawn("snippet:main", policy, fds, {"SNIPPET": snippet})


def check(box, code, fds=(), **options):
    with spawn(box, code, fds, **options) as child:
        ended = child.wait(60)
    assert ended
    assert ended.code == 0, ended.output


@pytest.fixture(scope="module")
def box(new_box):
    box = new_box("namespaces")
    with box.nursery:
        if not namespaces.can_have_own_pids():
            pytest.skip("no PID namespace")
        yield box


def test_any_of_its_threads_reaches_its_own_socket(box):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
        assert refused(client.connect, "\\0own")
        server.bind("\\0own")
        server.listen()
        ThreadPoolExecutor().submit(client.connect, "\\0own").result()
        client.send(b"hello")
        assert server.accept()[0].recv(5) == b"hello"
    """
    check(box, code)


@pytest.mark.parametrize("place", ["loopback", "file", "abstract"])
def test_no_server_outside_is_reached_even_with_a_socket_from_outside(
    box, tmp_path, monkeypatch, place
):
    family = socket.AF_INET if place == "loopback" else socket.AF_UNIX
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    with socket.socket(family) as server, socket.socket(family) as given:
        server.bind({"loopback": ("127.0.0.1", 0), "file": "s"}.get(place, f"\0{uuid.uuid4()}"))
        server.listen()
        code = f"""
            os.chdir("{tmp_path}")
            address = {server.getsockname()!r}
            assert refused(lambda: socket.socket({int(family)}).connect(address))
            assert refused(socket.socket(fileno=fds[0]).connect, address)
        """
        check(box, code, [given.fileno()], readable=[tmp_path])
        assert select.select([server], [], [], 0)[0] == []


def test_it_cannot_answer_its_own_calls(box):
    code = """
        import errno
        from sandbox.confine import linux, syscalls
        names = [os.path.realpath(it.path) for it in os.scandir("/proc/self/fd")]
        assert not any("seccomp" in name for name in names)
        try:
            linux.call("syscall", syscalls.for_this_machine()[1]["seccomp"], 1, 8, None)
        except OSError as error:
            sys.exit(error.errno != errno.EPERM)
        sys.exit(1)
    """
    check(box, code)


def test_a_full_queue_or_a_bad_address_does_not_stop_the_warden(box):
    code = """
        from sandbox.confine import linux
        server, first, second = (socket.socket(socket.AF_UNIX) for _ in range(3))
        server.bind("\\0own")
        server.listen(0)
        for pointer, length in [(0, 8), (-1, 8), (b"\\1\\0\\0x", -1)]:
            assert refused(linux.call, "connect", first.fileno(), pointer, length)
        first.connect("\\0own")
        assert refused(second.connect, "\\0own")
    """
    check(box, code)


@pytest.mark.parametrize("kernel", ["landlock", "namespaces-with-shared-pids-and-no-landlock"])
def test_without_a_pid_namespace_it_does_not_start(new_box, kernel):
    box = new_box(kernel)
    with box.nursery, pytest.raises(CannotStart, match="PID namespace"):
        spawn(box, "pass")
