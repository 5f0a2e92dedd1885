import os

import pytest


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("slow") and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="needs --slow"))
        if item.get_closest_marker("gpu") and not has_gpu():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


def has_gpu():
    import torch

    return torch.cuda.is_available()


@pytest.fixture(autouse=True)
def no_user_settings(monkeypatch):
    """No test sees the user's key or options, or can reach a real model service."""
    for name in list(os.environ):
        if name.startswith(("AGENT_", "OPENAI_")) and name != "AGENT_CACHE":
            monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
