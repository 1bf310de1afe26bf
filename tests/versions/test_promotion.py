from concurrent.futures import ThreadPoolExecutor

import pytest
from support.workbench import Workbench, gate, statuses, until

from loadplan import InvalidError, Project, RefusedError


def release(dev, script):
    dev.write("scenarios/say.sh", script)
    return dev.project.deploy()


def audit(bench):
    rows = bench.project.sql("select action, version from v_audit where plan is null order by action_time")
    return [(row["action"], row["version"]) for row in rows]


def test_code_comes_from_the_version_and_data_from_the_working_folder(dev, prod):
    dev.write("loadplan.yaml", "name: shop\ncontexts: {prod: {connections: {db: 'sqlite:///target.db'}}}")
    dev.write("scenarios/load.sql", ".read lib/tables.inc\ninsert into t values (1);")
    dev.write("lib/tables.inc", "create table if not exists t (n int);")
    dev.write("tools/export", '#!/bin/sh\necho "tool $1" >> trace').chmod(0o755)
    dev.write("jobs/audit.py", "from jobs.words import WORD\ndef main(): print(WORD, file=open('trace', 'a'))")
    dev.write("jobs/words.py", "WORD = open('inbox.txt').read()")
    dev.write(
        "scenarios/script.py", "from jobs import audit\ndef main(context): print(context, file=open('trace', 'a'))"
    )
    dev.plan("""
        steps:
          - run: load
          - {name: tool, shell: ./tools/export a && sh "tools/export" b}
          - {name: audit, python: "jobs.audit:main"}
          - run: script
    """)
    dev.cli("export", "shop.zip")
    prod.write("inbox.txt", "data")
    assert prod.json("import", dev.folder / "shop.zip")["version"] == 1
    assert prod.json("run", "p", "--context", "prod")["version"] == 1
    assert prod.lines() == ["tool a", "tool b", "data", "prod"]

    dev.write("scenarios/load.sql", "insert into t values (2);")
    dev.project.deploy()
    assert prod.run(context="prod").version == 2
    assert prod.run(context="prod", version=1).status == "done"
    assert prod.column("select n from t") == [1, 2, 1]
    assert [row["version"] for row in prod.project.sql("select version from v_runs order by instance_id")] == [1, 2, 1]
    assert "run 1, version 1" in prod.cli("status").stdout


def test_versions_are_listed_compared_and_rolled_back(dev, prod):
    assert [dev.project.deploy().is_new for _ in range(2)] == [True, False]
    dev.write("scenarios/more.sh", "true")
    release(dev, "echo two >> trace")
    changes = prod.json("versions", "--diff", 1, 2)
    assert [(each["file"], each["change"]) for each in changes] == [
        ("scenarios/more.sh", "added"),
        ("scenarios/say.sh", "changed"),
    ]
    assert changes[1]["diff"].splitlines()[-2:] == ["-echo one >> trace", "+echo two >> trace"]
    prod.cli("versions", "--rollback", 1)
    assert [(each.version, each.current) for each in prod.project.versions()] == [(1, True), (2, False)]
    prod.run()
    assert prod.lines() == ["one"]
    assert (dev.project.deploy().version, len(dev.project.versions())) == (2, 2)
    assert audit(prod) == [("deploy", 1), ("deploy", 2), ("rollback", 1), ("deploy", 2)]
    with pytest.raises(InvalidError, match=r"no version 3\. Its latest is 2"):
        prod.project.rollback(3)


def test_a_restart_takes_the_current_code_unless_a_version_was_chosen(dev, prod):
    release(dev, "exit 4")
    prod.run()
    release(dev, "echo mended >> trace")
    assert (prod.project.restart("p").version, prod.lines()) == (2, ["mended"])
    prod.run(version=1)
    again = prod.project.restart("p")
    assert (again.version, again.step("say").return_code) == (1, "4")
    assert prod.project.restart("p", version=2).status == "done"


def test_a_dead_run_is_recovered_without_a_checkout(dev, prod):
    release(dev, gate("go"))
    runner = prod.start("run", "p")
    prod.reach("go")
    runner.kill()
    runner.wait()
    until(lambda: prod.project.status().return_code == "LOST")
    prod.write("go", "")
    prod.project.restart("p", detach=True)
    until(lambda: prod.project.status().status == "done")


def test_steps_pin_scenarios_and_plans(dev):
    dev.write("scenarios/py.py", "import word\ndef main(): print(word.WORD, file=open('trace', 'a'))")
    dev.write("word.py", "WORD = 'old'")
    dev.write("scenarios/g/a.sql", "create table a as select 1 as n")
    dev.plan("steps: [{run: say}, {graph: ['g/*']}]", "inner")
    dev.project.deploy()
    dev.write("word.py", "WORD = 'new'")
    dev.write("scenarios/say.sh", "echo two >> trace")
    (dev.folder / "scenarios/g/a.sql").rename(dev.folder / "scenarios/g/b.sql")
    report = dev.run("steps: [{run: py}, {run: py, version: 1}, {run: py}, {plan: inner, version: 1}, {run: say}]")
    assert dev.lines() == ["new", "old", "new", "one", "two"]
    assert statuses(report)["inner.g/a"] == "done"
    assert dev.mistakes("steps:\n- {run: say, version: 9}\n- {run: g/b, version: 1}") == [
        "plans/p.yaml:2: shop has no version 9. Its latest is 1.",
        "plans/p.yaml:3: version 1 has no 'g/b'.",
    ]


