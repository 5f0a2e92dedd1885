"""Progress on stderr: a line for each event and, on a terminal, a live table below them."""

import threading
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner

from agent.display.attempts import outcome
from agent.display.tables import console, plain, table
from agent.store.records import Attempt, Run, Transcript
from agent.text import figure, one_line


class Display:
    def __init__(self, runs: Sequence[Run]) -> None:
        self._console = console(stderr=True)
        self._total = len(runs)
        self._due = {run.id for run in runs if run.state != "finished"}
        self._due_at_first = len(self._due)
        self._started = time.monotonic()
        self._mutex = threading.Lock()
        self._is_open = True
        self._active: dict[str, tuple[Transcript, str]] = {}
        self._spent: dict[str, tuple[int, float]] = {}
        self._reasons: set[str] = set()
        self._spinner = Spinner("dots")
        self._live = Live(
            console=self._console,
            get_renderable=self._render,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._mutex:
            self._is_open = False
        self._live.stop()

    def note(self, run: Run | None, text: str) -> None:
        self._print(f"{run.problem.name}: {text}" if run else text)

    def doing(self, transcript: Transcript, activity: str) -> None:
        run = transcript.run
        before = self._active.get(run.id)
        self._active[run.id] = transcript, activity
        self._spent[run.id] = transcript.spent
        if not self._console.is_interactive and (before is None or before[1] != activity):
            self.note(run, activity)

    def judged(self, transcript: Transcript, attempt: Attempt) -> None:
        name = attempt.label or attempt.strategy
        title = f"attempt {attempt.number}" + (f" ({name})" if name else "")
        self.note(transcript.run, f"{title}: {outcome(attempt)}")

    def ended(self, transcript: Transcript) -> None:
        run = transcript.run
        self._active.pop(run.id, None)
        self._spent[run.id] = transcript.spent
        with self._mutex:
            self._due.discard(run.id)
            # A wrong key stops every run, and is worth one message.
            is_news = run.state != "stopped" or run.reason not in self._reasons
            self._reasons.add(run.reason)
        if is_news:
            # A log file has no live table, so the line says how the whole job stands.
            best = f"best {figure(transcript.best.speedup)}x; " if transcript.best else ""
            totals = f" [{best}{self._totals()}]" if self._total > 1 else ""
            self.note(run, f"{run.state}: {run.reason}{totals}")

    def _print(self, line: str) -> None:
        with self._mutex:
            if self._is_open:
                self._console.print(plain(line), soft_wrap=True)

    def _render(self) -> RenderableType:
        rows = [
            (
                transcript.run.problem.name,
                transcript.last_round or None,
                sum(each.verdict is not None for each in transcript.attempts),
                transcript.best and f"{figure(transcript.best.speedup)}x",
                one_line(activity, 60),
            )
            for transcript, activity in self._active.copy().values()
        ]
        self._spinner.update(text=plain(self._totals()))
        return Group(table(("problem", ">round", ">judged", ">best", "now"), rows), self._spinner)

    def _totals(self) -> str:
        elapsed = time.monotonic() - self._started
        spent = self._spent.copy().values()
        due = len(self._due)
        parts = [f"{self._total - due} of {self._total} done", str(timedelta(seconds=int(elapsed)))]
        if tokens := sum(tokens for tokens, _ in spent):
            parts.append(f"{tokens:,} tokens")
        if dollars := sum(dollars for _, dollars in spent):
            parts.append(f"${dollars:.2f}")
        # Runs that an earlier command finished say nothing of the pace.
        if 0 < due < self._due_at_first:
            left = elapsed / (self._due_at_first - due) * due
            parts.append(f"about {timedelta(seconds=int(left))} left")
        return ", ".join(parts)
