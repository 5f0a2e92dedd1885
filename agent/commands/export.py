"""`agent export`."""

import sys
import tempfile
from collections.abc import Iterable, Sized
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from agent.commands.closing import check_output
from agent.commands.judge_options import COUNT, Flags, Number, device_option, sandbox_options
from agent.commands.options import db_option, together
from agent.commands.run_filters import filters_from, run_filters
from agent.commands.search_options import confirm_option
from agent.commands.verifying import verified
from agent.display.tables import print_err
from agent.errors import Exit, InputError
from agent.export import benchmark, hub, transcripts
from agent.export.dialogues import Dialogues, DpoRow, SftRow
from agent.export.kernels import KernelRow, kernel_row
from agent.export.package import folder as package
from agent.export.pairs import pairs
from agent.export.selection import Pick, Selection, wanted_runs
from agent.export.tables import json_lines, write_lines, write_rows
from agent.export.target import Target, find_target
from agent.files import replacing
from agent.plural import counted
from agent.store.store import Store

FORMATS = ("kernels", "sft", "dpo", "transcript", "kernelbench", "package")
OF_KERNELS = ("kernels", "sft", "dpo", "kernelbench", "package")
APPLIES_TO = {
    "top": ("kernels", "sft", "kernelbench"),
    "whole_path": ("sft",),
    "reasoning": ("sft", "dpo"),
    "parquet": ("kernels", "sft", "dpo"),
    "test_share": ("kernels", "sft", "dpo"),
    "name": ("package",),
    "with_data": ("package",),
    **dict.fromkeys(("min_speedup", "hardware", "drafts", "verify"), OF_KERNELS),
}
WANTED = {
    "kernels": "verified kernel",
    "sft": "verified answer to a stored prompt",
    "dpo": "pair of a verified and a worse answer to one prompt",
    "kernelbench": "verified kernel for one of KernelBench's problems",
    "package": "verified kernel",
}
TEST_SHARE = 0.1

kernel_filters = together(
    click.option("--top", type=COUNT, help="Kernels for each problem and device.  [default: 1]"),
    click.option("--min-speedup", type=Number(0), help="Only kernels at least this fast."),
    click.option("--hardware", metavar="TEXT", help="Only devices with this in their name."),
    click.option(
        "--drafts/--no-drafts",
        default=None,
        help="The drafter's kernels too.  [default: in all but sft and dpo]",
    ),
)


@click.command("export")
@click.option("--format", "form", type=click.Choice(FORMATS), default="kernels", show_default=True)
@click.option("-o", "--output", metavar="PATH", help="A .jsonl or .parquet file, or a folder.")
@run_filters
@kernel_filters
@click.option("--whole-path", is_flag=True, help="For sft: every turn that led to the kernel.")
@click.option("--reasoning", is_flag=True, help="For sft and dpo: keep it, between <think> tags.")
@click.option("--parquet", is_flag=True, help="Parquet files in a folder, and not JSON Lines.")
@click.option(
    "--test-share",
    type=Number(0, 1, max_open=True),
    help=f"Of the problems, for a folder's test split.  [default: {TEST_SHARE}]",
)
@click.option("--name", help="For a package: what to import it as.  [default: fused_PROBLEM]")
@click.option(
    "--with-data", is_flag=True, help="For a package: add the captured weights and inputs."
)
@click.option("--verify", is_flag=True, help="Judge each kernel again on this machine first.")
@device_option
@confirm_option
@sandbox_options
@db_option
def export(form: str, **flags: Any) -> None:
    """Write the best verified kernels as a dataset, one as a package, or runs as transcripts.

    Without -o, JSON Lines go to stdout. A folder gets a split by problem and a dataset card.
    """
    _check_flags(form, flags)
    with Store(flags["db"]) as store:
        check_output(Path(flags["output"]) if flags["output"] else None, 1, flags["db"])
        target = find_target(form, flags["output"], parquet=flags["parquet"])
        if form == "transcript":
            written = counted(_export_runs(store, target, flags), "run")
        else:
            written = _export_kernels(form, store, target, flags)
    if target.path:
        print_err(f"Wrote {written} to {target.path}.")


