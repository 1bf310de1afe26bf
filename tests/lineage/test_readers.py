"""Scripts that could go before a table's readers or after them, judged by the rows that a run leaves."""

import pytest
from support.workbench import statuses

from loadplan import InvalidError, RefusedError

LOAD, CLEAR = "insert into fact select * from landing", "delete from landing"
BEFORE, AFTER = "-- loadplan: {readers: before}\n", "-- loadplan: {readers: after}\n"
MODIFIERS = [
    CLEAR,
    "delete from landing where i > 0",
    "update landing set i = -i",
    "drop table landing",
    "drop table landing; create table landing (i int)",
    "insert into other select * from landing; delete from landing",
    "insert into landing values (9); delete from landing",
    "create table kept as select * from landing where i > 5; drop table landing; alter table kept rename to landing",
    "create temp table k as select * from landing where i>5; delete from landing; insert into landing select * from k",
]
WATERMARKS = [
    "insert into fact select * from landing where i > (select coalesce(max(i), 0) from other)",
    "insert into fact select * from landing l where not exists (select 1 from other o where o.i = l.i)",
    "insert into fact select * from landing except select * from other",
    "select max(i) from other; insert into fact select * from landing where i > (select count(*) from other)",
    "insert into fact select l.i from landing l left join other o on o.i = l.i where o.i is distinct from l.i",
    "insert into fact select l.i from landing l left join other o on o.i = l.i where coalesce(o.i, 0) <> l.i",
    "insert into fact select l.i from landing l left join other o on o.i = l.i where coalesce(o.i, -1) = -1",
    "insert into fact select l.i from landing l left join other o on o.i = l.i group by l.i having count(o.i) = 0",
    "create temp table w as select * from landing; delete from w where i in (select i from other);"
    "insert into fact select * from w",
]
ADVANCE = "insert into other select i from landing"


def prepare(bench):
    bench.query(
        *(f"create table {name} (i int)" for name in ("landing", "fact", "other")),
        "insert into landing values (1), (2)",
    )
    return bench


@pytest.fixture
def landed(on):
    return prepare(on("sqlite"))


def fact(bench):
    return sorted(bench.column("select * from fact"))


@pytest.mark.parametrize(
    ("load", "later"), [*((LOAD, each) for each in MODIFIERS), *((each, ADVANCE) for each in WATERMARKS)]
)
def test_the_first_line_offered_loses_no_row(warehouse, graph, load, later):
    prepare(warehouse)
    assert "{readers: before}" in graph.write(a=later, z=load).obey()
    graph.run(jobs=1)
    assert fact(warehouse) == [1, 2]


@pytest.mark.parametrize(
    ("load", "later"), [*((LOAD, each) for each in MODIFIERS), *((each, ADVANCE) for each in WATERMARKS)]
)
def test_numbers_decide(landed, graph, load, later):
    graph.write(**{"9_load": load, "10_later": later}).run(jobs=1)
    assert fact(landed) == [1, 2]


@pytest.mark.parametrize(
    ("load", "clean"),
    [
        ("z", "a"),
        ("2-marts/load", "1-clean/x"),
        ("all/1.10_load", "all/1.9_clean"),
        ("2027-03-01_load", "2027-01-02_clean"),
    ],
)
def test_input_is_cleaned_first_if_a_line_or_the_numbers_say_so(landed, graph, load, clean):
    graph.write(**{load: LOAD, clean: AFTER * (clean == "a") + "update landing set i = i * 10"}).run()
    assert fact(landed) == [10, 20]


@pytest.mark.parametrize(("load", "clear"), [("1_load", "1_clear"), ("1_a", "b"), ("x/1_a", "y/2_b"), ("1_2_a", "1_b")])
def test_numbers_that_are_equal_or_not_side_by_side_decide_nothing(landed, graph, load, clear):
    assert "do not tell which goes first" in graph.write(**{load: LOAD, clear: CLEAR}).refusal()


def test_numbers_order_only_scripts_that_share_a_written_table(landed, graph):
    graph.write(**{"1_a": LOAD, "2_b": ADVANCE, "3_c": LOAD, "4_d": "update fact set i = 0", "5_e": LOAD})
    assert graph.edges() == {"1_a~3_c", "1_a>4_d", "3_c>4_d", "4_d>5_e"}


