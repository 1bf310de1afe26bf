"""Files that a sender or a spreadsheet has spelled differently from what the mapping or the table expects."""

from datetime import date, datetime

import pytest
from openpyxl import Workbook
from support.nights import night

REJECTS, MERGE = "rejects: {table: r}", "mode: merge, key: [id]"


def count(bench):
    return bench.column("select count(*) from t")[0]


@pytest.mark.parametrize(
    ("option", "good", "ambiguous", "opposite"),
    [
        ("decimal: ','", "1,5", "1.125", "3.5"),
        ("decimal: '.'", "1.5", "1,125", "1.234,5"),
        ("date_format: DD/MM/YYYY", "13/01/2026", "02/03/2026", "02/13/2026"),
        ("date_format: MM/DD/YY", "01/13/26", "02/03/26 0:00", "13/02/26"),
        ("date_format: DDMMYYYY", "13012026", "02032026", "02132026"),
    ],
)
def test_a_file_that_contradicts_a_stated_spelling_fails(on, option, good, ambiguous, opposite):
    bench, keys = on("duckdb"), f"from: {{file: in.csv, {option}}}, {REJECTS}"
    night(bench, keys, f"id;a;b\n1;{good};{good}\n")
    for row in (f"{ambiguous};{good}", f"{good};{ambiguous}"):
        content = f"id;a;b\n2;{row}\n3;{opposite};{good}\n4;{good};{good}\n"
        assert "contradicts the stated" in night(bench, keys, content, "error")
    night(bench, keys, f"id;a;b\n5;{good};{good}\n6;{opposite};{good}\n7;{good};{good}\n", "warning")
    night(bench, keys, f"id;a;b\n8;{ambiguous};{good}\n9;1x;{good}\n10;{good};{good}\n", "warning")
    assert bench.column("select id from t order by 1") == [1, 5, 7, 8, 10]


@pytest.mark.parametrize("ids", [(40001010, 40001020), (10010101, 48213977), (20260101, 20261377)])
def test_a_format_of_digits_leaves_ids_alone(on, ids):
    bench = on("duckdb")
    night(bench, "from: {file: in.csv, date_format: YYYYMMDD}", "d,n\n20260101,{}\n99991231,{}\n".format(*ids))
    assert bench.query("select * from t order by d") == [(date(2026, 1, 1), ids[0]), (date(9999, 12, 31), ids[1])]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('""', ""),
        ("NULL", ""),
        ("Zo\u00eb {n}  ", "Zo\u00eb {n}"),
        ("(030) 12-{n}", "030 12{n}"),
        ('"{{""a"":{n},""b"":2}}"', '"{{""b"": 2, ""a"": {n}}}"'),
    ],
)
def test_a_respelled_file_is_a_repeat(on, before, after):
    def rows(cell, start=0):
        return "id,note,amt\n" + "".join(f"T{n * 7},{cell.format(n=n)},{n}.5\n" for n in range(start, start + 30))

    bench, keys = on("duckdb"), "types: {note: text}"
    night(bench, keys, rows(before))
    assert "same content" in night(bench, keys, rows(after), "error")
    night(bench, keys, rows(after, 30))
    assert count(bench) == 60


def extract(day, last=5, booked="2026-02-2{}"):
    rows = (f"T{n * 7},{last if n == 198 else n * 3}.5,{booked.format(n % 8)},{day}\n" for n in range(200))
    return "id,amt,booked,exported\n" + "".join(rows)


@pytest.mark.parametrize("booked", ["2026-02-2{}", "x"])
@pytest.mark.parametrize("day", ["2026-03-1{}", "2026031{}", "1{}.03.2026"])
def test_a_stale_extract_with_a_new_date_stops(on, day, booked):
    bench, keys = on("duckdb"), "from: {file: in.csv, date_format: DD.MM.YYYY}"
    night(bench, keys, extract(day.format(1), booked=booked))
    assert "only another date in exported" in night(bench, keys, extract(day.format(2), booked=booked), "error")
    night(bench, keys, extract(day.format(2), 6, booked))
    night(bench, f"{keys}, key: [id, exported]", extract(day.format(3), booked=booked))
    assert count(bench) == 600


def test_a_load_by_date_takes_equal_rows_with_a_new_date(on):
    bench = on("duckdb")
    for day in ("2026-03-01", "2026-03-02"):
        night(bench, "columns: {day: \"'${load_date}'\"}", extract(day))
    assert count(bench) == 400


def save_sheet(bench, *rows):
    book = Workbook()
    for row in (["id", "card", "sku"], *rows):
        book.active.append(row)
    book.save(bench.folder / "in.xlsx")


def test_cells_that_excel_has_changed_stop_a_merge(warehouse):
    save_sheet(warehouse, [1, "4111111111111111", "MAR1"], [2, "5", "A-1"])
    night(warehouse, MERGE, file="in.xlsx")
    save_sheet(warehouse, [1, 4111111111111110, "MAR1"], [2, 5, "A-1"])
    assert "lost its last digits" in night(warehouse, MERGE, status="error", file="in.xlsx")
    save_sheet(warehouse, [1, "4111111111111110", datetime(2026, 3, 1)], [2, 5, "A-1"])
    assert "in.xlsx:2: sku" in night(warehouse, MERGE, status="error", file="in.xlsx")
    assert warehouse.query("select card, sku from t where id = 1") == [(4111111111111111, "MAR1")]
    assert warehouse.project.restart(3, accept="date_cells").status == "done"
    save_sheet(warehouse, [1, 6, "B-1"], [2, 5, datetime(2026, 3, 2)])
    night(warehouse, MERGE, file="in.xlsx")
    assert warehouse.column("select sku from t order by id") == ["B-1", "2026-03-02 00:00:00"]


def test_sqlite_invents_no_id_among_the_sources_own(on):
    bench, content = on("sqlite"), "id,v\n1,a\n,b\n5,c\n7,d\n"
    bench.query("create table t (id integer primary key, v text)")
    assert "in.csv:3: id is null" in night(bench, "", content, "error")
    night(bench, REJECTS, content, "warning")
    night(bench, "from: {file: in.csv, all_data: true}", "id,v\n,e\n,f\n")
    assert bench.query("select * from t") == [(1, "a"), (5, "c"), (7, "d"), (8, "e"), (9, "f")]
    night(bench, "columns: {id: id + 0}", "id,v\n20,g\n,h\n")
    assert bench.column("select id from t where id > 9") == [20, 21]


def test_the_bounds_of_a_range_start_with_their_year(on):
    bench = on("postgresql")
    bench.query("create table t (id int, span daterange)")
    assert "does not fit daterange" in night(bench, "", 'id,span\n1,"[01/02/2026,03/04/2026)"\n', "error")
    night(bench, "", 'id,span\n1,"[2026-02-01,2026-04-03)"\n2,empty\n')
    assert bench.column("select lower(span) from t order by id") == [date(2026, 2, 1), None]


def test_too_fine_a_time_is_named(on):
    content = "id,at\n1,2026-01-01 10:00:00.1234567\n"
    assert "more than 6 decimal places" in night(on("duckdb"), "types: {at: timestamp}", content, "error")
