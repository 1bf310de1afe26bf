"""Whatever is written reads back equal, or the error names its row and column."""

import random
import struct
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest
from openpyxl import Workbook

from loadplan.model.files import FileOptions
from loadplan.scenarios.files import PROBLEM, FileError, write_file

PIECES = [
    *"aZ0 '\",;|\t\r\n\\=+-@é漢😀\x01\x7f\x85\u2028\ufeff\uffff<&",
    "\r\n",
    "_x000D",
    "_",
    "NULL",
    "1.10",
    "\\x00",
    "#N/A",
]


def text(draw):
    return "".join(draw.choices(PIECES, k=draw.randrange(4)))


def moment(draw):
    micros = draw.choice([0, 120_000, draw.randrange(10**6)])
    return datetime(draw.choice([2, 1850, 1900, 2024, 9998]), 2, 28) + timedelta(0, draw.randrange(200_000), micros)


def number(draw):
    special = [float("nan"), float("inf"), float("-inf"), -0.0, 5e-324, 1e22, 0.1, 2.0**53, 123456789012345.0]
    return draw.choice([*special, *struct.unpack("8d", draw.randbytes(64))])


def whole(draw, digits):
    return draw.choice([-1, 1]) * draw.randrange(10 ** draw.randint(1, digits))


COLUMNS = {
    "text": (pa.string(), text),
    "whole": (pa.int64(), lambda draw: whole(draw, 18)),
    "long": (pa.decimal128(38, 10), lambda draw: Decimal(f"{whole(draw, 38)}e-10")),
    "double": (pa.float64(), number),
    "single": (pa.float32(), lambda draw: draw.choice([0.1, 2.0**30, draw.uniform(-1e12, 1e12)])),
    "flag": (pa.bool_(), lambda draw: draw.random() < 0.5),
    "day": (pa.date32(), lambda draw: moment(draw).date()),
    "clock": (pa.time64("us"), lambda draw: moment(draw).time()),
    "local": (pa.timestamp("us"), moment),
    "zoned": (pa.timestamp("us", "Europe/Berlin"), lambda draw: moment(draw).replace(tzinfo=UTC)),
    "bytes": (pa.binary(), lambda draw: draw.choice([draw.randbytes(3), text(draw).encode()])),
    "span": (pa.month_day_nano_interval(), lambda draw: (whole(draw, 2), whole(draw, 2), whole(draw, 14) * 1000)),
    "wait": (pa.duration("us"), lambda draw: whole(draw, 14)),
}
FILES = [
    *((f"o.{ending}", {}) for ending in ("csv", "tsv", "csv.gz", "jsonl", "parquet", "xlsx")),
    ("o.csv", {"delimiter": ";", "decimal": ",", "date_format": "DD.MM.YYYY", "encoding": "utf-16", "quote": "'"}),
    ("o.csv", {"nulls": ["NULL"], "formulas": "escape"}),
]


def random_table(draw, names):
    rows = [
        {name: None if draw.random() < nulls else COLUMNS[name][1](draw) for name in names}
        for nulls in draw.choices([0, 0.3, 1], [5, 5, 1], k=draw.randint(1, 30))
    ]
    return pa.Table.from_pylist(rows, pa.schema((name, COLUMNS[name][0]) for name in names))


@pytest.mark.parametrize(("name", "options"), FILES)
def test_a_random_table_reads_back_equal(read, tmp_path, name, options):
    draw, options = random.Random(f"{name}{options}"), {"formulas": "keep", "decimal": ".", "all_data": True, **options}
    for names in [list(COLUMNS), list(COLUMNS), ["text"], draw.sample(list(COLUMNS), 2)]:
        table = random_table(draw, names)
        assert write_file(table.to_reader(max_chunksize=7), tmp_path / name, FileOptions(**options)) == len(table)
        found = read(None, {field.name: field.type for field in table.schema}, name, **options)
        assert found[PROBLEM].drop_null().to_pylist() == []
        for column in names:  # repr tells NaN from null, and -0.0 from 0.0
            assert list(map(repr, found[column].to_pylist())) == list(map(repr, table[column].to_pylist())), column


@pytest.mark.parametrize(("name", "options"), FILES)
@pytest.mark.parametrize("names", ["a", "ab"])
def test_a_row_of_nulls_survives_anywhere(read, tmp_path, name, options, names):
    table = pa.table({column: [None, "x", None, None, "", "y z", None] for column in names})
    write_file(table.to_reader(max_chunksize=2), tmp_path / name, FileOptions(**options))
    found = read(None, name=name, **options)
    assert (found.select(list(names)), found[PROBLEM].null_count) == (table, len(table))


@pytest.mark.parametrize("content", ["a\nx\n\n", '"a"\n"x"\n\n', "a,b\nx,y\n,\n", '"a","b"\nx,y\n\n'])
def test_padding_is_no_row_of_nulls(read, content):
    assert read(content)["a"].to_pylist() == ["x"]


