"""A kept lower bound has to agree with the tables that it bounds, whatever has changed either of them."""

import pytest
from support.increments import arrive, choose, is_exact, night, prepared, refusal

NEW = "n > ${loaded_to} and n <= ${newest}"
LOAD = f"insert into target select n from source where {NEW}"
OTHER = LOAD.replace("target", "other")
ONCE = "each row once"


def plan(*scripts, last="select 1"):
    steps = "".join(f'  - {{name: load_{at}, sql: "{script}"}}\n' for at, script in enumerate(scripts))
    return f"""
variables:
  loaded_to: {{type: number, default: 0, keep: latest}}
  newest: {{type: number, refresh: select max(n) from source}}
refresh: [newest]
steps:
{steps}  - {{name: last, sql: "{last}"}}
  - {{name: advance, set: {{loaded_to: "${{newest}}"}}, serial: []}}
"""


@pytest.fixture
def dw(on):
    bench = prepared(on("sqlite", "contexts: {prod: {}}"), plan(LOAD))
    bench.query("create table other (n int)", "create table stage (n int)")
    return bench


def are_both_exact(bench):
    return is_exact(bench) and bench.column("select n from other order by n") == bench.column("select n from source")


def test_a_full_reload_and_a_restored_table(warehouse):
    dw = prepared(warehouse, plan(f"insert into target select * from source where {NEW}"))
    night(dw)
    arrive(dw)
    dw.query("delete from target", "insert into target select n from source")
    message = refusal(dw)
    assert "would append 1 row again" in message
    choose(dw, message, ONCE)
    night(dw)
    assert is_exact(dw)
    dw.query("delete from target where n > 2")
    message = refusal(dw)
    assert "would skip 2 rows" in message
    choose(dw, message, ONCE)
    night(dw)
    assert is_exact(dw)


@pytest.mark.parametrize(
    "scripts",
    [
        ["insert into target (n) select s.n as m from source s join source t on t.n = s.n where ${loaded_to} < s.n"],
        [f"delete from target where n < 0; {LOAD}"],
        [f"delete from stage; {LOAD.replace('target', 'stage')}", "insert into target select * from stage"],
        [
            f"drop table stage; create table stage as select * from source where {NEW}; "
            "insert into target select n from stage"
        ],
    ],
)
def test_other_forms_of_loader(dw, scripts):
    dw.plan(plan(*scripts))
    night(dw)
    night(dw)
    dw.query("delete from target where n = 3")
    choose(dw, refusal(dw), ONCE)
    night(dw)
    assert is_exact(dw)


def test_a_loader_that_moves_to_a_new_plan(dw):
    dw.run(plan(LOAD, OTHER))
    dw.plan(plan(LOAD))
    dw.write("plans/q.yaml", plan(OTHER))
    choose(dw, refusal(dw, "q"), ONCE)
    night(dw, "q")
    dw.run(fresh=True)
    assert are_both_exact(dw)


def test_a_loader_that_moves_to_a_plan_with_an_older_value(dw):
    dw.run()
    dw.write("plans/q.yaml", plan(OTHER))
    dw.project.reset_variable("q:loaded_to")
    night(dw, "q")
    dw.plan(plan(LOAD, OTHER))
    message = refusal(dw)
    assert ONCE not in message
    dw.query("delete from other where n > 1")
    choose(dw, message, "deleted the rows beyond 1")
    night(dw)
    assert are_both_exact(dw)


@pytest.mark.parametrize("has_loaded", [True, False])
def test_a_loader_that_was_left_out_for_a_night(dw, has_loaded):
    dw.run(plan(LOAD, OTHER) if has_loaded else plan(LOAD))
    dw.plan(plan(LOAD))
    night(dw, fresh=True)  # confirms that the other loader is gone
    dw.plan(plan(LOAD, OTHER))
    message = refusal(dw)
    dw.query("insert into other select n from source except select n from other")
    choose(dw, message, "missing rows up to 2")
    night(dw)
    assert are_both_exact(dw)


