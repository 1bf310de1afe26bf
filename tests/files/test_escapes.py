"""Backslash escapes, and the parser's rows of any width."""

import csv
import io
import random

import pyarrow as pa
import pytest

from loadplan.model.files import FileOptions
from loadplan.scenarios.files import LINE, PROBLEM, FileError, text, write_file
from loadplan.scenarios.files.csv_parser import CsvParser, Dialect

PIECES = ["\\", '"', "|", "\n", "\t", "\0", "N", "n", "é", " "]


def values(seed):
    pick = random.Random(seed)
    return [None, "\\N", *("".join(pick.choices(PIECES, k=pick.randrange(1, 5))) for _ in range(150))]


@pytest.mark.parametrize("block", [5, 10_000])
@pytest.mark.parametrize(("quote", "line_break"), [('"', "\\\n"), ('"', "\n"), ("", "\\\n"), ("", "\\n")])
def test_escaped_values_and_their_lines(read, monkeypatch, block, quote, line_break):
    monkeypatch.setattr(text, "BLOCK", block)
    codes = {"\\": "\\\\", "\n": line_break, "\t": "\\t", "\0": "\\0", quote or "|": f"\\{quote or '|'}"}
    content, lines = "a|b\n", []
    for value in values(block):
        lines.append(content.count("\n") + 1)
        content += "x|" + ("\\N" if value is None else quote + value.translate(str.maketrans(codes)) + quote) + "\n"
    table = read(content, escape="backslash", quote=quote or "none", skip_spaces=False)
    assert (table["b"].to_pylist(), table[LINE].to_pylist()) == (values(block), lines)


@pytest.mark.parametrize("options", [{}, {"escape": "backslash"}, {"escape": "backslash", "quote": "none"}])
def test_what_is_written_reads_back(read, tmp_path, options):
    written = [each for each in values(1) if options or "\0" not in (each or "")]
    table = pa.table({"a": ["x"] * len(written), "b": written})
    write_file(table.to_reader(), tmp_path / "in.csv", FileOptions(delimiter="|", formulas="keep", **options))
    assert read(None, skip_spaces=False, **options)["b"].to_pylist() == written


def test_a_file_that_seems_to_need_the_option_is_told_so(read):
    for row in ('1|"a \\"big\\" one"', "1|\\N"):
        with pytest.raises(FileError, match=r"in.csv:3: .*escape: backslash"):
            read(f"id|note\n0|x\n{row}\n")
    assert read(None, escape="none")["note"].to_pylist() == ["x", "\\N"]
    assert read(None, nulls=["\\N"])["note"].to_pylist() == ["x", None]
    assert "escape: backslash" in read("id|note\n0|x\n1|a\\|b\n2|y\n")[PROBLEM][1].as_py()
    assert read('id|path\n1|C:\\New\\table\\\n2|"\\N"\n')["path"].to_pylist() == ["C:\\New\\table\\", "\\N"]
    with pytest.raises(FileError, match=r"in.csv:2: the row ends in a backslash"):
        read("id|note\n1|a\\\n", escape="backslash")


@pytest.mark.parametrize("block", [9, 10_000])
@pytest.mark.parametrize(("delimiter", "quote"), [(",", '"'), ("§", "þ")])
def test_rows_of_any_width_agree_with_the_csv_module(tmp_path, monkeypatch, block, delimiter, quote):
    monkeypatch.setattr(text, "BLOCK", block)
    pick, out, expected = random.Random(block), io.StringIO(), []
    for _ in range(100):
        pieces = [delimiter, quote, "\n", "\x1c", "x", " "]
        row = ["".join(pick.choices(pieces, k=pick.randrange(3))) for _ in range(pick.randrange(4))]
        if row:
            expected.append((out.getvalue().count("\n") + 1, row))
        csv.writer(out, delimiter=delimiter, quotechar=quote).writerow(row)
    (path := tmp_path / "in.csv").write_bytes(out.getvalue().encode())
    found = CsvParser("in.csv", Dialect(delimiter, quote)).records(text.blocks(path, "in.csv", "utf-8"))
    assert [(line, [each or "" for each in row]) for line, row in found] == expected
