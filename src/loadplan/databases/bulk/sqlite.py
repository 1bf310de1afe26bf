"""SQLite, whose values have types of their own and whose columns only lean towards one."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Port, Reference, is_exact_number, marked, name_parts, with_collations
from loadplan.databases.bulk.defaults import is_computed
from loadplan.databases.bulk.mixed import is_mixed, mixed, mixed_type, parts_of
from loadplan.databases.sqlite import DECIMAL_PLACES, SHORTEST_SPELLING
from loadplan.sql.placeholders import literal, quote_identifier
from loadplan.sql.tokens import words

_ROWS = 10_000
_RAISE = "abs(-9223372036854775808)"  # an overflow, since RAISE works only in triggers
_EXACT_DIGITS = 15  # of a float
_ROUNDER = 1.5 * 2**52  # floats near it have no fraction, so adding it rounds
_PARTS = {"integer": pa.int64(), "real": pa.float64(), "text": pa.string(), "blob": pa.binary()}
_STORAGE = {int: "integer", float: "real", str: "text", bytes: "blob"}
_KINDS = {
    "INTERVAL|POINT": None,
    "INT": pa.int64(),
    "CHAR|CLOB|TEXT": pa.string(),
    "BLOB": pa.binary(),
    "REAL|FLOA|DOUB": pa.float64(),
    "BOOL": pa.bool_(),
    "TIMESTAMPTZ|WITH TIME ZONE": pa.timestamp("us", "UTC"),
    "TIMESTAMP|DATETIME": pa.timestamp("us"),
    "DATE": pa.date32(),
}


def _kind(type_: str) -> pa.DataType | None:
    if (match := re.fullmatch(r"(?i)(?:decimal|numeric) ?\((\d+), ?(\d+)\)", type_)) and int(match[1]) <= 38:
        return pa.decimal128(int(match[1]), int(match[2]))
    return next((kind for pattern, kind in _KINDS.items() if re.search(pattern, type_.upper())), None)


def _length(type_: str) -> int | None:
    return int(match[1]) if (match := re.fullmatch(r"(?i)[a-z ]*char[a-z2 ]*\( *(\d+) *\)", type_)) else None


def _one_line(sql: str) -> str:
    """Without its comments."""
    tokens = list(words(sql, "sqlite"))
    return tokens[0].text + "".join(" " * (a.end < b.start) + b.text for a, b in pairwise(tokens))


def _fits(value: str, kind: pa.DataType) -> str | None:
    """A condition that a value is of a kind that SQLite has no storage for. None for other kinds."""
    if pa.types.is_decimal(kind):
        is_small = f"abs({value}) < 1e{kind.precision - kind.scale}"
        is_short = f"case when typeof({value}) = 'real' and {is_small} then {DECIMAL_PLACES}({value}) <= {kind.scale}"
        return f"(round({value}, {kind.scale}) = {value} or {is_short} else false end) and {is_small}"
    if kind == pa.bool_():
        return f"{value} in (0, 1)"
    if kind == pa.date32():
        return f"date({value}, '+0 days') is {value}"
    if not pa.types.is_timestamp(kind):
        return None
    zoned = f"({value} glob '*:*[+-][0-9][0-9]:[0-9][0-9]' or {value} glob '*Z')"
    fits = f"{value} glob '????-??-??*' and datetime({value}) is not null and {zoned} = {bool(kind.tz)}"
    fits += f" and date(substr({value}, 1, 10), '+0 days') = substr({value}, 1, 10)"
    return f"{fits} and {value} not glob '*.{'[0-9]' * 7}*'"


def _plainly_fits(value: str, kind: pa.DataType) -> str | None:
    """A quicker condition than `_fits`, which holds for most values that fit and for no other.

    A unary plus takes away a column's affinity, so that text is never compared as a number.
    """
    if pa.types.is_decimal(kind) and 0 <= kind.scale <= _EXACT_DIGITS:
        # Rounding to decimal places goes through text, and any function costs more than arithmetic.
        unit, most = f"1e{kind.scale}", f"{'9' * min(kind.precision, _EXACT_DIGITS)}e-{kind.scale}"
        rounded = f"({value} * {unit} + {_ROUNDER} - {_ROUNDER}) / {unit}"
        return f"{rounded} = +{value} and +{value} between -{most} and {most}"
    if kind == pa.date32():  # without a modifier, date() is quicker, but lets every month have 31 days
        return f"date({value}) = +{value} and substr({value}, -2) < '29'"
    if pa.types.is_timestamp(kind):
        zone = " || '+00:00'" if kind.tz else ""
        return f"datetime({value}, '+0 days'){zone} = +{value}"
    return None


def _is_stored_as(value: str, kind: pa.DataType) -> str:
    """A condition that a value is of a kind as it stands."""
    storage = "'integer'" if kind in (pa.int64(), pa.bool_()) else "'real'" if kind == pa.float64() else "'text'"
    if pa.types.is_decimal(kind):
        storage = "'real', 'integer'"
    fits = f"typeof({value}) in ({storage}) and {_fits(value, kind) or 'true'}"
    return f"{_plainly_fits(value, kind) or 'false'} or {fits}"


def _without_float_error(value: str, kind: pa.DataType | None) -> str:
    """SQLite computes decimals as floats, so 1.10 * 3 is 3.3000000000000003. Other extra places stay."""
    if kind is None or not is_exact_number(kind) or (scale := getattr(kind, "scale", 0)) > _EXACT_DIGITS:
        return value
    rounded = f"round({value} * 1e{scale}) / 1e{scale}"
    # A difference keeps the error of its larger operands, so part of the tolerance is absolute.
    is_near = f"abs({value} - {rounded}) < 1e-{max(scale, 2) + 6} + abs({value}) * 5e-16"
    is_small = f"abs({value}) < 1e{_EXACT_DIGITS - 1 - scale}"
    return f"case when typeof({value}) = 'real' and {is_small} and {is_near} then {rounded} else {value} end"


def _is_known_to_fit(source: Column, target: Column) -> bool:
    return not target.type or (source.kind == target.kind and not source.is_unchecked)


class SqlitePort(Port):
    converts_times = False
    has_single_floats = False
    takes_mixed = True
    undecided_type = ""
    _cursor: Any = None  # of the latest `read`

    def columns(self, table: str) -> list[Column] | None:
        *home, name = map(quote_identifier, name_parts(table))
        rows = self.run(f"pragma {'.'.join([*home, 'table_info'])}({name})")
        columns = [
            Column(name, type_, _kind(type_), bool(required), _length(type_), has_default=bool(default or in_key))
            for _, name, type_, required, default, in_key in rows
        ]
        if len(key := [at for at, row in enumerate(rows) if row[-1]]) == 1 and rows[key[0]][2].lower() == "integer":
            columns[key[0]] = replace(columns[key[0]], numbers_nulls=True)
        return with_collations(columns, self._definition(table)) or None

    def _definition(self, table: str) -> str:
        *home, name = name_parts(table)
        catalog = ".".join([*map(quote_identifier, home), "sqlite_master"])
        found = self.run(f"select sql from {catalog} where name = {literal(name, self.dialect)} collate nocase")
        return found[0][0] or "" if found else ""

    def conflict_clause(self, table: str) -> str:
        # Only where it is needed, since it also overrides the clauses in the table's triggers.
        spelled = [token.text.lower() for token in words(self._definition(table), self.dialect)]
        return " or abort" if ("on", "conflict") in pairwise(spelled) else ""

    def per_row_columns(self, table: str) -> set[str]:
        *home, name = map(quote_identifier, name_parts(table))
        prefix = "".join(f"{each}." for each in home)
        rows = self.run(f"pragma {prefix}table_info({name})")  # which lacks generated columns
        found = {column for _, column, _, _, default, in_key in rows if in_key or is_computed(default)}
        for _, index, is_unique, *_ in self.run(f"pragma {prefix}index_list({name})"):
            keys = {row[2] for row in self.run(f"pragma {prefix}index_info({self.quote(index)})") if is_unique}
            if None in keys:  # an expression, whose columns only the DDL shows
                [(ddl,)] = self.run(f"select sql from {prefix}sqlite_master where name = {literal(index, 'sqlite')}")
                used = {token.text.strip('"`[]').lower() for token in words(ddl[ddl.index("(") :], "sqlite")}
                keys |= {row[1] for row in rows if row[1].lower() in used}
            found |= keys - {None}
        return found

    def delete_actions(self, table: str) -> list[Reference]:
        if not self.run("pragma foreign_keys")[0][0]:
            return []
        *home, name = name_parts(table)
        parent = literal(name, self.dialect)
        if not home:  # a bare name may be that of an attached database's table
            databases = (row[1] for row in self.run("pragma database_list"))
            home = [each for each in databases if self.run(f"pragma {self.quote(each)}.table_info({parent})")][:1]
        if not home:
            return []
        schema, database = self.quote(home[0]), literal(home[0], self.dialect)
        primary = f"select name from pragma_table_info({parent}, {database}) where pk = k.seq + 1"
        keys: dict[tuple[str, int], Reference] = {}
        for child, number, action, own, other in self.run(
            f'select m.name, k.id, k.on_delete, k."from", coalesce(k."to", ({primary})) '
            f"from {schema}.sqlite_master m, pragma_foreign_key_list(m.name, {database}) k "
            f"where m.type = 'table' and k.\"table\" = {parent} collate nocase and m.name <> {parent} collate nocase "
            "and k.on_delete not in ('NO ACTION', 'RESTRICT')"
        ):
            key = keys.setdefault((child, number), Reference(f"{schema}.{self.quote(child)}", action, []))
            key.columns.append((own, other or own))
        return list(keys.values())

    def state_location(self, table: str) -> tuple[str, str]:
        *home, name = name_parts(table)
        return f"{self.quote(home[-1] if home else 'main')}._loadplan_mappings", name.lower()

    def describe(self, query: str) -> list[Column]:
        self.run(f"create temporary view _loadplan_described as {query}")
        try:
            columns = self.columns("_loadplan_described") or []
        finally:
            self.run("drop view _loadplan_described")
        # A view numbers the names that it has twice.
        names = {each.name.lower() for each in columns}
        bases = [re.sub(r":\d+$", "", each.name) for each in columns]
        return [
            Column(base if base.lower() in names else each.name, each.type, each.kind, is_unchecked=True)
            for each, base in zip(columns, bases, strict=True)
        ]

    def read(self, query: str) -> pa.RecordBatchReader:
        schema = pa.schema(
            (each.name, each.kind if each.kind == pa.string() else mixed_type(_PARTS, each.kind))
            for each in self.describe(query)
        )
        with self.client.translating(query):
            cursor = self._cursor = self.client.driver.execute(query)

        def batches() -> Iterator[pa.RecordBatch]:
            with self.client.translating(query):
                while rows := cursor.fetchmany(_ROWS):
                    yield pa.record_batch(list(map(_array, zip(*rows, strict=True), schema)), schema=schema)

        return pa.RecordBatchReader.from_batches(schema, batches())

    def close(self) -> None:
        if self._cursor:  # until then, it keeps writers out of the file
            self._cursor.close()

    def type_for(self, field: pa.Field) -> str:
        return self.binary if is_mixed(field.type) else super().type_for(field)  # which converts no value

    def write(self, table: str, names: Sequence[str], batches: Iterable[pa.RecordBatch]) -> int:
        sql, rows = f"{self.insert_into(table)} ({self.listed(names)}) values ({', '.join('?' * len(names))})", 0
        for batch in batches:
            for start in range(0, len(batch), _ROWS):
                columns = map(_values, batch.slice(start, _ROWS).columns)
                with self.client.translating(sql):
                    rows += self.client.driver.executemany(sql, zip(*columns, strict=True)).rowcount
        return rows

    def change_type(self, table: str, column: Column, type_: str) -> None:
        """SQLite has no statement for it. An undecided column has no type, so it keeps any value as it is."""

    def widening(self, table: str, types: Mapping[str, str]) -> str | None:
        """The table is created again under its own name, since views and triggers would follow a rename."""
        *home, name = name_parts(table)
        own, columns = f"{literal(name, self.dialect)} collate nocase", self.columns(table) or []
        children = f'select 1 from sqlite_master m, pragma_foreign_key_list(m.name) k where k."table" = {own}'
        found = self.run(f"select sql from sqlite_master where tbl_name = {own} and sql <> '' order by type <> 'table'")
        # DROP may cascade to children and resets AUTOINCREMENT. Stored DDL does not name an attached database.
        if home not in ([], ["main"]) or not found or "autoincrement" in found[0][0].lower() or self.run(children):
            return None
        create, *objects = (_one_line(sql) for (sql,) in found)
        for old in (each for each in columns if each.name in types):
            typed = rf"""(?i)([(,] ?["`\[]?{re.escape(old.name)}["`\]]? ){re.escape(old.type)}"""
            create, count = re.subn(typed, rf"\g<1>{types[old.name]}", create)
            if count != 1:
                return None
        names, copy = self.listed(each.name for each in columns), "_loadplan_widened"
        save, restore = f"create table {copy} as select * from {table}", f"select {names} from {copy}"
        steps = save, f"drop table {table}", create, f"insert into {table} ({names}) {restore}", f"drop table {copy}"
        return "; ".join(["begin", *steps, *objects, "commit"])

    def lock(self, table: str) -> None:
        """A transaction that writes has the whole file."""

    def unstorable(self, values: pa.Array) -> tuple[pa.Array, str] | None:
        kind = values.type
        if pa.types.is_floating(kind):
            return marked(pc.is_nan(values), "would become null in SQLite. Load it as text")
        if not (pa.types.is_decimal(kind) or kind == pa.uint64()):
            return None
        digits = pc.utf8_length(pc.utf8_trim(values.cast(pa.string()), "-0."))
        if not (
            suspects := pc.or_(
                pc.greater(digits, 15), pc.greater_equal(pc.abs(values.cast(pa.float64(), safe=False)), 1e15)
            )
        ).true_count:
            return None
        rounded = [Decimal(repr(_number(Decimal(each)))) != each for each in values.filter(suspects).to_pylist()]
        mask = pc.replace_with_mask(suspects, suspects.fill_null(False), pa.array(rounded, pa.bool_()))
        return marked(mask, "has too many digits, so SQLite would round it. Load it as text, into a text column")

    def checked(self, value: str, source: Column, target: Column) -> str:
        if not (misfit := self.misfit(value, source, target)):
            return value
        is_stored = _is_stored_as(value, target.kind) if target.kind is not None and not target.length else "false"
        fitted = self.cast(value, source, target)
        return f"case when {is_stored} then {value} when {misfit} then {_RAISE} else {fitted} end"

    def verified(self, table: str, value: str, column: Column) -> Column:
        if not column.is_unchecked or column.kind in (None, pa.binary()):
            return column
        is_other = f"case when {_is_stored_as(value, column.kind)} then false else {value} is not null end"
        return replace(column, is_unchecked=bool(self.run(f"select 1 from {table} where {is_other} limit 1")))

    def misfit(self, value: str, source: Column, target: Column) -> str | None:
        if target.length:
            return f"typeof({value}) = 'blob' or length({self.cast(value, source, target)}) > {target.length}"
        if _is_known_to_fit(source, target) or target.kind == pa.binary():
            return None
        if target.kind == pa.string():
            return f"typeof({value}) = 'blob'"
        if target.kind is None:
            return None if source.type == target.type else self._misfit(value, source, target)
        # Most values need no conversion, and that is quick to see.
        is_stored = _is_stored_as(value, target.kind)
        return f"case when {value} is null or {is_stored} then false else {self._misfit(value, source, target)} end"

    def _misfit(self, value: str, source: Column, target: Column) -> str:
        # A column keeps what does not suit it as it is, but turns any text that looks like a number into one.
        digits = f"length(trim(replace(replace({value}, '.', ''), '-', ''), '0'))"
        stored = f"cast({value} as real)" if target.kind == pa.float64() else value
        is_whole = f"cast(cast({stored} as integer) as text) = {value}"
        lost = (
            f"typeof({value}) <> 'real' and cast({value} as numeric) = {value} and {digits} > 15 and not ({is_whole})"
        )
        if target.kind is None and re.match(r"(?i)num|dec|money", target.type):
            return lost
        if target.kind is None:  # such as STRING, where 007 is no number
            number = f"cast({value} as numeric)"
            return f"typeof({value}) = 'text' and {number} = {value} and cast({number} as text) <> {value}"
        fitted = f"({self.cast(value, source, target)})"
        fits = _fits(fitted, target.kind) or f"typeof({fitted}) in ('integer', 'real')"
        fits += f" and cast({fitted} as integer) = {fitted}" * (target.kind == pa.int64())
        return f"{lost} or {value} is not null and ({fits}) is not true"

    def cast(self, value: str, source: Column, target: Column) -> str:
        if _is_known_to_fit(source, target) or target.kind == source.kind in (None, pa.binary()):
            return value
        if target.kind == pa.string():  # a cast keeps only 15 digits
            is_cut = f"typeof({value}) = 'real' and cast(cast({value} as text) as real) <> {value}"
            return f"case when {is_cut} then {SHORTEST_SPELLING}({value}) else cast({value} as text) end"
        if target.kind == pa.date32():  # midnight is its day
            return f"case when trim(substr({value}, 11), ' T0:.') = '' then substr({value}, 1, 10) else {value} end"
        is_number = f"typeof({value}) = 'text' and cast({value} as numeric) = {value}"
        other = value if source.type else _without_float_error(value, target.kind)  # a computed value has no type
        return f"case when {is_number} then cast({value} as numeric) else {other} end"

    def as_stored(self, value: str, source: Column, target: Column) -> str | None:
        if not target.type or target.kind == pa.binary() or (source.type == target.type and not source.is_unchecked):
            return None
        value, kind = self.cast(value, source, target), target.kind
        if kind is None or pa.types.is_temporal(kind):  # such a column keeps text that is no number
            return f"case when cast({value} as numeric) = {value} then cast({value} as numeric) else {value} end"
        # Only a cast gives an expression an affinity.
        affinities = {pa.string(): "text", pa.float64(): "real", pa.int64(): "integer"}
        return f"cast({value} as {affinities.get(kind, 'numeric')})"

    def at_utc(self, value: str, column: Column) -> str:
        return f"replace({value}, '+00:00', '')" if getattr(column.kind, "tz", None) else f"{value} || '+00:00'"

    def printable(self, value: str, column: Column) -> str:
        return f"case when typeof({value}) = 'blob' then '\\x' || lower(hex({value})) else {self.text(value)} end"

    def comparable(self, text: str, other: Column) -> str:
        return f"({text} || '')"  # on the left, a plain column would impose its own collation

    def differs(self, old: str, new: str, column: Column) -> str:
        return f"{old} collate binary is not {new}"

    def lacks(self, table: str, values: Sequence[str], names: Sequence[str]) -> str:
        # NOT EXISTS would scan a table that has no index once for each row.
        others = ", ".join(f"_other.{name}" for name in names)
        return f"case when ({', '.join(values)}) in (select {others} from {table} as _other) then 0 else 1 end"


def _array(values: Sequence[Any], field: pa.Field) -> pa.Array:
    types = set(map(type, values)) - {type(None)}
    if is_mixed(field.type):
        parts = {}
        for type_ in types:
            own = values if len(types) == 1 else [each if type(each) is type_ else None for each in values]
            parts[_STORAGE[type_]] = pa.array(own, _PARTS[_STORAGE[type_]])
        return mixed(field.type, len(values), parts)
    if types & {int, float}:  # a compound query has the declared types of only one of its parts
        values = [repr(each) if isinstance(each, int | float) else each for each in values]
    try:
        return pa.array(values, pa.string())
    except pa.ArrowException as error:
        raise DatabaseError(f"{field.name}: {error}. Cast it in the query.") from None


def _values(values: pa.Array) -> list[Any]:
    kind = values.type
    if is_mixed(kind):
        rows = zip([None] * len(values), *(part.to_pylist() for part in parts_of(values).values()), strict=True)
        return [next((each for each in row if each is not None), None) for row in rows]
    if pa.types.is_decimal(kind) or kind == pa.uint64():
        return [None if each is None else _number(Decimal(each)) for each in values.to_pylist()]
    if pa.types.is_temporal(kind):  # as SQLite's own functions and load_timestamp spell them
        zoned = bool(getattr(kind, "tz", None))
        text = (values.cast(pa.timestamp(kind.unit)) if zoned else values).cast(pa.string())
        text = pc.replace_substring_regex(text, r"\.0+$", "")
        values = pc.binary_join_element_wise(text, "+00:00", "") if zoned else text
    return list(values.to_pylist())


def _number(value: Decimal) -> int | float:
    return int(value) if value == value.to_integral_value() and abs(value) < 2**63 else float(value)


PORT = SqlitePort
