"""What a cell's number format means for its value."""

from datetime import date, datetime, time

import openpyxl
import pyarrow as pa

from loadplan.scenarios.files import PROBLEM

PHONE = r"[<=9999999]###\-####;\(###\)\ ###\-####"
GOOD = [
    (21340001, r"00000\-0000", "02134-0001"),
    (21340001, "00000-0000", "02134-0001"),
    (2134, r"[<=99999]00000;00000\-0000", "02134"),
    (123456, "00000", "123456"),
    (-5, "000", "-005"),
    (12345678, r"000\-00\-0000", "012-34-5678"),
    (5551234, PHONE, "555-1234"),
    (2125551234, PHONE, "(212) 555-1234"),
    (123456789, '0#" "##" "##" "##" "##', "01 23 45 67 89"),
    (1234567000189, r"00\.000\.000\/0000\-00", "01.234.567/0001-89"),
    (42, '"INV-"0000', "INV-0042"),
    (42, '"INV-"0', "INV-42"),
    (30123, r"\0#", "030123"),
    (7, "[$-409][Blue]000_)", "007"),
    (8.45, "000.00", "008.45"),
    (0.12345, "0.0%", "0.12345"),
    (1, "00%", "1"),
    (-1234.567, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "-1234.567"),
    (0, '_(* #,##0_);_(* \\(#,##0\\);_(* "-"??_);_(@_)', "0"),
    (5, "[$EUR]00", "5"),
    (1234567, r"#\ ###\ ##0", "1234567"),
    (12345678, r"##\,##\,##\,##0", "12345678"),
    (1234567, '#,##0,"K"', "1234567"),
    (12.5, '0" kg"', "12.5"),
    (-3, "0;(0)", "-3"),
    (1.5, "# ?/?", "1.5"),
    (12000, "0.00E+00", "12000"),
    (12000, "##0E+0", "12000"),
    (45322, "[$-th-TH]d mmm yy", "2024-01-31"),
    (45322.5, "dd/mm/yyyy", "2024-01-31 12:00:00"),
    (45322, "dd/mm/yyyy hh:mm", "2024-01-31 00:00:00"),
    (0.75, "h:mm AM/PM", "18:00:00"),
    (1.104166666666667, "[h]:mm", "26:30:00"),
    (-0.0625, "[h]:mm", "-01:30:00"),
    (90.5 / 86400, "[mm]:ss.0", "00:01:30.5"),
]
DOUBTFUL = [
    (2134.5, r"00000\-0000", "shows as another value"),
    (-21340001, r"00000\-0000", "shows as another value"),
    (4111111111111110, r"0000\ 0000\ 0000\ 0000", "more digits than Excel keeps"),
    (1.25, "h:mm", "Format it as [h]:mm"),
    (0, "dd/mm/yyyy", "before Excel's first day"),
    (60, "dd/mm/yyyy", "count in different ways"),
    (-5, "dd/mm/yyyy", "count in different ways"),
]


def save(path, cells):
    book = openpyxl.Workbook()
    book.active.append(["k", "v"])
    for row, (value, number_format, *_) in enumerate(cells, 2):
        book.active.append([f"row {row}", value])
        book.active.cell(row, 2).number_format = number_format
    book.save(path)


def test_a_code_arrives_as_shown_and_a_quantity_as_its_value(read, tmp_path):
    save(tmp_path / "in.xlsx", GOOD)
    found = read(None, {"v": pa.string()}, "in.xlsx")["v"].to_pylist()
    assert [(*case[:2], text) for case, text in zip(GOOD, found, strict=True)] == GOOD


def test_a_doubtful_cell_makes_its_row_bad(read, tmp_path):
    save(tmp_path / "in.xlsx", DOUBTFUL)
    problems = read(None, {"v": pa.string()}, "in.xlsx")[PROBLEM].to_pylist()
    assert [case for case, problem in zip(DOUBTFUL, problems, strict=True) if case[2] not in (problem or "")] == []


def test_times_and_durations_fit_their_types(read, tmp_path):
    for value, number_format, kind, expected in [
        (1.5, "[h]:mm", pa.month_day_nano_interval(), (0, 0, 36 * 3600 * 10**9)),
        (0.25, "[h]:mm", pa.time64("us"), time(6)),
        (1.5, "[h]:mm", pa.time64("us"), None),
        (45322.5, "dd/mm/yyyy", pa.date32(), None),
        (45322, "mmm-yy", pa.date32(), date(2024, 1, 31)),
        (45322.5, "h:mm", pa.timestamp("us"), datetime(2024, 1, 31, 12)),
    ]:
        save(tmp_path / "in.xlsx", [(value, number_format)])
        [row] = read(None, {"v": kind}, "in.xlsx").to_pylist()
        assert (row["v"], row[PROBLEM] is None) == (expected, expected is not None)
