"""A problem with several sizes is judged at each, and ranks by the geometric mean."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from statistics import geometric_mean

from sandbox.brief import Brief, SizeBrief
from sandbox.errors import ProblemError
from sandbox.judges import Judges
from sandbox.problem import Problem
from sandbox.settings import Settings
from sandbox.verdict import Finding, Instrument, Rematch, SizeResult, Status, Variation, Verdict


class AtEachSize:
    """Implements `Judges`, over judges that know one size at a time."""

    def __init__(self, judges: Judges) -> None:
        self._judges = judges

    def brief(self, problem: Problem, settings: Settings) -> Brief:
        def at(size: str) -> Brief:
            try:
                return self._judges.brief(problem.at(size), settings)
            except ProblemError as error:
                raise ProblemError(f"At {size}: {error}") from error

        if not problem.sizes:
            return self._judges.brief(problem, settings)
        with ThreadPoolExecutor(4) as threads:
            return _brief(dict(zip(problem.sizes, threads.map(at, problem.sizes), strict=True)))

    def judge(
        self, problem: Problem, settings: Settings, code: str, *, stock_build: bool = False
    ) -> Verdict:
        if not problem.sizes:
            return self._judges.judge(problem, settings, code, stock_build=stock_build)
        verdicts: dict[str, Verdict] = {}
        for size in problem.sizes:
            verdict = self._judges.judge(problem.at(size), settings, code, stock_build=stock_build)
            if not verdict.status.is_right:
                return _failure(verdict, size, verdicts)
            verdicts[size] = verdict
        return _verdict(verdicts)

    def rematch(
        self, problem: Problem, settings: Settings, champion: str, challenger: str
    ) -> Rematch:
        matches = []
        for each in _each_size(problem):
            matches.append(match := self._judges.rematch(each, settings, champion, challenger))
            if not (match.gain_ci and problem.sizes):
                return match
        low, high = _interval(match.gain_ci for match in matches)
        return Rematch(
            champion_ms=geometric_mean(match.champion_ms or 0 for match in matches),
            challenger_ms=geometric_mean(match.challenger_ms or 0 for match in matches),
            gain_ci=(low, high),
            challenger_wins=low > 1,
            text=f"Over all sizes, the challenger is {low:.3f}x to {high:.3f}x as fast.",
        )

    def vary(self, problem: Problem, settings: Settings, code: str) -> tuple[Variation, ...]:
        return self._judges.vary(problem, settings, code)

    def examine(
        self, problem: Problem, settings: Settings, code: str, instrument: Instrument
    ) -> tuple[Finding, ...]:
        return self._judges.examine(problem, settings, code, instrument)

    def release(self, problem: Problem, settings: Settings) -> None:
        for each in _each_size(problem):
            self._judges.release(each, settings)


def _each_size(problem: Problem) -> list[Problem]:
    return [problem.at(size) for size in problem.sizes] or [problem]


def _brief(briefs: Mapping[str, Brief]) -> Brief:
    sizes = tuple(
        SizeBrief(
            size=size,
            init_inputs=brief.init_inputs,
            inputs=brief.inputs,
            baseline_ms=brief.baseline_ms,
            floor_ms=brief.floor_ms,
        )
        for size, brief in briefs.items()
    )
    *_, last = every = briefs.values()
    return last.model_copy(
        update={
            "sizes": sizes,
            "baselines_ms": _baselines(every),
            "flaws": tuple(dict.fromkeys(flaw for each in every for flaw in each.flaws)),
            "notes": tuple(dict.fromkeys(note for each in every for note in each.notes)),
        }
    )


def _failure(verdict: Verdict, size: str, earlier: Mapping[str, Verdict]) -> Verdict:
    if verdict.status in (Status.COMPILE_ERROR, Status.NO_CODE) and not earlier:
        return verdict
    right_at = f" It is right at {'; '.join(earlier)}." if earlier else ""
    return verdict.model_copy(update={"summary": f"At {size}: {verdict.summary}{right_at}"})


def _verdict(verdicts: Mapping[str, Verdict]) -> Verdict:
    """Its kernels and findings are those of the last size at which its own kernels ran."""
    every = list(verdicts.values())
    shown = max(reversed(every), key=lambda each: each.status is Status.OK)
    sizes = [
        SizeResult(
            size=size,
            falls_back=each.status is Status.NO_KERNEL,
            time_ms=each.time_ms or 0,
            speedup=each.speedup or 0,
            baseline=each.baseline or "",
        )
        for size, each in verdicts.items()
    ]
    findings = list(shown.findings)
    if shown.status is Status.OK and (idle := [each.size for each in sizes if each.falls_back]):
        text = f"It falls back to PyTorch at {'; '.join(idle)}."
        findings.insert(0, Finding(kind="falls_back", text=text))
    time_ms = geometric_mean(each.time_ms for each in sizes)
    speedup = geometric_mean(each.speedup for each in sizes)
    summary = f"{time_ms:.4g} ms, {speedup:.2f}x, as geometric means over {len(sizes)} sizes"
    if shown.status is Status.NO_KERNEL:
        summary += ", but PyTorch did all the work"
    baselines = {each.baseline for each in sizes}
    return shown.model_copy(
        update={
            "summary": f"{summary}.",
            "sizes": tuple(sizes),
            "time_ms": time_ms,
            "time_ci_ms": _interval(each.time_ci_ms for each in every),
            "speedup": speedup,
            "baseline": baselines.pop() if len(baselines) == 1 else "the fastest at each size",
            "baselines_ms": _baselines(every),
            "kernelbench_pass": all(each.kernelbench_pass for each in every),
            "findings": tuple(findings),
            "build_s": every[0].build_s,
        }
    )


def _baselines(measured: Iterable[Brief | Verdict]) -> dict[str, float]:
    first, *_ = tables = [each.baselines_ms for each in measured]
    shared = (name for name in first if all(name in table for table in tables))
    return {name: geometric_mean(table[name] for table in tables) for name in shared}


def _interval(intervals: Iterable[tuple[float, float] | None]) -> tuple[float, float]:
    """Wider than it need be, since the errors of several sizes partly cancel."""
    lows, highs = zip(*filter(None, intervals), strict=True)
    return geometric_mean(lows) if all(lows) else 0.0, geometric_mean(highs)
