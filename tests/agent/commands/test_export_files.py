"""The files that `agent export` writes, as the real `datasets` library reads them."""

import json
import sys
from pathlib import Path

import pytest

from agent.export import tables
from agent.export.hub import split_by_problem
from agent.export.selection import Ref
from sandbox.verdict import Finding
from tests.agent.scripted_judges import kernel
from tests.agent.stored_runs import finished, save, timed
from tests.agent.stories import tried

ODD_TEXT = '# \u00e9 \u2028 \x85 \x1b[2J "quoted" \\ \U0001f600\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    import datasets

    assert datasets.config.HF_HUB_OFFLINE
    return lambda *names, **more: datasets.load_dataset(*names, cache_dir=tmp_path / "hub", **more)


def runs(count=4):
    """The first has none of what the others have, so its row says little of the types."""
    full = timed(1, 2.0, code=ODD_TEXT + kernel(2.0))
    found = {"findings": (Finding(kind="spills", text="Some."),), "peak_memory_bytes": 5}
    full = full.but(verdict=full.verdict.model_copy(update=found))
    first = finished(tried(1, 2.0), tried(1, "mismatch"), name="a")
    return [first, *(finished(full, tried(1, "mismatch"), name=f"p{n}") for n in range(1, count))]


def contents(path):
    files = [path] if path.is_file() else [each for each in path.rglob("*") if each.is_file()]
    return {each.relative_to(path): each.read_bytes() for each in files}


@pytest.mark.parametrize("form", ["kernels", "sft", "dpo"])
def test_datasets_reads_the_same_rows_from_every_kind_of_file(agent, load, form):
    save(*runs())
    expected = list(map(json.loads, agent("export", "--format", form).stdout.splitlines()))
    assert len(expected) == 4
    for reader, name in (("json", "rows.jsonl"), ("parquet", "rows.parquet")):
        agent("export", "--format", form, "-o", name)
        assert load(reader, data_files=name)["train"].to_list() == expected
    for name, more in (("plain", []), ("packed", ["--parquet"])):
        agent("export", "--format", form, "-o", name, *more)
        splits = load(name)
        rows = splits["train"].to_list() + splits["test"].to_list()
        assert sorted(rows, key=lambda row: row["problem"]) == expected


def test_the_card_has_metadata_that_the_hub_reads_and_keeps_names_as_text(agent, load):
    from huggingface_hub import DatasetCard

    save(finished(timed(1, 2.0), name="7_C", suite="KernelBench/level2", card="<b>`|\n# x"))
    agent("export", "--format", "sft", "-o", "data set/")
    card = DatasetCard.load("data set/README.md")
    assert card.data.size_categories == ["n<1K"]
    assert card.data.configs[0]["data_files"] == [{"split": "train", "path": "data/train.jsonl"}]
    assert "| hardware | `<b>'/ # x` (1) |" in card.text
    assert "Scaling Intelligence" in card.text


def test_a_problem_keeps_its_side_at_any_size_and_as_the_data_grows():
    def held_out(count):
        known = {
            f"{n}{size}": {"problem": f"p{n}", "digest": (n, size)}
            for n in range(count)
            for size in "sl"
        }
        splits = split_by_problem([(Ref(name, 1),) for name in known], known, 0.2)
        train, test = ({known[ref.run]["problem"] for (ref,) in each} for each in splits.values())
        assert train.isdisjoint(test)
        return test

    assert held_out(50) < held_out(500)
    assert 70 < len(held_out(500)) < 130


@pytest.mark.parametrize("name", ["k.jsonl", "k.parquet", "folder"])
def test_the_same_runs_give_the_same_bytes_in_whatever_order_they_were_stored(agent, name):
    stored = runs()
    save(*stored, db="one.db")
    save(*reversed(stored), db="two.db")
    for each in ("one", "two"):
        agent("export", "--db", f"{each}.db", "-o", f"{each}/{name}")
    assert contents(Path("one", name)) == contents(Path("two", name)) != {}


@pytest.mark.parametrize("name", ["k.jsonl", "k.parquet", "folder"])
def test_a_failure_midway_leaves_the_earlier_export_as_it_was(agent, monkeypatch, name):
    save(*runs(2))
    agent("export", "-o", f"out/{name}")
    before = contents(Path("out"))
    save(*runs(4))
    real = sys.modules["agent.commands.export"].kernel_row

    def fills_the_disk(kernel):
        if kernel.run.problem.name == "p3":
            raise OSError("No space left on device")
        return real(kernel)

    monkeypatch.setattr(tables, "ROWS_A_GROUP", 1)
    monkeypatch.setattr("agent.commands.export.kernel_row", fills_the_disk)
    agent("export", "-o", f"out/{name}", status=3)
    agent("export", "-o", f"out/new{name}", status=3)
    assert contents(Path("out")) == before
    assert [path.name for path in Path("out").iterdir()] == [name]


def test_a_second_export_replaces_its_own_files_and_no_others(agent):
    save(*runs())
    agent("export", "-o", "set")
    Path("set/LICENSE").write_text("Mine.")
    agent("export", "-o", "set", "--parquet", "--test-share", 0)
    assert set(map(str, contents(Path("set")))) == {"LICENSE", "README.md", "data/train.parquet"}

    Path("README.md").write_text("Mine.")
    assert "not from an earlier export" in agent("export", "-o", ".", status=2).stderr
    assert Path("README.md").read_text() == "Mine."


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("-o k.csv", "end a file in .jsonl"),
        ("-o runs/runs.db", "is the database"),
        ("-o p.py/", "Name a folder"),
        ("-o p.py/k.jsonl", "Name another path"),
        ("--parquet", "needs -o"),
        ("--format kernelbench", "writes a folder"),
        ("--format transcript -o t.parquet", "end a file in"),
        ("--format transcript --verify", "--verify is for"),
        ("--format dpo --top 2", "--top is for"),
        ("--run nothing", "no run 'nothing'"),
        ("--db none.db", "no database"),
    ],
)
def test_bad_usage_gets_one_message(agent, arguments, advice):
    save(*runs(1))
    [message] = agent("export", *arguments.split(), status=2).stderr.splitlines()
    assert advice in message


def test_parquet_without_its_extra_says_what_to_install(agent, monkeypatch):
    save(*runs(1))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install pyarrow" in agent("export", "-o", "k.parquet", status=2).stderr
