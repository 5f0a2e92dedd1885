"""Writes a package's folder. The problem and the kernel are text here: the install runs them."""

import keyword
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import jinja2

from agent.errors import InputError
from agent.export.folders import filling
from agent.export.hub import as_code
from agent.export.kernels import verdict_of
from agent.export.package.imports import outside_needs, redirected
from agent.export.package.record import package_record
from agent.export.selection import Kernel, Pick, Selection, hardware_of
from agent.text import figure, one_line

HERE = Path(__file__).parent
MANIFEST = "MANIFEST"
TAKEN = {"torch", "triton", "numpy", "aten", "prim", "prims", "backend", *sys.stdlib_module_names}
MOST_LISTED = 10


def check_folder(folder: Path) -> list[Path]:
    """Gives the files of an earlier export. A folder with anything else is the user's own."""
    manifest = folder / MANIFEST
    if manifest.is_file() and any(folder.glob("src/*/record.json")):
        names = manifest.read_text(encoding="utf-8", errors="replace").splitlines()
        return [folder / name for name in names if _is_inside(name) and (folder / name).is_file()]
    if folder.is_dir() and any(not each.name.startswith(".") for each in folder.iterdir()):
        raise InputError(
            f"{folder} is neither empty nor an earlier package. Give -o another folder."
        )
    return []


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z]\w{0,79}(?<!_)", name, re.ASCII) or keyword.iskeyword(name):
        raise InputError(f"--name {name}: give a name that Python can import, such as fast_block.")
    if name in TAKEN:
        raise InputError(f"--name {name} is taken by Python or PyTorch. Choose another.")


def default_name(kernel: Kernel) -> str:
    words = re.findall(r"[a-z0-9]+", kernel.run.problem.name.lower()[:60])
    return "_".join(["fused", *(words or ["model"])])


def only_kernel(picks: Sequence[Pick], selection: Selection) -> Kernel:
    kernels = [selection.load(pick[0]) for pick in picks[:MOST_LISTED]]
    if len(picks) > 1:
        lines = (
            f"\n  {run.id}  {one_line(run.problem.name)}, {one_line(hardware_of(attempt))}, "
            f"{run.settings.precision}, {run.settings.mode}{', backward' * run.settings.backward}"
            for run, attempt in kernels
        )
        raise InputError(
            f"A package holds one kernel, and {len(picks)} qualify. "
            f"Choose by --run, or by --hardware:{''.join(lines)}"
        )
    return kernels[0]


def write_package(folder: Path, kernel: Kernel, name: str, *, with_data: bool) -> None:
    _check_shippable(kernel)
    capture = kernel.run.problem.capture
    if with_data and capture is None:
        raise InputError(f"--with-data: {kernel.run.problem.name} has no captured data.")
    data = {f"src/{name}/data.pt": capture.find()} if capture and with_data else {}
    files = _files(kernel, name, with_data)
    files[MANIFEST] = "".join(f"{each}\n" for each in sorted([*files, *data, MANIFEST]))
    with filling(folder, check_folder(folder)) as partial:
        for path, text in files.items():
            (partial / path).parent.mkdir(parents=True, exist_ok=True)
            (partial / path).write_text(text, encoding="utf-8")
        for path, source in data.items():
            shutil.copyfile(source, partial / path)


def _check_shippable(kernel: Kernel) -> None:
    run, attempt = kernel
    kinds = {finding.kind for finding in verdict_of(attempt).findings}
    if run.settings.protocol == "kernelbench":
        why = "was checked with its initial weights only. Judge it without --protocol kernelbench"
    elif "running_statistics" in kinds:
        why = (
            "was verified in train mode, and does not update running statistics. "
            "Solve again: with --mode eval for inference, or with --backward for training"
        )
    elif "weights_modified" in kinds and run.settings.backward:
        why = "overwrites the weights that it is meant to train. Solve again"
    elif not all(map(_is_inside, run.problem.companions)):
        why = "comes with files outside its problem's folder"
    else:
        return
    raise InputError(f"Nothing was written: the kernel of run {run.id} {why}.")


def _files(kernel: Kernel, name: str, with_data: bool) -> dict[str, str]:
    problem, record = kernel.run.problem, package_record(kernel)
    sources = {"kernel.py": kernel.attempt.code or ""}
    for size in record.sizes:
        sources[f"{size.module.replace('.', '/')}.py"] = problem.sizes.get(
            size.size, problem.source
        )
    sources |= {f"companions/{path}": text for path, text in problem.companions.items()}
    companions = {PurePosixPath(path).parts[0].removesuffix(".py") for path in problem.companions}
    needs = outside_needs(sources.values(), companions)
    if name in needs:
        raise InputError(f"The problem imports {name}. Give the package another --name.")
    modules = {path: redirected(text, name, companions) for path, text in sources.items()}
    modules |= {each.name: each.read_text(encoding="utf-8") for each in HERE.glob("runtime/*.py")}
    modules["record.json"] = record.model_dump_json(indent=2) + "\n"
    files = {f"src/{name}/{path}": text for path, text in modules.items()}
    files["backend.py"] = (HERE / "backend.py").read_text(encoding="utf-8")
    for path in ("README.md", "pyproject.toml"):
        files[path] = _template(path).render(name=name, record=record, needs=needs, data=with_data)
    return files


def _is_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return name.isprintable() and not (path.is_absolute() or ".." in path.parts or not path.parts)


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"code": as_code, "figure": figure}
    return environment.get_template(f"{name}.j2")
