"""Where MySQL differs from MariaDB, whose adapter it shares."""

from datetime import date, datetime

import pytest
from support.nights import night
from support.workbench import until


@pytest.fixture
def db(on):
    return on("mysql")


@pytest.fixture
def set_global(db):
    """Changes a setting of the shared server for one test."""
    changed = []

    def change(name, value):
        changed.append(name)
        db.query(f"set global {name} = {value}")

    yield change
    db.query(*(f"set global {name} = default" for name in changed))


def step(bench, keys, rows=None):
    if rows:
        bench.write("in.csv", rows)
        keys = f"from: {{file: in.csv}}, {keys}"
    bench.write("scenarios/m.yaml", f"mapping: {{{keys}}}\n")
    return bench.project.run("m").step("m")


def counts(report):
    assert report.status != "error", report.error
    return report.inserts, report.updates, report.errors


@pytest.mark.parametrize("mode", ["merge", "scd2"])
def test_deprecated_types_load(db, mode):
    history = "valid_from datetime(6), valid_to datetime(6), is_current boolean default true"
    columns = "k varchar(5), b boolean, d double(10,2), z int(5) zerofill, s text collate ucs2_bin"
    db.query(f"create table t ({columns}, {history}) character set utf8mb3")
    keys = f"into: t, mode: {mode}, key: k"
    assert counts(step(db, keys, "k,b,d,z,s\né,true,1.25,7,ü\n")) == (1, 0, 0)
    assert counts(step(db, keys, "k,b,d,z,s\né,true,1.25,7,ü\n")) == (0, 0, 0)
    assert counts(step(db, keys, "k,b,d,z,s\né,false,1.5,7,ü\n")) == (int(mode == "scd2"), 1, 0)
    assert db.query("select k, b, d, z, s from t where is_current") == [("é", 0, 1.5, 7, "ü")]


@pytest.mark.parametrize(
    ("type_", "good", "bad"),
    [
        ("varchar(5) character set utf8mb3", "é?", "😀"),
        ("text character set latin1", "é?", "ж"),
        ("double(10,2)", "1.25", "1.255"),
    ],
)
def test_a_value_that_would_change_is_a_bad_row(db, type_, good, bad):
    db.query(f"create table t (k int, v {type_})")
    rows = f"k,v\n1,{good}\n2,{bad}\n"
    assert step(db, "into: t", rows).status == "error"
    assert "in.csv:3: v: " in step(db, "into: t, mode: merge, key: k", rows).error
    assert counts(step(db, "into: t, mode: merge, key: k, rejects: {table: r}", rows)) == (1, 0, 1)
    assert (db.column("select concat(v) from t"), db.column("select v from r")) == ([good], [bad])


@pytest.mark.parametrize(("into", "shown"), [("t, mode: replace", 1024), ("{file: out.csv}", 1)])
def test_a_deprecation_hides_no_warning_about_data(db, set_global, into, shown):
    db.use(f"{db.url}?sql_mode=NO_ENGINE_SUBSTITUTION")
    set_global("max_error_count", shown)
    good, bad = (f"select binary 'a' = 'a' as b, cast('{text}' as signed) as n" for text in ("1", "1x"))
    assert counts(step(db, f'from: {{sql: "{good}"}}, into: {into}')) == (1, 0, 0)
    assert "not arrive as they are" in step(db, f'from: {{sql: "{bad}"}}, into: {into}').error


@pytest.mark.parametrize("mode", ["append", "merge, key: k"])
def test_the_time_of_day_as_a_source(db, mode):
    query = "select 1 as k, now() as n, curdate() as d"
    assert counts(step(db, f"from: {{sql: '{query}'}}, into: t, mode: {mode}")) == (1, 0, 0)
    [(moment, day)] = db.query("select n, d from t")
    assert (type(moment), moment.date()) == (datetime, day)


def test_a_time_of_day_does_not_fit_a_date(db):
    db.query("create table t (v date)")
    query = "select timestamp '2024-01-01 00:00:00' as v union all select timestamp '2024-01-02 10:00:00'"
    assert counts(step(db, f'from: {{sql: "{query}"}}, into: t, rejects: {{table: r}}')) == (1, 0, 1)
    assert db.column("select v from t") == [date(2024, 1, 1)]


