"""How many of a folder's CUDA answers take the fast build, and whether the stock build agrees.

    python tests/benchmarks/build_coverage.py FOLDER [--sample 400] [--check 20] [--jobs 8]

It needs nvcc, but no GPU. An answer that the fast build passes on is counted as one that compiles,
unless `--stock` is given to find out.
"""

import argparse
import random
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from build_requests import collect

from sandbox.build.builder import Builder
from sandbox.build.records import CompilerError, Outcome
from sandbox.build.workshop import Built
from sandbox.confine.detect import detect
from sandbox.confine.policy import Policy

FAST, FAST_ERROR = "fast build", "compile error, from the fast build"
STOCK, STOCK_ERROR = "stock build", "compile error, from the stock build"
UNTRIED = "passed on, and not tried"


class WithoutFallback(Builder):
    def _stock(self, request):
        errors = (CompilerError(message=UNTRIED),)
        return Built(Outcome(method="stock", errors=errors, repeatable=False))


def find_answers(folder, sample, policy):
    """Distinct files that ask for CUDA to be built, in a seeded order, with their requests."""
    texts = {path.read_text(errors="replace"): path for path in sorted(folder.rglob("*.py"))}
    sources = [text for text in texts if "load_inline" in text and parses(text)]
    random.Random(0).shuffle(sources)
    sources = sources[:sample]
    return [
        (texts[source], source, requests)
        for source, requests in zip(sources, collect(sources, policy), strict=True)
        if any(request.cuda_sources for request in requests)
    ]


def parses(text):
    try:
        return bool(compile(text, "answer", "exec"))
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        return False


def classify(builder, answer, stock=False):
    """The answer's kind, and what was said. It stops at an error, as the answer itself would."""
    _, source, requests = answer
    kind, note = STOCK if stock else FAST, ""
    for request in requests:
        result = builder.build(request, source, stock=stock)
        if result.method == "stock":
            kind, note = STOCK, result.fallback or ""
        if result.library is None:
            first = result.diagnostics[0]
            if first.message == UNTRIED:
                return UNTRIED, note
            kind = FAST_ERROR if result.method == "fast" else STOCK_ERROR
            return kind, f"line {first.line}: {first.message}"
    return kind, note


def check(builder, pool, answers, kinds, count):
    """Gives `count` of the fast builds, and as many of the fast errors, to the stock build."""
    for kind, expected in ((FAST, STOCK), (FAST_ERROR, STOCK_ERROR)):
        chosen = [it for it, found in zip(answers, kinds, strict=True) if found == kind][:count]
        seconds = list(pool.map(lambda answer: classify(builder, answer, stock=True), chosen))
        for answer, (found, note) in zip(chosen, seconds, strict=True):
            if found != expected:
                print(f"DIFFERS {answer[0]}: {kind}, but {found} {note}")
        agreed = sum(found == expected for found, _ in seconds)
        print(f"{kind}: the stock build agrees on {agreed} of {len(chosen)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sample", type=int, help="how many files to take; all by default")
    parser.add_argument("--stock", action="store_true", help="build what is passed on")
    parser.add_argument("--check", type=int, default=0, help="how many of each kind to compare")
    parser.add_argument("--arch", default="9.0")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cache", type=Path, help="a fresh one by default")
    options = parser.parse_args()

    policy = Policy(isolation=detect())
    answers = find_answers(options.folder, options.sample, policy)
    with tempfile.TemporaryDirectory() as fresh, ThreadPoolExecutor(options.jobs) as pool:
        settings = (options.cache or Path(fresh), options.arch, policy)
        builder = (Builder if options.stock else WithoutFallback)(*settings)
        builder.prepare("cuda")
        kinds = []
        found = pool.map(lambda answer: classify(builder, answer), answers)
        for answer, (kind, note) in zip(answers, found, strict=True):
            kinds.append(kind)
            print(f"{answer[0].relative_to(options.folder)}\t{kind}\t{note}", flush=True)
        counts = Counter(kinds)
        print(
            f"\n{len(answers)} answers", *(f"{n:5} {kind}" for kind, n in counts.items()), sep="\n"
        )
        compiling = counts[FAST] + counts[STOCK] + counts[UNTRIED]
        print(f"fast share of those that compile: {counts[FAST] / max(compiling, 1):.1%}")
        if options.check:
            check(Builder(*settings), pool, answers, kinds, options.check)


if __name__ == "__main__":
    main()
