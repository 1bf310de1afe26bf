"""From a table or a file into a file, and back."""

import random
from itertools import pairwise

import pytest


def step(bench, source, target):
    bench.write("scenarios/m.yaml", f"mapping: {{from: {source}, into: {target}}}\n")
    return bench.project.run("m", fresh=True).step("m")


def copy(bench, source, target):
    report = step(bench, source, target)
    assert report.status == "done", report.error


VALUES = {
    "duckdb": {
        "json": ["""'{"k":[1.10,null]}'""", """'"12"'""", "'null'", "'1.10'"],
        "interval": ["'14 months -2 days 03:00:00.000001'", "'-1 second'"],
        "blob": [r"'\xFF\x00'", "''", "'abc'"],
    },
    "postgresql": {
        "jsonb": ["""'{"k":[1.10,null]}'""", """'"12"'""", "'null'", "'1.10'"],
        "interval": ["'-14 months -2 days 03:00:00.000001'", "'-1 second'"],
        "bytea": [r"'\xff00'", "''", "'abc'"],
        "text[]": ["""'{"a,b",NULL,""}'""", "'{}'"],
    },
}
COMMON = {
    "text": ["''", "' a\"'", "'007'"],
    "uuid": ["'00000000-0000-0000-0000-0000000000e1'"],
    "float8": ["'NaN'", "'-Infinity'", "0.30000000000000004"],
    "decimal(38,10)": ["1234567890123456789012345678.0123456789", "0.1"],
    "timestamptz": ["'2024-10-27 02:30:00.000001+01'", "'1850-01-01 00:00:00+00'"],
}


@pytest.mark.parametrize("dialect", VALUES)
def test_a_table_comes_back_equal_from_each_format(on, dialect):
    bench, draw, columns = on(dialect), random.Random(dialect), VALUES[dialect] | COMMON
    shuffled = [draw.sample([*values, *["null"] * (5 - len(values))], 5) for values in columns.values()]
    rows = ", ".join(f"({', '.join(row)})" for row in zip(*shuffled, strict=True))
    listed = ", ".join(f'"Größe {at}, ""{at}""" {type_}' for at, type_ in enumerate(columns))
    bench.query(f"create table s ({listed}); create table t ({listed}); insert into s values {rows}")
    for ending in ("csv", "tsv", "jsonl", "xlsx", "parquet"):
        copy(bench, "{sql: select * from s}", f"{{file: o.{ending}}}")
        copy(bench, f"{{file: o.{ending}}}", "t, mode: replace")
        before, after = (sorted(bench.query(f"select cast({name} as text) from {name}")) for name in "st")
        assert after == before, ending
    assert '{"k":' in "".join(bench.lines("o.jsonl"))


def test_json_lines_keep_each_value_as_it_is(bench):
    draw = random.Random(1)
    values = [
        "1",
        "1.10",
        "1e400",
        "-0",
        "true",
        "null",
        '"12"',
        '"[1]"',
        '""',
        '"2024-01-31T10:00Z"',
        "[1.50,{}]",
        "{}",
    ]
    lines = [f'{{"a":{draw.choice(values)},"b":{draw.choice(values[:2])},"c":"01/02/2024"}}' for _ in range(60)]
    bench.write("in.jsonl", "\n".join(lines))
    copy(bench, "{file: in.jsonl}", "{file: out.jsonl}")
    assert bench.lines("out.jsonl") == lines


def test_csv_keeps_its_spelling_through_json_lines(bench):
    lines = ["n,sum,day,ok,code", '1.1,"1,234.50",01/02/2024,true,007', '2.25,5,,false,""']
    bench.write("in.csv", "\n".join(lines))
    copy(bench, "{file: in.csv}", "{file: out.jsonl}")
    assert bench.lines("out.jsonl")[0] == '{"n":1.1,"sum":"1,234.50","day":"01/02/2024","ok":true,"code":"007"}'
    copy(bench, "{file: out.jsonl}", "{file: out.csv}")
    assert bench.lines("out.csv") == lines


