"""Totals, notes and other rows of a file that are not data."""

import random
import re

import pyarrow as pa
import pytest
from openpyxl import Workbook
from support.data_files import read_files

from loadplan.model.files import FileOptions
from loadplan.scenarios.files import LINE, PROBLEM, FileError, text

# Rows are separated by " / ". Those that start with "!" are bad, and those with "?" are doubted.
SALES = "region,item,amount / N,a,1 / N,b,2 / S,c,4"
SHOPS = "shop;n;amount / a;1;1,50 / b;2;1.000,25 / c;4;3,00"
ORDERS = "1,Ada,2.50 / 2,Kurt,31.17 / 3,Emmy,8.04"
STAFF = "name,dept,hired,pay / " + " / ".join(f"Ann L{'e' * n},IT,2020-01-{10 + n},{3001 + n * n}" for n in range(12))
HOMES = "name,house,zip,city / " + " / ".join(f"Ann L{'e' * n},{n * 7 % 11 + 1},{53111 + n},Bonn" for n in range(12))
INVOICES = "day,invoice,customer,net,gross"
BANK = "2024-01-02,Rent,-450.00,550.00 / 2024-01-03,Salary,2350.75,2900.75 / 2024-01-04,Shop,-35.20,2865.55"
PAY = "name,dept,pay / " + " / ".join(f"Ann L{'e' * n},IT,{3001 + n * n}" for n in range(12))
BILL = "item,amount / Desk,860.87 / Lamp,53.57 / Chair,160.33"
HOURS = "who,project,hours / Al,Apollo,7:30 / Bo,Gemini,7:30 / Cy,Apollo,6:15 / Di,Mercury,8:00"
INCOME = (
    "account,amount / Sales,1200.50 / Services,830.25 / !Total Income,2030.75"
    " / Rent,400.00 / Wages,910.10 / Power,77.30 / !Total Expenses,1387.40"
)
MOVES = "2024-01-02,Rent,-450.00 / 2024-01-03,Salary,2350.75 / 2024-01-04,Shop,-35.20"
SIDES = "2024-01-02,Rent,450.00,,550.00 / 2024-01-03,Salary,,2350.75,2900.75 / 2024-01-04,Shop,35.20,,2865.55"
CASH = "name,cur,amt / Di,EUR,120.50 / Ed,USD,33.10 / Flo,EUR,870.25 / Gus,USD,45.00"
ADS = "campaign,status,clicks,cost / Brand,On,120,310.55 / Shoes,Off,45,99.10 / Hats,On,77,150.25"
FORM = "name,qty,total / Ann,2,120.5 / Bob,1,33.1 / Cy,4,870.25"
BALANCES = [
    f"day,text,amount,balance / ?2024-01-01,Opening balance,,1000.00 / {BANK} / ?2024-01-31,Closing balance,,2865.55",
    f"day,text,amount,balance / ?2024-01-01,Alkusaldo,0.00,1000.00 / {BANK}",
    f"day,text,amount,balance / {BANK} / ?2024-01-31,Loppusaldo,,2865.55",
    "day,text,amount,balance / ?2024-01-31,Endsaldo,,2865.55 / " + " / ".join(reversed(BANK.split(" / "))),
    f"day,text,out,in,balance / ?2024-01-01,Brought forward,,,1000.00 / {SIDES} / ?2024-01-31,Carried,,,2865.55",
    f"day,text,amount / ?2024-01-01,Opening balance,1000.00 / {MOVES} / ?2024-01-31,Closing balance,2865.55",
    f"day,text,amount / {MOVES} / ?2024-01-31,Saldo,1865.55",
    f"day,text,amount / ?2024-01-01,Opening balance,1000.00 / {MOVES}",
    f"day,text,amount / {MOVES} / ?2024-01-31,Closing balance,2600.00",
    "day,text,out,in / ?2024-01-01,Old balance,,1000.00 / 2024-01-02,Rent,450.00, / 2024-01-03,Pay,,2350.75"
    " / ?2024-01-31,New balance,,2900.75",
]
REPORTS = [
    *BALANCES,
    "id,name / ?No records found,",
    "id,name,amt / ?No data,No data,",
    "id,name / ?No data,No data",
    "id,name,amt / ?No data,-,N/A",
    "id,name,amt / ?N/A,N/A,N/A",
    f"{CASH} / ?Total EUR,EUR,990.75 / ?Total USD,USD,78.10",
    f"{CASH} / ?Total (EUR),EUR,990.75",
    CASH + "".join(f" / ?Total C{letter},C{letter},5.10" for letter in "ABCDEFGHIJKL"),
    f"{ADS} / ?Total: Account, --,900,2559.90 / ?Total: Search, --,800,2100.40",
    CASH.replace(" / ", " / ?All,All,1068.85 / ", 1),
    f"{CASH} / ?All names,All currencies,1068.85",
    f"{FORM} / ?,,0",
    FORM + " / ?,,0" * 20,
    FORM + " / ?,,EUR" * 2,
    f"{FORM} / ?,,0 / ?,,0 / !Total,7,1023.85",
    f"id,name,amount / {ORDERS} / ?999999,TRAILER,3",
    f"id,name,amount / {ORDERS} / ?4,Record count,3",
    "id,name,city / ?Keine Daten,, / ?Stand: 31. Januar,,",
    "id,name,city / ?,NO_DATA,",
    "year,item,n / 2022,a,15 / 2022,b,6 / 2023,a,13 / 2023,b,4 / ?2022,,21 / ?2023,,17 / ?,,38",
    "r,item,n / N,b,6 / ?S,,17 / S,a,13 / ?N,,21 / N,a,15 / S,b,4",
    "r,item,n / N,a,15 / N,b,6 / ?N,NULL,21 / S,a,13 / S,b,4 / ?S,NULL,17 / ?NULL,NULL,38",
    "r,c,item,n / N,x,a,1 / N,x,b,2 / ?N,x,,3 / N,y,a,4 / ?N,y,,4 / ?N,,,7 / S,z,a,5 / ?S,z,,5 / ?S,,,5 / ?,,,12",
    "r,item,n / N,a,15 / N,b,6 / S,a,13 / S,b,4 / ?,a,28 / ?,b,10",
    "Open balances,January / ?Customer,Balance / Acme,120.50 / Bolt,33.20 / Crane,870.00",
    f"{HOURS} / ?Total,All,29:15",
    f"{HOURS} / ?All,GRAND TOTAL:,29:15",
    f"{HOURS} / ?Subtotal,All,29:15 / ?Total,All,29:15",
    HOURS.replace(" / ", " / ?Total,All,29:15 / ", 1),
    "day,payee,amount / 2024-01-10,Al,10.50 CR / 2024-01-11,Bo,11.50 CR / ?Total,2 items,22.00 CR",
    f"{INCOME} / ?Net Income,643.35",
    f"{INCOME} / ?Net Income,643.35 / !-----,-----",
    f"{PAY} / ?Average,,3043.17",
    f"{PAY} / ?Mediana,,3031 / ?Maksimum,,3122",
    PAY.replace(" / ", " / ?Target,,3000 / ", 1),
    f"{BILL} / !Subtotal,1074.77 / ?VAT 20%,214.95 / !Total,1289.72",
    f"{BILL} / !Subtotal,1074.77 / Pen,2.15 / !Subtotal,2.15 / !Total,1076.92",
    "item,qty,amount / ?Fruit,, / Apple,2,3.10 / Pear,4,5.25 / ?Herbs,, / Dill,7,1.20",
    "item,qty,amount / Apple,2,3.10 / Pear,4,5.25 / ?Herbs,, / Dill,7,1.20",
    "day,ref,amount / 2024-01-02,I1,1250.40 / 2024-01-02,I2,611.13 / ?2024-01-02,,1861.53",
    "day,ref,amount / 2024-01-02,I1,1250.40 / 2024-01-03,I2,611.13 / ?2024-01,,1861.53",
    "day,text,amount / 2024-01-02,a,1250.40 / 2024-01-03,b,611.13 / ?2024-01-09,Total Oil,1861.53",
    "type,ref,amount / invoice,I1,1250.40 / invoice,I2,611.13 / ?payment,,1861.53",
    f"day,text,amount,balance / {BANK} / ?,Total credits,2350.75, / ?,Total debits,-485.20,",
    f"day,text,amount,balance / ?,Opening balance,,1000.00 / {BANK} / ?,Closing balance,,2865.55",
    "ccy,ref,n / EUR,A1,120.50 / USD,A2,77.25 / EUR,A3,310.10 / ?Total EUR,,430.60 / ?Total USD,,77.25",
    f"{INVOICES} / 2024-01-15,INV-1,Acme,1250.40,1487.98 / ?,,Total,1250.40,1487.98",
    f"{INVOICES} / ?,,Total,0.00,0.00",
    f"{STAFF} / ?Prepared by:,J. Smith,, / ?Approved by:,K. Jones,,",
    f"{STAFF} / ?Generated on 2024-01-31 10:22,Page 1 of 1,,",
    f"{STAFF} / ?Total records:,12,,",
    "name,city,land / Ada Lovelace,London,uk / Kurt Gödel,Brno,cz / ?End of report,,",
    "name,day,hours / Ann,2024-01-15,7:30 / Bob,2024-01-15,8:15 / ?Total,,15:45",
    "region,share / North,45% / South,30% / East,25% / ?Total,100%",
    "status,average / Open,4.5 / Closed,7.5 / New,3.25 / ?Grand Total,5.125",
    f"{SALES} / !Total,,7",
    f"{SALES} / ?Razem,,7 / ?Printed on 31 Jan,,",
    f"{SALES} / ?Yhteensä,,7 / ?Keskiarvo,,2",
    f"{SALES} / ?小计,,7 / W,d,0",
    f"{SALES} / ?,,7",
    f"{SALES} / ?Total,,9",
    f"{SALES} / !(3 rows),,",
    f"{SHOPS} / ?Razem;7;1.004,75",
    f"{SHOPS} / ?;;1.004,75",
    "shop,n / a,1 / b,2 / !Total,3",
    "shop,n / a,$12.37 / b,$45.11 / ?Итого,$57.48",
    "shop,n / a,10.33 / b,20.33 / c,40.33 / ?Итого,70.99 / ?Среднее,23.66",
    "shop,x,n / a,x,10.33 / b,y,20.33 / c,z,41.35 / ?Итого,,72.02",
    "shop,n / ?Alle,116.59 / a,12.37 / b,45.11 / c,59.11",
    "shop,n / a,12 / b,45 / ?Nord,57 / c,31 / d,8 / ?Süd,39",
    "shop,n / a,12 / b,45 / ?Nord,57 / c,31 / d,8 / ?Süd,39 / ?Alle,96",
    "r,item,n / N,a,5 / N,b,5 / N,c,10 / ?N,,20 / S,d,13 / ?S,,13 / ?,,33",
    "r,item,n / ?North,, / N,a,15 / N,b,6 / ?N,,21 / ?South,, / S,d,13 / S,e,4 / ?S,,17",
    "r,item,n / ?N,,21 / ,a,15 / ,b,6 / ?S,,17 / ,d,13 / ,e,4",
    f"id,name,amount / !--,----,------ / {ORDERS}",
    f"id,name,amount / ?,,EUR / {ORDERS} / !==,==,==",
    f"id,name,amount / ?Nr,Name,Betrag in EUR / {ORDERS}",
    f"id,name,amount / {ORDERS} / ?Mean,,13.90",
    f"id,name,amount / {ORDERS} / ?Confidential,, / 4,Alan,1.00",
    "name,weight / ?,kg / Ada,61 / Kurt,70",
    "name,weight / ?text,[kg] / Ada,61 / Kurt,70",
    "name,city / !----,---- / Ada,London / Kurt,Brno / !(2 rows),",
    "name,city,land / Ada,London,uk / ?All figures are provisional,, / Kurt,Brno,cz",
    "name / Ada Lovelace / Kurt / !(2 rows)",
]
DATA = [
    f"{CASH} / Total Wine,USD,12.10",
    f"{CASH} / Total Care,EUR,7.10 / Total Wine,USD,12.10",
    f"{CASH} / All,All,12.10",
    f"{CASH} / ,EUR,3.00 / ,EUR,3.00",
    f"{FORM} / ,,5 / Di,1,2",
    f"{FORM} / ,,0 / ,,0 / ,2,7.5 / Di,1,2",
    f"{FORM} / Di,0,0 / Ed,,0",
    "flag,note,by / yes,late,Ann / no,, / no,, / no,, / yes,lost,Bob",
    "a,b,c / yes,yes,yes",
    "id,name,amt / A1,N/A,N/A",
    "land / NA",
    "x,y,z / 4,1,7 / ,0,0 / 9,3,1",
    "id,event,n / 1,start,7 / 2,end,1 / 3,start,9 / 4,end,3",
    "id,event,n / 1,start,7 / 2,run,1 / 3,end,9",
    f"day,text,amount,balance / {BANK} / 2024-01-05,Card check,0.00,2865.55 / 2024-01-06,Shop,-5.00,2860.55",
    f"day,text,amount / {MOVES} / 2024-01-31,Transfer,-1865.55",
    "day,in,stock / 2024-01-01,0,10 / 2024-01-02,5,15 / 2024-01-03,7,22 / 2024-01-04,,22",
    "r,item,n / N,a,15 / N,,6 / S,a,13 / S,,13 / S,b,4",
    "id,apple,pear / 1,apple,pear / 2,,pear / 3,apple,",
    "First name,Last name / Ada,Lovelace / Kurt,Gödel / Emmy,Noether",
    "Last,City,Product / Smith,Paris,Lamp / Jones,San Jose,iPhone 12 / Khan,Paris,A4 paper",
    "day,text,amount / 2024-01-01,Opening balance,5 / 2024-01-02,Fee,7 / 2024-02-01,Opening balance,9"
    " / 2024-02-02,Fee,3 / 2024-02-03,Fee,4",
    "name,city / Cher,Rome / Ann Lee,New York / Bob Ray,San Jose",
    f"{HOURS} / Total Oil,Apollo,2:00",
    "land,sex,age / uk,Male,old / uk,Total,old / cz,Male,young / cz,Female,young / cz,Total,young",
    "land,sex,age / uk,Total,old / cz,Total,young",
    "day,ref,type,amount / 2024-01-02,I1,invoice,1250.40 / 2024-01-03,I2,invoice,611.13 / 2024-01-09,,payment,1861.53"
    " / 2024-01-12,I3,invoice,323.99 / 2024-01-13,I4,invoice,87.15 / 2024-01-20,,payment,411.14",
    "ref,item,amount / INV-1,a,1250.40 / INV-2,b,611.13 / PAY-1,,1861.53",
    "id,item,amount / 7,a,1250.40 / 8,b,611.13 / 9,,1861.53",
    f"{PAY} / Ann Lee,,3000",
    f"{STAFF} / Bob Ray,,2020-02-01,3000",
    "sku,qty,amount / ART-1,2,3.10 / ART-2,, / ART-3,4,5.25 / ART-4,7,1.20",
    f"{SHOPS} / Total;3;1,00 / d;1;1,00",
    f"{STAFF} / Total Oil,IT,2020-02-01,9000",
    f"{STAFF} / Bob Ray,IT,2020-02-01,",
    f"{HOMES} / Zoe Adams,12a,,Bonn",
    f"{HOMES} / Zoe Adams,221B,NW1 6XE,London",
    f"{HOMES} / Zoe Adams,Rose Cottage,,Bonn / Al Bo,1,53111,Bonn",
    "name,mail,phone,city / Ann Lee,a@x,555-1234,Rome / Bob Ray,b@x,,Oslo / Cy Young,c@x,555-9876,Bern / Dee Dee,,,",
    "tag,parent / Hardware, / Laptops,Hardware / Mice,Hardware / Software and services,",
    "region,2022,2023,2024 / N,10,14,19 / S,7,3,22",
    "name,n / a,1073741824 / b,0.1 / c,0.1 / d,1073741824",
    "season,n / Spring,5 / Summer,9",
    "x,y / 12.37,1 / 45.11,5 / 57.48,2",
    "name,city,n / a,x,12.37 / b,y,45.11 / c,z,57.48",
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
    "sku,name,city / ART-1,,",
    "name,city / Ada,",
    "code,name / US,United States / NA,Namibia / 419,Latin America / 150,Europe",
    f"day,text,out,in,balance / {SIDES} / 2024-01-05,Gas,40.00,,2825.55",
    "day,text,out,in,balance / 2024-01-02,Pay,,2000.00,2500.00 / 2024-01-03,Rent,800.00,,1700.00"
    " / 2024-01-04,Food,50.25,,1649.75 / 2024-01-05,Gas,40.00,,1609.75",
    "item,2024-01-01,2024-02-01 / a,1,7 / b,5,9",
]


