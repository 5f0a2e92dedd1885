"""nvcc's own commands, arranged so that those that can run at once do.

host_front:    preprocess, cudafe++ --+
                                      +--> host_back:    g++
device_front:  preprocess, cicc ------+
                                      +--> device_back:  ptxas, fatbinary
"""

import hashlib
import re
import shlex

from sandbox.build.fast.declined import Declined
from sandbox.build.fast.flags import SPARE_LOOKUPS, THIN
from sandbox.build.fast.steps import Step
from sandbox.build.units import CUDA
from sandbox.build.workshop import Workshop

OBJECTS = ("cuda.o", str(THIN / "fatbin.s"))
LAST_STEPS = ("host_back", "device_back")

_AFTER = {
    "device_front": (),
    "host_front": (),
    "device_back": ("device_front",),
    "host_back": ("host_front", "device_front"),
}
_KINDS = {
    "host_front": r"^\S*cudafe\+\+ | -E .*cpp4\.ii",
    "device_front": r"^\S*cicc\"? | -E .*cpp1\.ii",
    "device_back": r"^(ptxas|fatbinary) ",
    "host_back": r" -c .*cudafe1\.cpp",
}

_NAME = re.compile(r"TORCH_EXTENSION_NAME=\w+")
_MAX_PLANS = 256
_plans: dict[str, str] = {}


def nvcc_steps(nvcc: list[str], source: str, shop: Workshop) -> list[Step]:
    settings = []
    commands: dict[str, list[str]] = {name: [] for name in _AFTER}
    for line in re.findall(r"^#\$ (.*)", _plan(nvcc, shop), re.MULTILINE):
        if setting := re.fullmatch(r"(\w+)=(.*)", line):
            settings.append(f"export {setting[1]}={shlex.quote(setting[2].strip())}")
        elif not line.startswith("rm "):
            commands[_kind(line)].append(_independent(line))
    if not all(commands.values()):
        raise Declined("nvcc works in an unknown way")
    # Both front ends put this in the names of static things. Usually one waits to be told it.
    digest = hashlib.sha256(source.encode(errors="replace")).hexdigest()
    shop.write("cuda.module_id", f"_{digest[:8]}_7_cuda_cu_{digest[8:16]}")
    shop.write("cuda.fatbin.c", (THIN / "fatbin.c").read_text())
    return [Step(name, "\n".join(settings + commands[name]), _AFTER[name]) for name in _AFTER]


def _plan(nvcc: list[str], shop: Workshop) -> str:
    """What nvcc would run. Most answers share their flags, so it is asked once for each set."""
    flags = shlex.join(nvcc)
    name, key = _NAME.findall(flags)[0], _NAME.sub("", flags)
    if (plan := _plans.get(key)) is None:
        own = (f"-Xcompiler={SPARE_LOOKUPS}", "--resource-usage", "--keep", "--dryrun")
        done = shop.run(*nvcc, *own, "-c", CUDA, "-o", "cuda.o")
        if done.code != 0:
            raise Declined("nvcc does not take these flags")
        if len(_plans) >= _MAX_PLANS:
            _plans.clear()
        plan = _plans[key] = done.output.replace(f'"{shop.folder}/', '"$PWD/')
    return _NAME.sub(name, plan)


def _kind(line: str) -> str:
    for name, pattern in _KINDS.items():
        if re.search(pattern, line):
            return name
    raise Declined("nvcc works in an unknown way")


def _independent(line: str) -> str:
    """Keeps a command from writing the two files that are written ahead of it."""
    return re.sub(r" --gen_module_id_file| --embedded-fatbin=\S+", "", line)
