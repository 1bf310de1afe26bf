"""Each reader of users' input, with the manual's and the examples' own input to start from. Nothing is run."""

import ast
import re
import shutil
from contextlib import suppress
from functools import cache
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

from fuzzing.mutating import mutate
from odi import exports as odi

from loadplan import Project
from loadplan.model.errors import Mistakes, Place
from loadplan.model.project import ProjectFiles
from loadplan.odi.importing.importer import import_exports
from loadplan.odi.readiness import readiness
from loadplan.operations.versions.bundles import Bundle, File, open_bundle
from loadplan.operations.versions.leaks import note_leaks
from loadplan.sql.lineage.commands import find_uses
from loadplan.sql.placeholders import holes, render
from loadplan.sql.script import read_script
from loadplan.sql.statements import is_query, savepoint

ROOT = Path(__file__).parents[2]
DIALECTS = ["postgresql", "duckdb", "sqlite", "mysql", "oracle", "mssql", "generic"]
LEADS_OUTSIDE = re.compile(r"repository|scenarios\W*:")  # these keys could name a server, or any folder


@cache
def projects():
    found = [
        {str(path.relative_to(folder)): path.read_text() for path in sorted(folder.rglob("*.[ys][aqh]*"))}
        for folder in sorted((ROOT / "src/loadplan/examples").glob("[a-z]*/"))
    ]
    for page in sorted((ROOT / "docs").glob("*.md")):
        found.append(dict(re.findall(r"(?s)```\w+\n(?:#|--) ([\w/.-]+\.\w+)\n(.*?)```", page.read_text())))
    return [each for each in found if each and not LEADS_OUTSIDE.search(each.get("loadplan.yaml", ""))]


@cache
def texts(ending):
    return [text for files in projects() for name, text in files.items() if name.endswith(ending)]


@cache
def scripts():
    """Also every string in the tests of SQL, which have the dialects' odd corners."""
    files = [*(ROOT / "tests").glob("sql/test_*.py"), ROOT / "tests/lineage/test_scanner.py"]
    nodes = (node for file in sorted(files) for node in ast.walk(ast.parse(file.read_text())))
    strings = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    return texts(".sql") + [text for text in strings if " " in text]


def write(folder, files):
    shutil.rmtree(folder)
    folder.mkdir()
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def read_sql(folder, text, dialect):
    script = read_script(text, Place("s.sql"), dialect, folder, mistakes := Mistakes())
    mistakes.raise_any()
    script.units(), list(script.fingerprints()), script.lasting_settings(len(script.statements))
    for statement in script.statements:
        is_query(statement), savepoint(statement, dialect)
        sql = ""
        with suppress(ValueError):  # a value that does not fit its place
            sql = render(statement.template, {hole.name: "1" for hole in holes(statement.template)}, dialect)
        if statement.action != "echo":
            find_uses(sql, dialect)


def sql(chance):
    return read_sql, mutate(chance, chance.choice(scripts()), scripts()), chance.choice(DIALECTS)


def read_project(folder, files):
    if not LEADS_OUTSIDE.search(files.get("loadplan.yaml", "")):
        write(folder, files)
        note_leaks(read := ProjectFiles(folder))
        Project(folder).check(context=next(iter(read.spec.contexts), None))


def project(chance):
    files = chance.choice(projects())
    name = chance.choices(list(files), [1 + 4 * name.endswith(".yaml") for name in files])[0]
    return read_project, files | {name: mutate(chance, files[name], texts(Path(name).suffix))}


SCHEDULES = [
    "{daily: '02:30', timezone: Europe/Berlin, deadline: '06:00', attempts: 2, stop_after: 2h, missed: all}",
    "{monthly: last workday, at: 6pm, holidays: [US-NY, 2027-12-24, 31 dec], except_monthdays: second tuesday}",
    "{every: 10m, between: 08:00-18:00, from: 2027-01-01, until: 2027-06-30 12:00, except_weekdays: sat-sun}",
    "{cron: 30 2 * * mon-fri, timezone: Australia/Lord_Howe, repeat: {count: 3, interval: 5m, for: 1h}}",
    "{once: 2027-03-28 02:30, timezone: Europe/Berlin, deadline: 2h}",
    "{yearly: 02-29, at: noon, from: 2027-01-01}",
    "{weekly: mon to thu, at: 23:59, until: 2028-01-01}",
    "{hourly: {minute: 15}, between: 22:00 to 02:00}",
    "{every: 7d, at: 02:30, from: 2027-03-01}",
    "{after: sales:nightly, variables: {region: EU}}",
]


def read_schedule(folder, text):
    write(folder, {"loadplan.yaml": "", "plans/p.yaml": f"steps: []\nschedules: [{text}]"})
    Project(folder).schedules("p")
    Project(folder).fire_times("p", start="2027-03-27", count=3)


