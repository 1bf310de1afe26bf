"""PostgreSQL's witness: the transaction's own locks and, for code that its text does not show, its statistics.

Locks are complete for a transaction, except that a rolled-back savepoint and a procedure's COMMIT give them up.
Statistics outlive both, and tell inserts from deletes. They cost a look at every table, before and after.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from loadplan.databases.errors import DatabaseError
from loadplan.databases.witnesses.base import Witness
from loadplan.model.touches import Access, Table, Touch
from loadplan.sql.statements import ROW_CHANGES, Statement

if TYPE_CHECKING:
    from loadplan.databases.postgresql import PostgresqlClient

# One JSON array of Relation. Objects with lower numbers than 16384 are the system's.
_RELATIONS = """
    select coalesce(pg_catalog.json_agg(pg_catalog.json_build_array(
        c.oid::bigint, pg_catalog.json_build_array(nspname, relname), coalesce(modes, '{{}}'), relkind,
        pg_catalog.age(c.xmin) <= 0, relfilenode::bigint,
        (select min(inhparent::bigint) from pg_catalog.pg_inherits where inhrelid = c.oid){counters}
    )), '[]')::text
    from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = relnamespace {join} (
        select relation, pg_catalog.array_agg(mode) as modes from pg_catalog.pg_lock_status()
        where pid = pg_catalog.pg_backend_pid() and relation >= 16384 group by relation
    ) held on relation = c.oid
    where c.oid >= 16384 and relkind in ('r', 'p', 'v', 'm', 'f') and relpersistence <> 't'
"""
_COUNTERS = """,
    pg_catalog.pg_stat_get_xact_numscans(c.oid) + (
        select coalesce(sum(pg_catalog.pg_stat_get_xact_numscans(indexrelid)), 0)
        from pg_catalog.pg_index where indrelid = c.oid
    ), pg_catalog.pg_stat_get_xact_tuples_inserted(c.oid), pg_catalog.pg_stat_get_xact_tuples_updated(c.oid),
    pg_catalog.pg_stat_get_xact_tuples_deleted(c.oid)
"""
_LOCKED = _RELATIONS.format(counters="", join="join")
_ALL = _RELATIONS.format(counters=_COUNTERS, join="left join")
_FOREIGN_KEYS = """
    select conrelid::bigint, confrelid::bigint from pg_catalog.pg_constraint
    where contype = 'f' and (conrelid in ({0}) or confrelid in ({0}))
"""
_ROOTS = """
    with recursive line(part, whole) as (
        select inhrelid, inhparent from pg_catalog.pg_inherits where inhrelid in ({})
        union select part, inhparent from line join pg_catalog.pg_inherits on inhrelid = whole
    )
    select part::bigint, whole::bigint, nspname, relname,
        not exists (select from pg_catalog.pg_inherits where inhrelid = whole)
    from line join pg_catalog.pg_class c on c.oid = whole join pg_catalog.pg_namespace n on n.oid = relnamespace
