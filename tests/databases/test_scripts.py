"""Scripts as people write them: splitting, client commands, counts and errors."""

import pytest


def done(report):
    assert report.status == "done", report.error
    step = report.step("s")
    return step.rows, step.inserts, step.updates, step.deletes


def test_text_reaches_the_database_as_written(psql_like):
    text = (
        "\ufeff-- it's; a comment\r\ncreate table t (\"a;b\" text);;\r\n/* ; ' */\r\n"
        "insert into t values ('50% :x {{y}} $1 ?; -- /* \\'), ('$${v}') -- ${unknown}\r\n"
        ";\ufeffinsert into t select 'é' where 7 % 2 = 1 -- no end"
    )
    assert done(psql_like.script(text.encode())) == (3, 3, 0, 0)
    assert sorted(psql_like.column("select * from t")) == ["${v}", "50% :x {{y}} $1 ?; -- /* \\", "é"]


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_dollar_quotes_and_nested_comments(on, dialect):
    bench = on(dialect)
    done(
        bench.script(r"""
        create table t (v text); /* a /* ; */ ' ; */
        prepare put as insert into t values ($1);
        execute put('p');
        insert into t values ($$a;'$$), ($x$ $$; $x$), ($${1,2}$$), (E'b'';\\');
        select now(), date 'infinity', interval '1 month', timestamp '20000-01-01'
        """)
    )
    assert sorted(bench.column("select v from t")) == [" $$; ", "a;'", "b';\\", "p", "{1,2}"]


def test_sqlite_triggers(on):
    bench = on("sqlite")
    counts = done(
        bench.script("""
        create table t (n); create view v as select n from t;
        create trigger g instead of insert on v when (1)begin
          insert into t select case when new.n then 1 end;
          insert into t values (2); -- end;
        end;
        insert into v values (5)
        """)
    )
    assert (bench.column("select n from t"), counts[0]) == ([1, 2], None)


def test_postgresql_bodies(on):
    bench = on("postgresql")
    done(
        bench.script(r"""
        create table t (n int, begin int); create table u (n int);
        create procedure p() begin atomic insert into t select case when true then 1 end; insert into t values (2); end;
        create procedure nothing() begin atomic end;
        create function f() returns trigger language plpgsql as $$ begin return new; end $$;
        create trigger g before update of begin on t for each row execute function f();
        create rule r as on insert to u do also (insert into t values (3); insert into t values (4));
        comment on table t is E'a'
          'it\'s;';
        call p(); insert into u values (0)
        """)
    )
    assert bench.column("select n from t order by n") == [1, 2, 3, 4]


def test_includes_and_echoes(psql_like):
    psql_like.write("lib/a.sql", "insert into t values (1);\n\\ir 'b c.sql'\n")
    psql_like.write("lib/b c.sql", "insert into t values (2)")
    text = "\\set ON_ERROR_STOP on\ncreate table t (n int);\n\\i lib/a.sql\n\\echo it's on\n.read lib/a.sql\n.print 'b'"
    done(psql_like.script(text))
    assert psql_like.column("select n from t order by n") == [1, 1, 2, 2]
    assert psql_like.project.logs()[0].output == "it's on\nb\n"
    psql_like.write("lib/b c.sql", "-- a\ninsert into nowhere values (2)")
    assert "lib/b c.sql:2: " in psql_like.script("\\i lib/a.sql").error


def test_copying_through_the_client(on):
    bench = on("postgresql", "variables: {data: {default: my data}}")
    bench.write("my data/a.csv", "n\n1\n")
    counts = done(
        bench.script(r"""
        create table t (n int);
        \copy t from 'my data/a.csv' csv header; -- comment
        \cd ${data}
        \COPY t (n) FROM PROGRAM 'sed s/1/2/ a.csv' DELIMITER ',' CSV HEADER NULL '';
        COPY public.t (n) FROM stdin;
        3
        \.
        \copy t from stdin
        4
        \.
        \copy (select sum(n) from t) to sum.txt
        \copy t to program 'wc -l > count.txt'
        \copy (select min(n) from t) to stdout
        copy (select max(n) from t) to stdout
        """)
    )
    assert (counts, bench.column("select n from t")) == ((4, 4, 0, 0), [1, 2, 3, 4])
    assert (bench.lines("my data/sum.txt"), bench.lines("my data/count.txt")) == (["10"], ["4"])
    assert bench.project.logs()[0].output == "1\n4\n"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("\\copy t from program 'echo 1; exit 3'", "s.sql:2: the program exited with code 3"),
        ("\\copy t from missing.csv", "missing.csv: No such file"),
        ("copy t from stdin;\n1\nx\n\\.", "s.sql:4: invalid input"),
        ("do\n$$ begin\ninsert into t values (1);\nperform 1 / 0;\nend $$", "s.sql:5: division by zero"),
    ],
)
def test_postgresql_failures_load_nothing(on, text, error):
    bench = on("postgresql")
    bench.query("create table t (n int)")
    assert error in bench.script(f"-- loadplan: {{transaction: false}}\n{text}").error
    assert bench.query("select * from t") == []


