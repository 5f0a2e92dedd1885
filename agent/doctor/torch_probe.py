"""A script that tries torch and prints what it finds, so that the agent need not import it."""

import json
import sys
from collections.abc import Callable


def _failure_of(trial: Callable[[], object]) -> str | None:
    try:
        trial()
    except Exception as error:
        return str(error).strip().partition("\n")[0] or repr(error)
    return None


def main() -> None:
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = [
        {"name": each.name, "arch": f"sm_{each.major}{each.minor}", "bytes": each.total_memory}
        for each in map(torch.cuda.get_device_properties, range(count))
    ]
    found = {
        "version": torch.__version__,
        "cuda": torch.version.cuda,
        "gpus": gpus,
        "gpu_failure": _failure_of(lambda: torch.ones(2, device="cuda").sum().item()),
        "triton_failure": _failure_of(lambda: __import__("triton")),
        "triton": getattr(sys.modules.get("triton"), "__version__", None),
    }
    print(json.dumps(found))


if __name__ == "__main__":
    main()
