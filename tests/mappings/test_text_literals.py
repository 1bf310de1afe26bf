"""A guessed type never silently changes what an expression makes of a file's text."""

import pytest
from support.nights import night

ROWS = """id,flag,st,ts,day,amount
1,true,1,2024-01-01T10:00:00,2024-01-02,10.50
2,false,2,2024-01-01T08:00:00,2023-12-31,4.00
"""


def keys(condition, more=""):
    return f'mode: replace, columns: {{hit: "case when {condition} then 1 else 0 end"}}{more}'


def hits(bench):
    return [id_ for (id_,) in bench.query("select id from t where hit = 1 order by id")]


@pytest.mark.parametrize(
    "condition",
    [
        "flag = 'true'",
        "'false' != flag",
        "flag not in ('false')",
        "case flag when 'true' then 1 end = 1",
        "coalesce(st, '0') = '1'",
        "nullif(st, '2') is not null",
        "nullif(st, '') = '1'",
        "amount = '10.50'",
        "day >= '2024-01-01'",
        "amount > '5'",
    ],
)
@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_a_text_literal_finds_the_row_that_it_names(on, engine, condition):
    bench = on(engine)
    night(bench, keys(condition), ROWS)
    assert hits(bench) == [1]


def test_later_nights_read_the_literals_alike(warehouse):
    for _ in range(2):
        night(warehouse, keys("flag = 'true' and nullif(st, '') = '1'"), ROWS)
        assert hits(warehouse) == [1]


@pytest.mark.parametrize(
    ("condition", "name"),
    [
        ("ts >= '2024-01-01T09:00:00'", "ts"),
        ("ts like '%T10%'", "ts"),
        ("coalesce(st, '0') = '1' and st + 1 = 2", "st"),
        ("st in ('1', '02')", "st"),
        ("amount <> '4' and id = 1", "amount"),
    ],
)
def test_a_column_that_may_need_its_type_asks_for_it(on, condition, name):
    bench = on("sqlite")
    assert f"types: {{{name}: text}}" in night(bench, keys(condition), ROWS, "error")
    night(bench, keys(condition, f", types: {{{name}: text}}"))
    assert hits(bench) == [1]


def test_a_check_that_is_added_later_asks_for_the_type(on):
    bench = on("sqlite")
    night(bench, "columns: {active: flag}", ROWS)
    more = "columns: {active: flag}, checks: {off: \"active <> 'true'\"}"
    assert "types: {flag: text}" in night(bench, more, status="error")
    assert bench.query("select count(*) from t") == [(2,)]


def test_another_spelling_on_a_later_night_stops(on):
    bench = on("duckdb")
    night(bench, keys("flag = 'true'"), ROWS)
    assert "types: {flag: text}" in night(bench, keys("flag = 'true'"), ROWS.replace("false", "TRUE"), "error")
    assert bench.query("select flag, hit from t order by id") == [(True, 1), (False, 0)]


def test_an_error_about_a_guessed_column_mentions_types(on):
    bench = on("duckdb")
    error = night(bench, "columns: {n: length(reverse(st))}", ROWS, "error")
    assert "st as bigint" in error
    assert "under types" in error
    night(bench, "columns: {n: length(reverse(st))}, types: {st: text}")
    assert bench.query("select n from t") == [(1,), (1,)]


PRICES = "id,price,due,qty,word,other\n1,$9.00,$10.00,2,b,a\n2,$100.00,$20.00,1,a,b\n"


@pytest.mark.parametrize(
    "condition",
    [
        "price * qty > 20",
        "qty + (price) > 20",
        "price >= due",
        "20 < price",
        "price > -1.5",
        "price not between 1 and 20",
        "qty between 1 and price",
        "coalesce(price, 0) * qty > 20",
        "qty * nullif((price), 0) > 20",
        "case when qty > 0 then price else 0 end * qty > 20",
        "price > abs(qty)",
        "round(qty) <= coalesce(price, 0)",
        "round(price) > 20",
        "price in (100, 200)",
        "100 in (price, qty)",
        "case price when 100 then 1 end = 1",
        "price > '0'",
        "(select price * 2) > 20",
    ],
)
@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_guessed_text_that_is_used_as_a_number_asks_for_its_type(on, engine, condition):
    bench = on(engine)
    assert "types: {price: text}" in night(bench, keys(condition), PRICES, "error")
    night(bench, keys(condition, ", types: {price: integer, due: integer}"), "id,price,due,qty\n1,100,20,2\n")
    assert bench.query("select id, hit from t") == [(1, 1)]


@pytest.mark.parametrize(
    ("condition", "more"),
    [
        ("cast(replace(price, '$', '') as decimal) * qty = 18", ""),
        ("length(price) < 6", ""),
        ("price > '$5'", ""),
        ("word > other", ""),
        ("upper(trim(price)) like '$9%'", ""),
        ("coalesce(price, 0 || '') || qty = '$9.002'", ""),
        ("price not in ('$100.00', due) and price is not null", ""),
        ("lower(due) = coalesce(nullif(price, '$9.00'), '$10.00')", ""),
        ("case when id = 1 then price else due end = upper('$9.00')", ""),
        ("cast(substr(price, 2) as real) < 10", ""),
        ("price in (select '$9.00')", ""),
        ("exists (select 1 from (select '$9.00' as p) as s where s.p = price)", ""),
        ("id between 1 and 2 and price = '$9.00'", ""),
        ("id = (select price * 1 from (select 1 as price) as s)", ""),
        ("price > due and id = 1", ", types: {price: text, due: text}"),
    ],
)
@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_text_that_is_used_as_text_loads(on, engine, condition, more):
    bench = on(engine)
    night(bench, keys(condition, more), PRICES)
    assert hits(bench) == [1]


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_a_column_that_is_text_in_the_target_is_ordered_as_text(on, engine):
    bench = on(engine)
    night(bench, keys("id = 2"), PRICES)
    night(bench, keys("price > due and id = 1"), PRICES)
    assert hits(bench) == [1]


