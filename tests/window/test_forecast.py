"""The expected end of a live run, and the order that a history gives."""

from datetime import UTC, datetime, timedelta

import pytest
from support.workbench import gate, statuses

from loadplan import Forecast

AWKWARD = """
    variables:
      mode: {refresh: select 'b'}
      size: {type: number, refresh: select 4}
      copy: {type: number}
      token: {secret: true, default: hush}
    exception: alert
    steps:
      - {name: first, shell: "true"}
      - {name: ignored, shell: "false", on_error: ignore, exception: alert, retry: {attempts: 2}}
      - {name: each, shell: 'test "$mode" = a', for_each: {mode: [a, b]}, max_errors: 1, exception: alert}
      - {name: held, shell: "until [ -e open ]; do sleep 0.02; done"}
      - case: mode
        refresh: [mode, size]
        when:
          - {equals: a, steps: [{name: untaken, shell: "true"}]}
          - {equals: b, steps: [{name: taken, shell: "true", set: {copy: "${size}"}}]}
      - {name: by_secret, case: token, when: [{equals: hush, steps: [{name: hushed, shell: "true"}]}]}
      - {name: slow, shell: sleep 60, timeout: 0.05, on_error: ignore}
      - {name: off, shell: "true", enabled: false}
      - retry: {attempts: 2}
        on_error: ignore
        graph:
          - {name: bad, sql: create table t as select * from missing}
          - {name: blocked, sql: select * from t}
          - {name: good, sql: select 1}
      - {name: picky, shell: "true", only_if: clean}
      - {name: never, shell: "true"}
    exceptions:
      alert: [{name: page, shell: "true"}]
"""


def seconds_left(bench):
    """Bounds that hold however slow the machine is."""
    before = datetime.now(UTC)
    end = bench.project.status().expected_end
    return (end - datetime.now(UTC)).total_seconds() - 0.001, (end - before).total_seconds() + 0.001


def hold_at_the_gate(bench, *options):
    for file in bench.folder.glob("open*"):
        file.unlink()
    bench.start("run", "p", *options)
    bench.reach("open")


@pytest.mark.parametrize(
    ("rest", "jobs", "expected"),
    [
        ("{parallel: [{name: a, shell: 'true'}, {name: b, shell: 'true'}]}", 2, 2000),
        ("{parallel: [{name: a, shell: 'true'}, {name: b, shell: 'true'}]}", 1, 3000),
        ("{name: a, shell: 'true'}, {name: b, shell: 'true', enabled: false}", 1, 1000),
        ("{name: a, shell: 'true'}, {name: new, shell: 'true'}", 1, 2000),
        (
            "{case: plan_name, when: [{equals: p, steps: [{name: b, shell: 'true'}]}], else: [{name: a, shell: ':'}]}",
            1,
            2000,
        ),
        ("{case: token, when: [{equals: hush, steps: []}]}, {name: a, shell: 'true'}", 1, 1000),
        ("{name: a, shell: 'true', refresh: [day], set: {digits: x}}", 1, 1000),
        ("{serial: [{name: a, shell: ':', set: {n: '${digits}'}}], refresh: [digits]}", 1, 1000),
    ],
)
def test_the_expected_end_is_what_is_left_on_the_runs_slots(on, took, rest, jobs, expected):
    bench = on(
        "sqlite",
        """
        variables:
          token: {secret: true, default: hush}
          day: {type: date, refresh: select '2027-01-01'}
          digits: {refresh: select '12'}
          n: {type: number}
        """,
    )
    bench.run("steps: [{name: held, shell: 'true'}, {name: a, shell: 'true'}, {name: b, shell: 'true'}]")
    took(held=0, a=1000, b=2000)
    bench.plan(f"steps: [{{name: held, shell: '{gate('open')}'}}, {rest}]")
    hold_at_the_gate(bench, "--jobs", jobs)

    least, most = seconds_left(bench)

    assert least <= expected <= most


def test_a_running_step_ends_its_usual_time_after_its_start_and_what_is_blocked_takes_none(bench, took):
    plan = f"""
        steps:
          - graph:
              - {{name: bad, shell: test -e open, needs: []}}
              - {{name: blocked, shell: "true", needs: [bad]}}
              - {{name: held, shell: '{gate("open")}', needs: []}}
          - {{name: last, shell: "true"}}
    """
    bench.write("open", "")
    assert bench.run(plan).expected_end is None
    took(bad=1, blocked=9000, held=3000, last=500)
    hold_at_the_gate(bench)
    bench.wait_for("blocked", "blocked")

    report = bench.project.status()

    assert abs(report.expected_end - report.step("held").start - timedelta(seconds=3000)) < timedelta(milliseconds=1)
    assert "expected to end at" in bench.cli("status").stdout


def test_there_is_none_without_a_history(bench):
    bench.plan(f"steps: [{{name: held, shell: '{gate('open')}'}}]")
    hold_at_the_gate(bench)
    assert bench.project.status().expected_end is None


def test_forecasts_at_every_change_leave_an_awkward_run_and_its_restart_as_they_were(on):
    bench, ends = on("sqlite"), []
    gate_file = bench.write("open", "")
    plain = [statuses(bench.run(AWKWARD)), statuses(bench.project.restart("p"))]
    gate_file.unlink()

    def listen(event):
        ends.append(bench.project.status().expected_end)
        bench.project.report()
        if isinstance(event, Forecast) and bench.project.status().step("held").status == "running":
            gate_file.touch()

    watched = [statuses(bench.run(fresh=True, on_event=listen)), statuses(bench.project.restart("p", on_event=listen))]

    assert watched == plain
    assert [plain[0][name] for name in ("taken", "hushed", "blocked", "picky")] == ["done", "done", "blocked", "error"]
    assert len(list(filter(None, ends))) > 20


@pytest.mark.parametrize(("priority", "order"), [(0, ["head", "tail", "lone"]), (1, ["lone", "head", "tail"])])
def test_the_longest_chain_starts_first_unless_priority_says_otherwise(bench, took, priority, order):
    bench.run(
        f"""
        steps:
          - graph:
              - {{name: lone, shell: echo lone >> trace, needs: [], priority: {priority}}}
              - {{name: head, shell: echo head >> trace, needs: []}}
              - {{name: tail, shell: echo tail >> trace, needs: [head]}}
        """,
        jobs=1,
    )
    took(lone=50, head=1, tail=60)
    bench.run(jobs=1)
    assert bench.lines() == ["lone", "head", "tail", *order]


def test_a_fault_in_a_forecast_fails_no_load(bench, monkeypatch):
    from loadplan.operations.history import forecast
    from loadplan.operations.runs import events

    asked = []
    monkeypatch.setattr(events, "FORECAST_SECONDS", 0)
    monkeypatch.setattr(forecast.Replay, "expected_end", lambda *_: (asked.append(bench.write("go", "")), 1 / 0))
    plan = "steps: [{name: a, shell: 'until [ -e go ]; do sleep 0.02; done'}, {name: b, shell: 'true'}]"
    assert (bench.run(plan, on_event=lambda event: None).status, len(asked)) == ("done", 1)