def test_two_contexts_on_one_database(dw):
    night(dw, context="prod")
    choose(dw, refusal(dw), "continues")
    night(dw)
    choose(dw, refusal(dw, context="prod"), ONCE)
    night(dw, context="prod")
    assert is_exact(dw)


def test_an_instance_that_was_abandoned_before_the_value_moved(dw):
    assert dw.run(plan(LOAD, last="select * from missing")).status == "error"
    dw.project.abandon(1)
    dw.plan(plan(LOAD))
    choose(dw, refusal(dw), ONCE)
    night(dw)
    assert is_exact(dw)


def test_a_bound_that_includes_its_value(dw):
    dw.plan(plan(LOAD.replace(NEW, "n >= ${loaded_to} and n < ${newest}")))
    night(dw)
    night(dw)
    dw.query("delete from target where n = 2")
    choose(dw, refusal(dw), ONCE)
    night(dw)
    assert dw.column("select n from target order by n") == [1, 2, 3]


@pytest.mark.parametrize("purge", ["delete from target where n < 2", "delete from target"])
def test_old_rows_may_be_purged(dw, purge):
    night(dw)
    dw.query(purge)
    dw.run()
    night(dw)
    assert dw.column("select n from target where n > 2") == [3]


def test_rows_that_are_not_wanted_are_asked_about_once(dw):
    night(dw)
    dw.query("delete from target where n = 2")
    choose(dw, refusal(dw), "not wanted")
    dw.run()
    night(dw)
    assert dw.column("select n from target order by n") == [1, 3]


def test_a_late_source_row_does_not_stop_an_ordinary_night(dw):
    dw.query("insert into source values (5)")
    dw.run(plan(f"{LOAD} and n <> 5"))
    dw.query("insert into source values (3)")
    night(dw)
    assert dw.column("select n from target order by n") == [1, 6]


@pytest.mark.parametrize(
    "script",
    [
        "delete from target where n > ${loaded_to} - 2; "
        "insert into target select n from source where n > ${loaded_to} - 2",
        f"delete from target where n > ${{loaded_to}}; {LOAD}",
        f"{LOAD} and n not in (select n from target)",
        f"{LOAD} on conflict (n) do update set n = excluded.n",
    ],
)
def test_a_loader_that_can_repeat_its_rows_goes_on(dw, script):
    dw.query("create unique index one_each on target (n)")
    dw.run(plan(script))
    dw.query("insert into source values (2)", "insert into target values (2)")
    night(dw)
    assert is_exact(dw)


def test_another_source_may_load_the_same_numbers(dw):
    dw.query("create table sales (n int, origin text)")
    dw.run(plan(f"insert into sales select n, 'shop' from source where {NEW}"))
    dw.query("insert into sales values (2, 'web'), (3, 'web')")
    night(dw)
    assert dw.column("select n from sales where origin = 'shop' order by n") == [1, 2]


# These loaders compute the column, so their rows cannot be compared with their tables.
COMPUTED, OTHER_COMPUTED = (each.replace("select n", "select n + 0") for each in (LOAD, OTHER))


def test_records_follow_a_loader_to_another_plan(dw):
    dw.run(plan(COMPUTED, OTHER_COMPUTED))
    dw.plan(plan(COMPUTED))
    night(dw, fresh=True)  # confirms that the other loader is gone
    dw.write("plans/q.yaml", plan(OTHER_COMPUTED))
    choose(dw, refusal(dw, "q"), "up to 1")
    night(dw, "q")
    dw.run()
    dw.run(plan(COMPUTED, OTHER_COMPUTED))
    assert are_both_exact(dw)


def test_records_show_that_a_loader_was_left_out(dw):
    dw.run(plan(COMPUTED, OTHER_COMPUTED))
    dw.plan(plan(COMPUTED))
    night(dw, fresh=True)  # confirms that the other loader is gone
    dw.plan(plan(COMPUTED, OTHER_COMPUTED))
    message = refusal(dw)
    dw.query("insert into other values (2)")
    choose(dw, message, "up to 2")
    night(dw)
    assert are_both_exact(dw)


