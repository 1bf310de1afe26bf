"""What an unfinished instance holds back, and how it is finished. Loads are judged by their rows."""

import shlex

import pytest
from click.testing import CliRunner
from support.workbench import gate

from loadplan import InvalidError, RefusedError
from loadplan.cli.app import loadplan

INCREMENTAL = """
    variables:
      loaded_to: {type: number, default: 0, keep: latest}
      newest: {type: number, refresh: select max(id) from src}
    refresh: [newest]
    steps:
      - {name: gate, sql: select * from open}
      - {name: load, sql: "insert into tgt select id from src where id > ${loaded_to} and id <= ${newest}"}
      - {name: check, sql: select * from late}
      - {name: advance, set: {loaded_to: "${newest}"}, serial: []}
"""


@pytest.fixture
def dw(on):
    """`stage` replaces stg, `fact` appends from it to tgt, and `extra` appends to more. fact fails until `fix`."""
    bench = on("sqlite")
    bench.query(*(f"create table {name} (id int)" for name in ("src", "stg", "tgt", "more", "log", "open")))
    bench.query("insert into src values (1), (2)")
    bench.write("scenarios/stage.sql", "delete from stg;\ninsert into stg select id from src")
    bench.write("scenarios/extra.sql", "insert into more select id from src")
    bench.write("scenarios/fact.sql", "insert into tgt select id from stg where not exists (select 1 from late)")
    bench.plan("steps: [{graph: ['*']}]")
    bench.fix = lambda: bench.query("create table late (id int)")
    bench.ids = lambda table: sorted(bench.column(f"select id from {table}"))
    return bench


def refusal(call, *arguments, **options):
    with pytest.raises(RefusedError) as caught:
        call(*arguments, **options)
    return str(caught.value)


def suggested(message):
    return [shlex.split(line, comments=True)[1:] for line in message.splitlines() if line.startswith("  loadplan ")]


def paste(bench, words):
    result = CliRunner().invoke(loadplan, ["--project", str(bench.folder), *words], standalone_mode=False)
    assert (result.exception, result.return_value or 0) == (None, 0), result.output


def follow(bench, message):
    """Paste the suggested commands, up to the first that gives something up."""
    for words in suggested(message):
        if {"--force", "--fresh", "abandon"} & {*words}:
            return
        paste(bench, words)


def rename(bench, old, new, edit=""):
    bench.write(new, (bench.folder / old).read_text() + edit)
    (bench.folder / old).unlink()


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("p", {}),
        ("p", {"variables": {"load_date": "2031-01-01"}}),
        ("p", {"select": ["extra"]}),
        ("extra", {}),
        ("outer", {}),
        ("scenarios", {}),
        ("copied", {}),
        ("p", {"context": "same"}),
        ("p", {"db": "sqlite:///./db.sqlite"}),
    ],
)
def test_a_finished_step_is_not_repeated_by_any_way_in(dw, target, options):
    dw.configure("contexts: {same: {}}")
    dw.plan("steps: [{plan: p}]", "outer")
    dw.plan("steps: [{name: one, sql: 'insert into more  select id from src;'}]", "copied")
    dw.run()
    dw.fix()
    message = refusal(dw.project.run, target, **options)
    assert "would repeat" in message
    follow(dw, message)
    assert (dw.ids("more"), dw.ids("tgt"), len(dw.project.runs())) == ([1, 2], [1, 2], 2)


@pytest.mark.parametrize("edit", ["", " where id > 0"])
def test_a_renamed_script_is_the_same_work(dw, edit):
    dw.run()
    rename(dw, "scenarios/extra.sql", "scenarios/other.sql", edit)
    assert "would repeat (extra)" in refusal(dw.project.run, "other")


def test_another_script_for_the_same_tables_is_other_work(dw):
    dw.run()
    assert dw.script("insert into more select -id from src").status == "done"


def test_other_databases_are_other_work(dw, monkeypatch):
    monkeypatch.setenv("FILE", "db.sqlite")
    dw.write("loadplan.yaml", "connections: {db: 'sqlite:///${env.FILE}'}")
    for name in ("copy", "third"):
        dw.query(f"vacuum into '{dw.folder}/{name}.sqlite'")
    dw.run()
    assert dw.project.run("extra", db="sqlite:///copy.sqlite").status == "done"
    monkeypatch.setenv("FILE", "third.sqlite")
    dw.plan("steps: [{name: fix, sql: create table late (id int)}]", "fix")
    dw.project.run("fix")
    assert dw.run().status == "done"
    monkeypatch.setenv("FILE", "db.sqlite")
    dw.fix()
    assert (dw.project.restart(1).status, dw.ids("tgt")) == ("done", [1, 2])


