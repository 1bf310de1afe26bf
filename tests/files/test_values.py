from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from loadplan.scenarios.files import PROBLEM, FileError, text

MONEY, STAMP, ZONED = pa.decimal128(7, 2), pa.timestamp("us"), pa.timestamp("us", "UTC")


def column(*values):
    return "k|v\n" + "".join(f"x|{value}\n" for value in values)


@pytest.mark.parametrize(
    ("kind", "written", "value"),
    [
        (MONEY, "1.2300", Decimal("1.23")),
        (MONEY, "(1,234.50)", Decimal("-1234.50")),
        (MONEY, "1\u00a0234,5-", Decimal("-1234.50")),
        (MONEY, "1.5e2", Decimal(150)),
        (
            pa.decimal128(38, 18),
            "12345678901234567890.123456789012345678",
            Decimal("12345678901234567890.123456789012345678"),
        ),
        (pa.int64(), " +12.0 ", 12),
        (pa.int64(), "0.0", 0),
        (pa.int64(), "1,234,567", 1234567),
        (pa.int64(), '""', None),
        (MONEY, '""', None),
        (pa.float64(), "0,1", 0.1),
        (pa.bool_(), "Yes", True),
        (pa.date32(), "20240131", date(2024, 1, 31)),
        (pa.date32(), "2024-01-31 00:00:00", date(2024, 1, 31)),
        (pa.time64("us"), "1:02:03.5 PM", time(13, 2, 3, 500000)),
        (STAMP, "1/31/2024 12:05 AM", datetime(2024, 1, 31, 0, 5)),
        (STAMP, "2024-01-31T10:00:00.123456000", datetime(2024, 1, 31, 10, 0, 0, 123456)),
        (ZONED, "2024-01-31 10:00:00+01", datetime(2024, 1, 31, 9, tzinfo=UTC)),
    ],
)
def test_a_value_arrives_exactly(read, kind, written, value):
    table = read(column(written), {"v": kind})
    assert (table["v"].to_pylist(), table[PROBLEM].to_pylist()) == ([value], [None])


@pytest.mark.parametrize(
    ("kind", "written"),
    [
        *((MONEY, each) for each in ("0.125", "100000", str(2**128 + 1), "1e99", "$5", "1,2,3", "-", ".", "nan")),
        *((MONEY, each) for each in ("1/2", "1-2", "--1", "1.2.3", "-.", "99999.995", "9" * 36, "9" * 37)),
        *((pa.int32(), each) for each in ("1.5", "0x10", "2147483648", "1.23457E+08")),
        *((pa.float64(), each) for each in ("1e999", "1e-999", "9007199254740993")),
        *((pa.date32(), each) for each in ("2023-02-29", "30/02/2024", "2024-01-31 10:00", "45000")),
        *((STAMP, each) for each in ("2024-01-31 10:00:00.1234567", "2024-01-31 13:00 PM")),
        (pa.bool_(), "2"),
    ],
)
@pytest.mark.parametrize("decimal", [None, "."])
def test_a_value_is_never_bent_to_fit(read, kind, written, decimal):
    table = read(column(written), {"v": kind}, decimal=decimal)
    assert table["v"].to_pylist() == [None]
    assert table[PROBLEM][0].as_py().startswith(f"v: '{written}' ")


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize(
    ("kind", "written", "options", "evidence", "value"),
    [
        (pa.decimal128(9, 3), "1.234", {"decimal": "."}, "0.5", Decimal("1.234")),
        (pa.decimal128(9, 3), "1.234", {"decimal": ","}, "1.000,5", 1234),
        (pa.date32(), "01/02/2024", {"date_format": "DD/MM/YYYY"}, "13/02/2024", date(2024, 2, 1)),
        (pa.date32(), "01/02/2024", {"date_format": "%m/%d/%Y"}, "02/13/2024", date(2024, 1, 2)),
    ],
)
def test_only_an_option_or_another_value_settles_doubt(
    read, monkeypatch, given, kind, written, options, evidence, value
):
    monkeypatch.setattr(text, "BLOCK", 64)
    types = {"v": kind} if given else {}
    with pytest.raises(FileError, match=f"in.csv:2: v: '{written}' .*Set {next(iter(options))}"):
        read(column(written), types)
    assert read(column(written), types, **options)["v"].to_pylist() == [value]
    assert read(column(*[written] * 20, evidence), types)["v"][0].as_py() == value


def test_a_late_contradiction_fails_the_file(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 64)
    with pytest.raises(FileError, match=r"mixed \(in.csv:23: v: '02/13/2024'\)"):
        read(column("13/02/2024", *["01/02/2024"] * 20, "02/13/2024"), {"v": pa.date32()})


def test_a_short_year_needs_a_format(read):
    with pytest.raises(FileError, match="date_format"):
        read(column("31/01/24"))
    assert read(column("31/01/24"), date_format="dd/mm/yy")["v"].to_pylist() == [date(2024, 1, 31)]
    assert read(column("31/01/24"), text=["V"])["v"].to_pylist() == ["31/01/24"]


@pytest.mark.parametrize("types", [{}, {"v": pa.date32()}])
def test_a_short_year_is_not_put_decades_ahead(read, types):
    content = column("01/03/39", "01/03/40", "01/03/68", "01/03/69", "2055-03-01")
    table = read(content, types, date_format="DD/MM/YY")
    assert [day and day.year for day in table["v"].to_pylist()] == [2039, None, None, 1969, 2055]
    assert "'01/03/40' has a two-digit year that could be in either century. Set earliest_year" in str(
        table[PROBLEM][1]
    )
    table = read(content, types, date_format="DD/MM/YY", earliest_year=1940)
    assert [day.year for day in table["v"].to_pylist()] == [2039, 1940, 1968, 1969, 2055]


