"""A step that adds to a stored value counts as an append, and no suggested command repeats one unconditionally."""

import pytest
from support.increments import edit, refusal

from loadplan import RefusedError

BATCH = "from source where n > ${lo} and n <= ${hi}"
UPSERT = f"insert into totals select 1, count(*), max(n) {BATCH} on conflict (k) do update set "
ADDING = [UPSERT + "n = totals.n + excluded.n", f"update totals set n = coalesce(n, 0) + (select count(*) {BATCH})"]
REPEATABLE = [
    UPSERT + "n = excluded.n + 0",
    UPSERT + "n = max(totals.n, excluded.n)",
    UPSERT + "n = totals.n + excluded.n, last = excluded.last where excluded.last > totals.last",
    "update totals set n = (select max(n) + 0 from source)",
]
PLAN = """
variables:
  lo: {type: number, default: 0, keep: latest}
  hi: {type: number, refresh: select max(n) from source}
refresh: [hi]
steps:
  - {name: load, sql: "LOAD"}
  - {name: gate, shell: test ! -e closed, writes: []}
  - {name: keep, set: {lo: "${hi}"}, serial: []}
"""
GATE = "{name: gate, shell: test ! -e closed, writes: []}"
DAY, NEXT = "2020-03-01", "2020-03-02"
DATED = "{name: load, sql: 'insert into facts select day from source where day = ${load_date}'}"
CLEAR = "{name: clear, sql: 'delete from facts where day = ${load_date}'}"


@pytest.fixture
def shop(on):
    bench = on("sqlite")
    bench.query(
        "create table source (n int, day text)",
        f"insert into source values (1, '{DAY}'), (2, '{NEXT}')",
        "create table totals (k int primary key, n int, last int)",
        "insert into totals values (1, 0, 0)",
        *(f"create table {name} (day text)" for name in ("facts", "stage")),
    )
    bench.total = lambda: bench.column("select n from totals")
    bench.days = lambda: sorted(bench.column("select day from facts"))
    return bench


def fail(bench, plan=None, **options):
    bench.write("closed", "")
    assert bench.run(plan, **options).status == "error"
    (bench.folder / "closed").unlink()


def fresh_line(message):
    return next(line for line in message.splitlines() if "--fresh" in line)


@pytest.mark.parametrize("load", ADDING)
def test_redo_does_not_add_twice(shop, load):
    shop.run(PLAN.replace("LOAD", load))
    with pytest.raises(RefusedError, match="twice"):
        shop.project.restart(1, redo=["load"])
    assert shop.total() == [2]


@pytest.mark.parametrize("load", REPEATABLE)
def test_redo_of_a_step_with_the_same_result(shop, load):
    shop.run(PLAN.replace("LOAD", load))
    assert (shop.project.restart(1, redo=["load"]).status, shop.total()) == ("done", [2])


@pytest.mark.parametrize("load", ADDING)
def test_abandon_does_not_add_twice(shop, load):
    fail(shop, PLAN.replace("LOAD", load))
    assert "only after you have deleted from totals what load added" in fresh_line(refusal(shop))
    shop.cli("abandon", "1")
    shop.cli("run", "p", code=3)
    assert shop.total() == [2]


@pytest.mark.parametrize("load", ADDING)
def test_each_night_adds_its_own_rows(shop, load):
    shop.run(PLAN.replace("LOAD", load))
    shop.query("insert into source (n) values (3)")
    assert (shop.run().status, shop.total()) == ("done", [3])


def test_a_first_run_waits_for_nothing_and_status_has_its_values(shop):
    shop.plan(PLAN.replace("LOAD", ADDING[0]))
    done = shop.cli("run", "p")
    assert "waits" not in done.stdout + done.stderr
    assert "Variables: lo=0, hi=2" in shop.cli("status", "1").stdout


