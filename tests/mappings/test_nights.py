"""However rows are spread over files and nights, and however often a merge is repeated, the table ends the same."""

import json
import random
from datetime import date, timedelta
from decimal import Decimal

import pytest

NAMES = ["id", "price", "day", "code", "late", "rate"]
MAPPING = """
mapping:
  from: {{file: "in/*.{ending}"}}
  into: {table}
  mode: merge
  key: [tag]
  ignore: [rate]
  columns:
    tag: cast(id + 0 as {text})
    shown: cast(price as {text})
    doubled: cast(rate * 2 as {text})
    total: price + coalesce(late, 0)
  checks: {{positive: late is null or late > 0}}
"""


def random_rows(chance):
    """The first row settles every type and spelling but that of `late`. Most others would suggest another."""
    rows = [[0, Decimal("0.5"), date(2024, 1, 31), "007", None, Decimal("0.25")]]
    for number in range(1, 13):
        price, rate = (Decimal(chance.randrange(1000, 9999)).scaleb(-chance.choice([0, 1, 3])) for _ in range(2))
        day = date(2024, chance.randint(1, 12), 1) + timedelta(chance.randrange(12))
        values = [price, day, chance.choice(["1.1", "1.10", "7"]), Decimal(f"{number}.5"), rate]
        rows.append([number, *(None if chance.random() < 0.3 else value for value in values)])
    return rows


def as_csv(rows):
    def cell(value):
        if isinstance(value, Decimal):
            return str(value).replace(".", ",")
        return f"{value:%d/%m/%Y}" if isinstance(value, date) else "" if value is None else str(value)

    return "".join(";".join(map(cell, row)) + "\n" for row in [NAMES, *rows])


def as_json_lines(rows):
    def cell(value):
        return json.dumps(f"{value:%d/%m/%Y}" if isinstance(value, date) else value, default=float)

    # Only the first row names its null, since a key must be seen once before an expression can use it.
    pairs = (
        [f'"{n}": {cell(v)}' for n, v in zip(NAMES, row, strict=True) if v is not None or not row[0]] for row in rows
    )
    return "".join(f"{{{', '.join(each)}}}\n" for each in pairs)


@pytest.mark.parametrize(("ending", "written"), [("csv", as_csv), ("jsonl", as_json_lines)])
@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgresql", "mariadb", "mysql"])
def test_the_table_ends_the_same(on, dialect, ending, written):
    warehouse = on(dialect)
    chance = random.Random(f"{warehouse.dialect} {ending}")
    rows = random_rows(chance)

    def load(table, nights):
        text = "char" if warehouse.dialect in ("mysql", "mariadb") else "text"
        warehouse.write("scenarios/m.yaml", MAPPING.format(ending=ending, table=table, text=text))
        for tonight in nights:
            files = [[], [], []]
            for row in tonight:
                chance.choice(files).append(row)
            for number, file in enumerate(files):
                warehouse.write(f"in/{number}.{ending}", written(file))
            step = warehouse.project.run("m").step("m")
            assert step.status == "done", step.error
        return warehouse.query(f"select id, price, day, code, late, tag, shown, doubled, total from {table} order by 1")

    expected = load("at_once", [rows])
    assert [(str(row[2]), row[3]) for row in expected] == [(str(row[2]), row[3]) for row in rows]
    assert [row[1] and Decimal(str(row[1])) for row in expected] == [row[1] for row in rows]
    others = chance.sample(rows[1:], len(rows) - 1)
    nights = [others[:1], others[1:4], others[4:], chance.sample(rows, 3)]
    assert load("spread", [[], rows[:1], *chance.sample(nights, len(nights))]) == expected
