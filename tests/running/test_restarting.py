import pytest
from support.workbench import statuses

from loadplan import InvalidError, RefusedError


def leaf(name, extra=""):
    """Leaves its name in the trace, unless the file NAME.broken exists."""
    return f"{{name: {name}, shell: test ! -e {name}.broken; echo {name} >> trace{extra and ', '}{extra}}}"


def mend(bench, name):
    (bench.folder / f"{name}.broken").unlink()


def test_a_restart_adds_a_run_and_links_to_earlier_sessions(bench):
    bench.write("b.broken", "")
    first = bench.run(f"steps: [{leaf('a')}, {leaf('b')}, {leaf('c')}]")
    mend(bench, "b")
    second = bench.project.restart("p")
    assert (second.instance, second.run, second.global_id) == (1, 2, first.global_id)
    assert (second.load_timestamp, second.load_date) == (first.load_timestamp, first.load_timestamp[:10])
    assert statuses(second) == {"a": "done_previously", "b": "done", "c": "done"}
    assert second.step("a").session_id == first.step("a").session_id
    assert statuses(bench.project.status(1, run=1)) == {"a": "done", "b": "error", "c": "not_run"}
    assert bench.project.status() == second
    assert bench.lines() == ["a", "b", "c"]
    with pytest.raises(RefusedError, match="nothing to restart"):
        bench.project.restart(1)


@pytest.mark.parametrize(("failed_only", "again"), [(False, ["b", "c", "d"]), (True, ["c", "d"])])
def test_the_preview_is_what_then_runs(bench, failed_only, again):
    bench.write("c.broken", "")
    bench.run(
        f"steps: [{leaf('a')}, {{name: mart, restart: all_children, serial: [{leaf('b')}, {leaf('c')}]}}, {leaf('d')}]"
    )
    mend(bench, "c")
    preview = bench.project.preview_restart(1, failed_only=failed_only)
    reasons = {step.name: (step.action, step.reason) for step in preview.steps}
    assert reasons["a"] == ("skip", "done in run 1")
    assert reasons["b"] == (("skip", "done in run 1") if failed_only else ("run", "mart restarts all its children"))
    assert len(bench.project.runs()) == 1
    bench.project.restart(1, failed_only=failed_only)
    assert preview.will_run == bench.lines()[2:] == again


def test_the_preview_admits_a_branch_that_hangs_on_a_refresh(on):
    bench = on("sqlite", "variables: {n: {type: number, refresh: select 1}}")
    bench.plan(
        f"steps: [{leaf('a')}, {{case: n, refresh: [n], "
        f"when: [{{equals: 1, steps: [{leaf('b')}]}}], else: [{leaf('c')}]}}]"
    )
    preview = bench.project.preview_run("p")
    assert {step.name: step.action for step in preview.steps if step.is_leaf} == {
        "a": "run",
        "b": "maybe",
        "c": "maybe",
    }
    assert not (bench.folder / ".loadplan").exists()


def test_a_container_keeps_its_refreshed_value_and_a_fresh_step_refreshes_again(on):
    bench = on("sqlite", "variables: {n: {type: number, refresh: select count(*) from t}}")
    bench.query("create table t (n int)")
    bench.write("broken", "")
    bench.run("""
        steps:
          - refresh: [n]
            restart: all_children
            serial:
              - {name: add, sql: insert into t values (1)}
              - {name: kept, shell: echo kept $n >> trace}
              - {name: fresh, refresh: [n], shell: echo fresh $n >> trace; test ! -e broken}
    """)
    (bench.folder / "broken").unlink()
    bench.project.restart(1)
    assert bench.lines() == ["kept 0", "fresh 1", "kept 0", "fresh 2"]


def test_mark_done_is_recorded_and_outlasts_all_children(bench):
    bench.write("b.broken", "")
    bench.run(f"restart: all_children\nsteps: [{leaf('a')}, {leaf('b')}, {leaf('c')}]")
    with pytest.raises(RefusedError, match="a is done"):
        bench.project.mark_done(1, "a")
    with pytest.raises(InvalidError, match="Did you mean 'b'"):
        bench.project.mark_done(1, "B")
    marked = bench.project.mark_done(1, "b").step("b")
    assert marked.marked_done_by
    assert marked.marked_done_at
    assert statuses(bench.project.restart(1)) == {"a": "done", "b": "done_previously", "c": "done"}
    assert bench.project.sql("select action, step from v_audit")[1] == {"action": "mark-done", "step": "b"}