def test_an_error_names_its_line_whatever_the_values_hold(psql_like):
    psql_like.configure('variables: {v: {default: "é\\n\\n\\n"}}')
    report = psql_like.script("create table t (n int);\n\n-- a\nselect ${v},\n  missing,\n  n\nfrom t")
    assert "scenarios/s.sql:5: " in report.error


def task_counts(bench, text):
    bench.query("create table t (n int primary key, v int)", "insert into t values (1, 0), (2, 0), (3, 0)")
    done(bench.script(text, log_level=5))
    return [(task.rows, task.inserts, task.updates, task.deletes) for task in bench.project.logs()[0].tasks]


def test_counts(psql_like):
    upsert = (2, 1, 1, 0) if psql_like.dialect == "postgresql" else (2, None, None, None)
    expected = {
        "with a as (select 4 as n union select 5) insert into t select n, 0 from a": (2, 2, 0, 0),
        "update t set v = 1 where n < 4 returning n": (3, 0, 3, 0),
        "delete from t where n = 99": (0, 0, 0, 0),
        "with a as (select 5 as n) delete from t where n in (select n from a) returning *": (1, 0, 0, 1),
        "create table if not exists u as select * from t": (4, 4, 0, 0),
        "create table if not exists u as select 1": (0, 0, 0, 0),
        'select count(*) as "Count" from t': (0, 0, 0, 0),
        "insert into t values (1, 0), (7, 0) on conflict do nothing": (1, 1, 0, 0),
        "insert into t values (1, 0), (8, 0) on conflict (n) do update set v = 9": upsert,
    }
    assert task_counts(psql_like, ";\n".join(expected)) == list(expected.values())


def test_postgresql_counts(on):
    expected = {
        "create procedure p() language sql as 'update t set v = 1; delete from t where n = 3'": (0, 0, 0, 0),
        "call p()": (4, 0, 3, 1),
        "do $$ begin insert into t values (4, 0); end $$": (1, 1, 0, 0),
        "do $$ begin insert into t values (5, 0), (1, 0); exception when others then null; end $$": (None,) * 4,
        "merge into t using (values (1), (9)) s (n) on t.n = s.n"
        " when matched then delete when not matched then insert values (s.n, 0)": (2, 1, 0, 1),
        "with gone as (delete from t where n = 9 returning n) insert into t select n + 1 from gone": (2, 1, 0, 1),
        "truncate t": (0, 0, 0, None),
    }
    assert task_counts(on("postgresql"), ";\n".join(expected)) == list(expected.values())


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_work_rolled_back_to_a_savepoint_counts_nothing(on, dialect):
    bench = on(dialect)
    text = """
        create table t (n int); insert into t values (1); savepoint a; insert into t values (2);
        savepoint b; delete from t; release b; rollback to savepoint A; insert into t values (3)
    """
    assert (done(bench.script(text)), bench.column("select n from t")) == ((2, 2, 0, 0), [1, 3])


def test_a_result_that_python_cannot_hold_is_an_ordinary_failure(on):
    step = on("duckdb").script("select interval 3000000 year").step("s")
    assert (step.return_code, "Cast it to text" in step.error) == ("FAILED", True)


def test_relative_paths_start_at_the_project(on, tmp_path):
    bench = on("duckdb")
    bench.write("in/a.csv", "n\n7\n")
    bench.write("scenarios/s.sql", "attach 'o.db' as o; create table o.t as from 'in/a.csv'; copy o.t to 'out.csv'")
    bench.cli("run", "s", "--project", bench.folder, cwd=tmp_path)
    assert bench.lines("out.csv") == ["n", "7"]
    assert (bench.folder / "o.db").exists()


def test_constants_are_put_in_as_psql_does_it(on):
    bench = on("postgresql", "variables: {who: {default: O'Hara}}")
    bench.write("lib/more.sql", "insert into :\"table\" values (:'two')")
    text = r"""
        \set table 'My "t"'
        \set one 'it''s' '\t\x41\101'
        \set two :one-2
        \set lib lib
        \set text wrong
        create table :"table" (v text);
        insert into :"table" values (:'one'), (':one'), ($$:one$$), (1::text), ((array[1, 2])[1:2]::text); -- :one
        \i :lib/more.sql
        \unset lib
        \echo :text :lib
    """
    done(bench.script(text))
    ours = bench.query('delete from "My ""t""" returning v')
    assert ours == [("it's\tAA",), (":one",), (":one",), ("1",), ("{1,2}",), ("it's\tAA-2",)]
    assert bench.project.logs()[0].output == "wrong :lib\n"
    done(bench.script("\\set name '${who}'\ncreate table u as select :'name'::text as v"))
    assert bench.column("table u") == ["O'Hara"]
