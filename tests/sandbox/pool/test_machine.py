import subprocess

import pytest

from sandbox import driver


@pytest.mark.gpu
def test_the_driver_spells_uuids_as_nvidia_smi_does():
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=True).stdout.split()
    assert set() < set(driver.device_uuids()) <= set(listed)
