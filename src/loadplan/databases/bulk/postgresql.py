"""PostgreSQL's COPY, as CSV that Arrow writes and parses."""

import re
import selectors
from collections.abc import Generator, Iterable, Iterator, Sequence
from uuid import uuid4

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg.copy import QueuedLibpqWriter
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from pyarrow import csv

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import (
    ARRAY,
    PADDED,
    WHOLE_NUMBER,
    Column,
    NoCastError,
    Port,
    Reference,
    in_microseconds,
    is_binary,
    is_exact_number,
    is_float,
    lock_number,
    marked,
    with_nanoseconds,
)
from loadplan.databases.bulk.defaults import is_computed
from loadplan.databases.bulk.mixed import DIGITS, NUMBERS, mixed
from loadplan.sql.placeholders import literal

_BLOCK_BYTES = 4 << 20
_NAME_BYTES = 63
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
# Errors of the connection, the transaction, rights, resources and the server. A type may raise any other for a value.
_NOT_ABOUT_A_VALUE = ("08", "25", "40", "42501", "53", "55", "57", "58")
_SHORT_TEXT = re.compile(r'^(?:"char"|name)(?=\[|$)')  # types that cut text at a length of their own
_SPELLED = re.compile(r"(?:text|character[^[]*|jsonb?)(?:\[\])?")  # types with many spellings of another type's value
# In an interval, the server takes other punctuation for a space, and a lone number for days: 1,5 hours is 29 hours.
_SPLIT_NUMBER = "'[^-+.:@, [:alnum:][:space:]]|(^|[^a-z]),|(^|[^-:0-9])[0-9]+ +[0-9.]+ *[a-z]'"
_NUMBER = r"'^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]{1,3})? *$'"
# A delete also reaches the table's partitions, and the tables that inherit from it.
_DELETE_ACTIONS = """
    with recursive emptied (id) as (
        select pg_catalog.to_regclass({})::oid
        union select inhrelid from pg_catalog.pg_inherits join emptied on inhparent = id
    )
    select conrelid::regclass::text,
        case confdeltype when 'c' then 'cascade' when 'n' then 'set null' else 'set default' end,
        array_agg(own.attname::text order by own.attnum), array_agg(other.attname::text order by own.attnum),
        bool_and(pg_catalog.has_column_privilege(conrelid, own.attnum, 'select'))
            and not pg_catalog.row_security_active(conrelid)
    from pg_catalog.pg_constraint k cross join unnest(conkey, confkey) as pair (own_number, other_number)
    join pg_catalog.pg_attribute own on own.attrelid = conrelid and own.attnum = own_number
    join pg_catalog.pg_attribute other on other.attrelid = confrelid and other.attnum = other_number
    where contype = 'f' and confdeltype in ('c', 'n', 'd')
        and confrelid in (select id from emptied) and conrelid not in (select id from emptied)
        and pg_catalog.current_setting('session_replication_role') <> 'replica'
    group by k.oid, conrelid, confdeltype order by 1
"""
_KINDS = {
    "boolean": pa.bool_(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double precision": pa.float64(),
    "date": pa.date32(),
    "time without time zone": pa.time64("us"),
    "bytea": pa.binary(),
    "numeric": None,
}
_COLUMNS = """
    with recursive typed(number, name, type, modifier, required, has_default, domain) as (
        select attnum, attname, atttypid, atttypmod, attnotnull, atthasdef or attidentity <> '', null::oid
        from pg_catalog.pg_attribute
        where attrelid = pg_catalog.to_regclass({}) and attnum > 0 and not attisdropped
        union all  -- a domain cuts and rounds as the type under it does
        select number, name, typbasetype, typtypmod, required or typnotnull, has_default or typdefault is not null,
            coalesce(domain, oid)
        from typed join pg_catalog.pg_type on oid = type and typtype = 'd'
    )
    select name, pg_catalog.format_type(type, modifier), required, has_default, pg_catalog.format_type(domain, null)
    from typed join pg_catalog.pg_type on oid = type and typtype <> 'd' order by number
"""
_PER_ROW = """
    select attname, pg_catalog.pg_get_expr(adbin, adrelid), attidentity <> '' or attgenerated <> '' or exists (
        select from pg_catalog.pg_index where indrelid = attrelid and indisunique
        and (attnum = any(indkey[0:indnkeyatts - 1]) or position(':varattno ' || attnum || ' ' in indexprs::text) > 0)
    )
    from pg_catalog.pg_attribute left join pg_catalog.pg_attrdef on adrelid = attrelid and adnum = attnum
    where attrelid = pg_catalog.to_regclass({}) and attnum > 0 and not attisdropped
"""


def _column(
    name: str, type_: str, required: bool = False, has_default: bool = False, domain: str | None = None
) -> Column:
    kind, length = _KINDS.get(type_, pa.string()), None
    if match := re.fullmatch(r"numeric\((\d+),(-?\d+)\)", type_):
        precision, scale = int(match[1]), int(match[2])
        kind = pa.decimal128(precision, scale) if 0 <= scale <= precision <= 38 else None
    elif match := re.fullmatch(r"timestamp(?:\((\d)\))? with(out)? time zone", type_):
        unit = {None: "us", "6": "us", "3": "ms", "0": "s"}.get(match[1])
        kind = pa.timestamp(unit, None if match[2] else "UTC") if unit else None
    elif match := re.fullmatch(r"character(?: varying)?\((\d+)\)", type_):
        length = int(match[1])
    elif re.fullmatch(r"time\(\d\) without time zone", type_):
        kind = None
    may_round = kind == pa.string() and not length and bool(re.match(r"money$|interval|.*\(", type_))
    may_round = may_round or bool(_SHORT_TEXT.match(type_))
    is_plain = type_ in ("text", "character varying") or length or kind not in (pa.string(), None)
    return Column(
        name,
        type_,
        kind,
        required,
        length,
        may_round=may_round,
        has_default=has_default,
        may_refuse=bool(domain) or not is_plain,
        constrained_type=domain,
        element=_element(type_.removesuffix("[]")) if type_.endswith("[]") else None,
    )


def _is_number(column: Column) -> bool:
    return is_exact_number(column.kind) or is_float(column) or bool(re.fullmatch(r"numeric[^[]*", column.type))


def _element(type_: str) -> pa.DataType:
    return pa.json_() if type_ in ("json", "jsonb") else _column("", type_).kind or pa.string()


class PostgresqlPort(Port):
    binary = "bytea"

    def columns(self, table: str) -> list[Column] | None:
        return [_column(*row) for row in self.run(_COLUMNS.format(literal(table, self.dialect)))] or None

    def per_row_columns(self, table: str) -> set[str]:
        rows = self.run(_PER_ROW.format(literal(table, self.dialect)))
        return {name for name, default, is_own in rows if is_own or is_computed(default)}

    def delete_actions(self, table: str) -> list[Reference]:
        rows = self.run(_DELETE_ACTIONS.format(literal(table, self.dialect)))
        return [
            Reference(child, action, list(zip(own, other, strict=True)), is_readable)
            for child, action, own, other, is_readable in rows
        ]

    def state_location(self, table: str) -> tuple[str, str]:
        [(parts, schema)] = self.run(
            f"select pg_catalog.parse_ident({literal(table, self.dialect)}), pg_catalog.current_schema()"
        )
        return "_loadplan.mappings", ".".join([schema or "", *parts][-2:])

    def describe(self, query: str) -> list[Column]:
        sql = f"select * from ({query}) as _source limit 0"
        with self.client.translating(sql):
            result = self.client.driver.execute(sql).pgresult
        numbers = range(result.nfields)
        types = ", ".join(f"pg_catalog.format_type({result.ftype(n)}, {result.fmod(n)})" for n in numbers)
        return [_column(result.fname(n).decode(), type_) for n, type_ in enumerate(self.run(f"select {types}")[0])]

    def read(self, query: str) -> pa.RecordBatchReader:
        self.run("set local datestyle = 'ISO'; set local extra_float_digits = 3; set local bytea_output = 'hex'")
        self.run("set local intervalstyle = 'postgres'")
        columns = self.describe(query)
        schema = pa.schema(map(_field, columns))
        names = [str(number) for number in range(len(columns))]
        options = (
            csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 30),
            csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types={name: each.kind or pa.string() for name, each in zip(names, columns, strict=True)},
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                true_values=["t"],
                false_values=["f"],
            ),
        )

        def batches() -> Iterator[pa.RecordBatch]:
            for block in self.blocks(f"copy ({query}) to stdout (format csv, encoding 'UTF8', force_quote *)"):
                try:
                    parsed = csv.read_csv(pa.BufferReader(block), *options)
                except pa.ArrowInvalid as error:
                    named = re.sub(r"In CSV column #(\d+)", lambda match: columns[int(match[1])].name, str(error))
                    raise DatabaseError(f"{named}. Cast it to text in the query.") from None
                for batch in parsed.to_batches():
                    yield pa.record_batch(list(map(_from_csv, batch.columns, schema.types)), schema=schema)

        return pa.RecordBatchReader.from_batches(schema, batches())

    def forbid_writes(self) -> None:
        self.run("set transaction read only")

    def blocks(self, sql: str, size: int = _BLOCK_BYTES) -> Generator[bytearray, None, None]:
        """Whole rows of a COPY TO, about `size` bytes at a time. The driver's own loop is several times slower."""
        connection, block = self.client.driver.pgconn, bytearray()
        next_row = connection.get_copy_data
        with self.client.translating(sql), self.client.driver.cursor().copy(sql), selectors.DefaultSelector() as ready:
            ready.register(connection.socket, selectors.EVENT_READ)
            while True:
                length, row = next_row(1)
                while length > 0:
                    block += row
                    length, row = next_row(1)
                if length < 0:  # the end; 0 means that the next row has not arrived yet
                    break
                if len(block) >= size:
                    yield block
                    block = bytearray()
                ready.select()
                connection.consume_input()
            for result in list(iter(connection.get_result, None)):
                if result.status != ExecStatus.COMMAND_OK:
                    raise error_from_result(result)
        if block:
            yield block

    def write(self, table: str, names: Sequence[str], batches: Iterable[pa.RecordBatch]) -> int:
        sql = f"copy {table} ({self.listed(names)}) from stdin (format csv, encoding 'UTF8')"
        options = csv.WriteOptions(include_header=False, batch_size=8192)
        with self.client.translating(sql), self.client.driver.cursor() as cursor:
            # The queue lets the server work on one batch while the next is read.
            with cursor.copy(sql, writer=QueuedLibpqWriter(cursor)) as channel:
                for batch in batches:
                    text = pa.BufferOutputStream()
                    csv.write_csv(pa.record_batch(list(map(_for_csv, batch.columns)), list(names)), text, options)
                    channel.write(memoryview(text.getvalue()).cast("B"))
            return int(cursor.rowcount)

    def lock(self, table: str) -> None:
        self.run(f"select pg_catalog.pg_advisory_xact_lock({lock_number(table)})")

    def storable_name(self, name: str) -> str:
        return f"{name}_" if name in _SYSTEM_COLUMNS else name.encode()[:_NAME_BYTES].decode(errors="ignore")

    def unstorable(self, values: pa.Array) -> tuple[pa.Array, str] | None:
        # One search of the whole buffer is many times faster than a search of each value.
        if values.type == pa.string() and (data := values.buffers()[2]) and b"\0" in data.to_pybytes():
            return marked(pc.match_substring(values, "\0"), "holds a NUL, which PostgreSQL cannot store")
        return with_nanoseconds(values)

    def needs_trial(self, source: Column, target: Column) -> bool:
        takes_all = (target.kind == pa.string() and not target.may_refuse) or is_exact_number(target.kind)
        return bool(target.constrained_type) or not (source.type == target.type or takes_all)

    def accepts(self, query: str, value: str, source: Column, target: Column) -> bool:
        fitted = f"cast({self.cast(value, source, target)} as {target.constrained_type or target.type})"
        misfit = self.misfit(value, source, target) or "false"
        sql = f"select count(case when {misfit} then null else num_nulls({fitted}) end) from ({query}) as _trial"
        with self.client.translating(sql):
            try:
                self.client.driver.execute(f"savepoint _loadplan; {sql}; release _loadplan")
            except psycopg.Error as error:
                if isinstance(error, psycopg.errors.CannotCoerce):
                    raise NoCastError(str(error)) from None
                # An error with a position is about the statement.
                is_ours = error.diag.statement_position or not error.sqlstate
                if is_ours or (error.sqlstate or "").startswith(_NOT_ABOUT_A_VALUE):
                    raise
                self.client.driver.execute("rollback to _loadplan; release _loadplan")
                return False
        return True

    def exact_text(self, value: str) -> str:
        return f'{value}::text collate "C"'

    def indexed_copy(self, query: str, key: str) -> str:
        self.create_from(table := f"_loadplan_{uuid4().hex}", query)
        self.run(f"create index on {table} ({key})")
        self.analyze(table)
        return table

    def resume_after_error(self) -> None:
        self.client.rollback()
        self.client.begin()

    def misfit(self, value: str, source: Column, target: Column) -> str | None:
        if target.type in (source.type, "text", "character varying"):
            return None
        if target.length:
            return f"length({value}::text) > {target.length}"
        if target.type == "money":
            # Other text must be spelled as this session spells money, since its currency may be another.
            rounded = f"{value}::text::numeric <> {value}::text::numeric::money::numeric"
            respelled = f"{value}::text::money::text <> {value}::text"
            return f"case when {value}::text ~ {_NUMBER} then {rounded} else {respelled} end"
        if target.may_round:
            unlimited = re.sub(
                r"\([\d,]+\)|(?<=interval) [a-z ]+", "", re.sub(r"^(bit|character)\(", r"\1 varying(", target.type)
            )
            unlimited = _SHORT_TEXT.sub("text", unlimited)
            rounded = f"{value}::text::{unlimited}::text <> {value}::text::{target.type}::text"
            if not target.type.startswith("interval"):
                return rounded
            texts = f"{value}::text::text[]" if target.element else f"array[{value}::text]"
            return f"{rounded} or exists (select from unnest({texts}) as _text where _text ~* {_SPLIT_NUMBER})"
        if target.type == "boolean" and _is_number(source):
            return f"{value} not in (0, 1)"
        if source.type == "boolean" and _is_number(target):
            return self.misfit(f"{value}::integer", _column("", "integer"), target)
        if (kind := target.kind) is not None and is_exact_number(kind):
            number = f"{value}::text::numeric"  # a float's own cast keeps only 15 digits
            if pa.types.is_decimal(kind):
                lost = f"round({number}, {kind.scale}) <> {number} or abs({number}) >= 1e{kind.precision - kind.scale}"
            else:
                limit = 2 ** (kind.bit_width - 1)
                lost = f"round({number}) <> {number} or {number} not between -{limit} and {limit - 1}"
            return f"case when {value}::text !~ {_NUMBER} then true else {lost} end"
        fitted = self.cast(value, source, target)
        if is_float(target) and source.type.startswith("numeric"):  # a float's own cast keeps only 6 or 15 digits
            return f"{value} not in (cast({fitted} as {source.type}), cast({fitted}::text as {source.type}))"
        if not _SPELLED.fullmatch(source.type):
            return self.differs(f"cast({fitted} as {source.type})", value, source)
        if is_float(target):
            text = self.text(value)
            nearest = f"case when abs({fitted}) < 9e18 then {fitted}::bigint else {fitted}::text::numeric end"
            return f"case when {self.matches(text, WHOLE_NUMBER)} then {text}::numeric <> {nearest} end"
        if re.fullmatch(r"time\(\d\) without time zone", target.type):
            return f"{value}::time <> {fitted}"
        if re.fullmatch(r"date|timestamp[^[]*", target.type):
            return f"{value}::timestamptz <> {fitted} or {value}::text ~ '[.][0-9]{{6}}0*[1-9]'"
        return f"{value}::numeric <> {fitted}" if target.type.startswith("numeric(") else None

    def comparable(self, text: str, other: Column) -> str:
        type_ = "bpchar" if other.type.startswith("character(") else other.type  # a length would cut the text
        return f"cast({text} as {type_})" if type_ in ("bpchar", "citext") else text

    def cast(self, value: str, source: Column, target: Column) -> str:
        if target.type == "boolean" and _is_number(source):
            return f"({value} <> 0)"
        if source.type == "boolean" and _is_number(target):
            return f"cast({value}::integer as {target.type})"
        if target.type == "money" != source.type:
            text = f"{value}::text"
            return f"case when {text} ~ {_NUMBER} then {text}::numeric::money else {text}::money end"
        is_number = is_exact_number(target.kind) or re.fullmatch(r"numeric[^[]*", target.type)
        if is_number and source.type != target.type and not is_exact_number(source.kind):
            value += "::text::numeric"
        return super().cast(value, source, target)

    def differs(self, old: str, new: str, column: Column) -> str:
        # Other types may have no equality, or a loose one: a month equals 30 days, and a box any of the same area.
        has_exact_equality = column.kind != pa.string() or re.match(r"text|character|jsonb|uuid|numeric", column.type)
        cast = "" if has_exact_equality else "::text"
        return super().differs(old + cast, new + cast, column)

    def analyze(self, table: str) -> None:
        self.run(f"analyze {table}")


def _field(column: Column) -> pa.Field:
    if column.kind is None and re.fullmatch(r"numeric[^[]*", column.type):
        return pa.field(column.name, NUMBERS)
    is_padded = re.fullmatch(r"bpchar|character\(\d+\)", column.type)
    return pa.field(
        column.name, column.kind or pa.string(), metadata=ARRAY if column.element else PADDED if is_padded else None
    )


def _from_csv(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if kind == NUMBERS:
        return mixed(kind, len(values), {DIGITS: values})
    if values.type != pa.binary():
        return values
    return pa.array([each and bytes.fromhex(each[2:].decode()) for each in values.to_pylist()], pa.binary())


def _for_csv(values: pa.Array) -> pa.Array:
    kind = values.type
    if is_binary(kind):
        return pa.array([None if each is None else f"\\x{each.hex()}" for each in values.to_pylist()], pa.string())
    return in_microseconds(values)


PORT = PostgresqlPort
