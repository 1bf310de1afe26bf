import pytest
from support.workbench import statuses, until


def test_a_wait_holds_no_slot_and_a_value_is_no_pattern(bench):
    bench.configure("variables: {v: {default: '[a]'}}")
    bench.write("in/a_20270301.csv", "")
    bench.plan("""
        steps:
          - parallel:
              - {name: arrival, wait: {file: "in/${v}_${load_date:%Y%m%d}.*", every: 0.02, stable_for: 0.1}}
              - {name: other, shell: "true"}
    """)
    runner = bench.start("run", "p", "--jobs", "1", "--var", "load_date=2027-03-01")
    bench.wait_for("other", "done")
    until(lambda: bench.project.status().step("arrival").reason == "waits for the file in/[a]_20270301.*")
    bench.write("in/[a]_20270301.csv", "")
    assert runner.wait() == 0


def test_a_query_is_asked_until_it_says_yes(warehouse):
    warehouse.query("create table flags (n int)")
    report = warehouse.run("""
        steps:
          - parallel:
              - {name: ready, wait: {sql: select count(*) from flags, every: 0.02}}
              - serial: [{name: pause, shell: sleep 0.2}, {name: flag, sql: insert into flags values (1)}]
          - {name: after, sql: create table seen as select count(*) as n from flags}
    """)
    assert (report.status, warehouse.column("select n from seen")) == ("done", [1])


def test_it_times_out_and_counts_as_no_work(bench):
    bench.write("here", "")
    plan = "steps: [{name: a, wait: {file: here}}, {name: b, wait: {file: never}, timeout: 0.2}]"
    assert bench.run(plan).step("b").return_code == "TIMEOUT"
    assert bench.run().instance == 2


def test_a_normal_stop_or_a_crash_ends_it_cleanly(bench):
    bench.plan("steps: [{name: a, wait: {file: never, every: 1h}}]")
    for end, code in ((lambda runner: bench.project.stop("p"), "STOPPED"), (lambda runner: runner.kill(), "LOST")):
        runner = bench.start("run", "p")
        bench.wait_for("a")
        end(runner)
        runner.wait()
        assert bench.project.status().step("a").return_code == code


def test_in_a_graph_the_files_reader_goes_after_it(on):
    bench = on("duckdb")
    bench.write("a.csv", "n\n1\n")
    report = bench.run(
        "steps: [{graph: [{name: load, sql: create table t as from 'a.csv'}, {name: w, wait: {file: a.csv}}]}]"
    )
    assert (report.step("load").needs, set(statuses(report).values())) == (["w"], {"done"})


@pytest.mark.parametrize("no", ["'false'", "'0'", "'N'", "x'00'"])
def test_a_flag_kept_as_text_or_bits_can_say_no(on, no):
    report = on("sqlite").run(f'steps: [{{name: w, wait: {{sql: "select {no}"}}, timeout: 0.2}}]')
    assert report.step("w").return_code == "TIMEOUT"
