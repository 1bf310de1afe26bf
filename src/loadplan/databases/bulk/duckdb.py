"""DuckDB reads and writes Arrow itself."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from queue import SimpleQueue
from threading import Semaphore

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import (
    WHOLE_NUMBER,
    Column,
    Merge,
    Port,
    is_decimal,
    is_exact_number,
    is_float,
    lock_number,
    name_parts,
    with_collations,
)
from loadplan.databases.bulk.defaults import is_computed
from loadplan.sql.placeholders import literal
from loadplan.sql.tokens import words

_ROWS, _BATCHES_AHEAD = 30_000, 3
_SMALL_SHARE = 8  # a merge into a table that is so many times larger gains from a second join
_VIEW = "_loadplan_arrow"
_PARSED = re.compile(r"\b(?:UUID|ENUM|JSON)\b")  # the types that Arrow carries as text
_DIGITS = re.compile(r"\b(?:BIT|BIGNUM|VARINT)(?=[\[,)]|$)")  # and those that it carries as DuckDB's internal bytes
# And those that DuckDB does not read back from their Arrow type.
_GEOMETRY, _VARIANT = (re.compile(rf"(?:^|[ (]){name}(?:\('.*'\))?(?=[\[,)]|$)") for name in ("GEOMETRY", "VARIANT"))
_PARQUET_VARIANT = re.compile(r'STRUCT\(metadata BLOB, (?:"value" BLOB|typed_value )')


def _in_catalog(table: str) -> str:
    """A condition for the rows about it."""
    *home, name = (literal(part.lower(), "duckdb") for part in name_parts(table))
    place = [
        "in_search_path(database_name, schema_name)",
        "(lower(schema_name) = {0} and in_search_path(database_name, 'main') "
        "or database_name = current_database() and lower(schema_name) = {0} "
        "or lower(database_name) = {0} and schema_name = 'main')",
        "lower(database_name) = {0} and lower(schema_name) = {1}",
    ][min(len(home), 2)].format(*home)
    return f"lower(table_name) = {name} and {place}"


class DuckDbPort(Port):
    takes_arrow = True

    def columns(self, table: str) -> list[Column] | None:
        # A failed look at the table itself could end the transaction.
        if not (found := self.run(f"select sql from duckdb_tables() where {_in_catalog(table)}")):
            return None
        return with_collations(self._columns(table, f"select * from {table}"), found[0][0])

    def per_row_columns(self, table: str) -> set[str]:
        about = _in_catalog(table)
        is_key = "constraint_type in ('PRIMARY KEY', 'UNIQUE')"
        keys = self.run(f"select unnest(constraint_column_names) from duckdb_constraints() where {is_key} and {about}")
        used = {name.lower() for (name,) in keys}
        for (ddl,) in self.run(f"select sql from duckdb_indexes() where is_unique and {about}"):
            used |= {token.text.strip('"').lower() for token in words(ddl[ddl.index("(") :], "duckdb")}
        # A generated column shows its expression as its default.
        columns = self.run(f"select column_name, column_default from duckdb_columns() where {about}")
        return {name for name, default in columns if name.lower() in used or is_computed(default)}

    def state_location(self, table: str) -> tuple[str, str]:
        # A transaction can write only one of the attached databases.
        *home, name = (part.lower() for part in name_parts(table))
        [(database, schema)] = self.run("select current_database(), current_schema()")
        if len(home) > 1:
            database, schema = home
        elif home and (home[0],) in self.run("select lower(database_name) from duckdb_databases()"):
            database, schema = home[0], "main"
        elif home:
            schema = home[0]
        return f"{self.quote(database)}._loadplan.mappings", f"{schema.lower()}.{name}"

    def describe(self, query: str) -> list[Column]:
        return self._columns(query, query)

    def _columns(self, subject: str, query: str) -> list[Column]:
        rows, schema = self.run(f"describe {subject}"), self.read(f"select * from ({query}) limit 0").read_all().schema
        kinds = [
            _with_leaves(kind, lambda leaf: pa.string() if pa.types.is_dictionary(leaf) else leaf)
            for kind in map(self._kind, (row[1] for row in rows), schema.types)
        ]
        return [
            Column(
                name,
                type_,
                None if _GEOMETRY.search(type_) or _VARIANT.search(type_) else kind,
                nullable == "NO",
                may_round=bool(_DIGITS.search(type_)),
                has_default=default is not None,
                may_refuse=bool(_PARSED.search(type_)),
            )
            for (name, type_, nullable, _, default, *_), kind in zip(rows, kinds, strict=True)
        ]

    def _kind(self, type_: str, exported: pa.DataType) -> pa.DataType:
        if not _DIGITS.search(type_):
            return exported
        return self.read(f"select cast(null as {_DIGITS.sub('VARCHAR', type_)})").read_all().schema.types[0]

    def read(self, query: str) -> pa.RecordBatchReader:
        with self.client.translating(query):
            result = self.client.driver.sql(query)
            types = list(map(str, result.types))
            reader = (getattr(result, "to_arrow_reader", None) or result.fetch_arrow_reader)(_ROWS)

        def batches() -> Iterator[pa.RecordBatch]:
            try:
                with self.client.translating(query):
                    for batch in reader:
                        for name, values, type_ in zip(batch.schema.names, batch.columns, types, strict=True):
                            _refuse_unportable(name, values, type_)
                        yield batch
            except (OSError, pa.ArrowException) as error:  # how a query's late failure comes through Arrow
                raise DatabaseError(str(error)) from None

        return pa.RecordBatchReader.from_batches(reader.schema, batches())

    def write(self, table: str, names: Sequence[str], batches: Iterable[pa.RecordBatch]) -> int:
        sql, rows = f"insert into {table} ({self.listed(names)}) select * from {_VIEW}", 0
        batches = iter(batches)
        if (first := next(batches, None)) is None:
            return 0
        queue: SimpleQueue[pa.RecordBatch | None] = SimpleQueue()
        room = Semaphore(_BATCHES_AHEAD)

        def queued() -> Iterator[pa.RecordBatch]:
            while (batch := queue.get()) is not None:
                room.release()
                yield batch

        def insert(reader: pa.RecordBatchReader) -> None:
            with self.client.translating(sql):
                self.client.driver.register(_VIEW, reader.__arrow_c_stream__())
                self.client.driver.execute(sql)
                self.client.driver.unregister(_VIEW)

        # It is one INSERT, since DuckDB holds the rows of later ones in memory until the commit.
        # The queue keeps the reading, and its errors, out of DuckDB's threads.
        with ThreadPoolExecutor(1) as pool:
            inserting = pool.submit(insert, pa.RecordBatchReader.from_batches(first.schema, queued()))
            try:
                for batch in chain([first], batches):
                    while not room.acquire(timeout=0.05):
                        if inserting.done():
                            inserting.result()
                    queue.put(batch)
                    rows += len(batch)
            finally:
                queue.put(None)
            inserting.result()
        return rows

    def lock(self, table: str) -> None:
        # DuckDB has no locks, and two inserts never conflict. Two transactions that create one view do.
        view = ".".join(self.listed([part]) for part in (*name_parts(table)[:-1], f"_loadplan_{lock_number(table)}"))
        self.run(f"create view {view} as select 1; drop view {view}")

    def misfit(self, value: str, source: Column, target: Column) -> str | None:
        if target.type in (source.type, "VARCHAR"):
            return None
        fitted = self.cast(value, source, target)
        changed = f"try_cast({fitted} as {source.type}) is distinct from {value}"
        if _VARIANT.search(target.type):
            name = self.quote(target.name)
            if _PARQUET_VARIANT.search(source.type):  # a cast would keep the parts
                raise DatabaseError(
                    f"{target.name} holds the encoded parts of a Parquet variant. Let DuckDB decode them: "
                    """write from: {sql: "select * from read_parquet('FILE')"}."""
                )
            raise DatabaseError(
                f"{target.name} has the type {source.type.lower()}, and its column is {target.type.lower()}, in which "
                f"1 and '1' differ. Convert it under columns: cast({name} as {target.type}) keeps that type, and "
                f"cast(cast({name} as json) as {target.type}) reads it as JSON."
            )
        if _GEOMETRY.match(target.type) and target.type[-1] != "]" and source.type == "VARCHAR":
            # DuckDB drops an SRID, and makes too large a coordinate infinite.
            lost = f"{self.matches(value, '(?is).*srid.*')} or contains({self.text(fitted)}, 'inf')"
            return f"{value} is not null and ({fitted} is null or {lost})"
        if source.may_round or target.may_round or _GEOMETRY.search(target.type):
            return changed
        if is_float(source) and is_decimal(target):
            return f"try_cast({self.text(fitted)} as {source.type}) is distinct from {value}"
        if target.kind is not None and pa.types.is_nested(target.kind) and source.kind in (pa.string(), target.kind):
            wide = self.type_for(pa.field("wide", _with_leaves(target.kind, _widened)))
            rounds = f" or try_cast({value} as {wide}) is distinct from try_cast({fitted} as {wide})"
            is_exact = source.kind == target.kind or _PARSED.search(target.type)
            return f"{value} is not null and ({fitted} is null{'' if is_exact else rounds})"
        if source.kind != pa.string():
            if is_float(target) and re.fullmatch(r"DECIMAL\(\d+,[1-9]\d*\)", source.type):
                # 0.1 comes back only through its spelling
                changed += f" and try_cast({self.text(fitted)} as {source.type}) is distinct from {value}"
            return changed
        # Text has many spellings of one value, so it is compared through a wider type.
        if is_exact_number(target.kind):
            scale = getattr(target.kind, "scale", 0)
            lost = rf"regexp_matches({value}, '\.\d{{{scale}}}0*[1-9]') and not regexp_matches({value}, '[eE]')"
            lost += f" or regexp_matches({value}, '[eE]') and try_cast({value} as double) <> {fitted}"
        elif is_float(target):
            whole = f"try_cast({value} as hugeint) <> try_cast({fitted} as hugeint)"
            lost = f"{self.matches(value, WHOLE_NUMBER)} and {whole}"
        elif target.type == "DATE" or target.type.startswith("TIMESTAMP"):
            lost = f"try_cast({value} as timestamptz) <> {fitted}"
            lost += rf" or regexp_matches({value}, '\.\d{{6}}0*[1-9]')" * (target.type != "TIMESTAMP_NS")
        else:
            lost = "false"
        return f"{value} is not null and ({fitted} is null or {lost})"

    def cast(self, value: str, source: Column, target: Column) -> str:
        if source.type == target.type:
            return value
        if re.match("FLOAT|DOUBLE", source.type) and target.type.startswith("DECIMAL"):  # also lists of them
            value = self.text(value)  # a float's own cast adds binary noise
        if target.kind is not None and pa.types.is_nested(target.kind):  # try_cast would make just one element null
            return f"try(cast({value} as {target.type}))"
        return f"try_cast({value} as {target.type})"

    def resume_after_error(self) -> None:
        self.client.rollback()
        self.client.begin()

    def differs(self, old: str, new: str, column: Column) -> str:
        exact = "encode({})" if column.collation else "{}"
        if "INTERVAL" in column.type:  # a month would equal 30 days
            exact = self.text("{}")
        return super().differs(exact.format(old), exact.format(new), column)

    def merge(self, merge: Merge) -> tuple[int, int]:
        # An UPDATE leaves 1 month in place of 30 days, since they are equal. So such a value is first made unequal.
        has_intervals = any("INTERVAL" in type_ for _, type_, *_ in self.run(f"describe {merge.table}"))
        for column in (self.columns(merge.table) or ()) if has_intervals else ():
            name = self.quote(column.name)
            is_updated_in_place = "INTERVAL" in column.type and not column.type.endswith("]")
            if is_updated_in_place and f"{name} = _new.{name}" in merge.changes:
                old, new = f"_old.{name}", f"_new.{name}"
                other = f"{old} + interval 1 microsecond" if column.type == "INTERVAL" else "null"
                self.change(
                    f"update {merge.table} as _old set {name} = {other} from ({merge.rows}) as _new "
                    f"where {merge.matches} and {old} = {new} and {self.differs(old, new, column)}"
                )
        old, new = f"{merge.table} as _old", f"({merge.rows}) as _new"
        if not self.run(f"select count(*) * {_SMALL_SHARE} < (select count(*) from {merge.table}) from {new}")[0][0]:
            return super().merge(merge)
        update = f"update {old} set {', '.join(merge.changes)} from {new} where {merge.matches} and ({merge.differs})"
        updates = self.change(update) if merge.differs else 0
        # DuckDB filters a scan by the other side's keys for a semi join, but not for an outer join.
        matching = f"(select _old.* from {old} semi join {new} on {merge.matches}) as _old"
        select = f"select {merge.values} from {new} anti join {matching} on {merge.matches}"
        return self.change(f"insert into {merge.table} ({merge.names}) {select}"), updates

    def change(self, sql: str) -> int:
        return int(self.run(sql)[0][0])

    def type_for(self, field: pa.Field) -> str:
        with self.client.translating(""):
            [type_] = self.client.driver.from_arrow(pa.schema([field]).empty_table().__arrow_c_stream__()).types
        return "VARCHAR" if pa.types.is_null(field.type) else str(type_)


def _with_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """With the change made to each type within its lists, structs and maps."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_with_leaves(field.type, change)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_with_leaves(kind.key_type, change), _with_leaves(kind.item_type, change))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(_with_leaves(kind.value_type, change), getattr(kind, "list_size", -1))
    return change(kind)


def _widened(kind: pa.DataType) -> pa.DataType:
    """A type that shows what a cast to this one rounds away."""
    return pa.float64() if is_exact_number(kind) else pa.timestamp("us") if pa.types.is_date(kind) else kind


def _refuse_unportable(name: str, values: pa.Array, type_: str) -> None:
    """Arrow would hand these on as other values."""
    found = type_ if type_ in ("UHUGEINT", "BIT", "BIGNUM", "VARINT", "TIME WITH TIME ZONE") and len(values) else None
    if _VARIANT.search(type_) and len(values):
        found = "VARIANT"
    if pa.types.is_date32(values.type) or pa.types.is_timestamp(values.type):
        bits = values.type.bit_width
        ends = pc.min_max(values.view(pa.int32() if bits == 32 else pa.int64())).as_py().values()
        found = "infinity" if any(abs(each or 0) == 2 ** (bits - 1) - 1 for each in ends) else None
    if found:
        raise DatabaseError(f"{name}: {found} cannot leave DuckDB as it is. Cast it to text in the query.")


PORT = DuckDbPort
