import json
import os
import stat
import warnings
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import pytest

from loadplan import InvalidError, Project, RefusedError
from loadplan.operations.scaffold import examples
from loadplan.operations.versions.bundles import MANIFEST, MAX_BYTES, Bundle, File


@pytest.fixture
def shop(bench):
    bench.write("loadplan.yaml", "name: shop")
    bench.plan("steps: [{name: s, shell: 'cat queries/q.sql > dump.sql'}]")
    return bench


@pytest.fixture
def bundle(shop, tmp_path):
    shop.project.export(tmp_path / "shop.zip")
    return tmp_path / "shop.zip"


def test_it_holds_code_and_no_data(shop, tmp_path):
    shop.write("loadplan.yaml", "name: shop\nbundle: [lookups]")
    code = ["jobs/a.py", "lookups/codes.csv", "queries/q.sql", "tool.sh"]
    others = [".env", ".git/hook.sh", "data/x.csv", "dump.sql", "lookups/.env", "lookups/w.duckdb", "venv/pyvenv.cfg"]
    for file in (*code, *others, "venv/lib/m.py"):
        shop.write(file, "x")
    shop.write("lookups/store", b"SQLite format 3\0")
    (shop.folder / "tool.sh").chmod(0o700)
    assert shop.project.export(tmp_path / "a.zip").files == sorted([*code, "loadplan.yaml", "plans/p.yaml"])
    os.utime(shop.folder / "tool.sh", (10**9, 10**9))
    shop.project.export(tmp_path / "b.zip")
    assert (tmp_path / "a.zip").read_bytes() == (tmp_path / "b.zip").read_bytes()

    shop.cli("unpack", tmp_path / "a.zip", tmp_path / "out")
    assert [os.access(tmp_path / "out" / file, os.X_OK) for file in ("tool.sh", "jobs/a.py")] == [True, False]
    assert Project(tmp_path / "out").deploy().digest == shop.project.deploy().digest
    with pytest.raises(RefusedError, match="not empty"):
        shop.project.unpack(1, tmp_path / "out")


@pytest.mark.parametrize("example", sorted(set(examples()) - {"demo"}))
def test_each_example_can_be_deployed(example, tmp_path):
    assert Project.init(tmp_path, example).deploy().version == 1


@pytest.mark.parametrize(
    "setting",
    [
        "connections: {db: 'postgresql://etl:hunter2@db/dw'}",
        "connections: {db: 'postgresql://etl@db/dw?password=hunter2'}",
        "connections: {db: {url: 'postgresql://etl@db/dw', password: hunter2}}",
        "connections: {db: {url: 'duckdb:///x', on_connect: \"create secret (type s3, secret 'hunter2')\"}}",
        "contexts: {prod: {connections: {db: 'mysql://etl:hunter2${env.MORE}@db/dw'}}}",
        "connections: {db: 'postgresql://etl@corp:hunter2@db/dw'}",
        "connections: {db: {url: 'duckdb:///x', on_connect: \"set s3_secret_access_key to 'hunter2'\"}}",
        "connections: {db: {url: 'duckdb:///x', on_connect: \"attach 'e.db' (encryption_key 'hunter2')\"}}",
        "connections: {db: {url: 'duckdb:///x', on_connect: \"attach 'password = hunter2' (type postgres)\"}}",
        "# old: postgresql://etl:hunter2@db/dw",
        "variables: {key: {secret: true, default: hunter2}}",
        "contexts: {prod: {variables: {token: hunter2}}}",
        "repository: postgresql://etl:hunter2@db/runs",
    ],
)
def test_a_written_secret_is_refused(shop, setting, tmp_path):
    shop.write("loadplan.yaml", f"name: shop\n{setting}")
    shop.plan("variables: {token: {secret: true}}\nsteps: [{name: s, shell: 'true'}]")
    with pytest.raises(InvalidError, match=r"^loadplan.yaml:2: .*\$\{env\.\w+\}") as caught:
        shop.project.export(tmp_path / "a.zip")
    assert "hunter2" not in str(caught.value)
    assert not (tmp_path / "a.zip").exists()


def test_a_port_before_a_user_option_is_no_password(shop):
    shop.write("loadplan.yaml", "connections: {db: 'postgresql://db:5432/dw?user=me@corp'}")
    assert shop.project.deploy().version == 1


def test_the_environment_is_neither_needed_nor_stored(shop, tmp_path, monkeypatch):
    shop.write("loadplan.yaml", "connections: {db: 'sqlite:///${env.LOADPLAN_TEST_FILE}'}")
    shop.write("scenarios/s.sql", ".read lib/part.sql")
    shop.write("lib/part.sql", "select 1;")
    shop.plan("steps: [{run: s}]")
    without = shop.project.export(tmp_path / "a.zip")
    monkeypatch.setenv("LOADPLAN_TEST_FILE", "x.db")
    assert shop.project.export(tmp_path / "a.zip") == without
    assert "lib/part.sql" in without.files