@pytest.fixture(params=["csv", "xlsx"])
def problems(request, read, tmp_path):
    """Saves the rows in each format, and gives the problem of each bad line."""

    def problems(rows, types={}, **options):  # noqa: B006
        lines, name = [row.lstrip("!?") for row in rows.split(" / ")], f"in.{request.param}"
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


def marked(rows, mark):
    return [line for line, row in enumerate(rows.split(" / "), 1) if row.startswith(mark)]


@pytest.mark.parametrize("rows", REPORTS + DATA)
def test_just_the_rows_that_are_not_data_are_bad_or_doubted(problems, rows):
    if doubted := marked(rows, "?"):
        with pytest.raises(FileError, match=rf":{doubted[0]}: this row .*\(if it is data, set all_data: true; if not"):
            problems(rows)
    else:
        found = problems(rows)
        assert list(found) == marked(rows, "!")
        assert all("all_data: always" in reason for reason in found.values())
    assert list(problems(rows, all_data=True)) == marked(rows, "!")
    assert problems(rows, all_data="always") == {}


@pytest.mark.parametrize("size", [199, 200, 201, 1801, 2500])
def test_a_subtotal_is_found_however_long_its_group_is(problems, size):
    second = [7 + at % 13 for at in range(size)]
    rows = ["shop,n", "a,12", "b,45", "Nord,57", *(f"c,{each}" for each in second), f"Süd,{sum(second)}"]
    with pytest.raises(FileError, match=":4: this row "):
        problems(" / ".join(rows))


