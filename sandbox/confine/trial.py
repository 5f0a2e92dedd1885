"""A script that `detect` runs confined. It fails unless it can work, and is kept in."""

import os
import sys


def opens(path: str, flags: int) -> bool:
    try:
        os.close(os.open(path, flags))
    except OSError:
        return False
    return True


def main(hidden: str, owner: str) -> None:
    for path in ("made", "/dev/null"):
        if not opens(path, os.O_WRONLY | os.O_CREAT):
            sys.exit(f"a confined process cannot write to {path}")
    if not opens("/proc/self/status", os.O_RDONLY):
        sys.exit("a confined process cannot read /proc/self")
    if opens(hidden, os.O_RDONLY) or opens(__file__, os.O_WRONLY):
        sys.exit("a confined process can still reach the user's files")
    # In a PID namespace, the owner's number may be this process's own.
    if int(owner) != os.getpid() and opens(f"/proc/{owner}/environ", os.O_RDONLY):
        sys.exit("a confined process can still read the variables of others")


if __name__ == "__main__":
    main(*sys.argv[1:])
