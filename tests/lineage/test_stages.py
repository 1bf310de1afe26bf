"""Tables that are emptied, filled and read in one run."""

import pytest

CLEAR = "delete from stage"
FILL = "insert into stage select * from source"
LOAD = "insert into fact select * from stage"


def prepare(bench):
    bench.query("create table source as select 2 as i", "create table stage as select 1 as i", "create table fact (i)")
    return bench


def for_rows_from_outside(graph, **scripts):
    """Add the line that the refusal offers for a table that gets rows from outside."""
    offer = "if stage gets rows from outside the plan: Add the line '-- loadplan: {readers: before}'"
    assert f"{offer} at the top of scenarios/clear.sql" in graph.write(**scripts).refusal()
    return graph.write(clear=f"-- loadplan: {{readers: before}}\n{scripts['clear']}")


@pytest.mark.parametrize("clear", [CLEAR, "drop table stage; create table stage (i int)", f"{CLEAR}; delete from log"])
def test_the_first_line_offered_empties_a_stage_before_it_is_filled(on, graph, clear):
    bench = prepare(on("sqlite"))
    bench.query("create table log (i)")
    assert "if stage holds only" in graph.write(clear=clear, fill=FILL, load=LOAD).obey().splitlines()[1]
    graph.run()
    assert bench.column("select i from fact") == [2]


def test_a_fill_that_is_switched_off_does_not_put_the_emptying_first(on, graph):
    bench = prepare(on("sqlite"))
    graph.write(clear=CLEAR, fill=f"-- loadplan: {{enabled: false}}\n{FILL}", load=LOAD).obey()
    graph.run()
    assert bench.column("select i from fact") == [1]


def test_a_line_is_offered_that_keeps_rows_that_came_from_outside(on, graph):
    bench = prepare(on("sqlite"))
    for_rows_from_outside(graph, clear=CLEAR, fill=FILL, load=LOAD).run()
    assert (bench.column("select i from fact order by i"), bench.column("select i from stage")) == ([1, 2], [])


@pytest.mark.parametrize(
    "scripts",
    [
        {"clear": f"-- loadplan: {{readers: after}}\n{CLEAR}", "fill": FILL, "load": LOAD},
        {"clear": CLEAR, "fill": f"-- loadplan: {{needs: [clear]}}\n{FILL}", "load": LOAD},
        {"1_clear": CLEAR, "2_fill": FILL, "3_load": LOAD},
        {"fill": f"{CLEAR}; {FILL}", "load": LOAD},
        {"clear": CLEAR, "fill": FILL, "load": f"delete from fact; {LOAD}"},
    ],
)
def test_the_emptying_goes_first_if_that_is_shown_or_no_reader_keeps_rows(on, graph, scripts):
    bench = prepare(on("sqlite"))
    graph.write(**scripts).run()
    assert bench.column("select i from fact") == [2]


@pytest.mark.parametrize(
    ("scripts", "loaded"),
    [
        ([FILL, LOAD, CLEAR, f"{FILL} union all select 3", LOAD, CLEAR], [1, 2, 2, 3]),
        ([CLEAR, FILL, LOAD, CLEAR, f"{FILL} union all select 3", LOAD], [2, 2, 3]),
        ([f"{CLEAR}; {FILL}", LOAD, f"{CLEAR}; insert into stage values (3)", LOAD], [2, 3]),
    ],
)
def test_numbers_may_use_a_stage_twice(on, graph, scripts, loaded):
    bench = prepare(on("sqlite"))
    graph.write(**{f"{number}_step": text for number, text in enumerate(scripts, 7)}).run()
    assert bench.column("select i from fact order by i") == loaded


def test_numbers_that_clear_rows_unread_are_refused(on, graph):
    prepare(on("sqlite"))
    graph.write(**{f"{number}_step": text for number, text in enumerate([FILL, CLEAR, FILL, LOAD, CLEAR])})
    assert "the numbers put" in graph.refusal()


ENSURE = "create table if not exists stage (i int)"
REBUILD = "drop table fact; create table fact as select i from stage"


