"""The type in which each source column is read. A type that values decide is decided once, and stored."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import chain

import pyarrow as pa

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import EMPTY, GUESSED, Column, is_exact_number, sql_name
from loadplan.databases.bulk.mixed import NUMBERS, declared_kind, is_mixed
from loadplan.model.errors import unknown
from loadplan.model.states import FailedCheck
from loadplan.scenarios.acceptance import fail_unless_accepted
from loadplan.scenarios.files import PROBLEM, Files, normalised
from loadplan.scenarios.files.columns import Chunk, matching, present, shown
from loadplan.scenarios.files.dates import ISO
from loadplan.scenarios.files.numbers import is_number, is_whole
from loadplan.scenarios.files.spelling import cells
from loadplan.scenarios.mappings.definition import TableMapping
from loadplan.scenarios.mappings.key_advice import keeping_keys
from loadplan.scenarios.mappings.key_dates import KeyDates
from loadplan.scenarios.mappings.lookups import is_text as is_text_column
from loadplan.scenarios.mappings.shaping import Shape, Use
from loadplan.scenarios.mappings.target import Target
from loadplan.scenarios.mappings.text_literals import Risk, TextUse, is_misread, needs_text, risk_of
from loadplan.scenarios.mappings.type_names import kind_named, kind_stored, name_of, stored_form
from loadplan.scenarios.session import Session

KEY_TYPES, DATE_CELLS = "key_types", "date_cells"
_ENTRY = "input types"
# Endings of stored keys.
_GUESSED = ", guessed"  # the type that values alone suggested
_DECLARED = ", declared"  # the source's own type, where it is Parquet that is read as text or a query on the target
_FEWEST_PLACES = 6  # of a decimal whose scale only the first values show


def _with_room(kind: pa.DataType) -> pa.DataType:
    is_short = pa.types.is_decimal(kind) and kind.scale < _FEWEST_PLACES
    return pa.decimal128(38, _FEWEST_PLACES) if is_short else kind


def _has_fractions(kind: pa.DataType | None) -> bool:
    return kind is not None and (pa.types.is_floating(kind) or (pa.types.is_decimal(kind) and kind.scale > 0))


def _has_more_places(new: pa.DataType, old: pa.DataType) -> bool:
    return bool(pa.types.is_floating(new) or getattr(new, "scale", 0) > getattr(old, "scale", 0))


def _is_scalar(kind: pa.DataType) -> bool:
    """Whether it is a number, a boolean, a date or a time, whose text depends on its type."""
    checks = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_date
    return any(check(kind) for check in (*checks, pa.types.is_timestamp, pa.types.is_time))


def _spell_alike(old: pa.DataType, new: pa.DataType) -> bool:
    if pa.types.is_decimal(old) and pa.types.is_decimal(new):
        return bool(old.scale == new.scale)
    return bool(old == new or (pa.types.is_integer(old) and pa.types.is_integer(new)))


def _shown(kind: pa.DataType) -> str:
    return name_of(kind) or sql_name(kind)


class SourceTypes:
    """A stored type belongs to a column and an expression that uses it, so it outlasts any other edit."""

    def __init__(
        self, mapping: TableMapping, shape: Shape, target: Target, names: Sequence[str], session: Session
    ) -> None:
        self._mapping, self._session = mapping, session
        self._own_type: Callable[[str], pa.DataType | None] = lambda name: None  # which tonight's source suggests
        self._key = {normalised(name) for name in mapping.key}
        self._shape, self._target, self._names = shape, target, names
        self._stored = target.state.get(_ENTRY, dict[str, str]) or {}
        self._decided: dict[str, str] = {}
        self._key_dates: KeyDates | None = None
        self._stated: dict[str, pa.DataType] = {}
        self.unstated: dict[str, str] = {}  # columns in use whose type neither the mapping nor the source states
        self.of_outputs: dict[str, pa.DataType] = {}  # stated for target columns
        self.undecided: set[str] = set()  # source columns that have had only nulls so far
        self.remembered: set[str] = set()  # source columns that have the type of an earlier load
        renames = shape.renames(names)
        for spelled, type_ in mapping.types.items():
            name, kind = normalised(spelled), kind_named(type_)
            if name in names or name in renames:
                self._stated[name if name in names else renames[name]] = kind
            elif name not in (*shape.given, *shape.ignore, *(target.columns or ())):
                raise DatabaseError(f"types: {unknown('column', spelled, [*names, *shape.given])}")
            if name not in names or name not in shape.given:
                self.of_outputs[name] = kind

    def read(self, files: Files) -> pa.RecordBatchReader:
        """A Parquet column that is read as text is spelled as its first type spells it: 1.00 stays 1."""
        self._own_type = lambda name: files.infer([name], [])[name]
        self._shape.resolve_lookups(self._target.port)
        kinds = self._of_files(files)
        for name, kind in kinds.items():
            if not files.declares(name):
                self._note_unstated(name, kind)
        first = {name: self._first_declared(name, files) for name, kind in kinds.items() if kind == pa.string()}
        spelled = {name: kind for name, kind in first.items() if kind is not None}
        texts = [name for name in first if name not in (*spelled, *self._stated, *files.text_types)]
        copied = self.key_columns()
        keyed = {name for name in kinds if name in copied or self._makes_the_key(name)}
        inputs = [name for name in texts if name in keyed]
        exact = [n for n in kinds if (self._stays_text(n) if n in first else n in keyed and is_whole(kinds[n]))]
        # A float for a whole number has its own checks.
        stated = ({*self._stated, *files.text_types} - keyed) | (kinds.keys() - first.keys())
        used = [name for name in kinds if not self._shape.is_unused(name, self._target.columns)]
        read = partial(files.read, kinds | spelled, {*self.remembered, *spelled}, exact=exact, stated=stated, used=used)
        if self._mapping.mode != "replace" and inputs:
            self._key_dates = KeyDates(self._target.state, inputs, is_new=not self._target.has_rows())
        has_sheet = any(not (each.delimiter or each.is_json or each.types) for each in files.sources)
        dateless = [name for name in first if has_sheet and name not in keyed and self._holds_no_dates(name)]

        def prepare(chunk: Chunk, file: str) -> Chunk:
            for name in chunk.stored.keys() & dateless:
                if self._accepts_date_cell(chunk, name, file):
                    dateless.remove(name)
            return self._key_dates.with_cells_respelled(chunk) if self._key_dates else chunk

        reader = read(prepare)
        if not spelled:
            return reader
        schema = pa.schema(field.with_type(kinds.get(field.name, field.type)) for field in reader.schema)
        return pa.RecordBatchReader.from_batches(schema, (batch.cast(schema) for batch in reader))

    def _holds_no_dates(self, name: str) -> bool:
        """Whether it goes into a text column that keeps other text, and no date as a cell would spell it."""
        target, port = self._target, self._target.port
        for output in self._copies(name) if self._mapping.mode != "replace" else ():
            if (column := target.decided.get(output)) and is_text_column(column) and target.has_values(output):
                dated = f"{port.text(port.quote(column.name))} like '____-__-__%'"
                return not port.run(f"select 1 from {self._mapping.table} where {dated} limit 1")
        return False

    def _accepts_date_cell(self, chunk: Chunk, name: str, file: str) -> bool:
        """False if the chunk has none."""
        stored = cells(chunk, name)[1]
        if stored is None or not (is_date := matching(stored, ISO).is_valid()).true_count:
            return False
        at, table = is_date.index(True).as_py(), self._mapping.table
        problem = (
            f"{file}:{chunk.lines[at]}: {name}: {shown(stored[at])} is a date "
            f"cell, but {table} has only other text there. Excel makes dates of codes such as MAR1 and 1-2."
        )
        advice = "Nothing was loaded. Enter the cell as text, and restart. If the date is meant"
        fail_unless_accepted(self._session, FailedCheck(DATE_CELLS, table), problem, advice)
        return True

    def _stays_text(self, name: str) -> bool:
        """For a column that is read as text, as one is also if nothing uses it or only the database can convert it."""
        columns = [self._target.decided.get(each) for each in self._copies(name)]
        return any(not each or is_text_column(each) for each in columns) or bool(self._expressions(name))

    def _is_money(self, name: str, files: Files) -> bool:
        """Whether it has plain numbers for PostgreSQL's money. Only the database can read a currency sign."""
        columns = [self._target.decided.get(each) for each in self._copies(name)]
        if not columns or not all(each and each.type == "money" and each.kind == pa.string() for each in columns):
            return False
        return not any(present(matching(batch[name], r".*\p{Sc}.*")) for batch in self._as_text(files))

    def _first_declared(self, name: str, files: Files) -> pa.DataType | None:
        keys = [each + _DECLARED for each in self._keys(name, self._key.intersection(self._copies(name)))]
        own = [source.types.get(name, pa.string()) for source in files.sources if name in source.columns]
        if not keys or not all(_is_scalar(kind) or pa.types.is_null(kind) for kind in own):
            return None
        kind = self._first_stored(keys) or (files.infer([name], [])[name] if own else None)
        if kind is None or not _is_scalar(kind):
            return None
        self._decided |= dict.fromkeys(keys, stored_form(kind))
        return kind

    def _of_files(self, files: Files) -> dict[str, pa.DataType]:
        shape, decided = self._shape, self._target.decided
        given = shape.target_types(decided)
        texts, all_text = shape.texts(self._names, decided), dict.fromkeys(self._names, True)
        kinds: dict[str, pa.DataType] = {}
        for name in self._names:
            if name not in self._stated and shape.is_unused(name, self._target.columns):
                kinds[name] = pa.string()  # it must not fail for want of a type
            elif name not in self._stated and self._is_money(name, files):
                kinds[name] = self._keep(name, pa.decimal128(38, _FEWEST_PLACES))
            elif name not in self._stated and given.get(name):
                kinds[name] = self._keep(name, self._beside_a_copy(name, given[name]))
            elif kind := self._stated.get(name) or files.text_types.get(name):
                kinds[name] = self._state(name, kind)
            elif kind := self._recall(name):
                kinds[name] = self._keep(name, kind)
            elif name in texts and (self._makes_the_key(name) or "mixed" not in shape.doubts(name, all_text)):
                kinds[name] = self._keep(name, pa.string())
        unknowns = [name for name in self._names if name not in kinds]
        as_codes = [name for name in unknowns if self._makes_a_column(name) and not shape.needs_a_type(name)]
        for name, kind in files.infer(unknowns, as_codes).items():
            is_guess = not files.declares(name)
            is_code = is_guess and _has_fractions(kind) and self._makes_a_new_key(name)
            if is_code and shape.needs_a_type(name):
                raise DatabaseError(
                    f"{name} is part of the key, and seems to be used as a number. "
                    f"If 1.1 and 1.10 are one key, add \"types: {{{name}: '{name_of(_with_room(kind))}'}}\". "
                    f'If they are two, add "types: {{{name}: text}}" and cast {name} where a number is needed.'
                )
            is_text = is_code or (is_guess and self._is_meant_as_text(name, kind))
            kinds[name] = self._decide(name, pa.string() if is_text else kind, is_guess)
        for name, kind in kinds.items():
            if name not in self._stated and not files.declares(name):
                self._refuse_clash(name, kind, files)
                if kind == pa.string() and name not in files.text_types and name not in self.undecided:
                    self._refuse_text_as_number(name, kinds, bool(given.get(name)), files)
        return kinds

    def _refuse_text_as_number(
        self, name: str, kinds: Mapping[str, pa.DataType], has_column: bool, files: Files
    ) -> None:
        """SQLite computes with $7.00 as 0, and every database puts $9.00 after $10.00. It may cost a pass."""
        doubts = self._shape.doubts(name, {each: kind == pa.string() for each, kind in kinds.items()})
        if doubts and not self._is_guessed(name) and (has_column or self._is_filled_as_text(name)):
            # The target's column may stem from a guess that is not stored, but only SQLite takes any text for a number.
            doubts = doubts - {"order", "date"} if self._shape.dialect == "sqlite" else set()
        if "arithmetic" in doubts:
            problem = "it is used in arithmetic"
        elif not doubts or not any(present(matching(batch[name], r"(?s:.*\d.*)")) for batch in self._as_text(files)):
            return
        elif doubts != {"order"}:
            problem = "it holds digits and is used where a number or a date may be meant"
        else:
            problem = "it holds digits and would be compared in alphabetical order"
        raise DatabaseError(
            f"{name} is read as text, which the mapping does not state, but {problem}. Nothing was loaded.\n"
            f"State its type, as in \"types: {{{name}: 'decimal(18,2)'}}\", so that other values make their rows bad. "
            f'Or add "types: {{{name}: text}}" if text is meant, and cast {name} where a number is needed.'
        )

    def _as_text(self, files: Files) -> pa.RecordBatchReader:
        return files.read(dict.fromkeys(self._names, pa.string()))

    def _is_filled_as_text(self, name: str) -> bool:
        """Whether something else has filled a column that was created for it without a type."""
        target = self._target
        return any(output in target.undecided and target.has_values(output) for output in self._copies(name))

    def _is_meant_as_text(self, name: str, kind: pa.DataType) -> bool:
        """Whether a lookup or a function takes it as text, or it is used only beside literals that need text."""
        places, dialect = self._shape.text_uses(name), self._shape.dialect
        if not _is_scalar(kind) or (self._makes_the_key(name) and self._target.has_rows()):  # stored keys must stay
            return False
        if any(use.is_lookup for place in places for use in place) or self._shape.is_text_argument(name):
            # A table's text may spell dates as the database does, rather than as the file does.
            return not pa.types.is_temporal(kind) and not self._shape.doubts(name, dict.fromkeys(self._names, True))
        if not all(places) or self._shape.needs_a_type(name):
            return False
        risky = [use for place in places for use in place if risk_of(use, kind, dialect)]
        return bool(risky) and all(needs_text(use, kind, dialect) for use in risky)

    def _clash(self, name: str, kind: pa.DataType, files: Files) -> TextUse | None:
        """A use as text for which that type may give another result than the files' text. It may cost a pass."""
        dialect, risks = self._shape.dialect, dict[Risk, TextUse]()
        if not _is_scalar(kind):
            return None
        # Otherwise a type that is no guess was stated on an earlier night, and its spelling is meant.
        has_column = bool(self._shape.target_types(self._target.decided).get(name))
        calls = [TextUse("spelling", call, False, is_call=True) for _, call in self._shape.text_calls(name) if call]
        for use in chain(calls, *self._shape.text_uses(name)):
            risk = risk_of(use, kind, dialect)
            is_respelled = use.role == "spelling" and has_column
            if risk and (self._is_guessed(name) or is_respelled or is_misread(use, kind, dialect)):
                risks.setdefault(risk, use)
        if Risk() in risks:  # whatever the values are
            return risks[Risk()]
        if not risks:
            return None
        with_type = files.read(dict.fromkeys(self._names, pa.string()) | {name: kind})
        for batch, typed in zip(self._as_text(files), with_type, strict=True):
            values = batch[name].filter(typed[PROBLEM].is_null())  # a value that does not fit only makes its row bad
            for risk, use in risks.items():
                suspects = matching(values, risk.suspect)
                if present(suspects) > present(matching(suspects, risk.safe)):
                    return use
        return None

    def _refuse_clash(self, name: str, kind: pa.DataType, files: Files) -> None:
        if use := self._clash(name, kind, files):
            what = "function" if use.is_call else "column" if use.is_lookup else None
            text = f"{what} {use.literal}" if what else shown(use.literal)
            raise DatabaseError(
                f"{name} is read as {_shown(kind)}, which the mapping does not state, but it is used with the text "
                f"{text}. That may give another result than the file's own text. Nothing was loaded.\n"
                f'To use that text, add "types: {{{name}: text}}", and cast {name} where another type is needed. '
                f"Or add \"types: {{{name}: '{_shown(kind)}'}}\", and write values as the database spells that type."
            )

    def _note_unstated(self, name: str, kind: pa.DataType) -> None:
        if name not in self._stated and name not in self.undecided and self._shape.uses(name):
            self.unstated[name] = _shown(kind)

    def _is_guessed(self, name: str) -> bool:
        known = self._stored | self._decided
        return any(key + _GUESSED in known for key in self._uses(name))

    def of_query(
        self, schema: pa.Schema, suggestion: Callable[[str], pa.Field], takes_mixed: bool
    ) -> dict[str, pa.DataType]:
        """`suggestion` gives the type that a mixed column's values call for. It is asked only until one is decided."""
        kinds, own = {}, {field.name: field.type for field in schema}
        self._own_type = lambda name: declared_kind(own[name]) if name in own and is_mixed(own[name]) else own.get(name)
        for name in self._names:
            field = schema.field(name) if name in schema.names else pa.field(name, pa.string(), metadata=EMPTY)
            if name in self._stated:
                kinds[name] = self._state(name, self._stated[name])
            elif is_mixed(field.type):
                kinds[name] = self._of_mixed(field, suggestion, takes_mixed and field.type != NUMBERS)
            else:
                kinds[name] = self._of_field(field)
        return kinds

    def _of_field(self, field: pa.Field) -> pa.DataType:
        name, kind, is_guess = field.name, field.type, field.metadata in (GUESSED, EMPTY)
        is_input = bool(self._expressions(name))
        if (is_guess or is_input) and (recalled := self._recall(name)):
            kind = self._keep(name, recalled)
        elif field.metadata == EMPTY:
            self.undecided.add(name)
        elif is_guess and kind != pa.string():
            kind = self._decide(name, kind, is_guess=True)
        elif (is_guess or is_input) and not pa.types.is_null(kind):
            self._keep(name, kind)
        if is_guess:
            self._note_unstated(name, kind)
        return kind

    def _of_mixed(self, field: pa.Field, suggestion: Callable[[str], pa.Field], stays_mixed: bool) -> pa.DataType:
        """With `stays_mixed`, both databases store values alike, so they arrive as they stand."""
        name, decided = field.name, self._target.decided
        copies = self._copies(name)
        if self._shape.is_unused(name, self._target.columns):
            return pa.string()
        kind = self._of_mixed_copy(field, stays_mixed) if copies and all(each in decided for each in copies) else None
        if kind is None and (kind := self._recall(name)) is not None:
            self._note_unstated(name, self._keep(name, kind))
        if kind is None:
            kind = self._of_field(suggestion(name))
            if name not in self.undecided:
                self._keep(name, kind)
        if stays_mixed and pa.types.is_temporal(kind):
            self.of_outputs = dict.fromkeys(copies, kind) | self.of_outputs
            return pa.string()
        return kind

    def _of_mixed_copy(self, field: pa.Field, stays_mixed: bool) -> pa.DataType | None:
        """The type for its target columns. None if they leave it open."""
        name, declared = field.name, declared_kind(field.type)
        columns = [self._target.decided[each] for each in self._copies(name)]
        kind = columns[0].kind if len({each.kind for each in columns}) == 1 else pa.string()
        is_used = bool(self._shape.uses(name))
        if stays_mixed and kind in (None, pa.binary()) and not is_used and self._recall(name) is None:
            return field.type
        if kind is None:
            return None if is_used or not columns[0].type else pa.string()
        if declared is not None and pa.types.is_temporal(declared) and pa.types.is_temporal(kind):
            kind = kind if bool(getattr(declared, "tz", None)) == bool(getattr(kind, "tz", None)) else declared
        if (stored := self._first_stored(self._keys(name))) is not None:
            return self._keep(name, self._beside_a_copy(name, kind) if stored != kind else kind)
        has_numbers = field.type == NUMBERS or (declared is not None and is_number(declared))
        if kind == pa.string() and has_numbers and self._shape.needs_a_type(name):
            raise DatabaseError(
                f"{name} goes into a text column, but seems to be used as a number. Nothing was loaded. "
                f'Add "types: {{{name}: text}}", and cast {name} where a number is needed.'
            )
        if self._expressions(name) and declared not in (None, pa.binary()) and kind != pa.string():
            kind = declared
        return self._keep(name, kind)

    def check_own_query(self, columns: Mapping[str, Column]) -> None:
        """Its rows never leave the database, so expressions see the query's types. A key needs them to stay."""
        for name, column in columns.items():
            if column.kind is not None and name not in self.undecided and self._makes_the_key(name):
                keys = [each + _DECLARED for each in self._keys(name)]
                if old := self._first_stored(keys):
                    fix = f"Cast {name} to {_shown(old)} in the query."
                    self._refuse_new_key(name, old, column.kind, fix, columns)
                self._decided |= dict.fromkeys(keys, stored_form(column.kind))

    def doubted(self, column: str) -> str | None:
        """The source's name for a column of integers, if they are a guess or were written with fractions."""
        name = column if column in self._names else self._shape.renames(self._names).get(column)
        if name is None or name in self._stated:
            return None
        return name if self._is_guessed(name) or _has_fractions(self._own_type(name)) else None

    def key_columns(self) -> set[str]:
        """The source columns that go into the key as they are."""
        return {name for name in self._names if self._key.intersection(self._copies(name))}

    def save(self) -> None:
        if self._key_dates:
            self._key_dates.save()
        if self._decided:
            self._target.state.put(_ENTRY, self._stored | self._decided)

    def _decide(self, name: str, kind: pa.DataType, is_guess: bool) -> pa.DataType:
        if pa.types.is_null(kind):
            self.undecided.add(name)
            return pa.string()
        target = self._target
        if self._is_filled_as_text(name):
            return self._keep(name, pa.string())
        uses = self._uses(name)
        # Where an existing column shows the scale, more places would make other values than its rows have.
        if is_guess and (uses or self._makes_a_column(name)) and not self._shape.shows_scale(name, target.decided):
            kind = _with_room(kind)
        is_kept_by_target = any(output not in target.decided for output in self._copies(name))
        if is_guess and uses and target.state.problem and not is_kept_by_target:
            raise target.cannot_remember(f"the type of {name}", f"types: {{{name}: '{name_of(kind)}'}}")
        if is_guess:
            self._decided |= {key + _GUESSED: stored_form(kind) for key in uses}
        return self._keep(name, kind)

    def _beside_a_copy(self, name: str, given: pa.DataType) -> pa.DataType:
        """`given` is the type of a target column that gets it as it is. Expressions keep the type they have seen."""
        stored = self._first_stored(self._keys(name))
        if stored is None or stored == given:
            return given
        # The database would then convert text, which may respell or misread it.
        if pa.string() in (stored, given) and name_of(stored):
            raise DatabaseError(
                f"expressions have read {name} as {_shown(stored)}, but its column in {self._mapping.table} is "
                f"{_shown(given)}. Nothing was loaded. To keep what they give, and have the database convert the value "
                f"for that column, add \"types: {{{name}: '{name_of(stored)}'}}\"."
            )
        self.remembered.add(name)
        return stored

    def _state(self, name: str, kind: pa.DataType) -> pa.DataType:
        if self._makes_the_key(name) and (old := self._first_stored(self._keys(name))):
            line = f"types: {{{name}: '{name_of(old)}'}}"
            self._refuse_new_key(name, old, kind, f'Write "{line}".' if name_of(old) else f"State no type for {name}.")
        return self._keep(name, kind)

    def _refuse_new_key(
        self, name: str, old: pa.DataType, new: pa.DataType, fix: str, own_query: Mapping[str, Column] | None = None
    ) -> None:
        uses, table = [use for use in self._expressions(name) if use.output in self._key], self._mapping.table
        # DuckDB's hash also depends on a number's width.
        is_same = old == new or (_spell_alike(old, new) and not any("hash" in use.words for use in uses))
        if not is_same and self._mapping.mode != "replace" and self._target.has_rows():
            problem = (
                f"the key {uses[0].output} of {table} was computed from {name} as {_shown(old)}. "
                f"As {_shown(new)}, it may give other keys for the rows that are there."
            )
            if lines := self._lines_that_keep_keys(name, own_query):
                fix = (
                    f"To load values with more decimal places and keep the stored keys, set these entries:\n{lines}\n"
                    f"Only if {name} never has such values: {fix}"
                )
            advice = f"Nothing was loaded. {fix} Or empty the table, or recompute its keys and then run"
            fail_unless_accepted(self._session, FailedCheck(KEY_TYPES, table), problem, advice)

    def _lines_that_keep_keys(self, name: str, own_query: Mapping[str, Column] | None) -> str | None:
        """An edited expression forgets its types, so these lines settle all the inputs of the key at once."""
        uses = {use.output: use for each in self._names for use in self._expressions(each) if use.output in self._key}
        kinds, widened = {}, {}
        for each in filter(self._makes_the_key, self._names):
            keys = [key + _DECLARED * (own_query is not None) for key in self._keys(each)]
            if (old := self._first_stored(keys)) is None or not name_of(old):
                continue
            kinds[each] = old
            if is_exact_number(old):
                now = [own_query[each].kind] if own_query else [self._stated.get(each), self._own_type(each)]
                if wider := next((kind for kind in now if kind and _has_more_places(kind, old)), None):
                    kinds[each], widened[each] = wider if wider == self._stated.get(each) else _with_room(wider), old
        if name not in widened:
            return None
        columns = {
            output: keeping_keys(use.written, inputs, self._shape.dialect)
            for output, use in uses.items()
            if (inputs := {each: old for each, old in widened.items() if each in use.words})
        }
        lines = [f"columns: {json.dumps(columns, ensure_ascii=False)}"]
        if own_query is None:
            lines.append(f"types: {json.dumps({each: name_of(kinds[each]) for each in kinds}, ensure_ascii=False)}")
        decided = self._target.decided
        for each, old in widened.items():
            for copy in self._copies(each):
                kind = decided[copy].kind if copy in decided else None
                if kind and is_exact_number(kind) and not _has_more_places(kind, old):
                    lines.append(f"Also change {self._mapping.table}.{copy} to {_shown(kinds[each])}.")
        return "\n".join(lines)

    def _expressions(self, name: str) -> list[Use]:
        return [use for use in self._shape.uses(name) if use.output]

    def _makes_the_key(self, name: str) -> bool:
        return any(use.output in self._key for use in self._expressions(name))

    def _copies(self, name: str) -> Collection[str]:
        """The target columns that get this source column as it is."""
        return self._shape.copies(name, self._names, self._target.columns)

    def _outputs(self, name: str) -> list[str]:
        """The target columns that are made from this source column."""
        return [*self._copies(name), *(use.output for use in self._shape.uses(name) if use.output)]

    def _makes_a_column(self, name: str) -> bool:
        """Whether its type will show in a target column that has none yet."""
        return any(output not in self._target.decided for output in self._outputs(name))

    def _makes_a_new_key(self, name: str) -> bool:
        """Whether it goes into a key column that has no values to match, and is not declared to hold fractions."""
        decided = self._target.decided
        return any(
            output not in decided or not (_has_fractions(decided[output].kind) or self._target.has_rows())
            for output in self._key.intersection(self._outputs(name))
        )

    def _uses(self, name: str) -> list[str]:
        """The keys under which its type is stored."""
        columns = self._target.columns or {}
        untyped = [output for output in self._copies(name) if output in columns and not columns[output].type]
        return [f"{name} in {each}" for each in (*(use.identity for use in self._shape.uses(name)), *untyped)]

    def _keys(self, name: str, copies: Collection[str] = ()) -> list[str]:
        """The keys for its expressions alone, those of the table's key first, and then for those copies."""
        uses = sorted(self._expressions(name), key=lambda use: use.output not in self._key)
        return [f"{name} in {each}" for each in (*(use.identity for use in uses), *sorted(copies))]

    def _first_stored(self, keys: Sequence[str]) -> pa.DataType | None:
        return next((kind_stored(self._stored[key]) for key in keys if key in self._stored), None)

    def _recall(self, name: str) -> pa.DataType | None:
        kind = self._first_stored([*self._keys(name), *self._uses(name)])
        if kind is not None:
            self.remembered.add(name)
        return kind

    def _keep(self, name: str, kind: pa.DataType) -> pa.DataType:
        self._decided |= dict.fromkeys(self._uses(name), stored_form(kind))
        return kind
