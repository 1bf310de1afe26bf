"""A column named like a function without parentheses is never taken for that function."""

import pytest
from support.nights import night


@pytest.mark.parametrize(
    ("dialect", "name", "quoted"),
    [
        ("postgresql", "user", '"user"'),
        ("sqlite", "current_date", '"current_date"'),
        ("duckdb", "user", "user"),
        ("duckdb", "current_date", "current_date"),
    ],
)
@pytest.mark.parametrize("line", ["columns: {v: 'upper(NAME)'}", "checks: {named: 'length(NAME) = 3'}"])
def test_it_is_read_as_the_column_or_refused(on, dialect, name, quoted, line):
    bench = on(dialect)
    bench.write("in.csv", f"{name},v\nada,ADA\n")

    def load(spelling):
        keys = ["from: {file: in.csv}", "into: t", line.replace("NAME", spelling)]
        bench.write("scenarios/m.yaml", "\n  ".join(["mapping:", *keys]))
        return bench.project.run("m", fresh=True).step("m")

    if quoted != name:
        assert f"For the column, write {quoted} with the quotes" in load(name).error
    assert load(quoted).inserts == 1
    assert bench.column("select v from t") == ["ADA"]


def test_an_export_refuses_it_too(on):
    bench = on("sqlite")
    keys = ['from: {sql: select 1 as "current_date"}', "into: {file: out.csv}", "columns: {v: current_date + 1}"]
    bench.write("scenarios/m.yaml", "\n  ".join(["mapping:", *keys]))
    assert "'current_date' is a column" in bench.project.run("m").step("m").error


def test_a_quoted_column_may_be_spelled_as_in_the_source(warehouse):
    keys = "columns: {v: 'upper(\"First Name\")'}, checks: {named: 'length(\"First Name\") = 3'}"
    if warehouse.url.startswith(("mariadb", "mysql")):
        assert "For the column, write `first_name`" in night(warehouse, keys, "First Name\nada\n", "error")
        keys = keys.replace('"', "`")
    night(warehouse, keys, "First Name\nada\n")
    assert warehouse.query("select first_name, v from t") == [("ada", "ADA")]


def test_sqlite_does_not_take_a_quoted_column_in_a_subquery_for_text(on):
    bench, keys = on("sqlite"), "columns: {v: '(select upper(\"First Name\"))'}"
    assert "no such column" in night(bench, keys, "First Name\nada\n", "error")
    night(bench, keys.replace("First Name", "first_name"))
    assert bench.column("select v from t") == ["ADA"]
