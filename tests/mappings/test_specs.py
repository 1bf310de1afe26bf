import pytest


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mode: merge", "Add 'key: [COLUMN]'"),
        ("mode: upsert", "upsert"),
        ("rejects: {table: r, max: lots}", "'lots' is no limit"),
        ("rejects: {max: 1}", "Add 'table: NAME'"),
        ("rejects: {table: t}", "cannot go into the target"),
        ("checks: {a: 'x > ${nope}'}", "nope"),
        ("checks: {a: {unique: x, not_null: y}}", "has one of"),
        ("checks: {a: {references: lands}}", "as many columns"),
        ("types: {a: varchar}", "'varchar' is not a type"),
        ("types: {a: 'decimal(39,2)'}", "up to 38 digits"),
        ("new_columns: drop", "drop"),
        ("columns: {a: '1; drop table t'}", "one SQL expression"),
    ],
)
def test_mistakes_have_a_line_and_a_mend(on, line, message):
    bench = on("sqlite")
    bench.write("scenarios/m.yaml", f"mapping:\n  from: {{file: in.csv}}\n  into: t\n  {line}\n")
    [mistake] = bench.mistakes("steps: [{run: m}]")
    assert mistake.startswith("scenarios/m.yaml:4: ")
    assert message in mistake


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ("{into: t}", "needs 'from:' and 'into:'"),
        ("{from: {file: a.csv, sql: select 1}, into: t}", "exactly one of"),
        ("{from: {sql: select 1, delimiter: x}, into: t}", "does not go with"),
        ("{from: {sql: select 1; select 2}, into: t}", "is one query"),
        ("{from: {file: a.csv}, into: b.csv}", "{file: b.csv}"),
        ("{from: {file: a.csv}, into: '${schema.nope}.t'}", "nope"),
        ("{from: {file: a.csv}, into: {file: b.csv}, key: id}", "needs a table"),
        ("{from: {file: a.csv}, into: {connection: shop, table: t}}", "but 'shop' is oracle"),
    ],
)
def test_both_ends_are_checked(bench, mapping, message):
    bench.configure("connections: {db: 'sqlite:///db', shop: 'oracle://u@127.0.0.1/shop'}")
    bench.write("scenarios/m.yaml", f"mapping: {mapping}")
    [mistake] = bench.mistakes("steps: [{run: m}]")
    assert message in mistake


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_a_graph_orders_mappings_by_their_tables_and_files(on, dialect):
    bench = on(dialect, "schemas: {stage: stg}\nvariables: {day: {default: '[1]'}}")
    bench.query("create schema stg")
    mappings = {
        "a": "{from: {sql: select n from checked}, into: report}",
        "b": "{from: {sql: select 1 as n}, into: checked, checks: {k: {references: '${schema.stage}.t(n)'}}}",
        "c": "{from: {file: 'x${day}.csv'}, into: '${schema.stage}.t', mode: scd2, key: n}",
        "d": "{from: {sql: select 1 as n}, into: {file: 'x${day}.csv'}}",
    }
    for name, mapping in mappings.items():
        bench.write(f"scenarios/load/{name}.yaml", f"mapping: {mapping}")
    for _ in range(2):
        report = bench.project.run("scenarios/load")
        assert report.status == "done", [step.error for step in report.steps]
    assert [report.step(name).needs for name in "abcd"] == [["b"], ["c"], ["d"], []]
    assert bench.column("select n from stg.t") == [1]
