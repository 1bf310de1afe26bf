import pytest
from support.workbench import Workbench, gate, until

from loadplan import RefusedError

HOLD = f'{{name: hold, shell: "{gate("go")}; echo $instance_id >> trace; test ! -e broken"}}'
FLAKY = "steps: [{name: a, shell: echo a$instance_id >> trace}, {name: b, shell: test -e mended}]\n"


def hold(bench, text):
    bench.plan(text)
    process = bench.start("run", "p")
    bench.reach("go")
    return process


def test_a_second_run_is_refused_and_leaves_no_trace(bench):
    hold(bench, f"steps: [{HOLD}]")
    assert "instance 1 of p is still running" in bench.json("run", "p", code=3)["error"]
    assert len(bench.project.runs()) == 1


def test_waiting_runs_go_in_arrival_order(bench):
    first = hold(bench, f"concurrency: wait\nsteps: [{HOLD}]")
    assert [bench.project.run("p", detach=True).status for _ in range(3)] == ["waiting"] * 3
    assert bench.project.status(2).reason.startswith("waits for instance 1 of p")
    bench.project.stop(3)
    until(lambda: bench.project.status(3).return_code == "STOPPED")
    bench.write("go", "")
    assert first.wait() == 0
    until(lambda: bench.project.status(4).status == "done")
    assert bench.lines() == ["1", "2", "4"]


def test_a_waiting_run_does_not_run_over_the_one_that_failed_before_it(bench):
    hold(bench, f"concurrency: wait\nsteps: [{{name: a, shell: 'true'}}, {HOLD}]")
    second = bench.start("run", "p")
    until(lambda: len(bench.project.runs()) == 2)
    bench.write("broken", "")
    bench.write("go", "")
    assert second.wait() == 3
    assert bench.lines() == ["1"]
    assert "loadplan restart 1" in bench.cli("run", "p", code=3).stderr


def test_allow_and_other_contexts_run_at_once(bench):
    bench.configure("contexts: {prod: {}}")
    hold(bench, f"steps: [{HOLD}]")
    assert bench.run("steps: []", context="prod").status == "done"
    assert bench.run("concurrency: allow\nsteps: []").status == "done"


def test_plans_conflict_over_a_scenario_only_if_it_writes(on):
    bench = on("sqlite")
    bench.write("scenarios/reads.sql", "select 1")
    bench.write("scenarios/writes.sql", "create table if not exists t (n int)")
    hold(bench, f"steps: [{{run: reads}}, {{run: writes}}, {HOLD}]")
    assert bench.project.run("reads").status == "done"
    with pytest.raises(RefusedError, match="both run scenarios/writes"):
        bench.project.run("writes")


def test_a_lock_holds_across_projects(bench, tmp_path):
    bench.configure(f"name: one\nrepository: {tmp_path}/shared.db")
    hold(bench, f"lock: warehouse\nsteps: [{HOLD}]")
    other = Workbench(tmp_path / "other")
    other.configure(f"name: two\nrepository: sqlite:///{tmp_path}/shared.db")
    assert other.run("steps: []").status == "done"
    with pytest.raises(RefusedError, match="both name the lock warehouse"):
        other.run("lock: warehouse\nsteps: []")
    assert "belongs to the project 'one'" in other.cli("stop", "1", code=2).stderr


def test_unfinished_work_is_not_run_over(bench):
    bench.run(FLAKY)
    for call in (bench.project.run, bench.project.preview_run):
        with pytest.raises(RefusedError, match=r"(?s)loadplan restart 1.*loadplan run p --fresh"):
            call("p")
    assert bench.run(fresh=True).instance == 2
    bench.write("mended", "")
    with pytest.raises(RefusedError, match="was abandoned"):
        bench.project.restart(1)
    assert bench.project.restart(1, force=True).status == "done"
    assert bench.lines() == ["a1", "a2"]


def test_a_failure_before_any_work_holds_nothing_up(bench):
    bench.run("exception: e\nsteps: [{name: a, shell: exit 1}]\nexceptions: {e: [{name: page, shell: 'true'}]}")
    assert bench.run().instance == 2