"""
_READ, _CHECK, _WRITE, _DDL = "AccessShareLock", "RowShareLock", "RowExclusiveLock", "AccessExclusiveLock"
# These lock the tables that they name, and use no row of them.
_ONLY_NAMES = (
    r"CREATE (?:OR REPLACE )?(?:\w+ ){0,2}?(?:FUNCTION|PROCEDURE|VIEW|RULE|POLICY|TRIGGER)"
    r"|CREATE .*\b(?:LIKE|REFERENCES|PARTITION OF|INHERITS)|ALTER|LOCK|PREPARE|ANALY[SZ]E|COMMENT|EXPLAIN"
)
_CAN_BE_FOLLOWED = r"[( ]*(?:CALL|DO|SELECT|WITH|EXECUTE|TABLE|REFRESH)"


class Relation(Struct, array_like=True):
    oid: int
    table: Table
    modes: set[str]
    kind: str  # pg_class.relkind
    is_altered: bool  # its row in the catalog is no older than the transaction
    file: int
    parent: int | None
    scans: int = 0
    inserts: int = 0
    updates: int = 0
    deletes: int = 0

    @property
    def is_view(self) -> bool:
        return self.kind == "v"


def _decoded(text: str) -> dict[int, Relation]:
    return {each.oid: each for each in msgspec.json.decode(text, type=list[Relation])}


def can_see_locks(client: "PostgresqlClient") -> bool:
    """The right can be revoked, and other servers that speak the protocol lack these functions."""
    try:
        client.command(_LOCKED)
    except DatabaseError as error:
        if error.lost or client.interrupted:
            raise
        return False
    return True


class PostgresqlWitness(Witness):
    def __init__(self, client: "PostgresqlClient", is_dynamic: bool) -> None:
        self._client, self._is_dynamic = client, is_dynamic
        self.forget()

    def forget(self) -> None:
        self._before: dict[int, Relation] | None = None  # of all tables, once statistics are needed
        self._after: dict[int, Relation] | None = None  # of a statement that ran outside a transaction
        self._named: set[tuple[int, str]] = set()  # locks that a definition took
        self._used: set[tuple[int, str]] = set()  # locks that work had taken before the definitions under way
        self._has_worked = self._is_naming = False

    def _look(self, query: str) -> dict[int, Relation]:
        return _decoded(self._client.command(query)[0][0])

    def _locks(self) -> set[tuple[int, str]]:
        return {(oid, mode) for oid, each in self._look(_LOCKED).items() for mode in each.modes}

    @contextmanager
    def watch(self, sql: str, statement: Statement | None = None) -> Iterator[None]:
        if not self._client.in_transaction:
            with self._alone(statement):
                yield
            return
        action = statement.action if statement else "insert"
        only_names = action not in ROW_CHANGES and statement and statement.matches(_ONLY_NAMES)
        uses_rows = action in (*ROW_CHANGES, "read") and not only_names
        if only_names:
            self._begin_naming()
        elif uses_rows:
            self._end_naming()
        # In a dynamic step, a variable may hold the name of a table that is defined.
        if uses_rows or (self._is_dynamic and statement and statement.matches("CREATE|ALTER|DROP")):
            self._has_worked = True
            if self._before is None and (self._is_dynamic or action == "opaque"):
                self._before = self._look(_ALL)
        yield

    @contextmanager
    def ignoring(self) -> Iterator[None]:
        """The queries give their locks up with a savepoint, but their scans stay counted."""
        start = self._look(_ALL) if self._before else {}
        yield
        for oid, now in self._look(_ALL).items() if start else ():
            if self._before and oid in self._before and oid in start:
                self._before[oid].scans += now.scans - start[oid].scans

    def _begin_naming(self) -> None:
        # No query comes before the first work, which would fix the snapshot before the script has chosen its kind.
        if not self._is_naming:
            self._used = self._locks() - self._named if self._has_worked else set()
            self._is_naming = True

    def _end_naming(self) -> None:
        if self._is_naming:
            self._named, self._is_naming = self._locks() - self._used, False

    @contextmanager
    def _alone(self, statement: Statement | None) -> Iterator[None]:
        """The server forgets a statement's locks and statistics once it is idle, so our query is sent along."""
        client = self._client
        if not (statement and statement.matches(_CAN_BE_FOLLOWED)):
            yield
            return
        self.forget()
        # Statistics of earlier work are handed in at moments of the server's choosing, unless it can be made to.
        if has_statistics := client.driver.info.server_version >= 150000:
            client.command("select pg_catalog.pg_stat_force_next_flush()")
            self._before = self._look(_ALL)
        with client.following(_ALL if has_statistics else _LOCKED) as follow_up:
            yield
        self._after, self._has_worked = _decoded(follow_up.answer), True

    def touches(self) -> set[Touch]:
        if not self._has_worked:
            self.forget()
            return set()
        if (after := self._after) is None:
            self._end_naming()
            self._client.command("set constraints all immediate")  # or deferred triggers would run after our look
            after = self._look(_LOCKED if self._before is None else _ALL)
        touches = set(self._interpret(after))
        self.forget()
        return touches

    def _interpret(self, after: dict[int, Relation]) -> Iterator[Touch]:
        before = self._before or {}
        for oid, mode in self._named:
            if oid in after and (mode != _DDL or self._before is None):
                after[oid].modes.discard(mode)
        writes = {oid: found for oid, each in after.items() if (found := set(self._writes(each)))}
        reads = {oid for oid, each in after.items() if _READ in each.modes}
        # A foreign key's check looks the same as SELECT ... FOR UPDATE, or as a read whose lock is gone.
        if (
            others := {
                oid
                for oid, each in after.items()
                if oid not in reads and (_CHECK in each.modes or (oid in before and each.scans > before[oid].scans))
            }
            - writes.keys()
        ):
            keys = self._client.command(_FOREIGN_KEYS.format(_listed(writes))) if writes else []
            reads |= others - {oid for pair in keys for oid in pair}
        wholes: dict[int, Table] = {}
        if parts := [oid for oid in (*writes, *reads) if after[oid].parent]:
            for part, whole, schema, name, is_root in self._client.command(_ROOTS.format(_listed(parts))):
                if is_root:
                    wholes[part] = Table(schema, name)
                if part in writes:  # to write a partition takes the locks of a read on the tables above it
                    reads.discard(whole)
        for oid in reads:
            yield Touch(after[oid].table, "read", wholes.get(oid))
        for oid, accesses in writes.items():
            yield from (Touch(after[oid].table, access, wholes.get(oid)) for access in accesses)
        yield from self._removed(after)

    def _writes(self, now: Relation) -> Iterator[Access]:
        is_ddl = _DDL in now.modes and now.is_altered
        if self._before is None:
            if _WRITE in now.modes or is_ddl:
                yield "write" if _WRITE in now.modes else "alter"
            return
        then = self._before.get(now.oid) or Relation(now.oid, now.table, set(), now.kind, False, now.file, None)
        is_emptied = is_ddl and then.file != now.file
        if is_ddl and (now.oid not in self._before or then.table != now.table or now.is_view):
            yield "create"
        elif now.kind == "m" and (is_emptied or _WRITE in now.modes):
            yield "write"  # REFRESH fills it, whether by a new file or, with CONCURRENTLY, by deletes and inserts
            return
        elif is_emptied and not self._was_rewritten(now):
            yield "empty"
        elif is_ddl and (now.oid, _DDL) not in self._named:
            yield "alter"
        counts: dict[Access, tuple[int, int]] = {
            "append": (then.inserts, now.inserts),
            "change": (then.updates, now.updates),
            "delete": (then.deletes, now.deletes),
        }
        # TRUNCATE sets the counters back to zero.
        changed = [access for access, (old, new) in counts.items() if new > (0 if is_emptied else old)]
        yield from changed
        if _WRITE in now.modes and not changed:
            yield "write"

    def _was_rewritten(self, now: Relation) -> bool:
        """ALTER TABLE and CLUSTER give a table a new file too, but one with rows that nobody inserted."""
        return not now.inserts and bool(self._client.command(f"select pg_catalog.pg_relation_size({now.oid})")[0][0])

    def _removed(self, after: dict[int, Relation]) -> Iterator[Touch]:
        """Tables that were dropped or renamed. Those that we hold no lock on are the work of other sessions."""
        gone = {oid: each for oid, each in (self._before or {}).items() if not each.is_view}
        for oid, now in after.items():
            if (then := gone.pop(oid, None)) and then.table != now.table and _DDL in now.modes:
                yield Touch(then.table, "drop")
        if gone and self._after is None:
            query = "select relation::bigint from pg_catalog.pg_lock_status() where pid = pg_catalog.pg_backend_pid()"
            yield from (Touch(gone[oid].table, "drop") for (oid,) in self._client.command(query) if oid in gone)


def _listed(oids: Iterable[int]) -> str:
    return ", ".join(map(str, oids))
