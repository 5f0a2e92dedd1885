"""That a candidate, and not only any child, is confined. tests/sandbox/confine has each claim."""

from sandbox.local import LocalJudges
from tests.sandbox.judge.bodies import QUICK, candidate, problem

DOUBLE = problem("return x * 2")


def test_a_candidate_sees_no_key_and_only_the_files_that_it_was_allowed(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-secret")
    allowed, private = tmp_path / "allowed.txt", tmp_path / "private.txt"
    for path in (allowed, private):
        path.write_text(f"text of {path.name}")

    def verdict_of(top):
        return judges.judge(DOUBLE, QUICK, candidate("return x * 2", top=top))

    with LocalJudges(allow_read=[str(allowed)]) as judges:
        seen = verdict_of(f"import os; print(os.environ, open({str(allowed)!r}).read())")
        assert "text of allowed.txt" in seen.output and "sk-test-secret" not in seen.output
        assert seen.isolation in ("namespaces", "landlock")
        assert verdict_of(f"open({str(private)!r})").status == "runtime_error"
        assert verdict_of(f"open({str(allowed)!r}, 'w')").status == "runtime_error"
    assert allowed.read_text() == "text of allowed.txt"
