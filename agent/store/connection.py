"""Opens the file: ours, not newer than we are, and migrated.

The journal stays SQLite's default. With a write-ahead log, a killed process would leave paid
replies in a second file, and the database alone would not be enough to resume.
"""

import sqlite3
from pathlib import Path

from agent.errors import InputError

APPLICATION_ID = int.from_bytes(b"fusl")
VERSION = 1
"""The number of migrations."""
BUSY_TIMEOUT_S = 120


def connect(path: Path, *, create: bool) -> sqlite3.Connection:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --db the path of a file.")
    if not create and not path.exists():
        raise InputError(f"There is no database at {path}. Run `agent solve`, or name it by --db.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, check_same_thread=False)
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"Cannot open {path}: {error}. Give --db another path.") from error
    try:
        if _version(connection, path) < VERSION:
            _migrate(connection, path)
    except BaseException:
        connection.close()
        raise
    return connection


def _version(connection: sqlite3.Connection, path: Path) -> int:
    not_ours = InputError(f"{path} is not a fuseloop database. Give --db another path.")
    try:
        owner, version, tables = connection.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
            raise not_ours from error
        raise
    if owner != APPLICATION_ID and (owner or version or tables):
        raise not_ours
    if version > VERSION:
        raise InputError(f"{path} was written by a newer fuseloop. Upgrade, or give another --db.")
    return int(version)


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    # Imported late: sqlite-utils loads numpy and pandas, which reading has no use for.
    from sqlite_utils import Database

    from agent.store.migrations import migrations

    db = Database(connection, execute_plugins=False)
    with connection:
        # Another process may be doing the same: take the lock, then look again.
        connection.execute("BEGIN IMMEDIATE")
        _version(connection, path)
        migrations.apply(db)
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {VERSION}")
