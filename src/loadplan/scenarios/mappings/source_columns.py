"""Compares a source's columns with those of its last load."""

import json
from collections.abc import Mapping, Sequence

from msgspec import Struct

from loadplan.databases.base import DatabaseError
from loadplan.model.errors import closest, some
from loadplan.model.states import FailedCheck
from loadplan.scenarios.acceptance import fail_unless_accepted
from loadplan.scenarios.files import Files, normalised
from loadplan.scenarios.mappings.date_spellings import by_value
from loadplan.scenarios.mappings.definition import HISTORY, File, TableMapping
from loadplan.scenarios.mappings.shaping import Shape
from loadplan.scenarios.mappings.staging import GOOD, Stage
from loadplan.scenarios.mappings.state import entries_of
from loadplan.scenarios.mappings.target import Target
from loadplan.scenarios.session import Session
from loadplan.sql.placeholders import quote_identifier

SAME_HEADER = "same_header"
_TRACKED = "created by a mapping"  # so every source that has loaded the table has a record


class _Record(Struct):
    columns: list[str] = []
    header: dict[str, list[str]] = {}  # see checked_header


def checked_header(files: Files, last: Mapping[str, list[str]], session: Session, target: str) -> dict[str, list[str]]:
    """The names that the files have for each field that their option `columns` names. `last` has the last load's."""
    found: dict[str, list[str]] = {}
    for source in files.sources:
        for name, own in source.replaced.items():
            known = last.get(name) or found.get(name) or [own]
            if own not in (name, *known, *found.get(name, ())):
                problem = (
                    f"{source.name}: the field that columns names {name} has the header '{own}', but it had "
                    f"'{known[0]}' {'at the last load' if name in last else 'in an earlier file'}."
                )
                advice = (
                    "Nothing was loaded. If the fields have moved, correct the order of columns. To ignore the header, "
                    "set header: false, and skip to the lines above the data. If the field was only renamed"
                )
                fail_unless_accepted(session, FailedCheck(SAME_HEADER, target), problem, advice)
            found[name] = [*dict.fromkeys([*found.get(name, ()), own])]
    return found


def _undecided_keys(cause: str, names: Sequence[str]) -> DatabaseError:
    listed = ", ".join(names)
    return DatabaseError(
        f"{cause} Nothing was loaded.\n"
        f"To load such a key, with null for each record that lacks it, add 'optional: [{listed}]'.\n"
        f"To leave its column alone, add 'ignore: [{listed}]'."
    )