@pytest.mark.parametrize(
    ("scripts", "loaded"),
    [
        ({"clear": f"{ENSURE}; {CLEAR}", "load": LOAD}, [1]),
        ({"clear": f"{ENSURE}; {CLEAR}", "fill": FILL, "load": LOAD}, [1, 2]),
        ({"clear": CLEAR, "load": REBUILD}, [1]),
        ({"clear": "drop table stage; create table stage as select * from stage_template", "load": LOAD}, [1]),
        ({"clear": f"{CLEAR}; insert into stage select * from empty_stage", "fill": FILL, "load": LOAD}, [1, 2]),
    ],
)
def test_a_landing_table_is_loaded_however_it_is_cleared(on, graph, scripts, loaded):
    bench = prepare(on("sqlite"))
    bench.query("create table stage_template (i int)", "create table empty_stage (i int)")
    for_rows_from_outside(graph, **scripts) if FILL in scripts.values() else graph.write(**scripts).obey()
    graph.run()
    assert (bench.column("select i from fact order by i"), bench.column("select i from stage")) == (loaded, [])


def test_a_copy_of_a_table_of_templates_is_a_load(on, graph):
    bench = prepare(on("sqlite"))
    bench.query("create table template as select 5 as i")
    fill = "create table stage_template as select * from template"
    graph.write(fill=fill, load="insert into fact select * from stage_template").run()
    assert bench.column("select i from fact") == [5]


@pytest.mark.parametrize(
    ("other", "load"),
    [("delete from fact", LOAD), ("create table one as select 1 as n", f"{REBUILD}, one")],
)
def test_another_table_does_not_put_the_clearing_of_a_landing_table_first(on, graph, other, load):
    bench = prepare(on("sqlite"))
    graph.write(setup=f"{ENSURE}; {CLEAR}; {other}", load=load)
    assert "Move what clears stage to a script of its own, with 'readers: before'" in graph.refusal()
    graph.write(setup=other, clear=f"-- loadplan: {{readers: before}}\n{CLEAR}").run()
    assert (bench.column("select i from fact"), bench.column("select i from stage")) == ([1], [])


def test_the_line_offered_for_a_script_that_clears_two_tables_puts_it_first(on, graph):
    bench = prepare(on("sqlite"))
    graph.write(setup=f"{CLEAR}; delete from fact", load=LOAD).obey()
    graph.run()
    assert bench.column("select i from fact") == []


DEFAULT_ROW = "insert into stage values (0)"
RESET = f"drop table stage; create table stage (i int); {DEFAULT_ROW}"


@pytest.mark.parametrize(
    ("scripts", "loaded"),
    [
        ({"clear": RESET, "load": LOAD}, [1]),
        ({"clear": f"{CLEAR}; insert into stage select 0 union all select -1", "load": LOAD}, [1]),
        ({"clear": f"{CLEAR}; insert into stage select * from (values (0))", "load": LOAD}, [1]),
        ({"clear": f"{RESET}; create table seen as select count(*) from source", "load": LOAD}, [1]),
        ({"clear": RESET, "fill": FILL, "load": LOAD}, [1, 2]),
        ({"clear": CLEAR, "fill": DEFAULT_ROW, "load": REBUILD}, [0, 1]),
        ({"clear": CLEAR, "fill": "insert or replace into stage values (0)", "load": REBUILD}, [0, 1]),
    ],
)
def test_constants_do_not_put_the_clearing_of_a_landing_table_first(on, graph, scripts, loaded):
    bench = prepare(on("sqlite"))
    for_rows_from_outside(graph, **scripts) if FILL in scripts.values() else graph.write(**scripts).obey()
    graph.run()
    assert bench.column("select i from fact order by i") == loaded


def test_a_default_row_that_is_added_once_does_not_put_the_clearing_first(on, graph):
    bench = prepare(on("sqlite"))
    fill = "insert into stage select 0 where not exists (select 1 from stage where i = 0)"
    graph.write(clear=CLEAR, fill=fill, load=REBUILD).obey()
    graph.run()
    assert bench.column("select i from fact order by i") == [0, 1]


def test_a_reset_with_a_default_row_keeps_rows_that_arrived_after_the_load(on, graph):
    bench = prepare(on("sqlite"))
    needs = "-- loadplan: {readers: before, needs: [between]}"
    graph.write(load=LOAD, between="-- loadplan: {needs: [load]}\nselect * from absent", clear=f"{needs}\n{RESET}")
    instance = bench.run().instance
    bench.query("insert into stage values (5)", "create table absent (i)")
    assert bench.project.restart(instance).status != "done"
    assert bench.column("select i from stage order by i") == [1, 5]


