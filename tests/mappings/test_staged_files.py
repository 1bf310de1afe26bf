"""A restart asks before it loads rows that were staged from a file which has changed since."""

import shlex

import pytest

from loadplan import RefusedError

DAY = {"load_date": "2024-03-01"}


def fail_after_staging(on, path, settings=""):
    bench = on("sqlite")
    bench.write("scenarios/stage.yaml", f"mapping: {{from: {{file: '{path}'}}, into: stage, mode: replace}}")
    bench.write("scenarios/clean.sql", "-- loadplan: {into: clean, mode: replace}\nselect id from stage")
    bench.write("scenarios/fact.sql", "insert into fact select id from clean")
    bench.plan(f"{settings}\nsteps: [{{name: g, graph: ['*']}}]")
    bench.write(path.replace("${load_date}", DAY["load_date"]), "id\n1\n")
    assert bench.project.run("p", variables=DAY).status == "error"
    bench.query("create table fact (id integer)")
    return bench


@pytest.mark.parametrize("path", ["in.csv", "in_${load_date}.csv"])
@pytest.mark.parametrize(("choice", "loaded"), [(1, [2]), (2, [1])])
def test_each_offered_command_loads_the_rows_that_it_names(on, path, choice, loaded):
    bench = fail_after_staging(on, path)
    bench.write(path.replace("${load_date}", DAY["load_date"]), "id\n2\n")
    with pytest.raises(RefusedError, match="has changed since stage staged it") as refusal:
        bench.project.restart(1)
    bench.cli(*shlex.split(str(refusal.value).splitlines()[choice], comments=True)[1:])
    assert bench.column("select id from fact") == loaded


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_file_that_is_unchanged_or_gone_stops_nothing(on, is_moved):
    bench = fail_after_staging(on, "in.csv")
    if is_moved:
        (bench.folder / "in.csv").unlink()
    assert bench.project.restart(1).status == "done"
    assert bench.column("select id from fact") == [1]


def test_a_new_run_resumes_with_the_staged_rows_and_then_loads_the_next_file(on):
    bench = fail_after_staging(on, "in.csv", "unfinished: resume")
    bench.write("in.csv", "id\n2\n")
    assert bench.project.run("p", variables={"load_date": "2024-03-02"}).status == "done"
    assert bench.column("select id from fact order by 1") == [1, 2]
