"""A lookup finds the row that the file names, whatever else the file holds."""

import pytest
from support.nights import night

CODES = "id,code\n1,1234\n2,10115\n"


@pytest.fixture
def bench_with_codes(warehouse):
    warehouse.query(
        "create table c (cc varchar(20), sk int)",
        "insert into c values ('01234', 1), ('10115', 2), ('250.1', 3), ('1.10', 4), ('1.1', 5), ('A1', 6)",
        "create view v as select cc as code, sk from c",
    )
    return warehouse


def lookup(sql, more=""):
    return f'mode: replace, columns: {{found: "{sql}"}}{more}'


def found(bench):
    return bench.column("select found from t order by id")


def test_a_name_of_both_the_source_and_the_table_needs_an_alias(bench_with_codes):
    bench = bench_with_codes
    bench.query("create table t (id int, code varchar(20), found int)")
    for sql in (
        "(select max(d.sk) from v d where d.code = code)",
        "(select max(sk) from v as d where code = trim(code))",
        "(select max(d.sk) from (select cc as code, sk from c) d where d.code = code)",
        "(select max(c.sk) from c join v d on d.sk = c.sk where cc = code)",
    ):
        assert "Write _source.code for the source's, and d.code for" in night(bench, lookup(sql), CODES, "error")
    check = "checks: {known: 'exists (select 1 from v where v.code = code)'}"
    assert "_source.code" in night(bench, check, status="error")
    assert "in.csv:2" in night(bench, check.replace("= code", "= _source.code"), status="error")
    night(bench, lookup("(select d.sk + _source.id from v d where d.code = _source.code) + _source.id"))
    assert found(bench) == [None, 6]


def test_an_export_has_the_alias_too(bench_with_codes):
    bench = bench_with_codes
    keys = "from: {sql: select cc as code from c where sk = 2}, into: {file: o.csv}, columns: {n: 'SQL'}"
    for name, status in (("code", "error"), ("_source.code", "done")):
        sql = f"(select max(sk) from v where v.code = {name})"
        bench.write("scenarios/m.yaml", f"mapping: {{{keys.replace('SQL', sql)}}}")
        assert bench.project.run("m", fresh=True).step("m").status == status
    assert (bench.folder / "o.csv").read_text().split() == ["code,n", "10115,2"]


@pytest.mark.parametrize(
    "sql",
    [
        "(select sk from c where cc = code)",
        "(select d.sk from c d where code = d.cc and d.sk between 1 and 9)",
        "(select sk from c where upper(trim(cc)) = upper(code))",
        "(with w as (select * from c) select w.sk from w where w.cc = code)",
        "(select sk from c where cc = code and exists (select 1 from v where v.code = cc))",
        "case when code in (select code from v) then 2 end",
        "case when (id, code) in (select sk, cc from c) then 2 end",
    ],
)
def test_digits_are_looked_up_in_a_text_column_as_text(bench_with_codes, sql):
    night(bench_with_codes, lookup(sql), CODES)
    assert found(bench_with_codes) == [None, 2]
    assert bench_with_codes.column("select id from t order by id") == [1, 2]


@pytest.mark.parametrize("value", ["code", "trim(code)", "cast(code as char(9))"])
def test_fractions_keep_their_spelling(bench_with_codes, value):
    night(bench_with_codes, lookup(f"(select sk from c where cc = {value})"), "id,code\n1,250.1\n2,1.10\n3,401.95\n")
    assert found(bench_with_codes) == [3, 4, None]


def test_a_column_of_numbers_is_searched_by_value(bench_with_codes):
    night(bench_with_codes, lookup("(select cc from c where sk = n)"), "id,n\n1,2.0\n2,2.5\n")
    assert found(bench_with_codes) == ["10115", None]


def test_a_number_column_of_the_target_does_not_decide_a_lookup(bench_with_codes):
    bench, sql = bench_with_codes, "(select sk from c where cc = code)"
    bench.query("create table t (id int, code int, found int)")
    assert "types: {code: text}" in night(bench, lookup(sql), CODES, "error")
    night(bench, lookup(sql, ", types: {code: text}"))
    assert found(bench) == [None, 2]


def test_a_date_that_its_type_would_respell_asks_for_a_type(on):
    bench, sql = on("sqlite"), "(select sk from c where cc = ts)"
    bench.query("create table c as select '2024-01-01T10:00:00' as cc, 7 as sk union select '2024-01-01 11:00:00', 8")
    night(bench, lookup(sql), "id,ts\n1,2024-01-01 11:00:00\n")
    assert found(bench) == [8]
    assert "types: {ts: text}" in night(bench, lookup(sql), "id,ts\n1,2024-01-01T10:00:00\n", "error")
    night(bench, lookup(sql, ", types: {ts: text}"))
    assert found(bench) == [7]