@pytest.mark.parametrize(
    "scripts",
    [
        {"load": "update fact set i = 9 where i in (select i from stage)"},
        {"load": "delete from fact where i in (select i from stage); update fact set i = 9 where i = 1"},
        {
            "work": "create table work as select 0 as i",
            "mark": "-- loadplan: {readers: after}\nupdate work set i = (select min(i) from stage)",
            "load": "update fact set i = 9 from work where work.i = fact.i",
        },
    ],
)
def test_a_reader_that_updates_or_deletes_gets_rows_that_came_from_outside(on, graph, scripts):
    bench = prepare(on("sqlite"))
    bench.query("insert into fact values (1)")
    for_rows_from_outside(graph, clear=CLEAR, fill=FILL, **scripts).run()
    assert bench.column("select i from fact where i = 1") == []


@pytest.mark.parametrize(
    ("scripts", "loaded"),
    [
        ({"seed": RESET, "load": REBUILD}, [0]),
        ({"seed": RESET, "load": "insert into fact select s.i + c.i from source s join stage c on c.i < s.i"}, [2]),
        ({"seed": f"{RESET}; {FILL}", "load": LOAD}, [0, 2]),
        ({"seed": f"{CLEAR}; insert into stage select 7 from source", "load": LOAD}, [7]),
        ({"seed": "create table code (i); insert into code values (3)", "load": LOAD.replace("stage", "code")}, [3]),
        ({"clear": CLEAR, "default": DEFAULT_ROW, "fill": FILL, "load": REBUILD}, [0, 2]),
    ],
)
def test_lists_of_codes_and_stages_with_a_default_row_are_filled_first(on, graph, scripts, loaded):
    bench = prepare(on("sqlite"))
    graph.write(**scripts).run()
    assert bench.column("select i from fact order by i") == loaded


NEXT_DAY = "delete from today; insert into today select i from tomorrow"
ADVANCE = "update tomorrow set i = i + 1"


@pytest.mark.parametrize(
    ("advance", "query"),
    [
        (f"{NEXT_DAY}; {ADVANCE}", "select stage.i from stage join today using (i)"),
        (f"{NEXT_DAY}; {ADVANCE}", "select today.i from stage, today"),
        (f"{ADVANCE}; {NEXT_DAY}", "select stage.i from stage join today using (i)"),
    ],
)
def test_a_business_date_that_is_copied_from_a_counter_moves_after_the_load(on, graph, advance, query):
    bench = prepare(on("sqlite"))
    bench.query("create table today as select 1 as i", "create table tomorrow as select 2 as i")
    graph.write(advance=advance, load=f"insert into fact {query}").obey()
    graph.run()
    assert bench.column("select i from fact") == [1]


@pytest.mark.parametrize("query", ["select i from stage", "select stage.i from one join stage on stage.i > one.n"])
def test_a_stage_of_a_corrected_source_is_filled_first(on, graph, query):
    bench = prepare(on("sqlite"))
    bench.query("create table one as select 1 as n")
    graph.write(fill=f"update source set i = i * 2; {CLEAR}; {FILL}", load=f"insert into fact {query}").run()
    assert bench.column("select i from fact") == [4]


WORK = {"make": "create table work as select 3 as i", "load": "insert into fact select * from work"}


def test_a_plain_drop_goes_after_a_plain_create_and_its_readers(on, graph):
    bench = prepare(on("sqlite"))
    graph.write(**WORK, drop="drop table work").run()
    graph.run()
    assert bench.column("select i from fact") == [3, 3]


def test_a_plain_drop_that_was_meant_to_go_first_loses_nothing(on, graph):
    bench = prepare(on("sqlite"))
    bench.query("create table work as select 1 as i")
    graph.write(**WORK, drop="drop table work")
    assert bench.run().status != "done"
    assert (bench.column("select i from work"), bench.column("select i from fact")) == ([1], [])


@pytest.mark.parametrize(
    "scripts",
    [
        {"1_drop": "drop table work", "2_make": WORK["make"], "3_load": WORK["load"]},
        {**WORK, "drop": "drop table work", "make": f"-- loadplan: {{needs: [drop]}}\n{WORK['make']}"},
    ],
)
def test_numbers_and_needs_put_a_plain_drop_first(on, graph, scripts):
    bench = prepare(on("sqlite"))
    bench.query("create table work as select 1 as i")
    graph.write(**scripts).run()
    assert bench.column("select i from fact") + bench.column("select i from work") == [3, 3]


@pytest.mark.parametrize(
    "scripts", [{"drop": "drop table if exists work"}, {"make": "create or replace table work as select 3 as i"}]
)
def test_a_drop_that_works_in_either_place_is_asked_about(on, graph, scripts):
    on("duckdb")
    assert "their order matters" in graph.write(**WORK | {"drop": "drop table work"} | scripts).refusal()
