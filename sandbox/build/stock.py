"""The build that a user of the kernel gets: PyTorch's own."""

import json
import sys
from pathlib import Path

from sandbox.build.kernels import describe_kernels
from sandbox.build.records import BuildRequest, Outcome
from sandbox.build.workshop import Built, Workshop, capped
from sandbox.errors import MachineError


def build_stock(request: BuildRequest, shop: Workshop) -> Built:
    shop.write("arguments.json", json.dumps(request.model_dump(exclude={"arch_list"})))
    shop.write("stock_job.py", Path(__file__).with_name("stock_job.py").read_text())
    env = {
        "TORCH_CUDA_ARCH_LIST": request.arch_list or "",
        # These make nvcc tell what it made, and change none of it.
        "NVCC_APPEND_FLAGS": "--resource-usage --keep",
    }
    done = shop.run(sys.executable, "-B", "stock_job.py", env=env)
    if done.limit is None and "started" not in done.output.splitlines():
        shop.check_machine(done.output)
        raise MachineError(f"PyTorch's extension builder does not start:\n{done.output[-2000:]}")
    log = _without_commands(shop.text("stock.log"))
    library = shop.read("library.so") if done.code == 0 else None
    if library is None:
        return shop.failure("stock", done, log)
    kernels = describe_kernels(shop.text("*.ptx"), log)
    return Built(Outcome(method="stock", log=capped(log), kernels=kernels), library)


def _without_commands(log: str) -> str:
    return "\n".join(line for line in log.splitlines() if "-DTORCH_EXTENSION_NAME=" not in line)
