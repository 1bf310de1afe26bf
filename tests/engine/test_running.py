import pytest
from support.engines import Run, case, committed, graph, leaf, parallel, plan, serial, step, when

from loadplan.engine.simulation import Simulation
from loadplan.engine.slots import Claim
from loadplan.model.conditions import Condition
from loadplan.model.states import CANCELLED, FAILED, STOPPED, TIMEOUT, UNKNOWN_OUTCOME
from loadplan.model.tree import ROOT, Need

ALERT = {"alert": ["page"]}

# Serial and parallel


def test_serial_runs_in_order_and_fails_at_the_first_failure():
    run = Run(plan("a", "b", "c")).finish(failing="b")
    assert run.started == ["a", "b"]
    assert run.statuses("a b c root_step") == "done error not_run error"
    assert (run[ROOT].error, run["c"].reason) == ("b: b broke", "b failed")


@pytest.mark.parametrize("kind", ["serial", "parallel", "graph"])
def test_an_empty_container_succeeds(kind):
    assert Run(plan(step(kind, "empty"))).finish().statuses("empty root_step") == "done done"


def test_parallel_starts_all_its_children():
    assert Run(plan(parallel("p", "a", "b", "c"))).begin().started == ["a", "b", "c"]


def test_max_parallel_holds_children_back():
    run = Run(plan(parallel("p", "a", "b", "c", max_parallel=2))).begin()
    assert run.started == ["a", "b"]
    assert run.end("b").started == ["a", "b", "c"]


@pytest.mark.parametrize(("failing", "status"), [("", "done"), ("a", "warning"), ("a b", "error")])
def test_parallel_tolerates_up_to_max_errors(failing, status):
    run = Run(plan(parallel("p", "a", "b", "c", max_errors=1))).finish(failing)
    assert run.statuses("c p root_step") == f"done {status} {status}"


def test_past_the_limit_all_children_cancels_the_rest():
    run = Run(plan(parallel("p", "a", "b", "c", restart="all_children")), slots=2).begin().fail("a")
    assert run.cancels == {"b": True}
    run.finish()
    assert run.statuses("a b c p") == "error error not_run error"
    assert (run["b"].return_code, run["p"].error) == (CANCELLED, "a: a broke")


def test_cancelling_siblings_lets_a_running_handler_finish():
    tree = plan(parallel("p", leaf("a", exception="alert"), "b", restart="all_children"), handlers=ALERT)
    run = Run(tree).begin().fail("a").fail("b")
    assert run.cancels == {}
    assert run.finish().statuses("page p") == "done error"


def test_a_session_that_gives_way_unasked_is_a_failure():
    run = Run(plan("a", "b")).begin().end("a", CANCELLED)
    assert run.statuses("a b root_step") == "error not_run error"


# Case


def test_case_takes_the_first_enabled_match():
    branches = [when(name, "equals", "EU", f"in_{name}", enabled=name != "off") for name in ("off", "first", "second")]
    run = Run(plan(case("c", "region", *branches, step("else", "else", "in_else")))).finish()
    assert run.started == ["in_first"]
    assert run["c"].reason == "region is EU: takes first"
    assert (run["in_else"].status, run["in_else"].reason) == ("skipped", "branch not taken: region is EU")


@pytest.mark.parametrize(("value", "operand"), [("Z\u00fcrich", "Zu\u0308rich"), ("Zu\u0308rich", "Z\u00fcrich")])
def test_case_takes_both_spellings_of_an_accent_for_one(value, operand):
    assert Condition("equals", (operand,)).matches(value, "text")
    assert not Condition("equals", (operand,)).matches("Zurich", "text")


def test_case_without_a_match_or_an_else_runs_nothing():
    run = Run(plan(case("c", "region", when("us", "equals", "US", "a")))).finish()
    assert (run.started, run["c"].status) == ([], "done")


@pytest.mark.parametrize(
    ("variable", "operator", "operands", "taken"),
    [
        ("size", "equals", "10.0", "yes"),
        ("size", "not_equals", "10", "no"),
        ("size", "less_than", "9", "no"),
        ("size", "at_most", "10", "yes"),
        ("size", "greater_than", "9", "yes"),
        ("size", "at_least", "11", "no"),
        ("size", "in", "1 10", "yes"),
        ("size", "is_null", "false", "yes"),
        ("label", "is_null", "true", "yes"),
        ("label", "not_equals", "x", "no"),
    ],
)
def test_case_compares_by_type_and_null_matches_only_is_null(variable, operator, operands, taken):
    tree = plan(case("c", variable, when("w", operator, operands, "yes"), step("else", "else", "no")))
    assert Run(tree).finish().started == [taken]


# Graph


