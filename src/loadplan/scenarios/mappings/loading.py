"""The body of a mapping's transaction: straight into the target if it can, else through a stage."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa

from loadplan.databases.base import Client, DatabaseError
from loadplan.databases.bulk import port_of
from loadplan.databases.bulk.base import Column, Port, Source
from loadplan.databases.bulk.mixed import is_mixed
from loadplan.model.errors import unknown
from loadplan.model.states import Counts
from loadplan.model.variables import typed
from loadplan.scenarios.files import PROBLEM, Files, normalised
from loadplan.scenarios.mappings import modes
from loadplan.scenarios.mappings.appended_files import AppendedFiles
from loadplan.scenarios.mappings.checking import Checker
from loadplan.scenarios.mappings.column_names import by_name
from loadplan.scenarios.mappings.converted_text import refuse_misread_text
from loadplan.scenarios.mappings.date_spellings import check_date_lookups, check_date_references
from loadplan.scenarios.mappings.definition import HISTORY, File, Fragment, TableMapping
from loadplan.scenarios.mappings.empty_source import not_empty, refuse_empty, refuse_empty_parts
from loadplan.scenarios.mappings.exact_decimals import inexact_columns
from loadplan.scenarios.mappings.foreign_keys import refuse_cascades
from loadplan.scenarios.mappings.history_guard import HistoryGuard
from loadplan.scenarios.mappings.merge_order import save_unkeyed_date
from loadplan.scenarios.mappings.mixed_columns import FirstValues
from loadplan.scenarios.mappings.rejecting import BadRowsError, all_good, bad_row_error, first_bad_rows, set_aside
from loadplan.scenarios.mappings.shaping import Shape
from loadplan.scenarios.mappings.source_columns import SourceColumns
from loadplan.scenarios.mappings.source_spellings import SourceSpellings
from loadplan.scenarios.mappings.source_types import SourceTypes
from loadplan.scenarios.mappings.sources import ORIGIN, converted, names_of, open_query, pattern_of, reading, watched
from loadplan.scenarios.mappings.staging import Stage
from loadplan.scenarios.mappings.target import Target
from loadplan.scenarios.mappings.target_values import for_target, query_kinds, refuse_shifted_instants
from loadplan.scenarios.mappings.widening import widening_advice
from loadplan.scenarios.session import Session
from loadplan.sql.placeholders import literal, quote_identifier

if TYPE_CHECKING:
    from loadplan.scenarios.executor import Executor


class _RefusedError(DatabaseError):
    """Rows that went straight into the target have failed there, perhaps for one value."""


def load(
    mapping: TableMapping, executor: "Executor", session: Session, client: Client, state_problem: str | None
) -> Counts:
    try:
        return _load(mapping, executor, session, client, state_problem, only_checks=False)
    except _RefusedError:
        # The database does not say which row it was, so the source is read again and staged. That raises for the row.
        port_of(client, mapping.connection).resume_after_error()
        _load(mapping, executor, session, client, state_problem, only_checks=True)
        raise


@contextmanager
def _refusable(may_be_a_value: Callable[[], bool]) -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        if error.conflict or error.lost or not may_be_a_value():
            raise
        raise _RefusedError(str(error)) from None


def _load(
    mapping: TableMapping,
    executor: "Executor",
    session: Session,
    client: Client,
    state_problem: str | None,
    only_checks: bool,
) -> Counts:
    source = mapping.source
    foreign = source if isinstance(source, Fragment) and source.program.connection != mapping.connection else None
    with reading(foreign, executor, session, client) as other:
        loader = _Loader(mapping, port_of(client, mapping.connection), session, state_problem, only_checks)
        client.witness.preview(f"insert into {mapping.table} default values")  # for the target's triggers
        if isinstance(source, File):
            return loader.load_files(source)
        with loader.advising():
            if other:
                with source.locating_errors(session):
                    reader = open_query(other, source.sql(session), session)
                return loader.load_stream(reader, other, source.sql(session))
            client.witness.preview(source.sql(session))
            return loader.load_own_query(source)


class _Loader:
    def __init__(
        self, mapping: TableMapping, port: Port, session: Session, state_problem: str | None, only_checks: bool
    ) -> None:
        self.only_checks = only_checks
        self.mapping, self.port, self.session, self.table = mapping, port, session, mapping.table
        self.shape = Shape(mapping.columns, mapping.ignore, session, port.dialect, mapping.checks, mapping.new_columns)
        self.target = Target(mapping, port, state_problem)
        if mapping.mode == "replace" and self.target.columns:
            refuse_cascades(port, self.table, session)
        self.files: Files | None = None
        self.kinds: Mapping[str, pa.DataType | None] = {}  # in which the source's columns are read
        self.creates_target = self.target.columns is None
        self.source_columns = SourceColumns(mapping, self.shape, self.target)
        self.is_tracked = self.source_columns.is_tracked()  # now, as an error may leave the transaction unusable
        self.history = HistoryGuard(mapping, self.target, session)
        self.appended = AppendedFiles(mapping, self.target, port, session)

    @contextmanager
    def advising(self) -> Iterator[None]:
        try:
            yield
        except BadRowsError as error:
            raise BadRowsError(error.rows, "\n".join([*self._widening(error.rows), error.advice])) from None

    def _widening(self, reasons: str) -> list[str]:
        return widening_advice(self.mapping, self.shape, self.target, self.is_tracked, self.files, self.kinds, reasons)

    def load_files(self, source: File) -> Counts:
        pattern, columns = pattern_of(source, self.session), self.source_columns
        spellings = SourceSpellings(source, self.session, self.target.state)
        files = Files(
            pattern,
            self.session.host.folder,
            source.options,
            self.shape.known_names(self.target.columns or {}),
            cache=source.cache,
            optional=columns.optional,
            spellings=spellings.settled,
        )
        if not files.columns:  # empty files, which name no columns
            if self.mapping.needs_rows:
                refuse_empty(self.session, self.table)
            if self.mapping.mode == "replace":
                self.history.check(loaded=())
                self.history.save()
            return Counts.of(deletes=self._clear() if self.target.columns else 0)
        if self.mapping.needs_rows:
            refuse_empty_parts(self.session, self.table, files.headless)
        names = columns.complete_files(files, pattern, self.session)
        loaded, types = self._loaded(names), self._types(names)
        self.files = files
        with spellings.noting_contradictions(self.port.client), self.advising():
            reader = self.appended.read(source, files, lambda: types.read(files), self._unused(names))
            counts = self._saved(self._stream(reader, loaded, types), loaded, types)
        spellings.save()
        return counts

    def load_stream(self, reader: pa.RecordBatchReader, source: Source, sql: str) -> Counts:
        """`reader` has the rows of `sql` on `source`, and has not read any yet."""
        with closing(reader):
            names = self.source_columns.complete([n for n in reader.schema.names if n not in ORIGIN], "the query")
            loaded, types = self._loaded(names), self._types(names)
            targets, values = self._targets(names), FirstValues(reader)
            refuse_shifted_instants(reader.schema, targets, source, self.port)
            kinds = types.of_query(reader.schema, values.suggestion, self.port.takes_mixed)
            kinds |= query_kinds(reader.schema, targets)
            rows = converted(values.reader, kinds, types.remembered, types.key_columns())
            # Into a column of its own type, a mixed value needs no conversion.
            is_unconverted = kinds.keys() <= set(reader.schema.names) and all(
                field.type == kinds.get(field.name, field.type) or is_mixed(field.type) for field in reader.schema
            )
            is_unread = values.reader is reader
            if (
                is_unconverted
                and is_unread
                and not self.mapping.types
                and source.dialect == self.port.dialect == "postgresql"
            ):
                counts = self._copy_binary(source, sql, rows.schema, loaded, types)
                if counts is not None:
                    return self._saved(counts, loaded, types)
            return self._saved(self._stream(rows, loaded, types), loaded, types)

    def load_own_query(self, query: Fragment) -> Counts:
        sql = query.sql(self.session)
        with query.locating_errors(self.session):
            described = self.port.describe(sql)
        names = self.source_columns.complete(names_of(column.name for column in described), "the query")
        loaded, types = self._loaded(names), self._types(names)
        if absent := names[len(described) :]:
            nulls = ", ".join(f"{self.port.no_text} as {self.port.quote(name)}" for name in absent)
            sql = f"select _present.*, {nulls} from ({sql}) as _present"
            described = self.port.describe(sql)
            types.undecided.update(absent)
        columns = dict(zip(names, described, strict=True))
        self.kinds = {name: column.kind for name, column in columns.items()}
        types.check_own_query(columns)
        return self._saved(self._push(sql, columns, loaded, types), loaded, types)

    def _types(self, names: list[str]) -> SourceTypes:
        return SourceTypes(self.mapping, self.shape, self.target, names, self.session)

    def _saved(self, counts: Counts, loaded: list[str], types: SourceTypes) -> Counts:
        """Last, since MariaDB commits at each table that is created."""
        if not self.only_checks:
            types.save()
            self.source_columns.save()
            self.appended.save(counts.inserts or 0)
            self.history.save()
            if self.mapping.mode == "replace" or not self.mapping.key:
                save_unkeyed_date(self.port, self.table, self.target.state, self.session, loaded, counts.inserts or 0)
        return counts

    def _stream(self, reader: pa.RecordBatchReader, loaded: list[str], types: SourceTypes) -> Counts:
        source = [name for name in reader.schema.names if name not in ORIGIN]
        self.kinds = {name: reader.schema.field(name).type for name in source}
        with closing(reader), closing(self._for_target(reader)) as rows:
            batches = watched(rows, self.session)
            if self.mapping.needs_rows:
                batches = not_empty(batches, self.session, self.table)
            if origins := self._origins(source, loaded):
                fields = {name: rows.schema.field(old) for name, old in origins.items()}
                target = self._define_copies(rows.schema, origins, types)
                fits = (f.type == target[n].kind and not target[n].may_round for n, f in fields.items())
                has_range = self.files and any("range" in target[name].type for name in fields)  # it is read as text
                if self.creates_target or (all(fits) and not has_range):
                    counts, columns = self._write(batches, origins, target), {name: target[name] for name in loaded}
                    self.appended.check(lambda: self._staged_again(types), columns, is_written=True)
                    return counts
            stage = Stage(self.port)
            stage.fill_from_stream(rows.schema, batches)
        return self._finish(stage, loaded, types)

    def _unused(self, source: list[str]) -> list[str]:
        return [name for name in source if self.shape.is_unused(name, self.target.columns)]

    def _for_target(self, reader: pa.RecordBatchReader) -> pa.RecordBatchReader:
        source = [name for name in reader.schema.names if name not in ORIGIN]
        zone = self.mapping.source.options.timezone if isinstance(self.mapping.source, File) else None
        return for_target(reader, self.port, self._targets(source), self._unused(source), zone)

    def _staged_again(self, types: SourceTypes) -> Stage:
        """The files' rows, after they went straight into the target."""
        assert self.files
        stage = Stage(self.port)
        with closing(types.read(self.files)) as reader, closing(self._for_target(reader)) as rows:
            stage.fill_from_stream(rows.schema, watched(rows, self.session))
        stage.reshape(self.shape, types.undecided, key=())
        return stage

    def _copy_binary(
        self, source: Source, sql: str, schema: pa.Schema, loaded: list[str], types: SourceTypes
    ) -> Counts | None:
        """From PostgreSQL to PostgreSQL. None if a value has to be looked at."""
        from loadplan.databases.bulk.binary_copy import BinaryCopy, NullError

        if not (origins := self._origins([name for name in schema.names if name not in ORIGIN], loaded)):
            return None
        target, copy = self._define_copies(schema, origins, types), BinaryCopy(source, sql, self.port, self.table)
        described = by_name(copy.source_columns())
        pairs = [(described[old], target[name]) for name, old in origins.items()]
        if not copy.is_exact(pairs):
            return None
        deletes = self._clear()
        with _refusable(lambda: any(column.constrained_type for _, column in pairs)):
            try:
                inserts = copy.write(pairs, lambda blocks: watched(blocks, self.session))
            except NullError as error:
                name = next(old for name, old in origins.items() if target[name].name == error.column)
                raise bad_row_error(None, error.row, f"{name} is null") from None
        if self.mapping.needs_rows and not copy.had_rows:
            refuse_empty(self.session, self.table)
        return Counts.of(inserts=inserts, deletes=deletes)

    def _push(self, sql: str, source: dict[str, Column], loaded: list[str], types: SourceTypes) -> Counts:
        # To replace, the rows are staged first: the query may read the target.
        if self.mapping.mode == "append" and (origins := self._origins(list(source), loaded)):
            empty = self.shape.made_from(types.undecided, list(source))
            target = self._define({name: source[old] for name, old in origins.items()}, types, empty, empty)
            pairs = [(source[old], target[name]) for name, old in origins.items()]
            if all(old.type == new.type and not (new.required or new.numbers_nulls) for old, new in pairs):
                port = self.port
                names = port.listed(new.name for _, new in pairs)
                values = ", ".join(
                    port.checked(quote_identifier(old.name, port.dialect), old, new) for old, new in pairs
                )
                insert = f"{port.insert_into(self.table)} ({names}) select {values} from ({sql}) as _source"
                with _refusable(lambda: any(old.is_unchecked or new.constrained_type for old, new in pairs)):
                    return Counts.of(inserts=port.change(insert))
        stage = Stage(self.port)
        stage.fill_from_query(sql, source)
        return self._finish(stage, loaded, types)

    def _loaded(self, source: list[str]) -> list[str]:
        target = self.target.columns
        loaded = self.shape.outputs(source, target, self.table)
        for name in self.mapping.key:
            if normalised(name) not in loaded:
                raise DatabaseError(f"key: {unknown('column', name, loaded)}")
        for name in HISTORY if self.mapping.mode == "scd2" else ():
            if name in loaded:
                raise DatabaseError(f"scd2 sets {name} itself. Rename the source's under columns, or ignore it.")
            if target and name not in target:
                raise DatabaseError(f"scd2 needs the columns {', '.join(HISTORY)}. Add {name} to {self.table}.")
        self.history.check(loaded)
        return loaded

    def _origins(self, source: list[str], loaded: list[str]) -> dict[str, str] | None:
        """The source column of each loaded one, if there is nothing to compute or check."""
        mapping, renames = self.mapping, self.shape.renames(source)
        has_checks = self.only_checks or self.appended.has_doubts or mapping.key or mapping.checks or mapping.rejects
        if has_checks or len(renames) < len(mapping.columns):
            return None
        return {name: renames.get(name, name) for name in loaded}

    def _targets(self, source: list[str]) -> dict[str, Column]:
        """The existing column that gets each source column as it is, unless columns of several types do."""
        decided, found = self.target.decided, {}
        for name in source:
            columns = [decided.get(each) for each in self.shape.copies(name, source, self.target.columns)]
            if columns and columns[0] and all(each and each.type == columns[0].type for each in columns):
                found[name] = columns[0]
        return found

    def _column(self, name: str, kind: pa.DataType) -> Column:
        return Column(name, self.port.type_for(pa.field(name, kind)), kind)

    def _define(
        self, wanted: dict[str, Column], types: SourceTypes, undecided: set[str], empty: set[str]
    ) -> dict[str, Column]:
        """The target's columns, once it has all that are wanted."""
        stated = {name: self._column(name, kind) for name, kind in types.of_outputs.items() if name in wanted}
        return self.target.define(wanted | stated, undecided - stated.keys(), empty - stated.keys())

    def _define_copies(self, schema: pa.Schema, origins: dict[str, str], types: SourceTypes) -> dict[str, Column]:
        """The target's columns, once it has all that get a source column as it is."""
        empty = self.shape.made_from(types.undecided, [name for name in schema.names if name not in ORIGIN])
        wanted = {name: self._column(name, schema.field(old).type) for name, old in origins.items()}
        return self._define(wanted, types, empty, empty)

    def _write(
        self, batches: Iterator[pa.RecordBatch], origins: dict[str, str], target: Mapping[str, Column]
    ) -> Counts:
        deletes = self._clear()
        names = [target[name].name for name in origins]
        is_reading = False

        def rows() -> Iterator[pa.RecordBatch]:
            nonlocal is_reading
            is_reading = True
            for batch in all_good(batches, {old: target[name] for name, old in origins.items()}):
                is_reading = False
                yield pa.record_batch([batch[old] for old in origins.values()], names)
                is_reading = True
            is_reading = False

        with _refusable(lambda: not is_reading and any(target[name].may_refuse for name in origins)):
            return Counts.of(inserts=self.port.write(self.table, names, rows()), deletes=deletes)

    def _clear(self) -> int:
        return self.port.change(f"delete from {self.table}") if self.mapping.mode == "replace" else 0

    def _finish(self, stage: Stage, loaded: list[str], types: SourceTypes) -> Counts:
        mapping, session = self.mapping, self.session
        undecided = self.shape.made_from(types.undecided, list(stage.columns))
        origins = {name: name for name in stage.columns} | self.shape.renames(list(stage.columns))
        stage.doubted, stage.unstated = types.doubted, types.unstated
        check_date_lookups(stage, self.shape.given.values())
        stated = {name: self._column(name, kind) for name, kind in types.of_outputs.items()}
        values = {name: self.port.quote(name) for name in loaded}
        values |= self.shape.expressions(list(stage.columns), types.undecided)
        refuse_misread_text(stage, mapping, values, stated | self.target.decided)
        inexact = inexact_columns(stage, self.shape, self.target, mapping, session)
        stage.reshape(self.shape, types.undecided, mapping.key, inexact)
        target = self._define({name: stage.columns[name] for name in loaded}, types, undecided, stage.untyped)
        conditions = {f"check {each.name}": each.condition.sql(session) for each in mapping.checks if each.condition}
        check_date_lookups(stage, conditions.values())
        refuse_misread_text(stage, mapping, conditions, {})
        check_date_references(stage, mapping.checks, {name: target[name] for name in loaded})
        Checker(stage, {name: target[name] for name in loaded}, session).mark(mapping)
        self.appended.check(lambda: stage, {name: target[name] for name in loaded})
        self.source_columns.refuse_lost_values(stage)
        bad = self.port.run(f"select distinct {PROBLEM} from {stage.table}") if mapping.rejects else []
        if advice := self._widening("\n".join(reason for (reason,) in bad if reason)):
            raise DatabaseError("\n".join([*first_bad_rows(stage), "Nothing was loaded.", *advice]))
        needed = ["load_timestamp"] * bool(mapping.rejects or mapping.mode == "scd2")
        moment = typed(needed, session.values, session.variables).get("load_timestamp")
        errors = set_aside(stage, mapping, literal(moment, self.port.dialect), session, self.files, origins)
        if self.only_checks:
            return Counts.of()
        counts = modes.apply(mapping, stage, loaded, target, moment, self.target.state, session)
        stage.drop()
        return counts + Counts.of(errors=errors)
