"""Against `transformers serve`, with a model that is far too small to write a kernel.

    pip install "transformers[serving]"
    pytest --slow tests/agent/answerers/test_real_server.py

TRANSFORMERS_COMMAND names the program if it is in another environment. The first run downloads
the model from Hugging Face.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from agent.answerers.chat import ChatAnswerer
from tests.agent.answerers.asking import request

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
START_S = 600


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    name = os.environ.get("TRANSFORMERS_COMMAND", "transformers")
    program = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    if program is None:
        pytest.skip('needs `pip install "transformers[serving]"`')
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = tmp_path_factory.mktemp("server") / "log"
    command = [program, "serve", MODEL, "--host", "127.0.0.1", "--port", str(port)]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + START_S
            while not is_listening(port):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("extra_body", [{}, {"stream": False}])
def test_a_reply_comes_with_its_usage_and_stops_at_the_limit(url, extra_body):
    asked = request(
        url, model=MODEL, prompt="Tell a long story.", max_reply_tokens=8, extra_body=extra_body
    )
    reply = ChatAnswerer().answer(asked)
    assert reply.content.strip()
    assert reply.finish_reason == "length"
    assert reply.usage.input_tokens > 0
    assert 0 < reply.usage.output_tokens <= 8
    assert reply.usage.cost_usd is None


def test_the_whole_loop_runs_and_stores_the_replies(url, tmp_path):
    problem = Path(__file__).parents[2] / "cases/relu/problem.py"
    options = "--device cpu --baseline eager --no-draft --rounds 2 --samples 1 --json"
    model = ["--model", MODEL, "--base-url", url, "--max-reply-tokens", "24"]
    command = [sys.executable, "-m", "agent", "solve", str(problem), *options.split(), *model]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    run = json.loads(done.stdout)
    assert [attempt["status"] for attempt in run["attempts"]] == ["no_code", "no_code"]
    assert all(attempt["usage"]["output_tokens"] for attempt in run["attempts"])
