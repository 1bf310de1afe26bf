"""Totals, notes and other rows of a file that are not data."""

import random

import pyarrow as pa
import pytest
from openpyxl import Workbook

from loadplan.model.files import FileOptions
from loadplan.scenarios.files import LINE, PROBLEM, FileError, read_files, text

# Rows are separated by " / ". Those that start with "!" are not data.
SALES = "region,item,amount / N,a,1 / N,b,2 / S,c,4"
SHOPS = "shop;n;amount / a;1;1,50 / b;2;1.000,25 / c;4;3,00"
ORDERS = "1,Ada,2.50 / 2,Kurt,31.17 / 3,Emmy,8.04"
REPORTS = [
    f"{SALES} / !Total,,7",
    f"{SALES} / !Razem,,7 / !Printed on 31 Jan,,",
    f"{SALES} / !Yhteensä,,7 / !Keskiarvo,,2",
    f"{SALES} / !小计,,7 / W,d,0",
    f"{SALES} / !,,7",
    f"{SALES} / !Total,,9",
    f"{SALES} / !(3 rows),,",
    f"{SHOPS} / !Razem;7;1.004,75",
    f"{SHOPS} / !;;1.004,75",
    "shop,n / a,1 / b,2 / !Total,3",
    "shop,n / a,$12.37 / b,$45.11 / !Итого,$57.48",
    "shop,n / a,10.33 / b,20.33 / c,40.33 / !Итого,70.99 / !Среднее,23.66",
    "shop,x,n / a,x,10.33 / b,y,20.33 / c,z,41.35 / !Итого,,72.02",
    "shop,n / !Alle,116.59 / a,12.37 / b,45.11 / c,59.11",
    "shop,n / a,12 / b,45 / !Nord,57 / c,31 / d,8 / !Süd,39",
    "shop,n / a,12 / b,45 / !Nord,57 / c,31 / d,8 / !Süd,39 / !Alle,96",
    "r,item,n / N,a,5 / N,b,5 / N,c,10 / !N,,20 / S,d,13 / !S,,13 / !,,33",
    "r,item,n / !North,, / N,a,15 / N,b,6 / !N,,21 / !South,, / S,d,13 / S,e,4 / !S,,17",
    "r,item,n / !N,,21 / ,a,15 / ,b,6 / !S,,17 / ,d,13 / ,e,4",
    f"id,name,amount / !--,----,------ / {ORDERS}",
    f"id,name,amount / !,,EUR / {ORDERS} / !==,==,==",
    f"id,name,amount / !Nr,Name,Betrag in EUR / {ORDERS}",
    f"id,name,amount / {ORDERS} / !Mean,,13.90",
    f"id,name,amount / {ORDERS} / !Confidential,, / 4,Alan,1.00",
    "name,weight / !,kg / Ada,61 / Kurt,70",
    "name,weight / !text,[kg] / Ada,61 / Kurt,70",
    "name,city / !----,---- / Ada,London / Kurt,Brno / !(2 rows),",
    "name,city,land / Ada,London,uk / !All figures are provisional,, / Kurt,Brno,cz",
    "name / Ada Lovelace / Kurt / !(2 rows)",
]
DATA = [
    f"{SHOPS} / Total;3;1,00",
    f"{SHOPS} / Total Oil;3;1,00 / d;1;1,00",
    f"{SHOPS} / ;8;2,00",
    f"{SALES} / S,d,7",
    f"{SALES} / W,,",
    f"id,name,amount / {ORDERS} / 4,,",
    f"id,name,amount / {ORDERS} / A7,Alan,1.00",
    "id,name / 1,a / 2,b / 3,",
    "id,n,amount / 1,10,1.25 / 2,20,2.50 / 3,30,3.75",
    "item,price / a,9.99 / b,9.99 / c,19.98",
    "item,n / a,5 / b,5 / c,5 / d,5",
    "size,name / XL,a / 42,b / 44,c",
    "name,city,land / Ada Lovelace,, / Kurt Gödel,Brno,cz / Emmy Noether,, / Alan Turing,, / Al Bo,Ulm,de",
    "id,a,b / 1,x,y / 2,-,- / 3,x,y",
]


@pytest.fixture(params=["csv", "xlsx"])
def problems(request, read, tmp_path):
    """Saves the rows in each format, and gives the problem of each bad line."""

    def problems(rows, types={}, **options):  # noqa: B006
        lines, name = [row.removeprefix("!") for row in rows.split(" / ")], f"in.{request.param}"
        if request.param == "csv":
            (tmp_path / name).write_text("\n".join(lines))
        else:
            book = Workbook()
            for line in lines:
                book.active.append([_cell(each) for each in line.split(";" if ";" in lines[0] else ",")])
            for row in book.active:
                for cell in row:
                    cell.data_type = cell.data_type.replace("f", "s")
            book.save(tmp_path / name)
        return bad_rows(read(None, types, name, **options))

    return problems


def _cell(text):
    try:
        return float(text)
    except ValueError:
        return text or None


def bad_rows(table):
    return dict(zip(*table.filter(table[PROBLEM].is_valid()).select([LINE, PROBLEM]).to_pydict().values(), strict=True))


@pytest.mark.parametrize("rows", REPORTS + DATA)
def test_just_the_rows_that_are_not_data_are_bad(problems, rows):
    found = problems(rows)
    assert list(found) == [line for line, row in enumerate(rows.split(" / "), 1) if row.startswith("!")]
    assert all("all_data: true" in reason for reason in found.values())
    assert problems(rows, all_data=True) == {}


