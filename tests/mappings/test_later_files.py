"""A later file may contradict the options that suited an earlier one."""

from datetime import date, datetime

import pyarrow as pa
import pytest
from openpyxl import Workbook
from pyarrow import parquet
from support.nights import night


def options(text, file="in.csv"):
    return f"from: {{file: '{file}', {text}}}"


def save_sheet(bench, rows, merged=()):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(bench.write("in.xlsx", ""))


@pytest.mark.parametrize(
    ("given", "good", "later", "message"),
    [
        ("columns: [id, net, tax]", "id,net,VAT\n1,100,19\n", "id,tax,net\n2,19,100\n", "1: the header has 'net' as"),
        ("skip: 1, columns: [id, a]", "Report\nid,a\nx,y\n", "id,a\np,q\nr,s\n", "1: 'skip: 1' would drop"),
        ("skip: 1, columns: [id, a]", "Report\nNo,Name\n1,y\n", "No,Name\n2,q\n3,s\n", "1: 'skip: 1' would drop"),
        ("skip: 1, header: false, columns: [id, a]", "No,Name\n1,y\n", "2,q\n3,s\n", "1: 'skip: 1' would drop"),
        ("skip: 2", "Account,DE12\n\nid,a\n1,5\n", "id,a\n2,5\n3,6\n4,7\n", "1: 'skip: 2' would drop"),
        ("footer: 1", "id,c,n\n1,A,50\n,Total due,50\n", "id,c,n\n4,A,20\n5,B,31\n6,Total Wine,99\n", "4: 'footer: 1'"),
        ("delimiter: tab", 'id\tt\tq\n1\t"a\nb"\t2\n', 'id\tt\tq\n1\t"Al\t2\n2\tB\t3\n3\t12"\t4\n', "2: a quote opens"),
        ("quote: '\"'", 'id,t,q\n1,"1 Elm,2b\nBonn,DE",2\n', 'id,t,q\n1,"Al,2\n3,12",4\n', "2: a quote opens"),
    ],
)
def test_a_file_that_contradicts_an_option_loads_nothing(on, given, good, later, message):
    bench = on("sqlite")
    night(bench, options(given), good)
    assert f"in.csv:{message}" in night(bench, options(given), later, "error")
    assert bench.column("select count(*) from t") == [1]


def test_skip_is_checked_in_a_sheet(on):
    bench, keys = on("sqlite"), options("skip: 1, columns: [id, a]", "in.xlsx")
    save_sheet(bench, [["id", "a"], [1, "x"], [2, "y"]])
    assert "in.xlsx:1: 'skip: 1' would drop" in night(bench, keys, status="error")
    night(bench, options("skip: 1, columns: [id, a], always_drop: true", "in.xlsx"))
    assert bench.query("select * from t") == [(2, "y")]


@pytest.mark.parametrize("last", ["Record Count,3,", "Record Count,9,", "TRAILER,3,", "EOF,5,", "Anzahl,3,"])
def test_a_count_of_the_rows_is_not_loaded(on, last):
    bench, rows = on("sqlite"), "sku,qty,note\nAB-1,10,\nCD-7,20,x\nXY-3,35,\n"
    assert "in.csv:5: this row seems to count the rows" in night(bench, "", f"{rows}{last}\n", "error")
    night(bench, options("footer: 1"))
    night(bench, "", "sku,qty,note\nTruck,7,\nVan,9,\nBus,30,\nCar,3,\n")
    night(bench, "", "sku,qty,note\nTruck,7,\nTrailer,40,\n")
    assert bench.column("select qty from t") == [10, 20, 35, 7, 9, 30, 3, 7, 40]


@pytest.mark.parametrize("file", ["in.csv", "in.jsonl", "in.xlsx"])
def test_a_word_is_null_in_its_own_column_only(on, file):
    bench = on("sqlite")
    bench.write("in.csv", "country,Amt\nNA,5\nDE,NA\n")
    bench.write("in.jsonl", '{"country": "NA", "Amt": 5}\n{"country": "DE", "Amt": "NA"}\n')
    save_sheet(bench, [["country", "Amt"], ["NA", 5], ["DE", "NA"]])
    assert "set nulls: {amt: [NA]}" in night(bench, "", status="error", file=file)
    night(bench, options("nulls: {amt: [NA]}", file))
    assert bench.query("select * from t") == [("NA", 5), ("DE", None)]


def test_nulls_names_a_column_and_spares_quoted_words(on):
    bench = on("sqlite")
    assert "nulls: unknown column" in night(bench, options("nulls: {c: [NA]}"), 'a,b\n1,"NA"\n2,NA\n', "error")
    night(bench, options("nulls: {b: [NA]}"))
    assert bench.column("select b from t") == ["NA", None]


def test_merged_text_holds_for_each_row_but_a_number_does_not(on):
    bench = on("sqlite")
    rows = [["region", "city", "n"], ["N", "a", 1], [None, "b", 5], ["S", "c", 9], [None, "d", 4], [None, "e", 2]]
    save_sheet(bench, rows, ["A2:A3", "A4:A5"])
    night(bench, "", file="in.xlsx")
    save_sheet(bench, rows, ["C2:C3"])
    assert "in.xlsx:3: n: the cell holds a number that is merged" in night(bench, "", None, "error", "in.xlsx")
    assert bench.column("select region from t") == ["N", "N", "S", "S", None]


