"""Steps that touch tables which they do not declare."""

import pytest
from support.workbench import statuses

from loadplan import RefusedError

FILL = "insert into ${t:name} values (1)"
COPY = "delete from copy; insert into copy select n from t"
HIDDEN_COPY = "insert into copy select n from ${t:name}"


def test_a_hidden_read_is_rolled_back_and_the_offered_line_fixes_it(load):
    load.tables("t", "copy")
    load.hide(a_reader=f"insert into copy values (0); {HIDDEN_COPY}")
    load.write(m_writer="insert into t values (1)")
    error = load.caught("a_reader")
    assert "reports that a_reader reads " in error
    assert "Its transaction was rolled back." in error
    assert load.rows("copy") == []
    load.obey(error)
    assert load.restart().status == "done"
    assert load.rows("copy") == [0, 1]
    load.succeeds()


def test_a_reader_that_ran_before_a_hidden_write_must_run_again(load):
    load.tables("t", "copy")
    load.write(a_reader=COPY)
    load.hide(m_writer=FILL)
    error = load.caught("m_writer")
    assert "--redo a_reader" in error
    assert load.rows("t") == []
    load.obey(error)
    for force in (False, True):
        with pytest.raises(RefusedError, match="--redo a_reader"):
            load.restart(force=force)
    assert load.restart(redo=["a_reader"], force=True).status == "done"
    assert load.rows("copy") == [1]


def test_a_step_that_was_seen_to_append_is_not_redone_without_force(load):
    load.tables("t", "u")
    load.hide(a_reader="insert into ${u:name} select count(*) from ${t:name}", m_writer=FILL)
    load.obey(load.caught("m_writer"))
    with pytest.raises(RefusedError, match="may load its rows twice"):
        load.restart(redo=["a_reader"])
    assert load.rows("u") == [0]


def test_a_reader_that_has_not_begun_is_held_back(load):
    load.tables("t", "copy")
    load.hide(a_writer=FILL)
    load.write(m_reader="insert into copy select count(*) from t", n_other="create table other (n integer)")
    report = load.run()
    assert statuses(report) == {"a_writer": "error", "m_reader": "error", "n_other": "done"}
    load.obey(load.caught("a_writer", report))
    assert load.restart().status == "done"
    assert load.rows("copy") == [1]


@pytest.mark.parametrize(("reader", "writer"), [("a", "b"), ("b", "a")])
def test_two_steps_that_both_hide_the_table(load, reader, writer):
    load.tables("t", "copy")
    load.hide(**{reader: f"delete from copy; {HIDDEN_COPY}", writer: FILL})
    error = load.caught("b")
    assert f"{reader} must run after {writer}" in error
    load.obey(error)
    assert load.restart(redo=["a"] * (reader == "a"), force=True).status == "done"
    assert load.rows("copy") == load.rows("t") == [1]


def test_two_such_steps_at_once(load_on):
    load = load_on("postgresql")
    load.tables("t", "copy")
    # Each has done its work before either goes on to commit.
    meet = "do $$ begin perform nextval('s'); while (select last_value from s) < 2 loop end loop; end $$"
    load.bench.query("create sequence s")
    load.hide(reader=f"{HIDDEN_COPY}; {meet}", writer=f"{FILL}; {meet}")
    report = load.run(jobs=2)
    assert sorted(step.return_code for step in report.steps if step.is_leaf) == ["0", "WRONG_ORDER"]
    assert "reader must run after writer" in report.error


def test_what_an_earlier_run_saw_still_counts(load_on):
    load = load_on("sqlite")
    load.tables("t", "copy")
    load.hide(a_reader=HIDDEN_COPY)
    load.hide(m_writer="insert into ${t:name} values (1, 2)")
    assert load.run().step("m_writer").return_code == "FAILED"
    load.hide(m_writer=FILL)
    load.caught("m_writer", load.restart())
    load.write(m_writer="insert into t values (1)")
    with pytest.raises(RefusedError, match="a_reader must run after m_writer"):
        load.restart()


def test_a_script_that_no_longer_touches_the_table_restarts_as_it_is(load_on):
    load = load_on("sqlite")
    load.tables("t", "u", "copy")
    load.write(a_reader=COPY)
    load.hide(m_writer=FILL)
    load.caught("m_writer")
    load.hide(m_writer="insert into ${u:name} values (1)")
    assert load.restart().status == "done"


