"""Another spelling of a number does not silently become a second text key."""

from datetime import date
from hashlib import md5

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
    assert f"in.csv:3: k: '{short}' may have lost" in night(warehouse, MERGE, f"k;v\n5;2\n{short};2\n", "error")
    assert keys(warehouse) == codes
    night(warehouse, f"from: {{file: in.csv, all_data: always}}, {MERGE}")
    assert keys(warehouse) == sorted([*codes, "5", short])


def test_a_shortened_key_from_a_query_stops_the_load(on):
    bench, line = on("duckdb"), f"from: {{sql: select * from landing}}, {MERGE}"
    bench.query("create table landing as select '4012345678901' as k, 1 as v")
    night(bench, line)
    bench.query("update landing set k = '4.01235E+12'")
    assert "the key (k) is '4.01235E+12'" in night(bench, line, status="error")
    assert keys(bench) == ["4012345678901"]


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


RESPELLINGS = [
    ("2024-01-31 10:00:00", "2024-01-31T10:00:00"),
    ("2024-01-31 10:00:00", "2024-01-31 10:00"),
    ("2024-01-31T10:00:00", "2024-01-31T10:00:00Z"),
    ("2024-01-31", "31-01-2024"),
    ("2024-01-31", "2024-1-31"),
    ("2024-01-31", "20240131"),
    ("2024-01-31", "31-JAN-2024"),
    ("A1", "A1  "),
    ("Ada King", "Ada King\N{NO-BREAK SPACE}"),
    ("Ada King", "ADA KING"),
    ("Ж1", "ж1"),
    ("1", "1.0"),
    ("1.5", "1.50"),
    ("1.5", "1,5"),
    ("00123", "123"),
    ("A_7", "A_007"),
    ("555-0123", "5550123"),
    ("12-007", "12-7"),
    ("0b1e7f52-9c3a-4d6e-8f10-a1b2c3d4e5f6", "0B1E7F52-9C3A-4D6E-8F10-A1B2C3D4E5F6"),
    ("0b1e7f52-9c3a-4d6e-8f10-a1b2c3d4e5f6", "0b1e7f529c3a4d6e8f10a1b2c3d4e5f6"),
]
KEYS = ["key: k", "key: k, columns: {k: md5(k)}", "key: h, columns: {h: \"v || '-' || k\"}"]


def rows(*values):
    return "k;v\n" + "".join(f'"{each}";x\n' for each in values)


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize(("old", "new"), RESPELLINGS)
def test_any_respelling_stops_the_load(on, key, old, new):
    bench, line = on("duckdb"), f"mode: merge, types: {{k: text}}, {key}"
    night(bench, line, rows(old))
    assert "--accept key_spellings" in night(bench, line, rows(new), "error")
    assert bench.column("select count(*) from t") == [1]


@pytest.mark.parametrize("key", KEYS[:2])
@pytest.mark.parametrize(
    "nights",
    [
        [["9"], ["10", "-1"], ["100000"]],
        [["A0998"], ["A0999", "A1000"], ["A10000"]],
        [["2024-10-31 10:10:10"], ["2025-01-01 00:00:00"]],
        [["Ada King", "Bo"], ["Jean-Luc O'Neil", "IBM", "3M"], ["Émile Zola jr."], ["van Dyk", "e. e. cummings"]],
        [[md5(f"{n}{m}".encode()).hexdigest()[:8] for m in range(100)] for n in range(4)],
    ],
)
def test_new_keys_load(on, key, nights):
    bench = on("duckdb")
    for values in nights:
        night(bench, f"mode: merge, types: {{k: text}}, {key}", rows(*values))
    assert bench.column("select count(*) from t") == [len({each for values in nights for each in values})]


