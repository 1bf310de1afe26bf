"""A run for an older load date does not set a watermark table back."""

import pytest
from support.increments import choose, refusal

LOAD = "insert into facts select day from source where day > (select day from marks) and day <= ${load_date}"
MOVE = "update marks set day = ${load_date}"
DAYS = ["2025-01-01", "2025-01-02", "2025-01-03"]


def loaded_to_second_day(bench, load=LOAD, move=MOVE):
    bench.query(*(f"create table {name} (day date)" for name in ("source", "facts")))
    bench.query("create table marks (day date, last_run date)", "insert into marks values ('2024-01-01', null)")
    bench.query(*(f"insert into source values ('{day}')" for day in DAYS))
    bench.write("scenarios/load.sql", load)
    bench.write("scenarios/move.sql", move)
    bench.plan("steps: [{run: load}, {run: move}]")
    run(bench, 1)
    return bench


def run(bench, at):
    assert bench.run(variables={"load_date": DAYS[at]}).status == "done"


def is_exact_after_third_day(bench):
    run(bench, 2)
    return [str(day) for day in bench.column("select day from facts order by day")] == DAYS


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
def test_an_older_date_is_refused(on, kind):
    bench = loaded_to_second_day(on(kind))
    assert "back from 2025-01-02 to 2025-01-01" in refusal(bench, variables={"load_date": DAYS[0]})
    run(bench, 1)
    assert is_exact_after_third_day(bench)


@pytest.mark.parametrize("is_reset", [False, True])
def test_it_runs_after_a_repair(on, is_reset):
    bench = loaded_to_second_day(on("sqlite"))
    message = refusal(bench, variables={"load_date": DAYS[0]})
    if is_reset:
        bench.query("delete from facts", "update marks set day = '2024-01-01'")
        run(bench, 0)
    else:
        bench.query("delete from facts where day > '2025-01-01'")
        choose(bench, message, "beyond the older value from facts")
    assert is_exact_after_third_day(bench)


@pytest.mark.parametrize(
    ("load", "move"),
    [
        (LOAD, MOVE + " where day < ${load_date}"),
        (LOAD, "update marks set day = max(day, ${load_date})"),
        (LOAD, "update marks set day = (select max(day) from facts), last_run = ${load_date}"),
        (LOAD + " and day not in (select day from facts)", MOVE),
    ],
)
def test_an_older_date_runs_if_no_row_is_doubled(on, load, move):
    bench = loaded_to_second_day(on("sqlite"), load, move)
    run(bench, 0)
    assert is_exact_after_third_day(bench)
