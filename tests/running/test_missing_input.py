"""Runs that would go on without the step, the database or the branch that their rows depend on."""

import shlex
import shutil

import pytest
from support.workbench import gate

from loadplan import RefusedError

RELOAD = "delete from stage; insert into stage select n from source"
APPEND = "insert into facts select n from stage"


@pytest.fixture
def shop(on):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (n int)" for name in ("source", "stage", "facts", "extra")))
    bench.query("insert into source values (1)")
    bench.write("scenarios/reload.sql", RELOAD)
    bench.write("scenarios/append.sql", APPEND)
    return bench


def facts(bench):
    return bench.column("select n from facts order by n")


@pytest.mark.parametrize(("other", "is_same"), [("{}", True), ("{connections: {db: 'sqlite:///b.sqlite'}}", False)])
def test_contexts_with_one_database_do_not_run_at_once(shop, other, is_same):
    shutil.copy(shop.folder / "db.sqlite", shop.folder / "b.sqlite")
    shop.configure(f"contexts: {{a: {{}}, b: {other}}}")
    wait = f'test "$context" = b || {{ {gate("go")}; }}'
    shop.plan(f"steps:\n- name: a\n  sql: insert into facts select n from source\n- name: b\n  shell: '{wait}'")
    first = shop.start("run", "p", "--context", "a")
    shop.reach("go")
    if is_same:
        with pytest.raises(RefusedError, match="on one database"):
            shop.run(context="b")
    else:
        assert shop.run(context="b").status == "done"
    shop.write("go", "")
    assert first.wait() == 0
    assert facts(shop) == [1]


@pytest.mark.parametrize("kind", ["graph", "serial"])
def test_a_restart_needs_the_added_step_that_fills_its_source(shop, kind):
    shop.write("scenarios/first.sql", "insert into extra values (1)")
    shop.write("scenarios/append.sql", "insert into facts select nothing from extra")
    assert shop.run(f"steps: [{{name: all, {kind}: [{{run: first}}, {{run: append}}]}}]").status == "error"
    shop.write("scenarios/append.sql", APPEND)
    shop.plan(f"steps: [{{name: all, {kind}: [{{run: first}}, {{run: reload}}, {{run: append}}]}}]")
    with pytest.raises(RefusedError, match="reload was added") as refusal:
        shop.project.restart(1)
    for line in str(refusal.value).splitlines()[1:3]:
        shop.cli(*shlex.split(line, comments=True)[1:])
    assert facts(shop) == shop.column("select n from extra") == [1]


def test_an_added_step_runs_after_the_failed_step_that_fills_its_source(shop):
    shop.write("scenarios/first.sql", "insert into extra select nothing from source")
    shop.write("scenarios/append.sql", "insert into facts select n from extra")
    (shop.folder / "scenarios/reload.sql").unlink()
    shop.run("steps: [{name: all, graph: ['*']}]")
    shop.write("scenarios/first.sql", "insert into extra select n from source")
    shop.write("scenarios/reload.sql", RELOAD.replace("source", "extra"))
    shop.write("scenarios/append.sql", APPEND)
    with pytest.raises(RefusedError, match="--select first --select reload") as refusal:
        shop.project.restart(1)
    shop.cli(*shlex.split(str(refusal.value).splitlines()[1], comments=True)[1:])
    with pytest.raises(RefusedError, match="mark-done 1 first"):
        shop.project.restart(1)
    shop.cli("mark-done", "1", "first")
    assert shop.project.restart(1).status == "done"
    assert facts(shop) == shop.column("select n from extra") == [1]


def test_an_added_step_that_nothing_reads_holds_no_restart_back(shop):
    shop.write("scenarios/append.sql", "insert into facts select nothing from stage")
    shop.run("steps: [{name: all, graph: ['*']}]")
    shop.write("scenarios/append.sql", APPEND)
    shop.write("scenarios/first.sql", "insert into extra values (1)")
    assert shop.project.restart(1).status == "done"
    assert facts(shop) == [1]


@pytest.mark.parametrize("where", ["step", "header", "both"])
def test_a_restart_does_not_follow_a_connection_away_from_its_staged_rows(shop, where):
    shutil.copy(shop.folder / "db.sqlite", shop.folder / "b.sqlite")
    shop.write("loadplan.yaml", "connections: {db: 'sqlite:///db.sqlite', b: 'sqlite:///b.sqlite'}")
    plan = "steps: [{run: reload%s}, {name: check, shell: test -e ok}, {run: append%s}]"
    assert shop.run(plan % ("", "")).status == "error"
    shop.write("ok", "")
    moved = ", connection: b"
    shop.plan(plan % (moved if where == "both" else "", "" if where == "header" else moved))
    if where == "header":
        shop.write("scenarios/append.sql", f"-- loadplan: {{connection: b}}\n{APPEND}")
    with pytest.raises(RefusedError, match="which is another database"):
        shop.project.restart(1)
    shop.plan(plan % ("", ""))
    shop.write("scenarios/append.sql", APPEND)
    assert shop.project.restart(1).status == "done"
    assert facts(shop) == [1]


