import runpy
import sys

import pytest
import torch

from agent import capture
from agent.capturing import CaptureError, check


class Captured:
    def __init__(self, path):
        self.path, self.text = path, path.read_text()
        self.names = runpy.run_path(str(path))["get_inputs"].__globals__
        self.data = torch.load(path.with_suffix(".pt"), weights_only=True)

    def model(self):
        model = self.names["Model"](*self.names["get_init_inputs"]())
        model.load_state_dict(self.data["weights"])
        return model.eval() if self.names["CAPTURED"]["mode"] == "eval" else model

    def inputs(self, call=0):
        self.names["call"] = call
        return self.names["get_inputs"]()


@pytest.fixture
def captured(tmp_path, monkeypatch):
    """`capture`, with its check made in this process, since a fresh one takes seconds to start."""

    def verify(text, folder, device):
        (folder / "problem.py").write_text(text)
        with monkeypatch.context() as patch, torch.random.fork_rng([]):
            patch.chdir(folder)
            try:
                check._check("problem.py", str(device))
            except Exception as error:
                raise CaptureError(f"{error}\n{text}") from error
        return []

    monkeypatch.setattr(sys.modules[capture.__module__], "_verify", verify)

    def run(module, *args, **options):
        return Captured(capture(module, tmp_path / "problem.py", args, **options))

    return run
