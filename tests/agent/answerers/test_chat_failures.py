"""Retries, deadlines, cancelling, and what the user is told."""

import base64
import socket
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

from agent.answerers.endpoint import public_url
from agent.answerers.exchange import Cancelled, ContextOverflow, ServiceError
from tests.agent.answerers.asking import answerer, ask, request
from tests.scripted_server import Events, Failure, Hang, Raw, Say, ScriptedServer, chunk

KEY = "made-up-key-0123456789"


@pytest.mark.parametrize(
    "failure",
    [
        Failure(429, "Rate limit reached"),
        Failure(500, "Unexpected end of stream"),
        Raw("<html><title>Bad Gateway</title></html>", 502),
        Raw({"error": {"code": 502, "message": "Provider returned error"}}),
        Raw({"choices": []}),
        Raw(""),
        Events([chunk(content="half"), {"error": {"code": "server_error", "message": "Lost"}}]),
        Events([chunk(content="half"), chunk("error"), "data: [DONE]"]),
        Events([chunk(content="half")]),
        Events(['data: {"choices": [{"del']),
    ],
)
def test_a_passing_failure_is_asked_again_and_leaves_nothing_behind(failure):
    with ScriptedServer([failure, "whole"]) as server:
        assert ask(server).content == "whole"
    first, second = server.bodies
    assert first == second


def test_retries_are_capped_and_the_client_adds_none():
    with ScriptedServer([Failure(503)]) as server, pytest.raises(ServiceError, match="resume"):
        ask(server)
    assert len(server.bodies) == 3


@pytest.mark.parametrize(
    ("failure", "advice"),
    [
        (Failure(401), "Set OPENAI_API_KEY"),
        (Failure(402), "out of credit"),
        (Failure(403), "denied access"),
        (Failure(429, "You exceeded your quota", "insufficient_quota"), "out of credit"),
        (Raw({"error": {"code": 402, "message": "Pay"}}), "out of credit"),
        (Failure(404, "No such model", "model_not_found"), "Check --model"),
        (Failure(400, "temperature must be at most 2"), "at most 2"),
        (Failure(400, "Unsupported parameter: reasoning_effort"), "reasoning_effort"),
        (Raw("<!doctype html><title>Chat</title>"), "--base-url"),
    ],
)
def test_a_lasting_failure_is_not_asked_again(failure, advice):
    with ScriptedServer([failure]) as server, pytest.raises(ServiceError, match=advice) as caught:
        ask(server, temperature=3)
    assert not isinstance(caught.value, ContextOverflow)
    assert len(server.bodies) == 1


def test_a_wrong_path_is_reported_by_its_first_refusal():
    with (
        ScriptedServer([Failure(404, "first"), Failure(404, "second")]) as server,
        pytest.raises(ServiceError, match=r"first.*ends in /v1"),
    ):
        answerer().answer(request(server.url.removesuffix("/v1")))


def test_a_refusal_that_no_form_gets_past_comes_to_an_end():
    failure = Failure(400, "Unsupported: max_tokens, max_completion_tokens")
    with ScriptedServer([failure]) as server, pytest.raises(ServiceError):
        ask(server, max_reply_tokens=5)
    assert len(server.bodies) == 2


@pytest.mark.parametrize(
    "headers", [{"Retry-After": "120"}, {"retry-after-ms": "120000", "Retry-After": "1"}]
)
def test_retry_after_sets_the_wait_and_cancelling_ends_it(headers):
    told = []
    chat = answerer(on_wait=lambda _, text: (told.append(text), chat.cancel()))
    with (
        ScriptedServer([Failure(429, "Wait", headers=headers)]) as server,
        pytest.raises(Cancelled),
    ):
        chat.answer(request(server.url))
    assert told == ["HTTP 429: Wait; asking again in 120 s"]


def test_a_wait_beyond_the_deadline_is_not_begun():
    tomorrow = {"Retry-After": formatdate(time.time() + 86_400, usegmt=True)}
    with (
        ScriptedServer([Failure(429, headers=tomorrow)]) as server,
        pytest.raises(ServiceError, match=r"wait of 86\d\d\d s"),
    ):
        ask(server)