@pytest.mark.parametrize(
    ("step", "holds"),
    [
        ("sql: create table if not exists t (n int)", False),
        ("sql: create index if not exists i on src (id); analyze", False),
        ("sql: drop view if exists v; create view v as select * from src", False),
        ("graph: [{name: one, sql: insert into log values (1)}], ignore_tables: [log]", False),
        ("shell: 'true', reads: [], writes: []", False),
        ("sql: insert into log values (1)", True),
        ("sql: drop table if exists t; create table t as select 1 as n", True),
        ("shell: 'true'", True),
    ],
)
def test_only_steps_that_load_rows_count(dw, step, holds):
    dw.run(f"steps: [{{name: first, {step}}}, {{name: gate, sql: select * from late}}]")
    dw.fix()
    if holds:
        assert "would repeat" in refusal(dw.run)
    else:
        assert dw.run().status == "done"
        assert dw.project.overview().failed == []


def test_plans_that_share_a_log_table_do_not_hold_each_other_back(dw):
    dw.run("steps: [{name: one, sql: insert into log values (1)}, {run: fact}]")
    dw.plan("steps: [{name: one, sql: insert into log values (2)}]", "q")
    assert dw.project.run("q").status == "done"


@pytest.mark.parametrize(("name", "one", "two"), [("region", "EU", "US"), ("load_date", "2031-01-01", "2031-01-02")])
def test_independent_values_are_other_work(dw, name, one, two):
    steps = "steps: [{run: extra}, {run: fact}]"
    dw.run(f"variables: {{region: {{}}}}\n{steps}", variables={name: one})
    dw.fix()
    refusal(dw.run, variables={name: two})
    dw.plan(f"variables: {{{name}: {{independent: true}}}}\n{steps}")
    refusal(dw.run, variables={name: one})
    assert dw.run(variables={name: two}).status == "done"
    assert [each.run.instance for each in dw.project.overview().failed] == [1]
    assert dw.project.restart(1).status == "done"


def test_independent_runs_do_not_empty_each_others_input(dw):
    dw.configure("variables: {region: {independent: true}}")
    dw.run(variables={"region": "EU"})
    assert "fact loaded the rows of stg, which stage would remove" in refusal(dw.run, variables={"region": "US"})


def test_copies_of_a_step_are_told_apart(dw):
    dw.configure("variables: {n: {type: number}}")
    dw.write("scenarios/one.sql", "insert into log select ${n} where abs(-9223372036854775805 - ${n}) > 0")
    assert dw.run("steps: [{run: one, for_each: {n: [1, 3, 4]}}]").status == "error"
    dw.write("scenarios/one.sql", "insert into log select ${n}")
    refusal(dw.project.run, "one", variables={"n": 1})
    dw.project.run("one", variables={"n": 3})
    follow(dw, refusal(dw.project.restart, 1))
    assert dw.ids("log") == [1, 3, 4]


def test_a_kept_variable_that_is_yet_to_be_advanced_holds_back_its_users(dw):
    dw.configure("variables: {loaded_to: {type: number, default: 0, keep: latest}}")
    dw.run(INCREMENTAL.replace("loaded_to: {type: number, default: 0, keep: latest}", ""))
    assert "before it advanced 'loaded_to'" in refusal(dw.script, "insert into log values (${loaded_to})")
    assert dw.script("insert into log values (0)").status == "done"


def test_an_instance_that_loaded_nothing_makes_way_for_the_same_request(dw):
    dw.query("drop table open")
    dw.run(INCREMENTAL)
    dw.query("create table open (id int)")
    dw.fix()
    refusal(dw.run, variables={"load_date": "2031-01-01"})
    assert (dw.run().status, dw.ids("tgt")) == ("done", [1, 2])
    assert dw.project.status(1).abandoned_by


