"""On DuckDB, the machine's time zone decides no value. DuckDB reads it once, so each case needs a process."""

import os
import subprocess
import sys
from datetime import date

import pytest


def run_in_tokyo(bench, mapping):
    bench.write("scenarios/m.yaml", f"mapping: {{{mapping}}}")
    command = [sys.executable, "-m", "loadplan", "run", "m", "--fresh"]
    done = subprocess.run(command, cwd=bench.folder, env=os.environ | {"TZ": "Asia/Tokyo"}, capture_output=True)
    return done.returncode, " ".join((done.stdout + done.stderr).decode().split())


@pytest.fixture
def duck(on):
    bench = on("duckdb")
    bench.write("in.csv", "ts\n2024-01-31T23:00:00Z\n")
    return bench


def test_a_value_that_depends_on_the_zone_needs_a_stated_one(duck):
    mapping = "from: {file: in.csv}, into: t, columns: {day: cast(ts as date)}"
    code, output = run_in_tokyo(duck, mapping)
    assert code == 1
    assert "on_connect: \"set timezone = 'Asia/Tokyo'\"" in output
    duck.write("loadplan.yaml", f"connections: {{db: {{url: '{duck.url}', on_connect: \"set timezone = 'UTC'\"}}}}")
    assert run_in_tokyo(duck, mapping)[0] == 0
    assert duck.column("select day from t") == [date(2024, 1, 31)]


def test_other_expressions_need_none(duck):
    columns = "{day: \"(ts at time zone 'UTC')::date\", id: uuid(), seen: now()::timestamp}"
    assert run_in_tokyo(duck, f"from: {{file: in.csv}}, into: t, columns: {columns}")[0] == 0
    assert duck.column("select day from t") == [date(2024, 1, 31)]


def test_an_export_needs_one_too(duck):
    source = "{sql: \"select timestamptz '2024-01-31 23:00:00+00' as ts\"}"
    assert "set timezone" in run_in_tokyo(duck, f"from: {source}, into: {{file: o.csv}}, columns: {{d: ts::date}}")[1]
    assert not (duck.folder / "o.csv").exists()


def test_an_export_of_random_values_needs_none(duck):
    source = "{sql: \"select uuid()::text as id, 'a' as v\"}"
    columns = "{id: length(id), u: upper(id)}"
    assert run_in_tokyo(duck, f"from: {source}, into: {{file: o.csv}}, columns: {columns}")[0] == 0
    assert (duck.folder / "o.csv").read_text().splitlines()[1].split(",").count("36") == 1
