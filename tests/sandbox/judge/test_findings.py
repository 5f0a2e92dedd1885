import pytest

from sandbox.judge.findings import measured_findings
from sandbox.settings import Settings
from sandbox.verdict import KernelTime
from tests.agent.scripted_judges import brief_on


def idle_findings(time_ms, busy_ms, device):
    kernels = [KernelTime(name="step", time_ms=busy_ms, launches=200, own=True)]
    found = measured_findings("", time_ms, kernels, [], brief_on(), Settings(device=device))
    return [finding.text for finding in found if finding.kind == "launch_bound"]


def test_a_gpu_that_waits_for_launches_is_reported():
    (text,) = idle_findings(4.0, 1.0, "cuda")
    assert "idle for 75%" in text


@pytest.mark.parametrize(
    ("time_ms", "busy_ms", "device"), [(4.0, 3.8, "cuda"), (0.02, 0.01, "cuda"), (4.0, 1.0, "cpu")]
)
def test_short_gaps_and_the_cpu_are_not(time_ms, busy_ms, device):
    assert not idle_findings(time_ms, busy_ms, device)