@pytest.mark.parametrize("through", [False, True])
def test_a_table_that_remaining_steps_load_from_is_not_replaced(dw, through):
    dw.write("scenarios/feed.sql", "delete from src;\ninsert into src values (3)")
    dw.write("scenarios/direct.sql", "insert into tgt select id from src")
    loaders = "{run: stage}, {run: fact}" if through else "{run: direct}"
    dw.run(f"steps: [{{name: gate, sql: select * from late}}, {loaders}]")
    dw.fix()
    follow(dw, refusal(dw.project.run, "feed"))
    assert (dw.project.run("feed").status, dw.ids("tgt")) == ("done", [1, 2])


def test_two_unfinished_instances_finish_in_turn(dw):
    dw.configure("variables: {n: {type: number, independent: true}}")
    dw.write("scenarios/stage.sql", "delete from stg;\ninsert into stg select ${n} from open")
    dw.query("drop table open")
    dw.run("steps: [{run: stage}, {run: fact}]", variables={"n": 1})
    dw.query("create table open as select 1")
    dw.run(variables={"n": 2})
    dw.fix()
    follow(dw, refusal(dw.project.restart, 1))
    assert (dw.project.restart(1).status, dw.ids("tgt")) == ("done", [1, 2])


@pytest.mark.parametrize(("target", "options"), [("fact", {}), ("p", {"select": ["fact"]})])
def test_a_step_that_was_run_alone_is_marked_done(dw, target, options):
    dw.run()
    dw.fix()
    dw.project.run(target, **options)
    message = refusal(dw.project.restart, 1)
    assert suggested(message)[:2] == [["mark-done", "1", "fact"], ["restart", "1"]]
    follow(dw, message)
    assert (dw.project.status(1).status, dw.ids("tgt")) == ("done", [1, 2])


def test_a_step_that_was_run_alone_counts_as_finished(dw):
    dw.run("steps: [{run: fact}, {run: extra}]")
    dw.fix()
    dw.query("insert into stg values (1)")
    dw.project.run("fact")
    for target in ("fact", "p"):
        assert "would repeat (fact)" in refusal(dw.project.run, target)


def test_a_step_alone_that_fails_too_is_left_to_the_first_instance(dw):
    dw.run()
    dw.project.run("fact")
    dw.fix()
    dw.project.restart(1)
    dw.query("delete from src", "insert into src values (3)")
    assert dw.run().status == "done"
    follow(dw, refusal(dw.project.restart, 2))
    assert (dw.ids("tgt"), dw.project.overview().failed) == ([1, 2, 3], [])


def test_a_step_that_another_instance_has_begun_is_finished_there(dw):
    dw.write("scenarios/two.sql", "-- loadplan: {transaction: false}\ninsert into log values (1);\nselect * from late")
    dw.query("drop table open")
    dw.run("steps: [{name: gate, sql: select * from open}, {run: two}]")
    dw.project.run("two")
    dw.query("create table open (id int)")
    dw.fix()
    follow(dw, refusal(dw.project.restart, 1))
    follow(dw, refusal(dw.project.restart, 1))
    assert (dw.project.status(1).status, dw.ids("log")) == ("done", [1])


def fail_at_stage(dw):
    dw.fix()
    dw.query("insert into stg values (0)", "alter table src rename to away")
    dw.run("steps: [{graph: [stage, fact]}]")
    dw.query("alter table away rename to src")


def test_a_step_does_not_run_alone_before_the_one_that_fills_its_source(dw):
    fail_at_stage(dw)
    assert "before stage, without which a new run would run fact" in refusal(dw.project.run, "fact")
    dw.project.run("stage")
    dw.project.run("fact")
    follow(dw, refusal(dw.project.restart, 1))
    assert (dw.project.status(1).status, dw.ids("tgt")) == ("done", [1, 2])


@pytest.mark.parametrize("in_two_runs", [False, True])
def test_a_rebuild_that_ran_too_early_runs_again(dw, in_two_runs):
    dw.write("scenarios/fact.sql", "delete from tgt;\ninsert into tgt select id from stg")
    fail_at_stage(dw)
    dw.project.run("fact")
    if in_two_runs:
        dw.query("alter table tgt rename to away")
        assert dw.project.restart(1).step("stage").status == "done"
        dw.query("alter table away rename to tgt")
    assert (dw.project.restart(1).status, dw.ids("tgt")) == ("done", [1, 2])


