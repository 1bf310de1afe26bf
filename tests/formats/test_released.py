"""What users stored with a released version opens whole, and its unfinished loads go on."""

import json
import sqlite3
import zipfile
from contextlib import closing

import pytest
from formats.stored import FIXTURES, PASSWORD, PLACE, answers
from support.workbench import Workbench

from loadplan import RefusedError
from loadplan.operations.access import credentials
from loadplan.operations.workspace import Workspace

SCHEMA = {
    "sqlite": """
        select m.type, m.name, c.name, c.type, c."notnull", iif(m.type = 'view', m.sql, '')
        from sqlite_master m left join pragma_table_info(m.name) c
    """,
    "postgresql": """
        select table_name::text, concat_ws(' ', column_name, data_type, is_nullable) from information_schema.columns
        where table_schema = 'public'
        union all select indexname, indexdef from pg_indexes where schemaname = 'public'
    """,
}


def load(database, text):
    with closing(database):
        database.executescript(text) if isinstance(database, sqlite3.Connection) else database.execute(text)


@pytest.fixture(params=sorted(folder.name for folder in FIXTURES.iterdir() if folder.name.isdigit()))
def old(request, kept, monkeypatch):
    """The project as that format's version left it. `old.files` is its fixture."""
    kept.files = FIXTURES / request.param / kept.dialect
    kept.read = lambda name: (kept.files / name).read_text().replace(PLACE, str(kept.folder))
    with zipfile.ZipFile(kept.files / "bundle.zip") as bundle:
        bundle.extractall(kept.folder)
    (kept.folder / ".loadplan").mkdir()
    load(kept.connect(), kept.read("repository.sql"))
    load(sqlite3.connect(kept.folder / "target.db"), kept.read("target.sql"))
    ((lock,),) = kept.query("select lock from lp_runs where ended_at is null")
    kept.write(lock, "")  # as the killed runner left it
    monkeypatch.setenv("LOADPLAN_AGENT", "etl1")
    return kept


def rows(bench, table):
    with closing(sqlite3.connect(bench.folder / "target.db")) as target:
        return sorted(value for (value,) in target.execute(f"select * from {table}"))


def narrowed(now, then):
    """Without the fields that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: narrowed(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(narrowed, now, then))
    return now


def test_it_reads_as_it_did(old):
    then = json.loads(old.read("answers.json"))
    assert narrowed(answers(old.project), then) == then
    with Workspace(old.folder) as workspace:
        assert credentials.check_password(workspace, "ada", PASSWORD)


def test_a_failed_load_resumes_at_its_task(old):
    load(sqlite3.connect(old.folder / "target.db"), "create table late as select 'second'")
    assert old.project.restart(3).status == "done"
    assert rows(old, "sales") == ["cut", "first", "second"]


def test_an_unfinished_load_holds_back_what_would_repeat_it(old):
    for scenario, context in (("parts", None), ("cut", "prod")):
        with pytest.raises(RefusedError, match="would repeat"):
            old.project.run(scenario, context=context)
    assert [each.run.instance for each in old.project.overview().failed] == [4, 3]


def test_a_failed_load_that_a_later_one_had_passed_is_abandoned(old):
    old.query(
        "update lp_runs set status = 'error' where instance_id = 1", "update lp_instances set work = '{}' where id = 2"
    )
    assert (old.project.status(1).abandoned_by, old.project.status(3).abandoned_by) == ("migration", None)
    assert old.project.sql("select instance_id from v_audit where action = 'abandon'") == [{"instance_id": 1}]
    assert old.project.run("nightly").status == "done"


def test_a_killed_load_is_settled_by_its_receipt(old):
    assert old.project.status(4).step("cut").reason == "its receipt shows that it had committed"
    assert (old.project.restart(4).status, rows(old, "sales")) == ("done", ["cut", "first"])


def test_a_new_load_has_its_version_values_and_switches(old):
    report = old.project.run("nightly", version=1)
    assert (report.instance, report.step("spare").status, rows(old, "sat")) == (5, "skipped", [1, 2, 3])


def test_a_backfill_knows_the_dates_that_were_loaded(old):
    (day,) = old.project.backfill("nightly", "2027-01-01", "2027-01-01").days
    assert (day.action, day.instance) == ("skip", 2)


def test_its_bundle_imports_and_runs(old, tmp_path, monkeypatch):
    monkeypatch.delenv("LOADPLAN_REPOSITORY")
    with Workbench(tmp_path / "production") as bench:
        (bench.folder / "loadplan.yaml").unlink()
        bench.cli("import", old.files / "bundle.zip")
        bench.cli("run", "nightly")
        assert rows(bench, "sat") == [1]


def test_its_schema_becomes_that_of_a_new_repository(old, request, tmp_path, monkeypatch):
    old.project.runs()
    with Workbench(tmp_path / "new") as new:
        new.use(old.url if old.dialect == "sqlite" else request.getfixturevalue("postgresql").new_database())
        monkeypatch.setenv("LOADPLAN_REPOSITORY", new.url)
        new.configure("name: new")
        new.project.add_user("ada")
        assert set(old.query(SCHEMA[old.dialect])) == set(new.query(SCHEMA[new.dialect]))
