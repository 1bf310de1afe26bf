"""The tables that a restart relies on, and the readings that a failed run takes of them."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256

from msgspec import Struct

from loadplan.compiler.lineage.names import Key, database_of
from loadplan.databases.base import DatabaseError, Impatient
from loadplan.databases.inquiry import Inquiry
from loadplan.model.topology import Connection, UnresolvedError
from loadplan.operations.runs.followers import highest_values_in, kept_by_refresh, tables_changed
from loadplan.operations.runs.input_consumers import Staging
from loadplan.operations.runs.launch import Launch, inquire
from loadplan.operations.runs.removed_rows import Fill, fills_of
from loadplan.operations.runs.unloaded_rows import followers_by_reader
from loadplan.operations.runs.watches import LOWER_LIMIT, quoted_name
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.operations.workspace import Workspace
from loadplan.repository.readings import Readings, save_readings
from loadplan.sql.conditions import names_in
from loadplan.sql.placeholders import literal, quote_identifier

COUNTING_SECONDS = 10  # after which a failed run begins no further query
MOST_KEYS = 100_000  # a larger table's keys take too long to fetch
_MISSING = re.compile(r"(?i)no such table|does(?: not|n't) exist|invalid object name")


class Table(Struct):
    """With its parts in the load."""

    key: Key
    connection: Connection
    quoted: str
    session: int  # the last that wrote it, or 0
    marks: int  # how many of its writers are marked done
    is_replaced: bool  # by the plan, so all its rows are of this load
    is_needed: bool  # a remaining step reads it
    writers: list[Loader]  # that have run, if the restart relies on their rows
    appenders: list[Loader]  # remaining steps that add their rows to whatever it holds
    # Of a staging table: the finished steps that have read it, and the code of the remaining steps that go by it
    # to move a watermark or to clear a source.
    readers: list[Loader]
    followers: dict[str, str]
    keys: set[str]  # the names in their statements that delete or mark the source's rows by the staged ones

    @property
    def is_staged(self) -> bool:
        return self.is_replaced and self.is_needed

    @property
    def watermarks(self) -> set[str]:
        """The columns whose highest value a follower takes."""
        maxima = (each for code in self.followers.values() for each in highest_values_in(code))
        return {column.strip('"`').lower() for column, table in maxima if table == self.key.name.lower()}

    def reading(self, measure: str) -> tuple[str, str]:
        """Its key. A later session's write makes a reading void."""
        return f"session {self.session}", f"{measure} of {self.connection.name} {self.key}"

    def rows(self, inquiry: Inquiry, *, is_full: bool = True, where: str = "1 = 1") -> int:
        rows = self.quoted if is_full else f"(select 1 as n from {self.quoted} limit 2) q"
        return int(inquiry.rows(self.connection, f"select count(*) from {rows} where {where}")[0][0])

    def columns(self, inquiry: Inquiry) -> dict[str, str]:
        """Each in lower case, and quoted."""
        names = inquiry.result(self.connection, f"select * from {self.quoted} where 1 = 0").columns
        return {name.lower(): quote_identifier(name, self.connection.dialect) for name in names}

    def key_digest(self, inquiry: Inquiry) -> str:
        columns = ", ".join(column for name, column in self.columns(inquiry).items() if name in self.keys)
        rows = inquiry.rows(self.connection, f"select {columns} from {self.quoted}") if columns else []
        return sha256(repr(sorted(map(repr, rows))).encode()).hexdigest()

    def highest(self, inquiry: Inquiry, column: str) -> str:
        """As a SQL literal."""
        value = inquiry.rows(self.connection, f"select max({column}) from {self.quoted}")[0][0]
        return literal(value, self.connection.dialect)


