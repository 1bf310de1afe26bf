import threading

import pytest
from support.workbench import gate, statuses, until

from loadplan.agent.agent import aside


@pytest.fixture
def two_threads(monkeypatch):
    """As under a low ulimit, whose effect differs between machines."""
    start, left = threading.Thread.start, [2]

    def limited(thread):
        if not left[0]:
            raise RuntimeError("can't start new thread")
        left[0] -= 1
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", limited)
    return monkeypatch


def test_a_step_that_gets_no_thread_fails_unbegun_and_restarts(bench, two_threads):
    steps = ", ".join(f"{{name: {name}, shell: echo {name} >> trace}}" for name in "abc")
    report = bench.run(f"steps: [{{parallel: [{steps}]}}]")
    assert statuses(report) == {"a": "done", "b": "done", "c": "error"}
    assert report.step("c").return_code == "FAILED"
    assert "no more than 2 threads for sessions. Restart with a lower --jobs" in report.step("c").error
    two_threads.undo()
    assert bench.project.restart(1).status == "done"
    assert sorted(bench.lines()) == ["a", "b", "c"]


def test_a_cancel_needs_no_thread(bench, two_threads):
    steps = (
        f"{{name: a, shell: '{gate('never')}'}}, {{name: b, shell: 'until [ -e never.reached ]; do :; done; false'}}"
    )
    report = bench.run(f"steps: [{{parallel: [{steps}], restart: all_children}}]")
    assert report.step("a").return_code == "CANCELLED"


def test_an_agent_drops_no_work_for_want_of_a_thread(two_threads):
    done = []
    for _ in range(3):
        aside(lambda: done.append(threading.current_thread()))
    until(lambda: len(done) == 3)
    assert done.count(threading.current_thread()) == 1
