"""Statements, and what the scanner says that they use."""

import pytest

from loadplan.sql.lineage.commands import find_script_uses, find_uses
from loadplan.sql.lineage.uses import NOTES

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
    "insert into a (i, j) select i, j from b on conflict do nothing": "read b; exclude a; append a",
    "insert into a values (1) on conflict (i) do update set i = 1, b = 2": "merge a",
    "update a as x set i = (select 1 from b), j = 2 from c, d": "read b, c, d; change a",
    "delete from a": "empty a",
    "delete from a where 1 = 1": "empty a",
    "delete from a where i in (select i from b)": "read b; delete a",
    "create table A as select * from S.B": "read s.b; create a; append a",
    "create table if not exists a (i int)": "ensure a",
    "create temp table a (i int)": "temporary a",
    "create table a (i int references b on update set null on delete cascade)": (
        "references b; create a; on_write a (foreign_key b); key_action b (change a), b (delete a)"
    ),
    "create view v (i) as select i from a": "view v (read a)",
    "create unique index if not exists x on a (i)": "annotate a",
    "drop table if exists a": "drop a",
    "alter table s.a rename to b": "read s.a; drop s.a; create s.b; append s.b",
    "alter table a rename column i to j": "alter a",
    "analyze": "read_all",
    "insert into a select * from a": "read a; append a",
    "create table a as select * from b where 1 = 0": "mention b; create a",
    "create table a as (select i from b where i > 0 and false)": "mention b; create a",
    "create table a as select * from b limit 0": "mention b; create a",
    "create table a as select * from b with no data": "mention b; create a",
    "create table a as select count(*) from b where false": "read b; create a; append a",
    "create table a as select * from b where false or i = 1": "read b; create a; append a",
    "create table a as select * from b union select * from c where false": "read b, c; create a; append a",
    "merge into a using b on a.i = b.i when matched then delete": "read b; delete a",
    "merge into a using b on a.i = b.i when matched and b.t > a.t then update set t = 1": "read b; change a",
    "insert or ignore into a select * from b": "read b; exclude a; append a",
}
POSTGRESQL = {
    "with a as (select * from a), b as (select * from a) select * from b, s.b": "read a, s.b",
    "create table a partition of b for values from (1) to (2)": "create a; mention b; partition a (read b)",
    "create rule r as on insert to a do also insert into b values (1)": "trigger a; on_write a (append b)",
    'select * from "A", B, "s.x"."C""d"': 'read A, b, s.x.C"d',
    "select * from only a, lateral f(1), b for update": "read a; function f; read b",
    "select * from a join b on i = any(array[1, c])": "read a, b",
    "select * into a from b": "read b; create a; append a",
    "with x as (delete from a returning *) insert into b table x": "read a; empty a; append b",
    "delete from a using (select 1) x, b": "read b; delete a",
    "merge into a using b on true when matched then delete when not matched then insert values (1)": "read b; merge a",
    "truncate only a, b": "empty a, b",
    "copy a (i) from '/f.csv'": "read_file /f.csv; append a",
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
    "call s.p((select 1 from a))": "read a; call s.p",
    "do $$ declare n int; begin select 1 into n from a; if n > 0 then truncate b; end if; end $$": (
        "block (read a; empty b)"
    ),
    "do $$ begin insert into a select case when i then comment is null else cluster end from b; end $$": (
        "block (read b; append a)"
    ),
    "do $$ begin for r in with a as (select 1) select * from a loop insert into b table a; end loop; end $$": (
        "block (read a; append b)"
    ),
    "do $$ begin frobnicate a; end $$": "block (unseen)",
    "explain delete from a where i in (table b)": "mention b, a",
    "select * from UMSÄTZE, preis€, " + "ä" * 40: "read umsÄtze, preis€, " + "ä" * 31,
    "do $$ begin execute 'truncate a'; end $$": "block (empty a)",
    "do $$ begin execute 'truncate ' || t; end $$": "block (unseen)",
    "do $$ begin return query (select 1 from a); end $$": "block (read a)",
    "do language plperl $$ 1 $$": "block (unseen)",
    "create function f() returns int return (select 1 from a)": "routine f (read a); mention a",
    "create procedure p() language plpgsql set search_path = s as 'begin delete from a; end'": (
        "routine p (search_path s; empty a)"
    ),
    "create trigger t after update of i on a for each row execute function f()": (
        "trigger a; on_write a (function f); needs_routine f"
    ),
}
DUCKDB = {
    'from "A" select i, j': "read a",
    "create or replace table a as pivot b on i using sum(j)": "read b; create a; append a",
    "insert or replace into a by name from b": "read b; merge a",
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
    "with recursive r(i) using key (i) as (from b) delete from a where i in (from r)": "read b; delete a",
    "from histogram(a, i)": "read a; function histogram",
    "import database 'x'": "unseen",
}
SQLITE = {
    "replace into [A] select replace(i, 'a', 'b') from `B` where i in c": "read b, c; merge a",
    "update or ignore a set i = 1": "change a",
    "create trigger t after insert on a begin insert into b select 1; delete from c; end": (
        "trigger a; on_write a (append b; empty c)"
    ),
}
PURPOSES = {
    "select * from s where not exists (select 1 from t where t.i = s.i)": "read s; exclude t",
    "select * from s where i = 1 and not (i in (select i from t))": "read s; exclude t",
    "select * from s where (i, j) not in (select i, j from t) and i in (select i from u)": "read s; exclude t; read u",
    "select * from s where i <> all (select i from t) and i = any (select i from u)": "read s; exclude t; read u",
    "select * from s where (select count(*) from t where t.i = s.i) = 0": "read s; exclude t",
    "select * from s where (select count(*) from t where t.i = s.i) > 5": "read s, t",
    "select * from s where exists (select * from t where t.i = s.i)": "read s, t",
    "select * from s anti join t using (i)": "read s; exclude t",
    "select * from s left join t x on x.i = s.i where x.i is null": "read s; exclude t",
    "select s.i from t right outer join s using (i) where t.i is null": "exclude t; read s",
    "select i from s left join t on i = j where j is null": "read s; exclude t",
    "select s.* from s left join t using (i) where t.i is null or t.h <> s.h": "read s; exclude t",
    "select s.i, t.n from s left join t using (i) where t.n is null or t.n = 1": "read s, t",
    "select s.i from s left join t using (i) where t.i is not null": "read s, t",
    "select s.i from s left join t on s.i = t.i and t.gone is null": "read s, t",
    "select s.i from s join t using (i) where t.gone is null": "read s, t",
    "select i from s except select i from t union select i from u": "read s; exclude t; read u",
    "(select i from s) except all (select i from (select i from t) x)": "read s; exclude t",
    "with a as (select i from t), b as (select i from a) select i from s except select i from b": "exclude t; read s",
    "with a as (select i from t) select * from a where i not in (select j from a)": "read t",
    "select * from s where x > (select v from w)": "read s; bound w",
    "select * from s where coalesce((select max(v) from w), 0) <= x": "read s; bound w",
    "select * from s where x between (select a from w) and (select b from z) and i in (table u)": (
        "read s; bound w, z; read u"
    ),
    "select * from s where x = (select v + 1 from w) and i = (select i from u)": "read s; bound w; read u",
    "select * from s where j -> 'a' = (select v from u)": "read s, u",
    "select s.* from s, w where s.x > w.v and w.name = 's'": "read s; bound w",
    "select s.i from w cross join s where w.v is null or s.x - w.v > 0": "bound w; read s",
    "select s.i from s left join w on w.k = s.k where s.x > coalesce(w.v, 0)": "read s; bound w",
    "select i from s, w where x > v": "bound s, w",
    "with m as (select max(x) as v from w) select i from s, m where x > v": "bound w; read s",
    "select * from s where exists (select * from w where s.x > w.v)": "read s; bound w",
    "select s.i, r.rate from s join r on s.d between r.a and r.b": "read s, r",
    "select s.i from s join u on s.i = u.i where u.n > 5.5": "read s, u",
    "select a from s, u where i = j and b < c": "read s, u",
    "select i from s left join r on r.k = s.k and r.t between s.a and s.b": "read s, r",
    "with j as (select s.i, s.x, s.k, w.v from s, w) select i from j where x > v": "read s; bound w",
    "select i from (select s.*, t.i as known from s left join t using (i)) j where known is null": "read s; exclude t",
    "select x > (select v from u) from s": "read u, s",
    "delete from s using w where s.x <= w.v": "bound w; delete s",
    "do $$ declare n int; begin select v into n from w; insert into t select * from s where x > n; end $$": (
        "block (bound w; read s; append t)"
    ),
    "do $$ declare n int := (select v from w); m int; begin m := n - 1; perform 1 from s where x > m; end $$": (
        "block (bound w; read s)"
    ),
    "do $$ declare n int; begin select count(*) into n from u; if n > 0 then insert into t select n; end if; end $$": (
        "block (read u; append t)"
    ),
}
SCRIPTS = [
    ("duckdb", "set variable n = (select v from w); from s where x > getvariable('n')", "bound w"),
    ("duckdb", "set variable n = (select v from w); select getvariable('n')", "read w"),
    ("mysql", "set @n = (select v from w); select * from s where x > @n", "bound w"),
    ("mysql", "select v into @n from w; select * from s where x > @n", "bound w"),
    ("mysql", "select @n := v from w; select * from s where x > @n", "bound w"),
    ("sqlite", "create temp table m as select v from w; select * from s where x not in m", "exclude w"),
    ("sqlite", "create temp table m as select v from w; select * from m where v not in m", "read w"),
]
MYSQL = {
    "delete x from a x join b using (i)": "read a, b; delete a",
    "delete from a, b using a join b using (i) join c": "read a, b, c; delete a, b",
    "update a join b using (i) set b.n = a.n": "read a, b; change b",
    "insert ignore a set i = next value for s": "next_value s; exclude a; append a",
    "insert into a select * from b on duplicate key update i = 1, c = 2": "read b; merge a",
    "alter table a exchange partition p with table b": "read a, b; delete a, b; append a, b",
    "prepare p from 'delete from a'; execute p": "empty a",
    "set statement max_statement_time = 9 for delete from a": "empty a",
    "lock tables a write, b read": "mention a, b",
    "drop trigger if exists g; create trigger g after delete on a for each row do f()": (
        "trigger a; on_write a (function f)"
    ),
    "create procedure p() l: begin declare exit handler for not found, 1062 delete from a; leave l; end": (
        "routine p (empty a)"
    ),
    "create procedure p()": "routine p (unseen)",
}
UNSEEN = {
    "postgresql": [
        "frobnicate a",
        "create subscription s connection 'x' publication p",
        "create event trigger e on sql_drop execute function f()",
        "create schema s create table a (i int)",
        "alter table a frobnicate",
        "alter table all in tablespace x set tablespace y",
        "alter role r set search_path = s",
        "drop owned by r",
        "drop extension e cascade",
        "drop table a drop table b",
        "truncate a insert into b values (1)",
        "select 1 delete from a",
        "with a as b update c set i = 1",
        "copy a to program 'cat'",
        "execute p",
        "select setval(name, 1) from a",
        "select * from dblink('x', 'select 1') as t(i int)",
        "create temp view v as table a; delete from v",
        'table U&"d\\0061t"',
    ],
    "duckdb": ["pragma create_fts_index(a, i)", "copy a to (getvariable('f'))", "attach 'a' || 'b' as x", "from $1"],
    "sqlite": ["vacuum into 'f'", "pragma writable_schema = on"],
    "mysql": ["handler a open", "prepare p from @q", "create table a (i int) engine = merge union = (b)"],
}
HARMLESS = {
    "postgresql": [
        "begin isolation level serializable",
        "rollback to savepoint s",
        "set constraints all deferred",
        "create user mapping for r server s",
        "alter default privileges grant select on tables to r",
        "drop index concurrently if exists i",
        "drop type if exists t",
        "notify c",
    ],
    "duckdb": ["force install x", "load x", "create or replace secret (type s3)", "pragma threads = 2", "checkpoint"],
    "sqlite": ["begin immediate", "pragma journal_mode = wal", "detach x"],
    "mysql": ["start transaction", "unlock tables", "set names utf8mb4", "flush logs", "show warnings"],
}
OBJECT_KINDS = (
    *("table", "view", "index", "trigger", "rule", "policy", "type", "domain", "sequence", "schema", "database"),
    *("function", "role", "server", "collation", "extension", "statistics", "publication", "operator", "cast"),
)
CASES = [
    (dialect, sql, expected)
    for dialect, own in (("postgresql", POSTGRESQL | PURPOSES), ("duckdb", DUCKDB), ("sqlite", SQLITE))
    for sql, expected in (EVERYWHERE | own).items()
] + [("mysql", *case) for case in MYSQL.items()]


