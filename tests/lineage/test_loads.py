"""Inferred order as users meet it: selections, failures, folders, the cache, show and check."""

import re

import pytest
from support.workbench import statuses

from loadplan import Project

T, FILL = "create table t (i int)", "insert into t values (1)"
DB = ("--db", "sqlite:///db.sqlite")


@pytest.fixture
def chain(on, graph):
    on("sqlite")
    scripts = {
        "stage/a": "-- loadplan: {keywords: [daily]}\ncreate table a as select 1 as i",
        "hub/b": "create table b as select * from a",
        "mart/c": "-- loadplan: {keywords: [daily]}\ncreate table c as select * from b",
        "mart/d": "create table d as select 1 as i",
    }
    return graph.write(**scripts)


@pytest.mark.parametrize(
    ("options", "edges"),
    [
        ({"select": "+hub/b"}, {"stage/a>hub/b"}),
        ({"select": "hub/b+"}, {"hub/b>mart/c"}),
        ({"select": "+layer:mart"}, {"stage/a>hub/b", "hub/b>mart/c"}),
        ({"select": "keyword:daily"}, {"stage/a>mart/c"}),
        ({"exclude": "layer:hub"}, {"stage/a>mart/c"}),
    ],
)
def test_selectors_follow_tables(chain, options, edges):
    assert chain.edges(**options) == edges


def test_a_graph_can_ask_for_all_that_a_script_needs(chain):
    chain.plan("['+mart/c']")
    assert statuses(chain.bench.run()) == {"stage/a": "done", "hub/b": "done", "mart/c": "done"}


def test_order_holds_across_a_step_that_is_switched_off(chain):
    chain.write(**{"stage/a": "create table a as select * from missing"}).plan("['*', {run: hub/b, enabled: false}]")
    chain.bench.query("create table b (i int)")
    assert statuses(chain.bench.run())["mart/c"] == "blocked"


def test_an_appender_that_fails_blocks_readers_but_not_other_appenders(warehouse, graph):
    graph.write(z=T, a="insert into t select * from missing", b=FILL, r="select * from t")
    assert statuses(warehouse.run()) == {"z": "done", "a": "error", "b": "done", "r": "blocked"}
    graph.write(a=FILL)
    assert warehouse.project.restart("p").status == "done"
    assert warehouse.column("select * from t") == [1, 1]


@pytest.mark.parametrize("middle", ["enabled: false", "needs: [broken]"])
def test_appenders_take_turns_past_one_that_does_not_run(on, graph, middle):
    bench = on("postgresql")
    bench.query(T)
    slow = f"select pg_sleep(0.1); {FILL}"
    graph.write(a=slow, b=FILL, c=FILL, broken="select 1 / 0", x="select 1")
    graph.plan(f"[x, broken, {{run: a, needs: [x]}}, {{run: b, {middle}}}, {{run: c, needs: [x]}}]")
    report = bench.run()
    first, second = sorted((report.step("a"), report.step("c")), key=lambda step: step.start)
    assert first.end <= second.start


def test_show_explains_and_draws_each_edge(on, graph):
    bench = on("sqlite")
    bench.query(T, "create view v as select * from t")
    graph.write(a=FILL, b=FILL, r="select * from v")
    assert "after a, which writes t (used through v)" in bench.cli("show", "p").stdout
    chart = bench.cli("show", "p", "--mermaid").stdout
    names = dict(re.findall(r'(s\d+)\["(.*)"\]', chart))
    arrows = {names[a] + arrow + names[b] for a, arrow, b in re.findall(r"(s\d+) (\S+>) (s\d+)", chart)}
    assert arrows == {"a-.->b", "a-->r", "b-->r"}


def test_a_folder_runs_and_restarts_with_no_project(on):
    bench = on("sqlite")
    (bench.folder / "loadplan.yaml").unlink()
    bench.write("load/z.sql", f"{T}; {FILL}")
    bench.write("load/sub/m.sql", "create table u as select oops from t")
    bench.write("load/a.sql", "create table v as select * from u")
    failed = bench.json("run", "load", *DB, code=1)
    assert (failed["plan"], failed["failed_or_blocked"]) == ("load", 2)
    bench.write("load/sub/m.sql", "create table u as select i from t")
    assert bench.json("restart", "load")["status"] == "done"
    assert bench.column("select * from v") == [1]


