from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from loadplan.model.files import FileOptions
from loadplan.scenarios.files import LINE, PROBLEM, FileError, write_file

TABLE = pa.table(
    {
        "id": [1, 2**63 - 1, None, -4],
        "note": ["=1+1", "", None, ' a,"b";\r\né '],
        "code": ["007", "NULL", "#N/A", "_x000D_"],
        "amount": pa.array([Decimal("0.1"), Decimal("12345678901234567890.1234"), None, 0], pa.decimal128(30, 4)),
        "ratio": [0.1 + 0.2, float("inf"), None, 1e-7],
        "day": [date(2024, 2, 1), date(1800, 1, 1), None, date(9999, 12, 31)],
        "at": [datetime(2024, 2, 1, 1, 2, 3, 456789), datetime(2024, 2, 1), None, None],
        "zoned": [datetime(2024, 2, 1, 1, tzinfo=UTC), None, None, None],
        "ok": [True, False, None, True],
    }
)


def workbook(path, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((f"o.{ending}", {}) for ending in ("csv", "tsv", "csv.gz", "jsonl", "jsonl.gz", "parquet", "xlsx")),
        ("o.csv", {"delimiter": ";", "decimal": ",", "date_format": "DD.MM.YYYY", "encoding": "utf-16"}),
        ("o.csv", {"nulls": ["NULL"]}),
    ],
)
def test_what_is_written_reads_back_equal(read, tmp_path, name, options):
    options = {"formulas": "keep", **options}
    assert write_file(TABLE.to_reader(max_chunksize=3), tmp_path / name, FileOptions(**options)) == 4
    table = read(None, {field.name: field.type for field in TABLE.schema}, name, **options)
    assert table.select(TABLE.column_names).to_pydict() == TABLE.to_pydict()


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "o.csv").write_text("old")
    with pytest.raises(FileError, match=r"row 4: note: .* ascii cannot hold 'é'"):
        write_file(TABLE.to_reader(), tmp_path / "o.csv", FileOptions(encoding="ascii", formulas="keep"))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"o.csv": "old"}