def test_the_reason_gives_the_option_that_drops_the_row(problems):
    rows = "r,item,n / ,,EUR / N,a,15 / N,b,6 / Total N,,21 / S,d,13 / S,e,4 / Total S,,17 / -----,,"
    found = problems(rows, {"n": pa.int32()})
    assert "subheader: 1" in found[2]
    assert found[5] == "this row seems to hold totals (if it is data, set all_data: always)"
    assert "footer: 2" in found[8]
    assert "footer: 2" in found[9]
    assert list(problems(rows, subheader=1, footer=2)) == [5]
    assert problems(f"{SALES} / Total,,7", footer=0) == {}
    with pytest.raises(FileError, match=r":14: .*footer: 2"):
        problems(f"{STAFF} / Prepared by:,J. Smith,, / Approved by:,K. Jones,,")


def test_a_label_at_the_end_of_a_long_file_is_compared_with_its_whole_column(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 20_000)
    lines = ["who,project,hours", *["Al,Apollo,7:30"] * 9000, "Total,All,90:00"]
    with pytest.raises(FileError, match=r":9002: .*footer: 1"):
        read("\n".join(lines))
    lines[4000] = "Total,Apollo,7:30"
    assert len(read("\n".join(lines))) == 9001


def test_rows_below_the_last_total_go_with_it(problems):
    rows = f"{INCOME} / Net Income,643.35"
    with pytest.raises(FileError, match=r":9: this row stands below the last total .*footer: 2"):
        problems(rows)
    assert list(problems(rows, footer=2)) == [4]
    with pytest.raises(FileError, match=r":9: this row stands below the last total .*footer: 3"):
        problems(f"{rows} / Printed today,", footer=1)
    with pytest.raises(FileError, match=":5: 'footer: 1' would drop this row"):
        problems(INCOME.partition(" / Wages")[0], footer=1)


