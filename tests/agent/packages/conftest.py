import importlib
import itertools
import sys

import pytest

from agent.export.package.folder import write_package
from agent.export.selection import Kernel
from tests.agent.packages.kernels import stored

NUMBERS = itertools.count()


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Exports a kernel, and installs it in this process, which saves importing torch."""
    import torch

    def install(*arguments, **options):
        name, run = f"package_{next(NUMBERS)}", stored(*arguments, **options)
        write_package(tmp_path / name, Kernel(run.run, run.best), name, with_data=False)
        monkeypatch.syspath_prepend(tmp_path / name / "src")
        with torch.no_grad():
            importlib.import_module(f"{name}.install").install()
        importlib.import_module(f"{name}.parity")
        return sys.modules[name]

    return install
