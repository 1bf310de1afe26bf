"""A comment that states the opposite of the inferred order causes a question."""

import pytest

KEEP = "create table kept as select * from price"


@pytest.fixture
def priced(on, graph):
    bench = on("sqlite")
    bench.query("create table price as select 10 as v")
    graph.write(load="delete from price; insert into price select v from source", other="select 1")
    bench.query("create table source as select 11 as v")
    return bench


@pytest.mark.parametrize(
    "comment",
    [
        "-- Must run BEFORE load.sql",
        "/* Keeps the prices.\n * Run it before\n * scenarios/load.sql. */",
        "-- load runs after this script",
        "-- After this, run `load`.",
        "-- Never run after load!",
        "-- after other, and before load",
    ],
)
def test_the_first_line_offered_follows_the_comment(priced, graph, comment):
    assert "a comment in keep says" in graph.write(keep=f"{comment}\n{KEEP}").obey()
    graph.run()
    assert priced.column("select v from kept") == [10]


def test_the_comment_of_a_shell_script_counts(priced, graph):
    priced.write("scenarios/dump.sh", "# loadplan: {reads: [price], writes: []}\n# Run before load.sql\ntrue")
    assert "a comment in dump says" in graph.refusal()


@pytest.mark.parametrize(
    "comment",
    [
        "-- Must run after load.sql",
        "-- load.sql runs before this one",
        "-- Do not run before load",
        "-- Prices before tax. See load.sql",
        "-- before other.sql",
        "select 'x -- before load';",
        "-- loadplan: {needs: [load]}\n-- Must run before load.sql",
    ],
)
def test_other_comments_and_a_confirmed_order_are_not_asked_about(priced, graph, comment):
    graph.write(keep=f"{comment}\n{KEEP}").run()
    assert priced.column("select v from kept") == [11]


def test_a_name_that_is_also_a_table_may_mean_its_rows(priced, graph):
    graph.write(kept=KEEP, report="-- the day before kept starts\ncreate table report as select * from kept").run()
    assert priced.column("select v from report") == [11]


def test_a_comment_decides_nothing(priced, graph):
    assert (
        "their order matters"
        in graph.write(fix="-- after load.sql\ndelete from price; insert into price values (1)").refusal()
    )