def test_failed_only_retries_the_tolerated_failures_of_a_warning_run(bench):
    bench.write("b.broken", "")
    assert (
        bench.run(f"steps: [{{max_errors: 1, parallel: [{leaf('a')}, {leaf('b')}]}}, {leaf('c')}]").status == "warning"
    )
    mend(bench, "b")
    with pytest.raises(RefusedError, match="--failed-only"):
        bench.project.restart(1)
    assert bench.project.restart(1, failed_only=True).status == "done"
    assert bench.lines() == ["a", "c", "b"]


def test_a_finished_script_that_is_now_broken_holds_nothing_up(on):
    bench = on("sqlite")
    bench.write("scenarios/a.sql", "select 1")
    bench.write("b.broken", "")
    bench.run(f"steps: [{{run: a}}, {leaf('b')}]")
    bench.write("scenarios/a.sql", "select 'unclosed")
    mend(bench, "b")
    assert bench.project.restart(1).status == "done"


def test_startup_values_and_defaults_are_frozen(bench):
    bench.configure("variables: {x: {default: one}, y: {default: one}, z: {nullable: true}}")
    bench.run("steps: [{name: a, shell: echo $x $y $z >> trace; exit 1}]", variables={"x": "given"})
    bench.configure("variables: {x: {default: two}, y: {default: two}, z: {default: two}}")
    with pytest.raises(InvalidError, match="keeps its startup values"):
        bench.project.restart(1, variables={"x": "other"})
    bench.project.restart(1)
    assert bench.lines() == ["given one", "given one"]


def test_operators_switch_steps_and_plans_without_touching_a_file(bench):
    bench.plan(f"steps: [{leaf('a')}, {leaf('b', 'enabled: false')}]")
    bench.cli("disable", "p", "a")
    bench.cli("enable", "p", "b")
    assert statuses(bench.run()) == {"a": "skipped", "b": "done"}
    bench.cli("disable", "p")
    assert "loadplan enable p" in bench.cli("run", "p", code=3).stderr
    bench.project.enable("p")
    bench.project.enable("p", "a")
    assert statuses(bench.run()) == {"a": "done", "b": "done"}
    assert "Did you mean 'a'" in bench.cli("disable", "p", "A", code=2).stderr


def test_a_handler_runs_when_the_default_database_is_down(bench):
    bench.use("postgresql:///db?host=/no/such/folder")
    report = bench.run(
        "exception: e\nsteps: [{name: a, sql: select 1}]\n"
        "exceptions: {e: [{name: page, shell: echo $error_step >> trace}]}"
    )
    assert "cannot connect to 'db'" in report.error
    assert bench.lines() == ["root_step"]


def test_status_shows_what_a_refresh_gave(on):
    bench = on("sqlite", "variables: {n: {type: number, default: 0, refresh: select 41 + 1}}")
    assert bench.run(f"steps: [{leaf('a', 'refresh: [n]')}]").step("a").values == {"n": "42"}
    assert "n=42" in bench.cli("status").stdout


@pytest.mark.parametrize(
    ("earlier", "above", "command"),
    [
        (leaf("a", "on_error: ignore"), "", "loadplan mark-done 1 'the end'"),
        (leaf("a", "on_error: ignore"), "restart: all_children", "loadplan restart 1"),
        (f"{{parallel: [{leaf('a')}], max_errors: 1}}", "", "loadplan restart 1 --failed-only"),
    ],
)
def test_after_only_if_the_command_to_type_gets_further(bench, earlier, above, command):
    bench.write("a.broken", "")
    report = bench.run(f"{above}\nsteps: [{earlier}, {{name: the end, shell: 'true', only_if: clean}}]")
    assert report.restart_command == command
    mend(bench, "a")
    if "mark-done" in command:
        assert bench.project.mark_done(1, "the end").restart_command == "loadplan restart 1"
    assert bench.project.restart(1, failed_only="--failed-only" in command).status != "error"


def test_no_restart_is_offered_to_a_step_that_a_mark_keeps_from_running(bench):
    bench.write("a.broken", "")
    bench.run(f"steps: [{leaf('a')}, {leaf('b', 'only_if: clean')}]")
    bench.project.mark_done(1, "a")
    report = bench.project.restart(1)
    assert "a was marked done. While that stands, no restart runs this step" in report.step("b").error
    assert report.restart_command == "loadplan mark-done 1 b"
