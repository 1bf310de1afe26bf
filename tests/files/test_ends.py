"""The rows above and below a file's data."""

import pytest
from openpyxl import Workbook

from loadplan.model.files import FileOptions
from loadplan.scenarios.files import LINE, PROBLEM, FileError, read_files, text

ROWS = "shop;n;amount\na;1;1,50\nb;2;1.000,25\nc;4;3,00\n"


def bad_lines(table):
    return [row[LINE] for row in table.to_pylist() if "totals" in (row[PROBLEM] or "")]


@pytest.mark.parametrize(
    "end",
    ["Total;7;1.004,75", "GRAND TOTAL:;;5", "Summe;7;", ";7;1.004,75", ";;1.004,75", "Total;7;1\n\nprinted today"],
)
def test_totals_are_a_bad_row(read, end):
    assert bad_lines(read(ROWS + end)) == [5]
    assert bad_lines(read(None, footer=0)) == []


@pytest.mark.parametrize("end", ["Total Oil;7;1,00", "d;7;1.004,75", ";7;2,00", "Total;7;1,00\nd;1;1,00", "Total;x;y"])
def test_rows_that_only_resemble_them_are_data(read, end):
    assert bad_lines(read(ROWS + end)) == []


def test_totals_in_a_sheet(read, tmp_path):
    book = Workbook()
    for row in (["shop", "amount"], ["a", 0.1], ["b", 0.2], ["c", 0.4], [None, 0.7]):
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    assert bad_lines(read(None, name="in.xlsx")) == [5]
    assert read(None, name="in.xlsx", footer=1)["shop"].to_pylist() == ["a", "b", "c"]


def test_a_footer_may_span_blocks(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 4)
    assert read(ROWS + "Total;7;1\n\nprinted today\n\n", footer=2)["n"].to_pylist() == [1, 2, 4]
    assert len(read(None, footer=9)) == 0


def test_the_first_value_of_one_column_is_not_taken_for_the_header(read):
    with pytest.raises(FileError, match=":1: this may be a title or the header"):
        read("name\nSmith,John\nDoe,Jane\n")
    assert read(None, delimiter="tab")["name"].to_pylist() == ["Smith,John", "Doe,Jane"]


def test_a_file_that_grows_while_it_is_read_is_refused(tmp_path):
    (path := tmp_path / "in.csv").write_text("n\n1\n")
    reader = read_files("in.csv", tmp_path, FileOptions())
    reader.read_next_batch()
    path.write_text("n\n1\n2\n")
    with pytest.raises(FileError, match="changed while it was read"):
        reader.read_all()