def test_a_numbered_insert_of_missing_keys_waits_for_the_one_before_it(landed, graph):
    landed.query("create table dim (i int, name text)")
    insert = "insert into dim select i, {} from landing where i not in (select i from dim)"
    graph.write(**{"1_real": insert.format("mistyped"), "2_placeholder": insert.format("'unknown'")})
    failed = landed.run()
    graph.write(**{"1_real": insert.format("'real'")})
    assert landed.project.restart(failed.instance).status == "done"
    assert landed.column("select name from dim") == ["real", "real"]


@pytest.mark.parametrize("filler", ["1_fill", "fill"])
def test_a_numbered_clean_up_goes_last_but_needs_a_line_if_the_filler_has_no_number(landed, graph, filler):
    graph.write(**{filler: "insert into landing values (3)", "2_load": LOAD, "3_clear": CLEAR})
    if filler == "fill":
        assert "the numbers put" in graph.obey()
    graph.run()
    assert (fact(landed), landed.column("select * from landing")) == ([1, 2, 3], [])


def test_the_inferred_order_can_be_confirmed_against_the_numbers(landed, graph):
    graph.write(**{"1_load": LOAD, "2_fill": "insert into landing values (3)"})
    offer = "To run 2_fill before 1_load, if 1_load needs what 2_fill does in this run"
    assert offer + ": Add the line '-- loadplan: {needs: [2_fill]}'" in graph.refusal()
    graph.write(**{"1_load": f"-- loadplan: {{needs: [2_fill]}}\n{LOAD}"}).run()
    assert fact(landed) == [1, 2, 3]


def test_an_index_or_a_careful_create_follows_the_numbers(landed, graph):
    scripts = {"1_key": "create unique index k on fact (i)", "2_load": "insert or ignore into fact values (1), (1)"}
    graph.write(**scripts, **{"3_tables": "create table if not exists fact (i int)"}).run()
    assert fact(landed) == [1]


@pytest.mark.parametrize(("header", "rows", "left"), [(AFTER, [3], [3]), (BEFORE, [1, 2, 3], [])])
def test_a_line_says_whether_a_table_is_emptied_before_it_is_filled(landed, graph, header, rows, left):
    graph.write(clear=header + CLEAR, fill="insert into landing values (3)", load=LOAD).run()
    assert (fact(landed), landed.column("select * from landing")) == (rows, left)


@pytest.mark.parametrize("items", ["['*', {run: fill, enabled: false}]", "['*'], exclude: [fill]"])
def test_a_filler_that_does_not_run_decides_nothing(landed, graph, items):
    graph.write(clear=CLEAR, fill="insert into landing values (3)", load=LOAD)
    landed.plan(f"steps: [{{graph: {items}}}]")
    assert "clear empties landing, and load reads it" in graph.refusal()


def test_a_view_between_them_decides_nothing(landed, graph):
    graph.write(clear=CLEAR, view="create view v as select * from landing", load="insert into fact select * from v")
    graph.obey()
    graph.run()
    assert fact(landed) == [1, 2]


def test_a_watermark_holds_for_a_step_that_only_prepares_a_load(landed, graph):
    delta = "create table delta as select * from landing where i > (select count(*) from other)"
    assert "as with a watermark" in graph.write(a="insert into other values (1), (2)", delta=delta).refusal()
    assert "as with a watermark" in graph.write(z="insert into fact select * from delta").obey()
    graph.run()
    assert fact(landed) == [1, 2]


@pytest.mark.parametrize("is_own_script", [False, True])
def test_to_delete_known_rows_from_a_stage_is_to_leave_them_out(landed, graph, is_own_script):
    landed.query("create table stage (i int)")
    stage = "delete from stage; insert into stage select * from landing"
    delete = "delete from stage where i in (select i from other)"
    graph.write(**({"s": stage, "t": AFTER + delete} if is_own_script else {"s": f"{stage}; {delete}"}))
    assert "as with a watermark" in graph.write(a=ADVANCE, z="insert into fact select * from stage").obey()
    graph.run()
    graph.run()
    assert fact(landed) == [1, 2]