def test_an_append_needs_its_reload_switched_on(shop):
    shop.run("steps: [{run: reload}, {run: append}]")
    with pytest.raises(RefusedError, match=r"reload replaces .*stage, and is switched off"):
        shop.run("steps: [{run: reload, enabled: false}, {run: append}]")
    assert shop.run("steps: [{run: reload, enabled: false}, {run: append, enabled: false}]").status == "done"
    shop.write("scenarios/append.sql", f"{APPEND} where n not in (select n from facts)")
    assert shop.run("steps: [{run: reload, enabled: false}, {run: append}]").status == "done"
    assert facts(shop) == [1]


def test_only_a_table_that_keeps_its_old_rows_stops_the_append(shop):
    load = "{run: reload}, {run: append}"
    with pytest.raises(RefusedError, match="reload#2 replaces"):
        shop.run(f"steps: [{load}, {{run: reload, enabled: false}}, {{run: append}}]")
    clear = "{name: clear, sql: delete from stage}"
    shop.run(f"steps: [{load}, {clear}]")
    assert shop.run(f"steps: [{{run: reload, enabled: false}}, {{run: append}}, {clear}]").status == "done"
    assert facts(shop) == [1]


def test_an_append_does_not_follow_an_ignored_failure_of_its_reload(shop):
    assert shop.run("steps: [{run: reload, on_error: ignore}, {run: append}]").status == "done"
    shop.query("drop table source")
    report = shop.run()
    assert "--redo reload" in report.step("append").error
    shop.query("create table source as select 2 as n")
    assert shop.project.restart(2).status == "error"
    shop.cli("restart", "2", "--redo", "reload")
    assert facts(shop) == [1, 2]


CASE = """
variables:
  mark: {type: number, default: 0, keep: latest}
  top: {type: number, refresh: select max(n) from source}
  mode: {default: delta}
refresh: [top]
steps:
  - {name: always, sql: "%s"}
  - case: mode
    when:
      - equals: delta
        steps: [{name: delta, sql: "insert into facts select n from source where n > ${mark}"}]
    else: [{name: other, sql: "%s"}]
  - {name: advance, set: {mark: "${top}"}, serial: []}
"""
ALWAYS = "insert into extra select n from source where n > ${mark}"


@pytest.mark.parametrize("other", ["select 1", "delete from facts; insert into facts select n from source"])
def test_a_watermark_moves_past_a_branch_only_if_another_loads_its_table(shop, other):
    shop.run(CASE % (f"{ALWAYS} and n not in (select n from extra)", other), variables={"mode": "other"})
    shop.query("insert into source values (2)")
    assert shop.run().status == "done"
    assert facts(shop) == shop.column("select n from extra order by n") == [1, 2]


def test_a_watermark_that_waits_for_a_branch_doubles_no_other_loader(shop):
    shop.run(CASE % (ALWAYS, "select 1"), variables={"mode": "other"})
    with pytest.raises(RefusedError, match="always"):
        shop.run()
    assert shop.column("select n from extra") == [1]


LOOKUP = "delete from extra; insert into extra select n from source"


@pytest.mark.parametrize(
    ("query", "expected"),
    [("select n from stage join extra using (n)", [1]), ("select n from extra union all select n from stage", [1, 1])],
)
def test_an_append_from_several_tables_needs_the_reload_of_its_rows(shop, query, expected):
    shop.write("scenarios/lookup.sql", LOOKUP)
    shop.write("scenarios/append.sql", f"insert into facts {query}")
    plan = "steps: [{run: lookup}, {run: reload, %s}, {run: append}]"
    shop.run(plan % "on_error: ignore")
    shop.query("create trigger fault before insert on stage begin select raise(abort, 'full'); end")
    with pytest.raises(RefusedError, match="reload replaces"):
        shop.run(plan % "enabled: false")
    assert shop.run(plan % "on_error: ignore").status == "error"
    assert facts(shop) == expected


def test_a_join_goes_on_without_the_reload_of_its_lookup_table(shop):
    shop.query("insert into extra values (1)")
    shop.write("scenarios/lookup.sql", LOOKUP)
    shop.write("scenarios/append.sql", f"{APPEND} join extra using (n)")
    assert shop.run("steps: [{run: lookup, enabled: false}, {run: reload}, {run: append}]").status == "done"
    assert facts(shop) == [1]
