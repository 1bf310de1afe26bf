"""A query for one value beside a session's work, such as the number of rows in a loader's source."""

from decimal import Decimal

from loadplan.databases.base import DatabaseError
from loadplan.databases.pool import Pool
from loadplan.model.topology import Connection
from loadplan.scenarios.session import Session

NULL = "null"


class RejectedQueryError(DatabaseError):
    """The database has answered, and asking again would not help."""


def measure(pool: Pool, connection: Connection, query: str, session: Session) -> str:
    """The value as a SQL literal. `query` is what follows SELECT."""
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
