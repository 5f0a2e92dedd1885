import os
from pathlib import Path

import pytest

from sandbox.confine import detect as detection
from sandbox.confine.detect import detect, obstacle
from sandbox.errors import MachineError

DETECT = """
from sandbox.confine.detect import detect, obstacle
from sandbox.confine.namespaces import can_have_own_pids
print(detect(), can_have_own_pids(), obstacle("namespaces"))
"""


def test_namespaces_come_first(need):
    assert need("namespaces") == detect()


def test_landlock_serves_where_namespaces_are_forbidden(need, elsewhere):
    need("landlock")
    assert elsewhere("no_namespaces", "-c", DETECT).startswith("landlock False [Errno 28] unshare")


def test_namespaces_work_in_a_container_that_masks_proc(need, elsewhere):
    need("namespaces")
    assert elsewhere("masked_proc", "-c", DETECT) == "namespaces False None\n"


def test_a_mechanism_that_does_not_hold_is_noticed():
    assert "can still reach" in obstacle("none")


def test_with_no_mechanism_it_says_why_and_what_to_do(monkeypatch):
    monkeypatch.setattr(detection, "obstacle", lambda isolation: f"no {isolation} here")
    with pytest.raises(MachineError, match=r"no namespaces here.*no landlock here.*--no-isolation"):
        detect()


@pytest.mark.parametrize("forced", ["landlock", "none"])
def test_a_variable_forces_a_mechanism(need, monkeypatch, forced):
    monkeypatch.setenv("AGENT_ISOLATION", need(forced))
    assert detect() == forced


def test_an_unknown_mechanism_is_refused(monkeypatch):
    monkeypatch.setenv("AGENT_ISOLATION", "docker")
    with pytest.raises(MachineError, match="namespaces, landlock, none"):
        detect()


@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests already run as an ordinary user")
def test_all_of_it_holds_for_an_ordinary_user_too(elsewhere):
    names = ("endings", "files", "limits", "neighbours", "nursery", "run")
    tests = [Path(__file__).with_name(f"test_{name}.py") for name in names]
    options = ["-q", "-p", "no:cacheprovider", "-p", "no:hypothesispytest", "-k", "not none"]
    assert " passed" in elsewhere("ordinary_user", "-m", "pytest", *options, *tests)