def test_hidden_tables_that_change_no_order_pass(load):
    load.tables("t", "u", "copy", "log")
    load.plan(more="ignore_tables: [u]")
    load.write(a="insert into t values (1)", c="insert into log select n from u")
    load.write(b=f"-- loadplan: {{needs: [a], writes: [copy]}}\n{HIDDEN_COPY}; insert into ${{u:name}} values (1)")
    load.succeeds()
    assert load.rows("copy") == [1]


def test_an_order_that_is_the_reverse_of_the_right_one(load):
    load.tables("t", "u", "copy")
    load.hide(a=f"{HIDDEN_COPY}; insert into u values (1)")
    load.write(b="insert into t select n from u")
    assert "cycle" in load.caught("a")
    assert load.rows("u") == []


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgresql"])
def test_a_hidden_clean_up_may_belong_on_either_side(load_on, dialect):
    load = load_on(dialect)
    load.tables("t", "copy")
    load.bench.query("insert into t values (1)")
    load.hide(a_clear="delete from ${t:name}")
    load.write(m_load="insert into copy select n from t")
    error = load.caught("a_clear")
    assert error.index("To run m_load before a_clear") < error.index("To run a_clear before m_load")
    load.obey(error)
    assert load.restart().status == "done"
    assert (load.rows("copy"), load.rows("t")) == ([1], [])


@pytest.mark.parametrize("passing", ["retry: {attempts: 2}", "on_error: ignore"])
def test_no_retry_or_ignore_lets_it_pass(load_on, passing):
    load = load_on("sqlite")
    load.tables("t", "copy")
    load.write(a_reader=COPY)
    load.write(m_writer=f"-- loadplan: {{reads: [], writes: [], {passing}}}\n{FILL}")
    report = load.run()
    load.caught("m_writer", report)
    assert [each.step for each in load.bench.project.logs()] == ["a_reader", "m_writer"]


def test_a_task_of_a_procedure_whose_errors_are_ignored(load):
    load.tables("t", "u", "copy")
    load.write(a_reader=COPY)
    tasks = f"""
      - {{name: first, sql: 'insert into u values (1)'}}
      - {{name: hidden, sql: '{FILL}', on_error: ignore}}
      - {{name: last, sql: 'delete from u'}}
    """
    load.bench.write("scenarios/m_writer.yaml", f"reads: []\nwrites: []\nprocedure: {tasks}")
    load.caught("m_writer")
    assert (load.rows("t"), load.rows("u")) == ([], [1])


def test_a_task_that_is_fed_rows(load):
    load.tables("t", "copy")
    load.write(a_reader=COPY)
    task = "{name: fed, source: {sql: 'select 1 as n'}, sql: 'insert into ${t:name} values (${row.n})'}"
    load.bench.write("scenarios/m_writer.yaml", f"reads: []\nwrites: []\nprocedure: [{task}]")
    load.caught("m_writer")
    assert load.rows("t") == []


@pytest.mark.parametrize("target", ["into: copy, mode: append", "into: {file: out.csv}"])
def test_a_mapping(load, target):
    load.tables("t", "copy")
    mapping = f"{{from: {{sql: 'select n from ${{t:name}}'}}, {target}}}"
    load.bench.write("scenarios/a_reader.yaml", f"reads: []\nwrites: []\nmapping: {mapping}")
    load.write(m_writer="insert into t values (1)")
    assert "a_reader must run after m_writer" in load.caught("a_reader")


def test_steps_in_containers_count_for_every_graph_around_them(load_on):
    load = load_on("duckdb")
    load.tables("t", "u", "copy")
    hidden = f"{{name: hidden, sql: '{HIDDEN_COPY}', reads: [], writes: [copy]}}"
    inner = f"{{name: inner, graph: [{hidden}, {{name: other, sql: 'insert into u values (1)'}}]}}"
    load.plan(f"[{{name: box, serial: [{inner}]}}, {{name: writer, sql: 'insert into t values (1)'}}]")
    assert "Add 'needs: [writer]' to the step box." in load.caught("hidden")


