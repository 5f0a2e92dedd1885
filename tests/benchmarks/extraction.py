"""Runs the reply parser over real replies, and checks it against a search by brute force.

    python tests/benchmarks/extraction.py FOLDER...

Reads every .txt and .md file under the folders. The search knows nothing of fences or reasoning:
it parses the indented lines after each `class ModelNew`, and asks for a `forward` that returns.
Exits with 1 if it finds a whole ModelNew in a reply for which the parser gives no code.
"""

import ast
import re
import sys
import textwrap
import time
from collections import Counter
from pathlib import Path

from agent import syntax
from agent.extract import extract

CLASS = re.compile(r"^([ \t]*)class ModelNew\b.*\n(?:\1[ \t].*\n|[ \t]*(?:#.*)?\n)*", re.MULTILINE)


def whole_classes(reply):
    for match in CLASS.finditer(reply + "\n"):
        try:
            (node,) = syntax.parse(textwrap.dedent(match[0])).body
        except SyntaxError:
            continue
        forwards = [each for each in node.body if getattr(each, "name", "") == "forward"]
        if any(isinstance(each, ast.Return) for forward in forwards for each in ast.walk(forward)):
            yield ast.dump(node)


def outcome(reply, extraction):
    whole = list(whole_classes(reply))
    if extraction.code is None:
        return "MISSED" if whole else f"no code: {extraction.reason}"
    try:
        syntax.parse(extraction.code)
    except SyntaxError:
        return "code, with a syntax error"
    if whole[-1:] != list(whole_classes(extraction.code))[-1:]:
        return "code, but not the search's last ModelNew"
    if syntax.undefined_names(extraction.code):
        return "code, with an undefined name"
    return "code"


def main(folders):
    files = [
        p for folder in folders for p in Path(folder).rglob("*") if p.suffix in (".txt", ".md")
    ]
    counts = Counter()
    slowest_s = 0
    for path in sorted(files):
        reply = path.read_text(errors="replace")
        started = time.process_time()
        extraction = extract(reply)
        slowest_s = max(slowest_s, time.process_time() - started)
        result = outcome(reply, extraction) if reply.strip() else "empty file"
        counts[result] += 1
        if result not in ("code", "empty file"):
            print(f"{path}: {result}", file=sys.stderr)
    for result, count in counts.most_common():
        print(f"{count:6}  {result}")
    print(f"{len(files):6}  in all; the slowest took {slowest_s * 1000:.0f} ms")
    return 1 if counts["MISSED"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
