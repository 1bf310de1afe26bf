"""Orders that a folder shows by itself: by a driver script that includes the others, and by numbered names."""

import pytest

LOAD = "insert into f select id from src"
CLEAR = "delete from f"


def driver(*names):
    return "".join(f".read {name}.sql\n" for name in names)


def rows(bench):
    return bench.column("select id from f order by id")


@pytest.fixture
def loaded(on):
    bench = on("sqlite")
    bench.query("create table src as select 1 id", "create table f as select 0 id")
    return bench


@pytest.mark.parametrize("line", ["-- .read old.sql", "/*\n.read scenarios/old.sql\n*/", ""])
def test_a_script_that_the_driver_leaves_out_is_asked_about(loaded, graph, line):
    graph.write(main=f"{line}\n{driver('clear', 'load')}", clear=CLEAR, load=LOAD, old=LOAD)
    assert "--exclude old" in graph.refusal()
    graph.run(exclude=["old"])
    assert rows(loaded) == [1]
    graph.run(select=["main"])
    assert rows(loaded) == [1]
    graph.write(old=f"-- loadplan: {{needs: [main]}}\n{LOAD}").run()
    assert rows(loaded) == [1, 1]


def test_an_include_in_a_comment_counts_without_a_shared_table(loaded, graph):
    graph.write(main=f"-- .read copy.sql\n{driver('load')}", load=LOAD, copy="create table g as select * from f")
    assert "switched off its include of copy" in graph.refusal()
    graph.write(main=driver("load")).run()
    assert loaded.column("select id from g order by id") == [0, 1]


def test_an_unlisted_script_that_fills_the_source_is_asked_about(loaded, graph):
    graph.write(main=driver("load"), load=LOAD, seed="insert into src values (9)")
    assert "--exclude seed" in graph.refusal()


@pytest.mark.parametrize("work", ["", "create table if not exists log (i int);\n"])
@pytest.mark.parametrize(("chosen", "expected"), [("daily", [0, 1]), ("full", [1])])
def test_of_two_drivers_one_is_chosen(loaded, graph, work, chosen, expected):
    graph.write(daily=driver("load"), full=work + driver("reset", "load"), reset=CLEAR, load=LOAD)
    assert "daily and full may be alternatives" in graph.refusal()
    graph.run(select=[chosen])
    assert rows(loaded) == expected


def test_two_drivers_run_in_full_if_one_needs_the_other(loaded, graph):
    graph.write(full=driver("reset", "load"), reset=CLEAR, load=LOAD)
    graph.write(daily=f"-- loadplan: {{needs: [full]}}\n{driver('load')}").run()
    assert rows(loaded) == [1, 1]


def test_drivers_with_different_settings_are_alternatives(loaded, graph):
    graph.write(a=f"pragma foreign_keys = on;\n{driver('load')}", b=driver("load"), load=LOAD)
    assert "with different settings" in graph.refusal()


@pytest.mark.parametrize("top", [{}, {"main": driver("staging", "marts")}])
def test_drivers_of_successive_layers_need_no_line(loaded, graph, top):
    graph.write(staging=driver("stage"), marts=driver("clear", "load"), clear=CLEAR, load=LOAD, **top)
    graph.write(stage="insert into src values (2)").run()
    assert rows(loaded) == [1, 2]


def test_a_driver_that_only_creates_tables_leaves_the_loaders_alone(loaded, graph):
    graph.write(setup=driver("ddl"), ddl="create table g (id int)", load="insert into g select id from src").run()
    assert loaded.column("select id from g") == [1]


@pytest.mark.parametrize(
    ("dialect", "prepare", "load"),
    [
        ("sqlite", "create temp table src as select 7 id", LOAD),
        ("sqlite", 'create table temp."src" as select 7 id', LOAD),
        ("sqlite", "insert into src (rowid, id) values (7, 0)", "insert into f values (last_insert_rowid())"),
        ("duckdb", "create or replace temp view src as select 7 id", LOAD),
        ("duckdb", "create table g (i int); set variable n = 7", "insert into f select getvariable('n')"),
        ("postgresql", "select 7 id into temp src", LOAD),
        ("postgresql", "create schema s; set search_path = s, public; create table src as select 7 id", LOAD),
    ],
)
def test_session_state_reaches_the_next_include(on, graph, dialect, prepare, load):
    bench = on(dialect)
    bench.query("create table src as select 1 id", "create table f (id int)")
    graph.write(main=driver("prepare", "load"), prepare=prepare, load=load).run()
    assert rows(bench) == [7]


def test_a_computed_variable_is_computed_once(on, graph):
    bench = on("duckdb")
    bench.query("create table f as select 1 id")
    add = "insert into f select getvariable('n') + 1"
    graph.write(main=f"set variable n = (select max(id) from f);\n{driver('a', 'b')}", a=add, b=add).run()
    assert rows(bench) == [1, 2, 2]


def test_scripts_that_set_up_their_own_session_stay_steps(loaded, graph):
    own = "pragma foreign_keys = on; create temp table w as select id from src; insert into f select id from w"
    graph.write(main=driver("a", "b"), a=own, b=own).run()
    assert [step.name for step in loaded.project.show("p").steps][-2:] == ["a", "b"]
    assert rows(loaded) == [0, 1, 1]


