"""Where a run's time went. Recorded times are rewritten, so the figures are exact."""

import pytest
from support.workbench import gate

PHASES = """
    steps:
      - parallel:
          - {name: a, sql: create or replace table a as select 1 as n}
          - {name: b, sql: create or replace table b as select 1 as n}
      - parallel:
          - {name: c, sql: create or replace table c as from a}
          - {name: d, sql: create or replace table d as from b}
"""
FRAGILE = """
    steps:
      - {name: a, shell: "true"}
      - {name: b, shell: test ! -e broken}
      - {name: c, shell: "true"}
"""


def path(report):
    return [(step.name, step.seconds) for step in report.critical_path]


def unusual(steps):
    return [(step.name, step.value, step.usual) for step in steps]


def test_the_critical_path_the_queue_and_more_slots(on, took):
    bench = on("duckdb")
    bench.run(PHASES, jobs=1)
    took(a=10, b=(2, 10), c=(3, 20), d=20)

    report = bench.project.report()

    assert (path(report), report.critical_seconds, report.work_seconds) == ([("a", 10), ("d", 20)], 30, 35)
    assert [(step.name, step.queued_seconds) for step in report.most_queued] == [("c", 20), ("b", 10)]
    assert (report.queued_seconds, report.seconds_with_slots) == (30, {1: 35, 2: 30, 4: 30})
    assert bench.json("report", "p")["critical_seconds"] == 30
    shown = bench.cli("report").stdout
    assert "Critical path: 30s" in shown
    assert "with 1 slot 35s with 2 slots 30s" in " ".join(shown.split())


def test_as_a_graph_only_the_tables_hold_a_step_back(on, took):
    bench = on("duckdb")
    bench.run(PHASES)
    took(a=10, b=2, c=3, d=20)
    assert bench.project.report().seconds_as_graph == 22

    bench.run(PHASES.replace("      - parallel:\n", "").replace("steps:", "steps:\n      - graph:"))
    took(a=10, b=2, c=3, d=20)
    report = bench.project.report()
    assert (path(report), report.seconds_as_graph) == ([("b", 2), ("d", 20)], None)


@pytest.mark.parametrize(("declared", "seconds"), [("", 17), (", writes: []", 10), (", reads: [a]", 15)])
def test_as_a_graph_a_shell_step_keeps_its_place_unless_it_names_its_tables(on, took, declared, seconds):
    bench = on("duckdb")
    bench.run(f"""
        steps:
          - {{name: a, sql: create table a (n int)}}
          - {{name: b, shell: "true"{declared}}}
          - {{name: c, sql: create table c (n int)}}
    """)
    took(a=10, b=5, c=2)
    assert bench.project.report().seconds_as_graph == seconds


def test_more_slots_do_not_lift_a_connections_limit(bench, took):
    bench.configure("connections: {db: {url: 'duckdb:///db.duckdb', max_sessions: 1}}")
    bench.run(PHASES, jobs=2)
    took(a=10, b=2, c=3, d=20)
    assert bench.project.report().seconds_with_slots == {2: 35, 4: 35, 8: 35}


def test_slower_means_over_twice_the_median_and_more_than_noise(bench, took):
    for b in (10, 500, 11):
        bench.run(FRAGILE)
        took(a=10, b=b, c=0.01)
    bench.run()
    took(a=20, b=23, c=0.2)
    assert unusual(bench.project.report().slower) == [("b", 23, 11)]
    assert bench.project.report(1).slower == []


def test_fewer_rows_are_not_judged_by_the_first_load(on):
    bench = on("duckdb", "variables: {rows: {type: number}}")
    bench.plan("steps: [{name: a, sql: 'create or replace table a as from range(${rows})'}]")

    def fewer(rows):
        bench.run(variables={"rows": rows})
        return unusual(bench.project.report().fewer_rows)

    assert [fewer(rows) for rows in (9000, 100, 100, 50, 49)] == [[], [], [], [], [("a", 49, 100)]]
    assert "a 49 usually 100" in " ".join(bench.cli("report").stdout.split())


def test_a_failed_run_with_no_history(bench, took):
    bench.write("broken", "")
    bench.run(FRAGILE)
    took(a=10, b=1)
    assert path(bench.project.report()) == [("a", 10), ("b", 1), ("c", 0)]


def test_a_failed_run_counts_the_rest_as_usual_and_its_restart_counts_the_whole_load(bench, took):
    bench.run(FRAGILE)
    took(a=10, b=20, c=30)
    broken = bench.write("broken", "")
    bench.run()
    took(a=12, b=1)
    broken.unlink()
    bench.project.restart("p")
    took(b=21, c=31)

    assert path(bench.project.report(run=1)) == [("a", 12), ("b", 20), ("c", 30)]
    assert path(bench.project.report()) == [("a", 12), ("b", 21), ("c", 31)]


def test_a_live_run_shows_the_step_that_is_overdue(bench, took):
    bench.write("open", "")
    bench.run(f"steps: [{{name: a, shell: '{gate('open')}'}}, {{name: b, shell: 'true'}}]")
    took(a=0, b=30)
    for file in bench.folder.glob("open*"):
        file.unlink()
    bench.start("run", "p")
    bench.reach("open")
    bench.url, bench.dialect = "sqlite:///.loadplan/repository.db", "sqlite"
    bench.query("update lp_steps set started_at = started_at - 100 where name = 'a' and status = 'running'")

    report = bench.project.report()

    assert (report.status, report.seconds, path(report)[1]) == ("running", None, ("b", 30))
    assert [step.name for step in report.slower] == ["a"]


@pytest.mark.parametrize("steps", ["[]", "[{name: a, shell: 'true', enabled: false}]", "[{parallel: []}]"])
def test_a_run_that_had_nothing_to_do(bench, steps):
    bench.run(f"steps: {steps}")
    report = bench.project.report()
    assert (path(report), report.work_seconds, report.seconds_as_graph) == ([], 0, None)
    assert "Critical path" not in bench.cli("report").stdout


def test_it_follows_the_branch_that_was_taken(bench, took):
    bench.configure("variables: {mode: {secret: true, default: delta}}")
    bench.run("""
        steps:
          - case: mode
            when: [{equals: full, steps: [{name: a, shell: "true"}]}]
            else: [{name: b, shell: "true"}]
    """)
    took(b=7)
    assert path(bench.project.report()) == [("b", 7)]


def test_later_switches_and_edits_do_not_rewrite_it(bench, took):
    bench.run(FRAGILE)
    took(a=1, b=2, c=3)
    bench.project.disable("p", "b")
    bench.project.disable("p")
    (bench.folder / "plans/p.yaml").unlink()
    assert path(bench.project.report(1)) == [("a", 1), ("b", 2), ("c", 3)]
