"""How scripts for MySQL, Oracle, SQL Server and unknown databases are read. No server takes part."""

from datetime import UTC, date, datetime
from textwrap import dedent

import pytest

from loadplan.model.errors import Mistakes, Place
from loadplan.sql.lineage.commands import find_uses
from loadplan.sql.lineage.uses import NOTES
from loadplan.sql.placeholders import parse_template, render
from loadplan.sql.script import read_script


@pytest.fixture
def read(tmp_path):
    def read(text, dialect):
        mistakes = Mistakes()
        script = read_script(dedent(text), Place("s.sql"), dialect, tmp_path, mistakes)
        return script, [str(mistake) for mistake in sorted(mistakes.found)]

    return read


def sent(script):
    return [(each.action, render(each.template, {}, script.dialect)) for each in script.statements]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_sqlplus_script(read, tmp_path, newline):
    (tmp_path / "more.sql").write_text("commit\n/\nEXIT;\ndelete from never;")
    script, mistakes = read(
        dedent("""
        REM it's a remark -
        SET SERVEROUTPUT ON
        whenever sqlerror exit sql.sqlcode rollback
        PROMPT it's loading
        set transaction name 'a';
        insert into t select q'[it's;]', nq'!a';!', seq'x', 4 / 2 from dual
          /
        PRO done
        create or replace editionable trigger g before insert on t for each row begin :new.n := 1; end;
        /
        show errors
        create type o as object (n number);
        /
        <<outer>> declare v text := '
        /
        '; begin null; end;
        /
        exec load(1, -
        2); -- remark
        alter session set current_schema = a;
        /
        @more
        delete from never;
        """).replace("\n", newline),
        "oracle",
    )
    assert mistakes == []
    assert [(action, text.replace("\r", "")) for action, text in sent(script)] == [
        ("echo", "it's loading"),
        ("setting", "set transaction name 'a'"),
        ("insert", "insert into t select q'[it's;]', nq'!a';!', seq'x', 4 / 2 from dual"),
        ("echo", "done"),
        ("define", "create or replace editionable trigger g before insert on t for each row begin :new.n := 1; end;"),
        ("define", "create type o as object (n number);"),
        ("opaque", "<<outer>> declare v text := '\n/\n'; begin null; end;"),
        ("opaque", "BEGIN load(1, \n2); END;"),
        ("setting", "alter session set current_schema = a"),
        ("commit", "commit"),
    ]


def test_sql_server_batches_are_sent_whole(read):
    text = "set nocount on\nGO\ndeclare @n int; select [a;]]\nGO\n] from t;\n go -- on\n"
    text += "begin tran\ngo\nselect 1\ngo\ncommit;"
    script, mistakes = read(text, "mssql")
    assert (mistakes, sent(script)) == (
        [],
        [
            ("setting", "set nocount on"),
            ("opaque", "declare @n int; select [a;]]\nGO\n] from t;"),
            ("begin", "begin tran"),
            ("read", "select 1"),
            ("commit", "commit;"),
        ],
    )


@pytest.mark.parametrize(("dialect", "end"), [("oracle", "\n/\n"), ("mssql", "\ngo\n")])
def test_a_large_script_without_semicolons(read, dialect, end):
    script, _ = read(f"insert into t values (1){end}" * 50_000 + "select ';'", dialect)
    assert (len(script.statements), script.statements[-1].text) == (50_001, "select ';'")


@pytest.mark.parametrize("dialect", ["mysql", "oracle", "generic"])
def test_ddl_stands_alone(read, dialect):
    script, _ = read("delete from t; truncate table u; insert into t values (1); delete from u; commit", dialect)
    units = [(unit.mode, unit.start, unit.stop) for unit in script.units()]
    assert units == [("transaction", 0, 1), ("autocommit", 1, 2), ("transaction", 2, 5)]


