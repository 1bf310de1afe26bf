"""Scripts that need a table's old rows, beside the script that refreshes the table."""

import pytest

AFTER = "-- loadplan: {readers: after}\n"
REBUILD = "drop table dim; create table dim as select id, lower(name) as name from stage"
MERGE = "insert into dim select * from stage where true on conflict (id) do update set name = excluded.name"
BOTH = "from stage s join dim d using (id)"
OUTER = "from stage s left join dim d on d.id = s.id"
UNION = "select * from stage union all select * from dim"
NEW_IDS = "select id from stage except select id from dim"
NEW, CHANGED, DELETED = 4, 2, 3


def prepare(bench):
    bench.query(
        *(f"create table {name} (id int primary key, name text)" for name in ("stage", "dim")),
        *(f"create table {name} (id int)" for name in ("result", "log")),
        "insert into dim values (1, 'a'), (2, 'b'), (3, 'c')",
        "insert into stage values (1, 'a'), (2, 'x'), (4, 'd')",
        "create table tonight as select 1 as id, 'a' as name union all select 5, 'e'",
    )
    return bench


@pytest.fixture
def staged(on):
    return prepare(on("sqlite"))


def result(bench):
    return sorted(bench.column("select id from result"))


def rebuilt(query):
    return f"drop table result; create table result as {query}"


def run_with_readers_first(graph):
    assert "{readers: before}' at the top of scenarios/a.sql" in graph.obey()
    graph.run()


# Differences between a table and its source


@pytest.mark.parametrize(
    ("refresh", "query", "rows"),
    [
        (REBUILD, "select * from stage except select * from dim", [CHANGED, NEW]),
        (MERGE, "select id from stage where id not in (select id from dim)", [NEW]),
        (MERGE, f"select id, d.name {BOTH} where s.name <> d.name", [CHANGED]),
        (MERGE, f"select id {BOTH} where not (s.name = d.name)", [CHANGED]),
        (MERGE, f"select id {BOTH} where s.name is not d.name", [CHANGED]),
        (MERGE, f"select id, d.name {BOTH} where s.name > d.name", [CHANGED]),
        (MERGE, f"select case when s.name != d.name then id else 0 end as id {BOTH}", [0, CHANGED]),
        (MERGE, f"select unicode(s.name) - unicode(d.name) as id {BOTH}", [0, 22]),
        (MERGE, f"select id from (select id, s.name as a, d.name as b {BOTH}) where a <> b", [CHANGED]),
        (MERGE, "select id from stage s where exists (select 1 from dim where id = s.id and name <> s.name)", [2]),
        (
            MERGE,
            f"with stage as (select * from main.stage), dim as (select * from main.dim) select id {BOTH} "
            "where s.name <> d.name",
            [CHANGED],
        ),
        (MERGE, f"select case when d.id is null then -s.id else 0 end as id {OUTER}", [-NEW, 0, 0]),
        (MERGE, f"select case when s.name = d.name then 0 else s.id end as id {OUTER}", [0, CHANGED, NEW]),
        (MERGE, f"select count(*) - count(d.id) as id {OUTER}", [1]),
        (MERGE, f"select count(*) filter (where d.id is null) as id {OUTER}", [1]),
        (MERGE, f"select count(*) as id {BOTH}", [2]),
        (MERGE, f"select nullif(s.name, d.name) is null as id {BOTH}", [0, 1]),
        (MERGE, f"with j as (select d.id as k {OUTER}) select count(k) as id from j", [2]),
        (MERGE, f"select a = b as id from (select s.name a, d.name b {BOTH})", [0, 1]),
        (MERGE, "select id from dim where id in (select id from stage)", [1, 2]),
        (REBUILD, "select (select count(*) from dim where id = s.id) as id from stage s", [0, 1, 1]),
        (REBUILD, f"select distinct id from ({UNION}) group by id, name having count(*) = 1", [CHANGED, DELETED, NEW]),
        ("replace into dim select s.* from (select 1) x, (select count(*) from log), stage s", NEW_IDS, [NEW]),
        ("replace into dim select s.id, s.name from (select count(*) from log) join stage s", NEW_IDS, [NEW]),
        (f"{REBUILD} where name <> ''", NEW_IDS, [NEW]),
        (REBUILD, "select id from dim where id not in (select id from stage)", [DELETED]),
        (REBUILD, "select d.id from dim d left join stage s on s.id = d.id where s.id is null", [DELETED]),
        (
            REBUILD,
            "select id from (select d.id, s.id as k from dim d left join stage s using (id)) where k is null",
            [3],
        ),
        (REBUILD, "select coalesce(s.id, d.id) as id from stage s full join dim d on s.id = d.id", [1, 2, 3, 4]),
        (f"{REBUILD} left join log using (id)", "select id from dim except select id from stage", [DELETED]),
        (
            "update dim set name = s.name from dim d join stage s using (id) where d.id = dim.id;"
            "insert into dim select * from stage where id not in (select id from dim)",
            f"select id {BOTH} where s.name <> d.name",
            [CHANGED],
        ),
        (f"{REBUILD} where id > 1", "select id from dim except select id from stage", [DELETED]),
        (f"{REBUILD} where id > 1", "select id from stage where id > 1 except select id from dim", [NEW]),
    ],
)
def test_differences_are_found_before_a_table_is_made_equal_to_its_source(staged, graph, refresh, query, rows):
    run_with_readers_first(graph.write(a=refresh, z=rebuilt(query)))
    assert result(staged) == rows


