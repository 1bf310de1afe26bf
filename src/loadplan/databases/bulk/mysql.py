"""MariaDB and MySQL, where DDL commits, text may ignore case, and a value that does not fit is often only a warning."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from functools import cached_property, partial
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from pymysql.constants import ER, FIELD_TYPE
from pymysql.cursors import SSCursor

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import (
    LOCAL,
    WHOLE_NUMBER,
    Column,
    Merge,
    Port,
    Reference,
    in_microseconds,
    is_exact_number,
    is_float,
    lock_number,
    marked,
    name_parts,
    takes_spelling,
    with_nanoseconds,
)
from loadplan.databases.bulk.dbapi import CursorSource
from loadplan.databases.bulk.defaults import is_computed
from loadplan.databases.mysql import has_code
from loadplan.sql.placeholders import literal

_ROWS, _STATEMENT_BYTES = 2000, 1 << 20
_INDEXED_CHARACTERS, _NAME_CHARACTERS = 100, 64
_TRIAL = "_loadplan_trial"
_BITS = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}
_KINDS = {
    "tinyint(1)": pa.bool_(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "time(6)": pa.time64("us"),
}
_SPELLINGS = {"timestamp": "datetime(6)", "time": "time(6)", "real": "float"}
_FIELD_KINDS = {
    **dict.fromkeys(
        (FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG), pa.int64()
    ),
    **dict.fromkeys((FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP), pa.timestamp("us")),
    FIELD_TYPE.DOUBLE: pa.float64(),
    FIELD_TYPE.DATE: pa.date32(),
}
_NARROW = ("bit", "year", "mediumint", "enum", "set", "json")  # they hold less than their kind
_TAKES_ITS_KIND = re.compile(
    r"(?:longtext|(?:var)?char\(\d+\)) collate utf8mb4_\w+|longblob|\w*int\b.*|decimal\([\d,]+\)|float|double"
    r"|date|datetime(?:\([36]\))?|time\(6\)"
)
_LONG_NUMBER = "[0-9.]{16}|[0-9][eE][-+]?[0-9]"  # which a double may not hold
_NUMBER = "'^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]{1,2})? *$'"
# Warnings that a type, a character set or a piece of syntax is deprecated. They say nothing about any value.
_DEPRECATIONS = (1287, 1681, 3719, 3720, 3778, 4079, 4119)
_LARGEST_FLOAT = "3.4028234663852886e38"
_ROW_KEY = "_loadplan_row"
_KEY_SETTINGS = "'sql_require_primary_key', 'sql_generate_invisible_primary_key', 'innodb_force_primary_key'"
# Else the key 0, which dimensions give their unknown member, would become the next auto_increment.
_KEEP_ZERO_KEYS = "concat(@@sql_mode, ',NO_AUTO_VALUE_ON_ZERO')"
# MySQL gives a column such as now() a zero date as its default, and then refuses that default.
_ALLOW_ZERO_DATES = "replace(replace(@@sql_mode, 'NO_ZERO_DATE', ''), 'TRADITIONAL', '')"


def _column(
    name: str, type_: str, collation: str | None, nullable: str, key: str, default: str | None, extra: str
) -> Column:
    kind, length = _KINDS.get(type_), None
    if collation:
        kind, match = pa.string(), re.fullmatch(r"(?:var)?char\((\d+)\)", type_)
        type_, length = f"{type_} collate {collation}", int(match[1]) if match else None
    elif not kind and (match := re.fullmatch(r"(\w*int)(?:\(\d+\))?( unsigned)?.*", type_)):
        kind = getattr(pa, f"{'uint' if match[2] else 'int'}{_BITS.get(match[1], 32)}")()
    elif (match := re.match(r"decimal\((\d+),(\d+)\)", type_)) and int(match[1]) <= 38:
        kind = pa.decimal128(int(match[1]), int(match[2]))
    elif match := re.fullmatch(r"(?:datetime|timestamp)(?:\(([36])\))?", type_):
        kind = pa.timestamp({None: "s", "3": "ms", "6": "us"}[match[1]])
    elif re.search("blob|binary", type_):
        kind = pa.binary()
    elif type_ in ("uuid", "inet4", "inet6", "json"):
        kind = pa.string()
    elif type_.startswith(("bit", "year")):
        kind = pa.uint64()
    may_round, has_default = type_.startswith(_NARROW), default is not None or bool(extra)
    return Column(
        name,
        type_,
        kind,
        nullable == "NO",
        length,
        may_round=may_round,
        has_default=has_default,
        is_local=type_.startswith("timestamp"),
        may_refuse=not _TAKES_ITS_KIND.fullmatch(type_),
    )


def _range(column: Column, kind: pa.DataType) -> tuple[int, int]:
    if column.type.startswith("year"):
        return 1901, 2155  # it would take 24 for 2024
    stated = re.match(r"bit\((\d+)", column.type)
    bits = int(stated[1]) if stated else 24 if column.type.startswith("medium") else kind.bit_width
    least = -(2 ** (bits - 1)) * pa.types.is_signed_integer(kind)
    return least, least + 2**bits - 1


def _respelled(value: str, source: Column, target: Column) -> str:
    """A FLOAT as the double with its shortest spelling, since the server spells only six digits of a FLOAT."""
    if not (source.type.startswith("float") and takes_spelling(target)):
        return value
    exact, cases = f"({value} + 0e0)", []
    for digits in range(6, 10):
        exponent = f"cast(floor(log10(abs({exact}))) - {digits - 1} as signed)"
        rounded = f"cast(concat(round({exact} / pow(10, {exponent})), 'e', {exponent}) as double)"
        in_range = f"greatest(least({rounded}, {_LARGEST_FLOAT}), -{_LARGEST_FLOAT})"  # else the cast fails
        cases.append(f"when cast({in_range} as float) = {value} then {in_range}")
    return f"cast(case when {value} = 0 then {exact} {' '.join(cases)} end as double)"


class MysqlPort(CursorSource, Port):
    binary = "longblob"
    no_text = "cast(null as char(20000))"  # the length makes it a column of the type text
    state_columns = (
        "(target varchar(500), entry varchar(100), state longtext, primary key (target, entry)) "
        "engine = InnoDB character set utf8mb4 collate utf8mb4_bin"
    )

    def cursor(self, query: str) -> Any:
        self._check_session()
        driver = self.client.driver
        cursor, usual = driver.cursor(SSCursor), driver.decoders
        driver.decoders = usual | {FIELD_TYPE.BIT: int.from_bytes}
        try:
            cursor.execute(query)
        finally:
            driver.decoders = usual
        return cursor

    def declared(self, cursor: Any) -> list[pa.Field | None]:
        for name, code, *_ in cursor.description:
            if code == FIELD_TYPE.FLOAT:
                raise DatabaseError(f"{name}: the server sends only six digits of a FLOAT. Cast it to double.")
        fields = []
        for name, code, _, _, _, scale, _ in cursor.description:
            kind = pa.decimal128(38, scale) if code == FIELD_TYPE.NEWDECIMAL else _FIELD_KINDS.get(code)
            metadata = LOCAL if code == FIELD_TYPE.TIMESTAMP else None
            fields.append(None if kind is None else pa.field(name, kind, metadata=metadata))
        return fields

    def forbid_writes(self) -> None:
        self.client.rollback()  # else it would commit what a function wrote while the query was described
        self.client.begin("start transaction read only")

    def zone(self) -> object:
        """Its offsets, since a name such as SYSTEM does not tell them."""
        days = (f"{year}-{month:02}-20 12:00:00" for year in range(1971, 2038) for month in range(1, 13))
        return self.run("select " + ", ".join(f"unix_timestamp('{day}')" for day in days))

    def _check_session(self) -> None:
        [(mode, charset)] = self.run("select @@sql_mode, @@character_set_client")
        if "NO_BACKSLASH_ESCAPES" in mode or charset != "utf8mb4":
            raise DatabaseError("a mapping needs the character set utf8mb4, and no NO_BACKSLASH_ESCAPES in sql_mode.")

    @property
    def _is_mariadb(self) -> bool:
        return "MariaDB" in self.client.driver.get_server_info()

    @property
    def _exact(self) -> str:
        """The collation under which texts are equal only if they are the same."""
        return "utf8mb4_nopad_bin" if self._is_mariadb else "utf8mb4_0900_bin"

    @cached_property
    def _key_definitions(self) -> list[str]:
        """For each table that we create, if the server would refuse it without a primary key or add its own."""
        settings = self.run(f"show variables where variable_name in ({_KEY_SETTINGS})")
        is_needed = any(value == "ON" for _, value in settings)
        return [f"{_ROW_KEY} bigint unsigned auto_increment primary key invisible"] if is_needed else []

    @contextmanager
    def _setting(self, name: str, value: str) -> Iterator[None]:
        self.run(f"set @_loadplan_{name} = @@{name}, {name} = {value}")
        try:
            yield
        finally:
            with suppress(DatabaseError):
                self.run(f"set {name} = @_loadplan_{name}")

    def columns(self, table: str) -> list[Column] | None:
        self._check_session()
        try:
            found = [_column(*row[:7]) for row in self.run(f"show full columns from {table}") if row[0] != _ROW_KEY]
        except DatabaseError as error:
            if has_code(error, ER.NO_SUCH_TABLE):
                return None
            raise
        return self._with_json(table, found)

    def _with_json(self, table: str, columns: list[Column]) -> list[Column]:
        """MariaDB's JSON is text with a check, which only the table's definition shows."""
        if not self._is_mariadb or not any(each.type == "longtext collate utf8mb4_bin" for each in columns):
            return columns
        try:
            definition = self.run(f"show create table {table}")[0][1]
        except DatabaseError as error:
            if has_code(error, ER.TABLEACCESS_DENIED_ERROR):
                return columns
            raise
        return [
            replace(each, may_refuse=True, constrained_type="json")
            if f"CHECK (json_valid({self.quote(each.name)}))" in definition
            else each
            for each in columns
        ]

    def per_row_columns(self, table: str) -> set[str]:
        *home, name = (literal(part, self.dialect) for part in name_parts(table.replace("`", '"')))
        columns = self.run(
            "select column_name, column_default, extra from information_schema.columns "
            f"where table_schema = {home[-1] if home else 'database()'} and table_name = {name}"
        )
        found = set()
        for column, default, extra in columns:
            is_sql = self._is_mariadb or "DEFAULT_GENERATED" in extra  # MySQL shows a plain constant without quotes
            is_generated = re.search("auto_increment|on update| GENERATED", extra)
            if is_generated or (is_sql and default and is_computed(default.replace("\\'", "'"))):
                found.add(column)
        for _, may_repeat, _, _, column, *rest in self.run(f"show index from {table}"):
            if not int(may_repeat):  # MySQL's key may be an expression, which comes last
                found |= {column} if column else set(re.findall("`([^`]+)`", rest[-1]))
        return found

    def delete_actions(self, table: str) -> list[Reference]:
        *home, name = (literal(part, self.dialect) for part in name_parts(table.replace("`", '"')))
        schema = home[-1] if home else "database()"
        found = []
        for database, child, constraint, action in self.run(
            "select constraint_schema, table_name, constraint_name, delete_rule "
            "from information_schema.referential_constraints where @@foreign_key_checks "
            f"and unique_constraint_schema = {schema} and referenced_table_name = {name} "
            f"and not (constraint_schema = {schema} and table_name = {name}) "
            "and delete_rule in ('CASCADE', 'SET NULL')"
        ):
            where = "table_schema = {} and table_name = {} and constraint_name = {}".format(
                *(literal(each, self.dialect) for each in (database, child, constraint))
            )
            columns = self.run(
                "select column_name, referenced_column_name from information_schema.key_column_usage "
                f"where {where} and referenced_column_name is not null"
            )
            pairs = [(own, other) for own, other in columns]
            found.append(Reference(f"{self.quote(database)}.{self.quote(child)}", action, pairs, bool(pairs)))
        return found

    def state_location(self, table: str) -> tuple[str, str]:
        [(own,)] = self.run("select database()")
        database, name = [own or "", *name_parts(table.replace("`", '"'))][-2:]
        return f"{self.quote(own or database)}._loadplan_mappings", f"{database}.{name}"

    def describe(self, query: str) -> list[Column]:
        self._create_empty("_loadplan_described", f"select * from ({query}) as _source")
        columns = self.columns("_loadplan_described")
        self.drop_temporary("_loadplan_described")
        if not columns:
            [(database,)] = self.run("select database()")
            raise DatabaseError(
                "MySQL hides the columns of temporary tables from an account with rights on single tables only. "
                f"Grant it REFERENCES on {self.quote(database)}.*, which gives no access to rows."
            )
        return columns

    def _create_empty(self, table: str, query: str, definitions: Sequence[str] = ()) -> None:
        """A temporary table for the rows of a query that has no LIMIT of its own."""
        listed = ", ".join([*self._key_definitions, *definitions])
        self.run("savepoint _loadplan")  # MariaDB may call the query's functions even so, and they may write
        with self._setting("sql_mode", _ALLOW_ZERO_DATES):
            self.run(f"create temporary table {table} {listed and f'({listed})'} as {query} limit 0")
        self.run("rollback to savepoint _loadplan")

    def drop_temporary(self, table: str) -> None:
        self.run(f"drop temporary table {table}")  # a plain DROP would commit

    def create(self, table: str, columns: Iterable[tuple[str, str]], temporary: bool = False) -> None:
        definitions = [f"{self.quote(name)} {self._spelled(name, type_)}" for name, type_ in columns]
        listed = ", ".join([*definitions, *self._key_definitions])
        self.run(f"create {'temporary ' * temporary}table {table} ({listed})")
        if not temporary:
            self.run("start transaction")  # it has committed, but before any row was written

    def add_column(self, table: str, name: str, type_: str) -> None:
        super().add_column(table, name, self._spelled(name, type_))
        self.run("start transaction")

    def change_type(self, table: str, column: Column, type_: str) -> None:
        self.run(f"alter table {table} modify {self.quote(column.name)} {self._spelled(column.name, type_)}")
        self.run("start transaction")

    def widening(self, table: str, types: Mapping[str, str]) -> str:
        """MODIFY drops whatever it does not repeat, such as NOT NULL or a default."""
        ddl, changes = self.run(f"show create table {table}")[0][1], []
        for name, type_ in types.items():
            rest = re.search(rf"""(?m)^ +[`"]?{re.escape(name)}[`"]? \S+?(?: unsigned)?( .*?)?,?$""", ddl)
            changes.append(f"modify {self.quote(name)} {self._spelled(name, type_)}{(rest and rest[1]) or ''}")
        return f"alter table {table} {', '.join(changes)}"

    def _spelled(self, name: str, type_: str) -> str:
        if type_ == "timestamptz":
            raise DatabaseError(
                f"{name} has a zone, and this database has no type for that. In the source's query, select "
                f"{name} at time zone 'UTC'. For a file, set timezone and add 'types: {{{name}: timestamp}}'."
            )
        return f"longtext collate {self._exact}" if type_ == "text" else _SPELLINGS.get(type_, type_)

    def change(self, sql: str) -> int:
        with self._setting("sql_mode", _KEEP_ZERO_KEYS):
            return self._execute(sql)

    def _execute(self, sql: str) -> int:
        with self.client.translating(sql), self.client.driver.cursor() as cursor:
            count, warnings = cursor.execute(sql), cursor.warning_count
        if warnings:
            self._heed_warnings()
        return int(count)

    def read(self, query: str) -> pa.RecordBatchReader:
        with self._setting("sql_notes", "0"):
            reader = super().read(query)
            self._heed_warnings()
        return reader

    def create_from(self, table: str, query: str) -> None:
        self._create_empty(table, query)
        with self._setting("sql_notes", "0"):  # a quotient has one for the digits that a query would not show either
            self._execute(f"insert into {table} {query}")

    def _heed_warnings(self) -> None:
        """Those of the last statement."""
        shown = self.run("show warnings")
        for _, code, message in shown:
            if code not in _DEPRECATIONS:
                raise DatabaseError(f"the rows would not arrive as they are: {message} (warning {code})")
        [(total,)] = self.run("show count(*) warnings")
        if total > len(shown):
            raise DatabaseError(
                f"the server shows only {len(shown)} of {total} warnings, so the rows may not arrive as they are. "
                "Raise its max_error_count."
            )

    def write(self, table: str, names: Sequence[str], batches: Iterable[pa.RecordBatch]) -> int:
        head, rows = f"insert into {table} ({self.listed(names)}) values ", 0
        for batch in batches:
            step = max(1, min(_ROWS, len(batch) * _STATEMENT_BYTES // max(batch.nbytes, 1)))
            for start in range(0, len(batch), step):
                values = zip(
                    *(in_microseconds(each).to_pylist() for each in batch.slice(start, step).columns), strict=True
                )
                with self.client.translating(head):
                    sql = head + ",".join(map(self.client.driver.escape, values))
                rows += self.change(sql)
        return rows

    def lock(self, table: str) -> None:
        # It lasts as long as the connection, which ends with the session.
        self.run(f"do get_lock(concat('loadplan ', md5(coalesce(database(), '')), {lock_number(table)}), 31536000)")

    def storable_name(self, name: str) -> str:
        """Names are in a character set that ends at U+FFFF."""
        return re.sub("[\U00010000-\U0010ffff]", "_", name)[:_NAME_CHARACTERS]

    def unstorable(self, values: pa.Array) -> tuple[pa.Array, str] | None:
        if pa.types.is_floating(values.type):
            return marked(pc.invert(pc.is_finite(values)), "is no number that this database can store")
        return with_nanoseconds(values)

    def needs_trial(self, source: Column, target: Column) -> bool:
        if source.type == target.type:
            return source.constrained_type != target.constrained_type and bool(target.constrained_type)
        is_covered = source.kind == target.kind or is_exact_number(target.kind) or target.kind == pa.string()
        return target.may_refuse or not is_covered

    def accepts(self, query: str, value: str, source: Column, target: Column) -> bool:
        """IGNORE turns each refusal into a warning, so any error has another cause."""
        definitions = ", ".join([f"{value} {target.constrained_type or target.type} null", *self._key_definitions])
        self.run(f"create temporary table {_TRIAL} ({definitions})")
        fitted, misfit = self.cast(value, source, target), self.misfit(value, source, target) or "false"
        # Without a LIMIT, the server may test rows that the query leaves out, and warn of them.
        rows = f"select {fitted} from ({query} limit {2**63}) as _trial where ({misfit}) is not true"
        self.run(f"insert ignore into {_TRIAL} ({value}) {rows}")
        codes = {code for _, code, _ in self.run("show warnings")}
        self.drop_temporary(_TRIAL)
        return codes.issubset(_DEPRECATIONS) and (target.type != "json" or self._keeps_numbers(query, value))

    def _keeps_numbers(self, query: str, value: str) -> bool:
        """MySQL's JSON holds a fraction or a very long whole number as a double, and gives no warning."""
        text, parse = self.text(value), partial(json.loads, parse_float=Decimal, parse_int=Decimal, strict=False)
        suspect = f"json_valid({text}) and {self.matches(text, _LONG_NUMBER)}"
        both = f"select {text} as sent, {self.text(f'cast({text} as json)')} as kept from ({query}) as _trial"
        with closing(self.read(f"{both} where {suspect}")) as reader:
            return all(parse(row["sent"]) == parse(row["kept"]) for batch in reader for row in batch.to_pylist())

    def exact_text(self, value: str) -> str:
        return f"sha2({value}, 256)"  # the server sorts long values by their start alone

    def indexed_copy(self, query: str, key: str) -> str:
        return self._indexed(query, [self.quote(key)])[0]

    def misfit(self, value: str, source: Column, target: Column) -> str | None:
        if source.type == target.type:
            return None
        value = _respelled(value, source, target)
        conditions = [self._lacks_characters(value, target), self._does_not_fit(value, source, target)]
        return " or ".join(f"({each})" for each in conditions if each) or None

    def _lacks_characters(self, value: str, target: Column) -> str | None:
        """MySQL converts a character that the target's set lacks to a question mark, and gives no warning."""
        charset = target.type.partition(" collate ")[2].partition("_")[0]
        if charset in ("", "utf8mb4") or self._is_mariadb:  # whose warning fails the statement
            return None
        as_bytes = "cast(convert({} using utf8mb4) as binary)".format
        return f"{as_bytes(f'convert({value} using {charset})')} <> {as_bytes(value)}"

    def _does_not_fit(self, value: str, source: Column, target: Column) -> str | None:
        if target.length:
            return f"char_length({value}) > {target.length}"
        if is_float(source) and (size := re.match(r"decimal\((\d+),(\d+)", target.type)):
            back = f"cast(cast({value} as decimal(65,{size[2]})) as double)"
            return f"case when abs({value}) >= 1e{int(size[1]) - int(size[2])} then true else {back} <> {value} end"
        kind = pa.int8() if target.kind == pa.bool_() else target.kind  # a BOOLEAN is a TINYINT
        if kind is not None and is_exact_number(kind):
            number, scale = f"cast({value} as decimal(65,25))", getattr(kind, "scale", 0)
            if pa.types.is_decimal(kind):
                beyond = f"abs({number}) >= 1{'0' * (kind.precision - scale)}"
            else:
                beyond = "{} not between {} and {}".format(number, *_range(target, kind))
            lost = f"round({number}, {scale}) <> {number} or {beyond}"
            return f"case when {self.text(value)} not regexp {_NUMBER} then true else {lost} end"
        if target.type.startswith(("date", "time")):
            finest = "time(6)" if re.match(r"time\b", target.type) else "datetime(6)"
            exact, digits = f"cast({value} as {finest})", int(re.sub(r"\D", "", target.type) or 0)
            has_time = f" or time_to_sec({exact}) <> 0" * (target.type == "date")
            return f"microsecond({exact}) % {10 ** (6 - digits)} <> 0{has_time}"
        if is_float(target):
            return self._is_rounded(value, source, target)
        if target.type == "json":  # MySQL's cast raises an error even under IGNORE
            return f"not json_valid({self.text(value)})"
        # The server would take a member in another case, and a number for a member's position.
        exact = f"convert({value} using utf8mb4) collate {self._exact}"
        if members := re.match(r"set\((.*)\) collate", target.type):
            others = f"concat(',', replace({exact}, ',', ',,'), ',')"
            for member in re.findall(r"'((?:[^']|'')*)'", members[1]):
                others = f"replace({others}, ',{member},', '')"
            return f"{exact} <> '' and {others} <> ''"
        if members := re.match(r"enum(\(.*\)) collate", target.type):
            return f"{exact} not in {members[1]}"
        return None

    def _is_rounded(self, value: str, source: Column, target: Column) -> str:
        """For a floating-point target."""
        fitted = f"cast({value} as {'float' if target.type.startswith('float') else 'double'})"
        as_double = f"cast({fitted} as double)"
        if is_float(source):
            changed = f"{as_double} <> {value}"
        elif scale := re.match(r"decimal\(\d+,([1-9]\d*)", source.type):  # 0.1 comes back only through its spelling
            back = ", ".join(f"cast({each} as decimal(65,{scale[1]}))" for each in (as_double, self.text(fitted)))
            changed = f"{value} not in ({back})"
        else:
            back = f"if(abs({as_double}) < 9e18, cast({as_double} as signed), cast({as_double} as decimal(65,0)))"
            whole = self.matches(self.text(value), WHOLE_NUMBER)
            changed = f"case when {whole} then {back} <> cast({value} as decimal(65,0)) end"
        if places := re.search(r",(\d+)\)", target.type):
            return f"round({value}, {places[1]}) <> {value} or {changed}"
        return changed

    def cast(self, value: str, source: Column, target: Column) -> str:
        value = _respelled(value, source, target)
        name, _, collation = target.type.partition(" collate ")
        if collation:  # so that keys are equal just when the target takes them to be
            value = f"rtrim({value})" if name.startswith("char") else value
            return f"convert({value} using {collation.partition('_')[0]}) collate {collation}"
        if source.type == name:
            return value
        if is_exact_number(target.kind):
            return f"cast({value} as decimal(65,{getattr(target.kind, 'scale', 0)}))"
        if name in ("float", "double", "uuid", "inet4", "inet6", "json") or name.startswith(("date", "time")):
            return f"cast({value} as {name.replace('timestamp', 'datetime')})"
        return value

    def comparable(self, text: str, other: Column) -> str:
        if not (collation := other.type.partition(" collate ")[2]):
            return text
        if lacks := self._lacks_characters(text, other):
            text = f"if({lacks}, null, {text})"
        return f"(convert({text} using {collation.partition('_')[0]}) collate {collation})"

    def differs(self, old: str, new: str, column: Column) -> str:
        exact = "cast({} as binary)" if " collate " in column.type else "{}"
        return f"not ({exact.format(old)} <=> {exact.format(new)})"

    def text(self, value: str) -> str:
        return f"cast({value} as char)"

    def matches(self, text: str, pattern: str) -> str:
        return f"({text} regexp {literal(pattern, self.dialect)})"

    def printable(self, value: str, column: Column) -> str:
        return f"concat('\\\\x', lower(hex({value})))" if column.kind == pa.binary() else self.text(value)

    def row_number(self) -> str:
        # MariaDB's window functions take the rows in any order.
        return "rownum()" if self._is_mariadb else super().row_number()

    def concat(self, *texts: str) -> str:
        return f"concat({', '.join(texts)})"

    def _indexed(self, query: str, key: Sequence[str] = (), like: str | None = None) -> tuple[str, list[str]]:
        """A copy of the query's rows, and its key: the planner would make no index on long text by itself.

        With the column types of the table `like`, its values are just what that table would store.
        """
        table, columns = f"_loadplan_{uuid4().hex}", self.describe(query)
        if like:
            own = {each.name: each for each in self.columns(like) or ()}
            columns = [own[each.name] for each in columns]
        typed = [f"{self.quote(each.name)} {each.type} null" for each in columns if like]
        filled = self.listed(each.name for each in columns)
        columns = [each for each in columns if not key or self.quote(each.name) in key]
        is_long = [
            bool(re.match(r"\w*(?:text|blob)", c.type)) or (c.length or 0) > _INDEXED_CHARACTERS for c in columns
        ]
        names = [self.quote(column.name) for column in columns]
        index = ", ".join(name + f"({_INDEXED_CHARACTERS})" * long for name, long in zip(names, is_long, strict=True))
        self._create_empty(table, query, [*typed, "_loadplan_seen boolean default false", f"index ({index})"])
        self.change(f"insert into {table} ({filled}) {query}")
        return table, names

    def among(self, values: Sequence[str], query: str) -> str:
        table, names = self._indexed(query)
        return f"not ({super().lacks(table, values, names)})"

    def lacks(self, table: str, values: Sequence[str], names: Sequence[str]) -> str:
        known = f"select {', '.join(names)} from {table}"
        return f"not ({self.among(values, known)})"

    def merge(self, merge: Merge) -> tuple[int, int]:
        new, _ = self._indexed(merge.rows, merge.key, like=merge.table)
        both = f"update {merge.table} as _old join {new} as _new on {merge.matches} set"
        changes = ", ".join(f"_old.{change}" for change in merge.changes)
        updates = self.change(f"{both} {changes} where {merge.differs}") if merge.differs else 0
        self.change(f"{both} _new._loadplan_seen = true")
        select = f"select {merge.values} from {new} as _new where not _loadplan_seen"
        return self.change(f"insert into {merge.table} ({merge.names}) {select}"), updates


PORT = MysqlPort
