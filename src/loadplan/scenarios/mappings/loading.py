"""The body of a mapping's transaction: straight into the target if it can, else through a stage."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import TYPE_CHECKING

import pyarrow as pa

from loadplan.databases.base import Client, DatabaseError
from loadplan.databases.bulk import port_of
from loadplan.databases.bulk.base import GUESSED, Column, Port
from loadplan.model.errors import unknown
from loadplan.model.states import Counts
from loadplan.model.variables import typed
from loadplan.scenarios.files import normalised
from loadplan.scenarios.mappings import modes
from loadplan.scenarios.mappings.checking import Checker
from loadplan.scenarios.mappings.definition import HISTORY, File, Fragment, TableMapping
from loadplan.scenarios.mappings.rejecting import all_good, set_aside
from loadplan.scenarios.mappings.shaping import Shape
from loadplan.scenarios.mappings.sources import ORIGIN, names_of, open_files, open_query, reading, watched
from loadplan.scenarios.mappings.staging import Stage, by_name
from loadplan.scenarios.mappings.state import TargetState
from loadplan.scenarios.session import Session
from loadplan.sql.placeholders import literal

if TYPE_CHECKING:
    from loadplan.scenarios.executor import Executor

_FEWEST_PLACES = 6  # of a created column whose scale only tonight's values show


def load(
    mapping: TableMapping, executor: "Executor", session: Session, client: Client, state_problem: str | None
) -> Counts:
    source = mapping.source
    foreign = source if isinstance(source, Fragment) and source.program.connection != mapping.connection else None
    with reading(foreign, executor, session, client) as other:
        loader = _Loader(mapping, port_of(client, mapping.connection), session, state_problem)
        client.witness.preview(f"insert into {mapping.table} default values")  # for the target's triggers
        if isinstance(source, Fragment) and not other:
            client.witness.preview(source.sql(session))
        if isinstance(source, File):
            return loader.stream(
                open_files(source, session, loader.shape.file_types(loader.target or {}, bool(mapping.checks)))
            )
        return loader.stream(open_query(other, source.sql(session))) if other else loader.push(source.sql(session))


class _Loader:
    def __init__(self, mapping: TableMapping, port: Port, session: Session, state_problem: str | None) -> None:
        self.mapping, self.port, self.session, self.table = mapping, port, session, mapping.table
        self.shape = Shape(mapping.columns, mapping.ignore, session, port.dialect)
        if mapping.mode != "append" or not (columns := port.columns(self.table)):
            port.lock(self.table)
            columns = port.columns(self.table)
        self.target = by_name(columns) if columns else None
        self.state = TargetState(port, self.table, state_problem)
        if self.target is None:
            self.state.clear()
        self._roomier: dict[str, str] = {}  # types for a target that is created

    def stream(self, reader: pa.RecordBatchReader) -> Counts:
        source = [name for name in reader.schema.names if name not in ORIGIN]
        if not source and self.target and self.mapping.mode != "replace":  # JSON Lines on a quiet night
            return Counts.of()
        loaded = self._loaded(source)
        if self.target is None:
            self._leave_room(reader.schema, source)
        with closing(reader):
            batches = watched(reader, self.session)
            if origins := self._origins(source, loaded):
                fields = {name: reader.schema.field(old) for name, old in origins.items()}
                is_new = self.target is None
                target = self._create({name: self.port.type_for(field) for name, field in fields.items()})
                if is_new or all(f.type == target[n].kind and not target[n].may_round for n, f in fields.items()):
                    return self._write(batches, origins, target)
            stage = Stage(self.port)
            stage.fill_from_stream(reader.schema, batches)
        return self._finish(stage, loaded)

    def _leave_room(self, schema: pa.Schema, source: list[str]) -> None:
        origins = {name: name for name in source if name not in self.shape.given} | self.shape.renames(source)
        for name, old in origins.items():
            field = schema.field(old)
            if field.metadata == GUESSED and pa.types.is_decimal(field.type) and field.type.scale < _FEWEST_PLACES:
                self._roomier[name] = self.port.type_for(field.with_type(pa.decimal128(38, _FEWEST_PLACES)))

    def push(self, sql: str) -> Counts:
        described = self.port.describe(sql)
        source = dict(zip(names_of(column.name for column in described), described, strict=True))
        loaded = self._loaded(list(source))
        # To replace, the rows are staged first: the query may read the target.
        if self.mapping.mode == "append" and (origins := self._origins(list(source), loaded)):
            target = self._create({name: source[old].type for name, old in origins.items()})
            if all(source[old].type == target[n].type and not target[n].required for n, old in origins.items()):
                names, values = (
                    self.port.listed(target[n].name for n in loaded),
                    self.port.listed(source[n].name for n in origins.values()),
                )
                insert = f"insert into {self.table} ({names}) select {values} from ({sql}) as _source"
                return Counts.of(inserts=self.port.change(insert))
        stage = Stage(self.port)
        stage.fill_from_query(sql, source)
        return self._finish(stage, loaded)

    def _loaded(self, source: list[str]) -> list[str]:
        loaded = self.shape.outputs(source, self.target, self.table)
        for name in self.mapping.key:
            if normalised(name) not in loaded:
                raise DatabaseError(f"key: {unknown('column', name, loaded)}")
        for name in HISTORY if self.mapping.mode == "scd2" else ():
            if name in loaded:
                raise DatabaseError(f"scd2 sets {name} itself. Rename the source's under columns, or ignore it.")
            if self.target and name not in self.target:
                raise DatabaseError(f"scd2 needs the columns {', '.join(HISTORY)}. Add {name} to {self.table}.")
        return loaded

    def _origins(self, source: list[str], loaded: list[str]) -> dict[str, str] | None:
        """The source column of each loaded one, if there is nothing to compute or check."""
        mapping, renames = self.mapping, self.shape.renames(source)
        if mapping.key or mapping.checks or mapping.rejects or len(renames) < len(mapping.columns):
            return None
        return {name: renames.get(name, name) for name in loaded}

    def _create(self, types: dict[str, str]) -> dict[str, Column]:
        """The target, which gets those columns if it is missing."""
        if self.target is None:
            types = {name: self._roomier.get(name, type_) for name, type_ in types.items()}
            if self.mapping.mode == "scd2":
                types |= dict(zip(HISTORY, ("timestamp", "timestamp", "boolean"), strict=True))
            self.port.create(self.table, types.items())
            self.target = by_name(self.port.columns(self.table) or ())
        return self.target

    def _write(
        self, batches: Iterator[pa.RecordBatch], origins: dict[str, str], target: Mapping[str, Column]
    ) -> Counts:
        deletes = self.port.change(f"delete from {self.table}") if self.mapping.mode == "replace" else 0
        names = [target[name].name for name in origins]
        good = all_good(batches, {old: target[name] for name, old in origins.items()})
        rows = (pa.record_batch([batch[old] for old in origins.values()], names) for batch in good)
        return Counts.of(inserts=self.port.write(self.table, names, rows), deletes=deletes)

    def _finish(self, stage: Stage, loaded: list[str]) -> Counts:
        mapping, session = self.mapping, self.session
        stage.reshape(self.shape)
        target = self._create({name: stage.columns[name].type for name in loaded})
        Checker(stage, {name: target[name] for name in loaded}, session).mark(mapping)
        needed = ["load_timestamp"] * bool(mapping.rejects or mapping.mode == "scd2")
        moment = literal(typed(needed, session.values, session.variables).get("load_timestamp"), self.port.dialect)
        errors = set_aside(stage, mapping.rejects, moment, session)
        counts = modes.apply(mapping, stage, loaded, target, moment)
        stage.drop()
        return counts + Counts.of(errors=errors)
