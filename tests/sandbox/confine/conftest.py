import os
import subprocess
import sys
import textwrap
import time
from functools import cache
from pathlib import Path

import pytest

from sandbox.confine import processes, visible
from sandbox.confine.detect import obstacle
from sandbox.confine.nursery import Nursery
from sandbox.confine.policy import Limits, Policy

HELPERS = Path(__file__).with_name("helpers")
PATIENCE_S = 60

# The mechanism, and the version of Landlock if the kernel is to seem a lesser one.
KERNELS = {
    "namespaces": ("namespaces", None),
    "landlock": ("landlock", None),
    "landlock-of-linux-5.19": ("landlock", 2),
    "namespaces-with-shared-pids-and-no-landlock": ("namespaces", 0),
    "none": ("none", None),
}


class Box:
    """Runs Python text in a nursery's children. The text can use the names in `snippet.py`."""

    def __init__(self, nursery, isolation):
        self.nursery, self.isolation = nursery, isolation

    def policy(self, readable=(), gpu=False, **limits):
        paths = tuple(map(str, readable))
        return Policy(isolation=self.isolation, readable=paths, gpu=gpu, limits=Limits(**limits))

    def spawn(self, code, fds=(), trusted=False, **options):
        policy = None if trusted else self.policy(**options)
        return self.nursery.spawn("snippet:main", policy, fds, {"SNIPPET": textwrap.dedent(code)})

    def run(self, code, **options):
        with self.spawn(code, **options) as child:
            ended = child.wait(5 * PATIENCE_S)
        assert ended, "the child did not end"
        return ended

    def check(self, code, **options):
        """Returns the output of a child that must succeed."""
        ended = self.run(code, **options)
        assert (ended.code, ended.limit) == (0, None), ended.output
        return ended.output


@cache
def known_obstacle(isolation):
    return None if isolation == "none" else obstacle(isolation)


def python_path():
    return ":".join(
        filter(None, [str(HELPERS), str(visible.PACKAGE.parent), os.getenv("PYTHONPATH")])
    )


@pytest.fixture(scope="session")
def need():
    def skip_without(isolation):
        if reason := known_obstacle(isolation):
            pytest.skip(f"no {isolation}: {reason}")
        return isolation

    return skip_without


@pytest.fixture(scope="session")
def new_box(need):
    def start(kernel, preload=()):
        isolation, version = KERNELS[kernel]
        need(isolation)
        env = {"PYTHONPATH": python_path(), "LANDLOCK_VERSION": str(version)}
        lesser = [] if version is None else ["lesser_kernel"]
        return Box(Nursery(["snippet", *lesser, *preload], env), isolation)

    return start


@pytest.fixture(scope="module", params=[name for name in KERNELS if name != "none"])
def confined(request, new_box):
    box = new_box(request.param)
    with box.nursery:
        yield box


@pytest.fixture(scope="module", params=["namespaces", "landlock", "none"])
def box(request, new_box):
    """For what holds even with no isolation."""
    box = new_box(request.param)
    with box.nursery:
        yield box


@pytest.fixture(params=["namespaces", "landlock"])
def isolation(request, need):
    return need(request.param)


@pytest.fixture
def eventually():
    def wait_for(condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)

    return wait_for


@pytest.fixture
def descendants():
    def find(pid):
        pids = [int(path.name) for path in Path("/proc").glob("[0-9]*")]
        everyone = list(filter(None, map(processes.describe, pids)))
        found = [pid]
        for parent in found:
            found += [process.pid for process in everyone if process.parent == parent]
        return found[1:]

    return find


@pytest.fixture
def helper_env():
    return os.environ | {"PYTHONPATH": python_path()}


@pytest.fixture
def elsewhere(helper_env):
    """Runs Python in one of the settings of `elsewhere.py`."""

    def run(setting, *args):
        command = [sys.executable, HELPERS / "elsewhere.py", setting, sys.executable, *args]
        done = subprocess.run(command, env=helper_env, capture_output=True, text=True)
        if done.returncode == 77:
            pytest.skip(f"cannot set up {setting}: {done.stderr}")
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
