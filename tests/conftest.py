import functools
import os

import pytest

from sandbox.devices import default_device
from sandbox.local import LocalJudges

KEPT = ("AGENT_CACHE", "AGENT_LOCKS", "AGENT_ISOLATION")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("slow") and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="needs --slow"))
        if item.get_closest_marker("gpu") and not has_gpu():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@functools.cache
def has_gpu():
    return default_device() == "cuda"


@pytest.fixture(scope="session", autouse=True)
def own_folders(tmp_path_factory):
    """Workers share a build cache. They do not wait on each other's timings, unless told to."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ.setdefault("AGENT_CACHE", str(shared / "cache"))
    os.environ.setdefault("AGENT_LOCKS", str(shared if has_gpu() else base))
    # With the cores shared among workers, OpenMP's threads would spend their time spinning.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def judges(own_folders):
    with LocalJudges() as local:
        yield local


@pytest.fixture(autouse=True)
def no_user_settings(monkeypatch):
    """No test sees the user's key or options, or can reach a real model service."""
    for name in list(os.environ):
        if name.startswith(("AGENT_", "OPENAI_")) and name not in KEPT:
            monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
