"""Empty files, keys that are gone and columns that the table lacks."""

import pytest
from support.nights import night


@pytest.mark.parametrize("empty", ["", "\r\n"])
def test_an_empty_file_has_no_rows(on, empty):
    bench = on("sqlite")
    night(bench, "mode: merge, key: [id]", "id,name\nA1,Ada\n")
    night(bench, "from: {file: in.csv, text: [id]}, mode: merge, key: [id]", empty)
    assert "allow_empty" in night(bench, "mode: replace", status="error")
    assert bench.query("select * from t") == [("A1", "Ada")]
    night(bench, "mode: replace, allow_empty: true")
    assert bench.query("select * from t") == []
    bench.write("in2.csv", "id,name\nB2,Bob\n")
    night(bench, "from: {file: 'in*.csv'}")
    assert bench.query("select * from t") == [("B2", "Bob")]


def test_a_first_row_that_equals_columns_is_not_data(on):
    bench = on("sqlite")
    night(bench, "from: {file: in.csv, header: false, columns: [id, name]}", "Id,Name\nB2,Bob\n")
    night(bench, "from: {file: in.csv, header: false, columns: [id, name]}", "C3,name\n")
    assert "header or a value" in night(bench, "from: {file: in.csv, header: false, columns: [id]}", "id\nD\n", "error")
    assert bench.query("select * from t") == [("B2", "Bob"), ("C3", "name")]


def test_the_advice_for_a_computed_column_works(on):
    bench = on("sqlite")
    bench.query("create table t (id int, a int)")
    error = night(bench, "columns: {d: a * 2}", "id,a\n1,2\n", "error")
    assert "ignore" not in error
    assert "new_columns: add" in error
    night(bench, "columns: {d: a * 2}, new_columns: add")
    assert bench.query("select * from t") == [(1, 2, 4)]


@pytest.mark.parametrize("new", ["new_columns: ignore", "new_columns: add", "ignore: [mail]"])
@pytest.mark.parametrize("mode", ["merge", "scd2", "replace"])
@pytest.mark.parametrize(("fix", "email"), [("optional: [email]", None), ("columns: {email: mail}", "y")])
def test_a_json_key_that_seems_renamed_stops(on, new, mode, fix, email):
    bench, keys = on("sqlite"), f"mode: {mode}, key: [id], {new}"
    current = "select email from t" + " where is_current" * (mode == "scd2")
    night(bench, keys, '{"id": 1, "email": "x"}\n', file="in.jsonl")
    assert "optional: [email]" in night(bench, keys, '{"id": 1, "mail": "y"}\n', "error", "in.jsonl")
    assert bench.query(current) == [("x",)]
    night(bench, f"{keys}, {fix}", file="in.jsonl")
    assert bench.query(current) == [(email,)]


def test_a_json_key_may_come_or_be_absent_but_not_both_at_once(on):
    bench, keys = on("sqlite"), "mode: merge, key: [id], new_columns: add"
    for row in ('"id": 1, "a": "x"', '"id": 2', '"id": 3, "a": "y", "b": "z"', '"id": 4, "b": "w"'):
        night(bench, keys, f"{{{row}}}\n", file="in.jsonl")
    assert "optional: [a]" in night(bench, keys, '{"id": 1, "b": "v", "c": "x"}\n', "error", "in.jsonl")
    assert bench.query("select * from t") == [(1, "x", None), (2, None, None), (3, "y", "z"), (4, None, "w")]


@pytest.mark.parametrize(
    ("file", "good", "content"),
    [
        ("in.csv", "id,name\nA1,Ada\n", '"id","name"\n"",""\n'),
        ("in.csv", "id,name\nA1,Ada\n", "id,name\nNo data,No data\n"),
        ("in.jsonl", '{"id": "A1", "name": "Ada"}', '{"error": "rate limit"}'),
        ("in.jsonl", '{"id": "A1", "name": "Ada"}', '{"id": "A2", "name": "Bo"}\n{"error": "rate limit"}'),
    ],
)
def test_a_row_without_data_replaces_nothing(on, file, good, content):
    bench, keys = on("sqlite"), "mode: replace, new_columns: ignore"
    night(bench, keys, good, file=file)
    night(bench, keys, content, "error", file)
    assert bench.query("select * from t") == [("A1", "Ada")]
