import json
from pathlib import Path

import pytest

from agent.answerers.batch import BatchAnswerer, read_results
from agent.answerers.exchange import ServiceError, Usage
from sandbox.errors import MachineError
from tests.agent.answerers.asking import request
from tests.scripted_server import Failure, Say, batch_result

MILLION_EACH = {"prompt_tokens": 1_000_000, "completion_tokens": 1_000_000}


def written(path, *requests):
    answerer = BatchAnswerer()
    assert [answerer.answer(each) for each in requests] == [None] * len(requests)
    answerer.write(path)
    return [json.loads(line) for line in path.read_text().splitlines()]


def results(folder, lines, requests, encoding="utf-8", newline="\n"):
    path = folder / "results.jsonl"
    text = "\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
    path.write_text(text, encoding, newline=newline)
    return read_results(path, requests)


def usage_of(folder, usage, **options):
    lines = [batch_result("r1", Say("a", usage=usage))]
    return results(folder, lines, [request(**options)]).replies["r1"].usage


def test_each_request_is_one_line_in_the_batch_format(tmp_path):
    first = request(id="a", temperature=0.5, max_reply_tokens=9, extra_body={"seed": 1})
    lines = written(tmp_path / "new" / "requests.jsonl", request(id="b"), first, first)
    assert [line["custom_id"] for line in lines] == ["a", "b"]
    assert lines[0] == {
        "custom_id": "a",
        "method": "POST",
        "url": "/v1/chat/completions",
        "body": {
            "model": "some-model",
            "messages": [message.model_dump() for message in first.messages],
            "temperature": 0.5,
            "max_tokens": 9,
            "seed": 1,
        },
    }


def test_openai_reasoning_models_get_a_form_that_they_take(tmp_path):
    options = {"temperature": 0.5, "max_reply_tokens": 9}
    requests = [request(id=name, model=name, **options) for name in ("gpt-5", "gpt-5-pro")]
    chat, responses = written(tmp_path / "requests.jsonl", *requests)
    assert set(chat["body"]) == {"model", "messages", "max_completion_tokens"}
    assert (responses["url"], responses["body"]["max_output_tokens"]) == ("/v1/responses", 9)


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "requests.jsonl"
    path.write_text("earlier")
    monkeypatch.setattr(Path, "replace", full_disk)
    with pytest.raises(MachineError, match="No space left"):
        written(path, request())
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_results_are_read_in_any_order_as_windows_saves_them(tmp_path, encoding):
    lines = [batch_result("b", Say("é", reasoning="Hm.")), "", batch_result("a", "one")]
    read = results(tmp_path, lines, [request(id="a"), request(id="b")], encoding, "\r\n")
    assert {name: reply.content for name, reply in read.replies.items()} == {"a": "one", "b": "é"}
    assert read.replies["b"].reasoning == "Hm."
    assert read.notes == ()


def test_bad_lines_are_reported_and_cost_no_good_one(tmp_path):
    lines = [
        '{"custom_id": "missing", "respo',
        "[1]",
        batch_result("good", Failure(500)),
        batch_result("good", "first"),
        batch_result("good", "second"),
        batch_result("stranger\x1b[2J", "x"),
        batch_result("long", Failure(400, "Too long", "context_length_exceeded")),
        {"custom_id": "late", "response": None, "error": {"message": "The batch expired."}},
        {"custom_id": "hollow", "response": {"status_code": 200, "body": {"choices": 3}}},
    ]
    requests = [request(id=name) for name in ("good", "long", "late", "hollow", "missing")]
    read = results(tmp_path, lines, requests)
    assert [reply.content for reply in read.replies.values()] == ["first"]
    assert list(read.failed) == ["long", "late", "hollow"]
    assert read.failed["late"] == "The batch expired"
    assert (read.overflowed, read.missing) == (("long",), ("missing",))
    assert len(read.unknown) == 1
    assert len(read.notes) == 5
    assert "line 1 is not JSON; line 2 has no custom_id" in read.notes[0]
    assert all(note.isprintable() for note in read.notes)


def test_the_requests_file_is_not_mistaken_for_results(tmp_path):
    written(tmp_path / "requests.jsonl", request())
    read = read_results(tmp_path / "requests.jsonl", [request()])
    assert "is a request, not a result" in read.notes[0]
    assert read.missing == ("r1",)


def test_a_missing_results_file_is_a_clear_error(tmp_path):
    with pytest.raises(ServiceError, match="Check the path"):
        read_results(tmp_path / "none.jsonl", [])


@pytest.mark.parametrize(
    "usage", [None, {}, {"prompt_tokens": 0, "completion_tokens": 0}, {"prompt_tokens": "9"}, [1]]
)
def test_counts_are_never_invented(tmp_path, usage):
    assert usage_of(tmp_path, usage, model="gpt-5") == Usage()


@pytest.mark.parametrize(
    ("usage", "options", "cost"),
    [
        ({}, {"model": "gpt-5"}, (1.25 + 10) / 2),
        ({}, {"model": "gpt-5-2025-08-07"}, (1.25 + 10) / 2),
        ({}, {"model": "gpt-5-unheard-of"}, None),
        ({}, {"model": "gpt-5", "input_price": 0, "output_price": 3}, 3),
        ({}, {"model": "gpt-5", "input_price": 1}, 1 + 10 / 2),
        ({}, {"input_price": 1}, None),
        ({"prompt_tokens_details": {"cached_tokens": 10**6}}, {"model": "gpt-5"}, 10.125 / 2),
        ({"total_tokens": 3_000_000}, {"input_price": 0, "output_price": 3}, 6),
        ({"cost": 0.5}, {"input_price": 1, "output_price": 3}, 0.5),
        ({"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, {}, 2.5),
    ],
)
def test_cost_is_the_servers_else_the_users_else_half_the_list(tmp_path, usage, options, cost):
    assert usage_of(tmp_path, MILLION_EACH | usage, **options).cost_usd == cost