@pytest.mark.parametrize(
    "failure",
    [
        Failure(400, "Too many tokens", "context_length_exceeded"),
        Raw({"object": "error", "message": "This model's maximum context length is 8192"}, 400),
        Failure(400, "The input (9000 tokens) is longer than the model's context length (8192)."),
        Failure(400, "request (9000 tokens) exceeds the available context size (8192 tokens)"),
        Failure(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        Events(['error: {"code": 400, "message": "exceeds the available context size"}']),
        Raw({"error": {"message": "Provider error", "metadata": {"raw": "over context window"}}}),
    ],
)
def test_overflow_is_known_in_each_servers_words(failure):
    with ScriptedServer([failure]) as server, pytest.raises(ContextOverflow):
        ask(server)
    assert len(server.bodies) == 1


@pytest.mark.parametrize(
    ("tokens", "fingerprint", "cut"),
    [
        (2050, "fp_ollama", True),
        (4096, "fp_ollama", True),
        (4300, "fp_ollama", False),
        (2050, None, False),
    ],
)
def test_ollamas_silent_truncation_is_an_overflow(tokens, fingerprint, cut):
    usage = {"prompt_tokens": tokens, "completion_tokens": 5}
    with ScriptedServer([Say("a", usage=usage, fingerprint=fingerprint)]) as server:
        if cut:
            with pytest.raises(ContextOverflow, match="OLLAMA_CONTEXT_LENGTH"):
                ask(server, prompt="word " * 4000)
        else:
            assert ask(server, prompt="word " * 4000).content == "a"


def test_keep_alives_do_not_outlast_the_deadline():
    with ScriptedServer([Hang()]) as server, pytest.raises(ServiceError, match="no reply in"):
        answerer(deadline_s=0.2).answer(request(server.url))


def test_what_came_before_the_deadline_is_kept():
    with ScriptedServer(["warm", Hang([chunk(content="half")])]) as server:
        ask(server)
        reply = answerer(deadline_s=2).answer(request(server.url))
    assert (reply.content, reply.finish_reason) == ("half", "deadline")


def test_cancelling_drops_the_connection_and_stops_later_requests():
    chat = answerer()
    with ScriptedServer([Hang()]) as server, ThreadPoolExecutor() as pool:
        waiting = pool.submit(chat.answer, request(server.url))
        assert server.hanging.wait(60)
        chat.cancel()
        assert isinstance(waiting.exception(60), Cancelled)
        assert server.client_left.wait(60)
        with pytest.raises(Cancelled):
            chat.answer(request(server.url))
    assert len(server.bodies) == 1


def test_a_server_that_was_never_there_is_given_up_on_early():
    told = []
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}/v1"
        with pytest.raises(ServiceError, match=r"cannot be reached \(connection refused\)"):
            answerer(attempts=6, on_wait=lambda *each: told.append(each)).answer(request(url))
    assert len(told) == 1


def test_the_key_and_the_address_come_from_the_environment(monkeypatch):
    with ScriptedServer(["a"]) as server, ScriptedServer([Failure(500)]) as proxy:
        monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/chat/completions/")
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        answerer().answer(request())
    assert server.received[0].path == "/v1/chat/completions"
    assert server.received[0].headers["authorization"] == f"Bearer {KEY}"
    assert not proxy.received


def test_a_key_that_the_server_repeats_is_never_passed_on(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    told = []
    chat = answerer(on_wait=lambda _, text: told.append(text))
    script = [f"key {KEY}", Failure(500, KEY), Failure(401, f"Bad \x1b[2J{KEY} or sk-ab****wxyz")]
    with ScriptedServer(script) as server:
        told.append(chat.answer(request(server.url)).content)
        with pytest.raises(ServiceError, match="refused the key") as caught:
            chat.answer(request(server.url))
    shown = "".join([*told, *traceback.format_exception(caught.value)])
    assert not any(secret in shown for secret in (KEY, "wxyz", "\x1b"))


def test_credentials_in_an_address_are_sent_but_not_stored_or_shown():
    with ScriptedServer([Failure(401, "not hunter2 nor t0ken")]) as server:
        private = server.url.replace("//", "//me:hunter2@") + "?key=t0ken&api-version=1"
        assert public_url(private) == f"{server.url}?api-version=1"
        with pytest.raises(ServiceError, match=r"not \*\*\* nor \*\*\*") as caught:
            answerer(private_url=private).answer(request(public_url(private)))
    path, headers, _ = server.received[0]
    assert "key=t0ken" in path
    assert headers["authorization"] == f"Basic {base64.b64encode(b'me:hunter2').decode()}"
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("url", ["localhost:8000", "ftp://a/v1", "http://a:port/", "http://[", KEY])
def test_a_bad_address_is_found_without_the_network(url):
    with pytest.raises(ServiceError, match="not an HTTP URL") as caught:
        answerer().check(request(url).options)
    assert KEY not in str(caught.value)


def test_openai_itself_needs_a_key_and_an_empty_variable_is_unset(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "")
    monkeypatch.setenv("OPENAI_API_KEY", "")
    with pytest.raises(ServiceError, match="OPENAI_API_KEY is not set"):
        answerer().check(request().options)