def test_rows_below_a_total_at_the_top_are_data(problems):
    assert list(problems("shop,n / Total,116.59 / a,12.37 / b,45.11 / c,59.11")) == [2]


@pytest.mark.parametrize("end", ["\r\n\x1a", "\x1a", "\n\x1a\x1a"])
def test_ctrl_z_at_the_end_is_no_row(read, end):
    assert read(f"name\nA\x1a\nBob{end}")["name"].to_pylist() == ["A\x1a", "Bob"]


def test_a_row_of_names_under_the_header_gets_both_readings(read):
    rows = "".join(f"Shop {'x' * n},{n * 7 % 11}.50\n" for n in range(12))
    both = "skip: 1 gives the columns 'customer, balance', or subheader: 1 keeps 'open_balances, january_2024'"
    with pytest.raises(FileError, match=f":2: .*{both}"):
        read(f"Open balances,January 2024\nCustomer,Balance\n{rows}")
    assert read(None, skip=1).column_names[:2] == ["customer", "balance"]
    assert read(None, subheader=1).column_names[:2] == ["open_balances", "january_2024"]
    both = "skip: 1 instead of subheader gives the columns 'name, city', or always_drop: true keeps 'staff, may'"
    with pytest.raises(FileError, match=f":2: .*{both}"):
        read("Staff,May\nName,City\nAda,London\nKurt,Brno\n", subheader=1)


