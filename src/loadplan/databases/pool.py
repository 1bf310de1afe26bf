"""The databases that one run has open."""

import threading
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec

from loadplan.databases.base import Database, DatabaseError, Impatient
from loadplan.model.topology import ALCHEMY_DIALECTS, Connection

_DRIVERS = {"postgresql": "psycopg", "mysql": "pymysql", "oracle": "oracledb", "sqlalchemy": "sqlalchemy"}  # by extra


def _adapter_name(dialect: str) -> str:
    return "sqlalchemy" if dialect in ALCHEMY_DIALECTS else dialect


def missing_driver(dialect: str) -> str | None:
    """What to tell the user, if it is not installed. It imports nothing."""
    name = _adapter_name(dialect)
    if name in _DRIVERS and not find_spec(_DRIVERS[name]):
        return f"the driver {_DRIVERS[name]} is not installed. {_how_to_install(name)}"
    return None


def _how_to_install(extra: str) -> str:
    return f'Install loadplan with its extra: pip install "PATH_TO_CLONE[{extra}]"'


def adapter(dialect: str) -> type[Database]:
    name = _adapter_name(dialect)
    try:
        found: type[Database] = import_module(f"loadplan.databases.{name}").ADAPTER
    except ImportError as error:
        raise DatabaseError(f"the driver for {name} cannot be loaded ({error}). {_how_to_install(name)}") from None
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
