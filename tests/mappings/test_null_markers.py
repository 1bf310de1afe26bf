"""A number or a date under `nulls` is null in any spelling and any format."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from openpyxl import Workbook
from pyarrow import parquet
from support.nights import night


@pytest.mark.parametrize(
    ("kind", "marker", "cell", "kept"),
    [
        ("bigint", "-999", "-999.0", "999"),
        ("bigint", "-999", '"-999"', "999"),
        ("bigint", "n/a", '"n/a"', "5"),
        ("decimal(9,2)", "-999.9", "-999,90", "-999,91"),
        ("decimal(9,2)", "'0000'", "0000", "0"),
        ("decimal(9,2)", "1E+20", '"1E+20"', "1"),
        ("double", "-999", "-9.99e2", "-99.9"),
        ("date", "1900-01-01", "1900-01-01 00:00:00", "1900-01-02"),
        ("date", "31/12/9999", "9999-12-31", "01/31/2024"),
        ("timestamp", "1900-01-01", "01.01.1900 00:00", "1900-01-01 00:00:01"),
        ("timestamptz", "1900-01-01", "1900-01-01 00:00:00Z", "2024-01-01 00:00:00Z"),
        ("boolean", "0", "0", "false"),
        ("text", "-999", "-999", '"-999"'),
    ],
)
def test_a_marker_is_compared_by_value(on, kind, marker, cell, kept):
    bench = on("duckdb")
    bench.query(f"create table t (id int, v {kind})")
    night(bench, f"from: {{file: in.csv, nulls: {{v: [{marker}]}}}}", f"id;v\n1;{cell}\n2;{kept}\n")
    assert bench.query("select id, v is null from t order by id") == [(1, True), (2, False)]


def test_a_quoted_marker_does_not_make_a_new_column_text(on):
    bench = on("duckdb")
    night(bench, "from: {file: in.csv, nulls: [none]}", '"id","v"\n"1","5"\n"2","none"\n')
    assert bench.column("select v from t order by id") == [5, None]


@pytest.mark.parametrize("file", ["in.parquet", "in.xlsx"])
def test_typed_cells_are_compared_too(on, file):
    bench, book = on("duckdb"), Workbook()
    columns = {
        "n": [5, -999],
        "x": [0.5, -999.0],
        "d": [Decimal("1.50"), Decimal("-999.00")],
        "day": [date(2024, 1, 1), date(1900, 1, 1)],
        "ts": [datetime(2024, 1, 1, 1), datetime(1900, 1, 1)],
        "word": ["a", "NA"],
        "id": [1, 2],
    }
    parquet.write_table(pa.table(columns), bench.folder / "in.parquet")
    for row in (list(columns), *zip(*columns.values(), strict=True)):
        book.active.append(row)
    book.save(bench.folder / "in.xlsx")
    night(bench, f"from: {{file: {file}, nulls: [-999, 1900-01-01, NA]}}")
    assert [row.count(None) for row in bench.query("select * from t order by id")] == [0, 6]