def take_readings(workspace: Workspace, launch: Launch) -> None:
    """When a run has failed."""
    if not (own := WorkloadReader(workspace, launch.options.db).of_instance(workspace.instance(launch.instance.id))):
        return
    tables, readings = list(relied_on(own, launch)), Readings()
    deadline = time.monotonic() + COUNTING_SECONDS

    def in_time(found: list[Table]) -> Iterator[Table]:
        return (each for each in found if time.monotonic() < deadline)

    with inquire(workspace, launch, Impatient(1)) as inquiry:
        # Staging tables get a short count first, so that one that is too large is still known to have had rows.
        for table in in_time([each for each in tables if each.writers and each.is_replaced]):
            with suppress(DatabaseError):
                readings[table.reading("rows")] = str(table.rows(inquiry, is_full=False))
        for table in in_time(sorted(tables, key=lambda each: not each.writers)):
            if table.is_staged or table.followers or table.appenders or not table.is_replaced:
                with suppress(DatabaseError):
                    readings[table.reading("rows")] = readings[table.reading("all rows")] = str(_count(table, inquiry))
                    readings[table.reading("marks")] = str(table.marks)
        for table in in_time(tables):
            with suppress(DatabaseError, ValueError):
                names = _bounding_names(own, table)
                for name, column in table.columns(inquiry).items() if names else ():
                    if name in names and time.monotonic() < deadline:
                        readings[table.reading(f"highest {name}")] = table.highest(inquiry, column)
                        readings[table.reading("marks")] = str(table.marks)
        for table in in_time([each for each in tables if each.keys]):
            with suppress(DatabaseError):
                if 0 < int(readings.get(table.reading("all rows"), 0)) <= MOST_KEYS:
                    readings[table.reading("keys")] = table.key_digest(inquiry)
    if readings:
        with workspace.repository.transaction():
            save_readings(workspace.repository.store, launch.instance.id, readings)


def _count(table: Table, inquiry: Inquiry) -> int:
    try:
        return table.rows(inquiry)
    except DatabaseError as error:
        if not table.writers and _MISSING.search(str(error)) and table.key.name.lower() in str(error).lower():
            return 0  # its loader has yet to create it
        raise


def relied_on(own: Workload, launch: Launch) -> Iterator[Table]:
    """Without those whose readers have all finished and that the plan replaces, or that a remaining step replaces."""
    staging, fills = Staging(own.loaders), defaultdict[Key, list[Fill]](list)
    for fill in fills_of(own, staging.tables):
        fills[fill.table].append(fill)
    appenders, following = _appenders(own, staging), _followers(own, launch, staging, fills)
    marked = [table for each in own.finished if each.name in own.marked for table in each.effect.writes]
    for key in sorted({*fills, *appenders}):
        found, adding = fills[key], appenders.get(key, [])
        steps, is_needed = [each.loader for each in found], any(each.is_needed for each in found)
        readers, followers = following.get(key, ([], {}))
        # A step without a source, such as one that writes a log, has no rows to miss.
        lasting = (each.loader.effect for each in found if not each.is_spent)
        is_loaded = any(each.sources and key not in each.clears for each in lasting)
        writers = steps if is_needed or is_loaded or followers else []
        if (writers or adding) and (place := next(places_of(key, [*steps, *adding, *readers]), None)):
            session, is_replaced = max((each.session for each in found), default=0), key in staging.tables
            marks, keys = marked.count(key), _clean_up_names(own, key, followers)
            yield Table(key, *place, session, marks, is_replaced, is_needed, writers, adding, readers, followers, keys)


def _clean_up_names(own: Workload, table: Key, followers: dict[str, str]) -> set[str]:
    inputs = (key for each in own.finished if followers for key in each.effect.inputs if key not in each.limits)
    sources, statements = {key.name.lower() for key in inputs if key != table}, ";".join(followers.values()).split(";")
    clean_ups = (
        names_in(each) for each in statements if tables_changed(each) & sources and not highest_values_in(each)
    )
    return {name for names in clean_ups if table.name.lower() in names for name in names}


