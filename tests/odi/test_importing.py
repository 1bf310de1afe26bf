"""Reading exports, refusing bad ones, and importing again."""

import io
import random
import tracemalloc
import zipfile

import pytest
import yaml
from odi.exports import Export, jython, run, step, task, tool, variable
from odi.test_plans import log, note

from loadplan import InvalidError
from loadplan.odi.importing.importer import import_exports
from loadplan.odi.importing.jdbc import read_server
from loadplan.odi.importing.rendering import Code, render
from loadplan.odi.manifest import read_manifest
from loadplan.odi.readiness import readiness

GOOD = bytes(Export().scenario("S", step("s", "select 1")))
LAUGHS = b'<!DOCTYPE SunopsisExport [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;&a;">]><SunopsisExport>&b;</SunopsisExport>'


def zipped(entries):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return data.getvalue()


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_text()
        for path in folder.rglob("*")
        if path.is_file() and path.suffix != ".db"
    }


BAD = {
    "cut.xml": (lambda: GOOD[:-40], r"cut.xml:\d+: .*cut short"),
    "empty.xml": (lambda: b"", "cut short"),
    "broken.xml": (lambda: GOOD.replace(b"</Field>", b"</Feld>"), "not valid XML"),
    "laughs.xml": (lambda: LAUGHS, "DOCTYPE"),
    "external.xml": (lambda: LAUGHS.replace(b'"aaaa"', b'SYSTEM "good.xml"'), "DOCTYPE"),
    "other.xml": (lambda: b"<html/>", "not an export"),
    "deep.xml": (lambda: b"<SunopsisExport>" + b"<a>" * 100_000, "nested"),
    "long.xml": (lambda: b"<SunopsisExport><Object class='" + b"x" * (40 << 20), "larger than"),
    "codec.xml": (lambda: GOOD.replace(b"ISO-8859-1", b"zlib"), "unknown encoding"),
    "bytes.xml": (lambda: GOOD.replace(b"ISO-8859-1", b"UTF-8").replace(b"select", b"\xe9"), "not UTF-8"),
    "name.xml": (lambda: bytes(Export().scenario("../../x", step("s", "select 1"))), "out of the project"),
    "folder.xml": (lambda: bytes(Export().plan("P", folder="..")), "out of the project"),
    "step.xml": (lambda: bytes(Export().plan("P", run("/etc/x"))), "out of the project"),
    "slip.zip": (lambda: zipped({"../x.xml": GOOD}), "out of the zip"),
    "absolute.zip": (lambda: zipped({"C:\\x.xml": GOOD}), "out of the zip"),
    "bomb.zip": (lambda: zipped({"x.xml": GOOD + b" " * (20 << 20)}), "would unpack to 20 MB"),
    "cut.zip": (lambda: zipped({"x.xml": GOOD})[:-30], "damaged"),
    "laughs.zip": (lambda: zipped({"x.xml": LAUGHS}), "DOCTYPE"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input_is_refused_and_nothing_is_written(tmp_path, name):
    (tmp_path / "good.xml").write_bytes(GOOD)
    (tmp_path / name).write_bytes(BAD[name][0]())
    with pytest.raises(InvalidError, match=BAD[name][1]):
        import_exports(tmp_path / "project", [tmp_path / "good.xml", tmp_path / name])
    assert {path.name for path in tmp_path.iterdir()} == {"good.xml", name}


@pytest.mark.parametrize(
    ("encoding", "text", "saved"),
    [
        ("ISO-8859-9", "ığş", None),
        ("Shift_JIS", "売上", None),
        ("UTF-16", "null", None),
        ("ISO-8859-1", "é", "utf-8-sig"),
    ],
)
def test_encodings(bench, export, tmp_path, encoding, text, saved):
    export.encoding = encoding
    data = bytes(export.scenario("S", step("s", note("#P.V")), variables=[variable("P.V", text)]))
    bench.write(
        "in/exports.zip", zipped({"deep/1.SnpScen": data.decode(encoding).encode(saved or encoding), "a.xml": "<a/>"})
    )
    report = bench.json("odi", "import", "in")
    assert (report["exports"], report["tasks_ready"], "a.xml" in report["notes"][0]) == (1, 1, True)
    bench.project.run("S_001")
    assert log(bench) == [text]


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.replace(b'"><![CDATA[', b'">\n\t\t<![CDATA[').replace(b"]]></", b"]]>\n\t</"),
        lambda data: data.replace(b">null<", b">\n\t\tnull\n\t<"),
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"?>", b"?>\n<!--" + b" licence" * 1500 + b"-->", 1),
    ],
    ids=["indented", "indented nulls", "Windows", "licence"],
)
def test_an_export_that_went_through_an_editor(tmp_path, change):
    export = Export(release=10).schema("DW", "jdbc:sqlite:dw.db")  # some of its pieces of text are only spaces
    export.scenario("S", step("s", f"select '{' ' * 20}]]> ',\n:P.V"), variables=[variable("P.V", " a ")])
    data = bytes(export.plan("P", run("S")))
    for name, content in (("clean", data), ("changed", change(data))):
        (folder := tmp_path / f"{name}.in").mkdir()
        (folder / "export.xml").write_bytes(content)
        import_exports(tmp_path / name, [folder])
    found = contents(tmp_path / "changed")
    assert found == contents(tmp_path / "clean")
    assert f"select '{' ' * 20}]]> '," in found["scenarios/S_001.yaml"]


