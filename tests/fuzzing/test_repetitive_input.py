"""Input that once took quadratic time or worse. At these sizes that would take minutes."""

import pytest
from fuzzing import readers
from odi.exports import Export, run, step

from loadplan import InvalidError
from loadplan.model.composing import parse_yaml
from loadplan.model.errors import Mistakes, Place
from loadplan.sql.lineage.commands import find_uses

N = 200_000
SCRIPTS = {
    "an unclosed q-quote": ("oracle", lambda: "select " + "q'[a' " * N, "never closed"),
    "an include with arguments": ("oracle", lambda: "@a" + ";" * N + " b", "takes one file"),
    "prepared text": (
        "mysql",
        lambda: "set @q = f(" + "@a, ${x}, " * (N // 10) + "1); prepare s from @q",
        "is refused here",
    ),
    "versioned comments": (
        "mysql",
        lambda: "select " + "/*! 1 */, ${x}, " * (N // 10) + "/*! ${y} */",
        r"\{y\} cannot",
    ),
}


@pytest.mark.parametrize(("dialect", "text", "words"), SCRIPTS.values(), ids=SCRIPTS)
def test_scripts(tmp_path, dialect, text, words):
    with pytest.raises(InvalidError, match=words):
        readers.read_sql(tmp_path, text(), dialect)


def test_a_name_of_many_parts():
    uses = find_uses("select * from " + "a." * N + "t", "postgresql")
    assert [(use.verb, use.name[-1]) for use in uses] == [("read", "t"), ("select", "*")]


SCHEDULES = {
    "weekly": ("weekly: mon" + " " * N + "x", "unknown day"),
    "between": ("every: 1h, between: 08:00" + " " * N + "x", "two times of day"),
    "after": (f"after: '{'a' * N}:'", "write PLAN"),
    "timezone": ("daily: 02:00, timezone: " + "Europe/" * 2000, "unknown time zone"),
    "holidays": (f"daily: 02:00, holidays: [{'2027-01-01, 12-31, ' * (N // 10)} nowhere]", "no holidays are known"),
}


@pytest.mark.parametrize(("text", "words"), SCHEDULES.values(), ids=SCHEDULES)
def test_schedules(bench, text, words):
    [mistake] = bench.mistakes(f"steps: []\nschedules: [{{{text}}}]")
    assert words in mistake


def test_an_empty_time_zone_is_the_hosts(bench):
    bench.plan("steps: []\nschedules: [{daily: 02:30, timezone: ''}]")
    [fire] = bench.project.fire_times(count=1)
    assert (fire.at.hour, fire.at.minute) == (2, 30)


def test_the_last_day_of_the_last_year(bench):
    bench.plan("steps: []\nschedules: [once: 2999-12-31 02:00]")
    assert [fire.at.year for fire in bench.project.fire_times()] == [2999]


def test_a_selector(tmp_path):
    with pytest.raises(InvalidError, match="matches nothing"):
        readers.read_selector(tmp_path, "select", "*/" * N)


def test_merged_maps_of_which_the_first_wins():
    text = "<<: [" + "".join(f"{{k{n}: 1, k{n + 1}: 2}}, " for n in range(N // 10)) + "]\nk0: own"
    entries = parse_yaml(text, Place("p.yaml"), Mistakes()).value
    assert (len(entries), entries["k0"].value, entries["k1"].value) == (N // 10 + 1, "own", "2")


def test_foreign_yaml_in_a_folder_of_scripts(bench):
    bench.write("sql/notes.yaml", "a: b" + "\n" * N)
    bench.write("sql/a.sql", "select 1")
    assert [step.name for step in bench.project.show("sql", db="sqlite:///a.db").steps if step.kind == "run"] == ["a"]


@pytest.mark.parametrize("filler", ["a", "secret", "://a:", "://a:1/ "])
def test_the_search_for_passwords(bench, filler):
    bench.configure(f"# {filler * (N // 2)} password=written")
    with pytest.raises(InvalidError, match="a password is written out"):
        bench.project.deploy()


@pytest.mark.parametrize("name", ["#", "#1 alert"])
def test_an_imported_exception_step_is_not_taken_for_a_comment(bench, name):
    export = Export().schema("DW", "jdbc:sqlite:dw.db").scenario("S", step("s", "select 1"))
    export.plan("P", run("S", exception=name), exceptions={name: [run("S", "page")]}).into(bench)
    [plan] = bench.project.check().plans
    assert [step.name for step in bench.project.show(plan).exceptions] == [name, "page"]
