"""Preloaded by a server, makes it do without what an older kernel or a container lacks."""

import os

from sandbox.confine import landlock, namespaces

VERSION = min(landlock.version(), int(os.environ["LANDLOCK_VERSION"]))
landlock.version = lambda: VERSION
namespaces.can_have_own_pids = lambda: False