@pytest.mark.parametrize(
    ("dialect", "text", "mistake"),
    [
        ("mysql", "begin;\ncreate table t (n int); commit", "2: this statement would commit the transaction"),
        ("mysql", "start transaction;\n/*!4 lock tables t write */; commit", "2: this statement would commit"),
        ("mysql", "begin;\nset autocommit = 1; commit", "2: this statement would commit"),
        ("mysql", "create procedure p() begin select 1;", "1: this statement's body is never closed"),
        ("mysql", "delimiter", "1: the client command delimiter"),
        ("mysql", "select /*!99999 '${v}' */ 1", "1: ${v} cannot be kept as data inside /*! */"),
        ("mysql", "select '\\${v}'", "1: ${v} cannot be kept as data"),
        ("mysql", "select ${v} 'a'", "1: ${v} would run together"),
        ("mysql", "prepare s from 'select ${v}'", "1: ${v} is refused"),
        ("mysql", "execute immediate concat('select ', ${v})", "1: ${v} is refused"),
        ("mysql", "set @q = concat('select ', ${v});\nprepare s from @Q; execute s", "1: ${v} is refused"),
        ("oracle", "select q'[${v}]' from dual", "1: ${v} cannot be kept as data"),
        ("oracle", "begin\nexecute immediate 'drop table ' || ${v}; end;", "2: ${v} is refused"),
        ("oracle", "begin open c for 'select ${v}'; end;", "1: ${v} is refused"),
        ("oracle", "exec dbms_sql.parse(c, ${v}, 1)", "1: ${v} is refused"),
        ("oracle", "whenever sqlerror continue", "1: the client command whenever is not supported. A script always"),
        ("oracle", "set autocommit on", "1: the client command set is not supported. To commit each"),
        ("oracle", "define a = 1", "1: the client command define is not supported. Declare a variable"),
        ("oracle", "exit rollback", "1: the client command exit"),
        ("oracle", "@@load 2027", "1: @@ takes one file and no arguments"),
        ("mssql", "exec ('select ${v}')", "1: ${v} is refused"),
        ("mssql", "select [${v}]", "1: ${v} cannot be kept as data"),
        ("mssql", "begin tran; delete t", "1: this batch leaves a transaction open"),
        ("generic", "select 1 # ${v}", "1: ${v} cannot be kept as data after '#'"),
        ("generic", "select 1 // ${v}", "1: ${v} cannot be kept as data"),
        ("generic", "select /* /* */ ${v} */ 1", "1: ${v} cannot be kept as data"),
        ("generic", "select r'${v}'", "1: ${v} cannot be kept as data"),
        ("generic", "select $$ ${v} $$", "1: ${v} cannot be kept as data"),
        ("generic", "execute immediate ${v}", "1: ${v} is refused"),
    ],
)
def test_mistakes(read, dialect, text, mistake):
    assert read(text, dialect)[1][0].startswith(f"s.sql:{mistake}")


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        ("mysql", "set @v = ${v}; prepare s from 'select ?'; execute s using @v, ${v}"),
        ("mysql", "select /*!4 sql_no_cache */ ${v}"),
        ("oracle", "begin execute immediate q using ${v}; open c for select '${schema.a}' from t; end;"),
        ("generic", "select n'${v}', ${v} --remark\nfrom t"),
    ],
)
def test_safe_places_are_not_refused(read, dialect, text):
    assert read(text, dialect)[1] == []


@pytest.mark.parametrize(
    ("dialect", "expected"),
    [
        ("mysql", r"`Stage` 'a''\\b' true DATE '2027-03-01' TIMESTAMP '2027-03-01 02:00:00+00:00'"),
        ("oracle", r""""STAGE" 'a''\b' true DATE '2027-03-01' TIMESTAMP '2027-03-01 02:00:00+00:00'"""),
        ("generic", r"Stage 'a''\b' true DATE '2027-03-01' TIMESTAMP '2027-03-01 02:00:00+00:00'"),
        (
            "mssql",
            r""""Stage" N'a''\b' 1 CAST('2027-03-01' AS DATE) CAST('2027-03-01 02:00:00+00:00' AS DATETIMEOFFSET)""",
        ),
    ],
)
def test_literals(dialect, expected):
    values = {"schema.s": "Stage", "a": "a'\\b", "b": True, "c": date(2027, 3, 1)}
    values["d"] = datetime(2027, 3, 1, 2, tzinfo=UTC)
    assert " ".join(render(parse_template(f"${{{name}}}", dialect), values, dialect) for name in values) == expected


@pytest.mark.parametrize(
    ("dialect", "text", "value"),
    [("oracle", '"${v}"', 'a"'), ("generic", '"${v}"', "a\\"), ("mssql", "${v}", "a\\\nb")],
)
def test_values_that_cannot_be_written(dialect, text, value):
    with pytest.raises(ValueError, match="cannot be kept as data"):
        render(parse_template(text, dialect), {"v": value}, dialect)


@pytest.mark.parametrize(
    ("dialect", "text", "expected"),
    [
        ("mysql", "update ignore a x join b on 1 set x.n = b.n", [("read", "b"), ("change", "a")]),
        ("mysql", "load data infile 'f' replace into table a", [("read_file", "f"), ("merge", "a")]),
        ("mysql", "create algorithm=merge definer=`a`@`b` sql security definer view v as select 1", [("view", "v")]),
        ("mysql", "select n into outfile 'f' from a", [("read", "a"), ("write_file", "f")]),
        ("oracle", "delete a where n in (select n from b)", [("read", "b"), ("delete", "a")]),
        ("oracle", "create procedure p is begin null; delete from a; end;", [("routine", "p")]),
    ],
)
def test_tables(dialect, text, expected):
    assert [(use.verb, use.name[-1]) for use in find_uses(text, dialect) if use.verb not in NOTES] == expected


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        ("mysql", "update a, b set n = 1"),
        ("mysql", "execute immediate @q"),
        ("oracle", "insert all into a into b select * from c"),
    ],
)
def test_tables_that_cannot_be_seen(dialect, text):
    assert "unseen" in [use.verb for use in find_uses(text, dialect)]
