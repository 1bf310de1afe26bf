from concurrent.futures import ThreadPoolExecutor

import pytest
from support.workbench import gate, statuses

from loadplan import InvalidError, Project, RefusedError
from loadplan.operations.designing.reports import Edit


@pytest.fixture
def project(bench):
    bench.use("sqlite:///target.db", "name: shop")
    bench.write("scenarios/stage/a.sql", "select 1")
    bench.plan("# ours\ndescription: NO\nsteps:\n  - run: stage/a\n")
    return Project(bench.folder, actor="ann")


def stamp(project, name="p"):
    return project.read_plan(name).stamp


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_plan_is_designed_from_nothing_and_runs(project):
    project.create_scenario("stage/b", "select ${code}")
    source = project.create_plan("sales/new").source
    edits = [
        Edit("set", ["variables", "code", "default"], "001"),
        Edit("insert", ["steps", "-"], {"name": "both", "parallel": []}),
        Edit("insert", ["steps", 0, "parallel", "-"], {"run": "stage/a"}),
        Edit("insert", ["steps", "-"], {"case": "code", "when": [{"equals": "001", "steps": [{"run": "stage/b"}]}]}),
        {"op": "move", "path": ["steps", 0], "to": ["steps", 1, "else", 0]},
    ]
    draft, saved = project.check_plan("sales/new", edits), project.save_plan("sales/new", source.stamp, edits)
    assert (saved.source.text, saved.diff, draft.mistakes) == (draft.text, draft.diff, [])
    assert statuses(project.run("sales/new")) == {"stage/b": "done", "stage/a": "skipped"}
    designs = project.designs()
    assert [(each.name, each.folder, each.description) for each in designs.plans] == [
        ("p", "", "NO"),
        ("sales/new", "sales", None),
    ]
    audit = project.sql("select actor, action, step from v_audit")
    assert [tuple(row.values()) for row in audit[:3]] == [
        ("ann", "create scenario", "scenarios/stage/b.sql"),
        ("ann", "create plan", "plans/sales/new.yaml"),
        ("ann", "edit plan", "plans/sales/new.yaml"),
    ]


@pytest.mark.parametrize("ends", [("\r\n",) * 3, ("\r\n", "\n", "\r\n")])
def test_a_save_keeps_line_ends_the_mark_and_the_mode(bench, project, ends):
    text = "\ufeffdescription: old{}steps:{}  - run: stage/a{}".format(*ends)
    (path := bench.write("plans/p.yaml", text.encode())).chmod(0o640)
    saved = project.save_plan("p", stamp(project), [Edit("set", ["description"], "new")])
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (text.replace("old", "new").encode(), 0o640)
    assert "-description: old\n+description: new\n steps:" in saved.diff
    project.save_plan("p", saved.source.stamp, text=saved.source.text.replace("new", "old").replace("\n", "\r\n"))
    assert path.read_bytes() == text.encode()


def test_of_saves_from_one_reading_only_one_goes_through(project):
    def save(number):
        try:
            return project.save_plan("p", read, [Edit("set", ["priority"], number)]).source.text
        except RefusedError as refusal:
            return None if "has changed since you read it" in str(refusal) else refusal

    read = stamp(project)
    with ThreadPoolExecutor(4) as pool:
        assert list(filter(None, pool.map(save, range(4)))) == [project.read_plan("p").text]


def test_a_draft_s_mistakes_name_their_elements_and_nothing_is_written(bench, project):
    before = contents(bench.folder)
    text = "steps:\n  - {run: stage/a, timeout: soon}\n  - serial:\n      - run: stage/z\n"
    assert [(each.line, each.path) for each in project.check_plan("p", text=text).mistakes] == [
        (2, ("steps", 0, "timeout")),
        (4, ("steps", 1, "serial", 0, "run")),
    ]
    text = "steps:\n  - {name: r, sql: select * from t}\n  - {name: w, sql: insert into t values (1)}\n"
    assert [each.path for each in project.check_plan("unsaved", text=text).warnings] == [("steps", 0)]
    broken = project.check_plan("p", text="steps: [")
    assert (broken.document, broken.breaks, broken.mistakes[0].path) == (None, ["p"], None)
    assert "unknown variable 'nope'" in project.check_scenario("unused", "select ${nope}").mistakes[0].message
    assert contents(bench.folder) == before


