"""Statements, and what the scanner says that they use."""

import pytest

from loadplan.sql.lineage.commands import find_uses

EVERYWHERE = {
    "select * from a, s.b x join c on x.i = c.i, d where i in (select i from e)": "read a, s.b, c, d, e",
    "select 'from a', \"from\" /* from b */ from c -- join d": "read c",
    "select * from (a join (select 1 from b) x using (i)), c": "read a, b, c",
    "select extract(year from d), trim(both from s), i is not distinct from j from a": "read a",
    "select * from (values ('x', 'a'), ('b', c)) v, d": "read d",
    "select * from a group by i, b order by j, c": "read a",
    "with recursive a(i) as (select 1 union select i from a) select * from a": "",
    "select * from (with a as (select 1) select * from a) x, a": "read a",
    "with a as (select * from b) insert into a select * from a": "read b; append a",
    "insert into a (i, j) select i, j from b on conflict do nothing": "append a; read b",
    "insert into a values (1) on conflict (i) do update set i = 1, b = 2": "change a",
    "update a as x set i = (select 1 from b), j = 2 from c, d": "change a; read b, c, d",
    "delete from a": "empty a",
    "delete from a where 1 = 1": "empty a",
    "delete from a where i in (select i from b)": "change a; read b",
    "create table A as select * from S.B": "read s.b; create a; append a",
    "create table if not exists a (i int)": "ensure a",
    "create temp table a (i int)": "temporary a",
    "create table a (i int references b on update set null on delete cascade)": (
        "references b; create a; on_write a (foreign_key b)"
    ),
    "create view v (i) as select i from a": "view v (read a)",
    "create unique index if not exists x on a (i)": "annotate a",
    "drop table if exists a": "drop a",
    "alter table s.a rename to b": "read s.a; drop s.a; create s.b; append s.b",
    "alter table a rename column i to j": "alter a",
    "analyze": "read_all",
}
POSTGRESQL = {
    "with a as (select * from a), b as (select * from a) select * from b, s.b": "read a, s.b",
    "create table a partition of b for values from (1) to (2)": "create a; mention b; partition a (read b)",
    "create rule r as on insert to a do also insert into b values (1)": "trigger a; on_write a (append b)",
    'select * from "A", B, "s.x"."C""d"': 'read A, b, s.x.C"d',
    "select * from only a, lateral f(1), b for update": "read a; function f; read b",
    "select * from a join b on i = any(array[1, c])": "read a, b",
    "select * into a from b": "create a; append a; read b",
    "with x as (delete from a returning *) insert into b table x": "read a; empty a; append b",
    "delete from a using (select 1) x, b": "change a; read b",
    "merge into a using b on true when matched then delete when not matched then insert values (1)": "change a; read b",
    "truncate only a, b": "empty a, b",
    "copy a (i) from '/f.csv'": "append a; read_file /f.csv",
    "copy a to stdout": "read a",
    "copy (select * from a) to '/f.csv'": "read a; write_file /f.csv",
    "create table a (like b including all)": "mention b; create a",
    "create table a partition of b default": "create a; mention b; partition a (read b)",
    "create materialized view m as table a": "read a; create m; append m; on_write m (read a)",
    "refresh materialized view concurrently m": "append m",
    "alter table a add primary key (i)": "annotate a",
    "comment on column s.a.i is 'from b'": "annotate s.a",
    'set search_path to a, "B"': "search_path a.B",
    "select set_config('search_path', 'A, \"B\"', false)": "search_path a.B; function set_config",
    "select set_config('search_path', 'a' || x, false)": "unseen; function set_config",
    "call s.p((select 1 from a))": "call s.p; read a",
    "do $$ declare n int; begin select 1 into n from a; if n > 0 then truncate b; end if; end $$": (
        "block (read a; empty b)"
    ),
    "do $$ begin insert into a select case when i then comment is null else cluster end from b; end $$": (
        "block (append a; read b)"
    ),
    "do $$ begin for r in with a as (select 1) select * from a loop insert into b table a; end loop; end $$": (
        "block (append b; read a)"
    ),
    "do $$ begin execute 'truncate a'; end $$": "block (empty a)",
    "do $$ begin execute 'truncate ' || t; end $$": "block (unseen)",
    "do $$ begin return query (select 1 from a); end $$": "block (function query; read a)",
    "do language plperl $$ 1 $$": "block (unseen)",
    "create function f() returns int return (select 1 from a)": "routine f (read a); mention a",
    "create procedure p() language plpgsql set search_path = s as 'begin delete from a; end'": (
        "routine p (search_path s; empty a)"
    ),
    "create trigger t after update of i on a for each row execute function f()": "trigger a; on_write a (function f)",
}
DUCKDB = {
    'from "A" select i, j': "read a",
    "create or replace table a as pivot b on i using sum(j)": "read b; create a; append a",
    "insert or replace into a by name from b": "change a; read b",
    "from x: a asof join b using (t)": "read a, b",
    "from 'in/a.csv'": "read_file in/a.csv",
    "from read_csv(['a.csv', 'b.csv'], delim = ';')": "read_file a.csv, b.csv",
    "from read_parquet('out/' || getvariable('day') || '.parquet')": "read_file out/*.parquet; function getvariable",
    "from query_table('a')": "read a; function query_table",
    "from query(getvariable('q'))": "unseen; function query, getvariable",
    "call dbgen(sf = 1)": "unseen; function dbgen",
    "create macro m(x) as table from a": "routine m (read a); mention a",
    "set variable n = (select count(*) from a)": "read a",
    "set search_path = 'a,B'": "search_path a.b",
    "import database 'x'": "unseen",
}
SQLITE = {
    "replace into [A] select replace(i, 'a', 'b') from `B` where i in c": "change a; read b, c",
    "update or ignore a set i = 1": "change a",
    "create trigger t after insert on a begin insert into b select 1; delete from c; end": (
        "trigger a; on_write a (append b; empty c)"
    ),
}
CASES = [
    (dialect, sql, expected)
    for dialect, own in (("postgresql", POSTGRESQL), ("duckdb", DUCKDB), ("sqlite", SQLITE))
    for sql, expected in (EVERYWHERE | own).items()
]


def described(uses):
    text, last = "", None
    for use in uses:
        name = "" if use.verb == "unseen" else ".".join(use.name)
        text += f", {name}" if use.verb == last else f"; {use.verb} {name}".rstrip()
        text += f" ({described(use.inner)})" if use.inner else ""
        last = use.verb
    return text.removeprefix("; ")


@pytest.mark.parametrize(("dialect", "sql", "expected"), CASES)
def test_uses(dialect, sql, expected):
    assert described(find_uses(sql, dialect)) == expected


def test_a_statement_that_is_cut_short_is_left_for_the_database_to_refuse():
    for dialect, sql, _ in CASES:
        for end in range(len(sql)):
            assert isinstance(find_uses(sql[:end], dialect), list)


def test_deep_brackets_are_unseen():
    assert described(find_uses("select " + "(" * 5000 + ")" * 5000, "duckdb")) == "unseen"