@pytest.mark.parametrize(
    "load",
    [
        "delete from fact where i in (select i from other); insert into fact select i from landing",
        "insert into fact select i from landing; delete from fact where i in (select i from other)",
    ],
)
def test_deletes_from_a_target_wait_for_a_copy(landed, graph, load):
    assert graph.write(a="delete from other; insert into other select * from landing", z=load).edges() == {"a>z"}


@pytest.mark.parametrize(
    "copy",
    [
        "delete from other; insert into other select * from landing",
        "drop table other; create table other as select * from landing;\n",
    ],
)
@pytest.mark.parametrize(
    ("load", "rows"),
    [
        ("select l.i - coalesce(o.i, 0) from landing l left join other o on o.i = l.i", [1, 2]),
        ("select i from other where i not in (select i from landing)", [7]),
    ],
)
def test_a_snapshot_may_be_compared_with_its_original_before_it_is_replaced(landed, graph, copy, load, rows):
    landed.query("insert into other values (7)")
    graph.write(a=copy, z=f"insert into fact {load}").obey()
    graph.run()
    assert fact(landed) == rows


@pytest.mark.parametrize(
    ("writer", "load", "rows"),
    [
        ("insert into other select max(i) + 1 from other", "select max(o.i) from landing, other o", [7]),
        (
            "delete from other; insert into other select i from landing",
            "select l.i - coalesce(o.i, 0) from landing l left join other o on o.i = l.i",
            [1, 2],
        ),
    ],
)
def test_a_business_date_or_a_copy_of_some_columns_may_move_after_its_readers(landed, graph, writer, load, rows):
    landed.query("insert into other values (7)")
    graph.write(a=writer, z=f"insert into fact {load}").obey()
    graph.run()
    assert fact(landed) == rows


def test_a_dimension_from_the_same_stage_is_no_snapshot(landed, graph):
    dimension = "delete from other; insert into other select distinct i from landing"
    load = "insert into fact select o.i from landing l left join other o on o.i = l.i"
    assert graph.write(a=dimension, z=load).edges() == {"a>z"}


def test_a_refreshed_variable_may_be_a_watermark(landed, graph):
    landed.configure("variables: {seen: {type: number, refresh: select count(*) from other}}")
    graph.write(a=ADVANCE, z=f"-- loadplan: {{refresh: [seen]}}\n{LOAD} where i > ${{seen}}").obey()
    graph.run()
    assert fact(landed) == [1, 2]


@pytest.mark.parametrize("definition", ["(i int)", "as from other limit 0", "as from landing where i > 5"])
def test_to_replace_a_table_by_no_new_rows_is_to_clear_it(on, graph, definition):
    bench = prepare(on("duckdb"))
    graph.write(a=f"create or replace table landing {definition}", z=LOAD).obey()
    graph.run()
    assert fact(bench) == [1, 2]


def test_to_drop_a_schema_is_to_drop_its_tables(on, graph):
    bench = prepare(on("postgresql"))
    bench.query("create schema s", "alter table landing set schema s")
    graph.write(a="drop schema s cascade; create schema s", z="insert into fact table s.landing").obey()
    graph.run()
    assert fact(bench) == [1, 2]


def test_a_schema_is_rebuilt_every_night_with_nothing_added(on, graph):
    bench = prepare(on("postgresql"))
    graph.write(
        z="drop schema if exists s cascade; create schema s",
        m="create table s.t as table landing",
        a="truncate fact; insert into fact table s.t",
    )
    for _ in range(2):
        graph.run()
        assert fact(bench) == [1, 2]


def test_tables_are_dropped_before_they_are_created(landed, graph):
    graph.write(create_tables="create table t (i int)", drop_tables="drop table if exists t")
    graph.write(load="insert into t select * from landing", mart="insert into fact select * from t")
    assert "so that t is gone after the run" in graph.obey().splitlines()[2]
    graph.run()
    assert fact(landed) == sorted(landed.column("select * from t")) == [1, 2]


def test_a_total_waits_for_the_rows_of_its_table(landed, graph):
    graph.write(a="insert into fact select sum(i) from fact", z=LOAD).run()
    assert fact(landed) == [1, 2, 3]


