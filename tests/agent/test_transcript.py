import pytest

from agent.errors import InputError
from agent.store.records import Review
from agent.transcript import read_transcripts, transcript_lines
from tests.agent.stories import story, tried


def test_runs_survive_a_file_but_for_their_servers_and_folders(tmp_path):
    told = story(tried(1, "mismatch", code="a\u2028b"), tried(2, 1.0, 1))
    told = told.holding(Review(run=told.run.id, number=1, round=1, advice="Tile."))
    told = told.holding(told.run.but(batch=("/home/someone/batch",)))
    text = "".join(transcript_lines(told))
    (tmp_path / "t.jsonl").write_text(f"\ufeff{text}\n{text}", newline="\r\n")
    first, second = read_transcripts(tmp_path / "t.jsonl")
    assert (first.attempts, first.reviews) == (told.attempts, told.reviews)
    assert first == second
    assert "someone" not in text
    assert "127.0.0.1" not in text


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "it is empty"),
        (lambda text: text[:-20], "line 3 is not JSON"),
        (lambda text: text.partition("\n")[2], "line 1 is not part of a run"),
        (lambda text: text.replace('"version":1', '"version":2'), "newer fuseloop"),
        (lambda text: text.replace('"round":2', '"round":"two"'), "attempts.1.round"),
        (lambda text: text.replace('"parent":1', '"parent":2'), "attempt 2 is out of order"),
        (lambda text: text.replace('"id":"', '"id":"../'), "run.id"),
    ],
)
def test_a_damaged_file_is_refused_with_the_place(tmp_path, damage, message):
    text = "".join(transcript_lines(story(tried(1, "mismatch"), tried(2, 1.0, 1))))
    (tmp_path / "t.jsonl").write_text(damage(text))
    with pytest.raises(InputError, match=message):
        list(read_transcripts(tmp_path / "t.jsonl"))
