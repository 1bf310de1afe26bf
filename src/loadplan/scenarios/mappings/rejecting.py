"""Sets bad rows aside, or fails for them."""

from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.databases.base import DatabaseError
from loadplan.databases.bulk.base import Column, is_binary
from loadplan.model.errors import plural
from loadplan.scenarios.files import FILE, LINE, PROBLEM, Files
from loadplan.scenarios.mappings.column_names import by_name
from loadplan.scenarios.mappings.definition import Rejects, TableMapping
from loadplan.scenarios.mappings.empty_source import refuse_empty
from loadplan.scenarios.mappings.mixed_columns import as_text_values
from loadplan.scenarios.mappings.rejected_text import with_file_text
from loadplan.scenarios.mappings.sources import origin
from loadplan.scenarios.mappings.staging import FAILED, GOOD, Stage
from loadplan.scenarios.session import Session

_SHOWN = 5
_REASON = f"coalesce({PROBLEM}, {FAILED})"
_MEND = "Nothing was loaded. To set bad rows aside, add 'rejects: {table: NAME}'."
_OWN = {"reject_file": "text", "reject_line": "bigint", "reject_reason": "text", "rejected_at": "timestamp"}


class BadRowsError(DatabaseError):
    def __init__(self, rows: str, advice: str) -> None:
        super().__init__(f"{rows}{advice}")
        self.rows, self.advice = rows, advice


def set_aside(
    stage: Stage, mapping: TableMapping, moment: str, session: Session, files: Files | None, origins: Mapping[str, str]
) -> int:
    """Returns how many. `moment` is SQL for the load's timestamp. `origins` has each column's name in the source."""
    port, rejects, bad_rows = stage.port, mapping.rejects, f"from {stage.table} where not ({GOOD})"
    [(total, bad)] = port.run(f"select count(*), count({_REASON}) from {stage.table}")
    if bad and not (rejects and rejects.allows(bad, total)):
        advice = _over_limit(rejects) if rejects else _MEND
        raise BadRowsError("\n".join([*first_bad_rows(stage), f"Bad rows: {bad} of {total}. "]), advice)
    if mapping.needs_rows and bad == total:
        refuse_empty(session, mapping.table, first_bad_rows(stage))
    if not rejects:
        return 0
    # As text, since a value may be rejected for not fitting its type.
    values = {name: port.printable(port.quote(name), column) for name, column in stage.columns.items()}
    reason = _REASON
    if bad and files:
        bad_rows = f"from {_stage_file_text(stage, values, files, origins, session)}"
        values, reason = {name: port.quote(name) for name in values}, PROBLEM
    values = {f"source_{name}" if name in _OWN else name: sql for name, sql in values.items()}
    values |= dict(zip(_OWN, (FILE, LINE, reason, moment), strict=True))
    is_target = port.state_location(rejects.table) == port.state_location(mapping.table)
    names = [] if is_target else _prepare(stage, rejects.table, {name: _OWN.get(name, "text") for name in values})
    # A search path may lead to the target too, which has then gained the columns for rejects.
    if is_target or port.columns(rejects.table) == port.columns(mapping.table):
        raise DatabaseError(f"rejected rows cannot go into the target, which {rejects.table} is. Name another table.")
    if bad:
        port.run(f"insert into {rejects.table} ({port.listed(names)}) select {', '.join(values.values())} {bad_rows}")
        session.log(f"{plural(bad, 'row')} of {total} set aside in {rejects.table}.")
    return int(bad)


def _stage_file_text(
    stage: Stage, values: Mapping[str, str], files: Files, origins: Mapping[str, str], session: Session
) -> str:
    """Returns a temporary table of the bad rows, with each reason under PROBLEM."""
    port, table = stage.port, f"{stage.table}_bad"
    columns = {**values, FILE: FILE, LINE: LINE, PROBLEM: _REASON}
    schema = pa.schema((name, pa.int64() if name == LINE else pa.string()) for name in columns)
    listed = ", ".join(f"{sql} as _{number}" for number, sql in enumerate(columns.values()))
    reader = port.read(f"select {listed} from {stage.table} where not ({GOOD})")
    batches = (pa.record_batch(list(map(as_text_values, each.columns)), schema.names).cast(schema) for each in reader)
    rows = pa.Table.from_batches(batches, schema)
    files.settle_without(rows)
    binary = {name for source in files.sources for name, kind in source.types.items() if is_binary(kind)}
    origins = {name: old for name, old in origins.items() if old not in binary}
    rows = with_file_text(port, rows, files, origins, session)
    port.create(table, [(field.name, port.type_for(field)) for field in schema], temporary=True)
    port.write(table, schema.names, rows.to_batches())
    stage.helpers.append(table)
    return table


def first_bad_row_error(stage: Stage) -> DatabaseError:
    """For a search that has stopped early, so that the number of bad rows is not known."""
    return DatabaseError("\n".join([*first_bad_rows(stage), _MEND]))


def first_bad_rows(stage: Stage) -> list[str]:
    query = f"select {FILE}, {LINE}, {_REASON} from {stage.table} where not ({GOOD}) order by 1, 2 limit {_SHOWN}"
    return [f"{origin(file, line)}: {reason}" for file, line, reason in stage.port.run(query)]


def _over_limit(rejects: Rejects) -> str:
    limit = f"{rejects.limit}%" if rejects.is_percent else rejects.limit
    return f"That is more than the max of {limit}. Nothing was loaded. To allow more, set 'max' under rejects."


def _prepare(stage: Stage, table: str, types: Mapping[str, str]) -> list[str]:
    """Give the table those columns, and return its spelling of them."""
    port = stage.port
    if not {*types} <= {*(found := by_name(port.columns(table) or (), port.stored_names))}:
        port.lock(table)
        if not (found := by_name(port.columns(table) or (), port.stored_names)):
            port.create(table, types.items())
        for name in types if found else ():
            if name not in found:
                port.add_column(table, name, types[name])
    return [found[name].name if name in found else name for name in types]


def all_good(batches: Iterable[pa.RecordBatch], target: Mapping[str, Column]) -> Iterator[pa.RecordBatch]:
    """For rows that are not staged. `target` has the column that each of theirs goes into, if it has rules."""
    blank, has_ids = None, False  # a table has one column that numbers nulls
    for batch in batches:
        if batch[PROBLEM].null_count < len(batch):
            at = pc.index(batch[PROBLEM].is_valid(), True).as_py()
            raise _bad_row(batch, at, batch[PROBLEM][at].as_py())
        for name, column in target.items():
            if column.required and batch[name].null_count:
                raise _bad_row(batch, pc.index(batch[name].is_null(), True).as_py(), f"{name} is null")
            if column.numbers_nulls:
                if batch[name].null_count and not blank:
                    blank = _bad_row(batch, pc.index(batch[name].is_null(), True).as_py(), f"{name} is null")
                has_ids |= batch[name].null_count < len(batch)
                if blank and has_ids:
                    raise blank
            if column.length and (long := pc.greater(pc.utf8_length(batch[name]), column.length)).true_count:
                at = pc.index(long, True).as_py()
                raise _bad_row(batch, at, f"{name}: '{batch[name][at].as_py()[:200]}' does not fit {column.type}")
        yield batch


def _bad_row(batch: pa.RecordBatch, at: int, reason: str) -> DatabaseError:
    return bad_row_error(batch[FILE][at].as_py(), batch[LINE][at].as_py(), reason)


def bad_row_error(file: str | None, line: int, reason: str) -> DatabaseError:
    return BadRowsError(f"{origin(file, line)}: {reason}\n", _MEND)