def test_a_doubted_row_that_does_not_fit_its_types_is_only_bad(problems):
    found = problems(f"id,name,amount / {ORDERS} / Mean,,13.90", {"id": pa.int32()})
    assert list(found) == [5]
    assert found[5].startswith("id: 'Mean'")
    assert "footer: 1" in found[5]


def test_an_empty_row_sets_a_row_apart(problems, read):
    with pytest.raises(FileError, match=":6: this row is unlike"):
        problems(f"{SALES} / ,, / Checked,Ann, / W,d,9")
    assert problems(f"{SALES} / ,, / W,d,9") == {}
    assert problems("a,b,c,n / N,a,x,1 / N,b,y,5 / ,,, / S,c,,4 / S,d,z,9") == {}
    assert bad_rows(read(SALES.replace(" / ", "\n") + '\nW,"two\nlines",9\nW,e,\nW,f,3\n')) == {}


def test_a_long_file_shows_which_gaps_are_usual(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 20_000)
    lines = ["shop,item,note,amount", *(f"s,i{n},x,{n % 7}" for n in range(9000))]
    lines[7000] = "Total Oil,i,,3"
    with pytest.raises(FileError, match=":7001: this row is unlike"):
        read("\n".join(lines))
    lines[3000] = "s,i,,3"
    assert bad_rows(read("\n".join(lines))) == {}