def places_of(table: Key, steps: list[Loader]) -> Iterator[tuple[Connection, str]]:
    """The connections of these steps that lead to the table, each with its quoted name."""
    for loader in steps:
        for part in loader.effect.program.walk() if loader.effect.program else ():
            with suppress(UnresolvedError):  # a process declares its tables in the default connection
                connection = part.connection or part.topology.connection(loader.step.connection)
                if database_of(connection) == table.database:
                    yield connection, quoted_name(table, part, connection)


def _appenders(own: Workload, staging: Staging) -> dict[Key, list[Loader]]:
    """Without those that write a log, and those for which the restart makes room or leaves out the stored rows."""
    found, cleared, limits = defaultdict[Key, list[Loader]](list), set[Key](), defaultdict[Loader, set[Key]](set)
    for loader in own.remaining:
        effect, work = loader.effect, own.work.get(loader.name)
        cleared |= effect.makes_room | effect.replaces
        for each in staging.chain(loader) if loader.limits else ():
            limits[each] |= loader.limits
        if not _is_log(loader) and not (work and work.is_whole):
            for table in effect.repeats - effect.positions - cleared - limits[loader]:
                found[table].append(loader)
    return found


def _is_log(loader: Loader) -> bool:
    """Whether it writes only constants, or how many rows a table has."""
    effect, names = loader.effect, names_in(loader.text)
    is_count = loader.text.lower().count("select") == len(re.findall(r"(?i)\bcount\s*\(", loader.text)) > 0
    return not loader.step.writes and (not effect.sources or (is_count and names.isdisjoint({"group", "over", "sum"})))


def _followers(
    own: Workload, launch: Launch, staging: Staging, fills: dict[Key, list[Fill]]
) -> dict[Key, tuple[list[Loader], dict[str, str]]]:
    """The `readers` and `followers` of each staging table that has followers."""
    done = {each for each in own.finished if each.name in own.work and each.name not in own.open_steps}
    readers = defaultdict[Key, list[Loader]](list)
    for loader in (each for each in own.loaders if not _is_log(each)):
        for table in loader.effect.sources - loader.effect.writes - loader.limits:
            writers = [each.loader for each in fills.get(table, ()) if each.loader.name not in own.open_steps]
            fillers = [each for each in writers if table not in each.effect.clears | each.effect.updates]
            if fillers and (table in staging.tables or any(table in each.may_replace for each in fillers)):
                readers[table] += [loader] if loader in done else []
    if not readers:
        return {}
    by_reader = followers_by_reader(own.tree.root, own.loaders, {each.name for each in own.loaders})
    consumed = defaultdict[Loader, set[Key]](set)
    for step, table in (each for found in by_reader.values() for each in found if each[0].name in own.open_steps):
        consumed[step].add(table)
    found = defaultdict[Key, dict[str, str]](dict)
    for loader in own.remaining:
        taken = {table for each in staging.chain(loader) for table in consumed.get(each, ())}
        for table in loader.effect.sources & readers.keys():
            if taken - {table}:  # rows that arrive in a table that it clears have a check of their own
                found[table][loader.name] = loader.text
    used, tree = {name for each in consumed for name in each.reads}, launch.engine.tree
    for node in (each for each in launch.engine.nodes if each.name in own.open_steps):
        for name in (each for each in node.step.refresh if each not in (node.state.values or ())):
            query = launch.reader.peek_refresh(name, tree.scopes[node.step.scope])
            if query and (name in used or kept_by_refresh(tree, node.step, name)):
                for table in (each for each in readers if each.name.lower() in names_in(query.text)):
                    found[table][node.name] = query.text
    return {table: (readers[table], followers) for table, followers in found.items()}


def _bounding_names(own: Workload, table: Table) -> set[str]:
    """Names that may be its columns by which a follower or an append chooses rows."""
    if table.followers:
        return table.watermarks or {name for code in table.followers.values() for name in names_in(code)}
    inputs = {key for each in table.appenders for key in each.effect.inputs}
    stagers = [each for each in own.finished if inputs & each.effect.replaces] if inputs else []
    return {name.lower() for each in (*table.appenders, *stagers) for name in LOWER_LIMIT.findall(each.text)}
