"""What a newcomer types wrong, and is told."""

import sys

import pytest

from loadplan import InvalidError


def test_help_lists_the_commands_by_purpose_and_cuts_none_short(bench):
    shown = bench.cli("--help").stdout
    assert shown.index("Get started:") < shown.index("  demo ") < shown.index("Run:") < shown.index("  restart ")
    assert "..." not in shown.partition("\n")[2]


@pytest.mark.parametrize(
    ("typed", "told"),
    [
        ("start p", "'loadplan run PLAN'"),
        ("resume 1", "'loadplan restart PLAN'"),
        ("help", "'loadplan --help'"),
        ("stauts", "Did you mean 'status'?"),
        ("run p password=hush", "--var NAME=VALUE"),
        ("run sql postgresql://etl:hush@localhost/dw", "after --db"),
        ("run sql/a.sql sql/b.sql", "name their folder"),
    ],
)
def test_a_wrong_call_is_shown_the_right_one(bench, typed, told):
    said = bench.cli(*typed.split(), code=2).stderr
    assert told in said
    assert "hush" not in said


def test_a_missing_driver_starts_no_instance(on, monkeypatch):
    bench = on("postgresql")
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(InvalidError, match=r"psycopg is not installed.* pip install .*\[postgresql\]"):
        bench.script("select 1")
    assert bench.project.runs() == []


def test_a_load_that_never_began_does_not_report_zero_failed_loaders(on):
    bench = on("sqlite")
    bench.write("scenarios/a.sql", "select 1")
    bench.plan("refresh: [v]\nvariables: {v: {refresh: select n from nowhere}}\nsteps: [{graph: [a]}]")
    assert "LOADERS: 0" not in bench.cli("run", "p", code=1).stdout


def test_the_summary_leaves_no_changed_row_out(on):
    bench = on("duckdb")
    bench.write("scenarios/a.sql", "create table t as select 1 as n union select 2")
    bench.write("scenarios/b.sql", "merge into t using (select 1 as n) s on s.n = t.n when matched then delete")
    bench.plan("steps: [{run: a}, {run: b}]")
    assert "Rows: 2 inserted, 1 merged.\n" in bench.cli("run", "p").stdout


def test_what_init_says_to_try_does_not_wait_for_a_file_of_today(bench):
    typed = bench.cli("init", "v", "--example", "vendor").stdout.rpartition("cd v && loadplan ")[2].split()
    assert typed == ["run", "nightly", "--var", "load_date=2027-03-01"]
    bench.cli(*typed, cwd=bench.folder / "v")