@pytest.mark.parametrize("setting", ["sql_require_primary_key", "sql_generate_invisible_primary_key"])
def test_a_server_that_wants_primary_keys(db, set_global, setting):
    set_global(setting, "on")
    db.query("create table lands (code int primary key)", "insert into lands values (7)")
    checks = "checks: {known: {columns: land, references: lands(code)}}, rejects: {table: r}"
    keys = f"into: t, mode: merge, key: id, columns: {{twice: n * 2}}, ignore: [n], {checks}"
    assert counts(step(db, keys, "id,land,n\n1,7,1\n2,7,2\n3,8,3\n")) == (2, 0, 1)
    assert counts(step(db, keys, "id,land,n\n1,7,1\n2,7,5\n")) == (0, 1, 0)
    assert db.query("select * from t order by id") == [(1, 7, 2), (2, 7, 10)]
    assert db.query("select id, reject_reason from r") == [("3", "fails known")]
    assert db.query("select 1 from _loadplan_mappings")
    assert counts(step(db, "from: {sql: select * from t}, into: history, mode: scd2, key: id")) == (2, 0, 0)


def test_a_target_with_a_generated_key(db, set_global):
    set_global("sql_generate_invisible_primary_key", "on")
    db.query("create table t (k int, v text)")
    assert counts(step(db, "into: t, mode: merge, key: k", "k,v\n5,a\n")) == (1, 0, 0)
    assert counts(step(db, "into: t, mode: merge, key: k", "k,v\n5,b\n")) == (0, 1, 0)
    assert counts(step(db, "from: {sql: 'select my_row_id, k, v from t'}, into: copy, mode: replace")) == (1, 0, 0)
    assert db.query("select * from copy") == [(1, 5, "b")]


def test_an_account_with_rights_on_single_tables_is_told_what_it_lacks(db, mysql):
    name = db.url.rpartition("/")[2]
    grants = [f"grant select, insert on t to {name}", f"grant create temporary tables on {name}.* to {name}"]
    db.query("create table t (v int)", f"create user {name}", *grants)
    db.write("loadplan.yaml", f"connections: {{db: '{mysql.url(name, name)}'}}")
    keys = "into: t, columns: {v: n * 2}, types: {n: bigint}"
    assert f"REFERENCES on `{name}`.*" in step(db, keys, "n\n1\n").error
    db.query(f"grant references on {name}.* to {name}")
    assert counts(step(db, keys, "n\n1\n")) == (1, 0, 0)


def test_a_killed_script_is_settled_by_its_receipts(db, set_global):
    set_global("sql_require_primary_key", "on")
    db.query("create table t (n int primary key)")
    db.write(
        "scenarios/s.sql",
        "begin; insert t values (1); commit; begin; insert t select 1 + get_lock('gate', 600); commit",
    )
    with db.connect() as holder:
        holder.cursor().execute("do get_lock('gate', 0)")
        process = db.start("run", "s")
        until(lambda: db.query("select 1 from performance_schema.processlist where state = 'User lock'"))
        process.kill()
        process.communicate()
    assert db.project.restart(1, failed_only=True).status == "done"
    assert db.column("select n from t order by n") == [1, 2]


def test_a_secret_that_a_syntax_error_cuts_is_masked(db):
    db.configure("variables: {token: {secret: true}}")
    report = db.script(f"select 1 + from, '{'-' * 64}', ${{token}}", variables={"token": "Xq7Lm9Vb2Nw8RrK4"})
    assert "'***...' at line 1" in report.error


def test_a_graph_loads_tables_with_a_foreign_key(db):
    db.query(
        "create table parent (n int primary key)", "create table child (n int, foreign key (n) references parent (n))"
    )
    db.write("scenarios/a.sql", "insert into child values (1)")
    db.write("scenarios/b.sql", "insert into parent values (1)")
    assert db.run("steps: [{graph: [{run: a}, {run: b}]}]").error is None
    assert db.column("select n from child") == [1]


def test_values_that_only_the_server_can_judge_are_set_aside(db):
    db.query("create table t (id int, j json, s set('a','b'), l varchar(9) character set latin1, m timestamp null)")
    rows = "id,j,s,l,m\n1,[1],a,é,2024-01-31\n2,{a,,,\n3,,c,,\n4,,,я,\n5,,,,1950-01-31\n"
    assert counts(step(db, "into: t, mode: merge, key: id, rejects: {table: r, max: 4}", rows)) == (1, 0, 4)
    assert db.query("select j, s, l from t") == [("[1]", "a", "é")]
    assert db.column("select reject_line from r order by 1") == [3, 4, 5, 6]


@pytest.mark.parametrize("sql", ["cast(p as decimal(9,2))", "p + 0", "convert(trim(p), decimal(9,2))"])
def test_text_is_not_cut_to_a_number(on, sql):
    bench, keys = on("mysql"), f'types: {{p: text}}, columns: {{n: "{sql}"}}'
    assert "12,50" in night(bench, keys, 'id,p\n1,"12,50"\n', "error")
    night(bench, keys, "id,p\n1,12.50\n2,\n")
    assert bench.column("select n from t order by id") == [12.5, None]
