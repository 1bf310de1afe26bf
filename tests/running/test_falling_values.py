"""A kept value from which loaders take their rows upwards does not go back."""

import pytest
from support.increments import PLAN, edit, is_exact, night, prepared

from loadplan import RefusedError

NEWEST = "select max(n) from source"
LOAD = "insert into target select n from source where n > ${loaded_to} and n <= ${newest}"
BY_DATE = """
variables: {loaded_to: {type: %s, default: "2020-01-01", keep: latest}}
steps:
  - name: load
    sql: insert into target select n from source where n > ${loaded_to} and n <= ${load_date}
  - {name: advance, set: {loaded_to: "${load_date}"}, serial: []}
"""


@pytest.fixture
def dw(on):
    bench = prepared(on("sqlite"))
    night(bench)
    return bench


def kept(bench):
    return bench.project.sql("select value from v_variables where is_latest")[0]["value"]


@pytest.mark.parametrize(("type_name", "is_backfill"), [("date", True), ("date", False), ("text", False)])
def test_an_earlier_date_does_not_move_it_back(on, type_name, is_backfill):
    bench = on("sqlite")
    bench.query("create table source (n text)", "create table target (n text)")
    bench.query(*(f"insert into source values ('2025-03-0{day}')" for day in range(1, 6)))
    bench.run(BY_DATE % type_name, variables={"load_date": "2025-03-04"})
    if is_backfill:
        with pytest.raises(RefusedError, match="as well as the date"):
            bench.project.backfill("p", "2025-03-01", "2025-03-02")
    else:
        bench.run(variables={"load_date": "2025-03-02"})
    assert bench.run(variables={"load_date": "2025-03-05"}).status == "done"
    assert is_exact(bench)


def test_an_earlier_upper_limit_does_not_move_it_back(dw):
    dw.run(variables={"newest": 1})
    assert "loaded_to stays at 2" in dw.cli("status", "2").stdout
    night(dw)
    assert is_exact(dw)


def test_old_ranges_can_be_loaded_again(dw):
    night(dw)
    for n in (1, 2):
        dw.query(f"delete from target where n = {n}")
        dw.run(variables={"loaded_to": n - 1, "newest": n}, fresh=True)
    night(dw)
    assert is_exact(dw)


@pytest.mark.parametrize(
    ("newest", "load"),
    [
        ("select coalesce(max(n), 0) from source", LOAD),
        (NEWEST, LOAD.replace("n > ${loaded_to}", "(${loaded_to} is null or ${loaded_to} < n)")),
        ("select coalesce(max(n), 0) from source", f"delete from target where n < 0; {LOAD}"),
    ],
)
def test_an_empty_table_does_not_move_it_back(dw, newest, load):
    plan = PLAN.replace(NEWEST, f'"{newest}"').replace(LOAD, load).replace("number,", "number, nullable: true,")
    dw.query("delete from source")
    assert dw.run(plan).status == "done"
    dw.query("insert into source values (1), (2)")
    night(dw)
    assert is_exact(dw)


@pytest.mark.parametrize("load", ["{run: s}", "{run: stage}, {run: append}, {run: advance}"])
def test_a_night_without_staged_rows_does_not_move_it_back(on, load):
    bench = prepared(on("sqlite"))
    bench.query("create table stage (n int)")
    stage = "delete from stage; insert into stage select n from source where n > ${loaded_to}"
    append, advance = "insert into target select n from stage", "{name: advance, refresh: [loaded_to]}"
    bench.write("scenarios/stage.sql", stage)
    bench.write("scenarios/append.sql", append)
    bench.write("scenarios/advance.yaml", f"package: [{advance}]")
    bench.write("scenarios/s.yaml", f"package: [{{run: stage}}, {{run: append}}, {advance}]")
    variable = '{type: number, default: 0, keep: latest, refresh: "select coalesce(max(n), 0) from stage"}'
    bench.plan(f"variables: {{loaded_to: {variable}}}\nsteps: [{load}]")
    night(bench)
    bench.run()
    night(bench)
    assert is_exact(bench)


def test_a_shell_loader_does_not_move_it_back(on):
    bench = prepared(on("sqlite"), PLAN.replace(f'sql: "{LOAD}"', 'shell: "echo $loaded_to"'))
    night(bench)
    bench.run(variables={"newest": 1})
    assert kept(bench) == "2"


def test_a_forced_restart_does_not_move_it_back(dw):
    broken = dw.write("broken", "")
    dw.run()
    broken.unlink()
    night(dw, fresh=True)
    dw.project.restart(2, force=True)
    night(dw)
    assert is_exact(dw)


def test_it_goes_back_with_the_rows_that_the_run_has_deleted(dw):
    edit(dw, "plans/p.yaml", LOAD, f"delete from target where n > ${{loaded_to}}; {LOAD}")
    dw.run(variables={"loaded_to": 0, "newest": 1})
    night(dw)
    assert is_exact(dw)


def test_it_goes_back_with_a_full_load(dw):
    full = "{name: full, sql: 'delete from target; insert into target select n from source where n <= ${newest}'}"
    load = f'{{name: load, sql: "{LOAD}"}}'
    edit(dw, "plans/p.yaml", load, f"{{case: mode, when: [{{equals: full, steps: [{full}]}}], else: [{load}]}}")
    edit(dw, "plans/p.yaml", 'shell: "test ! -e broken"', "sql: insert into log select count(*) from target")
    dw.query("create table log (n int)")
    edit(dw, "plans/p.yaml", "variables:", "variables:\n  mode: {default: delta}")
    dw.run(variables={"mode": "full", "newest": 1})
    night(dw)
    assert is_exact(dw)


def test_it_goes_back_on_purpose(dw):
    dw.query("delete from target where n > 1")
    dw.project.set_variable("loaded_to", 1)
    assert kept(dw) == "1"
    dw.run(PLAN.replace('"${newest}"}', "0}"))
    assert kept(dw) == "0"


@pytest.mark.parametrize(
    ("query", "step"),
    [
        (NEWEST, "sql: 'insert into target select n * ${last} from source'"),
        (NEWEST, "sql: 'insert into target select n from source where n <= ${last}'"),
        ("select avg(n) from source", "sql: 'insert into target select n from source where n > ${last}'"),
        ("select count(*) from source", "shell: echo $last"),
    ],
)
def test_a_value_that_is_no_watermark_may_fall(on, query, step):
    variable = f"last: {{type: number, default: 0, keep: latest, refresh: '{query}'}}"
    steps = f"[{{name: use, {step}}}, {{name: store, refresh: [last], serial: []}}]"
    bench = prepared(on("sqlite"), f"variables: {{{variable}}}\nsteps: {steps}")
    night(bench)
    bench.query("delete from source where n = 2")
    bench.run()
    assert float(kept(bench)) == 1
