"""A query in a .sql file, which its header makes a mapping."""

import pytest


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_a_folder_is_ordered_by_what_its_queries_read_and_write(on, dialect):
    warehouse = on(dialect)
    scripts = {
        "a": "-- loadplan: {into: {file: out.csv}}\nselect id, total from totals order by id",
        "b": """
            -- Totals that pass the check.
            -- loadplan: {into: totals, mode: merge, key: [id], columns: {total: amount * 2}, ignore: [amount]}
            -- loadplan: {checks: {known: {references: raw(id)}}, keywords: [mart]}
            with big as (select * from orders where amount > 1)
            select id, amount from big; -- the end
            """,
        "c": "-- loadplan: {into: orders, mode: replace}\nselect id, amount from raw",
        "d": "drop table if exists raw; create table raw as select 1 as id, 1 as amount union select 2, 5",
    }
    for name, text in scripts.items():
        warehouse.write(f"sql/{name}.sql", text)
    (warehouse.folder / "loadplan.yaml").unlink()
    url = warehouse.url.replace(":///", f":///{warehouse.folder}/")
    for _ in range(2):
        report = warehouse.project.run("sql", db=url)
        assert report.status == "done", report.error
    assert [sorted(report.step(name).needs) for name in "abc"] == [["b"], ["c", "d"], ["d"]]
    assert warehouse.query("select id, total from totals") == [(2, 10)]
    assert warehouse.lines("out.csv") == ["id,total", "2,10"]


def test_the_query_may_run_on_another_connection_and_comes_from_a_version(on):
    bench = on("sqlite")
    bench.write("loadplan.yaml", f"connections: {{db: '{bench.url}', crm: 'duckdb:///crm.duckdb'}}")
    bench.write("scenarios/s.sql", "-- loadplan: {from: {connection: crm}, into: t}\nselect unnest([1, 2]) as id")
    bench.project.deploy()
    bench.write("scenarios/s.sql", "select 1")
    assert bench.project.run("s", version=1).status == "done"
    assert bench.column("select id from t") == [1, 2]


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("-- loadplan: {into: t, mdoe: merge}\nselect 1", 2, "'mode'"),
        ("-- loadplan: {into: t}\n-- loadplan: {mode: merge}\nselect 1", 3, "Add 'key: [COLUMN]'"),
        ("-- loadplan: {mode: replace}\nselect 1", 2, "Add 'into: TABLE'"),
        ("-- loadplan: {into: t, from: {file: a.csv}}\nselect 1", 2, "Remove 'file'"),
        ("-- loadplan: {into: t, allow_empty: true}\nselect 1", 2, "'mode: replace'"),
        ("-- loadplan: {into: t}\nselect 1;\nselect 2", 4, "is one query"),
        ("-- loadplan: {into: t}\ninsert into t select 1", 3, "is one query"),
        ("-- loadplan: {into: t}\nselect 1,\n${nope}", 4, "nope"),
        ("select 1;\n-- loadplan: {into: t}", 3, "Move it up"),
    ],
)
def test_mistakes_have_their_line(on, text, line, message):
    bench = on("sqlite")
    bench.write("scenarios/s.sql", f"-- Orders.\n{text}")
    [mistake] = bench.mistakes("steps: [{run: s}]")
    assert mistake.startswith(f"scenarios/s.sql:{line}: ")
    assert message in mistake


@pytest.mark.parametrize(
    ("dialect", "into"),
    [("duckdb", "t"), ("duckdb", "{file: out.csv}"), ("postgresql", "{table: t, connection: other}")],
)
def test_the_databases_error_has_its_line(on, dialect, into):
    bench = on(dialect)
    bench.write("loadplan.yaml", f"connections: {{db: '{bench.url}', other: 'sqlite:///other.db'}}")
    report = bench.script(f"-- Orders.\n-- loadplan: {{into: {into}}}\n\nselect 1 as id,\n  nope\nfrom (select 1) q")
    assert report.step("s").error.startswith("scenarios/s.sql:5: ")


def test_a_header_that_could_have_no_effect_is_an_error(on):
    bench = on("postgresql")
    bench.write("scenarios/s.sql", "-- loadplan: {into: t}\nselect 1 as id")
    bench.write("scenarios/all.sql", "\\ir s.sql")
    assert "scenarios/s.sql:1: scenarios/all.sql includes this mapping" in bench.mistakes("steps: [{run: all}]")[0]
    bench.write("scenarios/all.sql", "set search_path = mart;\n\\ir s.sql")
    assert any("all.sql:1: this setting cannot reach" in each for each in bench.mistakes("steps: [{graph: ['*']}]"))
    (bench.folder / "scenarios/all.sql").unlink()
    [mistake] = bench.mistakes('steps: [{name: a, sql: "-- loadplan: {into: t}\\nselect 1"}]')
    assert "inline SQL cannot be a mapping" in mistake
