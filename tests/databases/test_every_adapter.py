"""What every adapter must do, in SQL that every database takes. LOADPLAN_TEST_URL adds a server of your own."""

import os
from contextlib import suppress

import pytest

OWN = os.environ.get("LOADPLAN_TEST_URL")
TABLES = ("loadplan_test", "loadplan_test_gate")
KINDS = ["duckdb", "sqlite", "postgresql", "mariadb", "postgresql+psycopg", "sqlite+pysqlite"] + ["own"] * bool(OWN)


@pytest.fixture(params=KINDS)
def db(request, bench, on):
    kind, _, driver = request.param.partition("+")
    if kind == "own":
        bench.use(OWN)
    elif driver:
        url = on(kind).url.replace(":///", f":///{bench.folder}/").replace(kind, request.param, 1)
        bench.use(f"{url}?adapter=sqlalchemy")
    else:
        on(kind)
    bench.query("create table loadplan_test (n integer primary key, v varchar(200))")
    yield bench
    for table in TABLES if kind == "own" else ():
        with suppress(Exception):
            bench.query(f"drop table {table}")


def script(bench, *statements):
    return (";\nGO\n" if bench.dialect.startswith("mssql") else ";\n").join(statements)


def put(n, value="null"):
    return f"insert into loadplan_test values ({n}, {value})"


def rows(bench, column="n"):
    return bench.column(f"select {column} from loadplan_test order by n")


def test_row_changes_are_counted(db):
    changes = ["update loadplan_test set v = 'a' where n > 1", "delete from loadplan_test where n = 2"]
    step = db.script(script(db, put(1), put(2), put(3, "'a'"), *changes)).step("s")
    assert (step.error, rows(db)) == (None, [1, 3])
    assert (step.inserts, step.updates, step.deletes) == ((None,) * 3 if "mssql" in db.dialect else (3, 2, 1))


def test_a_script_is_one_transaction(db):
    step = db.script(script(db, put(1), put(2), put(1))).step("s")
    assert (step.return_code, rows(db)) == ("FAILED", [])


def test_a_restart_goes_on_after_what_committed(db):
    report = db.script(
        script(db, put(1), "commit", put(2), "rollback", put(3), "insert into loadplan_test_gate values (1)", "commit")
    )
    assert (report.step("s").return_code, rows(db)) == ("FAILED", [1])
    db.query("create table loadplan_test_gate (n integer)")
    assert db.project.restart(1, failed_only=True).error is None
    assert rows(db) == [1, 3]


def test_values_stay_data(db):
    texts = [
        "it's",
        "'); drop table loadplan_test; --",
        "a\\'b",
        "\\\\n",
        '"`',
        "50% %s :x ? &y",
        "/* #",
        "a\n/\nGO\n;",
    ]
    values = {f"v{n}": text for n, text in enumerate(texts)}
    db.configure(f"variables: {{{', '.join(f'{name}: {{}}' for name in values)}}}")
    puts = [(put(n, f"${{v{n}}}"), put(100 + n, f"'<${{v{n}}}>'")) for n in range(len(texts))]
    assert db.script(script(db, *sum(puts, ()), put(200, "'%s :x ?'")), variables=values).error is None
    assert rows(db, "v") == [*texts, *(f"<{text}>" for text in texts), "%s :x ?"]


def test_a_refresh_and_the_clock(db):
    db.query(put(7))
    db.configure("variables: {top: {type: number, refresh: select max(n) from loadplan_test}}")
    plan = f'steps: [{{name: s, refresh: [top], sql: "{put("10-${top}", chr(39) + "${load_date:%Y}" + chr(39))}"}}]'
    assert db.run(plan).error is None
    assert (rows(db), len(rows(db, "v")[0])) == ([3, 7], 4)


@pytest.mark.parametrize("fails", [False, True])
def test_a_function_commits_only_if_it_returns(db, fails):
    db.write(
        "scenarios/f.py",
        f"def main(session):\n    session.connection().cursor().execute({put(1)!r})\n    assert not {fails}",
    )
    assert (db.project.run("f").status, rows(db)) == (("error", []) if fails else ("done", [1]))


def test_a_timeout_cancels_the_statement(db):
    for n in range(30):
        db.query(put(n))
    tables = ", ".join(f"loadplan_test {name}" for name in "abcdefghi")
    endless = f"select max({' + '.join(f'{name}.n' for name in 'abcdefghi')}) from {tables}"
    db.write("scenarios/s.sql", script(db, put(100), endless))
    assert db.run("steps: [{run: s, timeout: 500ms}]").step("s").return_code == "TIMEOUT"
    assert rows(db) == list(range(30))


def test_check_connects_and_leaves_nothing(db):
    db.write("scenarios/s.sql", put(1))
    db.plan("steps: [{run: s}]")
    assert "connected" in db.cli("check", "--connect").stdout
    assert rows(db) == []
