"""A mapping into a file. It needs no receipt: the file appears whole, and writing it again doubles nothing."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Source
from loadplan.model.states import OK, Counts, Outcome
from loadplan.model.variables import interpolate
from loadplan.scenarios.files import FILE, LINE, PROBLEM, write_file
from loadplan.scenarios.files.formats import settled
from loadplan.scenarios.mappings.definition import File, FileMapping, Fragment
from loadplan.scenarios.mappings.shaping import Shape
from loadplan.scenarios.mappings.sources import ORIGIN, names_of, open_files, origin, reading, watched
from loadplan.scenarios.session import CancelledError, Session

if TYPE_CHECKING:
    from loadplan.scenarios.executor import Executor


def export(mapping: FileMapping, executor: "Executor", session: Session) -> Outcome:
    source = mapping.source
    path = session.host.folder / Path(interpolate(mapping.target.path, session.values, session.variables)).expanduser()
    try:
        with reading(source if isinstance(source, Fragment) else None, executor, session) as port:
            if isinstance(source, File):
                reader = _file_rows(mapping, source, session, path)
            else:
                assert port
                reader = port.read(_query(mapping, source.sql(session), port, session))
            reader = pa.RecordBatchReader.from_batches(reader.schema, watched(reader, session))
            rows = write_file(reader, path, mapping.target.options)
    except DatabaseError:
        if session.cancelled:
            raise CancelledError from None
        raise
    return Outcome(OK, None, Counts.of(inserts=rows))


def _query(mapping: FileMapping, sql: str, port: Source, session: Session) -> str:
    spelled = port.names(sql)
    source = dict(zip(names_of(spelled), map(port.quote, spelled), strict=True))
    if not mapping.columns and not mapping.ignore:
        return sql
    shape = Shape(mapping.columns, mapping.ignore, session, port.dialect)
    titles = source | dict(zip(shape.given, map(port.quote, mapping.columns), strict=True))
    values = source | shape.given | {name: source[old] for name, old in shape.renames(list(source)).items()}
    listed = ", ".join(f"({values[name]}) as {titles[name]}" for name in shape.outputs(list(source)))
    return f"select {listed} from ({sql}) q"


def _file_rows(mapping: FileMapping, source: File, session: Session, target: Path) -> pa.RecordBatchReader:
    # Delimited text has no types, so a guessed one could only respell a value: 1.1 beside 2.25 as 1.10.
    written = settled(mapping.target.options, target, target.name)
    respells = any(each.decimal or each.date_format or each.timezone for each in (source.options, written))
    reader = open_files(source, session, {}, without=target, infer=respells or written.format not in ("csv", "tsv"))
    names = Shape({}, mapping.ignore, session, "").outputs([name for name in reader.schema.names if name not in ORIGIN])

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in reader:
            for row in batch.filter(batch[PROBLEM].is_valid()).slice(0, 1).select(ORIGIN).to_pylist():
                raise DatabaseError(f"{origin(row[FILE], row[LINE])}: {row[PROBLEM]}")
            yield batch.select(names)

    return pa.RecordBatchReader.from_batches(pa.schema(map(reader.schema.field, names)), batches())