def test_contexts_are_named_in_the_same_order_by_every_import(bench, export):
    for code in "FBEADC":
        export.schema("DW", "jdbc:sqlite:dw.db", context=code)
    export.into(bench)
    assert list(read_manifest(bench.folder).names["context"]) == list("ABCDEF")


def test_memory_does_not_follow_the_size_of_an_export(tmp_path):
    def peak(scenarios):
        export = Export()
        for number in range(scenarios):
            export.scenario(f"S{number}", step("s", f"select '{'x' * 100_000}'"))
        (path := tmp_path / "big.xml").write_bytes(bytes(export))
        tracemalloc.start()
        import_exports(tmp_path / str(scenarios), [path])
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(60) < peak(6) + 1_000_000  # of 5,400,000 more


def test_no_password_reaches_the_project(bench):
    export = Export().schema("A", "jdbc:oracle:thin:etl/hunter2@db:1521:dw", password="hunter2")
    export.schema("B", "jdbc:sqlserver://db;user=etl;password={hunter2;hunter2};databaseName=dw")
    export.schema("C", "jdbc:db2://db:5/dw:user=etl;PWD=hunter2;").schema(
        "D", "jdbc:mysql://etl:hunter2@db/dw?key=hunter2"
    )
    export.schema("E", "jdbc:db2://db:5/dw:password=hunter2;").schema("F", "jdbc:teradata://db/USER=a,PASSWORD=hunter2")
    variables = [
        variable("P.DB_PASS", "hunter2"),
        variable("P.URL", "ftp://etl:hunter2@host/x"),
        variable("P.dbPwd", "hunter2"),
    ]
    tasks = (
        task("create database link x connect to etl identified by hunter2 using 'db'", "A"),
        task("create user x with password 'hunter2'", "A"),
        tool("OdiSendMail -MAILHOST=h -FROM=a -TO=b -AUTH=yes -USER=u -PASS=hunter2"),
        tool('OdiFtpGet -HOST=h "-PASSWORD=a hunter2"'),
        tool("OdiSqlUnload -URL=jdbc:oracle:thin:etl/hunter2@db -PASS=hunter2"),
        tool("OdiStartScen -SCEN_NAME=S -P.DB_PASS=hunter2"),
        tool("OdiOSCommand\nsqlplus -s etl/hunter2@db @x.sql"),
        tool("OdiOSCommand\nmysql -u etl -phunter2; curl -u etl:hunter2 host"),
        jython("password = 'hunter2'\nDriverManager.getConnection(url, 'etl', 'hunter2')"),
    )
    setting = step("set", StepType="VS", VarName="P.DB_PASS", VarOp="=", VarValue="hunter2")
    export.scenario("S", step("s", *tasks), setting, variables=variables).schedule(
        "P", {"P.DB_PASS": "hunter2"}, SType="D"
    )
    report = export.plan("P", run("S", set={"P.DB_PASS": "hunter2"}), variables=variables).into(bench)
    assert [name for name, text in contents(bench.folder).items() if "hunter2" in text] == []
    assert {"A_GLOBAL_PASSWORD", "C_GLOBAL_URL", "P_DB_PASS"} <= {each.name for each in report.unset}