def _check_flags(form: str, flags: Flags) -> None:
    for name, formats in APPLIES_TO.items():
        if flags[name] and form not in formats:
            flag = name.replace("_", "-")
            raise InputError(f"--{flag} is for --format {', '.join(formats)}, and not {form}.")
    if flags["name"]:
        package.check_name(flags["name"])


def _export_runs(store: Store, target: Target, flags: Flags) -> int:
    run_ids = [run["id"] for run in wanted_runs(store, filters_from(flags, store))]
    _check_any(run_ids, "run")
    if target.path is None:
        _print(transcripts.lines_of(store, run_ids))
    elif target.is_folder:
        transcripts.write_each(target.path, store, run_ids)
    else:
        with replacing(target.path) as partial:
            write_lines(partial, transcripts.lines_of(store, run_ids))
    return len(run_ids)


def _export_kernels(form: str, store: Store, target: Target, flags: Flags) -> str:
    selection = _selection(form, store, flags)
    for reason, count in selection.left_out.items():
        print_err(f"Left out {counted(count, 'run')} {reason}.")
    dataset = _dataset(form, selection, flags)
    with ExitStack() as stack:
        if flags["verify"]:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            scratch = stack.enter_context(Store(folder / "verify.db", create=True))
            picks = verified(dataset.picks, selection, scratch, flags)
        else:
            picks = dataset.picks()
        _check_any(picks, WANTED[form])
        if form == "package":
            return _export_package(picks, selection, target, flags)
        _write(dataset, picks, selection, target, flags)
    return counted(len(picks), "row")


def _export_package(picks: list[Pick], selection: Selection, target: Target, flags: Flags) -> str:
    assert target.path
    kernel = package.only_kernel(picks, selection)
    name = flags["name"] or package.default_name(kernel)
    package.write_package(target.path, kernel, name, with_data=flags["with_data"])
    if kernel.attempt.speedup < 1:
        print_err("This kernel measured slower than PyTorch.")
    return f"the package {name}, for `pip install`,"


def _selection(form: str, store: Store, flags: Flags) -> Selection:
    dialogues, for_benchmark = form in ("sft", "dpo"), form == "kernelbench"
    given = {name: flags[name] for name in ("top", "min_speedup", "hardware") if flags[name]}
    given["drafts"] = not dialogues if flags["drafts"] is None else flags["drafts"]
    if for_benchmark and not flags["suites"]:
        given["suites"] = [benchmark.SUITE]
    filters = replace(filters_from(flags, store), **given)
    return Selection(store, filters, dialogues=dialogues, benchmark=for_benchmark)


def _dataset(form: str, selection: Selection, flags: Flags) -> hub.Dataset:
    dialogues = Dialogues(selection, flags["whole_path"], flags["reasoning"])
    if form == "sft":
        return hub.Dataset(form, SftRow, selection.best, dialogues.sft_row)
    if form == "dpo":
        return hub.Dataset(form, DpoRow, lambda: pairs(selection), dialogues.dpo_row)
    return hub.Dataset(form, KernelRow, selection.best, lambda p: kernel_row(selection.load(p[0])))


def _write(
    dataset: hub.Dataset, picks: list[Pick], selection: Selection, target: Target, flags: Flags
) -> None:
    rows = map(dataset.row, picks)
    if target.path is None:
        _print(json_lines(rows))
    elif dataset.name == "kernelbench":
        if len(benchmark.write_run_folder(target.path, picks, selection)) > 1:
            print_err(
                "KernelBench grades one level a folder. --suite KernelBench/level1 picks one."
            )
    elif target.is_folder:
        share = TEST_SHARE if flags["test_share"] is None else flags["test_share"]
        splits = hub.split_by_problem(picks, selection.runs, share)
        hub.write_folder(target.path, dataset, splits, selection, parquet=target.parquet)
    else:
        with replacing(target.path) as partial:
            write_rows(partial, dataset.kind, rows, parquet=target.parquet)


def _print(lines: Iterable[str]) -> None:
    """As UTF-8, whatever the locale."""
    sys.stdout.buffer.writelines(line.encode() for line in lines)
    sys.stdout.buffer.flush()


def _check_any(found: Sized, wanted: str) -> None:
    if not found:
        print_err(f"Nothing was written: no {wanted} passes the filters. See `agent runs`.")
        raise click.exceptions.Exit(Exit.UNVERIFIED)
