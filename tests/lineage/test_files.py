"""A file counts as a table in the rules about old rows."""

import pytest

SAVE = "copy (select max(id) as last_id from landing) to 'mark.csv'"


@pytest.fixture
def landed(on, monkeypatch):
    bench = on("duckdb")
    monkeypatch.chdir(bench.folder)
    bench.query("create table landing as select * from (values (1), (2)) t(id)", "create table fact (id int)")
    bench.write("mark.csv", "last_id\n1\n")
    bench.write("sales.csv", "id\n1\n")
    return bench


@pytest.mark.parametrize(
    ("save", "rows"),
    [
        (SAVE, "* from landing where id > (select last_id from 'mark.csv')"),
        (SAVE, "id from landing, read_csv('./mark.csv') m where id > m.last_id"),
        (SAVE, "* from landing where id > (select max(last_id) from 'mar*.csv')"),
        ("copy landing to 'sales.csv'", "* from landing anti join 'sales.csv' using (id)"),
        ("copy landing to 'sales.csv'", "* from landing except from 'sal*.csv'"),
        (
            "copy landing to 'sales.csv'",
            "l.id from landing l left join 'sales.csv' s on l.id = s.id where s.id is null",
        ),
    ],
)
def test_a_file_that_leaves_rows_out_is_read_before_it_is_written(landed, graph, save, rows):
    graph.write(save=save, load=f"insert into fact select {rows}").obey()
    graph.run()
    assert landed.column("select id from fact") == [2]


def test_a_mapping_moves_a_watermark_file_after_the_load(landed, graph):
    landed.write("scenarios/save.yaml", "mapping: {from: {sql: select max(id) m from landing}, into: {file: mark.csv}}")
    graph.write(load="insert into fact from landing where id > (from 'mark.csv')")
    assert "do not tell which goes first" in graph.refusal()


@pytest.mark.parametrize("copy", ["sales_prev.csv", "sales_monday.csv"])
def test_a_file_is_copied_before_it_is_replaced(landed, graph, copy):
    graph.write(keep=f"copy (from 'sales.csv') to '{copy}'", export="copy landing to 'sales.csv'")
    graph.write(diff=f"-- loadplan: {{needs: [export, keep]}}\ninsert into fact from 'sales.csv' except from '{copy}'")
    graph.obey()
    graph.run()
    assert landed.column("select id from fact") == [2]


@pytest.mark.parametrize("source", ["'sales.csv'", "read_csv('sal*.csv')", "landing join 'sales.csv' using (id)"])
def test_a_file_that_passes_rows_on_needs_no_line(landed, graph, source):
    landed.query("create table other as from landing")
    graph.write(export="copy other to 'sales.csv'", load=f"insert into fact select id from {source}").run()
    assert landed.column("select id from fact order by id") == [1, 2]


def test_a_file_is_emptied_after_its_load(landed, graph):
    graph.write(clear="copy (from landing where false) to 'sales.csv'", load="insert into fact from 'sales.csv'").obey()
    graph.run()
    assert landed.column("select id from fact") == [1]


def test_a_table_is_copied_to_a_file_before_it_is_replaced(landed, graph):
    graph.write(keep="copy landing to 'landing_pre.csv'", load="create or replace table landing as from fact").obey()
    graph.run()
    assert (landed.folder / "landing_pre.csv").read_text().split() == ["id", "1", "2"]
