"""Options that choose among stored runs.

No AGENT_* variable sets them: one that is meant for `solve` must not thin out a dataset.
"""

from typing import get_args

import click

from agent.commands.judge_options import Flags
from agent.commands.options import together
from agent.export.selection import SETTINGS, Filters, check_suites
from agent.store.store import Store
from sandbox.settings import Backend, Precision, Protocol

run_filters = together(
    click.option("--run", "runs", multiple=True, metavar="RUN", help="Only this run."),
    click.option("--suite", "suites", multiple=True, metavar="NAME", help="Only its problems."),
    click.option(
        "--exclude-suite",
        "excluded_suites",
        multiple=True,
        metavar="NAME",
        help="None of its problems: KernelBench, KernelBench/level2 or fuseloop.",
    ),
    *(
        click.option(
            f"--{name}", type=click.Choice(get_args(kind)), help="Only runs with this one."
        )
        for name, kind in zip(SETTINGS, (Backend, Precision, Protocol), strict=True)
    ),
)


def filters_from(flags: Flags, store: Store) -> Filters:
    check_suites(store, [*flags["suites"], *flags["excluded_suites"]])
    given = {name: flags[name] for name in ("suites", "excluded_suites", *SETTINGS)}
    return Filters(runs=[store.find(name) for name in flags["runs"]], **given)