def test_a_watermark_in_a_table_is_not_moved_before_its_reader_has_run(dw):
    dw.write("scenarios/pull.sql", "insert into tgt select id from src, late where id > (select max(id) from log)")
    dw.write("scenarios/move.sql", "update log set id = (select max(id) from src)")
    dw.run("steps: [{run: pull}, {run: move}]")
    assert "before pull, without which a new run would run move" in refusal(dw.project.run, "move")


def test_marking_a_step_that_replaces_a_source_needs_force(dw):
    fail_at_stage(dw)
    message = dw.cli("mark-done", 1, "stage", code=3).stderr
    assert "fact would load the old rows of stg again" in message
    assert dw.project.status(1).step("stage").marked_done_by is None
    paste(dw, suggested(message)[1])
    assert (dw.project.restart(1).status, dw.ids("tgt")) == ("done", [0])


def test_an_abandoned_instance_holds_nothing_back_and_needs_no_attention(dw):
    dw.run()
    report = dw.json("abandon", "p")
    assert (report["status"], report["restart_command"], bool(report["abandoned_by"])) == ("error", None, True)
    assert "Abandoned" in dw.cli("status", 1).stdout
    dw.project.abandon(1)
    assert dw.project.sql("select instance_id from v_audit where action = 'abandon'") == [{"instance_id": 1}]
    assert dw.project.overview().failed == []
    assert dw.project.purge(days=0, dry_run=True).kept_for_restart == []
    assert dw.project.preview_run("p").notes == []
    dw.fix()
    paste(dw, suggested(refusal(dw.project.restart, 1))[0])
    assert (dw.project.status(1).abandoned_by, dw.ids("tgt")) == (None, [1, 2])
    assert "nothing to abandon" in refusal(dw.project.abandon, 1)


def test_fresh_abandons_only_what_it_passes(dw):
    dw.run()
    dw.script("insert into log select * from late")
    assert dw.project.preview_run("extra", fresh=True).notes == [
        "Instance 1 of p is unfinished, and would be abandoned."
    ]
    assert "Instance 1 of p was unfinished, and is abandoned" in dw.cli("run", "extra", "--fresh").stdout
    assert [each.run.instance for each in dw.project.overview().failed] == [2]


def test_ignore_leaves_other_plans_instances_unfinished(dw):
    dw.run()
    dw.plan("unfinished: ignore\nsteps: [{run: extra}]", "q")
    assert dw.project.run("q").status == "done"
    assert dw.project.status(1).restart_command == "loadplan restart 1"


def test_resume_finishes_an_instance_with_other_arguments_first(dw):
    dw.run(f"    unfinished: resume{INCREMENTAL}", variables={"load_date": "2031-01-01"})
    dw.fix()
    dw.query("insert into src values (3)")
    assert dw.run(variables={"load_date": "2031-01-02"}).instance == 2
    assert (dw.project.status(1).status, dw.ids("tgt")) == ("done", [1, 2, 3])


# Restarts


def test_redo_runs_finished_steps_again_with_their_dependents(dw):
    dw.write("scenarios/fact.sql", "delete from tgt;\ninsert into tgt select id from stg")
    dw.run()
    dw.query("insert into src values (3)")
    assert dw.json("restart", 1, "--redo", "stage", "--dry-run")["will_run"] == ["stage", "fact"]
    assert dw.project.restart(1, redo=["stage"]).step("extra").status == "done_previously"
    assert (dw.ids("tgt"), dw.ids("more")) == ([1, 2, 3], [1, 2])
    with pytest.raises(InvalidError, match="Did you mean 'stage'"):
        dw.project.restart(1, redo=["stag"])


def test_redo_needs_force_if_a_step_appends(dw):
    dw.run("steps: [{serial: [{run: stage}]}, {run: extra}, {run: fact}]")
    dw.fix()
    message = refusal(dw.project.restart, 1, redo=["stage"])
    assert "extra appends to more" in message
    dw.query("delete from more")
    paste(dw, suggested(message)[0])
    assert (dw.ids("more"), dw.ids("tgt")) == ([1, 2], [1, 2])