class SourceColumns:
    """Several sources may load one table. Each is known by its pattern or query, before variables are filled in."""

    def __init__(self, mapping: TableMapping, shape: Shape, target: Target) -> None:
        self._mapping, self._shape, self._target = mapping, shape, target
        self._entry, own_entry = entries_of(mapping)
        stored = target.state.get(self._entry, _Record)
        self._record, self._has_record = stored or _Record(), stored is not None
        # A path that was edited has no record yet. An edited query says itself which columns it is to have.
        self._own_entry = own_entry if isinstance(mapping.source, File) else None
        last = stored or (target.state.get(self._own_entry, _Record) if self._own_entry else None)
        self._last_columns = last.columns if last else []
        self._last_header = last.header if last else {}
        self._creates_target = target.columns is None
        self._history = HISTORY if mapping.mode == "scd2" else ()
        self._rename: tuple[list[str], DatabaseError] | None = None  # the columns that would get nulls
        self.optional = [normalised(name) for name in mapping.optional]

    def complete_files(self, files: Files, place: str, session: Session) -> list[str]:
        names = (self.complete_json if files.is_json else self.complete)(files.columns, place)
        self._record.header = checked_header(files, self._last_header, session, self._mapping.table)
        files.refuse_unrelated(None if self._creates_target else [*filter(self._is_needed, files.columns)])
        return names

    def complete(self, present: Sequence[str], place: str) -> list[str]:
        """The source's columns, then the absent ones that are read as null. Raises if another one has gone."""
        self._expect(present)
        absent = [name for name in self.optional if name not in present and self._is_wanted(name)]
        names = [*present, *absent]
        if gone := [name for name in self._last_columns if name not in names and self._is_needed(name)]:
            listed, advice = ", ".join(gone), ""
            if self._mapping.mode in ("merge", "scd2"):
                advice = " That replaces the stored values of these keys with null."
                if not any(map(self._shape.is_mentioned, gone)):
                    advice += f" To keep them, add 'ignore: [{listed}]' instead."
            raise DatabaseError(
                f"{place} lacks {some(gone)}, which it had at the last load. Nothing was loaded. "
                f"{self._rename_advice(gone, present)}To read null there, add 'optional: [{listed}]'.{advice}"
            )
        self._refuse_hidden_columns(present, place)
        if self._target.state.problem and (unfilled := self._unfilled(names)):
            raise self._target.cannot_remember(
                f"whether {place} had {some(unfilled)}", f"ignore: [{', '.join(unfilled)}]"
            )
        self._record.columns = list(present)
        return names

    def complete_json(self, present: Sequence[str], place: str) -> list[str]:
        """A key that is optional, or that a record has ever had, is null where it is absent. Others are not loaded."""
        self._expect(present)
        shape, columns = self._shape, self._target.columns or {}
        stated = [name for name in map(normalised, self._mapping.types) if name not in (*shape.given, *columns)]
        used = [name for name in (*shape.ignore, *stated) if shape.is_mentioned(name)]
        known = [*self._record.columns, *self.optional, *stated, *used]
        names = [*dict.fromkeys([*present, *filter(self._is_wanted, known)])]
        if self._has_record:
            self._refuse_hidden_columns(present, place)
            self._refuse_renamed_keys(present, place)
            self._refuse_new_keys([name for name in present if name not in known], place)
        else:
            self._refuse_unknown_keys([name for name in columns if name not in names], place)
        self._record.columns = [*dict.fromkeys([*self._record.columns, *present, *used])]
        return names

    def refuse_lost_values(self, stage: Stage) -> None:
        """A key that may have been renamed matters only if the load matches a stored row that has its value."""
        if self._rename and self._mapping.mode in ("merge", "scd2"):
            port, columns, key = stage.port, self._target.columns or {}, [*map(normalised, self._mapping.key)]
            old = [by_value(port, f"_old.{port.quote(columns[name].name)}", columns[name]) for name in key]
            new = ", ".join(by_value(port, stage.value(name, columns), columns[name]) for name in key)
            filled = " or ".join(f"{port.quote(columns[name].name)} is not null" for name in self._rename[0])
            matches = port.among(old, f"select {new} from {stage.table} where {GOOD}")
            if port.run(f"select 1 from {self._mapping.table} as _old where ({filled}) and {matches} limit 1"):
                raise self._rename[1]

    def is_tracked(self) -> bool:
        """Whether a mapping has created the table."""
        return bool(self._target.state.get(_TRACKED, bool))

    def save(self) -> None:
        if self._creates_target:
            self._target.state.put(_TRACKED, True)
        self._target.state.put(self._entry, self._record)
        if self._own_entry:
            self._target.state.put(self._own_entry, self._record)

    def _rename_advice(self, gone: Sequence[str], present: Sequence[str]) -> str:
        """Both names may have come side by side for a while, so a column that is left out counts too."""
        shape, columns = self._shape, self._target.columns
        others = [name for name in present if name not in shape.ignore]
        new = [name for name in others if name not in self._last_columns]
        if not (new := new or [name for name in others if shape.is_unused(name, columns)]):
            return ""
        old, name = gone[0], closest(gone[0], new) or new[0]
        if old in shape.given or any(use.output for use in shape.uses(old)) or shape.copies(old, [old], None) != [old]:
            fix = f"write {name} in its place under columns"
        else:
            spelled = name if name.isidentifier() else json.dumps(quote_identifier(name, shape.dialect))
            fix = f"add 'columns: {{{old}: {spelled}}}'"
        return f"It has {some(new)} instead.\nIf {old} was renamed to {name}, {fix}.\n"

    def _refuse_hidden_columns(self, present: Sequence[str], place: str) -> None:
        """A new source column is not loaded if `columns` fills its name from elsewhere."""
        shape = self._shape
        if not self._last_columns or self._mapping.new_columns == "ignore":
            return
        for name in present:
            if (
                name in shape.given
                and name not in (*self._last_columns, *shape.ignore)
                and not shape.is_mentioned(name)
            ):
                raise DatabaseError(
                    f"{place} has the new column {name}, but columns gives {name} another value. Nothing was loaded. "
                    f"Use it under columns, or add 'ignore: [{name}]'."
                )

    def _expect(self, present: Sequence[str]) -> None:
        stated = map(normalised, self._mapping.types)
        self._target.expect({*present, *self._record.columns, *self.optional, *self._shape.given, *stated})

    def _refuse_new_keys(self, new: Sequence[str], place: str) -> None:
        """Earlier records without such a key left its column alone, and the same records would now make it null."""
        if names := [name for name in new if self._null_would_show(name)]:
            raise _undecided_keys(
                f"{place} has {some(names)} for the first time, "
                f"but {self._mapping.table} has a default there or values from elsewhere.",
                names,
            )

    def _refuse_renamed_keys(self, present: Sequence[str], place: str) -> None:
        """If a key's values now come under another name, its column would get nulls."""
        mapping, shape, known = self._mapping, self._shape, (*self._record.columns, *self.optional)
        if others := [name for name in present if name not in known]:
            sign = f"it has {some(others)} for the first time"
        elif mapping.mode in ("merge", "scd2") and mapping.new_columns == "ignore":
            # Both names may have come side by side for a while.
            others = [n for n in present if n not in shape.ignore and shape.is_unused(n, self._target.columns)]
            sign = f"{some(others)} would be left out"
        if not others:
            return
        absent = [name for name in self._record.columns if name not in (*present, *self.optional)]
        if gone := [name for name in absent if self._filled_from(name)]:
            error = DatabaseError(
                f"no record of {place} has {some(gone)}, while {sign}. "
                f"If a key was renamed, {mapping.table} would get nulls in place of its values. Nothing was loaded.\n"
                f"To read null there, add 'optional: [{', '.join(gone)}]'. "
                "To load a renamed key, give its new name under columns."
            )
            if mapping.mode == "replace":
                raise error
            self._rename = [output for name in gone for output in self._filled_from(name)], error

    def _filled_from(self, name: str) -> list[str]:
        """The columns that are made from this source column, and have values."""
        columns = self._target.columns or {}
        outputs = [*self._shape.copies(name, [name], columns), *(use.output for use in self._shape.uses(name))]
        return [output for output in outputs if output and output in columns and self._target.has_values(output)]

    def _refuse_unknown_keys(self, absent: Sequence[str], place: str) -> None:
        """Loads that left no record may have had these keys."""
        target, columns = self._target, self._target.columns or {}
        if self.is_tracked():
            return
        names = [name for name in absent if not columns[name].required and self._null_would_show(name)]
        if names and (target.state.problem or target.has_rows()):
            raise _undecided_keys(
                f"no record of {place} has {some(names)}, where {self._mapping.table} has values or a default. "
                "Nothing is stored about the keys of earlier loads.",
                names,
            )

    def _null_would_show(self, name: str) -> bool:
        """Whether loading null into the column of that name differs from leaving it out."""
        column = (self._target.columns or {}).get(name)
        if not column or name in self._history or name not in self._shape.copies(name, [name], [name]):
            return False
        return column.has_default or (self._mapping.mode in ("merge", "scd2") and self._target.has_values(name))

    def _is_needed(self, name: str) -> bool:
        is_loaded = name in (self._target.columns or ()) and name not in (*self._shape.ignore, *self._shape.given)
        return is_loaded or self._shape.is_mentioned(name)

    def _is_wanted(self, name: str) -> bool:
        return self._target.columns is None or self._is_needed(name)

    def _unfilled(self, names: Sequence[str]) -> list[str]:
        """The target's columns that neither the mapping nor the database gives a value."""
        filled = {*names, *self._shape.given, *self._shape.ignore, *self._history}
        return [
            name
            for name, column in (self._target.columns or {}).items()
            if name not in filled and not column.has_default and not column.required
        ]
