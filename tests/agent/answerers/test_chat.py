"""What is sent to a server, and what is made of its replies."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent.answerers import completion
from agent.answerers.exchange import Usage
from tests.agent.answerers.asking import answerer, ask, request
from tests.scripted_server import Events, Failure, Hang, Raw, Say, ScriptedServer, chunk

DONE = "data: [DONE]"
RESPONSES_ONLY = Failure(404, "This model is only supported in v1/responses.")


def response(status="completed", **more):
    output = [
        {"type": "reasoning", "summary": [{"text": "Hm."}]},
        {"type": "message", "content": [{"type": "output_text", "text": "Here."}]},
    ]
    usage = {
        "input_tokens": 9,
        "output_tokens": 7,
        "output_tokens_details": {"reasoning_tokens": 5},
    }
    return {"status": status, "output": output, "usage": usage, "error": None, **more}


def test_one_request_brings_a_reply_with_its_reasoning_and_usage():
    with ScriptedServer([Say("Here it is.", reasoning="Hm.")]) as server:
        reply = ask(server, input_price=1, output_price=10)
    assert (reply.content, reply.reasoning, reply.finish_reason) == ("Here it is.", "Hm.", "stop")
    assert reply.model == "scripted"
    assert reply.usage == Usage(input_tokens=100, output_tokens=20, cost_usd=0.0003)
    assert [each.path for each in server.received] == ["/v1/chat/completions"]


def test_only_the_options_that_were_given_reach_the_server():
    with ScriptedServer(["a"]) as server:
        ask(server)
        ask(
            server,
            temperature=0,
            max_reply_tokens=50,
            reasoning_effort="low",
            extra_body={"top_k": 4},
        )
    plain, full = server.bodies
    assert set(plain) == {"model", "messages", "stream", "stream_options"}
    given = {"temperature": 0, "max_tokens": 50, "reasoning_effort": "low", "top_k": 4}
    assert full == plain | given


def test_extra_body_can_turn_streaming_off():
    with ScriptedServer(["whole"]) as server:
        assert ask(server, extra_body={"stream": False}).content == "whole"
    assert "stream_options" not in server.bodies[0]


def test_openai_reasoning_models_get_their_name_for_the_limit_at_once():
    with ScriptedServer(["a"]) as server:
        ask(server, model="gpt-5-mini", max_reply_tokens=50)
    assert server.bodies[0]["max_completion_tokens"] == 50
    assert "max_tokens" not in server.bodies[0]


def test_refused_parameters_are_changed_once_and_remembered():
    def script(body):
        if "max_tokens" in body:
            return Failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
        if "temperature" in body:
            return Failure(400, "Unsupported value: 'temperature' does not support 0.2.")
        return "a"

    told = []
    chat = answerer(on_wait=lambda _, text: told.append(text))
    with ScriptedServer(script) as server:
        for _ in range(2):
            chat.answer(request(server.url, temperature=0.2, max_reply_tokens=50))
    assert len(server.bodies) == 4
    assert server.bodies[-1]["max_completion_tokens"] == 50
    assert told == ["the model refuses a temperature; asking without one"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("stream_options", "Unrecognized request argument supplied: stream_options"),
        ("stream", "Your organization must be verified to stream this model."),
    ],
)
def test_a_server_that_refuses_part_of_streaming_is_asked_without_it(name, message):
    with ScriptedServer(lambda body: Failure(400, message) if name in body else "a") as server:
        assert ask(server).content == "a"
    assert len(server.bodies) == 2


def test_a_refused_system_message_joins_the_first_user_message():
    with ScriptedServer([Failure(400, "System role not supported"), "a"]) as server:
        ask(server)
    assert server.bodies[1]["messages"] == [{"role": "user", "content": "Be exact.\n\nFuse it."}]


def test_a_model_that_is_only_on_the_responses_api_is_asked_there():
    events = [
        "event: response.created",
        {"type": "response.created", "response": {"status": "in_progress", "output": []}},
        {"type": "response.output_text.delta", "delta": "Here."},
        {"type": "response.completed", "response": response()},
    ]
    with ScriptedServer([RESPONSES_ONLY, Events(events)]) as server:
        reply = ask(server, max_reply_tokens=50, reasoning_effort="high")
    assert (reply.content, reply.reasoning, reply.finish_reason) == ("Here.", "Hm.", "stop")
    assert reply.usage == Usage(input_tokens=9, output_tokens=7, reasoning_tokens=5)
    path, _, body = server.received[1]
    assert path == "/v1/responses"
    assert (body["max_output_tokens"], body["reasoning"]) == (50, {"effort": "high"})
    assert body["input"] == server.bodies[0]["messages"]


def test_an_incomplete_response_reads_as_cut_off():
    body = response("incomplete", incomplete_details={"reason": "max_output_tokens"})
    with ScriptedServer([RESPONSES_ONLY, Raw(body)]) as server:
        assert ask(server).finish_reason == "length"


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning": "Hm.", "content": "a"},
        {"reasoning_content": "Hm.", "content": "a"},
        {"reasoning": "Hm.", "reasoning_content": "Hm.", "content": "a"},
        {"content": [{"thinking": [{"text": "Hm."}]}, {"type": "text", "text": "a"}]},
    ],
)
def test_reasoning_is_kept_under_any_of_its_names(delta):
    with ScriptedServer([Events([chunk(**delta), DONE])]) as server:
        reply = ask(server)
    assert (reply.content, reply.reasoning) == ("a", "Hm.")


def test_an_empty_reply_that_was_billed_is_kept_and_not_asked_again():
    with ScriptedServer([Say("", finish_reason="length")]) as server:
        reply = ask(server)
    assert (reply.content, reply.finish_reason, reply.usage.output_tokens) == ("", "length", 20)
    assert len(server.bodies) == 1


def test_chunks_with_nothing_in_them_are_passed_over():
    empty = [": PROCESSING", "data:", {}, {"choices": None}, {"choices": [{"delta": None}]}]
    with ScriptedServer([Events([*empty, chunk(content="a"), *empty, chunk("stop")])]) as server:
        assert ask(server).content == "a"


def test_a_server_that_ignores_the_request_to_stream_is_understood():
    with ScriptedServer([Raw(Say("whole").body())]) as server:
        assert ask(server).content == "whole"


def test_text_survives_however_it_is_cut_into_chunks():
    separator = 'data: {"choices": [{"delta": {"content": "\u2028é"}}]}'
    halves = [chunk(content="\ud83d"), chunk(content="\ude00"), chunk(content="\ud83d")]
    with ScriptedServer([Events([separator, *halves, DONE])]) as server:
        assert ask(server).content == "\u2028é\U0001f600\ufffd"


def test_an_endless_reply_is_cut_at_the_size_limit(monkeypatch):
    monkeypatch.setattr(completion, "MAX_REPLY_CHARS", 10)
    with ScriptedServer([Hang([chunk(content="abcdef")] * 3)]) as server:
        reply = ask(server)
    assert (reply.content, reply.finish_reason) == ("abcdefabcd", "length")


def test_each_thread_gets_its_own_reply():
    chat = answerer()
    prompts = [f"prompt {number}" for number in range(12)]
    with (
        ScriptedServer(lambda body: body["messages"][-1]["content"]) as server,
        ThreadPoolExecutor(6) as pool,
    ):
        replies = list(pool.map(lambda p: chat.answer(request(server.url, prompt=p)), prompts))
    assert [reply.content for reply in replies] == prompts


def test_the_client_is_not_imported_until_it_is_needed():
    code = "import sys, agent.answerers.chat, agent.answerers.batch; print('openai' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