@pytest.mark.parametrize("dialect", ["postgresql", "mariadb"])
def test_work_that_has_committed_fails_all_the_same(load_on, dialect):
    load = load_on(dialect)
    load.tables("t", "copy")
    load.write(a_reader=COPY)
    if dialect == "postgresql":
        load.hide(m_writer="do $$ begin execute format('insert into %I values (1)', 't'); commit; end $$")
    else:
        load.hide(m_writer="create or replace table ${t:name} as select 1 as n")
    error = load.caught("m_writer")
    assert "its work has committed" in error
    with pytest.raises(RefusedError, match="a_reader must run after m_writer"):
        load.restart(failed_only=True)
    load.obey(error)
    with pytest.raises(RefusedError, match="--redo a_reader"):
        load.restart(failed_only=True)
    assert load.restart(failed_only=True, redo=["a_reader"], force=True).status == "done"
    assert load.rows("copy") == load.rows("t") == [1]


def test_a_view_that_changes_during_the_run_is_not_taken_as_confirmed(load_on):
    load = load_on("sqlite")
    load.tables("t", "u", "copy")
    load.bench.query("create view v as select n from u")
    load.write(a_reader="insert into copy select n from v", m_writer="insert into t values (1)")
    swap = "import sqlite3; sqlite3.connect('db.sqlite').executescript('drop view v; create view v as select n from t')"
    load.bench.write("swap.py", swap)
    first = "{name: swap, shell: 'if [ -e swap ]; then python3 swap.py; fi'}"
    load.bench.plan(f"steps: [{first}, {{graph: ['*']}}]")
    load.succeeds()
    load.bench.write("swap", "")
    load.caught("a_reader")


def test_confirmed_scripts_are_asked_about_again_only_after_a_change(load_on, monkeypatch):
    from loadplan.databases.witnesses.duckdb import DuckDbWitness

    load, asked, planned = load_on("duckdb"), [], DuckDbWitness.planned
    monkeypatch.setattr(DuckDbWitness, "planned", lambda self, sql: asked.append(sql) or planned(self, sql))
    load.tables("t", "copy")
    load.write(a="insert into t values (1)", b="insert into copy select n from t")
    counts = []
    for change in (None, None, "create view v as select n from t", None):
        if change:
            load.bench.query(change)
        load.succeeds()
        counts.append(len(asked))
    assert counts == [2, 2, 4, 4]


def test_partitions_that_are_made_during_the_run(load_on):
    load = load_on("postgresql")
    load.bench.query("create table t (n integer) partition by list (n)", "create table copy (n integer)")
    make = "execute format('create table if not exists %I partition of t for values in (1)', 'part')"
    load.write(
        a_make=f"-- loadplan: {{reads: [], writes: [t]}}\ndo $$ begin {make}; end $$",
        m_fill="-- loadplan: {needs: [a_make]}\ninsert into t values (1)",
        n_fill="-- loadplan: {needs: [a_make]}\ninsert into t values (1)",
        o_reader=COPY,
    )
    load.succeeds()
    assert load.rows("copy") == [1, 1]
    load.hide(p_late="do $$ begin execute format('insert into %I values (1)', 'part'); end $$")
    load.caught("p_late")


def test_a_procedure_that_commits_inside_our_transaction(load_on):
    load = load_on("mariadb")
    load.tables("t", "u", "copy")
    body = "insert into u values (1); start transaction; execute immediate concat('insert into ', name, ' values (1)');"
    load.bench.query(f"create procedure p(name text) begin {body} end")
    load.write(a_reader=COPY)
    load.hide(m_writer="call p('t')")
    report = load.run()
    assert report.status == "error"
    assert "a_reader must run after m_writer" in report.step("m_writer").error
    assert "Some of its work has committed" in report.step("m_writer").error


def test_a_hidden_clean_up_does_not_follow_a_reader_whose_failure_was_ignored(load_on):
    load = load_on("sqlite")
    load.tables("t", "copy")
    load.bench.query("insert into t values (1)")
    load.write(load="-- loadplan: {on_error: ignore}\ninsert into copy select missing from t")
    load.write(clear="-- loadplan: {needs: [load], writes: []}\ndelete from ${t:name}")
    assert "load reads t before it, and has not succeeded" in load.caught("clear")
    assert load.rows("t") == [1]