def test_a_file_that_only_includes_others_hands_on_its_settings(on, graph):
    bench = on("postgresql")
    bench.query("create schema s")
    graph.write(
        all="set search_path = s;\n\\echo go\n\\i z.sql\n\\i a.sql", z=f"{T}; {FILL}", a="create table u as table t"
    )
    graph.write(last="-- loadplan: {needs: [all]}\nselect 1")
    assert graph.edges() == {"z>a", "z>last", "a>last"}
    assert bench.project.show("p").notes == ["scenarios/all.sql only includes other scripts, so it is left out."]
    graph.run()
    assert bench.column("table s.u") == [1]


def test_a_file_that_includes_one_from_elsewhere_runs_them_all(on, graph):
    bench = on("sqlite")
    bench.write("lib/tables.sql", T)
    graph.write(all=".read lib/tables.sql\n.read z.sql", z=FILL, a="-- loadplan: {needs: [z]}\nselect 1")
    assert graph.edges() == {"all>a"}
    graph.run()
    assert bench.column("select * from t") == [1]


def test_the_cache_follows_all_that_a_scan_depends_on(on, graph):
    bench = on("duckdb")
    bench.write("lib/part.sql", "from t")
    graph.write(y="create table u (i int)", z=T, a="from t", b=".read lib/part.sql", c="from v")
    assert graph.edges() == {"z>a", "z>b"}
    graph.write(a="from u")
    bench.write("lib/part.sql", "from u")
    bench.query(T, "create view v as from t")
    assert graph.edges() == {"y>a", "y>b", "z>c"}
    (bench.folder / ".loadplan/lineage.cache").write_bytes(b"\x92 broken")
    assert graph.edges() == {"y>a", "y>b", "z>c"}


def test_the_cache_keeps_no_path_that_only_a_stored_view_names(on, graph):
    bench = on("duckdb")
    bench.write("token_s3cret.csv", "i\n1\n")
    bench.query("create table landed (i int)", f"create view v as from read_csv('{bench.folder}/token_s3cret.csv')")
    graph.write(z="insert into landed from v", a="from landed")
    assert graph.edges() == {"z>a"}
    cached = (bench.folder / ".loadplan/lineage.cache").read_bytes()
    assert b"landed" in cached
    assert b"s3cret" not in cached


def test_the_cache_forgets_that_a_variable_was_unknown(on, graph):
    bench = on("duckdb")
    graph.write(z=T, a="select ${day:%Y}, ${day} from t")
    assert graph.edges(exclude="a") == set()
    bench.configure("variables: {day: {type: date, default: 2020-01-01}}")
    assert graph.edges() == {"z>a"}


@pytest.mark.parametrize(
    ("steps", "warning"),
    [
        ("[{run: r}, {run: w}]", "r reads t before w has written it"),
        ("[{run: c}, {run: r}, {run: w}]", "r reads t before w has written it"),
        ("[{parallel: [{run: w}, {run: r}]}]", "r reads t while w may still be writing it"),
        ("[{run: r}, {graph: [c, w]}]", "r reads t before c"),
        ("[{run: c}, {run: w}, {run: r}]", None),
        ("[{graph: [r, w, c]}]", None),
        ("[{run: r}, {run: w, enabled: false}]", None),
        ("[{serial: [{run: r}, {run: w}], ignore_tables: [t]}]", None),
    ],
)
def test_check_warns_of_a_tree_that_reads_early(on, graph, steps, warning):
    bench = on("sqlite")
    graph.write(c=T, w=FILL, r="select * from t")
    bench.plan(f"steps: {steps}")
    found = [each.message for each in bench.project.check().warnings]
    assert [message[: len(warning)] for message in found] == [warning] if warning else not found


WATERMARK = {
    "load": "insert into facts select i from t where i > (select hi from mark)",
    "ranged": "insert into facts select i from t where i > (select lo from mark) and i <= (select hi from mark)",
    "move": "update mark set hi = (select max(i) from t)",
    "rewrite": "delete from mark; insert into mark select 0, max(i) from t",
    "shift": "update mark set lo = hi, hi = (select max(i) from t)",
    "from_target": "update mark set hi = (select coalesce(max(i), 0) from facts)",
}


