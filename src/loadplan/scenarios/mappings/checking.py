"""Marks the staged rows that must not be loaded, each with its reasons."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy

import pyarrow as pa
from msgspec.structs import replace

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, NoCastError
from loadplan.model.errors import unknown
from loadplan.model.states import FailedCheck
from loadplan.scenarios.acceptance import fail_unless_accepted
from loadplan.scenarios.files import FILE, LINE, PROBLEM, normalised
from loadplan.scenarios.mappings.column_names import by_name, name_in
from loadplan.scenarios.mappings.conversions import (
    are_unrelated,
    conversion_error,
    is_nan,
    misread,
    refuse_a_guessed_zone,
)
from loadplan.scenarios.mappings.definition import Check, File, TableMapping
from loadplan.scenarios.mappings.lookups import is_text
from loadplan.scenarios.mappings.refusals import refused_rows
from loadplan.scenarios.mappings.rejecting import first_bad_row_error
from loadplan.scenarios.mappings.shaping import with_nulls
from loadplan.scenarios.mappings.staging import FAILED, GOOD, Stage, type_hint
from loadplan.scenarios.session import Session
from loadplan.sql.placeholders import literal
from loadplan.sql.tokens import words

ONE_FILE = "one_file"
_NAMES_NAN = re.compile(r"(?i)\bisnan\b|'nan'")
_MAKES_EMPTY = re.compile(r"(?is)\b(?:coalesce|ifnull)\s*\(.*,\s*''\s*\)")


class Checker:
    def __init__(self, stage: Stage, loaded: Mapping[str, Column], session: Session) -> None:
        self.stage, self.port, self.loaded, self.session = stage, stage.port, loaded, session

    def mark(self, mapping: TableMapping) -> None:
        for name, column in self.loaded.items():
            self._mark_misfits(name, column, needs_all=mapping.rejects is not None)
        for name, column in self.loaded.items():
            # A new id could be one that the source gives to another row. An expression's null asks for one.
            is_id = column.numbers_nulls and name not in self.stage.computed
            if column.required or (is_id and self.stage.has_row(f"{self.port.quote(name)} is not null")):
                self._fail(f"{name} is null", f"{self.port.quote(name)} is null")
        if mapping.key:
            names = ", ".join(mapping.key)
            self._mark_missing_keys(mapping)
            if self._fail(f"duplicate key ({names})", self._repeats(mapping.key)) and mapping.mode in ("merge", "scd2"):
                self._refuse_keys_in_several_files(mapping)
        checks = () if self.stage.is_empty else mapping.checks
        inward = [check for check in checks if self._refers_to_load(check, mapping.table)]
        for check in (check for check in checks if check not in inward):
            with self._naming(check):
                self._fail(f"fails {check.name}", self._failure(check))
                for name, condition in self._nans(self._needs_numbers(check)).items():
                    self._fail(f"fails {check.name} ({name} is NaN)", condition)
        # Last and repeatedly, since a row that is set aside is no parent.
        marked = sum(self._mark_orphans(check, mapping, "true") for check in inward)
        while marked and mapping.rejects:
            marked = sum(self._mark_orphans(check, mapping, GOOD) for check in inward)

    def _mark_missing_keys(self, mapping: TableMapping) -> None:
        """Empty text and NaN stand for null in many sources, and would make one row of all that lack a key."""
        key, source = [*map(normalised, mapping.key)], mapping.source
        faults = {
            f"null key ({', '.join(mapping.key)})": " or ".join(f"{v} is null" for v in self._values(mapping.key))
        }
        faults |= {f"null key ({name} is NaN)": condition for name, condition in self._nans(key).items()}
        meant = {normalised(name) for name, sql in mapping.columns.items() if _MAKES_EMPTY.search(sql.written)}
        empty = {
            name: f"trim({self.port.text(self.port.quote(name))}) = ''"
            for name in key
            if name not in meant and (is_text(self.loaded[name]) or not self.loaded[name].type)
        }
        advice = "empty key ({0}). If empty text is a key, add columns: {{{0}: \"coalesce({0}, '')\"}}"
        if isinstance(source, File):
            faults |= {advice.format(name): condition for name, condition in empty.items()}
        elif len(empty) == len(key) and not _MAKES_EMPTY.search(source.written):  # tables often have one empty part
            faults[advice.format(key[0])] = " and ".join(empty.values())
        reasons = " ".join(f"when {condition} then {self._text(reason)}" for reason, condition in faults.items())
        self._note(FAILED, f"case {reasons} end", f"{PROBLEM} is null and ({' or '.join(faults.values())})")

    def _needs_numbers(self, check: Check) -> list[str]:
        """The columns in which NaN fails the check, as null would. A condition that names NaN decides for itself."""
        if not check.condition:
            return [*map(normalised, check.columns)] if check.kind == "not_null" else []
        sql = check.condition.sql(self.session)
        return [] if _NAMES_NAN.search(sql) else [*map(name_in, words(sql, self.port.dialect))]

    def _nans(self, names: Iterable[str]) -> dict[str, str]:
        port, staged = self.port, self.stage.columns
        return {n: sql for n in names if n in staged and (sql := is_nan(port, port.quote(n), staged[n]))}

    @contextmanager
    def _naming(self, check: Check) -> Iterator[None]:
        try:
            yield
        except DatabaseError as error:
            hint = type_hint(self.stage.untyped, self.stage.unstated)
            raise DatabaseError(
                f"check {check.name} ({check.place}): {error}{hint}", conflict=error.conflict, lost=error.lost
            ) from None

    def _refuse_keys_in_several_files(self, mapping: TableMapping) -> None:
        """One file's row may be an update of the other's, which `rejects` would set aside."""
        staged = [self._unconverted(normalised(name)) for name in mapping.key]
        for values, rows in ((self._values(mapping.key), f"{PROBLEM} is null"), (staged, "true")):
            known = " and ".join(f"{value} is not null" for value in values)
            listed = ", ".join(values)
            if found := self.port.run(
                f"select min({FILE}), max({FILE}), {listed} from {self.stage.table} where {rows} and {known} "
                f"group by {listed} having min({FILE}) <> max({FILE}) limit 1"
            ):
                break
        else:
            return
        first, last, *key = found[0]
        problem = (
            f"{first} and {last} both have the key ({', '.join(mapping.key)}) = ({', '.join(map(str, key))}), "
            f"and {mapping.mode} cannot tell which row is newer."
        )
        advice = (
            "Nothing was loaded. Move loaded files away, and load the others one in each run, oldest first. "
            "To load each date's own file, put ${load_date} in the path."
        )
        if not mapping.rejects:
            raise DatabaseError(f"{problem}\n{advice}")
        advice += "\nTo load none of the rows of such keys, and set them aside"
        fail_unless_accepted(self.session, FailedCheck(ONE_FILE, mapping.table), problem, advice)

    def _refers_to_load(self, check: Check, table: str) -> bool:
        if check.kind != "references" or self.stage.untyped & set(map(normalised, check.columns)):
            return False
        is_loaded = all(normalised(name) in self.loaded for name in check.referenced)
        return is_loaded and self.port.state_location(check.table) == self.port.state_location(table)

    def _mark_orphans(self, check: Check, mapping: TableMapping, rows: str) -> int:
        """Those of the rows whose parent the target will not have after this load."""
        port, parents = self.port, f"{self.stage.table}_{len(self.stage.helpers)}_p"
        with self._naming(check):
            values, names = self._referring(check, self.loaded), [f"_key_{at}" for at in range(len(check.columns))]
            named = ", ".join(f"{v} as {name}" for v, name in zip(self._values(check.referenced), names, strict=True))
            port.create_from(parents, f"select {named} from {self.stage.table} where {GOOD}")
            self.stage.helpers.append(parents)
            known = [f"{value} is not null" for value in values]
            stored = known if mapping.mode == "replace" else [self._failure(check)]
            return self._fail(f"fails {check.name}", " and ".join([rows, *stored, port.lacks(parents, values, names)]))

    def _mark_misfits(self, name: str, column: Column, needs_all: bool) -> None:
        value, source = self.port.quote(name), self.stage.columns[name]
        if source.kind == column.kind:  # then no later statement may need to convert it
            source = self.stage.columns[name] = self.port.verified(self.stage.table, value, source)
        refuse_a_guessed_zone(self.port, name, source, column)
        if self.port.converts_times and are_unrelated(source, column) and self.stage.has_row(f"{value} is not null"):
            raise conversion_error(name, source, column)
        head = self._text(f"{name}: '")
        tail = self._text(f"' does not fit {(column.constrained_type or column.type).lower()}")
        reason = self.port.concat(head, f"coalesce(substr({self.port.printable(value, source)}, 1, 200), '')", tail)
        try:
            refused = refused_rows(self.stage, name, column, self.session, only_first=not needs_all)
        except NoCastError:
            raise conversion_error(name, source, column) from None
        if refused:
            self._note(PROBLEM, reason, refused)
            if not needs_all:
                raise first_bad_row_error(self.stage)
        doubtful, misfit = misread(self.port, value, source, column), self.port.misfit(value, source, column)
        # In this order, since the database's own test may fail on what ours finds, and on rows that were not tried.
        if condition := f"case when {doubtful} then true else {misfit or 'false'} end" if doubtful else misfit:
            was_tried = self.port.needs_trial(source, column)
            self._note(PROBLEM, reason, f"case when {PROBLEM} is null then {condition} end" if was_tried else condition)

    def _failure(self, check: Check) -> str:
        if check.condition:
            sql = with_nulls(check.condition.sql(self.session), self.stage.untyped, self.port.dialect)
            return self._is_untrue(sql)
        values = self._values(check.columns)
        if check.kind == "not_null":
            return " or ".join(f"{value} is null" for value in values)
        if check.kind == "unique":
            return self._repeats(check.columns)
        if self.stage.untyped & set(map(normalised, check.columns)):  # null, and perhaps not comparable
            return "false"
        known = by_name(self.port.describe(f"select * from {check.table}"), self.port.stored_names)
        for name in check.referenced:
            if normalised(name) not in known:
                raise DatabaseError(f"{check.table}: {unknown('column', name, known)}")
        names = [self.port.quote(known[normalised(name)].name) for name in check.referenced]
        lacks = self.port.lacks(check.table, self._referring(check, known), names)
        # As with a foreign key, a null refers to nothing.
        return " and ".join([*(f"{value} is not null" for value in values), lacks])

    def _is_untrue(self, condition: str) -> str:
        """SQLite puts any text above any number, so there the condition gets the values as the target stores them."""
        port, stage, stored = self.port, copy(self.stage), {}
        for name in set(map(name_in, words(condition, port.dialect))) & self.loaded.keys():
            if value := port.as_stored(port.quote(name), stage.columns[name], self.loaded[name]):
                stored[name] = value
        stage.columns = stage.columns | {name: self.loaded[name] for name in stored}
        failure = f"({stage.prepared(condition)}) is not true"
        if not stored:
            return failure
        values = ", ".join(f"{stored.get(name, port.quote(name))} as {port.quote(name)}" for name in stage.columns)
        rows = f"select _rowid_ as _row, {FILE}, {LINE}, {values} from {stage.table} where {PROBLEM} is null"
        return f"_rowid_ in (select _row from ({rows}) as {stage.table} where {failure})"

    def _referring(self, check: Check, parent: Mapping[str, Column]) -> list[str]:
        """The values, which the parent's columns compare by their own collations and types."""
        values, loaded = [], {name: replace(column, collation=None) for name, column in self.loaded.items()}
        for name, referenced in zip(check.columns, check.referenced, strict=True):
            value, other = self.stage.value(name, loaded), parent[normalised(referenced)]
            own = {**self.stage.columns, **loaded}[normalised(name)]
            is_integer = own.kind is not None and pa.types.is_integer(own.kind)
            if is_text(other) and (is_integer or is_text(own)):
                # Beside an integer, the database would convert the parent's text, so that 1234 finds 01234.
                text = "(" + self.port.concat(value, "''") + ")" if is_integer else value
                value = self.port.comparable(text, other)
            values.append(f"{value} collate {other.collation}" if other.collation else value)
        return values

    def _values(self, names: tuple[str, ...]) -> list[str]:
        return [self.stage.value(name, self.loaded) for name in names]

    def _repeats(self, names: tuple[str, ...]) -> str:
        values = self._values(names)
        listed, table = ", ".join(values), self.stage.table
        known = " and ".join(f"{value} is not null" for value in values)
        named = ", ".join(f"{value} as _key_{number}" for number, value in enumerate(values))
        repeated = f"select {named} from {table} where {PROBLEM} is null and {known} group by {listed}"
        condition = self.port.among(values, f"{repeated} having count(*) > 1")
        if not self.port.run(f"select 1 from {table} where {PROBLEM} is not null limit 1"):
            return condition
        staged = [self._unconverted(normalised(name)) for name in names]
        named = ", ".join(f"{value} as _key_{number}" for number, value in enumerate(staged))
        unfit = f"select {named} from {table} where {PROBLEM} is not null"
        return f"{condition} or {self.port.among(staged, unfit)}"

    def _unconverted(self, name: str) -> str:
        """For rows with a value that does not fit, which a cast may round or fail on. A collation still applies."""
        target = self.loaded.get(name)
        has_collation = target and (target.collation or " collate " in target.type)
        return self.stage.value(name, self.loaded if has_collation else {})

    def _fail(self, reason: str, condition: str) -> int:
        # A value that could not be read is null now, so what its row fails would mislead.
        return self._note(FAILED, self._text(reason), f"{PROBLEM} is null and ({condition})")

    def _note(self, column: str, reason: str, condition: str) -> int:
        earlier = self.port.concat(column, "'; '")
        reasons = self.port.concat(f"coalesce({earlier}, '')", reason)
        return self.port.change(f"update {self.stage.table} set {column} = {reasons} where {condition}")

    def _text(self, text: str) -> str:
        return literal(text, self.port.dialect)