DECLARES = "-- loadplan: {reads: [], writes: [t]}\n"


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgresql"])
def test_a_declared_write_that_adds_no_rows_rows_is_not_taken_for_a_fill(load_on, dialect):
    load = load_on(dialect)
    load.tables("t", "u", "copy")
    load.bench.query("insert into t values (1)")
    clear = "insert into ${u:name} values (1); update ${t:name} set n = 2; delete from ${t:name}"
    load.write(clear=DECLARES + clear, reader=COPY)
    load.obey(load.caught("clear"))
    assert load.restart().status == "done"
    assert (load.rows("copy"), load.rows("t")) == ([1], [])


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgresql"])
@pytest.mark.parametrize("header", ["", "-- loadplan: {transaction: false}\n"])
def test_a_declared_write_may_empty_its_table_and_fill_it_again(load_on, dialect, header):
    load = load_on(dialect)
    load.tables("t", "copy")
    load.bench.query("insert into t values (1)")
    load.write(z=header + DECLARES + "delete from ${t:name}; insert into ${t:name} values (2)", reader=COPY)
    load.succeeds()
    assert load.rows("copy") == [2]


@pytest.mark.parametrize("read_first", [False, True])
def test_a_hidden_read_is_seen_on_either_side_of_dynamic_ddl_that_commits(load_on, read_first):
    load = load_on("mariadb")
    load.tables("t", "u", "copy")
    texts = ["truncate table u", "insert into copy select n from t"]
    load.hide(a="".join(f"execute immediate lower('{text}');" for text in (texts[::-1] if read_first else texts)))
    load.write(b="insert into t values (1)")
    report = load.run()
    assert "a must run after b" in report.step("a").error
    assert "Some of its work has committed" in report.step("a").error


def test_a_declared_read_that_does_not_happen_settles_no_order_of_writers(load):
    load.tables("t", "u", "copy")
    load.write(
        fill="insert into t values (1)",
        middle="-- loadplan: {reads: [t], writes: [u], readers: after}\ninsert into ${u:name} values (1)",
        raise_all="update t set n = n + (select count(*) from u)",
    )
    error = load.caught("middle")
    assert "reports that middle does not read " in error
    assert "so their order matters" in error
    assert load.rows("u") == []
    load.obey(error[error.index("To run fill before raise_all") :])
    assert load.restart().status == "done"
    assert load.rows("t") == [2]


def test_a_declared_read_that_happens_settles_the_order_of_writers(load):
    load.tables("t", "u")
    load.write(
        fill="insert into t values (1)",
        middle="-- loadplan: {reads: [t], writes: [u], readers: after}\ninsert into u select n from ${t:name}",
        raise_all="update t set n = n + (select count(*) from u)",
    )
    load.succeeds()
    assert load.rows("t") == [2]


def test_a_declared_read_that_does_not_happen_is_harmless_where_it_settles_nothing(load):
    load.tables("t", "u")
    load.write(z="insert into t values (1)")
    load.write(a="-- loadplan: {reads: [t], writes: [u]}\ninsert into ${u:name} values (2)")
    load.succeeds()
    assert (load.rows("t"), load.rows("u")) == ([1], [2])


def test_a_hidden_reader_is_offered_both_sides_of_a_readers_line(load_on):
    load = load_on("sqlite")
    load.tables("t", "copy")
    load.bench.query("insert into t values (1)")
    load.hide(a_backup=HIDDEN_COPY)
    load.write(clean="-- loadplan: {readers: after}\ndelete from t")
    error = load.caught("a_backup")
    assert "a_backup must run after clean" in error
    load.obey(error[error.index("To run a_backup before clean") :])
    assert load.restart().status == "done"
    assert (load.rows("copy"), load.rows("t")) == ([1], [])


def test_a_selection_is_judged_by_the_whole_graph(load):
    load.tables("t", "copy")
    load.write(a_reader=COPY)
    load.hide(m_writer=FILL)
    load.obey(load.caught("m_writer", load.run(select=["m_writer"])))
    assert load.rows("t") == []
    assert load.restart().status == "done"
    assert load.rows("t") == [1]


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgresql"])
def test_a_hidden_append_does_not_run_without_the_step_that_clears_its_table(load_on, dialect):
    load = load_on(dialect)
    load.tables("t")
    load.write(clear="delete from t", fill=f"-- loadplan: {{reads: [], writes: [], needs: [clear]}}\n{FILL}")
    load.succeeds()
    assert "Select clear too" in load.caught("fill", load.run(select=["fill"]))
    assert load.rows("t") == [1]