@pytest.mark.parametrize(
    ("settings", "plan", "message"),
    [
        ("", "steps: [{run: missing}]", "plans/p.yaml:1: unknown scenario"),
        ("scenarios: [../outside]", "steps: [{run: s}]", "not a plain path inside the project"),
        ("bundle: [../outside]", "steps: [{name: s, shell: 'true'}]", "matches no file"),
    ],
)
def test_a_project_that_is_not_whole_is_refused(shop, settings, plan, message):
    shop.write("../outside/s.sh", "true")
    shop.write("loadplan.yaml", settings)
    shop.plan(plan)
    with pytest.raises(InvalidError, match=message):
        shop.project.deploy()


def assert_refused(bundle, prod, message, kind=InvalidError):
    for call in (prod.project.import_bundle, lambda file: prod.project.unpack(file, prod.folder / "out")):
        with pytest.raises(kind, match=message):
            call(bundle)
    assert list(prod.folder.iterdir()) == []


def append(bundle, name, content=b"x", mode=stat.S_IFREG):
    entry = ZipInfo(name)
    entry.external_attr = mode << 16
    with warnings.catch_warnings(action="ignore"), ZipFile(bundle, "a") as archive:
        archive.writestr(entry, content, ZIP_DEFLATED)


def rewrite(bundle, name, change):
    with ZipFile(bundle) as archive:
        contents = {each: archive.read(each) for each in archive.namelist()}
    with ZipFile(bundle, "w") as archive:
        for each, content in contents.items():
            archive.writestr(each, change(content) if each == name else content)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("{tmp}/escaped", "not a plain path"),
        ("../escaped", "not a plain path"),
        ("plans/../../escaped", "not a plain path"),
        ("..\\escaped", "not a plain path"),
        (".loadplan/repository.db", "hidden"),
        ("plans/p.yaml", "twice"),
        ("Plans/P.yaml", "twice"),
        ("plans", "both a file and a folder"),
        ("unlisted.py", "does not match the digest"),
    ],
)
def test_a_bad_name_is_refused(bundle, prod, name, message, tmp_path):
    append(bundle, name.format(tmp=tmp_path))
    assert_refused(bundle, prod, message)
    assert not (tmp_path / "escaped").exists()


def test_a_link_is_refused(bundle, prod):
    append(bundle, "link", b"..", stat.S_IFLNK)
    assert_refused(bundle, prod, "is a link")


def test_a_changed_file_is_refused(bundle, prod):
    rewrite(bundle, "plans/p.yaml", lambda content: content + b"#")
    assert_refused(bundle, prod, "'plans/p.yaml' does not match the digest")


def test_a_newer_format_is_refused(bundle, prod):
    rewrite(bundle, MANIFEST, lambda _: json.dumps({"format": 2}))
    assert_refused(bundle, prod, "Upgrade loadplan", RefusedError)


def test_a_truncated_file_is_refused(bundle, prod):
    whole = bundle.read_bytes()
    for size in range(0, len(whole), 37):
        bundle.write_bytes(whole[:size])
        assert_refused(bundle, prod, "not a usable bundle")


def test_a_file_that_unpacks_too_large_is_refused(bundle, prod):
    append(bundle, "big.py", bytes(MAX_BYTES))
    assert_refused(bundle, prod, "over the limit")


def test_a_bundle_made_by_hand_gets_the_same_checks(prod, tmp_path):
    settings = File(b"variables: {key: {secret: true, default: hunter2}}", False)
    (tmp_path / "a.zip").write_bytes(Bundle("shop", {"loadplan.yaml": settings}, {}).pack())
    with pytest.raises(InvalidError, match="a version holds no secret"):
        prod.project.import_bundle(tmp_path / "a.zip")
    assert prod.project.versions() == []


def test_a_graph_is_exported_without_its_password(shop, tmp_path):
    shop.write("loadplan.yaml", "connections: {db: {url: 'sqlite:///x.db', password: '${env.LOADPLAN_TEST_UNSET}'}}")
    shop.write("scenarios/a.sql", "create table a as select 1")
    shop.write("scenarios/b.sql", "create table b as select * from a")
    shop.plan("steps: [{graph: ['*']}]")
    assert len(shop.project.export(tmp_path / "a.zip").files) == 4


@pytest.mark.parametrize(
    "setting",
    [
        "connections: {db: 'postgresql://etl:${env.LOADPLAN_TEST_KEY}@db/dw'}",
        "contexts: {prod: {connections: {db: {url: 'postgresql://${env.NO_HOST}/dw', password: '${env.LOADPLAN_TEST_KEY}'}}}}",  # noqa: E501
        "connections: {db: '${env.LOADPLAN_TEST_URL}'}",
        "variables: {key: {secret: true, default: '${env.LOADPLAN_TEST_KEY}'}}",
    ],
)
def test_a_known_secret_in_a_script_is_refused(shop, setting, tmp_path, monkeypatch):
    monkeypatch.setenv("LOADPLAN_TEST_KEY", "hunter2hunter2")
    monkeypatch.setenv("LOADPLAN_TEST_URL", "postgresql://etl:hunter2hunter2@db/dw")
    shop.write("loadplan.yaml", f"name: shop\n{setting}")
    shop.write("tools/call.sh", "set -e\ncall --key hunter2hunter2")
    for store in (lambda: shop.project.export(tmp_path / "a.zip"), shop.project.deploy):
        with pytest.raises(InvalidError, match=r"^tools/call.sh:2: ") as caught:
            store()
        assert "hunter2" not in str(caught.value)
