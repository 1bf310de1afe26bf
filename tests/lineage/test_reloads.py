"""The steps that reload a table run together, and reloads of disjoint slices need no order."""

import pytest

from loadplan import InvalidError

EU, US = "insert into f select * from eu", "insert into f select * from us"
BOTH = [(1, "eu"), (2, "us")]
LIMIT = "year(current_date) - 9000"
PURGE = f"delete from f where i < {LIMIT}"
HIDDEN = "-- loadplan: {reads: [], writes: [f]}\nselect * from query(lower('SELECT 1'))"


def prepare(bench):
    bench.query(
        *(f"create table {name} (i int, r varchar(9))" for name in ("f", "eu", "us", "src")),
        "insert into eu values (1, 'eu')",
        "insert into us values (2, 'us')",
        *(f"insert into {name} values (1, 'eu'), (2, 'us')" for name in ("f", "src")),
    )
    return bench


@pytest.fixture
def loaded(warehouse):
    return prepare(warehouse)


@pytest.fixture
def local(on):
    return prepare(on("duckdb"))


def rows(bench):
    return [tuple(row) for row in bench.query("select i, r from f order by i")]


def write(graph, scripts):
    return graph.write(**{f"{at}_{name}": text for at, (name, text) in enumerate(scripts.items(), 1)})


RELOADS = [
    {"clear": "delete from f", "eu": EU, "us": US},
    {"clear": "delete from f where i >= 1", "eu": EU, "us": US},
    {"clear": "create or replace table f (i int, r text)", "eu": EU, "us": US},
    {"clear": "drop table f", "create": "create table f (i int, r text)", "eu": EU, "us": US},
    {"clear": "create or replace table f as select * from eu", "us": US},
    {"clear": f"delete from f; {EU}", "us": US},
    {"clear": f"delete from f where i >= 1; {EU}", "us": US},
]


@pytest.mark.parametrize("scripts", RELOADS)
@pytest.mark.parametrize(("excluded", "harm"), [("*_clear", "the same rows twice"), ("*_us", "would then be missing")])
def test_a_selection_cannot_split_a_reload(local, graph, scripts, excluded, harm):
    write(graph, scripts)
    with pytest.raises(InvalidError, match=harm):
        local.run(exclude=excluded)
    assert rows(local) == BOTH
    graph.run(select="*_clear+")
    assert rows(local) == BOTH


@pytest.mark.parametrize(
    ("clear", "fill"),
    [
        (HIDDEN, US),
        ("select * from query(lower('SELECT 1'))", f"-- loadplan: {{needs: [1_clear]}}\n{US}"),
        ("delete from f where i < 100", US),
        ("delete from f where year(current_date) - i < 9000", US),
        ("delete from f where i < year(now()) + 1", US),
        ("delete from f where i < year(now()) and r = 'us'", US),
        ("delete from f where i < (select max(year(now())) from us)", US),
        ("delete from f where i < year(now())", f"{US} where i < year(now())"),
        ("delete from f where i < year(now())", f"{US} where year(current_date) > i"),
        ("delete from f where i < year(now())", "insert into f select * from early"),
        ("delete from f where i < year(now())", f"{US} where i between 0 and year(current_date)"),
        (f"{PURGE}; delete from f where i = 2", US),
        ("insert into src select * from f; delete from f", US),
        ("delete from f; insert into f values (0, ''); insert into src select * from f; delete from f", US),
        ("merge into f using eu on f.i <> eu.i when matched then delete when not matched then insert", US),
        ("delete from f", f"{US}; delete from f where i < 0"),
        ("delete from f", f"{PURGE}; {US}"),
    ],
)
def test_a_fill_needs_each_earlier_step_that_may_remove_its_rows(local, graph, clear, fill):
    local.query("create view early as select * from us where i < year(now())")
    write(graph, {"clear": clear, "us": fill})
    with pytest.raises(InvalidError, match="Select 1_clear too"):
        local.run(select="2_us")
    assert rows(local) == BOTH


def test_a_declared_write_needs_the_fills_that_follow_it(local, graph):
    write(graph, {"clear": HIDDEN, "us": US, "report": "create table report as from f"})
    with pytest.raises(InvalidError, match=r"1_clear may remove rows from f.* Select 2_us too"):
        local.run(exclude="2_us")
    graph.plan("['*', {run: 1_clear, enabled: false}]")
    graph.run()
    assert rows(local) == [*BOTH, (2, "us")]


def test_the_needs_of_one_fill_lack_the_other_fills(local, graph):
    graph.write(clear="delete from f", eu=EU, us=US)
    with pytest.raises(InvalidError, match="Select us too"):
        local.run(select="+eu")
    graph.run(select=["+eu", "us"])
    assert rows(local) == BOTH


@pytest.mark.parametrize(
    ("first", "excluded"), [("{run: clear}", "us"), ("{graph: [clear]}", "us"), ("{graph: [clear]}", "clear")]
)
def test_a_reload_may_begin_before_the_graph(local, graph, first, excluded):
    graph.write(clear="delete from f", eu=EU, us=US)
    local.plan(f"steps: [{first}, {{graph: [eu, us]}}]")
    with pytest.raises(InvalidError, match=f"Select {excluded} too"):
        local.run(exclude=excluded)
    graph.run()
    assert rows(local) == BOTH


