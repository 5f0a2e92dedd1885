"""The build backend. It compiles with the PyTorch of the environment that is installed into.

A library works only with the PyTorch that it was compiled against, so one that pip fetched into
its isolated build environment would not do.
"""

import base64
import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

PROJECT = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
NAME = PROJECT["name"]
STEM = f"{NAME}-{PROJECT['version']}"
NO_TORCH = f"""{NAME} is built with your own PyTorch, and {sys.executable} has none.
Install torch first. If you have, install this package with --no-build-isolation."""


def prepare_metadata_for_build_wheel(metadata_directory: str, *_: object, **__: object) -> str:
    folder = Path(metadata_directory, f"{STEM}.dist-info")
    folder.mkdir()
    (folder / "METADATA").write_bytes(_metadata())
    return folder.name


def build_wheel(wheel_directory: str, *_: object, **__: object) -> str:
    if _python("-c", "import importlib.util as u; assert u.find_spec('torch')", quiet=True):
        sys.exit(NO_TORCH)
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    tag = f"{python}-{python}{sys.abiflags}-{platform}"
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        shutil.copytree(Path("src", NAME), root / NAME, copy_function=shutil.copyfile)
        if _python("-B", "-m", f"{NAME}.install", folder=root):
            sys.exit(f"{NAME} could not be built: the reason is above.")
        paths = sorted(each for each in (root / NAME).rglob("*") if each.is_file())
        files = {each.relative_to(root).as_posix(): each.read_bytes() for each in paths}
    files[f"{STEM}.dist-info/METADATA"] = _metadata()
    files[f"{STEM}.dist-info/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: backend.py\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    )
    record = f"{STEM}.dist-info/RECORD"
    lines = [f'"{name}",sha256={_hash(data)},{len(data)}\n' for name, data in files.items()]
    files[record] = "".join([*lines, f"{record},,\n"]).encode()
    with zipfile.ZipFile(Path(wheel_directory, f"{STEM}-{tag}.whl"), "w") as wheel:
        for name, data in files.items():
            wheel.writestr(name, data, zipfile.ZIP_DEFLATED)
    return f"{STEM}-{tag}.whl"


def build_sdist(sdist_directory: str, *_: object, **__: object) -> str:
    with (
        tarfile.open(Path(sdist_directory, f"{STEM}.tar.gz"), "w:gz") as archive,
        tempfile.NamedTemporaryFile() as metadata,
    ):
        Path(metadata.name).write_bytes(_metadata())
        archive.add(metadata.name, f"{STEM}/PKG-INFO")
        for name in Path("MANIFEST").read_text(encoding="utf-8").splitlines():
            archive.add(name, f"{STEM}/{name}")
    return f"{STEM}.tar.gz"


def _python(*arguments: str, folder: Path | None = None, quiet: bool = False) -> int:
    """Runs this Python as the user would. pip isolates it through these two variables."""
    variables = dict(os.environ)
    if "pip-build-env-" in variables.get("PYTHONPATH", ""):
        del variables["PYTHONPATH"]
        variables.pop("PYTHONNOUSERSITE", None)
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=quiet).returncode


def _metadata() -> bytes:
    lines = [
        "Metadata-Version: 2.2",
        f"Name: {NAME}",
        f"Version: {PROJECT['version']}",
        f"Summary: {PROJECT['description']}",
        f"Requires-Python: {PROJECT['requires-python']}",
        *(f"Requires-Dist: {each}" for each in PROJECT["dependencies"]),
        "Description-Content-Type: text/markdown",
    ]
    return "\n".join([*lines, "", ""]).encode() + Path("README.md").read_bytes()


def _hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
