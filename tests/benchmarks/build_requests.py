"""Collects the `load_inline` calls that answers make, for the build benchmarks.

The answers are other people's code, so they run confined: this file is also that program.
"""

import contextlib
import inspect
import json
import os
import signal
import sys
import tempfile
from pathlib import Path
from unittest import mock

from sandbox.build.records import BuildRequest
from sandbox.confine.run import run

SECONDS_EACH = 20


def collect(sources, policy):
    """The requests of each source, in order."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "sources.json").write_text(json.dumps(sources))
        (folder / "collect.py").write_text(Path(__file__).read_text())
        env = {"PYTHONPATH": str(Path(inspect.getfile(BuildRequest)).parents[2])}
        timeout_s = 120 + SECONDS_EACH * len(sources)
        done = run([sys.executable, "-B", "collect.py"], policy, folder, env, timeout_s)
        if done.code != 0:
            sys.exit(f"The answers could not be read:\n{done.output}")
        return [read(folder / f"{number}.jsonl") for number in range(len(sources))]


def read(path):
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [BuildRequest.model_validate_json(line) for line in dict.fromkeys(lines)]


def record(source, path):
    from sandbox.build import hook

    def keep(loader, request):
        with path.open("a") as file:
            print(request.model_dump_json(), file=file)
        return mock.MagicMock()

    hook._Loader._build = keep
    hook.install(None)
    scope = {"__name__": "answer", "__file__": "answer.py"}
    exec(source, scope)
    if path.exists():
        return
    # The call is in a function or a constructor. Its arguments seldom change the sources.
    for made in list(scope.values()):
        if getattr(made, "__module__", None) == "answer" and callable(made):
            with contextlib.suppress(Exception):
                parameters = inspect.signature(made).parameters.values()
                made(*(4 for parameter in parameters if parameter.default is parameter.empty))


def main():
    import sandbox.build.hook  # noqa: F401 (torch is imported once, before the forks)

    for number, source in enumerate(json.loads(Path("sources.json").read_text())):
        if child := os.fork():
            os.waitpid(child, 0)
            continue
        try:
            signal.alarm(SECONDS_EACH)
            record(source, Path(f"{number}.jsonl").absolute())
        finally:
            os._exit(0)


if __name__ == "__main__":
    main()
