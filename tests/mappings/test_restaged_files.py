"""A file that is staged again, for a later step that appends its rows."""

import pytest

STAGE = "mapping: {from: {file: in.csv}, into: stg, mode: replace}"
APPEND = "insert into facts (n) select n from stg"


def prepared(bench, *scripts, stage=STAGE, before=""):
    bench.query("create table facts (n int, day date)", "create table mid (n int)", "create table source (n int)")
    bench.query("insert into source values (1)", "create table stg (n int)")
    bench.write("scenarios/stage.yaml", stage)
    for at, script in enumerate(scripts):
        bench.write(f"scenarios/s{at}.sql", script)
    bench.plan(f"steps: [{before}{{run: stage}}, {', '.join(f'{{run: s{at}}}' for at in range(len(scripts)))}]")
    return bench


def night(bench, day, rows=None, **options):
    if rows:
        bench.write("in.csv", f"n\n{rows}\n")
    return bench.project.run("p", variables={"load_date": f"2025-01-0{day}"}, **options)


def facts(bench, table="facts"):
    return bench.column(f"select n from {table} order by n")


def test_a_file_that_was_not_refreshed_is_not_appended_again(warehouse):
    prepared(warehouse, APPEND)
    assert night(warehouse, 1, "1").status == "done"
    assert "so s0 would append its rows to" in night(warehouse, 2).error
    assert facts(warehouse) == [1]
    warehouse.write("in.csv", "n\n2\n")
    assert warehouse.project.restart(2).status == "done"
    assert facts(warehouse) == [1, 2]
    warehouse.query("delete from facts")
    assert night(warehouse, 3).status == "done"
    assert facts(warehouse) == [2]


def test_so_it_is_in_a_folder(warehouse):
    warehouse.write("load/stg.yaml", STAGE)
    warehouse.write("load/facts.yaml", "mapping: {from: {sql: select n from stg}, into: facts}")
    warehouse.write("in.csv", "n\n1\n")
    assert [warehouse.project.run("load").status for _ in range(2)] == ["done", "error"]
    warehouse.query("drop table facts")
    assert warehouse.project.restart(2).status == "done"
    assert facts(warehouse) == [1]


@pytest.mark.parametrize(
    "scripts",
    [
        ["delete from mid; insert into mid select n from stg", "insert into facts (n) select n from mid"],
        ["update stg set n = abs(n)", APPEND],
        ["insert into facts (n) select stg.n from stg left join source on source.n = stg.n"],
        [f"delete from facts where day < '2000-01-01'; {APPEND}"],
        [f"delete from facts where day = ${{load_date}}; {APPEND}"],
        [f"{APPEND} where n not in (select n + 9 from source)"],
        ["insert into facts (n) select n from mid union all select n from stg"],
        [APPEND, "drop table stg"],
        [APPEND, "delete from stg"],
    ],
)
def test_other_ways_to_the_append(on, scripts):
    bench = prepared(on("sqlite"), *scripts)
    assert [night(bench, 1, "1").status, night(bench, 2, "2").status] == ["done", "done"]
    assert "same content as the file that instance 2 staged" in night(bench, 3).error
    bench.write("in.csv", "n\n1\n3\n")
    assert "begins with the file that instance 1 staged" in bench.project.restart(3).error
    assert facts(bench) == [1, 2]


def test_a_stage_that_another_step_empties(on):
    stage, before = STAGE.replace("replace", "append"), "{name: empty, sql: delete from stg}, "
    bench = prepared(on("sqlite"), APPEND, stage=stage, before=before)
    assert [night(bench, 1, "1").status, night(bench, 2).status] == ["done", "error"]
    assert facts(bench) == [1]


@pytest.mark.parametrize(
    ("script", "rows"),
    [
        (f"delete from facts; {APPEND}", [1]),
        (f"{APPEND} where n not in (select n from facts)", [1]),
        (f"delete from facts where n in (select n from stg); {APPEND}", [1]),
        ("-- loadplan: {into: facts, mode: merge, key: [n]}\nselect n from stg", [1]),
        ("insert into facts (n) select source.n from source join stg on source.n = stg.n", [1, 1]),
        ("insert into facts select n, ${load_date} from stg", [1, 1]),
        (f"{APPEND} where '2025-01-0' || n = ${{load_date}}", [1]),
    ],
)
def test_an_unchanged_file_may_feed_other_loads(on, script, rows):
    bench = prepared(on("sqlite"), script)
    assert [night(bench, 1, "1").status, night(bench, 2).status] == ["done", "done"]
    assert facts(bench) == rows


def test_a_snapshot_is_taken_once_for_a_date(on):
    bench = prepared(on("sqlite"), "insert into facts select n, ${load_date} from stg")
    assert [night(bench, 1, "1").status, night(bench, 1).status] == ["done", "error"]
    assert facts(bench) == [1]


def test_a_file_whose_rows_were_never_appended_is_staged_again(on):
    bench = prepared(on("sqlite"), APPEND)
    night(bench, 1, "1")
    bench.query("create trigger stop before insert on facts begin select raise(abort, 'no'); end")
    assert night(bench, 2, "2").status == "error"
    bench.query("drop trigger stop")
    assert night(bench, 2, fresh=True).status == "done"
    bench.query("delete from facts where n = 2")
    assert bench.project.restart(3, redo=["stage"], force=True).status == "done"
    assert night(bench, 3).status == "error"
    assert facts(bench) == [1, 2]


def test_a_repeat_can_be_allowed_once_or_always(on):
    bench = prepared(on("sqlite"), APPEND)
    night(bench, 1, "1")
    assert night(bench, 2).error.endswith("--accept new_files")
    assert bench.project.restart(2, accept="new_files").status == "done"
    bench.write("scenarios/stage.yaml", STAGE.replace("replace", "replace, allow_repeats: true"))
    assert night(bench, 3).status == "done"
    assert facts(bench) == [1, 1, 1]


def test_a_staged_file_is_known_by_its_rows(on):
    bench = prepared(on("sqlite"), APPEND)
    assert night(bench, 1, "1\n2\n3").status == "done"
    assert "has the rows of the file that instance 1 staged" in night(bench, 2, "4\r\n1\r\n2\r\n3").error
    assert facts(bench) == [1, 2, 3]