@pytest.mark.parametrize("value", ["i + 10 from fact", "sum(i) + 10 from fact"])
def test_rows_that_are_carried_forward_are_no_total(landed, graph, value):
    landed.query("insert into fact values (0)")
    carry = f"insert into fact select {value} where i = (select max(i) from fact)"
    assert "To run a before z" in graph.write(a=carry, z=LOAD).refusal()
    graph.write(z=f"-- loadplan: {{needs: [a]}}\n{LOAD}").run()
    assert fact(landed) == [0, 1, 2, 10]


@pytest.mark.parametrize(
    ("dialect", "key", "load"),
    [
        ("sqlite", "create unique index k on fact (i)", "insert or ignore into fact values (1), (1)"),
        ("sqlite", "create unique index k on fact (i)", "replace into fact values (1), (1)"),
        ("postgresql", "alter table fact add unique (i)", "insert into fact values (1), (1) on conflict do nothing"),
    ],
)
def test_an_insert_that_relies_on_a_conflict_waits_for_the_unique_key(on, graph, dialect, key, load):
    bench = on(dialect)
    graph.write(a=load, m=key, z="create table fact (i int)").run()
    assert fact(bench) == [1]


ADD_A_DAY = "insert into control values (1, 1) on conflict (k) do update set day = "
MERGE_A_DAY = "merge into control c using (select 1 as k) s on c.k = s.k when matched then update set day = {} "
MERGE_A_DAY += "when not matched then insert values (1, 1)"
LOAD_A_DAY = f"{LOAD} where i = (select day from control)"


@pytest.mark.parametrize(
    ("dialect", "advance"),
    [
        ("sqlite", ADD_A_DAY + "control.day + 1"),
        ("sqlite", "insert or replace into control select k, day + 1 from control"),
        ("sqlite", "insert or ignore into control values (1, 0); update control set day = day + 1"),
        ("duckdb", MERGE_A_DAY.format("c.day + 1")),
        ("mariadb", "insert into control values (1, 1) on duplicate key update day = day + 1"),
    ],
)
def test_a_control_row_that_an_upsert_advances_may_move_after_its_readers(on, graph, dialect, advance):
    bench = prepare(on(dialect))
    bench.query("create table control (k int primary key, day int)", "insert into control values (1, 1)")
    graph.write(a=advance, z=LOAD_A_DAY).obey()
    for rows in ([1], [1, 2]):
        graph.run()
        assert fact(bench) == rows


@pytest.mark.parametrize(
    ("dialect", "seed"),
    [
        ("sqlite", ADD_A_DAY + "excluded.day"),
        ("duckdb", MERGE_A_DAY.format("s.k")),
        ("mariadb", "insert into control values (1, 1) on duplicate key update day = values(day)"),
    ],
)
def test_an_upsert_of_constants_fills_its_table(on, graph, dialect, seed):
    bench = prepare(on(dialect))
    bench.query("create table control (k int primary key, day int)")
    graph.write(z=seed, a=LOAD_A_DAY).run()
    assert fact(bench) == [1]


def test_an_insert_that_reads_its_target_does_not_commute(landed, graph):
    numbered = "insert into fact select i + (select sum(i) from fact) from landing"
    assert "their order matters" in graph.write(a=numbered, z=LOAD).obey()
    graph.run()
    assert fact(landed) == [1, 2, 4, 5]


@pytest.mark.parametrize(
    "load",
    [
        "insert into fact select l.i + 0 * o.i from landing l, (select max(i) as i from other) o where l.i > o.i",
        "insert into fact select l.i from landing l join other o on l.i <> o.i where o.i = (select max(i) from other)",
        "-- loadplan: {reads: [landing, other], writes: [fact]}\n"
        "insert into fact select * from landing where i > (select max(i) from ${watermark:name})",
    ],
)
@pytest.mark.parametrize("position", ["select max(i) from landing", "values (current_timestamp)"])
def test_a_watermark_is_also_known_by_the_script_that_moves_it(landed, graph, load, position):
    landed.configure("variables: {watermark: {default: other}}")
    landed.query("insert into other values (0)")
    assert "as with a watermark" in graph.write(a=f"insert into other {position}", z=load).obey()
    graph.run()
    assert fact(landed) == [1, 2]


