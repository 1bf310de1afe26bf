"""A query on a SQLite target's own connection, where quick tests let most values pass."""

import random
from calendar import monthrange
from contextlib import closing
from decimal import Decimal

import pytest

DAYS = {
    f"{year}-{month:02}-{day:02}": 1 <= month <= 12 and 1 <= day <= monthrange(year, month)[1]
    for year in (1900, 2023, 2024)
    for month in range(14)
    for day in (0, 1, 28, 29, 30, 31, 32)
}
CLOCKS = {"00:00:00": True, "23:59:59.5": True, "10:60:00": False, "10:00:00.1234567": False}


def step(bench, rest=""):
    bench.write("scenarios/m.yaml", f"mapping: {{from: {{sql: select * from s}}, into: t{rest}}}")
    return bench.project.run("m", fresh=True).step("m")


def moments(zone, other):
    found = {f"{day} {clock}{zone}": is_day and fits for day, is_day in DAYS.items() for clock, fits in CLOCKS.items()}
    return found | {f"2024-01-01 10:00:00{other}": False}


def amounts(precision, scale):
    """Numbers of up to 15 digits, with a place or a digit more than the type has, or not."""
    generator, found = random.Random(precision), {}
    for digits in range(1, 16):
        for places in range(max(scale - 1, 0), scale + 3):
            for whole in (10**digits - 1, 10 ** (digits - 1), -generator.randrange(10**digits)):
                number = Decimal(whole).scaleb(-places)
                if abs(number) < 10**15:
                    found[float(number)] = number == round(number, scale) and abs(number) < 10 ** (precision - scale)
    return found | {"1.5x": False, b"1": False, float("inf"): False}


@pytest.mark.parametrize(
    ("type_", "values"),
    [
        ("date", DAYS | {"now": False, 2460000: False, b"2024-01-01": False}),
        ("timestamp", moments("", "+00:00")),
        ("timestamptz", moments("+00:00", "")),
        ("decimal(4,2)", amounts(4, 2)),
        ("decimal(12,0)", amounts(12, 0)),
        ("decimal(18,4)", amounts(18, 4)),
    ],
)
def test_only_values_of_the_declared_type_are_loaded(on, type_, values):
    bench = on("sqlite")
    bench.query(f"create table s (n integer, v {type_})", f"create table t (n integer, v {type_})")
    with closing(bench.connect()) as connection:
        connection.execute("begin")
        connection.executemany("insert into s values (?, ?)", enumerate([*values, None], 1))
        connection.commit()
    bad = [number for number, fits in enumerate(values.values(), 1) if not fits]

    assert f"row {bad[0]} of the query: v: " in step(bench).error
    assert step(bench, ", rejects: {table: r, max: 100%}").errors == len(bad)
    assert bench.column("select reject_line from r order by 1") == bad

    bench.query("delete from s where n in (select reject_line from r)")
    good = bench.query("select * from s")
    assert bench.query("select * from t") == good
    merged = step(bench, ", mode: merge, key: n")
    assert (merged.inserts, merged.updates) == (0, 0)
    assert step(bench).inserts == len(good)
    assert bench.query("select * from t") == good * 2
