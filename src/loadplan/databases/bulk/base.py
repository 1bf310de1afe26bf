"""What a mapping needs of a database."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from loadplan.databases.base import Client, DatabaseError
from loadplan.sql.placeholders import literal, quote_identifier

GUESSED = {b"loadplan": b"guessed"}  # the metadata of a field whose type comes from tonight's values alone
EMPTY = {b"loadplan": b"empty"}  # and of one that has no value to take a type from
ARRAY = {b"loadplan": b"array"}  # and of text that spells PostgreSQL's arrays
PADDED = {b"loadplan": b"padded"}  # and of text whose trailing spaces are no part of its value
LOCAL = {b"loadplan": b"local"}  # and of instants that are shown in the session's zone, without saying which
WHOLE_NUMBER = "^ *[-+]?[0-9]{1,38} *$"
_TYPES = {
    pa.bool_(): "boolean",
    **dict.fromkeys([pa.int8(), pa.uint8(), pa.int16()], "smallint"),
    **dict.fromkeys([pa.uint16(), pa.int32()], "integer"),
    **dict.fromkeys([pa.uint32(), pa.int64()], "bigint"),
    pa.uint64(): "decimal(20,0)",
    pa.float32(): "real",
    pa.float64(): "double precision",
    **dict.fromkeys([pa.date32(), pa.date64()], "date"),
    **dict.fromkeys([pa.string(), pa.large_string(), pa.string_view(), pa.null()], "text"),
}
_EXACT_NAMES = {pa.uint8(): "utinyint", pa.uint16(): "usmallint", pa.uint32(): "uinteger", pa.uint64(): "ubigint"}
_EXACT_NAMES[pa.int8()] = "tinyint"


class NoCastError(DatabaseError):
    """The database has no cast between two types."""


class Column(Struct, frozen=True):
    name: str
    type: str  # as its database spells it
    kind: pa.DataType | None  # which holds just what it holds; text for a type that only the database can read
    required: bool = False
    length: int | None = None
    collation: str | None = None  # if it has one of its own, under which other texts may be equal
    may_round: bool = False  # it changes some values of its kind, so each must be looked at
    has_default: bool = False  # or is generated
    may_refuse: bool = False  # it takes only some values of its kind, and only the database can tell which
    constrained_type: str | None = None  # the declared type, if that adds constraints to `type`, as a domain does
    element: pa.DataType | None = None  # of an array that is written as text
    is_local: bool = False  # it holds instants, but takes and shows them in the session's zone
    is_unchecked: bool = False  # it is a query's, and may hold values that are not of its type
    numbers_nulls: bool = False  # the database stores a new id in place of null


class Merge(Struct, frozen=True):
    """Pieces of SQL, in which the target's rows are _old and the others _new."""

    table: str
    rows: str  # a query
    key: list[str]
    matches: str
    differs: str  # empty if all columns are in the key
    changes: list[str]  # to a row that differs
    names: str
    values: str  # for those names, of a row that matches none once the changes are made


class Reference(Struct, frozen=True):
    """A foreign key."""

    table: str  # that has it, as SQL
    action: str  # on delete
    columns: list[tuple[str, str]]  # each with the one that it refers to
    is_readable: bool = True  # the account sees all rows of the table


class Source(ABC):
    """A client's way out for a query's rows."""

    def __init__(self, client: Client, dialect: str) -> None:
        self.client, self.run, self.dialect = client, client.command, dialect
        self.stored_names: dict[str, str] = {}  # for the full names of columns that the database cannot keep

    @abstractmethod
    def names(self, query: str) -> list[str]:
        """Of its columns, without running it."""

    @abstractmethod
    def read(self, query: str) -> pa.RecordBatchReader: ...

    def forbid_writes(self) -> None:  # noqa: B027
        """Before `read`, in a transaction that will be rolled back. A function in the query might write."""

    def close(self) -> None:  # noqa: B027
        """End what `read` has left unfinished."""

    def zone(self) -> object:
        """Equal for two sessions that show an instant alike. Needed only with LOCAL columns."""
        return None

    def quote(self, name: str) -> str:
        return quote_identifier(self.stored_names.get(name, name), self.dialect)

    def listed(self, names: Iterable[str]) -> str:
        return ", ".join(map(self.quote, names))


