"""A run with another date, or another value, never stands in for a failed one."""

from datetime import date

import pytest
from support.increments import choose, refusal

from loadplan import RefusedError

FIRST, SECOND = {"load_date": "2020-01-01"}, {"load_date": "2020-01-02"}
STAGE = "insert into stg select id from src where day = ${load_date}"
APPEND = "insert into fact select id from stg"
STAGED = [f"delete from stg; {STAGE}", APPEND]
DIRECT = ["insert into fact select id from src where day = ${load_date}"]
DATED_LOADER = [
    "delete from stg; insert into stg select id from src",
    "insert into fact select id from stg join src using (id) where day = ${load_date}",
]
REFRESHED = [STAGED[0].replace("load_date", "due"), APPEND]


def fail(on, scripts, values=FIRST, header="", at=0):
    """Instance 1 fails in the script at that position. Row 3 is today's."""
    bench = on("sqlite")
    bench.query(*(f"create table {name} (id int)" for name in ("stg", "fact", "log")))
    bench.query("create table src (id int, day text)", "create table calendar as select '2020-01-01' as day")
    bench.query(f"insert into src values (1, '2020-01-01'), (2, '2020-01-02'), (3, '{date.today()}')")
    for number, text in enumerate(scripts):
        bench.write(f"scenarios/s{number}.sql", text + ("; select * from late" if number == at else ""))
    steps = ", ".join(f"{{run: s{number}}}" for number in range(len(scripts)))
    assert bench.run(f"{header}\nsteps: [{steps}]", variables=values).status == "error"
    bench.query("create table late (id int)")
    return bench


def rows(bench, table="fact"):
    return bench.column(f"select id from {table} order by id")


def refused_restart(bench):
    with pytest.raises(RefusedError) as caught:
        bench.project.restart(1)
    return str(caught.value)


@pytest.mark.parametrize(
    "scripts",
    [DIRECT, STAGED, ["delete from stg", STAGE, APPEND], DATED_LOADER],
    ids=["direct", "staged", "emptied first", "dated loader"],
)
def test_a_restart_loads_its_date_after_a_run_of_another(on, scripts):
    bench = fail(on, scripts)
    assert bench.run(variables=SECOND).status == "done"
    assert bench.project.restart(1).status == "done"
    assert rows(bench) == [1, 2]
    bench.run(variables={"load_date": str(date.today())})
    assert rows(bench) == [1, 2, 3]


def test_a_table_that_is_rebuilt_from_the_target_gets_both_dates(on):
    bench = fail(on, [*STAGED, "delete from log; insert into log select id from fact"])
    bench.run(variables=SECOND)
    bench.project.restart(1)
    assert rows(bench, "log") == [1, 2]


def test_only_the_steps_without_a_date_are_marked_done(on):
    bench = fail(on, [*STAGED, "insert into log values (1)"])
    bench.run(variables=SECOND)
    message = refused_restart(bench)
    assert message.count("mark-done") == 1
    choose(bench, message, "count that run")
    bench.project.restart(1)
    assert (rows(bench), rows(bench, "log")) == ([1, 2], [1])


@pytest.mark.parametrize(("scripts", "loaded"), [(STAGED, [1]), (DIRECT, [1, 2])])
def test_a_lone_scenario_with_another_date_does_not_count(on, scripts, loaded):
    bench = fail(on, [*scripts, "insert into log values (1)"])
    bench.project.run("s0", variables=SECOND)
    assert bench.project.restart(1).status == "done"
    assert rows(bench) == loaded


def test_a_staging_step_does_not_count_once_another_date_has_replaced_its_rows(on):
    bench = fail(on, STAGED)
    bench.project.run("s0", variables=FIRST)
    bench.plan("unfinished: ignore\nsteps: [{run: s0}]", "other")
    bench.project.run("other", variables=SECOND)
    bench.project.restart(1)
    assert rows(bench) == [1]


