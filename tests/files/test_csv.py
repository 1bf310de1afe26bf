import csv
import gzip
import io
import random
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from loadplan.scenarios.files import FILE, LINE, PROBLEM, FileError, text

CLEAN = "id,full name,amount,day\n1,Zoë,1234.50,2024-01-31\n2,,0.10,2024-02-01\n"
ROWS = [
    {"id": 1, "full_name": "Zoë", "amount": Decimal("1234.50"), "day": date(2024, 1, 31)},
    {"id": 2, "full_name": None, "amount": Decimal("0.10"), "day": date(2024, 2, 1)},
]
TYPES = {"id": pa.int32(), "full_name": pa.string(), "amount": pa.decimal128(9, 2), "day": pa.date32(), "x": pa.int8()}
SAVED = {
    "clean": CLEAN,
    "mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last break": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "german": "id;full name;amount;day\n1;Zoë;1.234,50;31.01.2024\n2;;0,10;01.02.2024\n",
    "american": 'id,full name,amount,day\n1,Zoë,"1,234.50",1/31/2024\n2,,.10,2/1/2024\n',
    "month names": CLEAN.replace("2024-01-31", "31-Jan-2024").replace("2024-02-01", '"February 1, 2024"'),
    "order and case": " DAY ,Amount,Full  Name,ID\n2024-01-31,1234.50,Zoë,1\n2024-02-01,0.10,,2\n",
    "title": "Orders\nMade by,Ann\n\n" + CLEAN,
    "padded title": "Orders,,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "last delimiter": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("types", [{}, TYPES], ids=["inferred", "given"])
@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_saved_file_loads_like_the_clean_one(read, content, types):
    table = read(content, types)
    assert table.drop_columns([FILE, LINE, PROBLEM]).to_pylist() == ROWS
    assert table[PROBLEM].to_pylist() == [None, None]


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (
            CLEAN.encode("cp1252"),
            "in.csv:2: .*0xEB. Save this file as UTF-8. Set encoding.*every later file",
            {"encoding": "cp1252"},
        ),
        (CLEAN.encode("utf-16"), "in.csv:1: .*Set encoding", {"encoding": "utf-16"}),
        (CLEAN.encode("utf-16-le").replace(b"\xeb", b"e"), "in.csv:1: .*zero byte", None),
        (CLEAN.split("\n", 1)[1], "in.csv:1: .*header: false", {"header": False, "columns": list(ROWS[0])}),
        (CLEAN.replace("day", "ID"), "in.csv:1: .*'id' is repeated", {"columns": list(ROWS[0])}),
        ("Made by,Ann\n" + CLEAN, "in.csv:1: .*Set skip", {"skip": 1}),
        (CLEAN.replace(",,", ",n/a,").replace("\n2,", "\nn/a,,n/a,n/a\n2,"), "in.csv:3: id: .*nulls", None),
        (CLEAN.replace("Zoë", '"Zoë') + '3,"Al",1,\n', "in.csv:2: a quote", None),
        (CLEAN + '3,"Al', "in.csv:4: a quote", None),
        (CLEAN.replace(",", ", ").replace("Zoë", '"Zoë"'), "in.csv:2: .*skip_spaces", {"skip_spaces": True}),
        ("Orders, May\na;b\n1,5;2\n", "in.csv:1: .*Set delimiter", None),
        ("a;b,c\nx;y,z\n", "in.csv:1: .*Set delimiter", None),
        (",,\n", "in.csv:1: there is no header", None),
    ],
)
def test_an_error_names_the_line_and_the_option_that_settles_it(read, content, message, options):
    with pytest.raises(FileError, match=message):
        read(content)
    if options:
        assert read(content, **options).select(list(ROWS[0])).to_pylist() == ROWS


def test_null_and_empty_text_differ(read):
    table = read('a,b\n1,\n2,""\n3,NULL\n4,"NULL"\n5, x \nNULL,NULL\n,\n', nulls=["NULL"])
    assert table["b"].to_pylist() == [None, "", None, "NULL", " x ", None]


def test_bad_rows_keep_their_line_and_reason(read):
    table = read('Title\n\na,b\n1,"x\ny"\n\n2\nq,z\n3,"u\nv",w\nA,B\n4,5" disk\n', {"a": pa.int64()})
    assert list(zip(*(table[name].to_pylist() for name in ("a", LINE, PROBLEM)), strict=True)) == [
        (1, 4, None),
        (None, 7, "the row has 1 field, not 2: '2'"),
        (None, 8, "a: 'q' is not a whole number that fits bigint"),
        (None, 9, "the row has 3 fields, not 2: '3,\"u\\nv\",w'"),
        (None, 11, "the row repeats the header"),
        (4, 12, None),
    ]


@pytest.mark.parametrize("block", [7, 64, 1000])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_values_and_lines_agree_with_the_csv_module_wherever_blocks_end(read, monkeypatch, block, ending):
    monkeypatch.setattr(text, "BLOCK", block)
    pick = random.Random(block)
    values = ["x" + "".join(pick.choices(['"', ",", "é", "\n", "\r\n", " "], k=pick.randrange(5))) for _ in range(80)]
    out, lines = io.StringIO(), []
    out.write("a,b" + ending)
    for value in values:
        lines.append(out.getvalue().count("\n") + 1)
        csv.writer(out, lineterminator=ending).writerow([value, "y"])
    table = read(out.getvalue())
    assert (table["a"].to_pylist(), table[LINE].to_pylist()) == (values, lines)


def test_a_glob_has_one_schema_matched_by_name(read, tmp_path):
    (tmp_path / "a.csv").write_text("id,amount\n1,2\n")
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(b"Amount;ID\n2,25;007\n"))
    table = read(None, name="*.csv*")
    assert table.select(["id", "amount", FILE]).to_pydict() == {
        "id": ["1", "007"],
        "amount": [Decimal(2), Decimal("2.25")],
        FILE: ["a.csv", "b.csv.gz"],
    }
    (tmp_path / "c.csv").write_text("id\n3\n")
    with pytest.raises(FileError, match=r"c.csv:1: it lacks amount.*fill_missing"):
        read(None, name="*.csv*")
    assert read(None, name="*.csv*", fill_missing=True)["amount"][2].as_py() is None


def test_no_match_and_a_cut_gzip_are_errors(read):
    with pytest.raises(FileError, match="no file matches"):
        read(None, name="*.csv")
    with pytest.raises(FileError, match="cut short"):
        read(gzip.compress(CLEAN.encode())[:-6], name="in.csv.gz")


def test_a_file_without_quoting(read):
    assert read('a\tb\n"x\t"y"\n', name="in.tsv", quote="none").select(["a", "b"]).to_pylist() == [
        {"a": '"x', "b": '"y"'}
    ]


def test_a_header_alone_gives_no_rows(read):
    assert read("a,b\n").select(["a", "b"]).to_pydict() == {"a": [], "b": []}


def test_a_byte_order_mark_under_another_encoding_asks_to_correct_the_encoding(read):
    with pytest.raises(FileError, match=r"in.csv:1: this is not cp1252 text.* Remove encoding"):
        read("\ufeffid,n\n1,Zoë\n", encoding="cp1252")
    for encoding in ("UTF8", "utf-8-sig"):
        assert read(None, encoding=encoding)["n"].to_pylist() == ["Zoë"]
