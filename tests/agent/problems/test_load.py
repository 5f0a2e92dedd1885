import codecs
import runpy
import shutil

import pytest

from agent import resources
from agent.problems.load import bundled_names, load_each, load_problem, load_problems, read_source
from agent.problems.source import MAX_FILE_BYTES
from sandbox.errors import ProblemError

CONTRACT = "class Model: pass\ndef get_inputs(): return []\ndef get_init_inputs(): return []\n"
PROBLEM = f"# Größe\nsize = 4\n{CONTRACT}"


@pytest.fixture
def save(tmp_path):
    def save(name, content=PROBLEM):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return save


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_how_a_file_was_saved_does_not_change_it(save, encoding, newline):
    path = save("mes modèles/déjà vu.py", PROBLEM.replace("\n", newline).encode(encoding))
    problem = load_problem(path)
    assert (problem.name, problem.source) == ("déjà vu", PROBLEM)


@pytest.mark.parametrize(
    "head", ["# coding: latin-1\n", "#!/bin/python\r\n# -*- coding: cp1252 -*-\n"]
)
def test_a_file_with_a_coding_line_means_the_same_when_written_as_utf8(save, head):
    source = read_source(save("old.py", f"{head}word = 'é'\n".encode("latin-1")))
    assert runpy.run_path(save("new.py", source))["word"] == "é"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "is empty"),
        (codecs.BOM_UTF8, "is empty"),
        (b"\x7fELF\x02\0\0\xff", "binary"),
        (PROBLEM + "\0", "binary"),
        (b"x = 1\n# \xe9\n", "line 2: not utf-8"),
        ("# coding: klingon\n", "unknown encoding"),
        ("# coding: hex\n", "unknown encoding"),
        (PROBLEM + "def broken(:\n", "line 6: not valid Python"),
        pytest.param("x = " + "-" * 100_000 + "1", "not valid Python", id="deep"),
        pytest.param(PROBLEM + "#" * MAX_FILE_BYTES, "too large", id="large"),
        (PROBLEM.replace("get_init_inputs", "other"), "does not define get_init_inputs"),
        ("x = 1", "does not define Model or get_inputs or get_init_inputs"),
        (PROBLEM.replace("Model", "ModelNew"), "is a candidate"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(save, content, message):
    with pytest.raises(ProblemError, match=rf"bad\.py.*{message}"):
        load_problem(save("bad.py", content))


def test_a_candidate_is_read_whatever_is_in_it(save, tmp_path):
    assert read_source(save("empty.py", "")) == ""
    assert read_source(save("broken.py", "def (\r\n")) == "def (\n"
    with pytest.raises(ProblemError, match="is a folder"):
        read_source(tmp_path)


def test_a_problem_is_never_run(save, tmp_path):
    touch = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    save("helper.py", touch)
    load_problem(save("p.py", f"import helper\n{touch}{PROBLEM}"), {"size": "1"})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "source",
    [
        "from nets import Net as Model, get_inputs\nget_init_inputs = list\n",
        "from nets import *\n",
        f"try:\n    class Model: pass\nfinally:\n    pass\n{CONTRACT.partition('pass')[2]}",
    ],
)
def test_the_three_names_may_be_defined_in_any_way(save, source):
    assert load_problem(save("p.py", source)).source == source


def test_a_folder_gives_its_problems_in_natural_order_and_each_once(save, tmp_path):
    save("base.py", "class Model: pass\n")
    save("10_b.py", f"import base\n{PROBLEM}")
    for name in ("2_c.py", "._2_c.py", "notes.txt", "old/3_d.py"):
        save(name)
    save("setup.py", "print()")
    save("answer.py", PROBLEM.replace("Model", "ModelNew"))
    problems = load_problems([str(tmp_path), save("1_a.py")])
    assert [problem.name for problem in problems] == ["1_a", "2_c", "10_b"]
    with pytest.raises(ProblemError, match="holds 3 problems"):
        load_problem(str(tmp_path))


def test_kernelbench_is_known_by_its_layout(save, tmp_path):
    for name in ("level2/7_Conv.py", "level1/100_Loss.py", "mine/7_Conv.py"):
        save(name)
    suites = [(problem.suite, problem.suite_id) for problem in load_problems([str(tmp_path)])]
    assert suites == [("KernelBench/level1", "100"), ("KernelBench/level2", "7"), (None, None)]