def test_an_empty_part_does_not_replace_its_rows(on):
    bench, keys = on("sqlite"), "from: {file: 'p*.csv'}, mode: replace"
    bench.write("p1.csv", "id\n1\n")
    night(bench, keys, "id\n2\n", file="p2.csv")
    assert "p2.csv:1: the file is empty" in night(bench, keys, "", "error", file="p2.csv")
    assert bench.column("select id from t") == [1, 2]
    night(bench, f"{keys}, allow_empty: true")
    assert bench.column("select id from t") == [1]


def test_one_comma_does_not_make_thousands_of_many_fractions(on):
    bench, rows = on("sqlite"), "id;kg\n1;1.250\n2;2.375\n3;4.125\n"
    assert "in.csv:2: kg: '1.250' can be read in two ways" in night(bench, "", f"{rows}4;1,5\n", "error")
    night(bench, "", f"{rows}4;1.000,5\n")
    assert bench.column("select kg from t") == [1250, 2375, 4125, 1000.5]


def test_a_contradicted_spelling_settles_no_later_file(warehouse):
    night(warehouse, "", "id,d\n1,25/01/2024\n")
    night(warehouse, "", "id,d\n2,01/26/2024\n3,02/01/2024\n", "error")
    assert "in.csv:2: d: '02/03/2024' can be read in two" in night(warehouse, "", "id,d\n4,02/03/2024\n", "error")
    night(warehouse, "", "id,d\n5,02/03/2024\n6,13/03/2024\n")
    days = warehouse.column("select d from t order by id")
    assert list(map(str, days)) == ["2024-01-25", "2024-03-02", "2024-03-13"]


def test_footer_drops_totals_and_trailers_on_quiet_nights(on):
    bench = on("sqlite")
    for rows in (
        "AB-1,5,x\nTotal sales,5,x",
        "Total sales,0,x",
        "AB-2,6,x\nAB-3,9,x\nTotal rows,2,x",
        "AB-4,7,x\nTRL,1",
    ):
        night(bench, options("footer: 1"), f"sku,n,note\n{rows}\n")
    assert bench.column("select n from t") == [5, 6, 9, 7]


def test_a_note_in_place_of_the_rows_does_not_replace_them(on):
    bench = on("sqlite")
    night(bench, "mode: replace", "id,name\nA1,Hat\nB2,Cap\n")
    assert "in.csv:2: this row seems to be a note" in night(bench, "mode: replace", "id,name\nNo records,\n", "error")
    save_sheet(bench, [["id", "name"], ["No records found"]], ["A2:B2"])
    assert "in.xlsx:2: this row" in night(bench, "mode: replace", status="error", file="in.xlsx")
    assert bench.column("select id from t order by id") == ["A1", "B2"]


def test_all_data_admits_a_name_but_not_a_proven_total(on):
    bench, report = on("sqlite"), "id,supplier,n\nS4,Shell,51\nS5,BP,70\nS6,Esso,12\n,Grand Total,133\n"
    night(bench, options("all_data: true"), "id,supplier,n\nS1,Shell,50\nS2,BP,70\nS3,Total,45\n")
    assert "in.csv:5: this row seems to hold totals" in night(bench, options("all_data: true"), report, "error")
    assert bench.column("select sum(n) from t") == [165]
    night(bench, options("all_data: always"))
    assert bench.column("select sum(n) from t") == [431]


def test_folders_give_the_columns_that_a_partitioned_file_lacks(on):
    bench = on("sqlite")
    table = pa.table({"id": [1, 1, 3], "year": [2023, 2024, 2024], "shop": ["a/b", "a/b", None]})
    parquet.write_to_dataset(table, bench.write("in.txt", "").parent / "in", partition_cols=["year", "shop"])
    night(bench, "mode: append", file="'in/**/*.parquet'")
    assert bench.query("select * from t order by id, year") == [(1, 2023, "a/b"), (1, 2024, "a/b"), (3, 2024, None)]


@pytest.mark.parametrize("text", ["13/02/2024", "2/13/2024 10:00"])
def test_dates_that_excel_has_half_converted_load_nothing(on, text):
    bench, rows = on("sqlite"), [["id", "day"], [1, date(2024, 1, 2)], [2, text]]
    save_sheet(bench, rows)
    assert "in.xlsx:2: day: '2024-01-02' may have" in night(bench, "mode: append", status="error", file="in.xlsx")
    save_sheet(bench, [*rows, [3, date(2024, 1, 20)]])
    night(bench, "mode: append", file="in.xlsx")
    assert bench.column("select substr(day, 1, 10) from t order by id") == ["2024-01-02", "2024-02-13", "2024-01-20"]


@pytest.mark.parametrize(("first", "later"), [(date, datetime), (datetime, date)])
def test_a_date_cell_in_another_format_gives_no_second_key(on, first, later):
    bench, keys = on("sqlite"), "mode: merge, key: [day]"
    night(bench, keys, "day,n\nnone,1\n")
    night(bench, "mode: replace, allow_empty: true", "day,n\n")
    save_sheet(bench, [["day", "n"], [first(2024, 1, 2), 3]])
    night(bench, keys, file="in.xlsx")
    save_sheet(bench, [["day", "n"], [later(2024, 1, 2), 6]])
    night(bench, keys, file="in.xlsx")
    assert bench.query("select day, n from t") == [(str(first(2024, 1, 2)), 6)]
