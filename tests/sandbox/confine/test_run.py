import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandbox.confine.policy import Limits, Policy
from sandbox.confine.run import run
from sandbox.errors import MachineError


def shell(script, isolation, folder, env=None, timeout_s=60, **policy):
    policy = Policy(isolation=isolation, **policy)
    return run(["sh", "-c", script], policy, folder, env or {}, timeout_s)


def test_it_works_in_the_callers_folder_and_leaves_its_files(isolation, tmp_path):
    (tmp_path / "in").write_text("text")
    ended = shell("cp in out; pwd; echo $WORD >&2; exit 4", isolation, tmp_path, {"WORD": "hi"})
    assert (ended.code, ended.limit, ended.output) == (4, None, f"{tmp_path}\nhi\n")
    assert (tmp_path / "out").read_text() == "text"


def test_a_scratch_folder_inside_a_readable_one_is_all_that_it_writes(isolation, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    shell("echo > inside; echo > ../outside", isolation, scratch, readable=(str(tmp_path),))
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["inside", "scratch"]


def test_it_is_ended_when_its_time_is_up(isolation, tmp_path):
    ended = shell("sleep 600 & sleep 600", isolation, tmp_path, timeout_s=0.1)
    assert (ended.code, ended.limit) == (-signal.SIGKILL, "time")


def test_a_file_stops_growing_at_the_disk_limit(isolation, tmp_path):
    limits = Limits(disk_bytes=100_000)
    ended = shell("head -c 5000000 /dev/zero > big", isolation, tmp_path, limits=limits)
    assert ended.limit == "disk"
    assert (tmp_path / "big").stat().st_size <= 100_001


def test_a_missing_program_is_the_machines_failure(isolation, tmp_path):
    with pytest.raises(MachineError, match="cannot run no-such-compiler"):
        run(["no-such-compiler"], Policy(isolation=isolation), tmp_path, {}, 60)


def test_many_threads_can_run_at_once(isolation, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        ended = pool.map(lambda word: shell(f"echo {word}", isolation, tmp_path), "abcd")
    assert [it.output for it in ended] == ["a\n", "b\n", "c\n", "d\n"]