def test_renaming_a_step_that_an_operator_has_switched_off_is_warned_of(bench, project):
    bench.plan("steps: [{plan: p}]", "outer")
    project.disable("p", "stage/a")
    project.disable("outer", "p.stage/a")
    assert project.check_plan("p", [Edit("set", ["steps", 0, "timeout"], "1h")]).warnings == []
    renaming = [Edit("set", ["steps", 0, "name"], "first")]
    assert [each.message.partition(",")[0] for each in project.check_plan("p", renaming).warnings] == [
        "ann has switched off the step 'p.stage/a' of outer",
        "ann has switched off the step 'stage/a' of p",
    ]
    project.save_plan("p", stamp(project), renaming)
    assert project.check_plan("p").warnings == []


def test_a_change_that_breaks_a_plan_needs_force(bench, project):
    bench.plan("steps: [{plan: p}, {name: p.extra, sql: select 1}]", "outer")
    clash = [Edit("insert", ["steps", 0], {"name": "extra", "sql": "select 1"})]
    before, script = contents(bench.folder / "plans"), project.read_scenario("stage/a").stamp
    for change, broken in (
        (lambda: project.save_plan("p", stamp(project), clash), "outer"),
        (lambda: project.save_scenario("stage/a", script, "select ${nope}"), "outer, p"),
        (lambda: project.delete_scenario("stage/a", script), "outer, p"),
        (lambda: project.create_plan("q", "steps: [{run: nope}]"), "q"),
    ):
        with pytest.raises(InvalidError, match=f"because {broken} would not run") as caught:
            change()
        assert caught.value.mistakes
    assert contents(bench.folder / "plans") == before
    project.save_plan("p", stamp(project), [Edit("set", ["timeout"], "x"), Edit("set", ["priority"], "y")], force=True)
    project.save_plan("p", stamp(project), [Edit("remove", ["timeout"])])  # one mistake at a time can be mended
    assert [row["action"] for row in project.sql("select action from v_audit")] == ["edit plan by force", "edit plan"]


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_renamed_plan_keeps_its_history_switches_and_watermark(bench, project, kind, request, monkeypatch):
    if kind == "postgresql":
        monkeypatch.setenv("LOADPLAN_REPOSITORY", request.getfixturevalue(kind).new_database())
    bench.plan("""
        variables: {mark: {type: number, default: 0, keep: latest, refresh: 'select ${mark} + 1'}}
        steps:
          - {name: off, shell: exit 1}
          - {name: first, sql: select 1}
          - {name: load, refresh: mark, shell: 'test ! -e broken && echo $mark >> trace'}
    """)
    project.disable("p", "off")
    project.run("p")
    bench.write("broken", "")
    project.run("p")
    project.rename_plan("p", "sales/q", stamp(project))
    (bench.folder / "broken").unlink()
    with pytest.raises(RefusedError, match="instance 2 of sales/q failed"):
        project.run("sales/q")
    assert [project.restart("sales/q").status, project.run("sales/q").status] == ["done", "done"]
    assert bench.lines() == ["1", "2", "3"]
    assert [(card.plan, len(card.recent)) for card in project.overview().plans] == [("sales/q", 3)]


def test_a_plan_that_is_needed_stays(bench, project):
    bench.plan(f"steps: [{{name: a, shell: '{gate('go')}; exit 1'}}]")
    bench.plan("steps:\n  - plan: p\n", "outer")
    process = bench.start("run", "outer")
    bench.reach("go")
    with pytest.raises(RefusedError, match="instance 1 is running p"):
        project.delete_plan("p", stamp(project), force=True)
    bench.write("go", "")
    process.wait()
    with pytest.raises(RefusedError, match=r"outer includes it \(plans/outer.yaml:2\), instance 1 is unfinished"):
        project.delete_plan("p", stamp(project))
    with pytest.raises(RefusedError, match="outer includes it"):
        project.rename_plan("p", "q", stamp(project))
    assert "-steps:" in project.delete_plan("outer", stamp(project, "outer"), force=True).diff
    with pytest.raises(RefusedError, match="still in the history"):
        project.rename_plan("p", "outer", stamp(project))
    assert (project.status(1).plan, [each.name for each in project.designs().plans]) == ("outer", ["p"])


