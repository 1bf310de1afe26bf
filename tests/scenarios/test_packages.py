import pytest

from loadplan import RefusedError


def package(bench, text):
    bench.write("scenarios/s.yaml", text)
    return bench.project.run("s")


def test_a_bounded_loop_with_variables(on):
    bench = on("sqlite", "variables: {n: {type: number}, most: {type: number, refresh: select count(*) from t}}")
    bench.query("create table t (n int)")
    text = """
        package:
          - {name: start, set: {n: 10}}
          - {name: add, sql: "insert into t values (${n})", max_visits: %d}
          - {name: next, increment: n}
          - {name: look, refresh: [most]}
          - {name: more, evaluate: most, less_than: 3, on_true: add}
    """
    assert "more than 2 times" in package(bench, text % 2).error
    bench.write("scenarios/s.yaml", text % 3)
    assert bench.project.restart(1, failed_only=True).step("s").values == {"n": "13", "most": "3"}
    assert bench.column("select n from t") == [10, 11, 12]


LINKED = """
restart: failed_step
package:
  - {name: first, shell: echo first >> trace}
  - {name: load, shell: echo load >> trace; test -e mended, retry: {attempts: 2}, on_failure: clean_up, on_success: end}
  - {name: clean_up, shell: echo clean $error_step >> trace, on_success: %s}
"""


def test_a_failure_link_that_leads_to_fail_resumes_at_the_step_that_failed(bench):
    step = package(bench, LINKED % "fail").step("s")
    assert (step.status, step.return_code) == ("error", "1")
    assert "(in load)" in step.error
    bench.write("mended", "")
    assert bench.project.restart(1).status == "done"
    assert bench.lines() == ["first", "load", "load", "clean load", "load"]


def test_a_failure_link_that_leads_to_the_end_is_a_warning(bench):
    assert package(bench, LINKED % "end").status == "warning"


@pytest.mark.parametrize(
    ("restart", "trace"), [("failed_task", "0ab"), ("failed_step", "0aab"), ("new_session", "0a0ab")]
)
def test_restart_types_with_a_procedure_inside(bench, restart, trace):
    bench.write(
        "scenarios/inner.yaml",
        "procedure: [{name: a, shell: echo a >> trace}, {name: b, shell: test -e mended; echo b >> trace}]",
    )
    package(bench, f"restart: {restart}\npackage: [{{name: zero, shell: echo 0 >> trace}}, {{run: inner}}]")
    bench.write("mended", "")
    assert bench.project.restart(1).status == "done"
    assert "".join(bench.lines()) == trace


def test_a_timeout_follows_no_link(bench):
    bench.write(
        "scenarios/s.yaml",
        "timeout: 0.3\npackage: [{name: a, shell: sleep 600, on_failure: b}, {name: b, shell: touch b}]",
    )
    assert bench.project.run("s").step("s").return_code == "TIMEOUT"
    assert not (bench.folder / "b").exists()


def test_a_failure_that_was_handled_long_ago_is_not_where_it_resumes(bench):
    text = """
        restart: failed_step
        package:
          - {name: try, shell: "false", on_failure: other_way, on_success: load}
          - {name: other_way, shell: "true"}
          - {name: load, shell: echo load >> trace}
          - {name: give_up, shell: "true", on_success: %s}
    """
    assert "give_up leads to fail" in package(bench, text % "fail").error
    bench.write("scenarios/s.yaml", text % "end")
    bench.project.restart(1)
    assert bench.lines() == ["load"]


def test_rows_that_a_failure_link_may_have_undone_are_neither_repeated_nor_skipped_unasked(on):
    bench = on("sqlite")
    bench.query("create table t (n int)")
    load = "insert into t values (1); commit; insert into t select n from late"
    package(
        bench,
        f"package: [{{name: load, sql: {load}, on_failure: tell, on_success: end}}, "
        f"{{name: tell, shell: 'true', on_success: fail}}]",
    )
    with pytest.raises(RefusedError, match="other steps have run since"):
        bench.project.restart(1, failed_only=True)


def test_an_ignored_failure_is_not_where_a_retry_resumes(on):
    bench = on("sqlite", "variables: {n: {type: number, default: 0}}")
    bench.query("create table t (n int)")
    text = """
        retry: {attempts: 3}
        package:
          - {name: drop, sql: drop table nothing_here, on_error: ignore}
          - {name: load, sql: insert into t values (1)}
          - {name: check, evaluate: n, equals: 0, on_true: fail}
    """
    assert "check leads to fail" in package(bench, text).error
    assert bench.column("select n from t") == [1]


@pytest.mark.parametrize(("clean_up", "undoes"), [("delete from work", True), ("insert into log values (1)", False)])
def test_a_step_is_not_resumed_once_its_input_has_been_cleaned_away(on, clean_up, undoes):
    bench = on("sqlite")
    bench.query("create table work (n int)", "create table log (n int)")
    text = """
        package:
          - {name: fill, sql: insert into work values (1)}
          - {name: load, sql: insert into late select n from work, on_failure: clean_up, on_success: end}
          - {name: clean_up, sql: %s, on_success: fail}
    """
    package(bench, text % clean_up)
    bench.query("create table late (n int)")
    if undoes:
        with pytest.raises(RefusedError, match="clean_up has since changed work"):
            bench.project.restart(1, failed_only=True)
    bench.project.restart(1, failed_only=not undoes, repeat=undoes)
    assert bench.column("select n from late") == [1]


def test_a_clean_up_that_failed_is_finished_and_then_the_load_is_tried_again(bench):
    text = """
        restart: failed_step
        package:
          - {name: load, shell: test -e mended, on_failure: tell, on_success: end}
          - {name: tell, shell: test -e mended, on_success: fail}
    """
    error = package(bench, text).step("s").error
    assert error.startswith("scenarios/s.yaml:4: the script exited with code 1\n(in tell)")
    assert "(in load)" in error
    bench.write("mended", "")
    assert "goes back to load" in bench.project.restart(1).error
    assert bench.project.restart(1).status == "done"