def described(uses):
    text, last = "", None
    for use in (use for use in uses if use.verb not in ("spellings", *NOTES)):
        name = "" if use.verb == "unseen" else ".".join(use.name)
        text += f", {name}" if use.verb == last else f"; {use.verb} {name}".rstrip()
        text += f" ({described(use.inner)})" if use.inner else ""
        last = use.verb
    return text.removeprefix("; ")


@pytest.mark.parametrize(("dialect", "sql", "expected"), CASES)
def test_uses(dialect, sql, expected):
    assert described(find_uses(sql, dialect)) == expected


@pytest.mark.parametrize(("dialect", "script", "expected"), SCRIPTS)
def test_a_later_statement_shows_why_a_table_is_read(dialect, script, expected):
    assert described(find_script_uses(script.split("; "), dialect)[0][:1]) == expected


@pytest.mark.parametrize(("dialect", "sql"), [(dialect, sql) for dialect, own in UNSEEN.items() for sql in own])
def test_what_is_not_understood_is_unseen(dialect, sql):
    assert "unseen" in [use.verb for use in find_uses(sql, dialect)]


@pytest.mark.parametrize(("dialect", "sql"), [(dialect, sql) for dialect, own in HARMLESS.items() for sql in own])
def test_what_is_harmless_uses_nothing(dialect, sql):
    assert described(find_uses(sql, dialect)) == ""


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        *(("postgresql", f"{verb} {kind} x") for verb in ("create", "alter", "drop") for kind in OBJECT_KINDS),
        *(("postgresql", f"{verb} {kind} x") for verb in ("grant all on", "comment on") for kind in OBJECT_KINDS),
        ("postgresql", "reassign owned by a to b"),
        ("postgresql", "grant a to b"),
        ("duckdb", "create persistent secret s (type s3)"),
        ("sqlite", "pragma user_version = 2"),
        ("sqlite", "drop trigger g"),
        ("mysql", "set global sql_mode = ''"),
        ("mysql", "drop event e"),
    ],
)
def test_what_changes_the_database_has_a_use(dialect, sql):
    assert find_uses(sql, dialect)


def test_a_statement_that_is_cut_short_raises_no_error():
    for dialect, sql, _ in CASES:
        for end in range(len(sql)):
            assert isinstance(find_uses(sql[:end], dialect), list)


def test_deep_brackets_are_unseen():
    assert described(find_uses("select " + "(" * 5000 + ")" * 5000, "duckdb")) == "unseen"
