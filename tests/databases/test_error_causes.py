"""Viewers and alerts get the cause of a common error, and never a value that the database quotes."""

import pytest

from loadplan.model.redaction import WITHHELD, redacted_error


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgresql", "mariadb"])
def test_the_cause_stays_and_the_values_go(on, dialect):
    bench = on(dialect)
    bench.query("create table people (name varchar(20) primary key)", "insert into people values ('Lovelace')")
    report = bench.run("""
        steps:
          - parallel:
              - {name: missing, sql: select * from nowhere}
              - {name: twice, sql: insert into people select * from people}
              - {name: raised, shell: echo Lovelace >&2; exit 3}
    """)
    shown = {step.name: redacted_error(step.error, step.return_code) for step in report.steps if step.error}
    assert "nowhere" in shown["missing"]
    assert any(word in shown["twice"].lower() for word in ("duplicate", "constraint"))
    assert shown["raised"].endswith(f"exited with code 3 {WITHHELD}")
    assert not any("Lovelace" in text for text in shown.values())