def test_rows_that_the_plan_has_just_loaded_are_not_cleared_unread(landed, graph):
    graph.write(fetch="insert into landing values (4)", clear=CLEAR, fill="insert into landing values (3)", load=LOAD)
    landed.plan("steps: [{run: fetch}, {graph: [clear, fill, load]}]")
    assert "before any step has read the rows that fetch puts there" in graph.refusal()
    graph.write(clear=BEFORE + CLEAR).run()
    assert fact(landed) == [1, 2, 3, 4]


def test_an_append_does_not_run_on_a_source_whose_reload_is_switched_off(landed, graph):
    graph.write(stage=f"{CLEAR}; insert into landing values (3)", load=LOAD).plan("['*', {run: stage, enabled: false}]")
    assert "load would load the same rows twice" in graph.refusal()


def test_a_readers_line_cannot_be_about_an_ignored_table(landed, graph):
    graph.write(clear=BEFORE + CLEAR, load=LOAD).plan(more="ignore_tables: [landing]")
    assert "'readers' has no effect" in graph.refusal()


def test_inserts_that_leave_out_known_rows_or_only_count_them_commute(landed, graph):
    hub = "insert into fact select i from landing l where not exists (select 1 from fact f where f.i = l.i)"
    assert graph.write(a=hub, b=hub).edges() == {"a~b"}
    assert graph.write(a=LOAD, b=f"{LOAD}; select count(*) from fact").edges() == {"a~b"}


def test_a_plain_insert_goes_before_one_that_leaves_out_known_rows(landed, graph):
    graph.write(a=f"{LOAD} except select * from fact", z="insert into fact values (1)").run(jobs=1)
    assert fact(landed) == [1, 2]


@pytest.mark.parametrize(("load", "delete"), ["az", "za"])
def test_the_first_line_offered_deletes_before_it_inserts(landed, graph, load, delete):
    graph.write(**{load: LOAD, delete: "delete from fact where i in (select i from landing)"}).obey()
    graph.run()
    assert fact(landed) == [1, 2]


def test_a_reader_of_a_table_that_is_reloaded_twice_must_say_whose_rows_it_needs(landed, graph):
    landed.query("create table one as select 1 as i")
    reload = "delete from landing; insert into landing select i * {} from one"
    graph.write(fill_a=reload.format(7), fill_b=f"-- loadplan: {{needs: [fill_a]}}\n{reload.format(8)}", load_a=LOAD)
    assert "gets the rows of fill_a: Change its needs to 'needs: [fill_a, load_a]'" in graph.refusal()
    graph.write(fill_b=f"-- loadplan: {{needs: [fill_a, load_a]}}\n{reload.format(8)}")
    assert "{needs: [fill_b]}' at the top of scenarios/load_b.sql" in graph.write(load_b=ADVANCE).refusal()
    graph.write(load_b=f"-- loadplan: {{needs: [fill_b]}}\n{ADVANCE}").run()
    assert (fact(landed), landed.column("select * from other")) == ([7], [8])


@pytest.mark.parametrize("how", ["", "concurrently"])
def test_a_materialized_view_is_refreshed_before_its_readers(on, graph, how):
    bench = prepare(on("postgresql"))
    bench.query("create materialized view m as table landing", "create unique index on m (i)")
    bench.query("update landing set i = i * 10")
    graph.write(a="insert into fact table m", z=f"refresh materialized view {how} m").run()
    assert fact(bench) == [10, 20]


def test_scripts_may_share_a_work_table(landed, graph):
    work = "delete from other; insert into other values ({}); insert into fact select * from other; delete from other"
    graph.write(a=work.format(1), b=work.format(2)).run()
    assert fact(landed) == [1, 2]


# A script that goes after the readers needs all of them


