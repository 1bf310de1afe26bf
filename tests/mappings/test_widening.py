"""The advice for a column whose guessed type is too narrow keeps the values."""

import re

import pytest


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgresql", "mariadb"])
@pytest.mark.parametrize("rejects", ["", "rejects: {table: bad}"])
def test_a_code_among_numbers_makes_the_column_text(on, dialect, rejects):
    bench = on(dialect)
    bench.write("scenarios/m.yaml", f"mapping: {{from: {{file: in.csv}}, into: t, mode: merge, key: id, {rejects}}}")
    bench.write("in.csv", "id,zip\n1,12345\n2,90210\n")
    assert bench.project.run("m").status == "done"
    bench.write("in.csv", "id,zip\n3,01234\n4,10115\n5,20095\n")
    error = bench.project.run("m").error
    bench.query(*re.search(r"and restart: (alter .*)", error)[1].split("; "))
    assert bench.project.restart(2).status == "done"
    assert bench.column("select zip from t order by id") == ["12345", "90210", "01234", "10115", "20095"]
