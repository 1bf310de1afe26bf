import pytest
from support.engines import CLOCK, Run, case, committed, graph, leaf, parallel, plan, serial, step, when

from loadplan.model.states import CANCELLED
from loadplan.model.tree import ROOT


def test_serial_resumes_at_the_first_child_that_has_not_succeeded():
    run = Run(plan("a", "b", "c")).finish(failing="b").restart().finish()
    assert (run.started, run.statuses("a b c root_step")) == (["b", "c"], "done_previously done done done")


@pytest.mark.parametrize("container", [parallel, graph])
def test_parallel_and_graph_resume_each_child_that_has_not_succeeded(container):
    tree = plan(container("p", "a", serial("s", "b", "c"), "d"))
    assert Run(tree).finish(failing="c d").restart().finish().started == ["c", "d"]


@pytest.mark.parametrize("container", [serial, parallel, graph])
def test_all_children_starts_every_descendant_afresh(container):
    tree = plan("before", container("p", serial("s", "a", leaf("b", restart="failed_task")), restart="all_children"))
    run = Run(tree).begin().end("before").end("a").fail("b", progress=committed(1)).restart().finish()
    assert (run.started, run.resumed["b"]) == (["a", "b"], None)


def test_all_children_leaves_a_container_that_succeeded_alone():
    tree = plan(serial("s", "a", restart="all_children"), "b")
    assert Run(tree).finish(failing="b").restart().finish().started == ["b"]


@pytest.mark.parametrize(("restart", "started"), [(None, "us"), ("all_children", "other")])
def test_a_case_resumes_its_branch_unless_it_starts_afresh(restart, started):
    choice = case("c", "region", when("w", "equals", "US", "us"), step("else", "else", "other"), refresh=("region",))
    run = Run(plan(choice, restart=restart)).finish(failing="us", fetched="US").restart().finish(fetched="EU")
    assert run.started == [started]


@pytest.mark.parametrize(
    ("restart", "mode", "resumes", "undecided"),
    [
        (None, "default", False, ["a"]),
        (None, "failed_only", True, []),
        (None, "repeat", False, []),
        ("new_session", "default", False, []),
        ("new_session", "failed_only", True, []),
        ("failed_step", "default", True, []),
        ("failed_task", "default", True, []),
        ("failed_task", "repeat", False, []),
    ],
)
def test_a_partly_committed_script_resumes_with_its_values_or_starts_over(restart, mode, resumes, undecided):
    first = Run(plan(leaf("a", restart=restart, refresh=("region",)))).begin().end("a", value="old")
    run = first.fail("a", progress=committed(2)).restart(mode).finish(fetched="new")
    assert [node.name for node in run.resumption.undecided] == undecided
    assert (run.resumed["a"], run.values["a"]["region"]) == ((committed(2), "old") if resumes else (None, "new"))


def test_a_script_that_committed_no_row_changes_starts_over_unasked():
    run = Run(plan("a")).begin().fail("a", progress=committed(2, changed_rows=False)).restart().finish()
    assert (run.resumption.undecided, run.resumed["a"]) == ([], None)


@pytest.mark.parametrize("retried", ["a", "s"])
def test_a_retry_resumes_after_what_committed(retried):
    tree = plan(serial("s", leaf("a", attempts=1 + (retried == "a")), attempts=2))
    assert Run(tree).begin().fail("a", progress=committed(2)).fire(retried, 0).resumed["a"] == committed(2)


def test_what_committed_is_remembered_when_the_resumed_session_is_cancelled_before_it_begins():
    second = Run(plan("a")).begin().fail("a", progress=committed(2)).restart("failed_only")
    assert second.begin().stop().end("a", CANCELLED).restart("failed_only").finish().resumed["a"] == committed(2)


def test_a_container_in_error_keeps_its_values_and_steps_that_start_afresh_refresh_again():
    tree = plan(serial("s", leaf("a", refresh=("size",)), refresh=("region",), restart="all_children"))
    values = Run(tree).finish(failing="a", fetched="1").restart().finish(fetched="2").values["a"]
    assert (values["region"], values["size"]) == ("1", "2")


