"""What a cell's number format, formula or merging means for its value."""

import re
import zipfile
from datetime import date, datetime, time

import openpyxl
import pyarrow as pa
import pytest

from loadplan.scenarios.files import PROBLEM, FileError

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
    found = read(None, {"v": pa.string()}, "in.xlsx", all_data=True)["v"].to_pylist()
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


@pytest.mark.parametrize(
    "formats", [('""0.00" Dr"', '""0.00" Cr"'), ('0" kg"', r"0\ \l\b"), ("$#,##0", "#,##0 [$€-407]")]
)
def test_formats_that_differ_in_their_unit_fail_the_step(read, tmp_path, formats):
    save(tmp_path / "in.xlsx", zip((500, 700), formats, strict=True))
    with pytest.raises(FileError, match=r":3: v: this cell's format shows .* line 2 .*all_data: true"):
        read(None, name="in.xlsx")
    assert read(None, name="in.xlsx", all_data=True)["v"].to_pylist() == [500, 700]


@pytest.mark.parametrize(
    "cells",
    [
        [(500, '0" Dr";0" Cr"'), (-700, '0" Dr";0" Cr"')],
        [(500, '0" Dr"'), (-700, '0" Cr"'), (0, '0" Cr"')],
        [(500, '"$"0.00_)'), (700, "[Red][$$-409]#,##0"), (9, "General"), (4, "0.0E+00")],
        [(5000, '0,"K"'), (7000000, '0.0,,"M"')],
    ],
)
def test_formats_that_add_nothing_to_the_numbers_are_ignored(read, tmp_path, cells):
    save(tmp_path / "in.xlsx", cells)
    assert read(None, name="in.xlsx")["v"].to_pylist() == [value for value, _ in cells]


@pytest.mark.parametrize(
    ("value", "is_number"),
    [("1,200.50", True), ("1.200,50", True), ("$5", True), ("12", True), ("007", False), ("31.01.2024", False)],
)
def test_a_merged_number_that_is_stored_as_text_is_not_repeated(read, tmp_path, value, is_number):
    book = openpyxl.Workbook()
    for row in (["k", "v"], ["x", value], ["y"]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "in.xlsx")
    problem = read(None, name="in.xlsx")[PROBLEM][1].as_py()
    assert ("merged with line 2" in (problem or "")) == is_number
    assert read(None, name="in.xlsx", text=["v"])["v"].to_pylist() == [value, value]


def save_formula(path, formula, label=None):
    """Its saved result is no sum of the rows, as under a filter."""
    book = openpyxl.Workbook()
    for row in (["k", "v"], ["Q1", 10.5], ["Q2", 22.1], ["Q3", 31.75], [label, formula]):
        book.active.append(row)
    book.save(draft := path.with_name("draft"))
    with zipfile.ZipFile(draft) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"</f><v ?(/>|></v>)", b"</f><v>42.25</v>", old.read(name)))


@pytest.mark.parametrize("formula", ["=SUBTOTAL(9,B2:B4)", "=AVERAGE($B$2:$B$4)", "=SUBTOTAL(109,Table1[v])"])
def test_a_formula_over_its_own_column_is_a_total(read, tmp_path, formula):
    save_formula(tmp_path / "in.xlsx", formula)
    with pytest.raises(FileError, match=r":5: this row seems to hold totals .*footer: 1"):
        read(None, name="in.xlsx")
    assert read(None, name="in.xlsx", footer=1)["k"].to_pylist() == ["Q1", "Q2", "Q3"]


@pytest.mark.parametrize(("formula", "label"), [("=SUM(C2:C4)", None), ("=B4*2", None), ("=AVERAGE(B2:B4)", "Q4")])
def test_other_formulas_are_data(read, tmp_path, formula, label):
    save_formula(tmp_path / "in.xlsx", formula, label)
    assert read(None, name="in.xlsx")[PROBLEM].to_pylist() == [None] * 4


def test_a_date_cell_does_not_turn_numbers_into_text(read, tmp_path):
    cells = [(13.5, "General"), (date(2026, 5, 1), "dd.mmm"), (20, "General")]
    save(tmp_path / "in.xlsx", cells)
    with pytest.raises(FileError, match=r":3: v: '2026-05-01' is a date cell among numbers"):
        read(None, name="in.xlsx")
    assert read(None, name="in.xlsx", text=["v"])["v"].to_pylist() == ["13.5", "2026-05-01", "20"]
    save(tmp_path / "in.xlsx", [*cells, ("blue", "General")])
    assert read(None, name="in.xlsx", all_data=True)["v"].to_pylist() == ["13.5", "2026-05-01", "20", "blue"]
