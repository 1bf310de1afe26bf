"""The bad rows of a stage, with the text that their files had. Only a load with bad rows reads its files again."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from loadplan.databases.bulk.base import Port
from loadplan.scenarios.files import FILE, LINE, Files
from loadplan.scenarios.mappings.sources import watched
from loadplan.scenarios.session import Session


def _places(rows: pa.Table | pa.RecordBatch) -> pa.Array:
    return pc.binary_join_element_wise(rows[FILE], rows[LINE].cast(pa.string()), ":")


def with_file_text(port: Port, rows: pa.Table, files: Files, origins: Mapping[str, str], session: Session) -> pa.Table:
    """`rows` has FILE, LINE and columns of text. `origins` names the file's column for those that are replaced."""
    reader = files.read(dict.fromkeys(origins.values(), pa.string()))
    found = []
    for batch in watched(reader, session):
        first, last = pc.min_max(batch[LINE]).values()
        near = rows[LINE].filter(pc.and_(pc.greater_equal(rows[LINE], first), pc.less_equal(rows[LINE], last)))
        found.append(batch.filter(pc.is_in(batch[LINE], near)))
    texts = pa.Table.from_batches(found, reader.schema)
    texts = texts.take(pc.index_in(_places(rows), _places(texts)))
    for name, old in origins.items():
        text = texts[old].combine_chunks()
        if unstorable := port.unstorable(text):
            text = pc.if_else(unstorable[0], None, text)
        rows = rows.set_column(rows.schema.get_field_index(name), name, pc.coalesce(text, rows[name]))
    return rows