def test_the_hour_of_a_clock_change_is_explained(read):
    content = column("2024-10-27 02:30", "2024-03-31 02:30", "2024-10-27 02:30+01:00", "2024-10-27 03:00", "soon")
    table = read(content, {"v": ZONED}, timezone="Europe/Berlin")
    repeated, skipped, *good, other = table[PROBLEM].to_pylist()
    assert repeated.endswith(
        "twice in Europe/Berlin, as the clocks go back. Add its offset in the file: +02:00 or +01:00"
    )
    assert "'2024-03-31 02:30' does not exist in Europe/Berlin" in skipped
    assert (good, "is not a timestamp" in other) == ([None, None], True)
    assert [each and each.hour for each in table["v"].to_pylist()] == [None, None, 1, 2, None]


def test_a_zone_is_neither_assumed_nor_dropped(read):
    content = column("2024-07-01 12:00", "2024-07-01 12:00Z", "2024-03-31 02:30")
    for kind in (STAMP, ZONED):
        with pytest.raises(FileError, match="Set timezone"):
            read(content, {"v": kind})
    found = read(content, {"v": ZONED}, timezone="Europe/Paris")["v"].to_pylist()
    assert found == [datetime(2024, 7, 1, 10, tzinfo=UTC), datetime(2024, 7, 1, 12, tzinfo=UTC), None]
    assert read(content, {"v": STAMP}, timezone="Europe/Paris")["v"][1].as_py() == datetime(2024, 7, 1, 14)


@pytest.mark.parametrize(
    ("usual", "last", "kind"),
    [
        ("1", "-9223372036854775808", pa.int64()),
        ("1", "0.0625", pa.decimal128(18, 4)),
        ("1", "007", pa.string()),
        ("1", "+4930123", pa.string()),
        ("1", "12E3", pa.string()),
        ("1", "1.23450E+03", pa.float64()),
        ("0.5", "1.5e-300", pa.float64()),
        ("1", "1.234500000000000028e+03", pa.decimal128(38, 15)),
        ("123456789012", "1.23457E+11", pa.string()),
        ("1.1", "1.10", pa.string()),
        ("1.1", "2.10", pa.decimal128(18, 2)),
        ("0", "0.00", pa.decimal128(18, 2)),
        ("1", "9" * 20, pa.string()),
        ("1.234", "beta", pa.string()),
        ("", "TRUE", pa.bool_()),
        ("NA", "DE", pa.string()),
        ("2024-01-31", "2024-01-31 10:00", STAMP),
        ("2024-01-31", "2024-01-31 10:00:00.123456789", pa.string()),
    ],
)
def test_the_last_row_counts_in_the_inferred_type(read, monkeypatch, usual, last, kind):
    monkeypatch.setattr(text, "BLOCK", 64)
    table = read(column(*[usual] * 40, last))
    assert (table["v"].type, table[PROBLEM].null_count) == (kind, 41)


@pytest.mark.parametrize("error", ["#DIV/0!", "#REF!"])
def test_a_spreadsheet_error_does_not_turn_numbers_into_text(read, error):
    with pytest.raises(FileError, match=f":3: n: '{error}' may mean null"):
        read(f"id,n\n1,5\n2,{error}\n3,7\n")
    assert read(None, nulls=[error])["n"].to_pylist() == [5, None, 7]


def test_points_alone_do_not_make_codes_into_numbers(read):
    with pytest.raises(FileError, match=r":3: v: '1.100.200' may be a code.* decimal .* under text"):
        read(column("1.100", "1.100.200"))
    assert read(None, text=["v"])["v"].to_pylist() == ["1.100", "1.100.200"]
    assert read(None, decimal=",")["v"].to_pylist() == [1100, 1100200]
    assert read(None, {"v": pa.int64()})["v"].to_pylist() == [1100, 1100200]
    assert read(column("1.100.200", "2,5"))["v"].to_pylist() == [1100200, 2.5]
    assert read(column("1.100.200", "-1.100"))["v"].to_pylist() == [1100200, -1100]
    assert read(column("1.100.200", "1.2.3"))["v"].to_pylist() == ["1.100.200", "1.2.3"]


def test_one_setting_covers_the_null_words_of_all_columns(read):
    content = "country,a,on,c\nNA,NA,NA,?\nDE,4,-,9\nFR,5,8,2\n"
    with pytest.raises(FileError, match=r"set nulls: \{a: \[NA\], 'on': \['-', NA\], c: \['\?'\]\}\. "):
        read(content, nulls={"c": ["?"]})
    with pytest.raises(FileError, match=r"set nulls: \{country: \['\?'\], a: \['\?', NA\], "):
        read(content, nulls=["?"])
    table = read(content, nulls={"a": ["NA"], "on": ["-", "NA"], "c": ["?"]})
    assert [each[0].as_py() for each in table.columns[:4]] == ["NA", None, None, None]


def test_only_formats_that_read_every_short_year_are_offered(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 64)
    with pytest.raises(FileError, match=r"Set date_format to DD/MM/YY or MM/DD/YY\."):
        read(column("3/4/14", "3/5/14"))
    with pytest.raises(FileError, match=r"Set date_format to MM/DD/YY\."):
        read(column(*["3/4/14"] * 5000, "3/25/14"))
    assert read(None, date_format="MM/DD/YY")["v"][-1].as_py() == date(2014, 3, 25)