def schedule(chance):
    return read_schedule, mutate(chance, chance.choice(SCHEDULES), SCHEDULES)


SELECTORS = ["stage/*", "+mart/sales", "stage/orders+", "layer:stage", "keyword:daily", "+layer: mart+", "s?age/o*"]
GRAPH = {
    "plans/p.yaml": "steps: [{graph: ['*']}]",
    "scenarios/stage/orders.sh": "# loadplan: {needs: [], keywords: daily}",
    "scenarios/mart/sales.sh": "# loadplan: {needs: [stage/orders]}",
}


def read_selector(folder, option, text):
    write(folder, GRAPH)
    Project(folder).show("p", **{option: [text]})


def selector(chance):
    return read_selector, chance.choice(["select", "exclude"]), mutate(chance, chance.choice(SELECTORS), SELECTORS)


@cache
def export():
    table = '<?= odiRef.getObjectName("L", "T", "DW", "D") ?>'
    variables = [odi.variable("P.N", 1, "N"), odi.variable("P.D", "2027-01-01 00:00:00.0", "D"), odi.variable("P.T")]
    tasks = [
        odi.task(f"insert into {table} values (#P.N, '#P.T', :P.D)", DefCommit="1", DefIndCommit="0", IndErr="1"),
        odi.task("insert into t values (:A)", source=("DW", "select a A from s"), LogLevDet="3"),
        odi.tool('OdiStartScen -SCEN_NAME=B -SCEN_VERSION=001 "-P.N=2"'),
        odi.tool("OdiSleep -DELAY=1000"),
        odi.tool('OdiOSCommand "-OUT_FILE=out"\necho #P.T'),
        odi.jython(),
    ]
    test = odi.step("test", StepType="VE", VarName="P.N", VarOp=">", VarValue="3", ko="load")
    steps = [odi.step("load", *tasks, ko="test", KoRetry=2, KoRetryInterv=5), test]
    branches = odi.case("c", "P.N", odi.when(">=", "2", odi.run("B")), odi.otherwise(odi.run("A", "again")))
    return bytes(
        odi.Export()
        .schema("DW", "jdbc:postgresql://db.invalid:5432/dw", user="etl")
        .scenario("A", *steps, folder="F", variables=variables)
        .scenario("B", odi.step("s", "select 1"), variables=variables)
        .plan(
            "P",
            odi.parallel("all", odi.run("A", StepTimeout=60, set={"P.N": "5"}), branches, exception="E"),
            exceptions={"E": [odi.run("B", "page")]},
            variables=variables,
        )
        .schedule("P", SType="W", SWeekDay="2,3", SHour=2, SMinute=30, SBeginDate="2027-01-01 00:00:00.0", RTime=2)
        .schedule("P", SType="M", SMonthDay="15", SHour=2, RCycleUnit="M", RDurCycle=5, RDurInterval=1)
    ).decode("latin-1")


def read_export(folder, text):
    write(folder, {"export.xml": text})
    import_exports(folder / "project", [folder / "export.xml"])
    readiness(folder / "project")


def odi_export(chance):
    if chance.random() < 0.2:
        return read_export, mutate(chance, export(), [export()])
    parts = re.split(r"(?s)(?<=CDATA\[)(.*?)(?=\]\]>)", export())
    for at in chance.sample(range(1, len(parts), 2), 4):
        parts[at] = mutate(chance, parts[at], parts[1::2])
    return read_export, "".join(parts)


def read_bundle(folder, packed):
    write(folder, {})
    open_bundle(packed, "b.zip").write_into(folder)


def bundle(chance):
    files = {name: File(text.encode(), False) for name, text in chance.choice(projects()).items()}
    files["new/" + mutate(chance, "plans/new.yaml", list(files))] = files["loadplan.yaml"] = File(b"", True)
    whole = Bundle("sales", files, {1: "digest"})
    packed = bytearray(whole.pack())
    if chance.random() < 0.3:
        with ZipFile(written := BytesIO(), "w") as archive:
            archive.writestr(".manifest.json", mutate(chance, manifest := whole.manifest().decode(), [manifest]))
        packed = bytearray(written.getvalue())
    for _ in range(chance.choice([0, 1, 1, 5])):
        packed[-min(int(chance.expovariate(1 / 200)), len(packed))] = chance.choice([0, 255, chance.randrange(256)])
    return read_bundle, bytes(packed)


# Each makes a reader and its input from a random generator. The number is the cases in a quick round.
KINDS = {sql: 1500, project: 60, schedule: 40, selector: 20, odi_export: 10, bundle: 100}
