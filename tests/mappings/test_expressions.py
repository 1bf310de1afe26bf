"""Expressions and checks give the same result on each database."""

import json
import re

import pytest
from support.nights import night


@pytest.mark.parametrize(
    "keys", ["checks: {z: length(zip) = 5 and id > 0}", "checks: {z: upper(zip) <> 'X'}", "columns: {n: length(zip)}"]
)
def test_a_text_function_makes_digits_text(warehouse, keys):
    night(warehouse, keys, "id,zip\n1,12345\n")
    night(warehouse, keys, "id,zip\n2,01234\n")
    assert warehouse.column("select zip from t order by id") == ["12345", "01234"]
    assert warehouse.column("select id from t order by id") == [1, 2]


def test_a_column_that_is_also_used_as_a_number_stays_one(on):
    bench = on("sqlite")
    night(bench, "checks: {short: length(n) < 5, large: n > 9}", "n\n10\n")
    assert bench.column("select n from t") == [10]


def test_a_division_by_zero_fails(warehouse):
    keys = "mode: replace, types: {a: double, b: double}, columns: {q: 'SQL'}"
    error = night(warehouse, keys.replace("SQL", "1 + a / b"), "id,a,b\n1,3,2\n2,3,0\n", "error")
    assert "division by" in error.lower()
    for sql in ("a / nullif(b, 0)", "case when b <> 0 then a/b end", "nullif(id, 2) * a / -b / -1e-0"):
        night(warehouse, keys.replace("SQL", sql))
        assert warehouse.column("select q from t order by id") == [1.5, None]


def test_duckdb_divides_within_its_own_syntax(on):
    bench = on("duckdb")
    for sql in ("{'k': a / b}.k", "list_transform([a], lambda x: x / b)[1]", "a::int / b::int", "a // b / (b - 1)"):
        night(bench, f'mode: replace, columns: {{q: "{sql}"}}', "a,b\n4,2\n")
        assert bench.column("select q from t") == [2]
    assert "in.csv:2: division by zero" in night(bench, "mode: replace, columns: {q: a / b}", "a,b\n4,0\n", "error")


@pytest.mark.parametrize(
    ("type_", "expression", "value"),
    [
        ("decimal(10,2)", "p * q", 3.3),
        ("decimal(10,2)", "p + 1000000 - 1000001", 0.1),
        ("decimal(10,2)", "p * q - 3.3", 0),
        ("integer", "p * 100", 110),
        ("decimal(10,2)", "p / q", None),
        ("decimal(10,2)", "p * 1.000001", None),
        ("integer", "p * q", None),
    ],
)
def test_sqlite_drops_only_the_floating_point_error_of_a_result(on, type_, expression, value):
    bench = on("sqlite")
    bench.query(f"create table t (p decimal(10,2), q int, n {type_})")
    night(bench, f"columns: {{n: {expression}}}", "p,q\n1.10,3\n", "error" if value is None else "done")
    assert bench.column("select n from t") == ([] if value is None else [value])


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_a_window_function_may_not_see_the_rows_of_a_load(on, engine):
    bench = on(engine)
    for window in ("row_number() over (order by id)", "(select 1) + (sum(id) over ())"):
        assert "n has a window function" in night(bench, f"columns: {{n: '{window}'}}", "id\n5\n6\n", "error")
    night(bench, "columns: {n: 'id + (select count(*) over () from (select 1 as x) as s)'}")
    assert bench.column("select n from t order by 1") == [6, 7]


DECIMALS = "types: {p: 'decimal(12,2)', a: 'decimal(12,2)'}"


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("cast(p*100 as integer)", 1999),
        ("p * 100", 1999),
        ("a+0.1>=0.8", 1),
        ("cast(-p*-1e2-a*10+q*-a*10 as int)", 1971),
        ("p - a - -a = p", 1),
        ("case when q > 1 then coalesce(p, 0) else 0 end * (select 100)", 1999),
        ("p * '{\"n\": 100}' ->> 'n'", 1999),
        ("p * 100 / 2", 999.5),
        ("a / 0.7 / q * q", 1),
        ("'n' || (q * 2 + (a - a > 0))", "n6"),
        ("p * null", None),
    ],
)
def test_sqlite_computes_decimals_exactly(on, expression, value):
    bench = on("sqlite")
    keys = (
        f"{DECIMALS}, allow_repeats: true, columns: {{n: {json.dumps(expression)}}}, checks: {{adds_up: a * q = 2.10}}"
    )
    night(bench, keys, "p,a,q\n19.99,0.70,3\n")
    night(bench, keys, "p,a,q\n19.990,0.7,3\n")
    assert bench.column("select n from t") == [value, value]


def test_a_column_that_sqlite_has_filled_in_floating_point_keeps_its_values(on):
    bench = on("sqlite")
    bench.query("create table t (p decimal(12,2), a decimal(12,2), k, cents)")
    bench.query("insert into t values (1.1, 1, 1.1 * 3, 110)")
    keys = f"{DECIMALS}, mode: merge, key: [k], columns: {{k: p * 3, cents: cast(p * 100 as int)}}"
    night(bench, keys, "p,a\n1.10,2\n")
    assert bench.column("select a from t") == [2]
    error = night(bench, keys, "p,a\n19.99,3\n", "error")
    bench.project.restart(int(re.search(r"restart (\d+) --accept exact_decimals", error)[1]), accept=["exact_decimals"])
    night(bench, keys, "p,a\n1.10,4\n19.99,5\n")
    assert bench.query("select a, cents from t order by a") == [(4, 110), (5, 1999)]
