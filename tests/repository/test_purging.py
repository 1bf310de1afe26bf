import pytest

from loadplan import InvalidError, RefusedError

PLAN = (
    "variables: {v: {default: a, independent: true}}\n"
    "steps: [{name: a, shell: echo $instance_id}, {name: b, shell: test ! -e broken}]\n"
)


def age(kept, days):
    kept.query(*(f"update {table} set ended_at = ended_at - {days * 86400}" for table in ("lp_runs", "lp_sessions")))


def instances(kept):
    return sorted({run.instance for run in kept.project.runs()})


def fail(kept, **options):
    broken = kept.write("broken", "")
    assert kept.run(**options).status == "error"
    broken.unlink()


def test_it_keeps_what_a_restart_or_a_forecast_needs(kept):
    kept.plan(PLAN)
    fail(kept, variables={"v": "other"})
    fail(kept)
    for _ in range(7):
        kept.run(fresh=True)
    age(kept, 10)
    assert kept.project.purge(days=11).removed == []
    expected = {"removed": [3, 4], "logs_removed": [2, 5, 6, 7, 8, 9], "kept_for_restart": [1]}
    assert kept.json("purge", "--days", "9", "--dry-run") == expected
    assert len(instances(kept)) == 9
    assert kept.json("purge", "--days", "9") == expected
    assert instances(kept) == [1, 2, 5, 6, 7, 8, 9]
    assert kept.column("select text from lp_output") == ["1\n"]
    assert kept.project.report(9).critical_seconds > 0
    assert kept.project.restart(1).step("a").status == "done_previously"
    assert kept.run().instance == 10


def test_it_is_automatic_with_keep_log_days_and_drops_unused_code(kept):
    for number in range(6):
        kept.run(f"keep_log_days: 3\nsteps: [{{name: a, shell: echo version{number}}}]")
    age(kept, 4)
    kept.run()
    assert instances(kept) == [3, 4, 5, 6, 7]
    assert kept.column("select count(*) from lp_texts where body like '%version0%'") == [0]


def test_it_keeps_the_instance_that_ran_a_step_of_an_unfinished_one(kept):
    kept.plan(PLAN)
    kept.plan("steps: [{name: b, shell: test ! -e broken}]", "alone")
    fail(kept)
    kept.project.run("alone")
    for _ in range(6):
        kept.plan("steps: []", "alone")
        kept.project.run("alone")
    age(kept, 10)
    assert kept.project.purge(days=5).removed == [3]
    with pytest.raises(RefusedError, match="instance 2 of alone has since run b"):
        kept.project.restart(1)
    kept.project.abandon(1)
    assert kept.project.purge(days=5).removed == [2]


def test_without_a_number_of_days_nothing_goes(kept):
    kept.run(PLAN)
    age(kept, 10_000)
    kept.run()
    with pytest.raises(InvalidError, match="keep_log_days"):
        kept.project.purge()
    assert len(kept.project.logs(1)) == 2


def test_it_leaves_other_projects_alone(kept):
    for _ in range(7):
        kept.run(PLAN)
    kept.write("loadplan.yaml", "name: other")
    kept.run()
    assert kept.project.purge(days=0).removed == []
    assert kept.column("select count(*) from v_sessions where project = 'shop'") == [14]
