"""A loader that is marked done does not miss the rows that a repeat stages, and a moved project keeps its history."""

import shlex
import shutil

import pytest

from loadplan import Project, RefusedError

STEPS = "steps: [{run: stage}, {run: load}, {run: advance}]"
LOAD = "insert into target select id from staged"


class Site:
    def __init__(self, bench):
        self.bench = bench

    def write(self, **scripts):
        for name, text in scripts.items():
            self.bench.write(f"scenarios/{name}.sql", text)

    def mark(self, load=LOAD):
        self.write(load=load.replace("select id", "select typo"))
        assert self.bench.run(STEPS).status == "error"
        self.write(load=load)
        assert self.bench.project.run("load").status == "done"
        self.bench.project.mark_done(1, "load")
        self.bench.query("insert into source values (2)")

    def ids(self):
        return [row[0] for row in self.bench.query("select id from target order by id")]


@pytest.fixture
def site(on):
    site = Site(on("sqlite"))
    site.bench.query(*(f"create table {name} (id int)" for name in ("source", "staged", "target", "mark")))
    site.bench.query("insert into mark values (0)", "insert into source values (1)")
    site.write(
        stage="delete from staged; insert into staged select id from source where id > (select id from mark)",
        load=LOAD,
        advance="update mark set id = (select max(id) from source)",
    )
    return site


@pytest.mark.parametrize("advance", ["update mark set id = (select max(id) from source)", "delete from source"])
def test_the_advice_for_new_rows_runs_the_marked_loader(site, advance):
    site.write(advance=advance)
    site.mark()
    assert "restart 1 --redo stage --force" in str(site.bench.project.restart(1).step("advance").error)
    with pytest.raises(RefusedError, match="load appends to"):
        site.bench.project.restart(1, redo=["stage"])
    site.bench.query("delete from target")
    assert site.bench.project.restart(1, redo=["stage"], force=True).status == "done"
    assert site.ids() == [1, 2]


def test_redo_runs_a_marked_loader_that_replaces(site):
    site.mark(load=f"delete from target; {LOAD}")
    assert site.bench.project.restart(1, redo=["stage"]).status == "done"
    assert site.ids() == [1, 2]


def test_redo_keeps_the_mark_of_a_step_that_it_gives_no_input(site):
    site.write(advance="insert into missing select 1")
    assert site.bench.run(STEPS).status == "error"
    site.bench.project.mark_done(1, "advance", force=True)
    site.bench.query("delete from target")
    assert site.bench.project.restart(1, redo=["stage"], force=True).status == "done"
    assert site.ids() == [1]


def test_all_children_does_not_stage_again_for_a_marked_loader(site):
    site.write(advance="update mark set id = (select max(id) from staged)")
    site.write(load="insert into target select typo from staged")
    assert site.bench.run(f"restart: all_children\n{STEPS}").status == "error"
    site.write(load=LOAD)
    site.bench.query(LOAD, "insert into source values (2)")
    site.bench.project.mark_done(1, "load")
    with pytest.raises(RefusedError, match=r"(?s)load is marked done.*--failed-only"):
        site.bench.project.restart(1)
    assert site.bench.project.restart(1, failed_only=True).status == "done"
    assert site.bench.run().status == "done"
    assert site.ids() == [1, 2]


@pytest.mark.parametrize("choice", ["--failed-only", "--redo"])
def test_force_does_not_stage_again_for_a_marked_loader(site, choice):
    site.write(advance="update mark set id = coalesce((select max(id) from staged), id)")
    site.write(load="insert into target select typo from staged")
    assert site.bench.run(f"restart: all_children\n{STEPS}").status == "error"
    site.write(load=LOAD)
    site.bench.query(LOAD, "insert into source values (2)")
    site.bench.project.mark_done(1, "load")
    with pytest.raises(RefusedError, match="load is marked done") as caught:
        site.bench.project.restart(1, force=True)
    if choice == "--redo":
        site.bench.query("delete from target")
    [line] = (line for line in str(caught.value).splitlines() if choice in line)
    site.bench.cli(*shlex.split(line, comments=True)[1:])
    assert site.bench.run().status == "done"
    assert site.ids() == [1, 2]
    assert site.bench.column("select id from mark") == [2]


def test_force_repeats_steps_that_give_a_marked_step_no_input(site):
    site.write(advance="insert into missing select 1", load=f"delete from target; {LOAD}")
    assert site.bench.run(f"restart: all_children\n{STEPS}").status == "error"
    site.bench.project.mark_done(1, "advance", force=True)
    site.bench.query("insert into source values (2)")
    assert site.bench.project.restart(1, force=True).status == "done"
    assert site.ids() == [1, 2]


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_project_keeps_its_history_in_another_folder(site, carry, tmp_path_factory):
    site.bench.write("loadplan.yaml", 'connections: {w: "sqlite:///db.sqlite"}')
    site.bench.write("plans/p.yaml", STEPS)
    assert [site.bench.project.run(name).status for name in ("stage", "load")] == ["done", "done"]
    folder = site.bench.folder
    site.bench.folder = carry(folder, tmp_path_factory.mktemp("other") / "project")
    folder.mkdir(exist_ok=True)
    project = Project(site.bench.folder)
    with pytest.raises(RefusedError, match="append them again"):
        project.run("p")
    assert [project.run(name).status for name in ("advance", "p")] == ["done", "done"]
    assert site.ids() == [1]