@pytest.mark.parametrize(
    ("refresh", "reader", "rows"),
    [
        (
            "create or replace table dim as select * from stage",
            "create or replace table result as select * from stage except select * from dim",
            [CHANGED, NEW],
        ),
        (
            "merge into dim using stage on dim.id = stage.id when matched then update set name = stage.name "
            "when not matched then insert values (stage.id, stage.name)",
            f"insert into result select id {BOTH} where s.name is distinct from d.name",
            [CHANGED],
        ),
        (REBUILD, "insert into result select id from dim anti join stage using (id)", [DELETED]),
        (REBUILD, "insert into result select id from old_view except select id from new_view", [DELETED]),
        (
            REBUILD,
            "create temp table k as from stage; insert into result select id from dim anti join k using (id)",
            [DELETED],
        ),
    ],
)
def test_differences_on_duckdb(on, graph, refresh, reader, rows):
    bench = prepare(on("duckdb"))
    bench.query("create view old_view as from dim", "create view new_view as from stage")
    run_with_readers_first(graph.write(a=refresh, z=reader))
    assert result(bench) == rows


@pytest.mark.parametrize("query", ["id, name from stage where name is not null", "distinct id, name from stage"])
def test_old_and_new_values_beside_a_filtered_copy(staged, graph, query):
    staged.query("create table report (id int, new_name text, old_name text)")
    copy = f"drop table dim; create table dim as select {query}"
    run_with_readers_first(graph.write(a=copy, z=f"insert into report select s.id, s.name, d.name {OUTER}"))
    assert staged.query("select * from report order by id") == [(1, "a", "a"), (2, "x", "b"), (4, "d", None)]


def test_the_source_may_be_further_up(staged, graph):
    graph.write(a=REBUILD.replace("stage", "clean"), clean="create table clean as select * from stage")
    run_with_readers_first(graph.write(z="insert into result select id from dim except select id from stage"))
    assert result(staged) == [DELETED]


