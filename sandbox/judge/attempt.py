"""One candidate, from source to verdict."""

from typing import Any

from sandbox.judge import ownership
from sandbox.judge.contestant import Contestant
from sandbox.judge.findings import measured_findings
from sandbox.judge.prepared import Prepared
from sandbox.judge.refusal import Refusal
from sandbox.judge.timing import Entrant, Race
from sandbox.judge.trials import Sitting
from sandbox.judge.variations import shape_refusal, vary
from sandbox.verdict import Finding, Status, Verdict


def judge(prepared: Prepared, code: str, *, stock_build: bool) -> Verdict:
    device, settings = prepared.reference.device, prepared.reference.settings
    attempt = Attempt(prepared, code, stock_build)
    verdict = device.with_room(attempt.run, prepared.needed_bytes)
    if attempt.ran_out_of_memory and device.on_gpu:  # others may have held it
        verdict = device.with_room(attempt.run, device.total_bytes)
    if attempt.ran_out_of_memory:
        device.require_free_memory()
    if settings.any_shape and verdict.status.is_right:
        verdict = verdict.model_copy(update={"variations": vary(prepared, code)})
        if refusal := shape_refusal(verdict.variations):
            untimed = dict.fromkeys(("time_ms", "time_ci_ms", "speedup"))
            return verdict.model_copy(update=_refused(refusal) | untimed)
    return verdict


class Attempt:
    def __init__(self, prepared: Prepared, code: str, stock_build: bool) -> None:
        self._prepared, self._code, self._stock_build = prepared, code, stock_build
        self._settings = prepared.reference.settings
        self._build_s = 0.0
        self.ran_out_of_memory = False

    def run(self) -> Verdict:
        prepared = self._prepared
        with self._contestant() as runner:
            sitting = Sitting(prepared.reference, prepared.exam, runner)
            try:
                self.ran_out_of_memory = False
                fields = self._measure(sitting)
            except Refusal as refusal:
                self.ran_out_of_memory = refusal.out_of_memory
                fields = _refused(refusal)
        self._build_s = max(self._build_s, runner.build_s)  # a second try finds it cached
        methods = {build.method for build in runner.builds}
        failed = (build for build in runner.builds if build.library is None)
        fields.setdefault("diagnostics", next((build.diagnostics for build in failed), ()))
        return Verdict(
            **fields,
            trials=tuple(sitting.results),
            kernelbench_pass=sitting.kernelbench_pass,
            baseline=prepared.brief.baseline,
            baselines_ms=prepared.brief.baselines_ms,
            findings=tuple(sitting.findings),
            build="stock" if "stock" in methods else "fast" if methods else None,
            build_s=self._build_s,
            output=runner.output,
            isolation=prepared.venue.policy.isolation,
            environment=prepared.brief.environment,
        )

    def _contestant(self) -> Contestant:
        venue, budget_s = self._prepared.venue, self._settings.timeout_s
        return Contestant(venue, self._code, budget_s, stock_build=self._stock_build)

    def _measure(self, sitting: Sitting) -> dict[str, Any]:
        prepared, runner = self._prepared, sitting.contestant
        exam, brief, work = prepared.exam, prepared.brief, prepared.reference.device.work
        with work.hold(alone=False):
            runner.load()
            sitting.sit()
            if exam.captured:
                with self._contestant() as private:
                    sitting.sit_in_private(exam.captured, private)
            entrant = Entrant(runner, exam.usual.weights, sitting)
            if prepared.reference.is_stateful:
                runner.construct_with(entrant.instance, exam.usual.weights)
            race = Race(prepared.reference, exam, [entrant])
        with work.hold(alone=True):
            race.run()
            if entrant.refusal:
                raise entrant.refusal
            profile = runner.call(entrant.instance, exam.fresh_draw(), "profile").returned
            kernels = ownership.kernels_of(runner, profile, self._settings.on_gpu)
            draws = [trial.calls[-1].call.draw for trial in exam.trials if trial.calls]
            is_own = ownership.did_own_work(runner, entrant.instance, kernels, draws)
        launches, most = sum(kernel.launches for kernel in kernels), self._settings.max_kernels
        if most and launches > most:
            names = ", ".join(kernel.name for kernel in kernels)
            summary = f"It makes {launches} launches, and the limit is {most}."
            raise Refusal(Status.VIOLATION, summary, f"They are: {names}.")
        if hidden_ms := entrant.bound_by_judges_clock(prepared.overhead_ms, self._settings.on_gpu):
            text = f"{hidden_ms:.3g} ms a call escaped its own clock, and were added to its time."
            sitting.findings.append(Finding(kind="hidden_time", text=text))
        time_ms = entrant.time_ms(exam)
        speedup = brief.baseline_ms / time_ms
        sitting.findings += measured_findings(
            self._code, time_ms, kernels, runner.builds, brief, self._settings
        )
        summary = f"{time_ms:.4g} ms, {speedup:.2f}x the {brief.baseline} baseline"
        return {
            "status": Status.OK if is_own else Status.NO_KERNEL,
            "summary": f"{summary}." if is_own else f"{summary}, but PyTorch did all the work.",
            "time_ms": time_ms,
            "time_ci_ms": entrant.interval_ms(exam),
            "speedup": speedup,
            "peak_memory_bytes": profile.peak_memory_bytes,
            "kernels": kernels,
        }


def _refused(refusal: Refusal) -> dict[str, Any]:
    fields = {"status": refusal.status, "summary": refusal.summary, "detail": refusal.detail}
    return fields | ({"diagnostics": refusal.diagnostics} if refusal.diagnostics else {})