@pytest.fixture
def two_readers(landed, graph):
    return graph.write(load=LOAD, copy=ADVANCE, clear=BEFORE + CLEAR)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"select": "clear"}, "leaves out copy, load"),
        ({"exclude": "copy"}, "leaves out copy"),
        ({"exclude": "clear"}, "would load the same rows twice"),
    ],
)
def test_a_selection_cannot_part_them(two_readers, options, error):
    with pytest.raises(InvalidError, match=error):
        two_readers.bench.run(**options)


def test_it_cannot_be_switched_off_alone(two_readers):
    two_readers.plan("['*', {run: clear, enabled: false}]")
    assert "would load the same rows twice" in two_readers.refusal()


def test_an_append_needs_the_step_that_empties_its_target(landed, graph):
    graph.write(empty="delete from fact", load=LOAD).run()
    with pytest.raises(InvalidError, match="Select empty too"):
        landed.run(select="load")
    graph.run(select="+load")
    assert fact(landed) == [1, 2]
    graph.plan("['*', {run: empty, enabled: false}]")
    assert "empty empties fact, and is switched off" in graph.refusal()


def test_a_reader_is_not_run_again_once_its_input_is_cleared(landed, graph):
    graph.write(load=f"delete from fact; {LOAD}", clear=BEFORE + CLEAR)
    graph.write(mart="insert into other select * from fact join late using (i)").plan(more="restart: all_children")
    assert statuses(landed.run(jobs=1))["clear"] == "done"
    landed.query("create table late (i int)")
    with pytest.raises(RefusedError, match="--failed-only"):
        landed.project.restart(1)
    assert landed.project.restart(1, failed_only=True).status == "done"
    with pytest.raises(RefusedError, match="load needs landing as it was before clear ran"):
        landed.project.restart(1, redo=["load"])
    assert fact(landed) == [1, 2]


def test_a_reader_is_run_again_with_the_step_that_fills_its_input(landed, graph):
    fill = "delete from landing; insert into landing values (3)"
    graph.write(fill=fill, load=f"delete from fact; {LOAD}", clear=f"-- loadplan: {{needs: [load]}}\n{CLEAR}").run()
    assert landed.project.restart(1, redo=["fill"]).status == "done"
    assert fact(landed) == [3]


def test_a_fix_cannot_make_a_step_read_a_table_that_is_already_cleared(landed, two_readers):
    two_readers.write(copy="insert into other select * from landnig")
    assert statuses(landed.run(jobs=1))["clear"] == "done"
    two_readers.write(copy=ADVANCE)
    for redo in ([], ["clear"]):
        with pytest.raises(RefusedError, match="--redo clear --force   # only after you have put those rows back"):
            landed.project.restart(1, redo=redo)
    landed.query("insert into landing values (1), (2)")
    assert landed.project.restart(1, redo=["clear"], force=True).status == "done"
    assert fact(landed) == landed.column("select * from other") == [1, 2]


@pytest.mark.parametrize(("left_out", "error"), [("move", "load those rows twice"), ("load", "miss those rows")])
def test_a_selection_cannot_part_a_watermark_from_the_load_behind_its_stage(landed, graph, left_out, error):
    landed.query("create table stage (i int)", "insert into other values (0)")
    graph.write(
        stage="delete from stage; insert into stage select * from landing where i > (select i from other)",
        load="insert into fact select * from stage",
        move="update other set i = (select max(i) from stage)",
        report="drop table if exists report; create table report as select * from stage",
    )
    with pytest.raises(InvalidError, match=error):
        landed.run(exclude=left_out)
    graph.run(exclude="report")
    assert (fact(landed), landed.column("select * from other")) == ([1, 2], [2])


def test_a_reader_that_is_switched_off(landed, two_readers):
    two_readers.plan("['*', {run: copy, enabled: false}]")
    assert "copy is switched off" in two_readers.refusal()
    two_readers.plan("['*', {run: copy, enabled: false}, {run: load, enabled: false}]")
    assert set(statuses(landed.run()).values()) == {"skipped"}
    assert landed.column("select * from landing") == [1, 2]


