from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
from pyarrow import csv, parquet

from loadplan.model.files import FileOptions
from loadplan.scenarios.files.columns import FILE, LINE, PROBLEM, FileError, normalised


def read_files(
    pattern: str, folder: Path, options: FileOptions, types: Mapping[str, pa.DataType] = {}
) -> pa.RecordBatchReader:
    tables = []
    for path in sorted(folder.glob(pattern)):
        convert = csv.ConvertOptions(
            column_types=types, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False
        )
        table = parquet.read_table(path) if path.suffix == ".parquet" else csv.read_csv(path, convert_options=convert)
        rows = len(table)
        table = table.rename_columns([normalised(name) for name in table.column_names])
        table = table.append_column(FILE, pa.repeat(str(path.relative_to(folder)), rows))
        table = table.append_column(LINE, pa.arange(2, rows + 2))
        tables.append(table.append_column(PROBLEM, pa.nulls(rows, pa.string())))
    if not tables:
        raise FileError(f"{pattern}: no file matches.")
    return pa.concat_tables(tables, promote_options="permissive").to_reader()
