"""Runs a scenario with mounts, processes and a network of its own, which has only loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UNSHARE = ["unshare", "--map-root-user", "--net", "--mount-proc", "--pid", "--kill-child"]
# `ip link set lo up`, which few containers have: SIOCSIFFLAGS, with IFF_UP.
LOOPBACK_UP = (
    "import fcntl, socket, struct;"
    "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))"
)
# The shell stays as the first process, and reaps orphans.
PYTHON = [*UNSHARE, "sh", "-c", f'"$0" -c "{LOOPBACK_UP}" && "$0" "$@"; exit $?', sys.executable]


def play(module, folder, timeout_s, *arguments):
    """Gives the JSON that the module prints. Nothing that it starts outlives it."""
    try:
        subprocess.run([*PYTHON, "--version"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        if os.environ.get("CI"):
            raise
        pytest.skip("needs unshare and user namespaces")
    paths = filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])
    done = subprocess.run(
        [*PYTHON, "-m", module, *arguments],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
        timeout=timeout_s,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