def test_a_script_in_a_shared_session_cannot_be_a_step_too(loaded, graph):
    graph.write(main=driver("prepare", "load"), prepare="create temp table src as select 7 id", load=LOAD)
    graph.plan("['*', load]")
    assert "share one session" in graph.refusal()


@pytest.mark.parametrize(
    "names",
    [
        ("01a_x", "01b_a"),
        ("1b_x", "2_a"),
        ("step1a_x", "step1b_a"),
        ("2_x", "10_a"),
        ("01load", "02clean"),
        ("etl_step_01_x", "etl_step_02_a"),
        ("Step 1 - x", "Step 2 - a"),
        ("01_a_x", "01_b_a"),
        ("dw2_load_1_x", "dw2_load_2_a"),
        ("LoadStep2X", "LoadStep3A"),
        ("fix_2023", "fix_2024"),
    ],
)
def test_numbered_names_decide(loaded, graph, names):
    graph.write(**dict(zip(names, ("update f set id = id + 1", "update f set id = id * 2"), strict=True))).run()
    assert rows(loaded) == [2]


@pytest.mark.parametrize(
    "names",
    [
        ("015_x", "02_a"),
        ("105_x", "20_a"),
        ("1.15_x", "1.2_a"),
        ("3pl_load", "4_a"),
        ("01_x", "01a_y"),
        ("keep_01", "reload_02"),
        ("a_second", "b_first"),
        ("icd9", "icd10"),
        ("d_x", "f_a"),
    ],
)
def test_doubtful_numbers_decide_nothing(loaded, graph, names):
    graph.write(**dict(zip(names, ("update f set id = id + 1", "update f set id = id * 2"), strict=True)))
    assert "their order matters" in graph.refusal()


@pytest.mark.parametrize(
    "names", [("etl_step_02_x", "etl_step_03_a"), ("keep_01", "reload_02"), ("keep1", "add2"), ("dw_5_x", "dw_15_a")]
)
def test_an_order_against_step_numbers_is_asked_about(loaded, graph, names):
    assert "the numbers put" in graph.write(**{names[0]: "create table g as select * from f", names[1]: LOAD}).obey()
    graph.run()
    assert loaded.column("select id from g") == [0]


@pytest.mark.parametrize(
    "names",
    [
        ("icd9", "icd10"),
        ("sales_2023", "sales_2024"),
        ("2023_sales", "2024_rates"),
        ("sales_2024_01", "sales_2024_02"),
        ("sales_20240101", "sales_20240201"),
        ("3pl_report", "4pl_load"),
        ("f_sales", "s_orders"),
        ("fact_01_x", "dim_02_a", "dim_01_b"),
        ("top_10", "last_30_days", "other"),
    ],
)
def test_other_numbers_do_not_contradict_the_tables(loaded, graph, names):
    graph.write(**dict(zip(names, ("create table g as select * from f", LOAD, "select 1"), strict=False))).run()
    assert loaded.column("select id from g order by id") == [0, 1]


def test_a_selected_driver_is_restarted_as_one(loaded, graph):
    graph.write(
        daily=driver("load"), full=driver("reset", "load"), reset=CLEAR, load="insert into f select id from new"
    )
    assert loaded.run(select=["daily"]).status != "done"
    loaded.query("create table new as select 5 id")
    assert loaded.json("restart", "p")["status"] == "done"
    assert rows(loaded) == [0, 5]


@pytest.mark.parametrize("line", [".open other.db", ".shell true", ".read missing.sql", ".read setup.inc"])
def test_a_driver_is_refused_for_a_command_as_any_script_is(loaded, graph, line):
    loaded.write("scenarios/setup.inc", ".open other.db\n")
    graph.write(main=f"{line}\n{driver('clear', 'load')}", clear=CLEAR, load=LOAD)
    assert "is not supported" in graph.refusal() or "cannot find missing.sql" in graph.refusal()
    assert rows(loaded) == [0]


@pytest.mark.parametrize("line", [r"\if false", r"\c other", r"\gset", r"\! true"])
def test_a_driver_does_not_lose_a_psql_command(on, graph, line):
    on("postgresql").query("create table f (id int)")
    assert "is not supported" in graph.write(main=f"{line}\n\\ir clear.sql\n", clear=CLEAR).refusal()


def test_harmless_commands_and_a_final_exit_leave_the_scripts_as_steps(loaded, graph):
    graph.write(main=f".bail on\n.print go\n{driver('clear', 'load')}.exit\n", clear=CLEAR, load=LOAD)
    assert graph.edges() == {"clear>load"}


@pytest.mark.parametrize(("excluded", "expected"), [("daily", [1]), ("full", [0, 1])])
def test_an_excluded_driver_leaves_the_scripts_of_the_other(loaded, graph, excluded, expected):
    graph.write(daily=driver("load"), full=driver("reset", "load"), reset=CLEAR, load=LOAD).run(exclude=[excluded])
    assert rows(loaded) == expected


@pytest.mark.parametrize("outer", ["select 1", driver("main", "copy")])
def test_an_excluded_driver_takes_its_scripts_with_it(loaded, graph, outer):
    graph.write(main=driver("clear", "load"), clear=CLEAR, load=LOAD, copy="create table g as select 5 id", outer=outer)
    graph.run(exclude=["main"])
    assert (rows(loaded), loaded.column("select id from g")) == ([0], [5])
