"""`elsewhere.py SETTING COMMAND...` runs a command as another machine or user would.

Each setting is made in namespaces of this process's own, and leaves the machine as it was.
"""

import os
import sys
from pathlib import Path

from sandbox.confine import linux, visible

CANNOT = 77
NEW_MOUNTS, NEW_USERS = 0x20000, 0x10000000
BIND, RECURSIVE, PRIVATE = 0x1000, 0x4000, 0x40000
NOBODY = 65534


def own_mounts():
    linux.call("unshare", NEW_MOUNTS)
    linux.call("mount", None, "/", None, RECURSIVE | PRIVATE, None)


def own_users():
    user, group = os.geteuid(), os.getegid()
    linux.call("unshare", NEW_USERS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    Path("/proc/self/gid_map").write_text(f"0 {group} 1")


def ordinary_user():
    """Python or the checkout may be in root's home, so closed folders are rebuilt around them."""
    own_mounts()
    needed = [Path(it).resolve() for it in (sys.base_prefix, sys.prefix, visible.PACKAGE.parent)]
    # Outer folders first: a venv mounted before its checkout would leave that there, but empty.
    handles = {path: os.open(path, os.O_PATH) for path in sorted(needed)}
    for path, handle in handles.items():
        for folder in reversed(path.parents):
            if folder.exists() and not folder.stat().st_mode & 0o001:
                linux.call("mount", "tmpfs", str(folder), "tmpfs", 0, "mode=755")
        if not path.exists():
            path.mkdir(parents=True)
            linux.call("mount", f"/proc/self/fd/{handle}", str(path), None, BIND | RECURSIVE, None)
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    os.environ.update(USER="nobody", LOGNAME="nobody", HOME="/nonexistent", TMPDIR="/tmp")
    for path in needed:
        os.chdir(path)  # fails if the folder itself is closed


def masked_proc():
    own_users()
    own_mounts()
    linux.call("mount", "/dev/null", "/proc/version", None, BIND, None)


def no_namespaces():
    own_users()
    Path("/proc/sys/user/max_user_namespaces").write_text("0")  # for this user namespace alone


if __name__ == "__main__":
    try:
        globals()[sys.argv[1]]()
    except OSError as error:
        print(error, file=sys.stderr)
        sys.exit(CANNOT)
    os.execv(sys.argv[2], sys.argv[2:])