def test_a_failure_blocks_what_needs_it_and_the_rest_runs():
    tree = plan(graph("g", leaf("c", needs=["b"]), leaf("b", needs=["a"]), "a", "x", leaf("y", needs=["x"])))
    run = Run(tree).finish(failing="a")
    assert run.statuses("a b c x y g") == "error blocked blocked done done error"
    assert run["c"].reason == "needs a, which failed"


def test_a_need_that_does_not_block_only_orders():
    run = Run(plan(graph("g", leaf("b", needs=[Need("a", blocks=False)]), "a"))).finish(failing="a")
    assert (run.started, run.statuses("b g")) == (["a", "b"], "done error")


def test_a_disabled_step_keeps_the_order_and_hands_on_a_block():
    tree = plan(graph("g", leaf("c", needs=["b"]), leaf("b", needs=["a"], enabled=False), "a"))
    assert Run(tree).finish().started == ["a", "c"]
    assert Run(tree).finish(failing="a").statuses("b c") == "skipped blocked"


# Slots


def test_slots_go_by_priority_then_chain_then_plan_order():
    tree = plan(parallel("p", "first", "second", serial("s", "head", "tail"), serial("t", leaf("urgent", priority=1))))
    run = Run(tree, slots=1, durations={"head": 1, "tail": 5, "first": 2, "second": 2}).finish()
    assert run.started == ["urgent", "head", "tail", "first", "second"]


def test_a_disabled_step_lengthens_no_chain():
    tree = plan(parallel("p", serial("s", "short", serial("off", "huge", enabled=False)), "long"))
    assert Run(tree, slots=1, durations={"short": 1, "huge": 99, "long": 5}).finish().started == ["long", "short"]


def test_a_step_that_pauses_holds_no_slot_and_each_says_what_it_waits_for():
    run = Run(plan(parallel("p", leaf("a", attempts=2, delay=30), "b", "c")), slots=1).begin().fail("a")
    assert list(run.working) == ["b"]
    assert run["a"].reason == "attempt 1 of 2 failed; tries again in 30s"
    assert run["c"].reason == "waits for a free slot (the limit is 1)"


def test_a_step_that_needs_a_file_alone_is_not_overtaken():
    def claims(step, refresh):
        return (Claim("the file", 9, 9 if step.name == "alone" else 1),)

    run = Run(plan(parallel("p", "a", "alone", "b")), claims=claims).begin()
    assert (run.started, run["b"].reason) == (["a"], "waits for the file")
    assert list(run.end("a").working) == ["alone"]


# Failures


def test_a_failure_uses_up_its_attempts_and_then_runs_handlers_innermost_first():
    tree = plan(leaf("a", attempts=3, exception="inner"), exception="alert", handlers=ALERT | {"inner": ["tidy"]})
    run = Run(tree).finish(failing="a")
    assert run.started == ["a", "a", "a", "tidy", "page"]
    assert run.statuses("a page root_step") == "error done error"
    assert (run.values["page"]["error_step"], run.values["page"]["error_message"]) == ("a", "a broke")


@pytest.mark.parametrize(("restart", "started"), [(None, "a b b"), ("all_children", "a b a b")])
def test_a_retry_of_a_container_is_a_restart_of_it(restart, started):
    assert Run(plan(serial("s", "a", "b", attempts=2, restart=restart))).finish("b").started == started.split()


@pytest.mark.parametrize(("failing", "statuses"), [("a", "warning done warning"), ("a page", "error not_run error")])
def test_ignore_makes_a_warning_unless_the_handler_failed(failing, statuses):
    tree = plan(leaf("a", ignore_error=True, exception="alert"), "b", handlers=ALERT)
    assert Run(tree).finish(failing).statuses("a b root_step") == statuses


def test_handlers_have_no_handlers():
    tree = plan(leaf("a", exception="alert"), handlers={"alert": [leaf("page", exception="alert")]})
    assert Run(tree).finish(failing="a page").started == ["a", "page"]


def test_a_handler_shows_each_time_it_is_invoked():
    tree = plan(leaf("a", exception="alert"), exception="alert", handlers=ALERT)
    assert list(Run(tree).finish().states) == [ROOT, "a"]
    assert list(Run(tree).finish(failing="a").states) == [ROOT, "a", "alert", "page", "alert#2", "page#2"]


def test_nothing_absorbs_an_unknown_outcome():
    lenient = {"attempts": 2, "ignore_error": True}
    run = Run(plan(parallel("p", leaf("a", **lenient), max_errors=1, **lenient))).begin().end("a", UNKNOWN_OUTCOME)
    assert (run.started, run.statuses("a p root_step")) == (["a"], "error error error")
    assert run[ROOT].return_code == UNKNOWN_OUTCOME


