"""A new virtual environment that sees torch and pip, and nothing of fuseloop's."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path


class Environment:
    def __init__(self, folder):
        self.folder = Path(folder).absolute()
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        [site] = self.folder.glob("lib/*/site-packages")
        for each in Path(sysconfig.get_path("purelib")).iterdir():
            is_ours = "fuseloop" in each.name or each.name in ("agent", "sandbox")
            if not is_ours and each.suffix != ".pth" and each.name != "__pycache__":
                (site / each.name).symlink_to(each)
        (self.folder / "bin/ninja").symlink_to(Path(sysconfig.get_path("scripts"), "ninja"))

    def python(self, *arguments, **variables):
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(
            [self.folder / "bin/python", *map(str, arguments)],
            cwd=self.folder,
            env=inherited | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def install(self, package, *options, **variables):
        self.python("-m", "pip", "install", "--no-index", *options, package, **variables)
