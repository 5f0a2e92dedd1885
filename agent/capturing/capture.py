"""`agent.capture`. docs/capture.md is its manual."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import CodeType
from typing import Any

import torch
from torch import nn

from agent.capturing import CaptureError, check, original
from agent.capturing.calls import Call, Calls
from agent.capturing.origins import installed_paths
from agent.capturing.source import Source
from agent.capturing.tables import Arguments, Tables
from agent.capturing.tensors import cloned, tensors_in
from agent.files import replacing
from agent.problems.source import MAX_FILE_BYTES

_PRECISIONS = {torch.bfloat16: "bf16", torch.float16: "fp16"}


def capture(
    module: nn.Module,
    path: str | os.PathLike[str],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    calls: Sequence[Call] | None = None,
    init: Arguments | None = None,
    inline_tensors: bool = False,
    overwrite: bool = False,
) -> Path:
    """Writes `module` as the problem `path`, with its weights and inputs in a .pt file beside it.

    Give one example call as `args` and `kwargs`, or several as `calls=[(args, kwargs), ...]`.
    `init` and `inline_tensors` are for tensors that are in no checkpoint: an error asks for them.
    Nothing is written unless the problem gives the module's outputs in a fresh process.
    """
    path = Path(path)
    _check_free(path, overwrite)
    examples = _examples(args, kwargs, calls)
    module = original.copy_of(module)
    bound = Calls(module.forward, examples)
    named = [pair for call in bound.arguments for pair in call.items()]
    tensors = [t for name, value in named for t in tensors_in(value, f"The argument {name}")]
    device = original.device_of(module, tensors)
    ran: set[CodeType] = set()
    with original.own_random_state(device), torch.no_grad():
        outputs = [
            _output(module, number, call, device, ran) for number, call in enumerate(examples)
        ]
        source = Source(module, bound, ran, Tables(module, init or {}, inline_tensors))
    data = path.with_suffix(".pt")
    captured: dict[str, object] = {
        "data": data.name,
        "mode": "train" if module.training else "eval",
    }
    captured |= {**_precision([*module.parameters()] or tensors), "calls": len(examples)}
    inputs = [cloned(list(call.values()), "cpu") for call in bound.arguments]
    with tempfile.TemporaryDirectory(prefix="fuseloop-capture-") as name:
        folder = Path(name)
        torch.save({"weights": original.weights_of(module), "inputs": inputs}, folder / data.name)
        torch.save(outputs, folder / "outputs")
        imported = _verify(source.text(captured), folder, device)
        with replacing(path) as new_problem, replacing(data) as new_data:
            new_problem.write_text(source.text(captured, imported), encoding="utf-8")
            shutil.move(folder / data.name, new_data)
    return path


def _check_free(path: Path, overwrite: bool) -> None:
    if path.suffix != ".py":
        raise CaptureError(f"{path} must end in .py.")
    text = path.read_text(errors="replace") if path.is_file() else ""
    earlier = re.search(r'^CAPTURED = \{"data": "(.*?)"', text, re.MULTILINE)
    data = path.with_suffix(".pt")
    for file, is_ours in ((path, earlier), (data, earlier and earlier[1] == data.name)):
        if file.is_dir():
            raise CaptureError(f"{file} is a folder. Choose another name.")
        if file.exists() and not (is_ours or overwrite):
            raise CaptureError(
                f"{file} exists, and is not an earlier capture. "
                "Choose another name, or pass overwrite=True."
            )


def _examples(
    args: Sequence[Any], kwargs: Mapping[str, Any] | None, calls: Sequence[Call] | None
) -> Sequence[Call]:
    if calls is not None and (kwargs or not isinstance(args, tuple | list) or args):
        raise CaptureError("Give either args and kwargs, or calls, not both.")
    examples = [(args, kwargs or {})] if calls is None else list(calls)
    for example in list[object](examples) or [None]:
        match example:
            case [tuple() | list(), Mapping()]:
                continue
        raise CaptureError(
            "A call is a tuple of arguments and a dict of keywords, as in args=(x,), kwargs={} "
            "or calls=[((x,), {}), ...]."
        )
    return examples


def _output(
    module: nn.Module, number: int, call: Call, device: torch.device, ran: set[CodeType]
) -> Any:
    try:
        output = original.run(module, tuple(call[0]), dict(call[1]), device, ran)
    except Exception as error:
        raise CaptureError(f"The module itself fails on call {number}: {error!r}") from error
    if not list(tensors_in(output, "The output", is_result=True)):
        raise CaptureError(f"Call {number} returns no tensor, so there is nothing to check.")
    return check.plain(output)


def _precision(tensors: Sequence[torch.Tensor]) -> dict[str, str]:
    """That of most of the elements: a model in half precision may keep its norms in float32."""
    sizes = Counter[torch.dtype]()
    for tensor in tensors:
        sizes[tensor.dtype] += tensor.numel() * tensor.is_floating_point()
    precision = _PRECISIONS.get(max(sizes, key=lambda dtype: sizes[dtype], default=torch.float32))
    return {"precision": precision} if precision else {}


def _verify(text: str, folder: Path, device: torch.device) -> list[str]:
    """Gives the modules that running the problem imports."""
    if len(text.encode()) > MAX_FILE_BYTES:
        raise CaptureError("The problem's source is too large. Capture a smaller part.")
    file, report = folder / "captured_problem.py", folder / "report.json"
    file.write_text(text, encoding="utf-8")
    # -I and -S keep out PYTHONPATH, the working folder and editable installs.
    command = [sys.executable, "-I", "-S", check.__file__, str(file), str(device)]
    done = subprocess.run([*command, *installed_paths()], cwd=folder, capture_output=True)
    crash = f"Exit status {done.returncode}. {done.stderr.decode(errors='replace')[-2000:]}"
    result = json.loads(report.read_text()) if report.exists() else {"error": crash}
    if "error" in result:
        raise CaptureError(
            "The module did not survive being moved out of your code, so nothing was written. "
            f"{result['error']}\nCapture a smaller part, or one whose forward depends only on its "
            "arguments and attributes.",
            text,
        )
    return list(result["imported"])