@pytest.mark.parametrize(
    "load",
    [
        f"insert into result select d.id {BOTH} where s.name <> ''",
        "insert into result select case when d.id is null then -1 else d.id end from stage left join dim d using (id)",
        f"insert into result select d.id {BOTH} where d.id not in (select id from result)",
        f"delete from result where id not in (select id from stage); insert into result select d.id {BOTH}",
        f"insert into result select d.id {BOTH} where not exists (select 1 from stage t where t.id = s.id + 9)",
        "insert into result select coalesce(d.id, -1) k from stage s left join dim d on d.id = s.id and d.name <> ''",
        "insert into result select (select id from dim where id = s.id) from stage s",
        "insert into result select d.id from dim d, stage s where d.id = s.id and d.name is not null",
        "insert into result select d.id from stage s join dim d on d.name is s.name",
        f"insert into result select d.id * (s.id - s.id + 1) {BOTH}",
        f"insert into result select max(d.id) {BOTH} group by d.name having count(*) > 0",
        "with d as (select * from dim) insert into result select d.id from stage left join d using (id)",
        f"with j as (select d.id, s.id as n {BOTH}) insert into result select id from j where n - 9 < 0",
        f"create temp table j as select d.id {BOTH}; insert into result select * from j",
        "insert into result select k from (select id as n, name as t from stage) join (select id as k, id as low, "
        "id as high from dim) on n between low and high",
        "insert into result select d.id from stage s left join dim d using (id) where s.id > 0",
    ],
)
def test_a_fact_that_joins_a_dimension_and_its_stage_waits(staged, graph, load):
    graph.write(z=REBUILD, a=load).run()
    assert result(staged) == [1, 2, 4]


@pytest.mark.parametrize(
    "fact", [f"select d.id {BOTH}", "select (select id from dim where id = s.id) from stage s where id < 4"]
)
def test_a_dimension_is_no_source_of_the_fact_that_looks_it_up(staged, graph, fact):
    unused = rebuilt("select id from dim where id not in (select id from log)")
    graph.write(z=f"insert into log {fact}", a=unused).run()
    assert result(staged) == [3]


def test_columns_with_no_qualifier_are_taken_for_the_stages_unless_they_may_tell_a_missing_row(staged, graph):
    staged.query("alter table stage add amount default 1", "alter table dim add known default 1")
    staged.query("create unique index k on result (id)")
    merge = "replace into dim select id, name, 1 from stage"
    graph.write(a=merge, z=f"insert into result select count(known) {OUTER}")
    assert "do not tell which goes first" in graph.refusal()
    fact = f"insert into result select d.id * (2 - amount) {OUTER} where amount > 0"
    graph.write(z=f"{fact} on conflict (id) do update set id = excluded.id").run()
    assert result(staged) == [1, 2, 4]


def test_a_fresh_copy_of_the_source_stands_for_it(staged, graph):
    graph.write(a=MERGE, copy="create table copy as select * from stage")
    run_with_readers_first(graph.write(z=rebuilt(NEW_IDS.replace("stage", "copy"))))
    assert result(staged) == [NEW]


def test_a_summary_is_built_before_a_report_that_sets_it_against_its_source(staged, graph):
    report = rebuilt("select case when s.id = t.top then s.id else 0 end as id from stage s, total t")
    graph.write(a=report, z="create table total as select id as top from stage group by id having sum(id) > 3").run()
    assert result(staged) == [0, 0, 4]


def test_the_offered_line_leaves_other_readers_after_the_fill(staged, graph):
    graph.write(a=MERGE, b=f"insert into result select d.id {BOTH}", c=f"insert into log {NEW_IDS}")
    assert "readers:" not in graph.obey()
    graph.run()
    assert (result(staged), staged.column("select * from log")) == ([1, 2, 4], [NEW])


RELOAD = "delete from stage; insert into stage select * from tonight"
KEEP = "delete from dim; insert into dim select * from stage"


@pytest.mark.parametrize("keep", [AFTER + KEEP, KEEP])
def test_a_copy_that_goes_before_the_delta_is_made_before_its_original_is_reloaded(staged, graph, keep):
    needs = "" if keep != KEEP else "-- loadplan: {needs: [keep]}\n"
    graph.write(keep=keep, reload=RELOAD, delta=f"{needs}insert into result {NEW_IDS}")
    assert "would compare two equal tables" in graph.obey()
    graph.run()
    assert result(staged) == [5]


