"""A mapping's target table: creates it, adds columns, and gives a type to those that had only nulls."""

from collections.abc import Collection, Mapping

import pyarrow as pa

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Port, is_exact_number
from loadplan.scenarios.files import normalised
from loadplan.scenarios.mappings.column_names import by_name, choose_stored_names, refuse_unclear_names
from loadplan.scenarios.mappings.definition import HISTORY, TableMapping
from loadplan.scenarios.mappings.state import TargetState
from loadplan.scenarios.mappings.type_names import name_of

_ENTRY = "undecided columns"
_ANY_TYPE = "?"


class Target:
    """A column that is created before its source has a value is undecided: its type can still change."""

    columns: dict[str, Column] | None  # None until the table exists
    undecided: set[str]
    _stored: dict[str, str]  # the undecided columns, each with the type that it was given meanwhile

    def __init__(self, mapping: TableMapping, port: Port, state_problem: str | None) -> None:
        self._mapping, self.port, self._table = mapping, port, mapping.table
        if mapping.mode == "append" and not mapping.key and mapping.new_columns != "add":
            self._read(state_problem)
            if self.columns and not self.undecided:
                return
        port.lock(self._table)
        self._read(state_problem)
        if self.columns is None:
            self.state.clear()

    def _read(self, state_problem: str | None) -> None:
        self._found = self.port.columns(self._table) or []
        self.state = TargetState(self.port, self._table, state_problem)
        self._match()

    def expect(self, names: Collection[str]) -> None:
        """Call it with all the names that the mapping has for columns, so that those which were cut are found."""
        self.port.stored_names = choose_stored_names(self.port, names)
        self._match()

    def _match(self) -> None:
        self.columns = by_name(self._found, self.port.stored_names) or None
        self._stored = (self.columns and self.state.get(_ENTRY, dict[str, str])) or {}
        # A column that has another type by now was decided by whoever altered it.
        self.undecided = {
            name for name, column in (self.columns or {}).items() if self._stored.get(name) in (column.type, _ANY_TYPE)
        }

    @property
    def decided(self) -> dict[str, Column]:
        return {name: column for name, column in (self.columns or {}).items() if name not in self.undecided}

    def has_rows(self) -> bool:
        return self.columns is not None and self._has_row("true")

    def has_values(self, name: str) -> bool:
        """Empty text is none while the type is open, since other types read it as null. A key cannot be null."""
        assert self.columns
        value = self.port.quote(self.columns[name].name)
        if name in self.undecided and name not in map(normalised, self._mapping.key):
            return self._has_row(f"trim({self.port.text(value)}) <> ''")
        return self._has_row(f"{value} is not null")

    def cannot_remember(self, subject: str, line: str) -> DatabaseError:
        return DatabaseError(
            f"{subject} cannot be stored for later loads: {self.state.problem}\n"
            f'Have that table created as docs/guarantees.md shows, or add "{line}".'
        )

    def define(
        self, wanted: Mapping[str, Column], undecided: Collection[str], empty: Collection[str]
    ) -> dict[str, Column]:
        """Give the table the columns that it lacks, and return all. The `empty` ones are undecided and only null."""
        port, existing = self.port, self.columns or {}
        refuse_unclear_names(port, wanted, self._found, self._table)
        missing = {
            name: port.undecided_type if name in empty else each.type
            for name, each in wanted.items()
            if name not in existing
        }
        if new := [name for name in missing if name in undecided]:
            if self.state.problem:
                raise self.cannot_remember(f"that {new[0]} has no type yet", f"types: {{{new[0]}: TYPE}}")
            # First, because MariaDB commits a new column even if the load then fails.
            self._store(self._stored | dict.fromkeys(new, _ANY_TYPE))
        if self.columns is None:
            if self._mapping.mode == "scd2":
                missing |= dict(zip(HISTORY, ("timestamp", "timestamp", "boolean"), strict=True))
            port.create(self._table, missing.items())
        else:
            for name, type_ in missing.items():
                port.add_column(self._table, name, type_)
        typed = [name for name in wanted if name in self.undecided and name not in empty]
        for name in typed:
            self._retype(name, existing[name], wanted[name])
        self.columns = by_name(port.columns(self._table) or (), port.stored_names) if missing or typed else existing
        self.undecided = {name for name in (*self.undecided, *new) if name in undecided or name not in wanted}
        self._store({name: self.columns[name].type for name in self.undecided})
        return self.columns

    def _retype(self, name: str, old: Column, new: Column) -> None:
        if old.type.lower() == new.type.lower() or (old.kind == pa.string() and new.type == "text"):
            return
        if not self.has_values(name):
            if new.kind not in (None, pa.string()):
                value = self.port.quote(old.name)
                self.port.change(f"update {self._table} set {value} = null where {value} is not null")
        elif not self._keeps_values(old, new):
            return
        try:
            self.port.change_type(self._table, old, new.type)
        except DatabaseError as error:
            kept = name_of(old.kind) if old.kind else old.type
            raise DatabaseError(
                f"{self._table}.{name} was created as {old.type} because its source had only nulls. "
                f"Its first values need {new.type}, but the database refuses the change: {error}\n"
                "Nothing was loaded. Drop what depends on the column, such as a view, and create it again after this "
                f"load. Or, to keep the column's type, add \"types: {{{name}: '{kept}'}}\".",
                conflict=error.conflict,
                lost=error.lost,
            ) from None

    def _keeps_values(self, old: Column, new: Column) -> bool:
        """An expression such as coalesce(discount, 0) has values before its input has a type."""
        is_number = is_exact_number(new.kind) or new.type.lower().startswith(("decimal", "numeric"))
        if not (is_exact_number(old.kind) and is_number) and not old.kind == new.kind == pa.string():
            return False
        misfit = self.port.misfit(self.port.quote(old.name), old, new)
        return not misfit or not self._has_row(misfit)

    def _has_row(self, condition: str) -> bool:
        return bool(self.port.run(f"select 1 from {self._table} where {condition} limit 1"))

    def _store(self, types: dict[str, str]) -> None:
        if types != self._stored:
            self.state.put(_ENTRY, types)
            self._stored = types