@pytest.mark.parametrize(
    "fixed",
    [
        "insert into tgt select count(*) from log",
        "-- loadplan: {needs: [z]}\ninsert into tgt select count(*) from open",
        "-- loadplan: {reads: [log], writes: [tgt]}\ninsert into tgt select count(*) from open",
    ],
)
def test_a_restart_takes_its_order_from_the_present_code(dw, fixed):
    dw.write("scenarios/a.sql", "insert into tgt select count(*) from typo")
    dw.write("scenarios/z.sql", "insert into log select 1 from late;\ninsert into open values (1)")
    dw.run("steps: [{graph: [a, z]}]")
    dw.query("create table late as select 1")
    dw.write("scenarios/a.sql", fixed)
    assert dw.project.restart(1, jobs=1).step("a").needs == ["z"]
    assert (dw.ids("tgt"), dw.project.status(1).step("a").needs) == ([1], ["z"])


@pytest.mark.parametrize("source", ["log", "log, late"])
def test_a_restart_refuses_an_order_that_has_become_an_error(dw, source):
    dw.write("scenarios/a.sql", f"insert into tgt select log.id from {source}")
    dw.write("scenarios/z.sql", "insert into more select * from late")
    dw.run("steps: [{graph: [a, z]}]")
    dw.write("scenarios/z.sql", "insert into log select * from tgt")
    with pytest.raises(InvalidError, match="wait for each other"):
        dw.project.restart(1)


def test_a_finished_step_that_belongs_after_a_remaining_one_is_redone(dw):
    dw.write("scenarios/a.sql", "delete from tgt;\ninsert into tgt select count(*) from log")
    dw.write("scenarios/z.sql", "insert into lgo values (1)")
    dw.run("steps: [{graph: [a, z]}]")
    dw.write("scenarios/z.sql", "insert into log values (1)")
    message = refusal(dw.project.restart, 1)
    assert suggested(message)[0] == ["restart", "1", "--redo", "a"]
    follow(dw, message)
    assert dw.ids("tgt") == [1]


def test_a_restart_follows_renamed_scripts(dw):
    dw.run()
    rename(dw, "scenarios/extra.sql", "scenarios/extra2.sql")
    rename(dw, "scenarios/fact.sql", "scenarios/fact2.sql", " or 1")
    dw.fix()
    assert (dw.project.restart(1).status, dw.ids("tgt"), dw.ids("more")) == ("done", [1, 2], [1, 2])


def test_a_restart_follows_a_renamed_plan(dw):
    steps = "steps: [{name: a, sql: insert into log values (1)}, {name: b, sql: insert into %s values (1)}]"
    dw.run(steps % "typo")
    (dw.folder / "plans/p.yaml").unlink()
    dw.plan(steps % "tgt", "q")
    follow(dw, refusal(dw.project.run, "q"))
    assert (dw.ids("log"), dw.ids("tgt")) == ([1], [1])


CHECK = "{name: check, sql: select * from late}"
TIDY = "\nexception: tidy\nexceptions: {tidy: [{name: clean, sql: delete from stg}]}"


def test_a_restart_does_not_skip_a_step_whose_rows_a_handler_has_removed(dw):
    dw.run("steps: [{run: stage}, {run: fact}]" + TIDY)
    dw.fix()
    message = refusal(dw.project.restart, 1)
    assert "the handler's step clean has removed rows" in message
    follow(dw, message)
    assert dw.ids("tgt") == [1, 2]


def test_a_restart_notices_that_a_handler_has_undone_a_load(dw):
    dw.run(f"steps: [{{run: extra}}, {CHECK}]" + TIDY.replace("stg", "more"))
    dw.fix()
    paste(dw, [*suggested(refusal(dw.project.restart, 1))[0], "--force"])
    assert dw.ids("more") == [1, 2]


def test_a_handler_may_clear_a_table_that_has_been_read(dw):
    dw.run(f"steps: [{{run: stage}}, {{name: load, sql: insert into tgt select id from stg}}, {CHECK}]" + TIDY)
    dw.fix()
    assert (dw.project.restart(1).status, dw.ids("tgt")) == ("done", [1, 2])


def test_a_tolerated_step_is_not_retried_on_the_rows_of_a_later_load(dw):
    dw.run("steps: [{run: stage}, {max_errors: 1, parallel: [{run: fact}]}]")
    dw.fix()
    dw.query("update src set id = id + 2")
    dw.project.run("stage")
    assert "instance 2 of stage has removed rows" in refusal(dw.project.restart, 1, failed_only=True)


