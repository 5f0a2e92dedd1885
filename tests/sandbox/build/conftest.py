import os
from pathlib import Path

import pytest

from sandbox.build.builder import Builder
from sandbox.build.toolchain import find_cuda
from sandbox.confine.detect import detect
from sandbox.confine.policy import Policy
from sandbox.errors import MachineError


@pytest.fixture(scope="session")
def policy():
    return Policy(isolation=detect())


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return Path(os.environ.get("AGENT_CACHE") or tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def builder(cache, policy):
    """For the GPU that is there, or else for an H100: nvcc needs none."""
    import torch

    found = torch.cuda.is_available() and torch.cuda.get_device_capability()
    return Builder(cache, "{}.{}".format(*found or (9, 0)), policy)


@pytest.fixture(scope="session")
def nvcc():
    try:
        return find_cuda()
    except MachineError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def sources():
    return {path.name: path.read_text() for path in Path(__file__).with_name("sources").iterdir()}


@pytest.fixture(scope="session")
def run_candidate(builder, tmp_path_factory):
    """Runs Python text with the hook in place. Gives its globals, and the builds' results."""
    from torch.utils import cpp_extension

    from sandbox.build import hook

    def run(text, stock=False, **given):
        results = []

        def send(request):
            results.append(result := builder.build(request, text, stock=stock))
            return result, result.library and os.open(result.library, os.O_RDONLY)

        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(tmp_path_factory.mktemp("runner"))
            for name in ("load", "load_inline"):
                patch.setattr(cpp_extension, name, getattr(cpp_extension, name))
            hook.install(send)
            scope = {"load_inline": cpp_extension.load_inline, "load": cpp_extension.load, **given}
            exec(text, scope)
        return scope, results

    return run


@pytest.fixture(scope="session")
def load(run_candidate):
    """Calls the hooked `load_inline`. Gives the module, and the build's result."""

    def load(stock=False, **arguments):
        scope, (result,) = run_candidate("module = load_inline(**given)", stock, given=arguments)
        return scope["module"], result

    return load