@pytest.mark.parametrize("mode", ["merge", "scd2"])
def test_a_new_shape_among_known_ones_is_accepted_once(warehouse, mode):
    joined = "v || k" if warehouse.dialect == "sqlite" else "md5(concat(v, k))"
    line = f'mode: {mode}, key: k, columns: {{k: "{joined}"}}, rejects: {{table: r}}'
    night(warehouse, line, rows("A1", "B2"))
    assert "in.csv:3: k is 'B-2'" in night(warehouse, line, rows("A1", "B-2"), "error")
    assert warehouse.column("select count(*) from t") == [2]
    assert warehouse.project.restart(2, accept="key_spellings").status == "done"
    night(warehouse, line, rows("C-3", "D4"))
    assert warehouse.column("select count(*) from t") == [5]


@pytest.mark.parametrize(
    ("expression", "later"),
    [("md5(upper(trim(k)))", [" 8a "]), ("cast(k as int)", ["0008"]), ("md5(replace(k, '.0', ''))", ["7.0", "8.0"])],
)
def test_an_expression_may_undo_a_respelling(on, expression, later):
    bench, line = on("duckdb"), f'mode: merge, key: h, types: {{k: text}}, columns: {{h: "{expression}"}}'
    night(bench, line, rows("7A" if "upper" in expression else "7"))
    night(bench, line, rows(*later))
    assert bench.column("select count(*) from t") == [2]


def test_the_inputs_of_a_query_are_watched(warehouse):
    joined = "k || v" if warehouse.dialect == "sqlite" else "md5(concat(k, v))"
    line = f'from: {{sql: select * from s}}, mode: merge, key: h, columns: {{h: "{joined}"}}'
    warehouse.query("create table s (k varchar(9), v varchar(9))", "insert into s values ('007', 'x')")
    night(warehouse, line)
    warehouse.query("update s set k = '7'")
    assert "row 1 of the query: k is '7'" in night(warehouse, line, status="error")
    assert keys(warehouse) == ["007"]


def test_keys_that_a_script_has_added_are_compared(warehouse):
    night(warehouse, MERGE, "k,v\n1,1\n")
    warehouse.query("insert into t values ('007', 1)")
    assert "'007'" in night(warehouse, MERGE, "k,v\n7,1\n", "error")
    assert keys(warehouse) == ["007", "1"]


@pytest.mark.parametrize("key", KEYS)
def test_a_first_file_spells_dates_in_one_way(on, key):
    bench, line = on("duckdb"), f"mode: merge, types: {{k: text}}, {key}"
    assert "in.csv:3: k is '31.01.2024'" in night(bench, line, rows("2024-01-31", "31.01.2024"), "error")
    night(bench, line, rows("2024-01-31 10:00:00", "2024-01-31 10:00:00.5", "unknown"))
    assert bench.column("select count(*) from t") == [3]


@pytest.mark.parametrize("key", KEYS[:2])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("000{}", '=""000{}""'),
        ("000{}", "'000{}"),
        ("10{}", "1,0{}"),
        ("O'Brien {}", "O\N{RIGHT SINGLE QUOTATION MARK}Brien {}"),
        ("A-{}", "A\N{EN DASH}{}"),
        ("New York {}", "New  York {}"),
        ("New York {}", "New York #{}"),
        ("Müller AG {}", "Muller AG {}"),
        ("St. Mary {}", "St Mary {}"),
    ],
)
def test_most_new_keys_have_the_letters_and_digits_of_stored_ones(on, key, old, new):
    bench, line = on("duckdb"), f"mode: merge, types: {{k: text}}, {key}"
    night(bench, line, rows(*map(old.format, range(10, 50))))
    assert "--accept key_spellings" in night(bench, line, rows(*map(new.format, range(10, 55))), "error")
    assert bench.column("select count(*) from t") == [40]


def test_a_few_keys_count_only_with_the_same_numbers(on):
    bench, fresh = on("duckdb"), [f"N{n}" for n in range(20)]
    night(bench, MERGE, rows("1.5", "C++", "007", *(f"A{n}" for n in range(20))))
    assert "'007'" in night(bench, MERGE, rows("7", *fresh), "error")
    night(bench, MERGE, rows("15", "C#", *fresh))
    assert bench.column("select count(*) from t") == [45]