@pytest.mark.parametrize("has_target", [False, True])
def test_references_compares_with_a_text_column_as_text(bench_with_codes, has_target):
    bench = bench_with_codes
    if has_target:
        bench.query("create table t (id int, code int)")
    night(bench, "checks: {known: {columns: [code], references: c(cc)}}, rejects: {table: r}", CODES, "warning")
    assert bench.column("select id from t") == [2]


def test_sqlite_divides_a_lookup_by_a_decimal_of_the_source(on):
    bench = on("sqlite")
    night(bench, lookup("(select 8.0 where _source.n = 2.5) / _source.n"), "id,n\n1,2.5\n")
    assert found(bench) == [3.2]


@pytest.fixture
def bench_without_case(warehouse, request):
    """Its table c holds US twice: in `loose`, which ignores case, and in `exact`."""
    loose, exact = {
        "duckdb": ("varchar collate nocase", "varchar"),
        "sqlite": ("text collate nocase", "text"),
        "postgresql": ("citext", "varchar(2)"),
        "mariadb": ("varchar(2) collate latin1_swedish_ci", "varchar(2) collate utf8mb4_bin"),
    }[request.node.callspec.params["warehouse"]]
    if loose == "citext":
        warehouse.query("create extension if not exists citext")
    warehouse.query(f"create table c (loose {loose}, exact {exact}, sk int)", "insert into c values ('US', 'US', 1)")
    warehouse.write("in.csv", "id,code\n1,US\n2,us\n3,USA\n")
    return warehouse, loose


def test_a_lookup_compares_as_the_column_does(bench_without_case):
    bench, _ = bench_without_case
    for sql in (
        "(select sk from c where c.COLUMN = _source.code)",
        "(select sk from c where _source.code = COLUMN and sk > 0)",
        "(select sk from c where trim(code) = COLUMN)",
        "(select sk from c where COLUMN in (code, 'x'))",
        "(select sk from c where code between c.COLUMN and c.COLUMN)",
        "case when code in (select COLUMN from c) then 1 end",
        "case when (1, code) in (select sk, COLUMN from c) then 1 end",
    ):
        for column, expected in (("loose", [1, 1, None]), ("exact", [1, None, None])):
            night(bench, lookup(sql.replace("COLUMN", column)))
            assert found(bench) == expected, (sql, column)


@pytest.mark.parametrize("has_target", [False, True])
def test_references_compares_as_the_parent_does(bench_without_case, has_target):
    bench, loose = bench_without_case
    if has_target:
        bench.query(f"create table t (id int, code {loose.replace('2', '9')})")
    keys = "mode: replace, checks: {known: {columns: [code], references: c(NAME)}}, rejects: {table: r, max: 100%}"
    for column, expected in (("loose", [1, 2]), ("exact", [1])):
        night(bench, keys.replace("NAME", column), status="warning")
        assert bench.column("select id from t order by id") == expected


def test_a_collation_that_the_lookup_states_is_kept(on):
    bench = on("mariadb")
    bench.query("create table c (cc varchar(9) collate utf8mb4_general_ci, sk int)", "insert into c values ('US', 1)")
    for test in ("cc = code collate utf8mb4_bin", "trim(cc) collate utf8mb4_bin = code", "binary cc = code"):
        night(bench, lookup(f"(select sk from c where {test})"), "id,code\n1,US\n2,us\n")
        assert found(bench) == [1, None]


def test_a_lookup_with_several_rows_fails(bench_with_codes):
    bench = bench_with_codes
    bench.query("insert into c values ('10115', 7)", "create table t (id int, code varchar(9), found int)")
    for sql in ("(select sk from c where cc = code)", "coalesce((select (select sk from c where cc = code)), 0)"):
        assert "more than" in night(bench, lookup(sql), CODES, "error").lower()
    assert (
        "more than"
        in night(bench, "checks: {n: '(select sk from c where cc = code) is not null'}", status="error").lower()
    )
    export = (
        "from: {sql: select '10115' as code}, into: {file: o.csv}, columns: {n: (select sk from c where cc = code)}"
    )
    bench.write("scenarios/e.yaml", f"mapping: {{{export}}}")
    assert "more than" in bench.project.run("e", fresh=True).step("e").error.lower()
    for sql in (
        "(select sk from c where cc = code order by sk desc limit 1)",
        "(select max(a.sk) from (select * from c) a, (select * from c) b where a.cc = code)",
        "case when exists (select 1 from c where cc = code) then 7 end",
    ):
        night(bench, lookup(sql))
        assert found(bench) == [None, 7]


def test_sqlite_names_the_row_of_a_lookup_with_several_rows(on):
    bench, keys = on("sqlite"), lookup("(select sk from c where cc = code)")
    bench.query("create table c (cc text, sk int)", "insert into c values ('a', 1), ('b', 2), ('b', 3)")
    assert "in.csv:3: a subquery" in night(bench, keys, "id,code\n1,a\n2,b\n", "error")
    night(bench, keys, "id,code\n1,a\n")
    assert bench.column("select type from pragma_table_info('t') where name = 'found'") == ["INT"]
