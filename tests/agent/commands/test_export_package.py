"""What `agent export --format package` writes, and what it refuses."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

from agent.export.package.imports import redirected
from sandbox.problem import Capture
from tests.agent.packages.kernels import PACKING, stored
from tests.agent.stored_runs import save

EXPORT = ("export", "--format", "package", "-o", "out")


def contents(folder="out"):
    files = (each for each in Path(folder).rglob("*") if each.is_file())
    return {each.relative_to(folder).as_posix(): each.read_bytes() for each in files}


def with_problem(run, **changes):
    return run.but(run=run.run.but(problem=run.run.problem.model_copy(update=changes)))


def test_it_runs_nothing_and_gives_the_same_bytes(agent):
    save(stored(f"raise SystemExit\n{PACKING}", batches={2: False, 4: True}))
    assert "the package fused_block" in agent(*EXPORT).stderr
    agent(*EXPORT[:-1], "again.v2")
    files = contents()
    assert files == contents("again.v2")
    assert files["MANIFEST"].decode().split() == sorted(files)
    assert b"| `batch=4` |  | 4 | no kernel |" in files["README.md"]
    for name in (each for each in files if each.endswith(".py")):
        imports = (n for n in ast.walk(ast.parse(files[name])) if isinstance(n, ast.ImportFrom))
        assert not any((n.module or "").startswith(("agent", "sandbox")) for n in imports)


def test_a_second_export_replaces_only_the_firsts_files(agent):
    save(stored())
    agent(*EXPORT)
    Path("out/notes.txt").write_text("Mine.")
    agent(*EXPORT, "--name", "quick")
    assert "notes.txt" in contents()
    assert not any("fused_block" in name for name in contents())
    assert "neither empty" in agent(*EXPORT[:-1], ".", status=2).stderr


def test_a_name_stays_text(agent):
    save(with_problem(stored(), name='x"\n# `{{ 1 }}` | é'))
    assert "fused_x_1," in agent(*EXPORT).stderr
    assert b"""`x" # '{{ 1 }}' / """ in contents()["README.md"]


def test_captured_data_goes_in_only_on_request_and_its_path_never(agent):
    data = Path("private-folder/block.pt")
    data.parent.mkdir()
    data.write_text("secret weights")
    save(with_problem(stored(), capture=Capture.of(data)))
    for form in ("kernels", "sft", "transcript", "package"):
        agent("export", "--format", form, "-o", f"all/{form}/")
    everything = b"".join(contents("all").values())
    assert b"secret" not in everything and b"private-folder" not in everything
    agent(*EXPORT, "--with-data")
    assert contents()["src/fused_block/data.pt"] == b"secret weights"
    agent(*EXPORT)
    assert "src/fused_block/data.pt" not in contents()
    data.unlink()
    assert "no longer at" in agent(*EXPORT, "--with-data", status=2).stderr


@pytest.mark.parametrize(
    ("options", "flags", "message"),
    [
        ({"findings": ["running_statistics"]}, [], "does not update running statistics"),
        ({"protocol": "kernelbench"}, ["--protocol", "kernelbench"], "initial weights only"),
        ({"companions": {"../../../x.py": ""}}, [], "outside its problem's folder"),
        ({}, ["--with-data"], "no captured data"),
        ({}, ["--name", "my-block"], "Python can import"),
        ({}, ["--name", "json"], "is taken"),
        ({}, ["--top", "2"], "--top is for"),
    ],
)
def test_it_says_why_it_cannot(agent, options, flags, message):
    save(stored(**options))
    assert message in agent(*EXPORT, *flags, status=2).stderr
    assert not Path("out").exists()


def test_forward_and_backward_runs_each_have_their_best(agent):
    forward = save(stored(batches={2: False}), stored(backward=True, batches={2: False})).run
    rows = [json.loads(line) for line in agent("export").stdout.splitlines()]
    assert sorted(row["backward"] for row in rows) == [False, True]
    assert [each["size"] for each in rows[0]["sizes"]] == ["batch=2"]
    assert forward.id in agent(*EXPORT, status=2).stderr
    agent(*EXPORT, "--run", forward.id)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("import os, lib", "import os; import p.companions.lib as lib"),
        ("from lib.a import (b as c,\n d)", "from p.companions.lib.a import b as c, d"),
        ("from . import lib  # é", "from . import lib  # é"),
        (
            "from torch.utils.cpp_extension import load_inline as li, CUDA_HOME",
            "from p.libraries import load_inline as li; "
            "from torch.utils.cpp_extension import CUDA_HOME",
        ),
        ("é = c.load_inline(1)", 'é = __import__("p.libraries").libraries.load_inline(1)'),
    ],
)
def test_imports_point_into_the_package(line, expected):
    assert redirected(line, "p", {"lib"}) == expected


def test_with_no_torch_the_build_says_what_to_do(agent):
    save(stored())
    agent(*EXPORT)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    command = [Path("bare/bin/python").absolute(), "-c", "import backend; backend.build_wheel('.')"]
    done = subprocess.run(command, cwd="out", capture_output=True, text=True)
    assert "Install torch first" in done.stderr
