"""Nothing outlives a child: no process, no folder and no descriptor."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from sandbox.confine import processes
from sandbox.errors import MachineError

# Leaves behind a process that has lost its parent, and has tried for a session of its own.
DAEMON = """
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        open("ready", "w")
        time.sleep(600)
    os._exit(0)
while not os.path.exists("finish"):
    time.sleep(0.01)
"""

OWNER = """
import os, sys, threading
from pathlib import Path
from sandbox.confine.nursery import Nursery
from sandbox.confine.policy import Policy
from sandbox.confine.run import run

isolation, daemon, folder = sys.argv[1:]
policy = Policy(isolation=isolation)
compiler = ["sh", "-c", "sleep 600 & touch ready; wait"]
threading.Thread(target=run, args=(compiler, policy, Path(folder), {}, 600)).start()
judge = f'''
from sandbox.confine.nursery import Nursery
from sandbox.confine.policy import Policy
policy = Policy(isolation={isolation!r})
runner = Nursery.attach(fds[0]).spawn("snippet:main", policy, env={{"SNIPPET": {daemon!r}}})
time.sleep(600)
'''
nursery = Nursery(["snippet"])
child = nursery.spawn("snippet:main", None, [nursery.share()], {"SNIPPET": judge})
"""


@pytest.fixture
def start_daemon(eventually, descendants):
    def start(box):
        child = box.spawn(DAEMON)
        eventually((child.scratch / "ready").exists)
        return child, descendants(parent_of(child.pid))

    return start


def parent_of(pid):
    return processes.describe(pid).parent


def survivors(pids):
    return list(filter(processes.is_alive, pids))


@pytest.mark.parametrize("how", ["returns", "is killed"])
def test_nothing_is_left_when_it_ends(box, start_daemon, how):
    child, pids = start_daemon(box)
    assert len(pids) >= 2
    if how == "returns":
        (child.scratch / "finish").touch()
    else:
        child.kill()
    assert child.wait(60)
    assert survivors(pids) == []
    assert not child.scratch.exists()


def test_dropping_the_handle_ends_it(box, start_daemon, eventually):
    child, pids = start_daemon(box)
    del child
    eventually(lambda: not survivors(pids))


def test_closing_the_nursery_ends_its_children(isolation, new_box, start_daemon):
    box = new_box(isolation)
    with box.nursery:
        child, pids = start_daemon(box)
    assert survivors(pids) == []
    assert not child.scratch.exists()
    assert child.wait().code == -signal.SIGKILL


@pytest.mark.parametrize("victim", ["warden", "server"])
def test_losing_its_keeper_is_the_machines_failure(
    isolation, new_box, start_daemon, eventually, victim
):
    box = new_box(isolation)
    with box.nursery:
        child, pids = start_daemon(box)
        warden = parent_of(child.pid)
        os.kill(warden if victim == "warden" else parent_of(warden), signal.SIGKILL)
        with pytest.raises(MachineError, match=f"{victim} was killed"):
            child.wait()
    eventually(lambda: not survivors(pids))
    assert not child.scratch.exists()


def test_nothing_is_left_when_the_owner_is_killed(
    box, tmp_path, helper_env, eventually, descendants
):
    build, temporary = tmp_path / "build", tmp_path / "tmp"
    build.mkdir()
    temporary.mkdir()
    command = [sys.executable, "-c", OWNER, box.isolation, DAEMON, build]
    with subprocess.Popen(command, env=helper_env | {"TMPDIR": str(temporary)}) as owner:
        try:
            eventually(lambda: (build / "ready").exists() and any(temporary.glob("*/ready")))
            pids = descendants(owner.pid)
        finally:
            owner.kill()
    assert len(pids) >= 9
    eventually(lambda: not survivors(pids))
    assert list(temporary.iterdir()) == []


def test_an_awkward_scratch_folder_is_still_removed(box, tmp_path):
    (tmp_path / "kept").touch()
    code = f"""
        os.symlink("{tmp_path}", "link")
        os.mkdir("closed", 0o300)
        open(b"closed/\\xff", "w")
        for _ in range(1100):
            os.mkdir("d")
            os.chdir("d")
    """
    with box.spawn(code) as child:
        assert child.wait()
    assert not child.scratch.exists()
    assert (tmp_path / "kept").exists()


def test_no_descriptor_is_left(box, eventually):
    def open_in(pid):
        return len(list(Path(f"/proc/{pid}/fd").iterdir()))

    with box.spawn("time.sleep(600)") as first:
        server = parent_of(parent_of(first.pid))
    before = open_in(os.getpid()), open_in(server)
    for _ in range(3):
        box.check("pass", fds=[1])
    assert open_in(os.getpid()) <= before[0]
    eventually(lambda: open_in(server) <= before[1])
