import os
import signal
import subprocess
import sys

import pytest

from sandbox.build.cache import Cache, size_cap
from sandbox.build.records import Outcome
from sandbox.build.slots import slot
from sandbox.build.workshop import Workshop, scratch
from sandbox.errors import MachineError

BUILT = Outcome(method="fast")


def age(folder, pattern, seconds):
    for path in folder.glob(pattern):
        os.utime(path, (path.stat().st_mtime - seconds,) * 2)


def test_the_library_used_longest_ago_goes_first(tmp_path):
    cache = Cache(tmp_path, max_bytes=25_000)
    for key, seconds in (("older", 2000), ("newer", 1000)):
        cache.put(key, BUILT, bytes(10_000))
        age(tmp_path, f"{key}.*", seconds)
    assert cache.get("older") == BUILT
    cache.put("third", BUILT, bytes(10_000))
    assert [cache.get(key) for key in ("older", "newer", "third")] == [BUILT, None, BUILT]


def test_a_library_just_handed_out_is_kept(tmp_path):
    cache = Cache(tmp_path, max_bytes=0)
    cache.put("key", BUILT, b"library")
    assert cache.library("key").read_bytes() == b"library"


def test_a_damaged_entry_is_a_miss(tmp_path):
    cache = Cache(tmp_path, max_bytes=10**6)
    for key in ("torn", "lost"):
        cache.put(key, BUILT, b"library")
    (tmp_path / "torn.json").write_text('{"meth')
    cache.library("lost").unlink()
    assert (cache.get("torn"), cache.get("lost")) == (None, None)


def test_the_cap_is_set_in_megabytes(monkeypatch):
    monkeypatch.setenv("AGENT_CACHE_MB", "3")
    assert size_cap() == 3 * 2**20
    monkeypatch.setenv("AGENT_CACHE_MB", "3 GB")
    with pytest.raises(MachineError, match="whole number of megabytes"):
        size_cap()


def test_a_killed_build_frees_its_slot_and_its_folder(tmp_path):
    program = """
import pathlib, sys
from sandbox.build.slots import slot
from sandbox.build.workshop import scratch
root = pathlib.Path(sys.argv[1])
with slot(root, 2) as number, scratch(root / "scratch", str(number), None):
    print(number, flush=True)
    input()
"""
    argv = [sys.executable, "-c", program, tmp_path]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"0\n"
        with slot(tmp_path, 2) as number:
            assert number == 1
        holder.send_signal(signal.SIGKILL)
    with slot(tmp_path, 1) as number, scratch(tmp_path / "scratch", str(number), None) as folder:
        assert list(folder.parent.iterdir()) == [folder]


def test_only_ordinary_files_leave_a_workshop(tmp_path):
    shop = Workshop(tmp_path / "shop", host=None, cuda=None, policy=None, timeout_s=1)
    shop.write("plain", "built")
    (tmp_path / "private").write_text("secret")
    (shop.folder / "soft").symlink_to(tmp_path / "private")
    (shop.folder / "hard").hardlink_to(tmp_path / "private")
    os.mkfifo(shop.folder / "pipe")
    assert [shop.read(name) for name in ("plain", "soft", "hard", "pipe")] == [
        b"built",
        *[None] * 3,
    ]
    with pytest.raises(FileExistsError):
        shop.write("soft", "changed")
