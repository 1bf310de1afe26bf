"""A query for one value beside a session's work, such as the number of rows in a loader's source."""

import glob
from contextlib import suppress
from decimal import Decimal
from fnmatch import fnmatchcase
from pathlib import Path

from loadplan.databases.base import DatabaseError
from loadplan.databases.pool import Pool
from loadplan.model.topology import Connection
from loadplan.scenarios.session import Session

NULL = "null"


class RejectedQueryError(DatabaseError):
    """The database has answered, and asking again would not help."""


def measure(pool: Pool, connection: Connection | None, query: str, session: Session) -> str:
    """The value as a SQL literal. `query` is what follows SELECT, or with no connection two lines of file patterns."""
    if not connection:
        return str(_last_change(session.host.folder, *query.split("\n", 1)))
    with pool[connection].client(session) as client, session.interruptible(client.interrupt):
        try:
            value = client.command(f"select {query}")[0][0]
        except DatabaseError as error:
            if error.lost or error.conflict or session.interrupted:
                raise
            raise RejectedQueryError(str(error)) from None
    if value is None:
        return NULL
    if isinstance(value, int | float | Decimal):
        return str(value)
    text = str(value).replace("\\", "\\\\") if connection.dialect == "mysql" else str(value)
    return "'" + text.replace("'", "''") + "'"


def _last_change(folder: Path, read: str, written: str) -> int:
    """Of the files that match both; 0 if there are none. Unlike mtime, ctime also moves when a file is moved in."""
    latest = 0
    for pattern in (read, f"{read}/**"):
        for name in glob.iglob(pattern, root_dir=folder, recursive=True):  # noqa: PTH207 - it may be absolute
            if (fnmatchcase(name, written) or fnmatchcase(name, f"{written}/*")) and (folder / name).is_file():
                with suppress(OSError):
                    latest = max(latest, (folder / name).stat().st_ctime_ns)
    return latest