def test_padded_titles_get_the_number_to_skip(read):
    with pytest.raises(FileError, match=r":1: .*set skip: 3"):
        read("Report:,Customers,\nRun by:,jsmith,\n,,\nname,mail,city\nAnn,a@x,Rome\nBob,b@x,Oslo\n")
    assert read(None, skip=3)["name"].to_pylist() == ["Ann", "Bob"]


@pytest.mark.parametrize(
    "preamble",
    ["Account,DE12345 / Currency,EUR", "Report,Stock", "Day,2024-01-31 / Shop,Leeds", "A,b / , / Currency,EUR / N,5"],
)
def test_a_preamble_gets_the_number_to_skip(problems, preamble):
    rows, skip = f"{preamble} / , / {BILL}", preamble.count(" / ") + 2
    with pytest.raises(FileError, match=rf":1: the header seems to be line {skip + 1}.*set skip: {skip}\."):
        problems(rows)
    assert problems(rows, skip=skip) == {}


@pytest.mark.parametrize("titles", ["Report:,Contacts", "Report:,Contacts / By: ,Ann"])
def test_a_row_that_starts_with_a_label_may_be_a_title(problems, titles):
    rows, skip = f"{titles} / Name,Email / Ann,a@x / Bob,b@x", titles.count(":")
    both = f"skip: {skip} gives the columns 'name, email'.*skip: 0 keeps 'report:, contacts'"
    with pytest.raises(FileError, match=f":1: .*{both}"):
        problems(rows)
    assert problems(rows, skip=skip) == problems(rows, skip=0) == {}


def test_labels_show_a_preamble_above_text(problems):
    with pytest.raises(FileError, match=r"set skip: 3\."):
        problems("Shop:,Leeds / By:,Ann / , / name,city / Ada,London")
    assert problems("name,city / Ada,London / , / Kurt,Brno / Al,Ulm") == {}


@pytest.mark.parametrize("types", [{}, {"amount": pa.float64()}])
@pytest.mark.parametrize(("title", "line"), [("", 6), ("Regions, / ", 7)])
def test_a_second_table_fails_the_step(problems, types, title, line):
    rows = f"{BILL} / , / {title}region,count / North,5 / South,9"
    with pytest.raises(FileError, match=rf":{line}: .*another table.*footer: {line - 3} and always_drop"):
        problems(rows, types)
    assert problems(rows, types, footer=line - 3, always_drop=True) == {}


def test_a_second_table_far_down_fails_the_step(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 20_000)
    rows = "".join(f"shop {n},{n % 7}\n" for n in range(6000))
    with pytest.raises(FileError, match=r":6003: .*another table"):
        read(f"shop,n\n{rows}\nregion,count\n{rows}")


