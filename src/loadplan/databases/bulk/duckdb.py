"""DuckDB reads and writes Arrow itself."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Port, is_exact_number, lock_number, name_parts
from loadplan.sql.placeholders import literal

_ROW_GROUP, _CHUNK_BYTES = 122_880, 32 << 20
_VIEW = "_loadplan_arrow"


class _Stream:
    """Given a table itself, DuckDB would import pyarrow.dataset, and pandas with it."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__()


class DuckDbPort(Port):
    def columns(self, table: str) -> list[Column] | None:
        # A failed look at the table itself could end the transaction.
        *home, name = (literal(part.lower(), "duckdb") for part in name_parts(table))
        place = [
            "in_search_path(database_name, schema_name)",
            "(lower(schema_name) = {0} and in_search_path(database_name, 'main') "
            "or database_name = current_database() and lower(schema_name) = {0} "
            "or lower(database_name) = {0} and schema_name = 'main')",
            "lower(database_name) = {0} and lower(schema_name) = {1}",
        ][min(len(home), 2)].format(*home)
        if not self.run(f"select 1 from duckdb_tables() where lower(table_name) = {name} and {place}"):
            return None
        return self._columns(table, f"select * from {table}")

    def describe(self, query: str) -> list[Column]:
        return self._columns(query, query)

    def _columns(self, subject: str, query: str) -> list[Column]:
        rows, schema = self.run(f"describe {subject}"), self.read(f"select * from ({query}) limit 0").read_all().schema
        kinds = [pa.string() if pa.types.is_dictionary(kind) else kind for kind in schema.types]
        return [Column(row[0], row[1], kind, row[2] == "NO") for row, kind in zip(rows, kinds, strict=True)]

    def read(self, query: str) -> pa.RecordBatchReader:
        with self.client.translating(query):
            result = self.client.driver.sql(query)
            reader = (getattr(result, "to_arrow_reader", None) or result.fetch_arrow_reader)(_ROW_GROUP // 4)

        def batches() -> Iterator[pa.RecordBatch]:
            try:
                with self.client.translating(query):
                    yield from reader
            except (OSError, pa.ArrowException) as error:  # how a query's late failure comes through Arrow
                raise DatabaseError(str(error)) from None

        return pa.RecordBatchReader.from_batches(reader.schema, batches())

    def write(self, table: str, names: Sequence[str], batches: Iterable[pa.RecordBatch]) -> int:
        sql, rows = f"insert into {table} ({self.listed(names)}) select * from {_VIEW}", 0

        def insert(chunk: pa.Table) -> None:
            with self.client.translating(sql):
                self.client.driver.register(_VIEW, _Stream(chunk))
                self.client.driver.execute(sql)
                self.client.driver.unregister(_VIEW)

        # One chunk is inserted while the next is read. A scan of the whole stream would read it in DuckDB's threads.
        with ThreadPoolExecutor(1) as pool:
            pending: Future[None] | None = None
            for chunk in _chunks(batches):
                if pending:
                    pending.result()
                pending, rows = pool.submit(insert, chunk), rows + len(chunk)
            if pending:
                pending.result()
        return rows

    def lock(self, table: str) -> None:
        # DuckDB has no locks, and two inserts never conflict. Two transactions that create one view do.
        view = ".".join(self.listed([part]) for part in (*name_parts(table)[:-1], f"_loadplan_{lock_number(table)}"))
        self.run(f"create view {view} as select 1; drop view {view}")

    def misfit(self, value: str, source: Column, target: Column) -> str | None:
        if target.type in (source.type, "VARCHAR"):
            return None
        fitted = self.cast(value, source, target)
        if source.kind != pa.string():
            return f"try_cast({fitted} as {source.type}) is distinct from {value}"
        # Text has many spellings of one value, so it is compared through a wider type.
        if is_exact_number(target.kind):
            scale = getattr(target.kind, "scale", 0)
            lost = rf"regexp_matches({value}, '\.\d{{{scale}}}0*[1-9]') and not regexp_matches({value}, '[eE]')"
            lost += f" or regexp_matches({value}, '[eE]') and try_cast({value} as double) <> {fitted}"
        elif target.type == "DATE" or target.type.startswith("TIMESTAMP"):
            lost = f"try_cast({value} as timestamptz) <> {fitted}"
            lost += rf" or regexp_matches({value}, '\.\d{{6}}0*[1-9]')" * (target.type != "TIMESTAMP_NS")
        else:
            lost = "false"
        return f"{value} is not null and ({fitted} is null or {lost})"

    def cast(self, value: str, source: Column, target: Column) -> str:
        return value if source.type == target.type else f"try_cast({value} as {target.type})"

    def change(self, sql: str) -> int:
        return int(self.run(sql)[0][0])

    def type_for(self, field: pa.Field) -> str:
        with self.client.translating(""):
            return str(self.client.driver.from_arrow(_Stream(pa.schema([field]).empty_table())).types[0]).replace(
                '"NULL"', "VARCHAR"
            )


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += batch.nbytes
        if size >= _CHUNK_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


PORT = DuckDbPort