class Port(Source):
    """A client's bulk paths, and the SQL that differs between databases."""

    binary = "blob"
    has_single_floats = True  # whether a 4-byte float stays one, instead of becoming a double
    takes_arrow = False  # whether `write` takes lists, structs and intervals as they are, instead of as text
    takes_mixed = False  # whether a column can hold values of several types, so that `write` takes a mixed one
    converts_times = True  # whether a value for a time or a timestamp is converted, instead of stored as it is
    no_text = "cast(null as text)"
    undecided_type = "text"  # of a column that is created before it has a value
    state_columns = "(target varchar(500), entry varchar(100), state text, primary key (target, entry))"

    def names(self, query: str) -> list[str]:
        return [column.name for column in self.describe(query)]

    @abstractmethod
    def columns(self, table: str) -> list[Column] | None:
        """None if there is no such table."""

    @abstractmethod
    def per_row_columns(self, table: str) -> set[str]:
        """Those that a row cannot take from another: generated, in a unique key, or with a computed default."""

    @abstractmethod
    def state_location(self, table: str) -> tuple[str, str]:
        """The table that keeps mappings' state about this one, and its key there. Neither table need exist."""

    @abstractmethod
    def describe(self, query: str) -> list[Column]:
        """Without running it."""

    @abstractmethod
    def write(self, table: str, names: Sequence[str], batches: Iterable[pa.RecordBatch]) -> int:
        """Returns the number of rows. The batches are drawn in the caller's thread."""

    @abstractmethod
    def lock(self, table: str) -> None:
        """Keep out other mappings that lock it, until the transaction ends. The table need not exist."""

    @abstractmethod
    def misfit(self, value: str, source: Column, target: Column) -> str | None:
        """A condition that holds if the target would not keep the value as it is. None if it always does."""

    def delete_actions(self, table: str) -> list[Reference]:
        """The foreign keys that change other tables when this session deletes rows of this one."""
        return []

    def storable_name(self, name: str) -> str:
        """The nearest name that a column can have."""
        return name

    def unstorable(self, values: pa.Array) -> tuple[pa.Array, str] | None:
        """A mask of the values that `write` cannot pass on as they are, and the reason. None if there is none."""
        return None

    def needs_trial(self, source: Column, target: Column) -> bool:
        """Whether `misfit` or `cast` may raise an error for a value. If so, the next three methods are needed."""
        return False

    def accepts(self, query: str, value: str, source: Column, target: Column) -> bool:
        """Whether the database converts that column in all the query's rows. The transaction goes on either way."""
        raise NotImplementedError

    def exact_text(self, value: str) -> str:
        """What sorts as equal only for the same values."""
        raise NotImplementedError

    def indexed_copy(self, query: str, key: str) -> str:
        """The name of a new temporary table."""
        raise NotImplementedError

    def checked(self, value: str, source: Column, target: Column) -> str:
        """A value of the target's own type. The statement fails if the value is not of that type after all."""
        return value

    def verified(self, table: str, value: str, column: Column) -> Column:
        """A staged column, which is no longer unchecked if all its values are of its type as they stand."""
        return column

    def resume_after_error(self) -> None:
        """Make the connection usable again. What the transaction has done may be lost, so it must not commit."""

    def cast(self, value: str, source: Column, target: Column) -> str:
        return value if source.type == target.type else f"cast({value} as {target.type})"

    def as_stored(self, value: str, source: Column, target: Column) -> str | None:
        """For a database that compares any two types: the value as the target's column will compare it."""
        return None

    def comparable(self, text: str, other: Column) -> str:
        """Text that a comparison with that column treats as it would a literal: by the column's collation and type."""
        return text

    def differs(self, old: str, new: str, column: Column) -> str:
        return f"{old} is distinct from {new}"

    def text(self, value: str) -> str:
        return f"cast({value} as text)"

    def matches(self, text: str, pattern: str) -> str:
        """A condition that the text has a match of a regular expression. Needed only with `converts_times`."""
        return f"({text} ~ {literal(pattern, self.dialect)})"

    def at_utc(self, value: str, column: Column) -> str:
        """A timestamp in UTC without a zone if it has one, and with one if it has none."""
        return f"{value} at time zone 'UTC'"

    def conflict_clause(self, table: str) -> str:
        """What follows INSERT or UPDATE, so that a row which breaks a constraint fails the statement."""
        return ""

    def insert_into(self, table: str) -> str:
        return f"insert{self.conflict_clause(table)} into {table}"

    def printable(self, value: str, column: Column) -> str:
        """As text for a message or a rejects table, even if it is binary."""
        return self.text(value)

    def row_number(self) -> str:
        """Of each row of a subquery, in the order in which they come."""
        return "row_number() over ()"

    def concat(self, *texts: str) -> str:
        return " || ".join(texts)

    def among(self, values: Sequence[str], query: str) -> str:
        """A condition that the query has a row of those values."""
        return f"({', '.join(values)}) in ({query})"

    def merge(self, merge: Merge) -> tuple[int, int]:
        """Returns how many rows it inserted, and how many it updated."""
        old, new = f"{merge.table} as _old", f"({merge.rows}) as _new"
        clause, changes = self.conflict_clause(merge.table), ", ".join(merge.changes)
        update = f"update{clause} {old} set {changes} from {new} where {merge.matches} and ({merge.differs})"
        updates = self.change(update) if merge.differs else 0
        select = (
            f"select {merge.values} from {new} left join {old} on {merge.matches} where _old.{merge.key[0]} is null"
        )
        return self.change(f"insert{clause} into {merge.table} ({merge.names}) {select}"), updates

    def create_from(self, table: str, query: str) -> None:
        """A temporary table."""
        self.run(f"create temporary table {table} as {query}")

    def add_column(self, table: str, name: str, type_: str) -> None:
        self.run(f"alter table {table} add column {self.quote(name)} {type_}")

    def change_type(self, table: str, column: Column, type_: str) -> None:
        name = self.quote(column.name)
        self.run(f"alter table {table} alter column {name} type {type_} using cast({self.text(name)} as {type_})")

    def widening(self, table: str, types: Mapping[str, str]) -> str | None:
        """SQL for the user that gives columns those types and changes nothing else. None if there is no safe one."""
        return "; ".join(f"alter table {table} alter column {self.quote(name)} type {types[name]}" for name in types)

    def drop_temporary(self, table: str) -> None:
        self.run(f"drop table {table}")

    def lacks(self, table: str, values: Sequence[str], names: Sequence[str]) -> str:
        """A condition that no row of the table has those values in those columns."""
        same = " and ".join(f"_other.{name} = {value}" for name, value in zip(names, values, strict=True))
        return f"not exists (select 1 from {table} as _other where {same})"

    def analyze(self, table: str) -> None:
        """Tell the planner of a temporary table's rows."""

    def change(self, sql: str) -> int:
        with self.client.translating(sql):
            return int(self.client.driver.execute(sql).rowcount)

    def create(self, table: str, columns: Iterable[tuple[str, str]], temporary: bool = False) -> None:
        listed = ", ".join(f"{self.quote(name)} {type_}" for name, type_ in columns)
        self.run(f"create {'temporary ' * temporary}table {table} ({listed})")

    def type_for(self, field: pa.Field) -> str:
        kind = field.type
        if pa.types.is_decimal(kind):
            return f"decimal({kind.precision},{kind.scale})"
        if pa.types.is_timestamp(kind):
            return "timestamptz" if kind.tz else "timestamp"
        if pa.types.is_time(kind):
            return "time"
        if is_binary(kind):
            return self.binary
        if kind not in _TYPES:
            problem = f"{self.dialect} has no type for {sql_name(kind)}"
            raise DatabaseError(f"{field.name}: {problem}. Cast it to text in a query.")
        return _TYPES[kind]