@pytest.mark.parametrize(
    ("earlier", "how"), [(leaf("a", ignore_error=True), "ignored"), (parallel("p", "a", max_errors=1), "tolerated")]
)
def test_only_if_clean_fails_after_a_failure_was_let_pass(earlier, how):
    tree = plan(earlier, leaf("publish", only_if_clean=True, exception="alert"), handlers=ALERT)
    assert Run(tree).finish().started == ["a", "publish"]
    run = Run(tree).finish(failing="a")
    assert run["publish"].error.startswith(f"not run: only_if is clean, and a was {how}. ")
    assert (run.started, run.values["page"]["region"]) == (["a", "page"], "EU")


def test_a_preview_goes_on_past_a_step_that_fails_and_retries_without_a_session():
    tree = plan(leaf("a", set={"size": "x"}, attempts=2, delay=30, ignore_error=True), "b")
    assert [node.name for node in Simulation(Run(tree).engine).sessions] == ["b"]


# Timeouts


def test_a_preview_times_nothing_out():
    engine = Run(plan(serial("s", "a", "b", timeout=60)), durations={"a": 90}).engine
    assert [node.name for node in Simulation(engine).sessions] == ["a", "b"]


def test_a_timeout_starts_with_the_first_slot_and_spans_all_attempts():
    run = Run(plan(parallel("p", "a", leaf("b", timeout=60, attempts=3))), slots=1).begin()
    assert run.timers == []
    run.end("a").fail("b").fire("b", 0).fire("b", 60).finish()
    assert (run.started, run["b"].return_code, run["b"].error) == (["a", "b", "b"], TIMEOUT, "timed out after 1m 00s")


def test_a_timeout_cancels_the_subtree_and_is_a_failure_of_its_own_step():
    inner = leaf("a", attempts=2, ignore_error=True, exception="alert")
    tree = plan(serial("s", inner, "b", timeout=60, ignore_error=True, exception="alert"), "c", handlers=ALERT)
    run = Run(tree).begin().fire("s", 60).finish()
    assert (run.started, run.values["page"]["error_step"]) == (["a", "page", "c"], "s")
    assert run.statuses("a b s") == "error not_run warning"
    assert run["a"].error == "cancelled, because s timed out"


def test_a_session_that_committed_despite_a_cancel_is_done():
    assert Run(plan(leaf("a", timeout=60))).begin().fire("a", 60).end("a").statuses("a root_step") == "done done"


@pytest.mark.parametrize("name", ["a", "s"])
def test_a_timeout_still_ends_a_step_that_a_normal_stop_waits_for(name):
    run = Run(plan(serial("s", leaf("a", timeout=60), timeout=60))).begin().stop().fire(name, 60)
    assert run.cancels == {"a": True}
    assert run.finish()[name].return_code == TIMEOUT


# Stops


@pytest.mark.parametrize("immediate", [False, True])
def test_a_stop_ends_the_run_once_the_work_has_ended(immediate):
    run = Run(plan(parallel("p", "a", "b"), "c"), slots=1).begin().stop(immediate)
    assert (run.cancels, run.engine.ended) == ({"a": immediate}, False)
    run.end("a", CANCELLED)
    assert run.statuses("a b c root_step") == "error not_run not_run error"
    assert (run["a"].return_code, run[ROOT].return_code, run["b"].reason) == (STOPPED, STOPPED, "the run was stopped")


def test_a_stop_runs_no_handler_retry_or_ignore_even_for_a_failure_that_came_with_it():
    run = Run(plan(leaf("a", attempts=2, ignore_error=True, exception="alert"), handlers=ALERT)).begin()
    run.report("a", FAILED)
    run.stop()
    assert (run.started, run["a"].status, run.engine.ended) == (["a"], "error", True)


def test_a_second_stop_can_be_immediate():
    assert Run(plan("a")).begin().stop().stop(immediate=True).cancels == {"a": True}


def test_a_stop_before_the_start_runs_nothing():
    run = Run(plan("a")).stop()
    assert (run.statuses("a root_step"), run.engine.ended) == ("not_run not_run", True)


def test_a_stop_during_a_pause_keeps_the_failure_and_what_committed():
    run = Run(plan(leaf("a", attempts=2, delay=30))).begin().fail("a", progress=committed(2)).stop()
    assert (run["a"].status, run["a"].error, run["a"].progress) == ("error", "a broke", committed(2))


def test_a_stop_during_a_pause_keeps_a_failure_that_took_no_slot():
    assert Run(plan(leaf("a", set={"size": "x"}, attempts=2, delay=30))).begin().stop()["a"].status == "error"
