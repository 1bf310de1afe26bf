"""A refreshed value must mean to the database exactly what its query returned."""

import pytest

LOAD = """
steps:
  - name: load
    refresh: [mark]
    sql: {before} insert into target select * from source where at > ${{mark}}
"""


def load(bench, column, old, new, type_name, before=""):
    bench.query(
        f"create table source (at {column})".replace("at ", '"at" '),
        f"insert into source values ({old})",
        "create table target as select * from source",
        f"insert into source values ({new})",
    )
    bench.configure(f"variables: {{mark: {{type: {type_name}, refresh: 'select max(\"at\") from target'}}}}")
    return bench.run(LOAD.format(before=before).replace(" at ", ' "at" '))


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
@pytest.mark.parametrize("type_name", ["timestamp", "text"])
def test_a_moment_keeps_its_zone(on, dialect, type_name):
    bench = on(dialect)
    moments = "'2026-10-25 00:30+00'", "'2026-10-25 01:00+00'"
    assert load(bench, "timestamptz", *moments, type_name, "set timezone = 'Asia/Tokyo';").status == "done"
    assert bench.column("select count(*) from target") == [2]


@pytest.mark.parametrize(
    ("dialect", "column", "old", "type_name", "mend"),
    [
        ("sqlite", "text", "'2020-01-01T10:00:00'", "timestamp", "Use the type text"),
        ("duckdb", "timestamp_ns", "'2020-01-01 10:00:00.123456789'", "timestamp", "Cast it"),
        ("postgresql", "real", "0.1", "number", "Cast it"),
    ],
)
def test_a_value_that_would_come_back_changed_is_refused(on, dialect, column, old, type_name, mend):
    bench = on(dialect)
    assert mend in load(bench, column, old, old, type_name).error
    assert bench.column("select count(*) from target") == [1]


def test_a_decimal_does_not_divide_as_an_integer(warehouse):
    warehouse.configure("variables: {rate: {type: number, default: 1.0}}")
    warehouse.script("create table t as select ${rate} / 2 as half")
    assert warehouse.column("select half from t") == [0.5]