def test_a_check_of_a_fresh_copy_can_be_confirmed(staged, graph):
    keep = f"-- loadplan: {{needs: [reload]}}\n{AFTER}{KEEP}"
    graph.write(keep=keep, reload=RELOAD, check=f"insert into result {NEW_IDS}").run()
    assert (result(staged), sorted(staged.column("select id from dim"))) == ([], [1, 5])


@pytest.mark.parametrize(
    ("reader", "rows"),
    [
        ("select d.id from dim d join stage s on s.id = d.id where s.name >= d.name", [1]),
        ("select id from dim where id not in (select id from stage)", [2, 3]),
    ],
)
def test_a_stage_is_reloaded_before_it_is_compared_with_the_table_that_it_feeds(staged, graph, reader, rows):
    run_with_readers_first(graph.write(a=MERGE, reload=RELOAD, z=f"insert into result {reader}"))
    assert result(staged) == rows


@pytest.mark.parametrize(
    ("delta", "load"),
    [
        (
            "with w as (select max(id) as i from log) select s.* from stage s, w where s.id > ifnull(w.i, 0)",
            "id from delta",
        ),
        ("select * from stage where id not in (select id from log)", "s.id from stage s join delta using (id)"),
    ],
)
def test_a_delta_is_rebuilt_before_its_load(staged, graph, delta, load):
    graph.write(a=MOVE, b=f"insert into result select {load}", c=f"create table delta as {delta}")
    run_with_readers_first(graph)
    assert result(staged) == [1, 2, 4]


def test_a_rebuilt_list_of_rows_to_skip_is_offered_before_its_readers(staged, graph):
    skip = "create table skip as select id from dim"
    graph.write(a="insert into result select id from stage where id not in (select id from skip)", z=skip).obey()
    graph.run()
    assert result(staged) == [NEW]


def test_a_comparison_that_stores_nothing_waits(staged, graph):
    assert graph.write(z=REBUILD, a="select * from stage except select * from dim").edges() == {"z>a"}


# Bounds by way of other tables

BOUNDED = "insert into result select id from stage where id > (select id from bounds)"
MOVE = "insert into log select id from stage"


@pytest.mark.parametrize(
    ("bounds", "load"),
    [
        ("create table bounds as select max(id) as id from log", BOUNDED),
        ("create table bounds as select max(id) as id from copy", BOUNDED),
        ("create table bounds as select id from log", BOUNDED.replace(">", "not in")),
    ],
)
def test_a_bound_is_computed_before_its_watermark_moves(staged, graph, bounds, load):
    staged.query("insert into log values (1)")
    graph.write(a=MOVE, bounds=AFTER + bounds, z=load)
    if "copy" in bounds:
        graph.write(copy=f"{AFTER}create table copy as select * from log")
    run_with_readers_first(graph)
    assert result(staged) == [2, 4]


@pytest.mark.parametrize("origin", ["result", "dim"])
def test_a_watermark_waits_for_the_rows_that_it_is_taken_from(staged, graph, origin):
    graph.write(
        a=f"-- loadplan: {{needs: [b]}}\ninsert into log select max(id) from {origin}",
        b="create table delta as select id from dim where id > (select count(*) from log)",
        c="insert into result select * from delta",
        d=REBUILD,
    ).run()
    assert (result(staged), staged.column("select * from log")) == ([1, 2, 4], [4])


def test_the_stage_of_a_list_of_rows_to_skip_goes_first(staged, graph):
    graph.write(
        a="insert into result select id from stage where id not in (select id from skip)",
        b=f"{AFTER}create table skip as select * from raw",
        c="create table raw as select id from dim",
    ).run()
    assert result(staged) == [NEW]


# Guards in procedural code

LOAD = "insert into result select id from stage;"
COUNT = "select count(*) into n from log;"


def block(body):
    return f"do $$ declare n int; done bool; r record; begin {body} end $$"


