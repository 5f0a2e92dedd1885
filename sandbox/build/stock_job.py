"""Runs confined, as a program: PyTorch's own `load_inline`, stopped short of loading."""

import json
import os
import sys
import traceback
from pathlib import Path


def main() -> int:
    from torch.utils import cpp_extension

    arguments = json.loads(Path("arguments.json").read_text())
    # From here on, a failure is the request's and not the machine's.
    print("started", flush=True)
    with Path("stock.log").open("w") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())

    def keep(name: str, folder: str, is_python_module: bool) -> None:
        Path(folder, f"{name}.so").replace("library.so")

    cpp_extension._import_module_from_library = keep
    try:
        cpp_extension.load_inline(**arguments, build_directory=str(Path.cwd()), verbose=True)
    except Exception as error:
        print(*traceback.format_exception_only(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
