"""`unfinished: resume` never has two instances append the same input."""

import json

import pytest

from loadplan import RefusedError

STAGE = "delete from stg; insert into stg select id from src"
APPEND = "insert into tgt select id from stg"
JOINED = "insert into tgt select stg.id from stg join dim on dim.id = stg.id"
DIM = "delete from dim; insert into dim values (1), (2)"
DIM_FIRST = "insert into tgt select s.id from dim join %s s on s.id = dim.id"
DATED = STAGE + " where day = ${load_date}"
GATE = "select * from late"
MAPPING = "{mapping: {from: {file: '%s'}, into: tgt, mode: append}}"


def flow(kind, *statements):
    return json.dumps({kind: [{"name": f"t{at}", "sql": text} for at, text in enumerate(statements)]})


def fail_then_run(on, steps, ignored=""):
    """The first night fails at GATE. Returns the bench, and what starts the second night."""
    bench = on("sqlite")
    bench.query(*(f"create table {name} (id int)" for name in ("stg", "tgt", "log", "dim")))
    bench.query("create table src (id int, day text)", "insert into dim values (1), (2)")
    bench.query("insert into src values (1, '2031-01-01')")
    for name, row in (("in", 2), ("2031-01-01", 1), ("2031-01-02", 2)):
        bench.write(f"{name}.csv", f"id\n{row}\n")
    steps = ["insert into log values (1)", *steps]
    for at, text in enumerate(steps):
        bench.write(f"scenarios/s{at}.{'yaml' if text.startswith('{') else 'sql'}", text)
    runs = ", ".join(f"{{run: s{at}}}" for at in range(len(steps)))
    plan = f"unfinished: resume\nsteps: [{{ignore_tables: [{ignored}], serial: [{runs}]}}]"
    assert bench.run(plan, variables={"load_date": "2031-01-01"}).status == "error"
    bench.query("create table late (id int)", "insert into src values (2, '2031-01-02')")
    return bench, lambda: bench.run(variables={"load_date": "2031-01-02"})


@pytest.mark.parametrize(
    ("steps", "rows"),
    [
        ([GATE, "insert into tgt select id from src"], [1, 2]),
        ([GATE, "insert into tgt select id + 0 * length(${load_date}) from src"], [1, 2]),
        ([GATE, STAGE, JOINED], [1, 2]),
        ([GATE, MAPPING % "in.csv"], [2]),
        ([DIM, GATE, DIM_FIRST % "src"], [1, 2]),
        ([GATE, DIM, STAGE, DIM_FIRST % "stg"], [1, 2]),
        ([DIM, GATE, flow("procedure", DIM_FIRST % "src")], [1, 2]),
        ([DIM, GATE, flow("package", STAGE, DIM_FIRST % "stg")], [1, 2]),
        ([GATE, DATED, APPEND + " union all select id + 2 from src"], [1, 3, 4]),
        ([GATE, DATED, APPEND + "; insert into tgt select id + 2 from src"], [1, 3, 4]),
    ],
)
def test_an_undated_source_that_is_yet_to_be_read_is_refused(on, steps, rows):
    bench, second_night = fail_then_run(on, steps)
    with pytest.raises(RefusedError, match=r"(?s)has yet to read .*loadplan restart 1"):
        second_night()
    bench.project.restart(1)
    assert sorted(bench.column("select id from tgt")) == rows


@pytest.mark.parametrize(
    ("steps", "rows"),
    [
        ([GATE, DATED, JOINED], [1, 2]),
        ([GATE, DATED, DIM_FIRST % "stg"], [1, 2]),
        ([DATED, GATE, DIM_FIRST % "stg"], [1, 2]),
        ([GATE, DIM_FIRST % "src", "delete from src"], [1, 2]),
        ([GATE, MAPPING % "${load_date}.csv"], [1, 2]),
        ([GATE, STAGE + " where id > (select coalesce(max(id), 0) from tgt)", APPEND], [1, 2]),
        ([GATE, STAGE, APPEND + " where not exists (select 1 from tgt where tgt.id = stg.id)"], [1, 2]),
        ([GATE, STAGE, "delete from tgt", APPEND], [1, 2]),
        ([GATE, STAGE, APPEND, "delete from src"], [1, 2]),
        ([STAGE, DIM, GATE, JOINED], [1, 1, 2]),  # each night's own snapshot
        ([STAGE, GATE, "insert into dim select id from stg except select id from dim", JOINED], [1, 1, 2]),
        ([GATE, flow("procedure", DATED, DIM_FIRST % "stg")], [1, 2]),
        ([GATE, flow("package", DATED, DIM_FIRST % "stg")], [1, 2]),
    ],
)
def test_other_loads_resume(on, steps, rows):
    bench, second_night = fail_then_run(on, steps)
    assert (second_night().instance, sorted(bench.column("select id from tgt"))) == (2, rows)


def test_a_load_by_a_kept_value_resumes(on):
    bench = on("sqlite")
    bench.query("create table src (id int)", "create table tgt (id int)", "insert into src values (1)")
    bench.run("""
        unfinished: resume
        variables:
          loaded_to: {type: number, default: 0, keep: latest}
          newest: {type: number, refresh: select max(id) from src}
        refresh: [newest]
        steps:
          - {name: gate, sql: select * from late}
          - {name: load, sql: "insert into tgt select id from src where id > ${loaded_to} and id <= ${newest}"}
          - {name: advance, set: {loaded_to: "${newest}"}, serial: []}
    """)
    bench.query("create table late (id int)", "insert into src values (2)")
    assert (bench.run().instance, sorted(bench.column("select id from tgt"))) == (2, [1, 2])


def test_a_table_that_is_only_looked_up_can_be_ignored(on):
    bench, second_night = fail_then_run(on, [STAGE, GATE, JOINED], ignored="dim")
    assert (second_night().instance, sorted(bench.column("select id from tgt"))) == (2, [1, 1, 2])