def test_a_rebuild_cannot_be_switched_off_alone(local, graph):
    graph.write(eu="create or replace table f as select * from eu", us=US).plan("['*', {run: eu, enabled: false}]")
    assert "eu rebuilds f, and is switched off" in graph.refusal()


@pytest.mark.parametrize(
    ("scripts", "selected", "expected"),
    [
        ({"clear": "delete from f", "eu": EU, "us": US}, "*_clear", []),
        ({"purge": PURGE, "us": US}, "*_us", [*BOTH, (2, "us")]),
        ({"purge": PURGE, "us": f"{US} where i >= {LIMIT}"}, "*_us", [*BOTH, (2, "us")]),
        ({"purge": PURGE, "us": f"{US} where i > year(now()) - 8000 and i < 5"}, "*_us", [*BOTH, (2, "us")]),
        ({"fix": "update f set i = i", "us": US}, "*_us", [*BOTH, (2, "us")]),
        ({"clear": HIDDEN, "us": f"{US} except select * from f"}, "*_us", BOTH),
        ({"us": US, "tidy": "delete from f where i > 5"}, "*_us", [*BOTH, (2, "us")]),
        ({"clear": "delete from f", "us": f"{US} except select * from f"}, "*_us", BOTH),
        ({"clear": "delete from f", "eu": EU, "us": f"-- loadplan: {{enabled: false}}\n{US}"}, "+*_eu", BOTH[:1]),
        ({"eu": f"delete from f where i = 1; {EU}", "us": f"delete from f where i = 2; {US}"}, "*_eu", BOTH),
        (
            {"d_eu": "delete from f where i = 1", "eu": EU, "d_us": "delete from f where i = 2", "us": US},
            "*_eu",
            BOTH,
        ),
        (
            {"d_eu": "delete from f where i = 1", "eu": EU, "d_us": "delete from f where i = 2", "us": US},
            "*_us",
            BOTH,
        ),
    ],
)
def test_a_selection_that_splits_no_reload_runs(local, graph, scripts, selected, expected):
    write(graph, scripts).run(select=selected)
    assert rows(local) == expected


def regions(graph, template):
    scripts = {r: template.format(r=r, i=i) for i, r in BOTH}
    return graph.write(a_total="insert into us select count(*), 'total' from f", **scripts)


@pytest.mark.parametrize(
    "template",
    [
        "delete from f where r = '{r}'; insert into f select {i}, '{r}'",
        "delete from f where r in ('{r}', 'x{r}') and i > 0; insert into f values ({i}, '{r}')",
        "delete from f where i = {i}; insert into f (r, i) select r, i from src where i = {i}",
        "delete from f where r = '{r}'; insert into f select * from src where r = '{r}'",
    ],
)
def test_disjoint_slices_reload_in_any_order_before_their_reader(loaded, graph, template):
    loaded.query("delete from f where i = 1")
    assert {"eu>a_total", "us>a_total"} < regions(graph, template).edges()
    graph.run()
    assert rows(loaded) == BOTH
    assert loaded.query("select i from us where r = 'total'")[0][0] == 2


def test_the_columns_of_a_table_that_the_run_creates_are_known(local, graph):
    local.query("drop table f")
    regions(graph, "delete from f where r = '{r}'; insert into f select {i}, '{r}'")
    graph.write(ddl="create table if not exists f (i int, r text)").run()
    assert rows(local) == BOTH


@pytest.mark.parametrize(
    "template",
    [
        "delete from f where r = '{r}'; insert into f select * from src",
        "delete from f where r = '{r}'; insert into f select '{r}', r from src",
        "delete from f where r = '{r}'; insert into f select {i}, 'eu'",
        "delete from f where r = '{r}'; insert into f select {i}, '{r}' union all select * from src",
        "delete from f where r = '{r}'; insert into f select * from src where r = '{r}' and i > 0 or i > 1",
        "delete from f where r = '{r}'; insert into f select count(*), '{r}' from f",
        "delete from f where r = '{r}'; insert into f values (1, '{r}'), (2, 'other')",
        "delete from f where r = '{r}' or i > 0; insert into f select {i}, '{r}'",
        "delete from f where r = '{r}'; insert into f select {i}, '{r}'; update f set i = 0",
    ],
)
def test_slices_that_may_overlap_need_an_order(local, graph, template):
    refusal = regions(graph, template).refusal()
    assert "their order matters" in refusal
    assert "ignore_tables" not in refusal


def test_a_slice_needs_an_order_with_an_append_that_may_add_to_it(local, graph):
    regions(graph, "delete from f where r = '{r}'; insert into f select {i}, '{r}'")
    assert "their order matters" in graph.write(late="insert into f select * from src").refusal()


def test_mariadb_tells_the_columns_of_a_slice(on, graph):
    bench = prepare(on("mariadb"))
    regions(graph, "delete from f where r = '{r}'; insert into f select * from src where r = '{r}'").run()
    assert rows(bench) == BOTH
