"""`replace` changes no other table through a foreign key, unless that is accepted."""

import pytest

DIALECTS = ["sqlite", "postgresql", "mariadb", "mysql"]


def enforce_keys(bench):
    if bench.dialect == "sqlite":
        bench.write(
            "loadplan.yaml", f"connections: {{db: {{url: '{bench.url}', on_connect: pragma foreign_keys = on}}}}"
        )
    return bench


def tables(on, dialect, action="cascade", enforces=True):
    bench = enforce_keys(on(dialect)) if enforces else on(dialect)
    bench.query(
        "create table c (id int, part int, v text, primary key (id, part))",
        f"create table o (n int, id int, part int, foreign key (id, part) references c (id, part) on delete {action})",
        "insert into c values (1, 2, 'old')",
    )
    return bench


def load(bench, keys="mode: replace", text="id,part,v\n1,2,new\n", source="file: c.csv"):
    bench.write("c.csv", text)
    bench.write("scenarios/c.yaml", f"mapping: {{from: {{{source}}}, into: c, {keys}}}")
    return bench.project.run("c", fresh=True)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(("action", "left"), [("cascade", []), ("set null", [None])])
def test_replace_stops_before_a_key_acts(on, dialect, action, left):
    bench = tables(on, dialect, action)
    bench.query("insert into o values (7, 1, 2)")
    assert f"(on delete {action})" in load(bench, "mode: replace, allow_empty: true", "").error
    assert "mode: merge" in load(bench, source="sql: select * from c").error
    assert load(bench, "mode: merge, key: [id, part]").status == "done"
    assert load(bench, text="id,part,v\n1,2,last\n").error.endswith("restart 4 --accept no_cascade")
    assert (bench.column("select v from c"), bench.column("select id from o")) == (["new"], [1])
    assert bench.project.restart(4, accept="no_cascade").status == "done"
    assert (bench.column("select v from c"), bench.column("select id from o")) == (["last"], left)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_graph_replaces_a_table_to_which_no_row_refers(on, dialect):
    bench = tables(on, dialect)
    bench.query("insert into o values (7, 1, null)")
    assert load(bench).status == "done"
    bench.write("scenarios/o.sql", "insert into o values (8, 1, 2)")
    assert bench.run("steps: [{graph: [{run: o}, {run: c}]}]").error is None
    assert bench.column("select n from o order by n") == [7, 8]
    bench.write("scenarios/clear.sql", "delete from o")
    assert bench.run("steps: [{run: clear}, {run: c}, {run: o}]").error is None
    assert bench.column("select n from o") == [8]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_key_within_the_table_is_no_obstacle(on, dialect):
    bench = enforce_keys(on(dialect))
    bench.query(
        "create table c (id int primary key, up int, foreign key (up) references c (id) on delete set null)",
        "insert into c values (1, null), (2, 1)",
    )
    assert load(bench, text="id,up\n3,\n").status == "done"
    assert bench.column("select id from c") == [3]


def test_sqlite_keys_count_only_where_they_are_enforced(on):
    bench = tables(on, "sqlite", enforces=False)
    bench.query("create table p (a int, b int, foreign key (a, b) references C on delete cascade)")
    bench.query("insert into p values (1, 2)")
    assert load(bench).status == "done"
    enforce_keys(bench)
    assert "(on delete cascade)" in load(bench).error
    assert bench.column("select a from p") == [1]


def test_a_key_to_a_partition_counts(on):
    bench = on("postgresql")
    bench.query(
        "create table c (id int primary key) partition by list (id)",
        "create table c1 partition of c default",
        "create table o (id int references c1 on delete cascade)",
        "insert into c values (1)",
        "insert into o values (1)",
    )
    assert "o (on delete cascade)" in load(bench, text="id\n1\n").error
    assert bench.column("select id from o") == [1]