def test_independent_values_are_compared_however_they_are_spelled(bench):
    bench.configure("variables: {day: {type: date, independent: true}}")
    bench.run(FLAKY, variables={"day": "2027-01-02"})
    assert bench.run(variables={"day": "2027-01-03"}).instance == 2
    with pytest.raises(RefusedError):
        bench.run(variables={"day": "2027/1/2"})


def test_unfinished_ignore(bench):
    bench.run(f"unfinished: ignore\n{FLAKY}")
    assert bench.run().instance == 2


def test_unfinished_resume_starts_anew_only_once_the_old_one_is_done(bench):
    bench.run(f"unfinished: resume\n{FLAKY}")
    again = bench.run()
    assert (again.instance, again.run, again.status) == (1, 2, "error")
    bench.write("mended", "")
    assert (bench.run().instance, bench.project.status(1).status) == (2, "done")
    assert bench.lines() == ["a1", "a2"]


def test_simultaneous_first_runs_and_restarts_make_one_run_each(bench):
    bench.plan(f"steps: [{{name: a, shell: 'true'}}, {HOLD}]")
    bench.write("broken", "")
    for command, code in (("run", 1), ("restart", 0)):
        rivals = [bench.start(command, "p") for _ in range(4)]
        until(lambda: [rival.poll() for rival in rivals].count(None) == 1)  # noqa: B023
        bench.write("go", "")
        assert sorted(rival.wait() for rival in rivals) == [code, 3, 3, 3]
        (bench.folder / "go").unlink()
        (bench.folder / "broken").unlink(missing_ok=True)
    assert bench.lines() == ["1", "1"]


def test_the_refusal_repeats_every_argument(bench):
    bench.configure("contexts: {prod: {}}")
    bench.plan(FLAKY)
    words = ["run", "p", "--context", "prod", "--var", "load_date=2020-01-01"]
    bench.cli(*words, code=1)
    assert f"loadplan {' '.join(words)} --fresh" in bench.cli(*words, code=3).stderr


def test_work_of_an_earlier_run_still_counts(bench):
    bench.run("restart: all_children\nsteps: [{name: a, shell: mkdir once}, {name: b, shell: exit 1}]")
    assert bench.project.restart(1).step("a").status == "error"
    with pytest.raises(RefusedError, match="some of its work"):
        bench.run()


def test_arguments_that_repeat_the_settings_are_the_same_work(on):
    bench = on("sqlite", "variables: {region: {default: EU}}")
    bench.query("create table t (n int)")
    bench.run(FLAKY)
    for options in ({"variables": {"region": "EU"}}, {"db": "sqlite:///./db.sqlite"}):
        with pytest.raises(RefusedError, match="some of its work"):
            bench.run(**options)
    with pytest.raises(RefusedError, match="--db names another"):
        bench.project.restart(1, db="sqlite:///other.sqlite")


def test_a_steps_own_context_decides_what_it_conflicts_with(bench):
    bench.configure("contexts: {x: {}}")
    bench.write("scenarios/s.sh", gate("go"))
    hold(bench, "steps: [{run: s, context: x}]")
    with pytest.raises(RefusedError, match=r"both run scenarios/s.sh of project \(context x\)"):
        bench.project.run("s", context="x")


def test_context_chooses_among_a_plans_instances(bench):
    bench.configure("contexts: {prod: {}}")
    bench.run(FLAKY, context="prod")
    bench.run()
    assert bench.json("restart", "p", "--context", "prod", code=1)["instance"] == 1
    assert [run["instance"] for run in bench.json("runs", "--context", "prod")] == [1, 1]


@pytest.mark.parametrize(("first", "is_work"), [("set: {n: 1}", False), ("shell: 'true'", True)])
def test_setting_variables_is_no_unfinished_work(bench, first, is_work):
    bench.configure("variables: {n: {}}")
    bench.write("scenarios/s.yaml", f"package: [{{name: a, {first}}}, {{name: b, shell: 'false'}}]")
    bench.cli("run", "s", code=1)
    bench.cli("run", "s", code=3 if is_work else 1)
