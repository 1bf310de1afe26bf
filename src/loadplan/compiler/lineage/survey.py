"""What planning may learn from outside the scripts: the databases' catalogs, and the cache of scans."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from loadplan.databases.base import Client, Contents, DatabaseError, Impatient, Row, Watcher
from loadplan.databases.folder import connecting_in
from loadplan.databases.pool import Pool
from loadplan.databases.witnesses.base import is_ours
from loadplan.model.project import Catalog
from loadplan.model.secrets import Secrets
from loadplan.model.topology import MEMORY, Connection

if TYPE_CHECKING:
    from loadplan.compiler.lineage.scans import Scans
    from loadplan.compiler.lineage.tracing import Definers

T = TypeVar("T")


class Survey:
    """A catalog that cannot be read counts as empty, and `missing` says why. No run may keep such an order."""

    def __init__(
        self, folder: Path, pool: Pool, scans: Callable[[], "Scans"], watcher: Watcher | None, *, servers: bool
    ) -> None:
        self.folder, self.pool, self.watcher, self.servers = folder, pool, watcher or Impatient(), servers
        self.missing: dict[Connection, str] = {}
        self.consulted = False
        self.definers: dict[Catalog, Definers] = {}
        self._scans = scans  # which many commands never need
        self._answers: dict[object, object] = {}

    @property
    def scans(self) -> "Scans":
        return self._scans()

    def contents(self, connection: Connection) -> Contents:
        return self._ask(connection, "contents", lambda client: client.contents(), Contents())

    def routines(self, connection: Connection) -> list[Row]:
        return self._ask(connection, "routines", lambda client: client.routines(), [])

    def table_objects(self, connection: Connection) -> list[Row] | None:
        nothing: list[Row] | None = []
        return self._ask(connection, "table objects", lambda client: client.table_objects(), nothing)

    def column_names(self, connection: Connection, schema: str, table: str) -> list[str]:
        return self._ask(connection, f"columns {schema}.{table}", lambda client: client.column_names(schema, table), [])

    def unique_keys(self, connection: Connection, schema: str, table: str) -> list[set[str]]:
        keys: dict[object, set[str]] = {}
        nothing: list[Row] = []
        topic = f"keys {schema}.{table}"
        for key, column in self._ask(connection, topic, lambda client: client.key_columns(schema, table), nothing):
            keys.setdefault(key, set()).add(str(column).lower())
        return list(keys.values())

    def ddl(self, connection: Connection, query: str) -> str:
        """A definition that the catalog gives only when asked. One that is gone by now is empty."""
        return self._ask(connection, query, lambda client: "".join(row[0] or "" for row in client.command(query)), "")

    def facts(self) -> Iterator[object]:
        """All that the catalogs have told so far of the users' objects."""
        for answer in self._answers.values():
            if isinstance(answer, Contents):
                yield answer.search_path, answer.databases
                yield from (row for row in answer.objects if not (is_ours(row[1]) or is_ours(row[2])))
            else:
                yield answer

    def _ask(self, connection: Connection, topic: str, question: Callable[[Client], T], nothing: T) -> T:
        self.consulted = True
        if not connection.path and not self.servers:
            self.missing[connection] = "only --connect reaches a server"
        # Opening a file that is not there yet would create it.
        is_new = (
            connection.path not in (None, MEMORY)
            and not Path(connection.path or "").exists()
            and not connection.on_connect
        )
        if (connection, topic) not in self._answers and connection not in self.missing and not is_new:
            try:
                folder = connecting_in(self.folder, connection)
                with folder, self.pool[connection].client(self.watcher) as client:
                    self._answers[connection, topic] = question(client)
            except DatabaseError as error:
                self.missing[connection] = Secrets(connection.secrets).mask(str(error))
        return self._answers.get((connection, topic), nothing)  # type: ignore[return-value]
