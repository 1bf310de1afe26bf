"""Another spelling of a number does not silently become a second text key."""

from datetime import date

import pytest
from openpyxl import Workbook
from support.nights import night

MERGE = "mode: merge, key: k, types: {k: text}"


def keys(bench):
    return sorted(bench.column("select k from t"))


def test_another_spelling_of_a_stored_key_stops_the_load(warehouse):
    night(warehouse, MERGE, "k,v\n100.0,1\n1.10,1\n00123,1\n7,1\n+49301,1\n-1,1\n0,1\n")
    stored = keys(warehouse)
    for new, old in zip(
        ["100", "1.1", "123", "007", "49301", "-1.0", "0.0"],
        ["100.0", "1.10", "00123", "7", "+49301", "-1", "0"],
        strict=True,
    ):
        error = night(warehouse, MERGE, f"k,v\n55,2\n{new},2\n", "error")
        assert f"in.csv:3: the key (k) is '{new}'" in error
        assert f"'{old}'" in error
    assert keys(warehouse) == stored


def test_other_numbers_and_other_text_load(warehouse):
    first, second = ["010", "1.5", "0A", "v1.1", "10.0.0.1", "-2"], ["100", "1", "15", "A", "v1.10", "10.0.0.10", "2"]
    for each in (first, second, first):
        night(warehouse, MERGE, "k,v\n" + "".join(f"{key},1\n" for key in each))
    assert keys(warehouse) == sorted(first + second)


@pytest.mark.parametrize("mode", ["append", "scd2"])
def test_a_key_of_several_columns_is_compared_whole(warehouse, mode):
    line = f"mode: {mode}, key: [n, c, k]"
    night(warehouse, line, "n,c,k,v\n1,a,007,1\n")
    night(warehouse, line, "n,c,k,v\n2,a,7,1\n1,b,7,1\n")
    assert "'a, 007'" in night(warehouse, line, "n,c,k,v\n1,a,7,1\n", "error")
    assert keys(warehouse) == ["007", "7", "7"]


def test_two_files_of_one_load_are_compared(on):
    bench = on("duckdb")
    bench.write("a.csv", "k,v\n007,1\n")
    assert "b.csv:2" in night(bench, f"from: {{file: '*.csv'}}, {MERGE}", "k,v\n7,2\n", "error", file="b.csv")


def test_codes_that_are_both_in_use_load(warehouse):
    night(warehouse, MERGE, "k,v\n1.1,1\n2.1,1\n3.1,1\n4.1,1\n5.1,1\n6.1,1\n")
    assert "--accept key_spellings" in night(warehouse, MERGE, "k,v\n1.10,1\n", "error")
    assert warehouse.project.restart(2, accept="key_spellings").status == "done"
    for rows in ("1.10,2\n", "1.1,2\n", "2.10,1\n"):
        night(warehouse, MERGE, "k,v\n" + rows)
    night(warehouse, MERGE, "k,v\n3.10,1\n4.10,1\n5.10,1\n", "error")
    night(warehouse, MERGE, "k,v\n6.1,1\n6.10,1\n")
    assert keys(warehouse) == ["1.1", "1.10", "2.1", "2.10", "3.1", "4.1", "5.1", "6.1", "6.10"]


@pytest.mark.parametrize("short", ["4.01235E+12", "4,01235E+12", "4E+12", "DE-4.01235E+12"])
def test_a_key_that_a_spreadsheet_has_shortened_stops_the_load(warehouse, short):
    codes = ["1.5E+03", "4012345678901", "SIZE+12", "X4E+12"]
    night(warehouse, MERGE, "k;v\n" + "".join(f"{code};1\n" for code in codes))
    assert f"in.csv:3: the key (k) is '{short}'" in night(warehouse, MERGE, f"k;v\n5;2\n{short};2\n", "error")
    assert keys(warehouse) == codes
    assert warehouse.project.restart(2, accept="key_spellings").status == "done"
    night(warehouse, MERGE)
    assert keys(warehouse) == sorted([*codes, "5", short])


@pytest.mark.parametrize(
    ("formats", "time"), [(["yyyy-mm-dd", "d/m/yy h:mm"], ""), (["d/m/yy h:mm", "yyyy-mm-dd"], " 00:00:00")]
)
def test_a_date_cell_is_one_key_in_any_format(on, formats, time):
    bench = on("duckdb")
    bench.query("create table t (k text, v int)")
    for value, order in enumerate([formats, formats[::-1]]):
        book = Workbook()
        book.active.append(["k", "v"])
        for day, number_format in enumerate(order, 2):
            book.active.append([date(2026, 1, day), value])
            book.active.cell(day, 1).number_format = number_format
        book.save(bench.folder / "in.xlsx")
        night(bench, "mode: merge, key: k", file="in.xlsx")
    assert bench.query("select k, v from t order by k") == [(f"2026-01-02{time}", 1), (f"2026-01-03{time}", 1)]