@pytest.mark.parametrize(("at", "values"), [(0, FIRST), (1, {})])
def test_a_lone_scenario_that_took_the_same_rows_counts(on, at, values):
    bench = fail(on, STAGED, at=at)
    bench.project.run(f"s{at}", variables=values)
    choose(bench, refused_restart(bench), "count that run")
    bench.project.restart(1)
    assert rows(bench) == [1]


def test_a_lone_append_for_another_date_than_its_stage_is_refused(on):
    bench = fail(on, STAGED, at=1)
    assert "not last loaded for 2020-01-02" in refusal(bench, "s1", variables=SECOND)
    assert rows(bench) == []


def test_an_older_date_replaces_a_newer_one_only_by_force(on):
    bench = fail(on, [STAGED[0], f"delete from fact; {APPEND}"])
    bench.run(variables=SECOND)
    message = refused_restart(bench)
    assert ("another load_date" in message, "mark-done" in message, rows(bench)) == (True, False, [2])


def next_night(on, policy):
    """The same command as before, which now takes another value."""
    header = f"unfinished: {policy}\nvariables: {{due: {{default: '2020-01-01'}}}}"
    bench = fail(on, REFRESHED, {}, header)
    bench.plan(header.replace("01-01", "01-02") + "\nsteps: [{run: s0}, {run: s1}]")
    return bench


def test_an_instance_that_did_no_work_holds_back_a_run_for_other_rows(on):
    bench = next_night(on, "refuse")
    choose(bench, refusal(bench), "finish it first")
    bench.run()
    assert rows(bench) == [1, 2]


def test_it_is_resumed(on):
    bench = next_night(on, "resume")
    bench.run()
    assert rows(bench) == [1, 2]


def test_it_stays_unfinished_when_it_is_ignored(on):
    bench = next_night(on, "ignore")
    bench.run()
    assert [each.run.instance for each in bench.project.overview().failed] == [1]
    bench.project.restart(1)
    assert rows(bench) == [1, 2]


def test_a_refreshed_value_holds_back_the_next_run(on):
    bench = fail(on, REFRESHED, {}, "variables: {due: {refresh: select day from calendar}}\nrefresh: [due]")
    bench.query("update calendar set day = '2020-01-02'")
    choose(bench, refusal(bench), "finish it first")
    bench.run()
    assert rows(bench) == [1, 2]


def test_a_run_for_the_same_rows_still_abandons_it(on):
    bench = fail(on, STAGED)
    bench.run(variables=FIRST)
    assert (rows(bench), bench.project.overview().failed) == ([1], [])


def test_a_stage_that_is_emptied_last_is_left_empty(on):
    bench = fail(on, [STAGE, APPEND, "delete from stg"], header="unfinished: ignore")
    bench.run(variables=SECOND)
    bench.project.restart(1)
    assert (rows(bench), rows(bench, "stg")) == ([1, 2], [])


@pytest.mark.parametrize(
    "script",
    [
        "with p as (select ${load_date} as d) insert into fact select id from src join p on day = d",
        "insert into fact select id from src where day in (select ${load_date})",
        "delete from fact where id in (select id from src where day = ${load_date}); " + DIRECT[0],
    ],
)
def test_a_step_that_may_choose_by_the_date_is_forced_and_not_marked(on, script):
    bench = fail(on, [script, "insert into log values (1)"])
    bench.run(variables=SECOND)
    choose(bench, refused_restart(bench), "count that run")
    choose(bench, refused_restart(bench), "with its own load_date")
    assert (rows(bench), rows(bench, "log")) == ([1, 2], [1])


def test_an_update_of_another_date_does_not_count(on):
    bench = fail(on, ["update src set id = -id where day = ${load_date}"])
    bench.run(variables=SECOND)
    choose(bench, refused_restart(bench), "with its own load_date")
    assert rows(bench, "src") == [-2, -1, 3]


def test_a_restart_does_not_delete_the_rows_of_a_later_date(on):
    bench = fail(on, ["delete from fact where id in (select id from src where day >= ${load_date}); " + DIRECT[0]])
    bench.run(variables=SECOND)
    assert ("another load_date" in refused_restart(bench), rows(bench)) == (True, [2])


