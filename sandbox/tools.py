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


def folders_of(tool: Path) -> list[Path]:
    """What is in a toolkit's `bin` is a script, which looks for the real program in these."""
    folder = tool.resolve().parent
    beside = (folder.parent.glob(name) for name in ("compute-sanitizer", "nsight-compute*"))
    return [tool, folder, *(path for paths in beside for path in paths), Path("/opt/nvidia")]