def sql_name(kind: pa.DataType) -> str:
    """A type as a message names it."""
    if pa.types.is_struct(kind):
        return f"struct({', '.join(f'{each.name} {sql_name(each.type)}' for each in kind)})"
    if pa.types.is_map(kind):
        return f"map({sql_name(kind.key_type)}, {sql_name(kind.item_type)})"
    if hasattr(kind, "value_type"):
        return sql_name(kind.value_type) + ("" if pa.types.is_dictionary(kind) else "[]")
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        name = "time" if pa.types.is_time(kind) else "timestamptz" if kind.tz else "timestamp"
        return name + {"s": "(0)", "ms": "(3)", "ns": "(9)"}.get(kind.unit, "")
    if pa.types.is_interval(kind) or pa.types.is_duration(kind):
        return "interval"
    name = _EXACT_NAMES.get(kind) or _TYPES.get(kind) or getattr(kind, "extension_name", str(kind))
    return "binary" if is_binary(kind) else name.removeprefix("arrow.")


def name_parts(table: str) -> list[str]:
    return [quoted.replace('""', '"') or plain for quoted, plain in re.findall(r'"((?:[^"]|"")+)"|([^."]+)', table)]


def with_collations(columns: list[Column], ddl: str) -> list[Column]:
    """For databases whose catalog shows them only in the table's DDL."""

    def collation(name: str) -> str | None:
        own = rf"""[(,]\s*["`\[]?{re.escape(name)}["`\]]?\s(?:[^,(]|\([^)]*\))*?\bcollate\s+"?([\w.]+)"""
        return match[1] if (match := re.search(own, ddl, re.IGNORECASE)) else None

    return [replace(each, collation=collation(each.name)) for each in columns] if "collate" in ddl.lower() else columns