def test_a_pin_keeps_its_meaning_in_a_repository_with_other_numbers(dev, prod, new_repository, monkeypatch):
    dev.project.deploy()
    release(dev, "echo two >> trace")
    dev.write("scenarios/say.sh", "echo three >> trace")
    dev.plan("steps: [{run: say, version: 2}, {run: say}]")
    pinned, pinning = dev.folder / "2.zip", dev.folder / "3.zip"
    dev.project.export(pinned, version=2)
    dev.project.export(pinning)
    monkeypatch.setenv("LOADPLAN_REPOSITORY", new_repository("other"))
    with pytest.raises(RefusedError, match="export FILE --version 2"):
        prod.project.import_bundle(pinning)
    assert [prod.project.import_bundle(file).version for file in (pinned, pinning)] == [1, 2]
    prod.run()
    assert prod.lines() == ["two", "three"]


def test_an_execution_repository_refuses_design_and_allows_operation(dev, prod):
    dev.plan("steps: [{run: say}, {name: bad, shell: 'false'}]")
    dev.project.export(bundle := dev.folder / "shop.zip")
    assert prod.json("repository", "execution") == {"kind": "execution"}
    assert "only by 'loadplan import" in dev.json("deploy", code=3)["error"]
    with pytest.raises(RefusedError, match="shop has none"):
        dev.run()
    prod.project.import_bundle(bundle)
    assert dev.run().version == 1
    dev.write("scenarios/say.sh", "echo edited >> trace")
    assert "differ from version 1: scenarios/say.sh" in dev.json("run", "p", "--fresh", code=3)["error"]
    prod.project.mark_done("p", "bad")
    assert prod.project.restart("p").status != "error"
    prod.project.disable("p", "bad")
    assert statuses(dev.run(version=1)) == {"say": "done", "bad": "skipped"}
    assert dev.lines() == ["one", "one"]
    assert prod.project.repository_kind("development") == "development"
    assert dev.run().version is None
    assert [action for action, _ in audit(prod)] == ["repository execution", "import", "repository development"]


def test_projects_keep_their_own_versions(dev, prod, tmp_path):
    dev.project.deploy()
    release(dev, "echo two >> trace")
    with Workbench(tmp_path / "other") as other:
        other.write("loadplan.yaml", "name: other")
        other.plan("steps: [{name: s, shell: echo other >> trace}]")
        assert other.project.deploy().version == 1
        with pytest.raises(InvalidError, match="other has no version 2"):
            other.project.rollback(2)
        other.project.export(tmp_path / "other.zip")
    with pytest.raises(InvalidError, match="holds the project 'other', not 'shop'"):
        dev.project.import_bundle(tmp_path / "other.zip")
    assert "other, shop. Choose with --project NAME" in prod.json("run", "p", code=2)["error"]
    prod.cli("run", "p", "--project", "other")
    Project(prod.folder, name="shop").run("p")
    assert prod.lines() == ["other", "two"]


def test_simultaneous_deploys_make_one_version(dev, prod):
    dev.project.repository_kind("development")
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(lambda _: dev.project.deploy().is_new, range(3))) == [False, False, True]
        assert list(pool.map(lambda _: prod.project.show("p").plan, range(3))) == ["p"] * 3
    assert len(list((prod.folder / ".loadplan/versions").iterdir())) == 1


def test_purging_leaves_versions(dev, prod, monkeypatch):
    monkeypatch.setattr("loadplan.operations.history.usual.INSTANCES", 0)
    dev.project.deploy()
    release(dev, "echo two >> trace")
    dev.run(version=1)
    dev.run()
    for dry_run in (True, False):  # the last load stays, whatever its age
        purged = dev.project.purge(days=0, dry_run=dry_run)
        assert (purged.removed, purged.logs_removed) == ([1], [2])
    prod.run(version=1)
    assert prod.lines() == ["one"]


def test_a_shared_repository_takes_only_named_projects(dev, prod):
    dev.write("loadplan.yaml", "")
    dev.project.export(dev.folder / "a.zip")
    with pytest.raises(InvalidError, match="needs a name"):
        prod.project.import_bundle(dev.folder / "a.zip")
    assert prod.project.versions() == []


def test_a_failed_pinned_step_restarts_with_its_pin(dev):
    dev.write("scenarios/pack.yaml", "package: [{name: wait, shell: test -e go}, {run: say}]")
    dev.project.deploy()
    (dev.folder / "scenarios/pack.yaml").unlink()
    dev.write("scenarios/say.sh", "echo two >> trace")
    assert dev.run("steps: [{run: pack, version: 1}]").status == "error"
    dev.write("go", "")
    assert (dev.project.restart("p").status, dev.lines()) == ("done", ["one"])


def test_a_rollback_changes_what_a_checkout_runs_and_schedules_until_the_next_deploy(dev):
    dev.project.deploy()
    dev.plan("schedules: [{cron: '0 2 * * *', timezone: UTC}]\nsteps: [{run: say}]")
    release(dev, "echo two >> trace")
    assert "take its own files" in dev.cli("versions").stdout
    dev.project.rollback(1)
    assert [each.runs_here for each in dev.project.versions()] == [True, False]
    assert (dev.run().version, dev.lines(), dev.project.schedules().schedules) == (1, ["one"], [])
    dev.write("scenarios/say.sh", "echo three >> trace")
    with pytest.raises(RefusedError, match=r"since a rollback.* Type 'loadplan deploy', or add --version 1"):
        dev.run()
    dev.project.deploy()
    assert (dev.run().version, dev.lines(), len(dev.project.schedules().schedules)) == (None, ["one", "three"], 1)


def test_a_bundle_that_is_imported_into_a_checkout_runs_there(dev):
    dev.project.export(bundle := dev.folder / "shop.zip")
    release(dev, "echo two >> trace")
    assert dev.project.import_bundle(bundle).version == dev.run().version == 2
    assert dev.lines() == ["one"]