@pytest.mark.parametrize("tasks", [f"{{run: extra}}, {CHECK}", f"{CHECK}, {{run: extra}}"])
def test_a_part_of_an_unfinished_procedure_does_not_run_alone(dw, tasks):
    dw.write("scenarios/both.yaml", f"procedure: [{tasks}]")
    dw.run("steps: [{run: both}]")
    dw.fix()
    follow(dw, refusal(dw.project.run, "extra"))
    assert dw.ids("more") == [1, 2]


def test_no_rows_land_in_a_table_that_is_read_and_yet_to_be_cleared(dw):
    dw.write("scenarios/feed.sql", "insert into stg select id from src")
    dw.project.run("feed")
    load, clear = "{name: load, sql: insert into tgt select id from stg}", "{name: clear, sql: delete from stg}"
    dw.run(f"steps: [{load}, {CHECK}, {clear}]")
    dw.fix()
    dw.query("update src set id = id + 2")
    follow(dw, refusal(dw.project.run, "feed"))
    dw.project.run("feed")
    dw.run()
    assert dw.ids("tgt") == [1, 2, 3, 4]


def test_a_running_load_keeps_its_staging_table_to_itself(dw):
    dw.fix()
    dw.plan(f"steps: [{{run: stage}}, {{name: pause, shell: '{gate('go')}'}}, {{run: fact}}]")
    dw.plan("steps: [{name: other, sql: 'delete from stg; insert into stg values (9)'}]", "other")
    process = dw.start("run", "p")
    dw.reach("go")
    assert dw.project.run("extra").status == "done"
    assert "one replaces while the other loads from it" in refusal(dw.project.run, "other")
    dw.write("go", "")
    assert (process.wait(), dw.ids("tgt")) == (0, [1, 2])


def test_a_backfill_counts_a_date_that_was_loaded_with_the_same_database_under_db(dw):
    dw.plan("steps: [{run: extra}]")
    dw.project.run("p", db=dw.url, variables={"load_date": "2020-03-01"})
    assert (dw.project.backfill("p", "2020-03-01", "2020-03-01").status, dw.ids("more")) == ("done", [1, 2])


RELOAD = "{name: reload, sql: 'delete from stg; insert into stg select id from src'}"
APPEND = "{name: append, sql: insert into tgt select id from stg}"


def fail_before_staging(dw, staging, steps):
    """The first night is whole. In the second, `s` fails before it stages the new rows."""
    dw.plan(f"steps: [{{name: gate, sql: select * from open}}, {staging}]", "s")
    dw.plan(f"steps: [{steps}]")
    assert [dw.project.run(plan).status for plan in ("s", "p")] == ["done", "done"]
    dw.query("update src set id = id + 2", "drop table open")
    assert dw.project.run("s").status == "error"
    dw.query("create table open (id int)")


@pytest.mark.parametrize(
    ("staging", "steps"),
    [
        (RELOAD, APPEND),
        ("{name: clear, sql: delete from stg}, {name: fill, sql: insert into stg select id from src}", APPEND),
        (RELOAD.replace("{", "{reads: [src], writes: [stg], "), APPEND),
        (RELOAD, "{name: fill, sql: 'insert into tgt select stg.id from stg left join log on log.id = stg.id'}"),
        (
            RELOAD,
            "{name: clear, sql: 'delete from more; insert into more select id from stg'}, "
            + APPEND.replace("stg", "more"),
        ),
    ],
)
def test_an_append_waits_for_the_plan_that_has_yet_to_replace_its_source(dw, staging, steps):
    fail_before_staging(dw, staging, steps)
    follow(dw, refusal(dw.run))
    assert (dw.run().status, dw.ids("tgt")) == ("done", [1, 2, 3, 4])


@pytest.mark.parametrize(
    ("steps", "rows"),
    [
        ("{name: fill, sql: insert into tgt select id from stg where id not in (select id from tgt)}", [1, 2]),
        ("{name: clear, sql: delete from tgt}, " + APPEND, [1, 2]),
        (APPEND + ", {name: clear, sql: delete from stg}", [1, 2]),
        (RELOAD.replace("from src", "from src where id > 0") + ", " + APPEND, [1, 2, 3, 4]),
    ],
)
def test_loads_that_cannot_double_pass_an_unfinished_staging_plan(dw, steps, rows):
    fail_before_staging(dw, RELOAD, steps)
    assert (dw.run().status, dw.ids("tgt")) == ("done", rows)
