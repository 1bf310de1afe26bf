"""A run does not go by a kept value that is behind or ahead of the rows."""

import pytest
from support.increments import PLAN, arrive, choose, edit, is_exact, night, prepared, refusal

ADVANCE = '  - {name: advance, set: {loaded_to: "${newest}"}, serial: []}\n'
MART = '  - {name: mart, shell: "test ! -e broken"}\n'
FRAGILE = PLAN.replace(MART, "").replace("serial: []", 'shell: "test ! -e broken"')


@pytest.fixture
def dw(on):
    return prepared(on("sqlite"))


def switched_off(bench):
    bench.project.disable("p", "advance")
    bench.project.run("p")
    bench.project.enable("p", "advance")


def marked_done(bench):
    bench.run(FRAGILE)
    bench.project.mark_done(1, "advance")
    bench.project.restart(1)


def ignored(bench):
    bench.run(FRAGILE.replace("name: advance", "name: advance, on_error: ignore"))


def ignored_in_a_package(bench):
    package = """
        package:
          - {name: load, sql: "insert into target select n from source where n > ${loaded_to}"}
          - {name: mart, shell: "test ! -e broken", on_failure: end}
          - {name: advance, set: {loaded_to: "${newest}"}}
    """
    bench.write("scenarios/s.yaml", package)
    bench.run(PLAN.partition("steps:")[0] + "steps: [{run: s}]")


@pytest.mark.parametrize("first_night", [switched_off, marked_done, ignored, ignored_in_a_package])
def test_rows_that_were_loaded_without_moving_the_value_are_not_loaded_again(dw, first_night):
    broken = dw.write("broken", "")
    edit(dw, "plans/p.yaml", "test ! -e broken", "true")
    first_night(dw)
    broken.unlink()
    assert "instance 1 loaded later rows without moving it" in refusal(dw)
    dw.project.set_variable("loaded_to", 1)
    night(dw)
    night(dw)
    assert is_exact(dw)


def test_it_is_noticed_before_the_earlier_run_has_written_its_last_marks(dw, monkeypatch):
    monkeypatch.setattr("loadplan.operations.runs.kept_values.RunValues.end", lambda self: False)
    dw.write("broken", "")
    ignored(dw)
    assert "without moving it" in refusal(dw)


def test_a_restart_that_makes_up_for_a_tolerated_loader_settles_it(dw):
    other = '  - {max_errors: 1, parallel: [{name: other, shell: "test ! -e broken; echo $loaded_to"}]}\n'
    broken = dw.write("broken", "")
    assert dw.run(PLAN.replace(MART, other)).status == "warning"
    broken.unlink()
    assert "'loadplan restart 1 --failed-only'" in refusal(dw)
    dw.project.restart(1, failed_only=True)
    night(dw)
    assert is_exact(dw)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("insert into", "delete from target where n > ${loaded_to}; insert into"),
        ("where", "where n not in (select n from target) and"),
    ],
)
def test_a_loader_that_may_repeat_its_rows_goes_on(dw, old, new):
    edit(dw, "plans/p.yaml", old, new)
    switched_off(dw)
    night(dw)
    assert is_exact(dw)


def test_a_number_that_may_be_no_watermark_is_confirmed_after_an_old_range(dw):
    dw.plan(PLAN.replace("max(n)", "count(*)").replace('sql: "insert', 'shell: "echo $loaded_to # insert'))
    night(dw)
    dw.project.run("p", variables={"loaded_to": 0, "newest": 1})
    choose(dw, refusal(dw), "holds the rows up to 2")
    assert dw.run().variables["loaded_to"] == 2


def test_a_value_that_was_stored_before_its_loader_holds_back_a_new_run(dw):
    broken = dw.write("broken", "")
    gate = MART.replace("}", ", writes: []}")
    dw.run(PLAN.replace(ADVANCE, "").replace(MART, "").replace("steps:\n", f"steps:\n{ADVANCE}{gate}"))
    broken.unlink()
    arrive(dw)
    assert "after it advanced 'loaded_to'" in refusal(dw)
    dw.project.restart(1)
    night(dw)
    assert is_exact(dw)


def test_another_context_with_the_same_database_does_not_start_from_the_default(on):
    bench = prepared(on("sqlite", "contexts: {prod: {}}"))
    night(bench)
    choose(bench, refusal(bench, context="prod"), "if it continues")
    night(bench, context="prod")
    assert is_exact(bench)
