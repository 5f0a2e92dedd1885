"""Which devices this machine offers, found without importing torch."""

import importlib.util
import os
from pathlib import Path

from sandbox import driver
from sandbox.errors import MachineError

# Importing torch's build tools asks whether there is a GPU. Under these variables the answer is no,
# and neither CUDA nor NVML is started: a forked child could use neither.
BLIND = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1", "CUDA_VISIBLE_DEVICES": ""}


def seeing(visible: str) -> dict[str, str]:
    """Undoes `BLIND` in a child, for one device."""
    return {"PYTORCH_NVML_BASED_CUDA_CHECK": "0", "CUDA_VISIBLE_DEVICES": visible}


def torch_has_cuda() -> bool:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        return False
    return (Path(spec.origin).parent / "lib" / "libtorch_cuda.so").exists()


def default_device() -> str:
    return "cuda" if torch_has_cuda() and driver.device_count() else "cpu"


def visible_id(device: str) -> str:
    """The `CUDA_VISIBLE_DEVICES` under which a process sees `device` and no other."""
    if device == "cpu":
        return ""
    index, count = int(device.partition(":")[2].partition(",")[0] or 0), driver.device_count()
    if not count:
        raise MachineError("No CUDA device was found. Pass --device cpu, or see `agent doctor`.")
    if index >= count:
        raise MachineError(f"There is no {device}. Give --device cuda, or up to cuda:{count - 1}.")
    if not torch_has_cuda():
        raise MachineError("This torch was built without CUDA. Install a CUDA build of it.")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[index].strip() if visible else str(index)
