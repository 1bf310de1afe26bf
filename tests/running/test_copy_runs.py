"""A trial under --db leaves the input of the project's own runs as it is."""

import shutil

import pytest
from support.increments import at, refusal

from loadplan import RefusedError

CONNECTIONS = "connections: {db: 'sqlite:///db.sqlite', crm: 'sqlite:///crm.db'}"
COPY = "sqlite:///copy.db"
EXTRACT = "-- loadplan: {connection: crm, into: {table: target, connection: db}, mode: MODE}"
BOUNDED = """
variables: {lo: {type: number, connection: crm, refresh: select v from w}}
refresh: [lo]
steps:
  - {name: load, sql: "insert into target select n from source where n > ${lo}"}
"""
FILES = "steps:\n  - run: files\n"


def on_crm(sql):
    return f'  - {{name: last, connection: crm, sql: "{sql}"}}\n'


@pytest.fixture
def dw(on):
    bench = on("sqlite")
    bench.write("loadplan.yaml", CONNECTIONS)
    bench.query("create table source (n int)", "create table target (n int)", "insert into source values (1)")
    with at(bench, f"sqlite:///{bench.folder}/crm.db"):
        bench.query("create table leads (n int, done int)", "insert into leads values (1, 0)")
        bench.query("create table w (v int)", "insert into w values (0)", "create table log (n int)")
    for mode in ("append", "replace"):
        bench.write(f"scenarios/{mode}.sql", EXTRACT.replace("MODE", mode) + "\nselect n from leads where done = 0")
    bench.write("scenarios/files.yaml", "mapping: {from: {file: in/*.csv}, into: target, mode: append}")
    bench.write("in/a.csv", "n\n1\n")
    shutil.copy(bench.folder / "db.sqlite", bench.folder / "copy.db")
    return bench


@pytest.mark.parametrize(
    "plan",
    [
        BOUNDED + on_crm("update w set v = 1"),
        BOUNDED + on_crm("delete from w; insert into w values (1)"),
        BOUNDED + on_crm("insert into w values (1)"),
        "steps:\n  - run: append\n" + on_crm("update leads set done = 1 where done = 0"),
        "steps:\n  - run: append\n" + on_crm("delete from leads where done = 0"),
        "steps:\n  - run: replace\n" + on_crm("delete from leads"),
        FILES + "  - {name: last, shell: 'mkdir -p old; mv in/*.csv old'}",
    ],
)
def test_a_trial_consumes_nothing_outside_its_database(dw, plan):
    dw.plan(plan)
    assert "last would change the input" in refusal(dw, db=COPY)
    assert "--context" in refusal(dw, db=COPY, fresh=True)
    assert dw.run(db="sqlite:///db.sqlite").status == "done"
    assert dw.column("select n from target") == [1]


@pytest.mark.parametrize(
    "plan",
    [
        BOUNDED,
        FILES,
        "steps:\n  - run: append\n" + on_crm("insert into log values (1)"),
        "steps: [{name: a, sql: insert into target select n from source}, {name: b, sql: delete from source}]",
    ],
)
def test_a_trial_may_read_elsewhere_and_consume_its_own_input(dw, plan):
    assert dw.run(plan, db=COPY).status == "done"
    assert dw.run().status == "done"
    assert dw.column("select n from target") == [1]


def test_a_trial_does_not_load_another_database_from_input_that_it_consumes(dw):
    dw.write(
        "scenarios/out.sql", "-- loadplan: {into: {table: log, connection: crm}, mode: append}\nselect n from source"
    )
    dw.plan("steps:\n  - run: out\n  - {name: b, sql: delete from source}")
    assert "out would load 'crm'" in refusal(dw, db=COPY)


def test_a_restart_on_a_copy_consumes_nothing_outside_it(dw):
    gate = "steps:\n  - {name: gate, shell: test -e open, writes: []}\n  - run: append\n"
    assert dw.run(gate + on_crm("delete from leads")).status == "error"
    dw.write("open", "")
    with pytest.raises(RefusedError, match="would change the input leads"):
        dw.project.restart(1, db=COPY)
    assert dw.project.restart(1).status == "done"
    assert dw.column("select n from target") == [1]