@pytest.mark.parametrize(
    ("jdbc", "url"),
    [
        ("oracle:thin:@db:1521/dw.corp", "oracle://etl@db:1521?service_name=dw.corp"),
        ("oracle:thin:@//db/dw", "oracle://etl@db?service_name=dw"),
        ("oracle:thin:@db:1521:DW", "oracle://etl@db:1521/DW"),
        ("oracle:oci:@DW", "oracle://etl@DW"),
        ("oracle:thin:@(DESCRIPTION=(ADDRESS=(HOST=db)))", None),
        ("postgresql://db:5433/dw?ssl=true&password=x", "postgresql://etl@db:5433/dw?sslmode=verify-full"),
        ("mysql://db/dw?useUnicode=true", "mysql://etl@db/dw"),
        ("mysql://db/dw?requireSSL=true", None),
        (
            "weblogic:sqlserver://db:1433;databaseName=dw",
            "mssql+pyodbc://etl@db:1433/dw?driver=ODBC%20Driver%2018%20for%20SQL%20Server",
        ),
    ],
)
def test_jdbc_urls(jdbc, url):
    assert read_server(f"jdbc:{jdbc}", "etl").url == url


def test_importing_again_keeps_edits(bench, export):
    def again(text):
        return Export().scenario("A", step("s", jython(text))).scenario("B", step("s", note(text))).into(bench)

    export.plan("P", run("A"), run("B")).into(bench)
    assert again("old").plans[0].waits_for == ["A_001"]
    before = contents(bench.folder)
    again("old")
    assert contents(bench.folder) == before
    mine = bench.write("scenarios/A_001.yaml", f'procedure: [{{name: mine, sql: "{note("mine")}"}}]')
    assert (readiness(bench.folder).plans[0].status, again("old").unmerged) == ("ready", [])
    assert again("new").unmerged == ["scenarios/A_001.yaml.new"]
    assert "To merge, and then delete: scenarios/A_001.yaml.new" in bench.cli("odi", "report").stdout
    bench.project.run("P")
    assert log(bench) == ["mine", "new"]
    mine.unlink()
    bench.write("scenarios/A_001.sql", note("script"))
    again("newer")
    bench.project.run("P")
    assert log(bench) == ["script", "newer"]


def test_a_deleted_plan_comes_back_only_with_its_own_export(bench, export):
    export.plan("P").into(bench)
    (bench.folder / "plans/P.yaml").unlink()
    assert Export().scenario("S", step("s", "select 1")).into(bench).plans == []
    assert [each.name for each in export.into(bench).plans] == ["P"]


def test_settings_are_merged_key_by_key(bench, export):
    bench.write("loadplan.yaml", "name: mine  # a comment\nbundle: [data]\n")
    export.into(bench)
    path = bench.folder / "loadplan.yaml"
    path.write_text(path.read_text().replace("dw.db", "edited.db"))
    assert (
        Export().scenario("S", step("s", note("#P.V")), variables=[variable("P.V", "001")]).into(bench).unmerged == []
    )
    assert Export().schema("DW", "jdbc:sqlite:moved.db").into(bench).unmerged == ["loadplan.yaml.new"]
    assert "# a comment" in path.read_text()
    assert yaml.safe_load(path.read_text()) == {
        "name": "mine",
        "bundle": ["data", "odi.json"],
        "connections": {"DW": "sqlite:///edited.db"},
        "variables": {"P_V": {"default": "001"}},
    }


def test_any_text_comes_back_from_the_yaml():
    chance = random.Random(1)
    pieces = [*" \t\n\r:#-'\"{}[],&*!|>%@`\\?~é\x85\u2028\x1b", "a", "null", "1", ": ", " #", "no"]
    for _ in range(2000):
        text = "".join(chance.choices(pieces, k=chance.randint(0, 6)))
        items = [{"#": text, "k": text, "sql": Code(text)}, {"k": text, "set": {f"k{text}": text}, "list": [text]}]
        first, second = yaml.safe_load(render({"#": text, "steps": items}))["steps"]
        assert (first["k"], first["sql"].rstrip("\n"), second) == (text, text.rstrip("\n"), items[1])
