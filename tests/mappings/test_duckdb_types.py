"""DuckDB's geometry and variant."""

import pytest
from support.nights import night


@pytest.fixture
def db(on):
    bench = on("duckdb")
    if not bench.column("select 1 from duckdb_types() where type_name = 'geometry'"):
        pytest.skip("this DuckDB has no geometry")
    return bench


@pytest.mark.parametrize("type_", ["geometry", "geometry('OGC:CRS84')"])
def test_a_geometry_takes_well_known_text(db, type_):
    db.query(f"create table t (id int, g {type_})")
    rows = "id,g\n1,POINT(0.1 2)\n2,\n3,SRID=3857;POINT(1 2)\n4,POINT(1e999 2)\n5,nowhere\n"
    keys = "mode: merge, key: id, rejects: {table: r, max: 3}"
    night(db, keys, rows, "warning")
    assert db.query("select id, g::text from t order by id") == [(1, "POINT (0.1 2)"), (2, None)]
    night(db, keys, "id,g\n1,POINT(3 4)\n")
    night(db, "", "id,g\n6,POINT(5 6)\n")
    assert db.column("select g::text from t order by id") == ["POINT (3 4)", None, "POINT (5 6)"]


def test_a_geometry_takes_well_known_bytes(db):
    db.query("create table t (g geometry)")
    night(db, """from: {sql: "select st_aswkb('POINT(1 2)'::geometry) as g"}""")
    assert db.column("select g::text from t") == ["POINT (1 2)"]


def test_a_variant_needs_a_cast(db):
    db.query("create table t (id int, v variant)")
    assert 'cast(cast("v" as json) as VARIANT)' in night(db, "", '{"id": 1, "v": {"a": 1}}\n', "error", "in.jsonl")
    night(db, "columns: {v: cast(cast(v as json) as variant)}", file="in.jsonl")
    assert "Convert it under columns" in night(db, "", "id,v\n2,007\n", "error")
    night(db, "columns: {v: cast(v as variant)}")
    assert db.column("select v from t order by id") == [{"a": 1}, "007"]


def test_a_variant_does_not_leave_as_its_bytes(db):
    db.write("scenarios/m.yaml", "mapping: {from: {sql: 'select 1::variant as v'}, into: {file: out.csv}}")
    assert "Cast it to text" in db.project.run("m").error
    assert not (db.folder / "out.csv").exists()


def test_a_parquet_variant_is_read_by_a_query(db):
    file = db.folder / "in.parquet"
    db.query("create table t (v variant)", f"copy (select 1::variant as v) to '{file}'")
    assert "read_parquet" in night(db, "", status="error", file=file.name)
    night(db, f"""from: {{sql: "select * from read_parquet('{file}')"}}""")
    assert db.column("select v from t") == [1]


def test_a_merge_tells_a_variants_number_from_its_text(db):
    for value, stored in (("1", 1), ("'1'", "1")):
        night(db, f"""from: {{sql: "select 1 as id, {value}::variant as v"}}, mode: merge, key: id""")
        assert db.column("select v from t") == [stored]
