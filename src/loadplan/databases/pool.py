"""The databases that one run has open."""

import threading
from contextlib import suppress
from importlib import import_module

from loadplan.databases.base import Database, DatabaseError, Impatient
from loadplan.model.topology import ALCHEMY_DIALECTS, Connection


def adapter(dialect: str) -> type[Database]:
    name = "sqlalchemy" if dialect in ALCHEMY_DIALECTS else dialect
    try:
        found: type[Database] = import_module(f"loadplan.databases.{name}").ADAPTER
    except ImportError as error:
        mend = f"Install loadplan with the extra [{name}]."
        raise DatabaseError(f"the driver for {name} cannot be loaded ({error}). {mend}") from None
    return found


class Pool:
    def __init__(self) -> None:
        self._databases: dict[Connection, Database] = {}
        self._lock = threading.Lock()

    def __getitem__(self, connection: Connection) -> Database:
        if connection.unset:
            raise DatabaseError(connection.unset.message)
        with self._lock:
            if connection not in self._databases:
                self._databases[connection] = adapter(connection.dialect)(connection)
            return self._databases[connection]

    def prune_receipts(self, prefix: str) -> None:
        """It is only tidying, so it waits for nothing."""
        for database in self._databases.values():
            if database.receipts.used:
                with suppress(DatabaseError), database.client(Impatient()) as client:
                    database.receipts.prune(client, prefix)

    def let_go(self) -> None:
        for database in list(self._databases.values()):
            database.let_go()

    def close(self) -> None:
        for database in self._databases.values():
            database.close()
