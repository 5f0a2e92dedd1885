"""Run as a script, with nothing of the user's on the path: does a problem do what its original did?

It needs only torch and numpy, since fuseloop may itself lie in a folder that is left out.
"""

import json
import random
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any


def seed(device: Any) -> None:
    """For dropout. `torch.manual_seed` would seed every GPU."""
    import numpy as np
    import torch

    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)
    if device.type == "cuda":
        torch.cuda.init()
        torch.cuda.default_generators[device.index].manual_seed(0)


def plain(value: Any, device: Any = "cpu") -> Any:
    import torch

    if isinstance(value, dict):
        return {key: plain(item, device) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(plain(item, device) for item in value)
    return value.detach().to(device) if torch.is_tensor(value) else value


def _compare(got: Any, wanted: Any, name: str, on_gpu: bool) -> None:
    import torch

    def message(text: str) -> str:
        return f"{name} is not the original's. {text}"

    if isinstance(wanted, tuple | list | dict):
        keys = wanted.keys() if isinstance(wanted, dict) else range(len(wanted))
        assert type(got) is type(wanted) and len(got) == len(wanted), message("")
        for key in keys:
            _compare(got[key], wanted[key], f"{name}[{key!r}]", on_gpu)
    elif torch.is_tensor(wanted) and wanted.is_floating_point():
        # The same operations, but other threads or TF32 settings may round otherwise.
        share = max(2 * torch.finfo(wanted.dtype).eps, 5e-3 if on_gpu else 1e-5)
        sizes = wanted.abs()[wanted.abs() < 1e4 * 0.99]
        atol = share * float(sizes.max()) if len(sizes) else 0
        torch.testing.assert_close(got, wanted, rtol=share, atol=atol, equal_nan=True, msg=message)
    elif isinstance(wanted, str | None):
        assert got == wanted, message("")
    else:
        torch.testing.assert_close(got, wanted, equal_nan=True, msg=message)


def _check(file: str, device_name: str) -> None:
    import torch

    device, problem = torch.device(device_name), runpy.run_path(file)
    captured = problem["CAPTURED"]
    data = torch.load(captured["data"], weights_only=True)
    outputs = torch.load("outputs", weights_only=True)
    for number, (inputs, wanted) in enumerate(zip(data["inputs"], outputs, strict=True)):
        model = problem["Model"](*problem["get_init_inputs"]()).to(device)
        if captured["mode"] == "eval":
            model.eval()
        own = {name: tensor.dtype for name, tensor in model.state_dict().items()}
        odd = own.items() ^ {name: tensor.dtype for name, tensor in data["weights"].items()}.items()
        assert not odd, f"The state_dict differs from the original's at {min(dict(odd))}."
        model.load_state_dict(data["weights"])
        with torch.no_grad():
            seed(device)
            got = plain(model(*plain(inputs, device)))
            _compare(got, wanted, f"Call {number}'s output", device.type == "cuda")
            problem["get_inputs"].__globals__["call"] = number
            try:
                model(*plain(problem["get_inputs"](), device))
            except Exception as error:
                raise ValueError(
                    f"It fails on random inputs like call {number}'s: {error}"
                ) from error


if __name__ == "__main__":
    file, device, *packages = sys.argv[1:]
    sys.path += packages
    try:
        _check(file, device)
        report: dict[str, object] = {"imported": sorted(sys.modules)}
    except Exception as error:
        lines = [f.line for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        place = f" (at `{lines[-1]}`)" if lines else ""
        kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
        report = {"error": f"{kind}{error}{place}"}
    Path("report.json").write_text(json.dumps(report))
