"""Puts one candidate through the exam."""

from sandbox.check.compare import identical
from sandbox.check.draws import Draw
from sandbox.check.step import named_tensors
from sandbox.check.weights import Weights
from sandbox.judge.contestant import Contestant, Outcome
from sandbox.judge.exam import Exam, Trial
from sandbox.judge.expectation import Expectation, closeness
from sandbox.judge.reference import Reference
from sandbox.judge.refusal import Refusal
from sandbox.link.values import describe
from sandbox.runner.orders import Purpose
from sandbox.verdict import Finding, Status, TrialResult

_NEAR_MISS = 10
"""Within this many allowances, the cause is more likely rounding than a lost weight."""
_PRIVATE = (
    "That data is private, so no more is shown. Unlike random draws, it may hold outliers, "
    "exact zeros, padding and masks."
)


class Sitting:
    """Its fields fill as it goes, so that a refusal still tells how far the candidate came."""

    def __init__(self, reference: Reference, exam: Exam, contestant: Contestant) -> None:
        self._reference, self._exam, self.contestant = reference, exam, contestant
        self.results: list[TrialResult] = []
        self.findings: list[Finding] = []
        self.kernelbench_pass = False

    def sit(self) -> None:
        """Raises `Refusal` at the first failure. It leaves an instance for each set of weights."""
        contestant = self.contestant
        contestant.reserve("out", self._exam.benchmark.nbytes)
        is_seeded = contestant.construct("default")
        # KernelBench loads no weights: it trusts the seed.
        if not is_seeded and not self._exam.is_benchmark:
            contestant.set_weights("default", "default")
        ready = {"default"}
        for i, trial in enumerate(self._exam.trials):
            if not trial.calls:
                self.results.append(_skipped(trial))
                continue
            weights = trial.calls[0].call.weights
            if weights not in ready or trial.detours or (i and self._reference.is_stateful):
                self._construct(weights)
                ready.add(weights)
            self.results.append(self._sit_one(trial, weights))
            if i == 0:
                self._note_updates()
                self._try_benchmark(is_seeded)
            if self.results[-1].outcome == "failed":
                raise self._mismatch(self.results[-1])
        self._note_weights()

    def sit_in_private(self, trial: Trial, contestant: Contestant) -> None:
        """With a runner of its own, whose words and values are dropped: they may hold the data."""
        if not trial.calls:
            self.results.append(_skipped(trial))
            return
        try:
            contestant.load()
            contestant.construct_with("private", trial.calls[0].call.weights)
            result = Sitting(self._reference, self._exam, contestant)._sit_one(trial, "private")
        except Refusal as refusal:
            summary = f"It fails only with the {trial.name}."
            memory = refusal.out_of_memory
            raise Refusal(refusal.status, summary, _PRIVATE, out_of_memory=memory) from None
        is_wrong = result.outcome == "failed"
        self.results.append(result.model_copy(update={"text": _PRIVATE * is_wrong}))
        if is_wrong:
            raise self._mismatch(self.results[-1])

    def _construct(self, weights: Weights) -> None:
        reference, contestant = self._reference, self.contestant
        if reference.backward and not reference.is_stateful:
            # In training the weights change between calls, and not only before the first.
            contestant.construct(weights)
            contestant.call(weights, self._exam.fresh_draw(), "plain")
            contestant.set_weights(weights, weights)
        else:
            contestant.construct_with(weights, weights)

    def _take_detour(self, instance: str, draw: Draw) -> None:
        try:
            self.contestant.call(instance, draw, "plain")
        except Refusal as refusal:
            refusal.summary = f"When it is called at {draw.size} too: {refusal.summary}"
            raise

    def _sit_one(self, trial: Trial, instance: str) -> TrialResult:
        for draw in trial.detours:
            self._take_detour(instance, draw)
        results = []
        for i, expectation in enumerate(trial.calls):
            purpose: Purpose = "plain" if self._exam.is_benchmark else "second" if i else "first"
            results.append(self.call_and_check(trial.name, instance, expectation, purpose))
            if results[-1].outcome == "failed":
                when = "The first call was right, and the next is not. " if i else ""
                return results[-1].model_copy(update={"text": when + results[-1].text})
        return max(results, key=closeness)

    def call_and_check(
        self, name: str, instance: str, expectation: Expectation, purpose: Purpose
    ) -> TrialResult:
        self.contestant.reserve("out", expectation.nbytes)
        return self.check(
            name, expectation, self.contestant.call(instance, expectation.call.draw, purpose)
        )

    def check(self, name: str, expectation: Expectation, outcome: Outcome) -> TrialResult:
        returned, habits = outcome.returned, self._exam.habits
        got = describe(returned.structure, returned.slots)
        wanted = describe(expectation.structure, expectation.specs)
        if self._reference.backward and (missing := _missing(returned.structure, expectation)):
            return TrialResult(name=name, outcome="failed", text=f"It gives no {_some(missing)}.")
        if got != wanted or returned.structure != expectation.structure:
            text = f"It returns {got[:500]}, where the reference returns {wanted}."
            return TrialResult(name=name, outcome="failed", text=text)
        if not returned.on_device:
            return TrialResult(name=name, outcome="failed", text="Its output is on another device.")
        if returned.reused_output and not habits.reuses_output:
            text = "It returns the same memory twice, so the first result is lost to its caller."
            return TrialResult(name=name, outcome="failed", text=text)
        if habits.contiguous and not returned.contiguous:
            self._note("strided_output", "Its output is not contiguous, as the reference's is.")
        outputs = self.contestant.outputs(expectation.specs)
        if self._exam.is_benchmark:
            return expectation.check(name, outputs)
        pairs = enumerate(zip(outcome.given, outcome.inputs_after, strict=True))
        changed = {i for i, (given, after) in pairs if not identical(given, after)}
        outcome.given.clear()
        allowed = self._reference.mutated
        if changed - set(allowed) or (returned.reshaped_input and not habits.reshapes_input):
            which = min(changed - set(allowed), default=None)
            what = "the shape or place of an input" if which is None else f"input {which}"
            raise Refusal(Status.VIOLATION, f"It changes {what}, and the reference does not.")
        inputs = [outcome.inputs_after[i] if i in changed else None for i in allowed]
        return expectation.check(name, [*outputs, *inputs])

    def _try_benchmark(self, is_seeded: bool) -> None:
        if self._exam.is_benchmark:
            self.kernelbench_pass = self.results[0].outcome == "passed"
            return
        instance = "default"
        if not is_seeded or self._reference.is_stateful:
            self.contestant.construct(instance := "seeded")
        answer = self._exam.benchmark
        outcome = self.contestant.call(instance, answer.call.draw, "plain", default_flags=True)
        returned = outcome.returned
        got, wanted = (returned.structure, returned.slots), (answer.structure, answer.specs)
        if describe(*got) == describe(*wanted) and returned.on_device:
            result = answer.check("", self.contestant.outputs(answer.specs))
            self.kernelbench_pass = result.outcome == "passed"

    def _unpaired(self) -> list[str]:
        entries, pairs = self._reference.entries, self.contestant.pairs
        return [
            e.name
            for e in entries
            if e.name not in pairs and e.name not in self._exam.habits.updated
        ]

    def _mismatch(self, result: TrialResult) -> Refusal:
        earlier = [r.name for r in self.results[:-1] if r.outcome == "passed"]
        summary = f"Wrong with {result.name}" if not self._exam.is_benchmark else "Not allclose"
        if result.max_error is not None:
            summary += (
                f": worst error {result.max_error:.2g} (allowed {result.max_allowed:.2g}), "
                f"L2 error {result.l2_error:.2g} (allowed {result.l2_allowed:.2g})."
            )
        else:
            summary += f". {result.text}"
        sentences = [f"It is right with {', '.join(earlier)}." * bool(earlier), result.text]
        if unpaired := self._unpaired():
            sentences.append(f"It has no place for the reference's {_some(unpaired)}.")
        elif result.name == "changed weights" and not 0 <= closeness(result) < _NEAR_MISS:
            when = "on an earlier call" if self._reference.backward else "in __init__"
            sentences.append(
                f"So a weight is ignored, assumed positive, or copied {when}, "
                "before the new ones were loaded."
            )
        elif result.name == "other sizes first":
            sentences.append("So it keeps something that depends on the size of an earlier call.")
        return Refusal(Status.MISMATCH, summary, " ".join(filter(None, sentences)))

    def _note_updates(self) -> None:
        now, pairs = self.contestant.inventory("default"), self.contestant.pairs
        before = {entry.name: entry for entry in self._reference.entries}
        moved = {
            name
            for name, entry in pairs.items()
            if entry.name in now and entry.dtype == before[name].dtype
            if now[entry.name].checksum != before[name].checksum
        }
        updated = self._exam.habits.updated
        stale = [name for name in updated if name not in moved and "num_batches" not in name]
        if stale and not self._reference.backward:  # there they are checked, and then put back
            self._note("running_statistics", f"It does not update {_some(stale)}.")
        if overwritten := sorted(moved - set(updated)):
            self._note("weights_modified", f"It overwrites its own {_some(overwritten)}.")

    def _note_weights(self) -> None:
        if unpaired := self._unpaired():
            text = f"It has no place for {_some(unpaired)}, and no trial needed one."
            self._note("parameters_ignored", text)
        pairs = self.contestant.pairs.items()
        if renamed := [f"{name} as {entry.name}" for name, entry in pairs if name != entry.name]:
            text = f"It holds {_some(renamed)}, so a checkpoint's keys must be renamed."
            self._note("renamed_parameters", text)

    def _note(self, kind: str, text: str) -> None:
        if all(finding.kind != kind for finding in self.findings):
            self.findings.append(Finding(kind=kind, text=text))


def _skipped(trial: Trial) -> TrialResult:
    return TrialResult(name=trial.name, outcome="skipped", text=trial.why_skipped)


def _missing(structure: object, expectation: Expectation) -> list[str]:
    given = named_tensors(structure).values()
    return [name for name in named_tensors(expectation.structure).values() if name not in given]


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 4} more" if len(names) > 4 else ""
    return ", ".join(name[:200] for name in names[:4]) + more
