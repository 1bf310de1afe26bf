"""Steps that follow a failed, switched-off or omitted step on which their rows depend."""

from contextlib import suppress

import pytest

from loadplan import RefusedError

FIRST, SECOND = {"load_date": "2026-03-01"}, {"load_date": "2026-03-02"}
FILL = "insert into stg select * from src where day = ${load_date}"
CLEAR, APPEND = "delete from tgt where day = ${load_date}", "insert into tgt select * from stg"
STAGES = {
    "reload": "{name: stage, on_error: ignore, sql: 'delete from stg; FILL'}",
    "fill": "{name: empty, sql: delete from stg}, {name: stage, on_error: ignore, sql: 'FILL'}",
    "tolerated": "{max_errors: 1, parallel: [{name: stage, sql: 'delete from stg; FILL'}, {name: b, sql: select 1}]}",
    "two tables": "{name: stage, on_error: ignore, sql: 'delete from raw; insert into raw select * from src'},"
    " {name: clean, sql: 'delete from stg; insert into stg select * from raw'}",
}
CLAIM = "update src set b = ${instance_id} where b is null"
TAKE = "insert into tgt select * from src where b = ${instance_id}"


@pytest.fixture
def bench(on):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (id int, day date, b int)" for name in ("src", "raw", "stg", "tgt")))
    bench.query("insert into src values (1, '2026-03-01', null), (2, '2026-03-01', null)")
    return bench


def ids(bench):
    return bench.column("select id from tgt order by id")


def run_without_source(bench, stage, load):
    plan = f'steps: [{STAGES[stage].replace("FILL", FILL)}, {{name: load, sql: "{load}"}}]'
    assert bench.run(plan, variables=FIRST).status == "done"
    before = bench.query("select * from tgt")
    bench.query("alter table src rename to away")
    report = bench.project.run("p", variables=SECOND)
    assert bench.query("select * from tgt") == before != []
    return report


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(
    "load",
    [
        f"{CLEAR}; {APPEND}",
        f"delete from tgt; {APPEND}",
        f"delete from tgt where id not in (select id from stg); {APPEND} where id not in (select id from tgt)",
        "insert or replace into tgt select id, ${load_date}, b from stg",
        "insert or replace into tgt select 1, null, count(*) from stg",
    ],
)
def test_a_step_does_not_work_from_a_stage_that_failed(bench, stage, load):
    bench.query("create unique index one on tgt (id)")
    report = run_without_source(bench, stage, load)
    assert (report.status, report.step("load").status) == ("error", "error")
    assert "not run: stage has not" in report.step("load").error


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(
    "load",
    [
        f"{APPEND} where true on conflict (id) do update set b = excluded.b",
        f"{APPEND} where id not in (select id from tgt)",
    ],
)
def test_a_keyed_load_goes_on_after_a_stage_that_failed(bench, stage, load):
    bench.query("create unique index one on tgt (id)")
    assert run_without_source(bench, stage, load).step("load").status == "done"


def test_a_date_is_not_replaced_from_a_stage_whose_load_is_switched_off(bench):
    bench.run(
        f"steps: [{STAGES['fill'].replace('FILL', FILL)}, {{name: load, sql: '{CLEAR}; {APPEND}'}}]", variables=FIRST
    )
    bench.project.disable("p", "stage")
    with pytest.raises(RefusedError, match="from an empty table"):
        bench.project.run("p", variables=FIRST)
    assert ids(bench) == [1, 2]


@pytest.mark.parametrize("clear", [CLEAR, "delete from tgt"])
def test_a_delete_that_is_switched_off_does_not_make_a_date_repeatable(bench, clear):
    steps = {"stage": f"delete from stg; {FILL}", "clear": clear, "load": APPEND}
    bench.run(
        "steps:\n" + "".join(f"- {{name: {name}, sql: '{sql}'}}\n" for name, sql in steps.items()), variables=FIRST
    )
    assert bench.project.run("p", variables=FIRST).status == "done"
    bench.project.disable("p", "clear")
    with suppress(RefusedError):  # a plan that emptied its target has left no mark for the date
        assert bench.project.run("p", variables=FIRST).step("load").return_code == "DOUBLED_ROWS"
    assert ids(bench) == [1, 2]


@pytest.fixture(params=["instance_id", "load_timestamp"])
def claims(bench, request):
    bench.write("scenarios/claim.sql", CLAIM.replace("instance_id", request.param))
    bench.write("scenarios/load.sql", TAKE.replace("instance_id", request.param))
    bench.plan("steps: [{graph: [{run: claim}, {run: load, needs: [claim], on_error: ignore}]}]")
    return bench


def test_rows_are_not_claimed_without_their_loader(claims):
    with pytest.raises(RefusedError, match=r"load .* would miss the"):
        claims.project.run("p", exclude=["load"])
    claims.project.disable("p", "load")
    with pytest.raises(RefusedError, match=r"load .* would miss the"):
        claims.project.run("p")
    claims.project.enable("p", "load")
    assert claims.project.run("p").status == "done"
    assert ids(claims) == [1, 2]


def test_only_their_own_instance_loads_claimed_rows(claims):
    claims.query("alter table tgt rename to away")
    assert claims.project.run("p").status == "error"
    claims.query("alter table away rename to tgt")
    claims.project.run("load")
    with pytest.raises(RefusedError, match="has not loaded its rows"):
        claims.project.mark_done(1, "load")
    with pytest.raises(RefusedError) as refusal:
        claims.project.restart(1)
    assert "as its own" not in str(refusal.value)
    claims.project.restart(1, force=True)
    assert ids(claims) == [1, 2]


def test_a_failed_resumption_names_the_date_that_was_not_started(bench):
    bench.query("alter table tgt rename to away")
    steps = f"[{{name: stage, sql: 'delete from stg; {FILL}'}}, {{name: load, sql: '{APPEND}'}}]"
    bench.run(f"unfinished: resume\nsteps: {steps}", variables=FIRST)
    events = []
    assert bench.project.run("p", variables=SECOND, on_event=events.append).instance == 1
    assert "The load for 2026-03-02 was not started" in str(events[-1])
    assert "loadplan run p --var load_date=2026-03-02" in str(events[-1])
