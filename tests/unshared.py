"""Runs a scenario with mounts, processes and a network of its own, which has only loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UNSHARE = ["unshare", "--map-root-user", "--net", "--mount-proc", "--pid", "--kill-child"]
# The shell stays as the first process, and reaps orphans.
WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"]


def play(module, folder, timeout_s):
    """Gives the JSON that the module prints. Nothing that it starts outlives it."""
    try:
        subprocess.run([*UNSHARE, *WITH_LOOPBACK, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs unshare, ip and user namespaces")
    done = subprocess.run(
        [*UNSHARE, *WITH_LOOPBACK, sys.executable, "-m", module],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=timeout_s,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
