"""A mapping into a file. It needs no receipt: the file appears whole, and writing it again doubles nothing."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, Port, Source
from loadplan.model.states import OK, Counts, Outcome
from loadplan.model.variables import interpolate
from loadplan.scenarios.files import write_file
from loadplan.scenarios.files.formats import settled
from loadplan.scenarios.files.literals import JSON, json_cells
from loadplan.scenarios.mappings.copying import FileCopy
from loadplan.scenarios.mappings.definition import File, FileMapping, Fragment
from loadplan.scenarios.mappings.empty_source import not_empty
from loadplan.scenarios.mappings.lookups import with_single_rows, with_source_row
from loadplan.scenarios.mappings.mixed_columns import as_text_values, for_cells, for_parquet
from loadplan.scenarios.mappings.shaping import Shape
from loadplan.scenarios.mappings.sources import names_of, reading, watched
from loadplan.scenarios.mappings.time_zone import refuse_machine_zone
from loadplan.scenarios.session import CancelledError, Session

if TYPE_CHECKING:
    from loadplan.scenarios.executor import Executor


def export(mapping: FileMapping, executor: "Executor", session: Session) -> Outcome:
    source = mapping.source
    path = session.host.folder / Path(interpolate(mapping.target.path, session.values, session.variables)).expanduser()
    try:
        with reading(source if isinstance(source, Fragment) else None, executor, session) as port:
            if isinstance(source, File):
                reader = FileCopy(mapping, source, session, path).rows()
            else:
                assert port
                reader = _query_rows(port, _query(mapping, source, port, session), mapping.target, path)
            batches = watched(reader, session)
            if mapping.needs_rows:
                batches = not_empty(batches, session, mapping.target.path)
            reader = pa.RecordBatchReader.from_batches(reader.schema, batches)
            rows = write_file(reader, path, mapping.target.options, marks_text=not isinstance(source, File))
    except DatabaseError:
        if session.cancelled:
            raise CancelledError from None
        raise
    return Outcome(OK, None, Counts.of(inserts=rows))


def _query(mapping: FileMapping, query: Fragment, port: Source, session: Session) -> str:
    sql = query.sql(session)
    with query.locating_errors(session):
        spelled = port.names(sql)
    source = dict(zip(names_of(spelled), map(port.quote, spelled), strict=True))
    if not mapping.columns and not mapping.ignore:
        return sql
    shape = Shape(mapping.columns, mapping.ignore, session, port.dialect)
    shape.check_names(list(source), port)
    titles = source | dict(zip(shape.given, map(port.quote, mapping.columns), strict=True))
    computed = {
        name: with_source_row(each, "q", lambda old: source.get(old, port.quote(old)), port.dialect)
        for name, each in shape.given.items()
    }
    computed = {name: with_single_rows(each, port.dialect) for name, each in computed.items()}
    values = source | computed | {name: source[old] for name, old in shape.renames(list(source)).items()}
    if isinstance(port, Port):
        for name in sorted(shape.given.keys() - shape.renames(list(source)).keys()):
            refuse_machine_zone(port, values[name], f"from ({sql}) q", "0")
    listed = ", ".join(f"({values[name]}) as {titles[name]}" for name in shape.outputs(list(source)))
    return f"select {listed} from ({sql}) q"


def _query_rows(port: Source, sql: str, target: File, path: Path) -> pa.RecordBatchReader:
    written = settled(target.options, path, path.name).format
    columns = port.describe(sql) if isinstance(port, Port) and written == "jsonl" else None
    port.forbid_writes()
    reader = (for_parquet if written == "parquet" else for_cells)(port.read(sql))
    if zone := target.options.timezone:
        reader = _in_zone(reader, zone)
    return _with_nested_json(reader, columns) if columns else reader


def _in_zone(reader: pa.RecordBatchReader, zone: str) -> pa.RecordBatchReader:
    """Timestamps that have a zone keep their instant, and are written with this zone's offset."""
    schema = pa.schema(
        each.with_type(pa.timestamp(each.type.unit, zone)) if getattr(each.type, "tz", None) else each
        for each in reader.schema
    )
    return pa.RecordBatchReader.from_batches(schema, (batch.cast(schema) for batch in reader))


def _with_nested_json(reader: pa.RecordBatchReader, columns: list[Column]) -> pa.RecordBatchReader:
    """Databases hand over JSON as text. Its strings and its null stay text, or they would read back as other values."""
    is_json = [column.type.lower() in ("json", "jsonb") for column in columns]
    schema = pa.schema(
        each.with_type(JSON) if json else each for each, json in zip(reader.schema, is_json, strict=True)
    )

    def cells(text: pa.Array) -> pa.Array:
        text = as_text_values(text)
        return json_cells(pc.ascii_trim_whitespace(text), text.is_valid())

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in reader:
            values = [cells(each) if json else each for each, json in zip(batch.columns, is_json, strict=True)]
            yield pa.record_batch(values, schema=schema)

    return pa.RecordBatchReader.from_batches(schema, batches())
