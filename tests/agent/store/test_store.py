import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from agent.errors import InputError
from agent.store.connection import VERSION
from agent.store.migrations import migrations
from agent.store.records import Review
from agent.store.store import Store
from sandbox.verdict import TrialResult
from tests.agent.scripted_agent import ROOT
from tests.agent.scripted_judges import verdict_of
from tests.agent.stories import story, tried

DOCS = (ROOT / "docs/database.md").read_text


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "é x" / "runs.db", create=True) as opened:
        yield opened


def test_a_run_comes_back_as_it_was_saved(store):
    endless = TrialResult(name="large", outcome="failed", max_error=float("inf"))
    odd = tried(
        2,
        "mismatch",
        1,
        code="'); DROP TABLE runs; --\0é",
        verdict=verdict_of("mismatch", trials=(endless,)),
    )
    told = story(tried(1, 2.0), odd, hint="123")
    told = told.holding(Review(run=told.run.id, number=1, round=None, advice="null"))
    store.save(*told.parts)
    store.save(*told.parts)
    assert list(store.transcripts()) == [told]
    assert store.query("SELECT min(json_valid(verdict)) AS valid FROM attempts") == [{"valid": 1}]
    assert store.spent(told.run.job) == told.spent == (240, 1.0)


def test_a_save_is_whole_or_not_at_all(store):
    told = story(tried(1, 2.0))
    with pytest.raises(sqlite3.IntegrityError):
        store.save(told.run, told.attempts[0].but(round=None))
    assert store.run_ids() == []


def test_a_run_is_found_by_prefix_by_problem_or_as_the_last(store):
    store.save(*(story().run.but(id=name) for name in ("abc1", "abd2", "abd3")))
    assert [store.find(name) for name in ("abc", "abd2", "p", "last")] == [
        "abc1",
        "abd2",
        "abd3",
        "abd3",
    ]
    for name, message in [("abd", "2 runs start"), ("%", "no run"), ("", "no run")]:
        with pytest.raises(InputError, match=message):
            store.find(name)


@pytest.mark.parametrize("sql", ["CREATE TABLE runs (id)", "PRAGMA application_id = 7"])
def test_a_database_that_is_not_ours_is_refused_untouched(tmp_path, sql):
    path = tmp_path / "other.db"
    with closing(sqlite3.connect(path)) as db:
        db.execute(sql)
    before = path.read_bytes()
    with pytest.raises(InputError, match="not a fuseloop database"):
        Store(path, create=True)
    assert path.read_bytes() == before


def test_a_newer_database_is_refused(store):
    with closing(sqlite3.connect(store.path)) as db:
        db.execute(f"PRAGMA user_version = {VERSION + 1}")
    with pytest.raises(InputError, match="newer fuseloop"):
        Store(store.path)


def test_the_version_counts_the_migrations(store):
    applied = store.query(
        "SELECT name FROM _sqlite_migrations WHERE migration_set = ?", [migrations.name]
    )
    assert len(applied) == VERSION


def test_processes_may_create_and_fill_one_database_at_once(tmp_path):
    script = (
        "import sys, pathlib; from agent.store.store import Store;"
        "from tests.agent.stories import story, tried;"
        "store = Store(pathlib.Path(sys.argv[1]), create=True);"
        "[store.save(*story(tried(1, 1.0)).parts) for _ in range(10)]"
    )
    path = tmp_path / "runs.db"
    writers = [subprocess.Popen([sys.executable, "-c", script, path], cwd=ROOT) for _ in range(3)]
    assert [writer.wait() for writer in writers] == [0] * 3
    with Store(path) as store:
        assert [row["attempts"] for row in store.summaries()] == [1] * 30


def test_two_stores_in_one_process_never_hold_one_run(store):
    assert store.lock("mine")
    for _ in range(2):
        with Store(store.path) as other:
            assert not other.lock("mine")
            assert other.lock("theirs")
    assert store.lock("mine")


def test_the_docs_hold_the_current_schema(store):
    tables = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%sqlite%'"
    documented = re.findall(r"^CREATE TABLE .*?^\)", DOCS(), re.DOTALL | re.MULTILINE)
    assert documented == [row["sql"] for row in store.query(tables)]


def test_the_queries_in_the_docs_find_rows(store):
    told = story(tried(1, "compile_error"), tried(2, 2.0, 1))
    store.save(*told.but(run=told.run.but(best=2)).parts)
    queries = re.findall(r"^SELECT .*?;", DOCS(), re.DOTALL | re.MULTILINE)
    assert queries
    assert all(store.query(sql) for sql in queries)
