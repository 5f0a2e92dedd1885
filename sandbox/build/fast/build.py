"""The fast build: the stock build's files and flags, against thin headers and a bridge."""

from sandbox.build.errors import parse_errors
from sandbox.build.fast.certainty import certain_errors
from sandbox.build.fast.code import Code
from sandbox.build.fast.declined import Declined
from sandbox.build.fast.flags import SPARE_LOOKUPS, Flags
from sandbox.build.fast.kit import TORCH_SYMBOL, Kit
from sandbox.build.fast.nvcc import LAST_STEPS, OBJECTS, nvcc_steps
from sandbox.build.fast.prelude import Prelude
from sandbox.build.fast.steps import Step, command, run_steps
from sandbox.build.kernels import describe_kernels
from sandbox.build.records import BuildRequest, Outcome
from sandbox.build.units import CPP, CUDA, units
from sandbox.build.workshop import Built, Workshop, capped

# Beyond this, torch's headers are not what takes the time.
MAX_SOURCE_CHARS = 500_000


def build_fast(request: BuildRequest, kit: Kit, shop: Workshop) -> Built:
    """A library, or errors that the stock build would give too. Otherwise raises `Declined`."""
    flags = Flags(request, kit.defaults, shop.host, shop.cuda)
    preludes = _write_sources(request, kit, flags, shop)
    steps = _steps(preludes, kit, flags, shop)
    done = run_steps(steps, shop, jobs=len(steps))
    logs = [shop.text(f"{step.name}.log") for step in steps]
    log = "".join(dict.fromkeys(logs))
    if done.limit is not None:
        return shop.failure("fast", done, log)
    library = shop.read("library.so") if done.code == 0 else None
    if library is None:
        shop.check_machine(log)
        return _true_errors(logs, preludes)
    needed = set(TORCH_SYMBOL.findall(shop.text("needed.txt")))
    if missing := needed - kit.exports(request.uses_cuda):
        raise Declined(f"no bridge has {min(missing)}")
    kernels = describe_kernels(shop.text("*.ptx"), log)
    return Built(Outcome(method="fast", log=capped(log), kernels=kernels), library)


def _write_sources(
    request: BuildRequest, kit: Kit, flags: Flags, shop: Workshop
) -> dict[str, Prelude]:
    if request.no_implicit_headers:
        raise Declined("it chooses its own headers")
    if request.cuda_sources and not request.uses_cuda:
        raise Declined("it has CUDA sources, but turns CUDA off")
    preludes = {}
    for name, text in units(request).items():
        if len(text) > MAX_SOURCE_CHARS:
            raise Declined("it is very long")
        survey = kit.cuda_survey if name == CUDA else kit.cpp_survey
        preludes[name] = Prelude(Code(text), survey, kit.operators, shop.host.torch)
        shop.write(name, text)
        for header, content in preludes[name].headers(flags.macros()).items():
            shop.write(f"thin-{name}/{header}", content)
    return preludes


def _steps(preludes: dict[str, Prelude], kit: Kit, flags: Flags, shop: Workshop) -> list[Step]:
    binding = command(*flags.cxx([f"thin-{CPP}"]), SPARE_LOOKUPS, "-c", CPP, "-o", "main.o")
    steps = [Step("binding", binding)]
    objects, last = ["main.o"], ["binding"]
    if CUDA in preludes:
        steps += nvcc_steps(flags.nvcc([f"thin-{CUDA}"]), preludes[CUDA].code.text, shop)
        objects += OBJECTS
        last += LAST_STEPS
    bridges = ("-Wl,--no-as-needed", *kit.bridges(shop.cuda is not None))
    link = command(shop.host.compiler.path, *objects, *flags.linker(), *bridges, "-o", "library.so")
    needed = "nm -D --undefined-only library.so >needed.txt"
    return [*steps, Step("link", f"{link}\n{needed}", after=tuple(last))]


def _true_errors(logs: list[str], preludes: dict[str, Prelude]) -> Built:
    found = [error for log in logs for error in certain_errors(log, preludes)]
    errors = tuple({(it.file, it.line, it.message): it for it in found}.values())
    if not errors:
        first = next((error.message for log in logs for error in parse_errors(log)), "it failed")
        raise Declined(f"this error may come from the thin headers: {first}")
    # The rest of the log may tell of gaps, which are not the candidate's errors.
    log = capped("\n".join(error.context for error in errors))
    repeatable = all(error.line for error in errors)
    return Built(Outcome(method="fast", errors=errors, log=log, repeatable=repeatable))