def test_names_stay_inside_their_folders(bench, project, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "x.yaml").write_text("steps: []")
    (outside / "x.sql").write_text("select 1")
    for folder in ("plans", "scenarios"):
        (bench.folder / folder / "link").symlink_to(outside)
    bench.plan("steps: []", "stage/a")
    before, read = contents(tmp_path), stamp(project)
    names = [
        "../x",
        "a/../../x",
        str(outside / "y"),
        ".x",
        "a/.git/x",
        "__x",
        "",
        "a//b",
        "a\\b",
        "a\0",
        "a\n",
        "x" * 101,
    ]
    for name in [*names, "a/" * 200 + "a", "link/y", "Stage/b", "stage/A", "x.sql", "12", "\ud800"]:
        for change in (project.create_plan, project.create_scenario):
            with pytest.raises((InvalidError, RefusedError)):
                change(name, "")
        with pytest.raises((InvalidError, RefusedError)):
            project.rename_plan("p", name, read)
    for name in ("link/x", "../loadplan"):
        for look in (project.read_plan, project.read_scenario):
            with pytest.raises(InvalidError, match=r"leads out|unknown"):
                look(name)
    assert contents(tmp_path) == before
    bench.configure("scenarios: [.]")
    with pytest.raises(InvalidError, match="leads out"):
        project.read_scenario("loadplan")


@pytest.mark.parametrize("why", ["execution repository", "no checkout"])
def test_where_nothing_can_be_changed_all_can_be_read(bench, project, why):
    bench.write("scenarios/flow.yaml", "procedure: [{name: a, sql: select 1}]")
    project.deploy()
    if why == "no checkout":
        project = Project(bench.folder, name="shop")
    else:
        project.repository_kind("execution")
    designs, plan, script = project.designs(), project.read_plan("p"), project.read_scenario("stage/a")
    assert why in designs.read_only
    assert [each.type for each in designs.scenarios] == ["procedure", "sql"]
    assert (plan.document["description"], script.text) == ("NO", "select 1")
    assert project.check_plan("p", [Edit("set", ["timeout"], "x")]).breaks == ["p"]
    for change in (
        lambda: project.create_plan("q"),
        lambda: project.save_plan("p", plan.stamp, text="steps: []"),
        lambda: project.rename_plan("p", "q", plan.stamp),
        lambda: project.delete_plan("p", plan.stamp),
        lambda: project.create_scenario("b", "select 1"),
        lambda: project.save_scenario("stage/a", script.stamp, "select 2"),
        lambda: project.delete_scenario("stage/a", script.stamp, force=True),
    ):
        with pytest.raises(RefusedError, match=why):
            change()


def test_schedules_are_guarded(bench, project):
    bench.configure("contexts: {prod: {connections: {crm: 'sqlite:///crm.db'}}}")
    bench.plan("schedules: [{daily: '02:30', context: prod}]\nsteps: [{name: a, shell: 'true'}]")
    with pytest.raises(InvalidError, match="context 'prod' does not name the connection 'db'"):
        project.save_plan("p", stamp(project), [Edit("insert", ["steps", "-"], {"run": "stage/a"})])
    assert [
        each.path for each in project.check_plan("p", [Edit("set", ["schedules", 0, "daily"], "25:00")]).mistakes
    ] == [("schedules", 0, "daily")]
    project.disable("p", schedule=1)
    project.rename_plan("p", "q", stamp(project))
    assert not project.fire_times("q")
    project.enable("q", schedule=1)
    assert project.fire_times("q")
    bench.plan("schedules: [{after: q}]\nsteps: []", "later")
    with pytest.raises(RefusedError, match="later runs after it"):
        project.delete_plan("q", stamp(project, "q"))