@pytest.mark.parametrize(
    ("steps", "is_right"),
    [
        ("load move", True),
        ("load rewrite", True),
        ("from_target load", True),
        ("shift ranged", True),
        ("move load", False),
        ("rewrite load", False),
    ],
)
def test_check_warns_of_just_those_orders_of_a_watermark_that_lose_rows(on, graph, steps, is_right):
    bench = on("sqlite")
    bench.query(T, "create table facts (i int)", "create table mark as select 0 as lo, 0 as hi")
    graph.write(**WATERMARK)
    bench.plan(f"steps: {[{'run': name} for name in steps.split()]}")
    found = [each.message for each in bench.project.check().warnings]
    for number in (1, 2):
        bench.query(f"insert into t values ({number})")
        bench.run()
    assert (bench.column("select i from facts order by i") == [1, 2]) == is_right
    assert ["moves the watermark mark before load" in each for each in found] == ([] if is_right else [True])


@pytest.mark.parametrize(
    ("steps", "advice"),
    [
        ("[{parallel: [{run: load}, {run: move}]}]", "A watermark or a clean-up goes after its readers"),
        ("[{run: move, readers: after}, {run: load}]", None),
    ],
)
def test_check_never_advises_to_move_a_watermark_first(on, graph, steps, advice):
    bench = on("sqlite")
    graph.write(**WATERMARK)
    bench.plan(f"steps: {steps}")
    assert [advice in each.message for each in bench.project.check().warnings] == ([True] if advice else [])


@pytest.mark.parametrize("example", ["starter", "case", "dimensions", "incremental", "mark-done", "demo"])
def test_check_finds_nothing_in_the_examples(tmp_path, example):
    assert Project.init(tmp_path / "example", example).check().warnings == []


def test_the_order_of_includes_settles_the_tables_that_scripts_share(on, graph):
    bench = on("sqlite")
    graph.write(
        z=f"{T}; {FILL}",
        y="create table earlier as select i from t",
        x="update t set i = i * 10",
        w=FILL,
        v="create table later as select i from t",
        free="create table other (i int)",
    )
    assert "their order matters" in graph.refusal()
    graph.write(all="".join(f".read {name}.sql\n" for name in ("z", "y", "x", "w", "v", "free")))
    assert {"y>x", "y>w", "x>w", "w>v"} <= graph.edges()
    assert not any("free" in edge for edge in graph.edges())
    assert bench.project.show("p").steps[-3].why["y"] == "which scenarios/all.sql includes first and also uses t"
    graph.run()
    assert (bench.column("select * from earlier"), bench.column("select * from later")) == ([1], [10, 1])
    graph.write(rival=".read w.sql\n.read x.sql")
    assert "their order matters" in graph.refusal()


def test_a_script_that_is_included_twice_runs_twice(on, graph):
    bench = on("sqlite")
    graph.write(all=".read z.sql\n.read a.sql\n.read a.sql", z=T, a=FILL)
    graph.run()
    assert bench.column("select * from t") == [1, 1]


def test_included_scripts_get_the_constants_of_the_one_that_includes_them(on, graph):
    bench = on("postgresql")
    graph.write(all="\\set n 7\n\\i z.sql\n\\unset n", z="create table t as select :n as i")
    graph.run()
    assert bench.column("table t") == [7]


@pytest.mark.parametrize("listing", ["show tables", "from information_schema.tables", "from duckdb_tables()"])
def test_a_script_that_only_lists_tables_goes_last(on, graph, listing):
    on("duckdb")
    graph.write(a=listing, z=T, b=f"create table u (i int); {listing}")
    assert graph.edges() == {"z>a", "b>a"}


def test_a_file_that_is_no_part_of_the_load_is_told_how_to_leave(bench):
    bench.write("sql/a.sql", T)
    bench.write("sql/tools/notes.sh", "exit 1")
    assert "--exclude tools/notes\n" in bench.cli("run", "sql", *DB, code=2).stderr
    for selector in ("*.sh", "sql/tools/notes.sh"):
        assert "not by file. Write tools/notes." in bench.cli("run", "sql", *DB, "--exclude", selector, code=2).stderr
    assert "write: sql --select a\n" in bench.cli("run", "sql/a.sql", *DB, code=2).stderr
    assert bench.json("run", "sql", "--select", "a", *DB)["status"] == "done"
