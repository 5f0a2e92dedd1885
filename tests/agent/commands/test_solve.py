import threading
from pathlib import Path

from sandbox.brief import Flaw
from sandbox.errors import MachineError, ProblemError
from tests.agent.scripted_judges import brief_on, kernel, reply
from tests.scripted_server import Failure, Say

ONE = ("--samples", 1)
ONCE = (*ONE, "--rounds", 1)


def last_message(body):
    return body["messages"][-1]["content"]


def test_a_failure_is_fed_back_and_the_repair_is_written_out(agent, serve):
    server = serve([reply(status="compile_error"), reply(2.0)])
    [run] = agent.json("solve", "p.py", *ONE, "--rounds", 2, "-o", "best.py")
    assert [each["status"] for each in run["attempts"]] == ["compile_error", "ok"]
    assert (run["problem"], run["state"], run["best"]["speedup"]) == ("p", "finished", 5.0)
    assert run["best"]["parent"] == 1
    assert "Line 7: tile is undefined\n    out[i] = tile[i];" in last_message(server.bodies[1])
    assert Path("best.py").read_text() == kernel(2.0)


def test_the_closing_table_names_a_file_that_holds_the_best(agent, serve):
    serve([reply(20.0)])
    result = agent("solve", "p.py", *ONCE)
    [path] = Path("runs/kernels").iterdir()
    assert f"Best kernel for p: {path}" in result.stdout
    assert "0.5x, slower than compile" in result.stdout
    assert path.read_text() == kernel(20.0)
    assert "attempt 1 (algebra): ok" in result.stderr


def test_with_nothing_right_the_exit_status_is_1(agent, serve):
    serve(["I would rather not."])
    [run] = agent.json("solve", "p.py", *ONCE, status=1)
    assert (run["best"], run["attempts"][0]["status"]) == (None, "no_code")


def test_no_kernel_is_the_best_only_when_allowed(agent, serve):
    serve([reply(status="no_kernel")])
    agent("solve", "p.py", *ONCE, status=1)
    agent("solve", "p.py", *ONCE, "--allow-no-kernel")


def test_samples_are_asked_and_judged_side_by_side(agent, serve, judges):
    asked, judged = threading.Barrier(2, timeout=60), threading.Barrier(2, timeout=60)
    server = serve(lambda body: reply(1.0 + asked.wait()))
    judges.on_judge = lambda code: judged.wait()
    agent("solve", "p.py", "--samples", 2, "--rounds", 1, "--no-confirm")
    first, second = agent.stored().attempts
    assert first.messages == second.messages
    assert first.strategy_line != second.strategy_line
    sent = {last_message(body) for body in server.bodies}
    assert sent == {first.prompt[-1].content, second.prompt[-1].content}


def test_independent_samples_share_one_prompt_in_every_round(agent, serve):
    server = serve([reply()], review=True)
    agent("solve", "p.py", "--independent", "--samples", 2, "--rounds", 2)
    assert len(server.bodies) == 4
    assert all(body == server.bodies[0] for body in server.bodies)


def test_a_duplicate_is_not_judged_again(agent, serve, judges):
    serve([reply(), reply().replace("class", "# Now with a comment.\nclass")])
    [run] = agent.json("solve", "p.py", "--samples", 2, "--rounds", 1)
    kinds = [[finding["kind"] for finding in each["findings"]] for each in run["attempts"]]
    assert sorted(kinds) == [[], ["duplicate"]]
    assert judges.count("judge") == 1
    assert run["best"]["duplicate_of"] is None


def test_a_new_best_must_win_a_rematch(agent, serve):
    serve([reply(2.0), reply(1.9, again_ms=2.1), reply(1.0)])
    [run] = agent.json("solve", "p.py", *ONE, "--rounds", 2)
    assert run["best"]["number"] == 1
    [run] = agent.json("resume", "last", "--rounds", 3)
    assert (run["best"]["number"], run["best"]["rival"]) == (3, 1)


def test_a_champion_that_fails_in_a_rematch_stays_out(agent, serve, judges):
    def fails_from_now_on(code):
        if "'ms': 1.0" in code:
            judges.flaky.add(kernel(2.0).strip())

    judges.on_judge = fails_from_now_on
    serve([reply(3.0), reply(2.0), reply(1.0, again_ms=4.0)])
    [run] = agent.json("solve", "p.py", *ONE, "--rounds", 3)
    assert (run["best"]["number"], judges.count("rematch")) == (1, 3)


def test_a_challenger_that_fails_in_a_rematch_takes_nothing_from_the_champion(agent, serve):
    serve([reply(2.0), reply(1.0, again_ms=None)])
    [run] = agent.json("solve", "p.py", *ONE, "--rounds", 2)
    assert run["best"]["number"] == 1
    assert "failed in a rematch with 1" in agent("show", "last").stdout


def test_a_winner_that_fails_the_stock_build_is_no_longer_the_best(agent, serve, judges):
    serve([reply(2.0, odd_sizes="wrong"), reply(1.0, stock="compile_error")])
    result = agent("solve", "p.py", *ONE, "--rounds", 2)
    best = agent.stored().best
    assert (best.number, best.confirmation.status) == (1, "ok")
    assert (judges.count("confirm"), judges.count("vary"), judges.calls[-1]) == (2, 1, "release")
    assert "with odd_sizes the outcome is 'wrong'" in result.stdout


def test_a_stock_build_needs_no_confirmation(agent, serve, judges):
    serve([reply(build="stock")])
    agent("solve", "p.py", *ONCE)
    assert judges.count("confirm") == 0


