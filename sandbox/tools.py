"""NVIDIA's optional programs."""

import contextlib
import os
import shutil
from pathlib import Path

from sandbox.build.toolchain import find_cuda
from sandbox.errors import MachineError


def find_cuda_tool(name: str) -> Path | None:
    folders = os.get_exec_path()
    with contextlib.suppress(MachineError):
        folders.append(str(find_cuda().home / "bin"))
    found = shutil.which(name, path=os.pathsep.join(folders))
    return Path(found) if found else None