@pytest.mark.parametrize(
    "body",
    [
        f"if not exists (select 1 from log where id = 1) then {LOAD} end if;",
        f"if exists (select 1 from log) then raise notice 'done'; return; end if; {LOAD}",
        f"if exists (select 1 from log) then null; else {LOAD} end if;",
        f"{COUNT} if n = 0 then {LOAD} end if;",
        f"{COUNT} if n > 0 then insert into dim values (n); return; end if; {LOAD}",
        f"{COUNT} done := n > 0; if not done then {LOAD} end if;",
        f"{COUNT} case n when 0 then {LOAD} else null; end case;",
        f"select id into n from log; if n is null then {LOAD} end if;",
        f"perform 1 from log; if not found then {LOAD} end if;",
        f"if not is_loaded() then {LOAD} end if;",
        "for r in select * from stage loop continue when exists (select from log where id = r.id);"
        "insert into result values (r.id); end loop;",
    ],
)
def test_a_guard_is_tested_before_its_table_is_filled(on, graph, body):
    bench = prepare(on("postgresql"))
    bench.query("create function is_loaded() returns bool language sql as 'select exists (select from log)'")
    run_with_readers_first(graph.write(a=MOVE, z=block(body)))
    assert result(bench) == [1, 2, 4]


def test_a_guard_may_also_skip_a_reload(on, graph):
    bench = prepare(on("postgresql"))
    reload = block(f"if not exists (select from log) then truncate result; {LOAD} end if;")
    run_with_readers_first(graph.write(a=MOVE, z=reload))
    assert result(bench) == [1, 2, 4]


def test_a_guard_in_a_procedure_on_mariadb(on, graph):
    bench = prepare(on("mariadb"))
    bench.query(f"create procedure p() begin declare n int; {COUNT} if n = 0 then {LOAD} end if; end")
    run_with_readers_first(graph.write(a=MOVE, z="call p()"))
    assert result(bench) == [1, 2, 4]


def test_a_guarded_load_that_also_writes_its_log_is_not_put_after_another_writer(on, graph):
    bench = prepare(on("postgresql"))
    load = block(f"if not exists (select from log) then {LOAD} insert into log values (0); end if;")
    assert "their order matters" in graph.write(a=MOVE, z=load).refusal()
    graph.write(a=f"-- loadplan: {{needs: [z]}}\n{MOVE}").run()
    assert result(bench) == [1, 2, 4]


@pytest.mark.parametrize(
    "body",
    [
        f"{COUNT} if n = 0 then raise exception 'empty'; end if; {LOAD}",
        f"{COUNT} if n = 0 then raise notice 'empty'; end if; insert into result select id from stage where n <> 0;",
        f"{COUNT} if n > 0 then {LOAD} end if;",
        f"{COUNT} if n = 0 then return; end if; insert into result select * from log;",
        "for r in select * from stage loop select id into n from log where id = r.id;"
        "if not found then n := -1; end if; insert into result values (n); end loop;",
    ],
)
def test_checks_and_lookups_wait_for_their_table(on, graph, body):
    bench = prepare(on("postgresql"))
    graph.write(z="insert into log values (1), (2), (4)", a=block(body)).run()
    assert result(bench) == [1, 2, 4]


# Numbers after a prefix


@pytest.mark.parametrize(
    ("first", "then"), [("step9_x", "step10_a"), ("V2_1__z", "V2_10__a"), ("V3__z", "v12__a"), ("s_9/x", "s_10/a")]
)
def test_numbers_after_a_common_prefix_decide(staged, graph, first, then):
    graph.write(**{first: "insert into result select id from dim except select id from stage", then: REBUILD}).run()
    assert result(staged) == [DELETED]


def test_an_order_against_prefixed_numbers_is_an_error(staged, graph):
    assert "the numbers put step1_x" in graph.write(step1_x=rebuilt("select * from dim"), step2_y=REBUILD).obey()
    graph.run()
    assert result(staged) == [1, 2, 3]


@pytest.mark.parametrize(("load", "clear"), [("a1_x", "b2_y"), ("1_x", "step2_y"), ("b2b_x", "b3c_y")])
def test_other_numbers_in_names_decide_nothing(staged, graph, load, clear):
    assert "do not tell which goes first" in graph.write(**{load: LOAD, clear: "delete from stage"}).refusal()
