"""A kept value follows renames, and operators can set, move and reset it."""

import shutil

import pytest
from support.increments import PLAN, VARIABLE, arrive, choose, edit, is_exact, night, prepared, refusal
from support.workbench import Workbench

from loadplan import InvalidError, Project, RefusedError

WITHOUT_VARIABLE = PLAN.replace(f"  {VARIABLE}\n", "")


@pytest.fixture
def load(on):
    bench = prepared(on("sqlite"))
    bench.run()
    return bench


def rename_plan(bench, file="q.yaml"):
    (bench.folder / "plans/p.yaml").rename(bench.folder / "plans" / file)
    return file.partition(".")[0]


def rename_variable(bench):
    edit(bench, "plans/p.yaml", "loaded_to", "high_water")


def move_to_project(bench):
    bench.configure(f"variables:\n  {VARIABLE}")
    bench.plan(WITHOUT_VARIABLE)


def rename_folder(bench):
    bench.folder = bench.folder.rename(bench.folder.with_name("renamed"))
    bench.project = Project(bench.folder)


RENAMES = {
    "plan": rename_plan,
    "file": lambda bench: rename_plan(bench, "p.yml"),
    "variable": rename_variable,
    "both": lambda bench: rename_variable(bench) or rename_plan(bench),
    "to project": move_to_project,
    "folder": rename_folder,
    "project": lambda bench: bench.configure("name: other"),
}


@pytest.mark.parametrize("rename", RENAMES)
@pytest.mark.parametrize("repository", ["kept", "deleted"])
def test_a_rename_needs_nothing_typed(load, rename, repository):
    if repository == "deleted":
        shutil.rmtree(load.folder / ".loadplan")
    plan = RENAMES[rename](load) or "p"
    night(load, plan)
    night(load, plan)
    assert (is_exact(load), [(each.value, each.is_declared) for each in load.project.variables()]) == (
        True,
        [("3", True)],
    )


@pytest.mark.parametrize("rename", RENAMES)
@pytest.mark.parametrize("failing", ["before", "after"])
def test_an_unfinished_instance_is_finished_first(load, rename, failing):
    first = "steps:\n  - {name: first, sql: delete from gate}\n  - {name: check, shell: test ! -e broken}\n"
    load.query("create table gate (n int)")
    edit(load, "plans/p.yaml", "steps:\n", first if failing == "before" else "steps:\n")
    arrive(load)
    broken = load.write("broken", "")
    load.run()
    broken.unlink()
    plan = RENAMES[rename](load) or "p"
    assert "loadplan restart 2" in refusal(load, plan)
    assert load.project.restart(2).status == "done"
    night(load, plan)
    assert is_exact(load)


@pytest.mark.parametrize("rename", ["plan", "variable", "both"])
def test_a_rename_with_an_edit_is_a_question(load, rename):
    edit(load, "plans/p.yaml", "select n from source where", "select n + 0 from source where")
    plan = RENAMES[rename](load) or "p"
    choose(load, refusal(load, plan), "if it continues plans/p.yaml:loaded_to")
    night(load, plan)
    assert is_exact(load)


def test_the_advice_works_for_a_renamed_variable_that_has_stored_no_value(on):
    bench = prepared(on("sqlite"))
    broken = bench.write("broken", "")
    bench.run()
    broken.unlink()
    bench.project.abandon(1, force=True)
    edit(bench, "plans/p.yaml", "select n from source where", "select n + 0 from source where")
    rename_plan(bench)
    message = refusal(bench, "q")
    assert "fill in how far the data is" in message
    assert "variables move" not in message
    bench.project.set_variable("loaded_to", 1)
    night(bench, "q")
    assert is_exact(bench)


def test_there_and_back_again(load):
    for change in (move_to_project, lambda bench: (bench.configure(""), bench.plan(PLAN))):
        change(load)
        night(load)
    move_to_project(load)
    choose(load, refusal(load), "if it continues")
    night(load)
    assert is_exact(load)


def test_a_copied_plan_does_not_load_everything_again(load):
    load.plan(PLAN, "q")
    choose(load, refusal(load, "q"), "if it continues")
    night(load, "q")
    assert is_exact(load)


@pytest.mark.parametrize(("name", "old_plan"), [("loaded_to", "stays"), ("read_to", "stays"), ("read_to", "goes")])
def test_a_new_variable_starts_from_its_default(load, name, old_plan):
    load.query("create table other (n int)")
    load.plan(PLAN.replace("target", "other").replace("loaded_to", name), "q")
    if old_plan == "goes":
        (load.folder / "plans/p.yaml").unlink()
    night(load, "q")
    assert load.column("select n from other") == [1, 2]


def test_another_projects_variable_is_its_own(load, tmp_path):
    load.query("create table other (n int)")
    with Workbench(tmp_path / "second") as second:
        second.use(f"sqlite:///{load.folder}/db.sqlite")
        assert second.run(PLAN.replace("target", "other")).status == "done"
    night(load)
    assert (is_exact(load), load.column("select n from other")) == (True, [1])


def test_a_renamed_project_in_a_shared_repository_goes_on(on, new_repository, monkeypatch):
    monkeypatch.setenv("LOADPLAN_REPOSITORY", new_repository("shared"))
    bench = prepared(on("sqlite", "name: old"))
    bench.run()
    bench.configure("name: new")
    night(bench)
    assert is_exact(bench)
    assert bench.project.set_variable("loaded_to", 7).value == "7"
    assert bench.project.reset_variable("loaded_to").stored_at is None


def test_set_and_reset_are_audited_and_reach_the_database(load):
    assert "plans/p.yaml:loaded_to is now -1" in load.cli("variables", "set", "p:loaded_to=-1").stdout
    assert [(each["value"], each["instance"]) for each in load.json("variables")] == [("-1", None)]
    assert [(each.action, each.step) for each in load.project.audit().entries[:1]] == [
        ("variables set", "plans/p.yaml:loaded_to = -1 (was 1)")
    ]
    shutil.rmtree(load.folder / ".loadplan")
    load.query("delete from target")  # a lower bound would double its rows
    assert load.run().variables["loaded_to"] == -1
    load.query("delete from target")
    load.project.reset_variable("loaded_to")
    assert "(default)" in load.cli("variables").stdout
    assert load.run().variables["loaded_to"] == 0


def test_wrong_changes_are_refused(load):
    load.plan(PLAN, "q")
    for name, value, message in [
        ("loaded_to", 1, "may mean plans/p.yaml:loaded_to or plans/q.yaml:loaded_to"),
        ("p:loaded", 1, "Did you mean"),
        ("p:loaded_to", "soon", "cannot have this value"),
        ("p:loaded_to", "", "not nullable"),
    ]:
        with pytest.raises(InvalidError, match=message):
            load.project.set_variable(name, value)
    load.project.set_variable("q:loaded_to", 5)
    with pytest.raises(RefusedError, match="already has the value 5"):
        load.project.move_variable("p:loaded_to", "q:loaded_to")
    assert [each.value for each in load.project.variables()] == ["1", "5"]


def test_a_required_variable_is_found_under_its_old_name(load):
    edit(load, "plans/p.yaml", "default: 0", "required: true")
    night(load, rename_plan(load))
    assert is_exact(load)
    load.project.reset_variable("loaded_to")
    with pytest.raises(InvalidError, match="'loaded_to' is required"):
        load.project.run("q")
