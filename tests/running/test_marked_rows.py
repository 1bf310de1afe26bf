"""A step that marks its loader's rows has the guards of one that deletes them."""

import pytest

from loadplan import RefusedError

LOAD = "insert into facts select n from land where state = 0"
MARK = "update land set state = 2 where state = 0"
PLAN = "steps: [{run: first}, {run: load}, {run: check}, {run: mark}]"
CHECK = "insert into log select 1 from gate"
STYLES = {
    "flag": {},
    "loaded keys": {"mark": "update land set state = 2 where n in (select n from facts)"},
    "time": {"load": LOAD.replace("state = 0", "seen is null"), "mark": "update land set seen = current_timestamp"},
    "claim": {
        "first": "update land set state = 1 where state = 0",
        "load": LOAD.replace("0", "1"),
        "mark": MARK.replace("0", "1"),
    },
    "claim in the loader": {
        "load": f"update land set state = 1 where state = 0; {LOAD.replace('0', '1')}",
        "mark": MARK.replace("0", "1"),
    },
    "staged": {
        "first": "delete from stage; insert into stage select * from land",
        "load": LOAD.replace("land", "stage"),
    },
}


@pytest.fixture
def bench(on):
    bench = on("sqlite")
    bench.query(*(f"create table {name} (n int, state int default 0, seen text)" for name in ("land", "stage")))
    bench.query(*(f"create table {name} (n int)" for name in ("facts", "copies", "log", "gate")))
    write(bench, first="select 1", load=LOAD, check=CHECK, mark=MARK)
    arrive(bench, 1)
    return bench


@pytest.fixture(params=STYLES)
def shop(bench, request):
    write(bench, **STYLES[request.param])
    return bench


def write(bench, **scripts):
    for name, code in scripts.items():
        bench.write(f"scenarios/{name}.sql", code)


def arrive(bench, n):
    bench.query(f"insert into land (n) values ({n})")


def facts(bench):
    return bench.column("select n from facts order by n")


def fill_up(bench, table):
    bench.query(f"create trigger full before insert on {table} begin select raise(abort, 'full'); end")


def test_rows_are_not_marked_after_an_ignored_failure(bench):
    fill_up(bench, "facts")
    assert bench.run("steps: [{run: load, on_error: ignore}, {run: mark}]").status == "error"
    bench.query("drop trigger full")
    assert bench.project.restart(1, redo=["load"]).status == "done"
    assert facts(bench) == [1]


def test_rows_wait_for_a_loader_that_is_switched_off(shop):
    off = PLAN.replace("load}", "load, enabled: false}").replace("first}", "first, enabled: false}")
    assert shop.run(off).step("mark").status == "skipped"
    arrive(shop, 2)
    assert shop.run(PLAN).status == shop.run(PLAN).status == "done"
    assert facts(shop) == [1, 2]


def test_the_mark_is_not_switched_off_alone(shop):
    with pytest.raises(RefusedError, match=r"mark marks rows in land .* load would load the same rows twice"):
        shop.run(PLAN.replace("mark}", "mark, enabled: false}"))
    assert facts(shop) == []


def test_an_instance_is_not_closed_without_its_mark(shop):
    shop.query("insert into gate values (1)")
    fill_up(shop, "log")
    assert shop.run(PLAN).status == "error"
    with pytest.raises(RefusedError, match="the next run would append them again"):
        shop.project.abandon(1)
    with pytest.raises(RefusedError, match="mark marks land after load"):
        shop.project.mark_done(1, "mark")
    shop.query("drop trigger full")
    assert shop.project.restart(1).status == "done"
    arrive(shop, 2)
    assert shop.run().status == "done"
    assert facts(shop) == [1, 2]


def test_rows_that_a_lone_loader_took_are_marked_before_the_next_run(bench):
    bench.plan(PLAN)
    assert bench.project.run("load").status == "done"
    with pytest.raises(RefusedError, match="mark has not run since to mark land"):
        bench.run()
    assert bench.project.run("mark").status == "done"
    arrive(bench, 2)
    assert bench.run().status == "done"
    assert facts(bench) == [1, 2]


def test_another_loaders_flag_does_not_stand_in(bench):
    write(bench, copy="insert into copies select n from land where seen is null", see="update land set seen = 'y'")
    bench.query("insert into gate values (1)")
    fill_up(bench, "log")
    assert bench.run("steps: [{run: load}, {run: copy}, {run: see}, {run: check}, {run: mark}]").status == "error"
    with pytest.raises(RefusedError, match=r"load has appended .* mark, which marks land"):
        bench.project.abandon(1)


def test_rows_that_a_staging_script_marks_need_their_loader(bench):
    stage = "delete from stage; insert into stage select * from land where state = 0"
    write(bench, first=f"{stage}; {MARK}", load="insert into facts select n from stage")
    with pytest.raises(RefusedError, match="would miss the staged rows: first marks land"):
        bench.run("steps: [{run: first}, {run: load, enabled: false}]")


@pytest.mark.parametrize(
    "update", ["update land set seen = 'y'", "update land set state = 3 where seen < date('now', '-30 days')"]
)
def test_another_update_leaves_the_switches_free(bench, update):
    write(bench, mark=update)
    assert bench.run(PLAN.replace("load}", "load, enabled: false}")).step("mark").status == "done"
    assert bench.run(PLAN.replace("mark}", "mark, enabled: false}")).status == "done"
    assert facts(bench) == [1]
