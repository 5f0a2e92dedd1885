"""Loads every problem in some folders, and sets each of its constants in turn.

    python tests/benchmarks/loading.py KernelBench/level1 KernelBench/level2 KernelBench/level3

Exits with 1 if a problem does not load, or if an override changes anything else.
"""

import ast
import sys

from agent import syntax
from agent.problems import overrides
from agent.problems.load import load_each
from sandbox.problem import Problem


def others(source, name):
    """The statements that have nothing to do with `name`."""
    return {
        ast.dump(statement)
        for statement in syntax.parse(source).body
        if name not in syntax.defined_names(ast.Module([statement], []))
    }


def is_set_cleanly(source, name):
    changed = overrides.apply(source, {name: "987654"})
    return "987654" in changed and others(source, name) <= others(changed, name)


def main(folders):
    loaded = load_each(folders)
    problems = [each for each in loaded if isinstance(each, Problem)]
    faults = [str(each) for each in loaded if not isinstance(each, Problem)]
    cases = [(each, name) for each in problems for name in overrides.constants(each.source)]
    faults += [
        f"{each.name}: {name}" for each, name in cases if not is_set_cleanly(each.source, name)
    ]
    print(
        f"{len(problems)} of {len(loaded)} loaded, {len(cases)} constants set, {len(faults)} faults"
    )
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