def lock_number(table: str) -> int:
    """Its schema is left out, since one table can be named with or without it."""
    return int.from_bytes(sha256(name_parts(table)[-1].lower().encode()).digest()[:7])


def is_binary(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind))


def is_exact_number(kind: pa.DataType | None) -> bool:
    return kind is not None and (pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def is_float(column: Column) -> bool:
    return bool(re.fullmatch(r"(?i)(?:real|float|double)\b[^[]*", column.type))


def is_decimal(column: Column) -> bool:
    return bool(re.fullmatch(r"(?i)(?:decimal|numeric)\b[^[]*", column.type))


def takes_spelling(column: Column) -> bool:
    """Whether it gets a float as the shortest decimal number that reads back as that float."""
    return column.kind == pa.string() or is_decimal(column)


def is_structured(kind: pa.DataType) -> bool:
    """Lists, structs, maps, intervals, and Arrow's extensions such as uuid."""
    is_interval = pa.types.is_interval(kind) or pa.types.is_duration(kind)
    return bool(pa.types.is_nested(kind) or is_interval or isinstance(kind, pa.BaseExtensionType))


def in_microseconds(values: pa.Array) -> pa.Array:
    """Cuts finer times. Values of other types pass."""
    kind = values.type
    if getattr(kind, "unit", None) != "ns":
        return values
    return values.cast(pa.time64("us") if pa.types.is_time(kind) else pa.timestamp("us", kind.tz), safe=False)


def with_nanoseconds(values: pa.Array) -> tuple[pa.Array, str] | None:
    """`unstorable` for a database that keeps no times finer than microseconds."""
    if getattr(values.type, "unit", None) != "ns":
        return None
    return marked(pc.not_equal(pc.nanosecond(values), 0), "would lose its nanoseconds. Load it as text")


def marked(mask: pa.Array, reason: str) -> tuple[pa.Array, str] | None:
    return (mask.fill_null(False), reason) if mask.true_count else None