def test_a_restart_keeps_the_load_timestamp_and_date():
    run = Run(plan("a", restart="all_children")).finish(failing="a").restart().finish()
    assert (run.refreshed, run.values["a"]["load_timestamp"], run.values["a"]["load_date"]) == ([], CLOCK, "2027-03-01")


def test_a_mark_skips_its_subtree_for_good_also_under_all_children():
    first = Run(plan("a", serial("s", "b", "c"), "d", restart="all_children")).finish(failing="b")
    third = first.restart(marks="s").finish(failing="d").restart(marks="s").finish()
    assert third.started == ["a", "d"]
    assert third.statuses("s b c") == "done_previously done_previously done_previously"
    assert (third["s"].reason, third["b"].reason) == ("marked done by ann", "s was marked done by ann")


def test_a_marked_step_keeps_the_order_but_does_not_block():
    tree = plan(graph("g", leaf("c", needs=["b"]), leaf("b", needs=["a"]), "a"))
    assert Run(tree).finish(failing="a").restart(marks="b").finish(failing="a").started == ["a", "c"]


def test_failed_only_repeats_nothing_that_finished_even_in_a_retry():
    first = Run(plan(serial("s", "a", "b", restart="all_children", attempts=2))).finish(failing="b")
    assert first.restart("failed_only").finish(failing="b").started == ["b", "b"]


def test_failed_only_retries_tolerated_failures_but_not_ignored_ones():
    tree = plan(parallel("p", "a", "b", max_errors=1), leaf("c", ignore_error=True), "d")
    run = Run(tree).finish(failing="a c").restart("failed_only").finish()
    assert (run.started, run[ROOT].status) == (["a"], "done")


def test_a_plain_restart_leaves_a_tolerated_failure_and_still_warns():
    run = Run(plan(parallel("p", "a", max_errors=1), "b")).finish(failing="a b").restart().finish()
    assert (run.started, run[ROOT].status) == (["b"], "warning")


def test_only_if_clean_fails_after_a_mark_but_not_before_one():
    first = Run(plan("a", leaf("publish", only_if_clean=True), "z")).finish(failing="a")
    assert "only_if is clean, and a was marked done" in first.restart(marks="a").finish()["publish"].error
    assert first.restart(marks="z").finish().started == ["a", "publish"]


def test_a_restart_does_not_get_past_only_if_by_reaching_it_before_the_ignored_failure():
    slow = serial("t", "b", leaf("c", ignore_error=True), "d")
    tree = plan(parallel("p", serial("s", "a", leaf("publish", only_if_clean=True)), slow))
    run = Run(tree).begin().end("b").fail("c").end("a").fail("d").restart().finish()
    assert (run.started, run["publish"].status) == (["d"], "error")


def test_only_if_clean_lets_its_own_step_resume():
    tree = plan(serial("publish", leaf("a", ignore_error=True), "b", "c", only_if_clean=True))
    assert Run(tree).finish(failing="a b").restart(marks="b").finish().started == ["c"]


def test_only_a_leaf_that_runs_again_says_why():
    run = Run(plan(serial("s", "a", "b", "c"))).finish(failing="b").restart()
    assert [node.why for node in run.engine.nodes[3:]] == ["failed in run 1", "did not run in run 1"]
    assert [run.begin()[name].reason for name in "sbc"] == [None, "runs again: it failed in run 1", None]
    run.finish()
    assert [run[name].reason for name in "sabc"] == [None, "done in run 1", "ran again: it failed in run 1", None]


def test_reasons_name_the_attempt_the_container_and_what_committed():
    run = Run(plan(leaf("a", attempts=2))).begin().fail("a", progress=committed(2)).finish()
    assert run["a"].reason == "ran again: it failed in attempt 1; resumes after its 2 committed statements"
    run = Run(plan(serial("s", "a", "b", "c", restart="all_children"))).finish(failing="b").restart().finish()
    assert (run["a"].reason, run["c"].reason) == ("ran again: s restarts all its children", None)
