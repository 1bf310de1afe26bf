from pathlib import Path

import pyarrow as pa
from pyarrow import csv, parquet

from loadplan.model.files import FileOptions


def write_file(reader: pa.RecordBatchReader, path: Path, options: FileOptions) -> int:
    table = reader.read_all()
    (parquet.write_table if path.suffix == ".parquet" else csv.write_csv)(table, path)
    return len(table)