@pytest.mark.parametrize("ignored", ["paid, due", ""])
@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_a_check_that_orders_guessed_text_stops_when_digits_come(on, engine, ignored):
    bench = on(engine)
    more = f'ignore: [{ignored}], checks: {{settled: "paid >= due"}}'
    night(bench, more, "id,paid,due\n1,b,a\n")
    assert "types: {paid: text}" in night(bench, more, "id,paid,due\n2,$9.00,$10.00\n", "error")
    assert bench.query("select id from t") == [(1,)]


@pytest.mark.parametrize(
    "more",
    [
        "columns: {total: 'coalesce(price, 0) * qty'}",
        "columns: {total: 'trim([price]) * qty'}",
        "columns: {total: 'max(price, 0) * qty'}",
        "columns: {p: 'coalesce(price, 0)', total: qty * 1.5}, checks: {cheap: p < 5}",
    ],
)
def test_following_the_line_for_guessed_text_gives_the_right_rows(on, more):
    bench = on("sqlite")
    assert "types: {price: 'decimal(18,2)'}" in night(bench, more, 'price,qty\n"1,50",2\n$7,1\n', "error")
    rest = "types: {price: 'decimal(18,2)'}, rejects: {table: r}, from: {file: in.csv, decimal: ','}"
    night(bench, f"{more}, {rest}", status="warning")
    assert bench.column("select total from t") == [3]


def test_sqlite_does_not_compute_with_a_column_that_an_earlier_guess_made_text(on):
    bench = on("sqlite")
    night(bench, "columns: {total: qty}", PRICES)
    assert "types: {price: text}" in night(bench, "columns: {total: price * qty}", status="error")
    assert bench.column("select total from t") == [2, 1]


def test_the_hint_about_a_stored_type_is_a_sentence_of_its_own(on):
    bench, more = on("sqlite"), "columns: {twice: n * 2}, ignore: [n]"
    night(bench, more, "n\n7\n")
    assert "cast the value under columns. The column is read in" in night(bench, more, "n\n007\n", "error")
    assert bench.column("select twice from t") == [14]


def test_a_number_that_only_chooses_a_label_is_read_as_a_number(warehouse):
    warehouse.query("create table t (label varchar(9))")
    more = "columns: {label: \"case code when 1 then 'one' else 'other' end\"}"
    assert "types: {code: text}" in night(warehouse, more, "code\n1.0\nx\n", "error")
    night(warehouse, more, "code\n1.0\n2.5\n")
    assert warehouse.column("select label from t order by 1") == ["one", "other"]


def test_sqlite_reads_a_date_from_text_that_the_target_declares(on):
    bench, more = on("sqlite"), "columns: {year: \"strftime('%Y', day)\"}"
    assert "types: {day: text}" in night(bench, more, "day\n2024-01-31\nsoon\n", "error")
    bench.query("create table t (day text, year text)")
    night(bench, more, "day\n2024-01-31\n")
    assert bench.column("select year from t") == ["2024"]


@pytest.mark.parametrize(
    ("type_", "value", "condition", "typed"),
    [
        ("boolean", "Y", "v = 'Y'", "v = true"),
        ("boolean", "yes", "v in ('yes', 'ja')", "v = true"),
        ("decimal(9,2)", "12.50", "replace(v, '.', '') = '1250'", "v = 12.5"),
        ("decimal(9,2)", "12.50", "length(v) = 5", "v = 12.5"),
        ("decimal(9,2)", "12.50", "v like '%50'", "v = 12.5"),
        ("timestamp", "2024-01-01T10:00:00", "length(substr(v, 11, 1) || v) = 20", "v > '2024-01-01'"),
    ],
)
def test_a_type_from_the_target_does_not_respell_text(on, type_, value, condition, typed):
    bench, rows = on("sqlite"), f"id,v\n1,{value}\n"
    bench.query(f"create table t (id int, v {type_}, hit int)")
    assert "types: {v: text}" in night(bench, keys(condition), rows, "error")
    assert hits(bench) == []
    night(bench, keys(typed))
    assert hits(bench) == [1]


@pytest.mark.parametrize(
    ("engine", "condition"),
    [("sqlite", "replace(v, '.', '') = '325' and v = '3.250' and f = '1'"), ("duckdb", "f = 'Y' and v = '3.250'")],
)
def test_a_type_from_the_target_that_changes_no_result_loads(on, engine, condition):
    bench = on(engine)
    bench.query("create table t (id int, v decimal(9,2), f boolean, hit int)")
    night(bench, keys(condition, ", rejects: {table: r}"), "id,v,f\n1,3.25,Y\n2,4,N\n3,x,N\n", "warning")
    assert hits(bench) == [1]
