import mmap
import os
import select
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sandbox.confine.nursery import Nursery
from sandbox.errors import MachineError


@pytest.mark.parametrize(
    ("code", "status", "output"),
    [
        ("print('done')", 0, "done\n"),
        ("sys.exit(3)", 3, ""),
        ("sys.exit('no good')", 1, "no good\n"),
        ("1 / 0", 1, "ZeroDivisionError: division by zero\n"),
        ("print('so far', end=''); os.abort()", -signal.SIGABRT, "so far"),
        ("import ctypes; ctypes.string_at(0)", -signal.SIGSEGV, ""),
        ("os.kill(os.getpid(), 15); time.sleep(600)", -signal.SIGTERM, ""),
    ],
)
def test_how_it_ended_is_reported(box, code, status, output):
    ended = box.run(code)
    assert (ended.code, ended.limit) == (status, None)
    assert ended.output.endswith(output)


def test_it_is_readable_only_once_it_has_ended(box):
    with box.spawn("time.sleep(600)") as child:
        assert child.wait(0.01) is None
        assert select.select([child], [], [], 0)[0] == []
        child.kill()
        child.kill()
        child.pause()
        child.resume()
        assert child.wait().code == -signal.SIGKILL
        assert select.select([child], [], [], 0)[0] == [child]
    assert child.wait().code == -signal.SIGKILL


def test_it_holds_only_the_descriptors_that_it_was_given(box):
    reader, writer = os.pipe()
    code = "print([fd for fd in range(3, 200) if not refused(os.fstat, fd)] == list(fds))"
    assert box.check(code, fds=[reader, writer]) == "True\n"
    os.close(reader)
    os.close(writer)


def test_descriptors_can_be_passed_to_it_later(box):
    ours, theirs = socket.socketpair()
    code = """
        import socket
        _, [memfd], _, _ = socket.recv_fds(socket.socket(fileno=fds[0]), 1, 1)
        os.write(memfd, b"filled")
    """
    with ours, theirs, box.spawn(code, fds=[theirs.fileno()]) as child:
        memfd = os.memfd_create("output")
        socket.send_fds(ours, [b"m"], [memfd])
        assert child.wait().code == 0
    assert os.pread(memfd, 10, 0) == b"filled"
    os.close(memfd)


def test_its_owner_sees_it_hang_up(box):
    ours, theirs = socket.socketpair()
    with ours, box.spawn("os.close(fds[0]); time.sleep(600)", fds=[theirs.fileno()]):
        theirs.close()
        ours.settimeout(60)
        assert ours.recv(1) == b""


def test_pausing_stops_every_thread_and_process(box, eventually):
    memfd = os.memfd_create("counters")
    os.ftruncate(memfd, 24)
    code = """
        import mmap, threading
        counters = memoryview(mmap.mmap(fds[0], 0)).cast("q")
        def count(index):
            while True:
                counters[index] += 1
                time.sleep(0.0005)
        os.fork() or count(0)
        threading.Thread(target=count, args=[1]).start()
        count(2)
    """
    with mmap.mmap(memfd, 0) as shared, box.spawn(code, fds=[memfd]) as child:

        def all_moved_from(counts):
            return all(shared[at : at + 8] != counts[at : at + 8] for at in (0, 8, 16))

        eventually(lambda: all_moved_from(bytes(24)))
        child.pause()
        time.sleep(0.05)  # on a busy machine, the second process may stop a moment later
        frozen = shared[:]
        time.sleep(0.05)
        assert shared[:] == frozen
        child.resume()
        eventually(lambda: all_moved_from(frozen))
        child.pause()
        child.kill()
        assert child.wait().code == -signal.SIGKILL
    os.close(memfd)


def test_many_threads_can_spawn_at_once(box):
    with ThreadPoolExecutor(6) as pool:
        outputs = list(pool.map(lambda number: box.check(f"print({number})"), range(12)))
    assert outputs == [f"{number}\n" for number in range(12)]


def test_it_has_a_session_of_its_own(box):
    with box.spawn("time.sleep(600)") as child:
        assert os.getsid(child.pid) == child.pid


def test_a_trusted_child_keeps_the_users_home_and_files(box, tmp_path):
    code = f"open('{tmp_path}/made', 'w'); print(os.environ.get('HOME'), os.listdir())"
    assert box.check(code, trusted=True) == f"{os.environ.get('HOME')} []\n"
    assert (tmp_path / "made").exists()


def test_a_trusted_child_can_spawn_from_the_same_server(box):
    shared = box.nursery.share()
    code = f"""
        from sandbox.confine.nursery import Nursery
        from sandbox.confine.policy import Policy
        with Nursery.attach(fds[0]) as nursery:
            policy = Policy(isolation="{box.isolation}")
            child = nursery.spawn("snippet:main", policy, env={{"SNIPPET": "sys.exit(7)"}})
            print(child.wait().code)
    """
    assert box.check(code, fds=[shared], trusted=True) == "7\n"
    os.close(shared)
    box.check("'the server is still there'")


def test_modules_are_imported_once_before_any_child(tmp_path):
    (tmp_path / "counted.py").write_text(
        f"open('{tmp_path}/imports', 'a').write('x')\ndef main(): pass"
    )
    with Nursery(["counted"], {"PYTHONPATH": str(tmp_path)}) as nursery:
        assert [nursery.spawn("counted:main", None).wait().code for _ in range(2)] == [0, 0]
    assert Path(tmp_path, "imports").read_text() == "x"


def test_a_broken_preload_is_the_machines_failure():
    with Nursery(["no_such_module"]) as nursery, pytest.raises(MachineError, match="no_such_mod"):
        nursery.spawn("os:getpid", None)


def test_a_failure_to_confine_is_the_machines_failure(new_box):
    box = new_box("namespaces-with-shared-pids-and-no-landlock")
    box.isolation = "landlock"
    with box.nursery, pytest.raises(MachineError, match="Landlock is switched off"):
        box.spawn("print('never')")


def test_a_closed_nursery_refuses_to_spawn():
    nursery = Nursery([])
    nursery.close()
    nursery.close()
    with pytest.raises(MachineError):
        nursery.spawn("os:getpid", None)