@pytest.mark.parametrize(
    "steps",
    [
        "[{graph: ['*', {run: copy, on_error: ignore}]}]",
        "[{run: copy, on_error: ignore}, {graph: [load, clear]}]",
        "[{parallel: [{run: copy}], max_errors: 1}, {graph: [load, clear]}]",
        "[{graph: [load, clear, {name: s, serial: [{run: copy}], on_error: ignore}]}]",
        "[{run: load}, {run: copy, on_error: ignore}, {run: clear}]",
    ],
)
def test_a_failure_that_is_let_pass_still_holds_it_back(landed, two_readers, steps):
    two_readers.write(copy="insert into missing select * from landing")
    landed.plan(f"steps: {steps}")
    report = landed.run()
    assert (report.status, "copy has not succeeded" in report.error) == ("error", True)
    assert landed.column("select * from landing") == [1, 2]


def test_a_reader_that_is_marked_done_or_not_chosen_holds_nothing_back(landed, two_readers):
    two_readers.write(load="insert into missing select * from landing")
    landed.plan("""
        variables: {full: {default: "no"}}
        steps: [{case: full, when: [{equals: "yes", steps: [{run: copy}]}]}, {graph: [load, clear]}]
    """)
    assert statuses(landed.run())["clear"] == "blocked"
    landed.project.mark_done("p", "load", force=True)
    assert landed.project.restart("p").status == "done"
    assert landed.column("select * from landing") == []


@pytest.mark.parametrize(
    ("steps", "when"),
    [
        ("[{graph: [load, clear]}, {run: copy}]", "after"),
        ("[{parallel: [{graph: [load, clear]}, {run: copy}]}]", "beside"),
    ],
)
def test_a_reader_elsewhere_in_the_plan_must_come_first(landed, two_readers, steps, when):
    landed.plan(f"steps: {steps}")
    assert f"copy runs {when} it" in two_readers.refusal()


# Declared tables


def test_needs_alone_do_not_tell_who_waits_for_a_step(landed, graph):
    path = landed.write("scenarios/z.sh", "# loadplan: {needs: []}\ntrue")
    assert "{writes: [TABLE]}" in graph.write(a=LOAD).obey()
    path.write_text(path.read_text().replace("TABLE", "land*"))
    assert graph.edges() == {"z>a"}


@pytest.mark.parametrize(
    ("name", "error"),
    [("landnig", "Did you mean 'landing'?"), ("s.landing", "Did you mean 'landing'?"), ("x*", "matches no table")],
)
def test_a_declared_table_must_be_known(landed, graph, name, error):
    landed.write("scenarios/z.sh", f"# loadplan: {{reads: [], writes: ['{name}']}}\necho landing")
    assert error in graph.write(a=LOAD).refusal()


def test_a_declared_table_may_be_one_that_only_unseen_code_creates(landed, graph):
    landed.write("scenarios/z.sh", "# loadplan: {reads: [], writes: [one, two]}\necho create table two")
    landed.write("scenarios/a.sh", "# loadplan: {reads: [one], writes: []}\ntrue")
    assert graph.edges() == {"z>a"}


def test_a_table_is_not_emptied_ahead_of_dynamic_sql_that_may_only_update_it(landed, graph):
    landed.configure("variables: {source: {default: landing}}")
    update = "-- loadplan: {reads: [], writes: [landing]}\nupdate ${source:name} set i = i * 10"
    assert "their order matters" in graph.write(a=CLEAR, m=update, z=LOAD).refusal()
    graph.write(a=BEFORE + CLEAR, m=AFTER + update).run()
    assert fact(landed) == [10, 20]


def test_unseen_code_may_fill_the_table_that_its_script_empties(on, graph):
    bench = prepare(on("postgresql"))
    fill = "truncate landing; do $$ begin execute 'insert into landing values (' || 7 || ')'; end $$"
    graph.write(z=f"-- loadplan: {{reads: [], writes: [landing]}}\n{fill}", a=LOAD).run()
    assert fact(bench) == [7]


def test_a_script_that_belongs_between_its_readers_is_offered_needs(landed, graph):
    graph.write(a=LOAD, b="create table copy as select * from landing", z="delete from landing where 1 = 1")
    refusal = graph.refusal()
    assert "{readers: before}" in refusal
    offer = "To run a before z, if landing gets rows from outside the plan"
    assert f"{offer}: Add the line '-- loadplan: {{needs: [a]}}' at the top of scenarios/z.sql." in refusal