@pytest.mark.parametrize(
    ("option", "row"),
    [("date_format: YYYY/MM/DD", "1.1,2024/01/31,TRUE"), ("decimal: ','", '"1,10",31.01.2024,TRUE')],
)
def test_an_option_converts_only_its_own_kind_of_column(bench, option, row):
    bench.write("in.csv", "v,day,ok\n1.1,31.01.2024,TRUE\n2.25,01.02.2024,false\n")
    copy(bench, "{file: in.csv}", f"{{file: out.csv, {option}}}")
    assert bench.lines("out.csv")[1] == row


def test_names_and_text_keep_their_spelling_through_every_format(bench):
    lines = ['"userId","Größe (m²)","a ""b"", c"', '007,v1.1,""', "x,1.10,y", ",,", "z,1.1,y"]
    bench.write("0.csv", "\n".join(lines))
    for source, target in pairwise(["0.csv", "1.jsonl", "2.xlsx", "3.parquet", "4.tsv", "5.csv"]):
        copy(bench, f"{{file: {source}, all_data: true}}", f"{{file: {target}}}")
    assert bench.lines("5.csv") == lines
    copy(bench, "{file: 5.csv, all_data: true}", "{file: 6.jsonl}, ignore: [userid]")
    assert bench.lines("6.jsonl")[0] == r'{"Größe (m²)":"v1.1","a \"b\", c":""}'


def test_a_formula_fails_the_export_until_the_key_chooses(on):
    bench = on("duckdb")
    source = """{sql: "select '=1+1' as v"}"""
    assert "row 1: v: '=1+1' would run as a formula" in step(bench, source, "{file: o.csv}").error
    copy(bench, source, "{file: o.csv, formulas: escape}")
    assert bench.lines("o.csv") == ["v", "'=1+1"]


def exported(bench, rows, file):
    bench.query(f"create table s (k text, v text, n integer); insert into s values {rows}")
    copy(bench, "{sql: select * from s}", f"{{file: {file}}}")


@pytest.mark.parametrize(
    ("file", "values"),
    [
        ("o.xlsx", ["10,20", "30,40"]),
        ("o.xlsx", ["1.10", "2.5"]),
        ("o.xlsx", ["(5)", "12-"]),
        ("o.xlsx", ["31.01.2024", "n/a"]),
        ("o.csv", ["7", "(5)"]),
        ("o.tsv", ["12-", "1'000"]),
        ("o.csv, decimal: ','", ["1.234", "5"]),
    ],
)
def test_exported_text_is_text_in_a_new_table(on, file, values):
    bench = on("duckdb")
    exported(bench, ", ".join(f"('k{n}', $${value}$$, {n})" for n, value in enumerate(values)), file)
    copy(bench, f"{{file: {file}}}", "t")
    assert bench.query("select * from t order by k") == bench.query("select * from s order by k")


@pytest.mark.parametrize("file", ["o.csv", "o.xlsx"])
def test_an_exported_row_called_total_is_not_set_aside(on, file):
    bench = on("duckdb")
    exported(bench, "('Shell', 'a', 1237), ('Esso', 'b', 4511), ('Aral', 'c', 310), ('Total', 'd', 6058)", file)
    target = "t, rejects: {table: r}"
    assert "set all_data: true" in (step(bench, f"{{file: {file}}}", target).error or "")
    copy(bench, f"{{file: {file}, all_data: true}}", target)
    assert bench.query("select * from t order by k") == bench.query("select * from s order by k")


def test_timezone_gives_a_querys_timestamps_its_offset(on):
    bench = on("duckdb")
    source = """{sql: "select timestamptz '2024-01-31 10:00:00+00' as a, timestamp '2024-01-31 10:00:00' as b"}"""
    copy(bench, source, "{file: o.csv, timezone: Asia/Tokyo}")
    assert bench.lines("o.csv")[1] == "2024-01-31 19:00:00.000000+0900,2024-01-31 10:00:00.000000"