def test_a_date_that_is_only_written_to_a_column_makes_no_difference(on):
    bench = fail(on, ["insert into fact select (select 0 from calendar where 1) * length(${load_date}) + id from src"])
    bench.run(variables=SECOND)
    choose(bench, refused_restart(bench), "count that run")
    bench.project.restart(1)
    assert rows(bench) == [1, 2, 3]


@pytest.mark.parametrize(
    ("declared", "steps"),
    [
        ("hand_on: true", "[{name: open, refresh: [due], serial: []}, {run: s0}]"),
        ("keep: latest", "[{run: s0, refresh: [due]}]"),
    ],
)
def test_a_value_that_was_handed_on_or_is_kept_holds_back_the_next_run(on, declared, steps):
    bench = fail(on, [DIRECT[0].replace("load_date", "due")], {"due": "x"}, "variables: {due: {}}")
    bench.project.abandon(1)
    bench.query("drop table late")
    plan = f"variables: {{due: {{refresh: select day from calendar, {declared}}}}}\nsteps: {steps}"
    assert bench.run(plan).status == "error"
    bench.query("create table late (id int)")
    choose(bench, refusal(bench), "finish it first")
    assert rows(bench) == [1]


@pytest.mark.parametrize("low", ["refresh: 'select max(id) from fact'", "keep: latest"])
def test_a_run_that_goes_by_a_watermark_catches_up(on, low):
    variables = f"low: {{type: number, default: 0, {low}}}, high: {{type: number, refresh: select max(id) from src}}"
    header = f"variables: {{{variables}}}\nrefresh: [high{', low' if 'refresh' in low else ''}]"
    bench = fail(on, ["insert into fact select id from src where id > ${low} and id <= ${high}"], {}, header)
    bench.query("insert into src values (4, null)")
    bench.run()
    assert (rows(bench), bench.project.overview().failed) == ([1, 2, 3, 4], [])


def test_a_refreshed_value_that_may_be_the_same_is_not_resumed(on):
    header = "unfinished: resume\nvariables: {due: {default: x, refresh: select day from calendar}}\nrefresh: [due]"
    bench = fail(on, REFRESHED, {}, header)
    choose(bench, refusal(bench), "finish it first")
    assert rows(bench) == [1]


def test_an_append_of_another_dates_stage_does_not_count(on):
    bench = fail(on, STAGED, header="unfinished: ignore", at=1)
    bench.run(variables=SECOND)
    choose(bench, refused_restart(bench), "run s0 again")
    assert rows(bench) == [1, 2]


def test_an_added_step_does_not_count_if_it_ran_for_another_date(on):
    bench = fail(on, [APPEND])
    bench.write("scenarios/added.sql", STAGED[0])
    bench.plan("steps: [{run: added}, {run: s0}]")
    bench.project.run("added", variables=SECOND)
    choose(bench, refused_restart(bench), "run this first")
    bench.project.restart(1)
    assert rows(bench) == [1]


@pytest.mark.parametrize("scripts", [DIRECT, STAGED], ids=["direct", "staged"])
def test_resume_loads_an_earlier_given_date_first(on, scripts):
    bench = fail(on, scripts, header="unfinished: resume")
    report = bench.run(variables=SECOND)
    assert (report.status, report.unfinished_dates, rows(bench)) == ("done", {}, [1, 2])


@pytest.mark.parametrize(
    ("header", "failed", "then"),
    [("", FIRST, SECOND), ("unfinished: ignore", FIRST, SECOND), ("unfinished: resume", SECOND, FIRST)],
)
def test_a_run_that_goes_ahead_names_the_failed_date(on, header, failed, then):
    bench = fail(on, DIRECT, failed, header)
    assert bench.run(variables=then).unfinished_dates == {failed["load_date"]: "loadplan restart 1"}
    line = f"The load for {failed['load_date']} failed, and is still unfinished. To load it:  loadplan restart 1"
    assert line in bench.cli("status").stdout
    bench.project.restart(1)
    assert (bench.project.status(2).unfinished_dates, rows(bench)) == ({}, [1, 2])