def test_the_reason_gives_the_option_that_drops_the_row(problems):
    rows = "r,item,n / ,,EUR / N,a,15 / N,b,6 / N,,21 / S,d,13 / S,e,4 / S,,17 / Printed on 31 Jan,,"
    found = problems(rows, {"n": pa.int32()})
    assert "subheader: 1" in found[2]
    assert "rejects" in found[5]
    assert "footer: 2" in found[8]
    assert "footer: 2" in found[9]
    assert list(problems(rows, subheader=1, footer=2)) == [5]
    assert problems(f"{SALES} / Total,,7", footer=0) == {}


@pytest.mark.parametrize("above", ["Who,,How much", "Made by,Ann,", "Orders of May,2024,"])
def test_a_row_above_the_header_is_not_taken_for_it(problems, above):
    rows = f"{above} / id,name,amount / {ORDERS}"
    with pytest.raises(FileError, match=r":1: .*[sS]et skip"):
        problems(rows)
    assert problems(rows, skip=1) == {}


def test_a_short_last_line_gets_the_option_too(read):
    assert "footer: 1" in bad_rows(read("a|b\n1|x\n2|y\n(2 rows)\n"))[4]


def test_dropped_rows_may_span_blocks(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 4)
    content = "shop;n\n;kg\n--;--\na;1\nb;2\nc;4\nTotal;7\n\nprinted today\n\n"
    assert read(content, subheader=2, footer=2)["n"].to_pylist() == [1, 2, 4]
    assert len(read(None, footer=9, always_drop=True)) == 0


@pytest.mark.parametrize(
    ("rows", "options", "line"),
    [
        (SALES, {"footer": 1}, 4),
        (SALES, {"subheader": 1}, 2),
        (SALES, {"footer": 1, "all_data": True}, 4),
        (f"{SALES} / Total,,7", {"footer": 2}, 4),
        (f"{SALES} / W,,5", {"footer": 1}, 5),
        ("id,name / 1,Ada / 2,Kurt / 3,Emmy", {"footer": 1}, 4),
        ("id,name / 1,Ada", {"footer": 1}, 2),
        ("name / Ada / Kurt", {"footer": 1}, 3),
    ],
)
def test_an_option_does_not_drop_what_looks_like_data(problems, rows, options, line):
    with pytest.raises(FileError, match=rf":{line}: '\w+: \d' would drop this row.*always_drop: true"):
        problems(rows, **options)
    assert problems(rows, always_drop=True, **options) == {}


@pytest.mark.parametrize(
    "rows", [*REPORTS, f"id,name,amount / {ORDERS} / !END,3,0", "shop,n / !Total,0", "a,b / x,y / !end of file,"]
)
def test_options_drop_what_is_no_data(problems, rows):
    marks = "".join("!" if row.startswith("!") else " " for row in rows.split(" / ")[1:])
    footer = len(marks) - len(marks.rstrip("!"))
    subheader = len(marks.rstrip("!")) - len(marks.strip("!"))
    assert problems(rows, subheader=subheader, footer=footer, all_data=True) == {}


@pytest.mark.parametrize("group", [7, 2500, 9000])
def test_totals_and_notes_anywhere_in_a_long_file(read, monkeypatch, group):
    monkeypatch.setattr(text, "BLOCK", 20_000)
    pick, lines, expected = random.Random(group), ["shop,item,amount"], []
    for _ in range(9000 // group):
        cents = [pick.randrange(1, 10_000) for _ in range(group)]
        lines += [f"s,i{each},{each / 100:.2f}" for each in cents] + [f"s,,{sum(cents) / 100:.2f}"]
        expected.append(len(lines))
    lines.insert(5000, "Continued on the next page,,")
    expected = sorted([5001, *(line + (line > 5000) for line in expected)])
    assert list(bad_rows(read("\n".join(lines)))) == expected


def test_ordinary_files_raise_no_alarm(read):
    pick = random.Random(1)
    makers = [
        lambda: pick.randrange(10),
        lambda: pick.randrange(-500, 500),
        lambda: pick.choice([0, 0, 0, 1, 2]),
        lambda: f"{pick.choice([4.99, 9.99, 25]) * pick.randint(1, 3):.2f}",
        lambda: f"{pick.lognormvariate(3, 2):.2f}",
        lambda: pick.choice(["Ada", "Kurt Gödel", "Total", "A7", "12"]),
        lambda: f"2024-01-{pick.randint(10, 31)}",
    ]
    for _ in range(20):
        columns = [(pick.choice(makers), pick.choice([0, 0, 0.01, 0.4])) for _ in range(pick.randint(2, 8))]
        rows = [[f"k{n}", *("" if pick.random() < gaps else make() for make, gaps in columns)] for n in range(300)]
        content = "\n".join(",".join(map(str, row)) for row in [[f"c{n}" for n in range(len(rows[0]))], *rows])
        assert bad_rows(read(content)) == {}


@pytest.mark.parametrize("first", ["sep=~", '"sep=~"', "SEP=~~\r", "\ufeffsep=~"])
def test_excels_first_line_states_the_delimiter(read, first):
    table = read(f"{first}\nid~name\n1~Ada, Countess\n")
    assert table.select(["id", "name", LINE]).to_pylist() == [{"id": 1, "name": "Ada, Countess", LINE: 3}]
    assert read(None, header=False, columns=["a", "b"], all_data=True)["a"].to_pylist() == ["id", "1"]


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
