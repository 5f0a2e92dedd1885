from types import SimpleNamespace

import pytest
import torch

from sandbox.judge.hardware import describe_environment


@pytest.mark.parametrize("targets", ["9.0a", None])
def test_the_architectures_that_the_user_chose_are_recorded(monkeypatch, targets):
    card = SimpleNamespace(name="card", major=9, minor=0, multi_processor_count=1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", targets or "")
    found = describe_environment(SimpleNamespace(on_gpu=True, total_bytes=1))
    assert (found.arch, found.versions.get("TORCH_CUDA_ARCH_LIST")) == ("sm_90", targets)