def test_years_among_years_are_no_header(problems):
    with pytest.raises(FileError, match="the header seems to be missing"):
        problems("Ann,2019,2020 / Bob,2020,2023 / Cy,2018,2019")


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
        ("id,n,a,b,c / 3,x,1,2,3 / 4,y,4,5,6 / 5,z,,,", {"footer": 1}, 4),
        ("id,n,a,b,c / 3,x,1,2,3 / 4,y,4,5,6 / 5,Total Wine,,,", {"footer": 1}, 4),
        ("id,n,a,b,c / 5,z,,, / 3,x,1,2,3 / 4,y,4,5,6", {"subheader": 1}, 2),
        ("n,id,a,b,c / x,3,1,2,3 / y,4,4,5,6 / z,5,,,", {"footer": 1}, 4),
        (f"id,name,amount / {ORDERS} / 4,Alan,pending", {"footer": 1}, 5),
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
    marks = "".join("!" if row.startswith(("!", "?")) else " " for row in rows.split(" / ")[1:])
    footer = len(marks) - len(marks.rstrip("!"))
    subheader = len(marks.rstrip("!")) - len(marks.strip("!"))
    assert problems(rows, subheader=subheader, footer=footer, all_data="always") == {}


@pytest.mark.parametrize("group", [7, 2500, 9000])
def test_totals_and_notes_anywhere_in_a_long_file(read, monkeypatch, group):
    monkeypatch.setattr(text, "BLOCK", 20_000)
    pick, lines, expected = random.Random(group), ["shop,item,amount"], []
    for _ in range(9000 // group):
        cents = [pick.randrange(1, 10_000) for _ in range(group)]
        lines += [f"s,i{each},{each / 100:.2f}" for each in cents] + [f"Total,,{sum(cents) / 100:.2f}"]
        expected.append(len(lines))
    lines.insert(5000, "Continued on the next page,,")
    expected = sorted([5001, *(line + (line > 5000) for line in expected)])
    with pytest.raises(FileError, match=":5001: this row is unlike"):
        read("\n".join(lines))
    lines[5000] = "-----,,"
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


@pytest.mark.parametrize("rows", BALANCES)
def test_the_advice_for_a_balance_leaves_just_the_movements(read, rows):
    lines = rows.split(" / ")
    with pytest.raises(FileError) as error:
        read("\n".join(line.lstrip("?") for line in lines))
    options = {key: int(count) for key, count in re.findall(r"(subheader|footer): (\d)", str(error.value))}
    assert read(None, **options)["text"].to_pylist() == [line.split(",")[1] for line in lines[1:] if line[0] != "?"]


@pytest.mark.parametrize("options", [{}, {"columns": ["a", "b", "c"]}])
@pytest.mark.parametrize("second", ["city,name,land", "LAND, Name ,City", "city,name,country"])
def test_a_header_in_another_order_fails_the_step(problems, second, options):
    rows = "name,city,land / Ada,London,uk / {} / Brno,Kurt,cz"
    with pytest.raises(FileError, match=":3: this row repeats the header in another order"):
        problems(rows.format(second), **options)
    assert problems(rows.format("Name,City,Land"), **options) == {3: "the row repeats the header"}


@pytest.mark.parametrize(
    ("rows", "types"),
    [
        ("Staff list,May 2024 / Name,City / Ada,London / Kurt,Brno", {}),
        ("Staff,Leeds / name,city / Ada,London / Kurt,Brno", {}),
        ("Staff,Leeds / Name,Mail / Ada,a@x / Kurt,k@x", {}),
        ("Staff,Leeds / Name,Pay / Ada,120 / Kurt,95", {}),
        ("Staff,Leeds / Name,City / Ada,London / Kurt,Brno", {"name": pa.string(), "city": pa.string()}),
    ],
)
def test_a_title_as_wide_as_the_table_gets_the_number_to_skip(read, rows, types):
    with pytest.raises(FileError, match=r":1: this row may be a title.*skip: 1 gives the columns 'name, "):
        read(rows.replace(" / ", "\n"), types)
    assert read(None, types, skip=1)["name"].to_pylist() == ["Ada", "Kurt"]


@pytest.mark.parametrize("end", ["4", "4,Al", "4,Al\r\n"])
def test_a_file_that_is_cut_short_is_not_mended_by_a_footer(read, end):
    whole = f"id,name,amount / {ORDERS} / ".replace(" / ", "\n")
    assert re.search("cut short.*footer: 1", bad_rows(read(whole + end))[5])
    with pytest.raises(FileError, match=r":5: .*cut short"):
        read(None, footer=1)
    with pytest.raises(FileError, match=r":5: .*cut short"):
        read(f'{whole}4,"Al')
    assert read(f"{whole}End of file", footer=1)["id"].to_pylist() == [1, 2, 3]


def test_a_footer_drops_a_trailer_but_not_the_start_of_a_name(read):
    whole = "name,city,amount\nAda,Rome,2.5\nBo,Oslo,3.5\n"
    for trailer in ("EOF", "T,2", "Generated by X, page 1"):
        assert read(whole + trailer, footer=1)["name"].to_pylist() == ["Ada", "Bo"]
    for start in ("C", "Cy", "Cy,Bo"):
        with pytest.raises(FileError, match=r":4: .*cut short"):
            read(whole + start, footer=1)
    assert "cut short" not in bad_rows(read(f"{whole}Cy,Bonn,4.5,x"))[4]


@pytest.mark.parametrize("rows", ['"","",""\n', ",,\n", ",,\n" * 300])
def test_a_file_of_only_blank_rows_is_doubted(read, rows):
    with pytest.raises(FileError, match=":2: this row is blank"):
        read(f'"id","name","amt"\n{rows}')
    assert len(read(None, all_data=True)) == rows.count("\n")


def test_a_long_file_may_be_blank_at_both_edges(read):
    assert len(read('"a","b"\n' + ",\n" * 200 + "x,y\n" * 200 + ",\n" * 200)) == 600


def test_unused_rows_may_outnumber_the_sample(read):
    with pytest.raises(FileError, match=r":5: .*unused row.*reject the row with a check"):
        read((FORM + " / ,,0" * 5000).replace(" / ", "\n"))


def test_a_footer_that_is_too_short_leaves_no_total(problems):
    with pytest.raises(FileError, match=r":6: .*footer: 2"):
        problems(f"{CASH} / Total EUR,EUR,990.75 / Total USD,USD,78.10", footer=1, always_drop=True)


@pytest.mark.parametrize(
    ("rows", "types", "line"),
    [
        ('{"id":1,"v":5} {"id":2} {"error":"limit"}', {}, 3),
        ('{"error":"limit","code":429,"wait":5} {"id":1,"v":5}', {"id": pa.int64()}, 1),
        ('{"id":1} {"error":"limit"} {"id":2}', {"id": pa.int64()}, 2),
    ],
)
def test_a_json_record_that_shares_no_key_is_doubted(read, rows, types, line):
    with pytest.raises(FileError, match=f":{line}: this record shares no key"):
        read(rows.replace(" ", "\n"), types, "in.jsonl")
    assert len(read(None, types, "in.jsonl", all_data=True)) == len(rows.split())


@pytest.mark.parametrize(
    "rows",
    [
        '{"id":1,"v":5} {"id":2} {"id":3,"w":1} {"v":7}',
        '{"a":1,"b":2} {"c":3} {"b":4,"c":5}',
        '{"a":1,"b":2} {"a":3} {"b":4} {"c":5} {}',
        '{"id":1,"v":5} {}',
        '{"click":1} {"view":2} {"click":3}',
    ],
)
def test_sparse_json_records_are_data(read, rows):
    assert read(rows.replace(" ", "\n"), {}, "in.jsonl")[PROBLEM].null_count == len(rows.split())


@pytest.mark.parametrize("blank", ['"",""', ",", '"",'])
def test_an_empty_row_is_dropped_where_values_are_quoted(read, blank):
    assert read(f'"id","name"\n"A1","Ann"\n"A2",""\n{blank}\n')["id"].to_pylist() == ["A1", "A2"]


def test_a_number_next_to_zero_is_no_closing_balance(read):
    table = read("x,y\n1.5,3\n-2.25,8\n0.75,4\n-1.46957615898e-15,6\n")
    assert (table["y"].to_pylist(), table[PROBLEM].null_count) == ([3, 8, 4, 6], 4)


def test_quoted_gaps_count_like_others(read):
    def content(filled):
        rows = ([n % 7, n % 5] if n < filled else ["", ""] for n in range(400))
        return "x,y,colour,i\n" + "".join(f'"{x}","{y}","red","{n % 9}"\n' for n, (x, y) in enumerate(rows))

    assert read(content(250))[PROBLEM].null_count == 400
    with pytest.raises(FileError, match=":401: this row is unlike the other rows"):
        read(content(399))
