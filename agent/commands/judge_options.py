"""Options that say how problems are loaded and candidates judged."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import click

from agent.commands.options import option, together
from agent.errors import InputError
from agent.loop.job import DEFAULT_JOBS
from sandbox import settings as choices
from sandbox.devices import default_device
from sandbox.settings import Settings

Flags = Mapping[str, Any]


class Count(click.IntRange):
    name = "integer"


class Number(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def _ray_address(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"auto|[\w.:\[\]-]+:[0-9]{1,5}", text):
        raise click.BadParameter("give the head's HOST:PORT, or auto.")
    return text


def _choice(literal: object) -> click.Choice[str]:
    return click.Choice(get_args(literal))


POSITIVE = Number(0, min_open=True)
COUNT = Count(1)
HOME_OF = {"cuda": "cuda", "triton": "cuda", "cpp": "cpu"}

device_option = together(
    option(
        "--device",
        metavar="cpu|cuda[:N,...]",
        help="cuda is every free GPU.  [default: cuda where there is a GPU]",
    )
)
set_option = together(
    option(
        "--set",
        "overrides",
        multiple=True,
        metavar="NAME=VALUE",
        help="Override a module-level constant of the problem.",
    )
)
sandbox_options = together(
    option(
        "--allow-read",
        multiple=True,
        type=click.Path(exists=True, resolve_path=True),
        help="Let candidates read this path too.",
    ),
    option("--no-isolation", is_flag=True, help="Run candidates unconfined."),
    option("--ray", metavar="ADDRESS", callback=_ray_address, help="Judge on this Ray cluster."),
    option(
        "--jobs",
        type=COUNT,
        default=DEFAULT_JOBS,
        help="Model calls at once; half as many problems, or one for each device.",
    ),
)
timing_options = together(
    option(
        "--baseline",
        type=_choice(choices.Baseline),
        help="The costliest one to measure.  [default: compile]",
    ),
    option(
        "--timeout",
        "timeout_s",
        type=POSITIVE,
        metavar="SECONDS",
        help="For a candidate's run, build aside.  [default: 120]",
    ),
)
judge_options = together(
    device_option,
    option("--backend", type=_choice(choices.Backend), help="[default: cuda on a GPU, else cpp]"),
    option(
        "--precision",
        type=_choice(choices.Precision),
        help="The arithmetic allowed inside.  [default: tf32]",
    ),
    option("--mode", type=_choice(choices.Mode), help="[default: train]"),
    option(
        "--protocol", type=_choice(choices.Protocol), help="Whose rules judge.  [default: fuseloop]"
    ),
    timing_options,
    option("--backward", is_flag=True, help="Ask for, check and time gradients too."),
    option(
        "--shapes",
        multiple=True,
        metavar="NAME=A,B,...",
        help="Judge at each of these values of a constant, and rank by the geometric mean.",
    ),
    option("--any-shape", is_flag=True, help="Require a right answer at other sizes too."),
    option("--max-kernels", type=COUNT, help="The most launches in a forward pass."),
    option("--seed", type=Count(0, 2**31 - 1), help="For inputs and weights.  [default: 0]"),
    option("--allow-no-kernel", is_flag=True, help="An answer that is all PyTorch may be best."),
    set_option,
    sandbox_options,
)


def settings_from(flags: Flags, base: Settings | None = None) -> Settings:
    """The flags that were given, over `base` or else the defaults for this machine."""
    given = {name: flags[name] for name in Settings.model_fields if flags.get(name) is not None}
    if "device" in given:
        given["device"] = re.sub(r"(?<=[0-9]),cuda:", ",", given["device"])
    if base is None:
        device = given.get("device") or HOME_OF.get(given.get("backend", "")) or _best_device(flags)
        given = {"backend": "cpp" if device == "cpu" else "cuda"} | given | {"device": device}
    try:
        settings = Settings.model_validate((base.model_dump() if base else {}) | given)
    except ValueError as error:
        raise InputError(
            f"--device {given['device']}: give cpu, cuda or cuda:N, or a list such as cuda:0,2."
        ) from error
    if not settings.device.startswith(home := HOME_OF[settings.backend]):
        raise InputError(
            f"The {settings.backend} backend runs on --device {home}, not on {settings.device}."
        )
    if settings.backward and settings.protocol == "kernelbench":
        raise InputError("KernelBench's protocol has no backward pass. Leave out --backward.")
    return settings


def _best_device(flags: Flags) -> str:
    if not flags.get("ray"):
        return default_device()
    from sandbox.pool.cluster import has_gpu

    return "cuda" if has_gpu(flags["ray"]) else "cpu"


def sizing_from(flags: Flags) -> tuple[dict[str, str], dict[str, str]]:
    """`--set` and `--shapes`, as the loader takes them."""
    return overrides_from(flags["overrides"]), overrides_from(flags["shapes"], "--shapes")


def overrides_from(pairs: Sequence[str], flag: str = "--set") -> dict[str, str]:
    overrides = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"{flag} {pair}: give NAME=VALUE, such as batch_size=8.")
        overrides[name.strip()] = value
    return overrides