def test_nested_values_lose_nothing(tmp_path):
    kind = pa.struct({'a"': pa.list_(pa.float64()), "m": pa.map_(pa.int8(), pa.binary()), "t": pa.time64("us")})
    rows = [None, None, {'a"': [float("nan"), None, 1], "m": [(1, b"\xff")], "t": time(1)}, {'a"': []}]
    table = pa.table({"v": pa.array(rows, kind), "u": pa.array([UUID(int=1).bytes] * 4, pa.uuid())})[1:]
    write_file(table.to_reader(), tmp_path / "o.jsonl", FileOptions())
    assert (tmp_path / "o.jsonl").read_text().splitlines() == [
        f'{{"v":{value},"u":"{UUID(int=1)}"}}'
        for value in (
            "null",
            r'{"a\"":["nan",null,1.0],"m":[[1,"\\xff"]],"t":"01:00:00.000000"}',
            r'{"a\"":[],"m":null,"t":null}',
        )
    ]


@pytest.mark.parametrize("name", ["o.jsonl", "o.parquet", "o.xlsx"])
def test_nul_survives_where_the_format_has_it(read, tmp_path, name):
    write_file(pa.table({"v": ["a\0b"]}).to_reader(), tmp_path / name, FileOptions())
    assert read(None, name=name)["v"].to_pylist() == ["a\0b"]


@pytest.mark.parametrize(
    ("name", "options", "values", "message"),
    [
        ("o.csv", {}, ["a", "b", "c\0"], "row 3: v: .* holds a NUL"),
        ("o.csv", {"quote": "none"}, ["a", "b", ""], "row 3: v: '' needs quotes"),
        ("o.csv", {"header": False}, ["a", "b", None], "row 3: it has only nulls.* Set nulls"),
        ("o.xlsx", {}, ["a", "b", "😀" * 20_000], "row 3: v: .* longer than a cell"),
        ("o.jsonl", {}, pa.array([[0], [], [0, 4_000_000]], pa.list_(pa.date32())), "row 3: v: .* four digits"),
        ("o.csv", {"encoding": "shift_jis"}, ["a", "漢", "¥1"], "row 3: v: '¥1': shift_jis cannot hold '¥'"),
        ("o.jsonl", {"nulls": ["NA"]}, ["a", None, "NA"], "row 3: v: 'NA' would read back as null"),
        ("o.xlsx", {"nulls": ["NA"]}, ["a", None, "NA"], "row 3: v: 'NA' would read back as null"),
        ("o.xlsx", {"nulls": ["-1"]}, [Decimal("1.50"), None, Decimal(-1)], "row 3: v: .* would read back as null"),
        ("o.parquet", {}, [[pa.MonthDayNano((1, 2, 3))]], "v: Parquet cannot hold"),
    ],
)
def test_what_a_format_cannot_hold_is_named(tmp_path, name, options, values, message):
    with pytest.raises(FileError, match=message):
        write_file(pa.table({"v": values}).to_reader(max_chunksize=2), tmp_path / name, FileOptions(**options))
    assert list(tmp_path.iterdir()) == []


def written(path, values, name="v", **options):
    write_file(pa.table({name: values}).to_reader(), path, FileOptions(**options))
    return path.read_text().splitlines()


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-2+3+cmd|' /C calc'!A0", "@SUM(A1)", " =A1", "\t=A1", "\uff1dA1"])
def test_a_formula_needs_a_choice(read, tmp_path, formula):
    path = tmp_path / "o.csv"
    with pytest.raises(FileError, match=r"row 2: v: .* would run as a formula.* escape .* keep"):
        written(path, ["a", formula])
    with pytest.raises(FileError, match=r"the column name .* would run as a formula"):
        written(path, ["a"], formula)
    assert [line.strip('"') for line in written(path, [formula], formula, formulas="keep")] == [formula] * 2
    assert [line.strip('"') for line in written(path, [formula], formula, formulas="escape")] == [f"'{formula}"] * 2
    written(path, values := [formula, f"'{formula}", "'a"], "@v", formulas="escape")
    assert read(None, name="o.csv", formulas="escape", delimiter=",")["@v"].to_pylist() == values


@pytest.mark.parametrize("formulas", [None, "escape"])
def test_numbers_and_phone_numbers_are_no_formulas(tmp_path, formulas):
    values = [
        "-",
        "--",
        "-5",
        "-1.5e-7",
        "-$5.00",
        "-5%",
        "+1 (555) 123-4567 x89",
        "+49 30/123",
        "-1 days +02:00:00",
        "a=b",
    ]
    assert written(tmp_path / "o.csv", values, formulas=formulas)[1:] == values


@pytest.mark.parametrize(
    "content",
    [
        "k,v\na,(5)\nb,12-\n",
        '"k","v"\n"a","(5)"\n"b","12-"\n',
        'k,v\n"a","(5)"\n"b","12-"\n',
        'k,v\na,"(5)"\nb,"-12"\n',
    ],
)
def test_the_quotes_of_other_programs_mark_no_text(read, content):
    assert read(content)["v"].to_pylist() == [-5, -12]


def test_excels_own_text_format_marks_no_text(read, tmp_path):
    book = Workbook()
    for at, value in enumerate(["v", "(5)", "12"], 1):
        book.active.cell(at, 1, value).number_format = "@"
    book.save(tmp_path / "in.xlsx")
    assert read(None, name="in.xlsx")["v"].to_pylist() == [-5, 12]


@pytest.mark.parametrize("names", ["a", "ab"])
def test_marked_text_stays_text_beside_a_row_of_nulls(read, tmp_path, names):
    table = pa.table({name: ["7-", None, "(5)"] for name in names})
    write_file(table.to_reader(), tmp_path / "o.csv", FileOptions(), marks_text=True)
    assert read(None, name="o.csv").select(list(names)) == table