def test_one_bad_problem_does_not_stop_the_rest(save, tmp_path):
    save("set/1.py", "def (")
    save("set/2.py")
    (tmp_path / "hollow").mkdir()
    names = [str(tmp_path / name) for name in ("set", "gone.py", "hollow", "x" * 300)]
    broken, good, gone, hollow, too_long = load_each(names, {"size": "9"})
    assert "size = 9" in good.source
    assert "not valid Python" in str(broken)
    assert "does not exist" in str(gone)
    assert "holds no problem" in str(hollow)
    assert isinstance(too_long, ProblemError)


def test_bundled_problems_load_by_name_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    problems = load_problems(bundled_names())
    assert [(p.suite, p.suite_id) for p in problems] == [("fuseloop", n) for n in bundled_names()]
    assert load_problem(f"problems/{problems[0].name}.py") == problems[0]
    with pytest.raises(ProblemError, match="Did you mean convt3d_maxpools_sum"):
        load_problem("convt3d_maxpool_sum")


def test_an_installed_package_finds_its_data_inside_itself(tmp_path):
    (tmp_path / "agent/data/recorded").mkdir(parents=True)
    installed = runpy.run_path(shutil.copy(resources.__file__, tmp_path / "agent"))
    assert installed["bundled"]("recorded") == tmp_path / "agent/data/recorded"


def test_companions_are_what_it_imports_from_beside_it_at_any_depth(save):
    wanted = {
        "blocks.py": "import shapes, p\n",
        "late.py": "",
        "loose/part.py": "",
        "nets/__init__.py": "from . import conv\n",
        "nets/conv.py": "from .deep.act import f\n",
        "nets/deep/act.py": "from ..init import g\nfrom .... import beyond\n",
        "nets/init.py": "",
        "shapes.py": "import blocks\n",
    }
    for name, source in {**wanted, "demo.py": "(", "nets/unused.py": "", "nets.py": ""}.items():
        save(name, source)
    imports = "import torch, blocks, nets\nfrom loose import part\ndef f():\n    import late\n"
    demo = "if __name__ == '__main__':\n    import demo\n"
    assert load_problem(save("p.py", imports + PROBLEM + demo)).companions == wanted


def test_a_broken_companion_is_named(save):
    save("helper.py", "x = 1\ndef (")
    with pytest.raises(ProblemError, match=r"helper\.py, line 2"):
        load_problem(save("p.py", f"import helper\n{PROBLEM}"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("n = 4  # é", "n = 8  # é"),
        ("s = 'é'; n: int = 2 * 2", "s = 'é'; n: int = 8"),
        ("d, n, w = 32, 32, 32", "d, n, w = 32, 8, 32"),
        ("a, (b, n) = 1, (2, (3, 3))", "a, (b, n) = 1, (2, 8)"),
        ("n = w = 128\narea = n * w", "w = 128; n = 8\narea = n * w"),
        ("n, w = shape", "(n, w) = shape; n = 8"),
        ("n, w = shape = 1, 2", "(n, w) = shape = (1, 2); n = 8"),
        ("n, *w = 1, 2", "(n, *w) = (1, 2); n = 8"),
        ("n = (\n  1,\n)\nn *= 2", "n = 8\nn = 8"),
        ("if big:\n  n = 1\nelse: n = 2", "if big:\n  n = 8\nelse: n = 8"),
        ("n = 1\ndef f(n=1):\n  n = 1", "n = 8\ndef f(n=1):\n  n = 1"),
    ],
)
def test_an_override_is_written_into_the_source(save, before, after):
    source = load_problem(save("p.py", f"{before}\n{CONTRACT}"), {"n": "8"}).source
    assert source == f"{after}\n{CONTRACT}"


def test_several_overrides_may_share_a_line(save):
    path = save("p.py", f"a, b = 1, 2\nc = d = 3\n{CONTRACT}")
    source = load_problem(path, {"a": " 3,3", "b": "'same'", "c": "-.5 # x", "d": "None"}).source
    values = runpy.run_path(save("set.py", source))
    assert [values[name] for name in "abcd"] == [(3, 3), "same", -0.5, None]


@pytest.mark.parametrize(
    "value", ["", "same", "2**3", "print(1)", "1; x = 2", "1\nx = 2", "{[]: 1}"]
)
def test_an_override_must_be_a_literal(save, value):
    with pytest.raises(ProblemError, match="must be a Python literal"):
        load_each([save("p.py")], {"size": value})


def test_an_override_must_name_a_constant_of_some_problem(save):
    first, second = save("a.py"), save("b.py", f"depth = 2\n{CONTRACT}")
    sources = [problem.source for problem in load_problems([first, second], {"depth": "5"})]
    assert sources == [PROBLEM, f"depth = 5\n{CONTRACT}"]
    with pytest.raises(ProblemError, match=r"--set width.*Known: size, depth"):
        load_problems([first, second], {"width": "5"})