def test_the_other_sizes_can_be_left_out(agent, serve, judges):
    serve([reply()])
    agent("solve", "p.py", *ONCE, "--no-vary")
    assert (judges.count("confirm"), judges.count("vary")) == (1, 0)


def test_a_hint_and_a_starting_kernel_reach_the_model(agent, serve):
    server = serve([reply()])
    Path("mine.py").write_text(kernel(4.0))
    [run] = agent.json("solve", "p.py", *ONCE, "--from", "mine.py", "--hint", "Try {{ tiles }}.")
    task, answer, feedback = (message["content"] for message in server.bodies[0]["messages"])
    assert "Try {{ tiles }}." in task
    assert kernel(4.0) in answer
    assert "**4 ms**" in feedback
    assert [each["origin"] for each in run["attempts"]] == ["file", "model"]


def test_model_options_reach_the_server_and_the_key_is_never_stored(agent, serve, monkeypatch):
    server = serve([reply()])
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret-key")
    url = f"{server.url}?token=also-very-secret"
    options = ("--temperature", 0, "--extra-body", '{"top_k": 5}', "--base-url", url)
    agent("solve", "p.py", *ONCE, *options)
    assert (server.bodies[0]["temperature"], server.bodies[0]["top_k"]) == (0, 5)
    assert b"very-secret" not in Path("runs/runs.db").read_bytes()


def test_a_flaw_is_reported_before_the_model_is_asked(agent, serve, judges):
    serve([reply()])
    judges.measured = brief_on(flaws=(Flaw(kind="constant", text="Its output is constant."),))
    progress = agent("solve", "p.py", *ONCE).stderr
    assert progress.index("Its output is constant") < progress.index("asking")


def test_one_bad_problem_does_not_stop_the_rest(agent, serve, judges):
    server = serve([reply()])
    judges.failures["p"] = ProblemError("its forward raises")
    result = agent("solve", "missing.py", "p.py", "q.py", *ONCE, status=2)
    assert "missing.py does not exist" in result.stderr
    assert "its forward raises" in result.stderr
    assert (agent.stored("p").run.state, agent.stored("q").run.best) == ("failed", 1)
    assert len(server.bodies) == 1


def test_a_machine_failure_spends_no_token(agent, serve, judges):
    server = serve([reply()])
    judges.failures["p"] = MachineError("There is no compiler.")
    assert "There is no compiler." in agent("solve", "p.py", status=3).stderr
    assert server.bodies == []


def test_a_wrong_key_is_reported_once_and_ends_the_job(agent, serve, judges):
    server = serve([Failure(401, "Incorrect API key")])
    result = agent("solve", "p.py", "q.py", *ONCE, "--jobs", 1, status=3)
    assert result.output.count("Incorrect API key") == 1
    assert (len(server.bodies), judges.count("brief")) == (1, 1)


def test_a_prompt_that_overflows_is_asked_again_shorter(agent, serve):
    overflow = Failure(400, "maximum context length is 4096", code="context_length_exceeded")
    server = serve([reply(2.0), overflow, overflow, reply(1.0)])
    agent("solve", "p.py", *ONE, "--rounds", 2)
    lengths = [len(str(body["messages"])) for body in server.bodies[1:]]
    assert lengths == sorted(set(lengths), reverse=True)
    assert agent.stored().best.prompt[-1].content == last_message(server.bodies[-1])


def test_untrusted_text_is_never_markup_or_an_escape(agent, serve):
    summary = "[/bold] :smile: \x1b[2J\x1b]0;title\x07"
    serve([Say(reply(status="mismatch", plan=f"{summary}\ud800", verdict={"summary": summary}))])
    outputs = [
        agent("solve", "p.py", *ONCE, status=1).output,
        agent("show", "last").output,
        agent("show", "last", 1).output,
        agent("analyze", "last", "--no-review").output,
        agent("replay", "last", status=1).output,
    ]
    for output in outputs:
        assert r"[/bold] :smile: \x1b[2J" in output
        assert "\x1b" not in output


def test_crashes_leaders_and_the_winner_are_examined_on_a_gpu(agent, serve, judges):
    crash = reply(status="runtime_error", verdict={"summary": "CUDA error: an illegal access"})
    server = serve([crash, reply(4.0), reply(2.0)])
    agent("solve", "p.py", *ONE, "--rounds", 3, "--device", "cuda")
    assert "scripted sanitizer" in last_message(server.bodies[1])
    assert "scripted counters" in last_message(server.bodies[2])
    assert [finding.kind for finding in agent.stored().best.verdict.findings] == ["sanitizer"]

    judges.calls.clear()
    serve([crash, reply(4.0), reply(2.0)])
    agent("solve", "q.py", *ONE, "--rounds", 3, "--device", "cuda", "--no-examine")
    assert not {"sanitizer", "counters"} & set(judges.calls)


def test_a_log_says_how_the_job_stands_as_each_problem_ends(agent, serve):
    serve([reply()])
    prices = ("--input-price", 1000, "--output-price", 1000)
    log = agent("solve", "p.py", "q.py", "--samples", 1, "--rounds", 1, "--jobs", 1, *prices).stderr
    first, last = (line for line in log.splitlines() if ": finished: " in line)
    assert all(part in first for part in ("best 10", "1 of 2 done", "120 tokens", "$0.12", "left"))
    assert "2 of 2 done" in last
    assert "left" not in last