def test_text_is_no_formula_in_a_sheet(tmp_path):
    write_file(TABLE.to_reader(), tmp_path / "o.xlsx", FileOptions())
    cell = openpyxl.load_workbook(tmp_path / "o.xlsx").active["B2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_json_lines(read):
    content = '{"N": 1.234, "s": "12"}\n\n{"n": 0.12345678901234567890, "x": {"a": [1.10]}}\n{"n": 1, "n": 2}\n{"n"\n'
    table = read(content, name="in.jsonl")
    assert table.select(["n", "s", "x", LINE]).to_pydict() == {
        "n": [Decimal("1.234"), Decimal("0.12345678901234567890"), None, None],
        "s": ["12", None, None, None],
        "x": [None, '{"a":[1.10]}', None, None],
        LINE: [1, 3, 4, 5],
    }
    assert table[PROBLEM].is_valid().to_pylist() == [False, False, True, True]


def test_nan_in_json_may_mean_null(read):
    content = '{"n": 4.5}\n{"n": NaN}\n'
    with pytest.raises(FileError, match=r"in.jsonl:2: n: 'NaN' may mean null"):
        read(content, name="in.jsonl")
    assert read(content, name="in.jsonl", nulls=["NaN"])["n"].to_pylist() == [Decimal("4.5"), None]
    assert str(read(content, {"n": pa.float64()}, "in.jsonl")["n"].to_pylist()) == "[4.5, nan]"


def test_a_sheet_with_a_title_and_bad_cells(read, tmp_path):
    rows = [
        ["Orders"],
        [],
        ["Zip", "Amount", "Day"],
        [123, 1.234, date(2024, 2, 21)],
        [],
        ["04109", "2,5", "13.02.2024"],
    ]
    book = workbook(tmp_path / "in.xlsx", *rows, ["1", "#DIV/0!"], ["2", "=1+1"])
    book.active["A4"].number_format = "00000"
    book.save(tmp_path / "in.xlsx")
    assert read(None, name="in.xlsx").select(["zip", "amount", "day", LINE, PROBLEM]).to_pydict() == {
        "zip": ["00123", "04109", "1", "2"],
        "amount": [Decimal("1.234"), Decimal("2.5"), None, None],
        "day": [date(2024, 2, 21), date(2024, 2, 13), None, None],
        LINE: [4, 6, 7, 8],
        PROBLEM: [
            None,
            None,
            "amount: the cell holds #DIV/0!",
            "amount: the cell holds a formula that was never calculated",
        ],
    }


def test_one_of_several_sheets_must_be_named(read, tmp_path):
    book = workbook(tmp_path / "in.xlsx", ["a"], [1])
    book.create_sheet("More").append(["b"])
    book.save(tmp_path / "in.xlsx")
    with pytest.raises(FileError, match=r"Sheet, More\. Set sheet"):
        read(None, name="in.xlsx")
    assert read(None, name="in.xlsx", sheet="Sheet")["a"].to_pylist() == [1]


def test_parquet_is_widened_but_not_rounded(read, tmp_path):
    parquet.write_table(pa.table({"N": pa.array([1], pa.int8()), "x": [1.25]}), tmp_path / "a.parquet")
    parquet.write_table(pa.table({"x": [1.255], "n": [2**40]}), tmp_path / "b.parquet")
    assert read(None, {"x": pa.decimal128(5, 2)}, "*.parquet").select(["n", "x", PROBLEM]).to_pydict() == {
        "n": [1, 2**40],
        "x": [Decimal("1.25"), None],
        PROBLEM: [None, "x: '1.255' is not a number that fits decimal(5,2)"],
    }


@pytest.mark.parametrize("name", ["in.parquet", "in.xlsx", "in.jsonl", "in.csv.gz", "in.xls", "in.dat"])
def test_a_file_of_another_format_is_an_error(read, name):
    with pytest.raises(FileError, match=name):
        read("a,b\n1,2\n", name=name)


def test_the_row_numbers_of_pandas_are_dropped(read, tmp_path):
    workbook(tmp_path / "in.xlsx", [None, "id", "name"], [0, 5, "a"], [1, 6, "b"], [0, 7, "c"])
    for table in (read(",id,name\n0,5,a\n1,6,b\n0,7,c\n"), read(None, name="in.xlsx")):
        assert table.column_names[:2] == ["id", "name"]
        assert (table["id"].to_pylist(), table[PROBLEM].null_count) == ([5, 6, 7], 3)
    assert read(",id\n7,5\n9,6\n")[PROBLEM].null_count == 0
    with pytest.raises(FileError, match=":202: field 1 holds a value but has no name"):
        read(",name\n" + "".join(f"{n},a\n" for n in [*range(200), 777]))


def test_months_may_name_the_columns(read, tmp_path):
    months = ["item", date(2024, 1, 31), date(2024, 2, 29)]
    workbook(tmp_path / "in.xlsx", months, ["a", 1, 7], ["b", 5, 9])
    assert read(None, name="in.xlsx")["2024-02-29"].to_pylist() == [7, 9]
    for below in ("b,2024-03-01,2024-04-01", "b,,"):
        with pytest.raises(FileError, match="the header seems to be missing"):
            read(f"a,2024-01-01,2024-02-01\n{below}\n")


@pytest.mark.parametrize("codes", [["1.2.10", "0.9.12"], ["20-11-05", "40-47-84"], ["20-11-05", "30-00-02"]])
def test_codes_beside_one_that_is_no_date_are_text(read, codes):
    assert read("k,v\n" + "".join(f"a,{code}\n" for code in codes))["v"].to_pylist() == codes


def test_the_row_numbers_of_r_are_dropped(read):
    table = read('"","city"\n"1","Oslo"\n"2","Rome"\n"3","Bern"\n')
    assert (table.column_names[0], table["city"].to_pylist()) == ("city", ["Oslo", "Rome", "Bern"])
    assert read(",n\n1,5\n1,9\n2,7\n")[PROBLEM].null_count == 0
    for last in (0, 1, 777):
        with pytest.raises(FileError, match=":201: field 1 holds a value but has no name"):
            read(",name\n" + "".join(f"{n},a\n" for n in [*range(1, 200), last]))


def test_spaces_after_the_last_delimiter_are_no_value(read):
    table = read("a,b,\n1,5, \n2,9, x\n3,7,\n")
    assert table[PROBLEM].is_valid().to_pylist() == [False, True, False]
    assert table["b"][0].as_py() == 5


def test_a_name_that_recurs_in_its_column_is_a_value(read):
    content = "good,It came today\nbad,It broke\ngood,It works\n"
    with pytest.raises(FileError, match=":1: the header seems to be missing, as 'good' is a value"):
        read(content)
    assert read(content, header=False, columns=["label", "note"])["label"].to_pylist() == ["good", "bad", "good"]
    assert read(content, skip=0)["good"].to_pylist() == ["bad", "good"]


def test_a_header_may_recur_if_more_shows_that_it_is_one(read):
    assert read("word,count\nthe,90\nword,4\n")["word"].to_pylist() == ["the", "word"]
    assert read("word,kind\nthe,article\nword,noun\n", {"word": pa.string()})["word"].to_pylist() == ["the", "word"]
    joined = read("word,kind\nthe,article\nword,kind\ncat,noun\n")
    assert joined[PROBLEM].to_pylist() == [None, "the row repeats the header", None]


def test_one_year_may_name_a_column(read):
    assert read("region,2021\nA-1,N+1.5\nB-1,S+2.25\nC-2,N+7.1\n")["2021"].to_pylist() == ["N+1.5", "S+2.25", "N+7.1"]
    for content in ("1984,Orwell\nEmma,Austen\nUlysses,Joyce\n", "HQ,2021\nA-1,350\nB-1,12\n"):
        with pytest.raises(FileError, match="the header seems to be missing"):
            read(content)