def test_records_follow_a_loader_through_edits_and_contexts(dw):
    for script in (COMPUTED, COMPUTED.replace("+ 0", "* 1"), COMPUTED):
        dw.plan(plan(script))
        night(dw, context="prod")
    choose(dw, refusal(dw), "continues")
    night(dw)
    choose(dw, refusal(dw, context="prod"), "up to 5")
    night(dw, context="prod")
    assert is_exact(dw)


def test_records_show_how_far_an_abandoned_instance_came(dw):
    assert dw.run(plan(COMPUTED, last="select * from missing")).status == "error"
    dw.project.abandon(1)
    dw.plan(plan(COMPUTED))
    choose(dw, refusal(dw), "up to 1")
    night(dw)
    assert is_exact(dw)


MERGE = OTHER + " on conflict (n) do update set n = excluded.n"
TAKING = f"{{sql: 'select n from source where {NEW}'}}"


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("fill.sql", MERGE),
        ("fill.sql", f"{OTHER} and n not in (select n from other)"),
        ("fill.sql", f"delete from other where n > ${{loaded_to}}; {OTHER}"),
        ("fill.yaml", f"mapping: {{from: {TAKING}, into: other, mode: merge, key: [n]}}"),
        ("fill.yaml", f"mapping: {{from: {TAKING}, into: other}}"),
        ("fill.yaml", f"procedure: [{{name: merge, sql: '{MERGE}'}}]"),
        ("fill.yaml", f"procedure: [{{name: add, sql: '{OTHER}'}}]"),
    ],
)
def test_no_kind_of_loader_jumps_ahead_in_another_plan(dw, file, code):
    dw.query("create unique index one_each on other (n)")
    dw.write(f"scenarios/{file}", code)
    own = plan(MERGE.replace("other", "target"))
    dw.query("create unique index one_in_target on target (n)")
    dw.write("plans/q.yaml", plan().replace("steps:", "steps:\n  - run: fill"))
    dw.run(own)
    dw.project.reset_variable("q:loaded_to")
    dw.run()
    assert dw.project.run("q").status == "done"
    night(dw)
    (dw.folder / "plans/q.yaml").unlink()
    dw.plan(own.replace("steps:", "steps:\n  - run: fill"))
    choose(dw, refusal(dw, fresh=True), "up to 1")
    night(dw)
    assert are_both_exact(dw)


def test_a_merge_may_go_back(dw):
    dw.query("create unique index one_each on other (n)")
    dw.run(plan(LOAD))
    dw.write("plans/q.yaml", plan(MERGE))
    dw.project.reset_variable("q:loaded_to")
    night(dw, "q")
    (dw.folder / "plans/q.yaml").unlink()
    dw.plan(plan(LOAD, MERGE))
    night(dw)
    assert are_both_exact(dw)


def test_fresh_for_a_removed_loader_doubles_no_rows(dw):
    dw.run(plan(LOAD, OTHER))
    dw.query("insert into source values (2)", "insert into target values (2)")
    dw.plan(plan(LOAD))
    assert "--fresh" in refusal(dw)
    choose(dw, refusal(dw, fresh=True), ONCE)
    night(dw, fresh=True)
    assert is_exact(dw)


@pytest.mark.parametrize("script", [LOAD, COMPUTED])
def test_fresh_does_not_repeat_the_rows_of_an_abandoned_instance(dw, script):
    assert dw.run(plan(script, last="select * from missing")).status == "error"
    dw.project.abandon(1)
    dw.plan(plan(script))
    assert "loaded_to=1" in refusal(dw, fresh=True)
    assert is_exact(dw)
    dw.run(variables={"loaded_to": 0})
    assert dw.column("select n from target") == [1, 1]


def test_an_ignored_table_is_not_compared(dw):
    load = f'{{name: load_0, sql: "{LOAD}"}}'
    dw.plan(plan(LOAD).replace(load, f"{{name: queue, ignore_tables: [target], serial: [{load}]}}"))
    night(dw)
    dw.query("delete from target where n = 2")
    night(dw)
    assert dw.column("select n from target order by n") == [1, 3]
