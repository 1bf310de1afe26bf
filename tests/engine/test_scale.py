from cProfile import Profile

import pytest
from support.engines import Run, graph, leaf, parallel, plan, serial


def needing(size, **properties):
    return [leaf(f"s{i}", needs=[f"s{j}" for j in {i - 1, i // 2} if 0 < j < i], **properties) for i in range(1, size)]


SHAPES = {
    "chain": lambda size: plan(*(f"s{i}" for i in range(size))),
    "fan": lambda size: plan(parallel("p", *(f"s{i}" for i in range(size)))),
    "cancelled fan": lambda size: plan(parallel("p", *(f"s{i}" for i in range(size)), restart="all_children")),
    "graph": lambda size: plan(graph("g", *needing(size))),
    "skipped chain": lambda size: plan(*(leaf(f"off{i}", enabled=False) for i in range(size)), "s1"),
}


def fail_and_restart(tree):
    return Run(tree, durations={"s1": 1}).finish(failing="s1").restart().finish()


@pytest.mark.parametrize("shape", SHAPES)
def test_work_grows_linearly_and_nothing_recurses(shape):
    def calls(size):
        with Profile() as profile:
            assert fail_and_restart(SHAPES[shape](size))["root_step"].status == "done"
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(1500) < 5.5 * calls(300)


def test_the_deepest_plan_runs_stops_and_restarts():
    top = leaf("a")
    for depth in range(101):
        top = serial(f"level{depth}", top)
    run = Run(plan(top), durations={"a": 1}).begin().stop(immediate=True).finish().restart().finish()
    assert (run.started, run["root_step"].status) == (["a"], "done")
