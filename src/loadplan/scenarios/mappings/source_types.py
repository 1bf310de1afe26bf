"""The type in which each source column is read. A type that values decide is decided once, and stored."""

from collections.abc import Collection, Sequence

import pyarrow as pa

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import EMPTY, GUESSED
from loadplan.model.errors import unknown
from loadplan.scenarios.files import Files, normalised
from loadplan.scenarios.mappings.definition import TableMapping
from loadplan.scenarios.mappings.shaping import Shape
from loadplan.scenarios.mappings.target import Target
from loadplan.scenarios.mappings.type_names import kind_named, name_of

_ENTRY = "input types"
_FEWEST_PLACES = 6  # of a decimal whose scale only the first values show


def _with_room(kind: pa.DataType) -> pa.DataType:
    is_short = pa.types.is_decimal(kind) and kind.scale < _FEWEST_PLACES
    return pa.decimal128(38, _FEWEST_PLACES) if is_short else kind


def _has_fractions(kind: pa.DataType | None) -> bool:
    return kind is not None and (pa.types.is_floating(kind) or (pa.types.is_decimal(kind) and kind.scale > 0))


class SourceTypes:
    """A stored type belongs to a column and an expression that uses it, so it outlasts any other edit."""

    def __init__(self, mapping: TableMapping, shape: Shape, target: Target, names: Sequence[str]) -> None:
        self._key = {normalised(name) for name in mapping.key}
        self._shape, self._target, self._names = shape, target, names
        self._stored = target.state.get(_ENTRY, dict[str, str]) or {}
        self._decided: dict[str, str] = {}
        self._stated: dict[str, pa.DataType] = {}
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

    def of_files(self, files: Files) -> dict[str, pa.DataType]:
        shape, decided = self._shape, self._target.decided
        given = shape.target_types(decided)
        texts = shape.texts(self._names, decided)
        kinds: dict[str, pa.DataType] = {}
        for name in self._names:
            if name not in self._stated and shape.is_unused(name, self._target.columns):
                kinds[name] = pa.string()  # it must not fail for want of a type
            elif name not in self._stated and given.get(name):
                kinds[name] = given[name]
            elif kind := self._stated.get(name) or files.text_types.get(name) or self._recall(name):
                kinds[name] = self._keep(name, kind)
            elif name in texts:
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
            kinds[name] = self._decide(name, pa.string() if is_code else kind, is_guess)
        return kinds

    def of_query(self, schema: pa.Schema) -> dict[str, pa.DataType]:
        kinds = {}
        for name in self._names:
            field = schema.field(name) if name in schema.names else pa.field(name, pa.string(), metadata=EMPTY)
            kind = field.type
            # The query's own scale costs nothing, so it is replaced only where it would change a result.
            is_fixed = field.metadata in (GUESSED, EMPTY) and (
                self._makes_a_column(name) or self._shape.shows_scale(name, self._target.decided)
            )
            if name in self._stated:
                kind = self._stated[name]
            elif is_fixed and (recalled := self._recall(name)):
                kind = self._keep(name, recalled)
            elif field.metadata == EMPTY:
                self.undecided.add(name)
            elif is_fixed and kind != pa.string():
                kind = self._decide(name, kind, is_guess=True)
            kinds[name] = kind
        return kinds

    def save(self) -> None:
        if self._decided:
            self._target.state.put(_ENTRY, self._stored | self._decided)

    def _decide(self, name: str, kind: pa.DataType, is_guess: bool) -> pa.DataType:
        if pa.types.is_null(kind):
            self.undecided.add(name)
            return pa.string()
        target = self._target
        for output in self._copies(name):
            if output in target.undecided and target.has_values(output):  # something else has filled it
                return self._keep(name, pa.string())
        uses = self._uses(name)
        # Where an existing column shows the scale, more places would make other values than its rows have.
        if is_guess and (uses or self._makes_a_column(name)) and not self._shape.shows_scale(name, target.decided):
            kind = _with_room(kind)
        is_kept_by_target = any(output not in target.decided for output in self._copies(name))
        if is_guess and uses and target.state.problem and not is_kept_by_target:
            raise target.cannot_remember(f"the type of {name}", f"types: {{{name}: '{name_of(kind)}'}}")
        return self._keep(name, kind)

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

    def _recall(self, name: str) -> pa.DataType | None:
        for key in self._uses(name):
            if key in self._stored:
                self.remembered.add(name)
                return kind_named(self._stored[key])
        return None

    def _keep(self, name: str, kind: pa.DataType) -> pa.DataType:
        if type_ := name_of(kind):
            self._decided |= dict.fromkeys(self._uses(name), type_)
        return kind