@pytest.mark.parametrize(("first", "day", "doubles"), [("", DAY, True), ("", NEXT, False), (f"{CLEAR}, ", DAY, False)])
def test_fresh_after_the_append_of_a_date(shop, first, day, doubles):
    fail(shop, f"steps: [{first}{DATED}, {GATE}]", variables={"load_date": DAY})
    assert ("only after you have deleted" in fresh_line(refusal(shop, variables={"load_date": day}))) == doubles


@pytest.mark.parametrize("is_purged", [False, True])
def test_a_date_whose_rows_an_abandoned_run_has_deleted(shop, is_purged):
    shop.plan(f"steps: [{CLEAR}, {GATE}, {DATED}, {{name: mail, shell: 'true'}}]")
    shop.project.backfill("p", DAY, NEXT)
    fail(shop, variables={"load_date": NEXT})
    shop.cli("abandon", "3")
    if is_purged:
        shop.cli("purge", "--days", "0")
    report = shop.project.backfill("p", DAY, NEXT)
    assert (report.backfill.state, shop.days()) == ("incomplete", [DAY])
    assert f"loadplan run p --var load_date={NEXT}" in report.error
    shop.run(variables={"load_date": NEXT})
    assert (shop.project.backfill("p", DAY, NEXT).status, shop.days()) == ("done", [DAY, NEXT])


def test_an_abandoned_run_that_deleted_nothing_leaves_its_date_loaded(shop):
    stage = "{name: stage, sql: 'delete from stage; insert into stage select day from source'}"
    shop.plan(f"steps: [{stage}, {GATE}, {CLEAR}, {DATED}, {{name: mail, shell: 'true'}}]")
    shop.project.backfill("p", DAY, NEXT)
    fail(shop, variables={"load_date": NEXT})
    shop.cli("abandon", "3")
    assert (shop.project.backfill("p", DAY, NEXT).status, shop.days()) == ("done", [DAY, NEXT])


def test_a_date_that_was_loaded_through_a_computed_variable(shop):
    head = "variables: {d: {type: date, refresh: \"select date(${load_date}, '-1 day')\"}}\nrefresh: [d]\n"
    shop.run(f"{head}steps: [{DATED.replace('load_date', 'd')}]", variables={"d": NEXT})
    assert (shop.project.backfill("p", NEXT, NEXT).status, shop.days()) == ("done", [DAY, NEXT])
    assert f"with d={NEXT}" in shop.cli("backfill", "p", "--from", "2020-03-03", "--to", "2020-03-03", code=3).stderr
    assert shop.days() == [DAY, NEXT]


def test_marking_the_loader_of_a_staged_date(shop):
    stage = "delete from stage; insert into stage select day from source where day = ${load_date}"
    load = "{name: load, sql: insert into facts select day from stage}"
    shop.plan(f"steps: [{{name: stage, sql: '{stage}'}}, {GATE}, {load}]")
    shop.write("closed", "")
    shop.project.backfill("p", DAY, NEXT)
    (shop.folder / "closed").unlink()
    assert "the next date's run replaces stage" in shop.cli("mark-done", "1", "load", code=3).stderr
    shop.query("insert into facts select day from stage")
    shop.cli("mark-done", "1", "load")
    shop.cli("restart", "1")
    assert shop.days() == [DAY, NEXT]


@pytest.mark.parametrize("gains_a_step", [False, True])
def test_a_finished_step_that_is_renamed_and_edited(shop, gains_a_step):
    count = "{name: count, sql: update totals set n = (select count(*) from facts)}"
    fail(shop, f"steps: [{{name: load, sql: insert into facts select day from source}}, {GATE}, {count}]")
    more = "{name: more, sql: insert into facts select day from source where n > 1}, " if gains_a_step else ""
    edit(shop, "plans/p.yaml", "{name: load, sql: insert into facts", f"{more}{{name: new, sql: insert into facts(day)")
    shop.cli("restart", "1", code=3 if gains_a_step else 0)
    assert shop.total() == [0 if gains_a_step else 2]
