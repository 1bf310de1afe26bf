"""What `check` says about schedules and `notify`."""

import random
from contextlib import suppress

import pytest
import yaml
from jsonschema import Draft202012Validator

from loadplan import InvalidError
from loadplan.model.schema import json_schema

PROJECT = "contexts: {prod: {agents: {etl: [etl1]}}}\nvariables: {day: {type: date}, key: {secret: true}}\n"
EVERYTHING = """
steps: []
schedules:
  - {daily: "02:30", timezone: CET, deadline: "06:00", context: prod, agent: etl, variables: {key: "${env.K}"}}
  - {monthly: [last friday, 15], at: "18:00", active: false, holidays: [DE, 12-24], attempts: 3, delay: 5m}
  - {hourly: {minute: 15}, between: ["08:00", "18:00"], except_weekdays: [sat], except_monthdays: 1, missed: skip}
  - {every: 10m, from: "2027-01-01", until: "2028-01-01", stop_after: 1h}
  - {on_startup: true, repeat: {count: 3, interval: 10s, for: 1h}}
  - {after: "other:nightly"}
  - {cron: "0 2 * * *"}
  - {yearly: 12-31}
"""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{at: '2:00'}", "a schedule has exactly one of"),
        ("{daily: '2:00', every: 1h}", "This has daily and every."),
        ("{dayly: '2:00'}", "Did you mean 'daily'?"),
        ("{daily: 230}", "not a time of day"),
        ("{daily: '2:00', at: '3:00'}", "Remove 'at'"),
        ("{weekly: 1}", "unknown day of the week '1'"),
        ("{weekly: mondy}", "Did you mean 'Monday'?"),
        ("{monthly: 32}", "not a day of the month"),
        ("{yearly: 01/02}", "Write the month first"),
        ("{hourly: {minute: 60}}", "from 0 to 59"),
        ("{every: 0}", "from 1s"),
        ("{once: 01.03.2027}", "year first"),
        ("{cron: '61 * * * *'}", "bad minute"),
        ("{daily: '2:00', timezone: Europe/Berln}", "Did you mean 'Europe/Berlin'?"),
        ("{daily: '2:00', timezone: ../../etc/passwd}", "unknown time zone"),
        ("{daily: '2:00', holidays: Germany}", "no holidays are known for"),
        ("{daily: '2:00', deadline: 6}", "neither a time of day nor a duration"),
        ("{daily: '2:00', between: ['8:00', '18:00']}", "never fires"),
        ("{cron: '* 2 * * *', between: ['8:00', '18:00']}", "never fires"),
        ("{daily: '2:00', from: 2028-01-01, until: 2027-01-01}", "never fires"),
        ("{daily: '2:00', repeat: 3}", "repeat: {count: 3}"),
        ("{daily: '2:00', context: prd}", "Did you mean 'prod'?"),
        ("{daily: '2:00', agent: elt}", "unknown agent 'elt'"),
        ("{daily: '2:00', variables: {dai: 1}}", "Did you mean 'day'?"),
        ("{daily: '2:00', variables: {day: soon}}", "'soon' is not a date"),
        ("{daily: '2:00', variables: {key: hunter2}}", "Write ${env.KEY}"),
        ("{daily: '2:00', variables: {load_date: 2027-01-01}}", "load_date is the fire date"),
        ("{after: nothing}", "unknown plan 'nothing'"),
        ("{after: p}", "for ever: p after p"),
    ],
)
def test_a_mistake_has_its_line(bench, text, message):
    bench.configure(PROJECT)
    [mistake] = bench.mistakes(f"steps: []\nschedules:\n  - {{every: 1h}}\n  - {text}")
    assert mistake.startswith("plans/p.yaml:4: ")
    assert message in mistake


def test_scenarios_cycles_and_required_values(bench):
    bench.configure("contexts: {prod: {}, test: {}}\nvariables: {v: {required: true}}")
    bench.write("scenarios/s.sh", "true")
    bench.write("scenarios/t.sql", "-- note\n-- loadplan: {schedules: [{every: 1h}]}\nselect 1")
    bench.plan("steps: []\nschedules: [{after: q, context: prod, variables: {v: 1}}]")
    bench.plan("steps: []\nschedules: [{after: p, context: test, variables: {v: 1}}]", "q")
    assert bench.mistakes() == ["scenarios/t.sql:2: variable 'v' is required. Add 'variables: {v: VALUE}'."]
    bench.plan("steps: []\nschedules: [{after: p, variables: {v: 1}}]", "q")
    assert "for ever" in bench.mistakes()[0]
    assert "unknown key 'schedules'" in bench.mistakes("steps: [{run: s, schedules: []}]")[0]


def test_no_mistake_under_notify_repeats_its_url(bench):
    bench.configure("url: loads.example\nnotify:\n  - slak://hunter2\n  - ${env.UNSET}")
    found = bench.mistakes("steps: []\nnotify:\n  - {when: error}\n  - {to: '${ALERT}', when: [eror]}")
    assert [each.split(": ")[0] for each in found] == [
        "loadplan.yaml:1",
        "loadplan.yaml:3",
        *(f"plans/p.yaml:{n}" for n in "344"),
    ]
    assert "hunter2" not in str(found)


def test_a_version_takes_no_url_that_is_written_out(bench):
    bench.configure("notify: ['${env.A}', 'mailto://u:${env.B}@host', 'mailto://u:hunter2@${env.C}']")
    bench.plan("steps: []\nnotify: slack://hunter2")
    for command in (["deploy"], ["export", "a.zip"]):
        said = bench.cli(*command, code=2).stderr
        assert (said.count("an alert's URL is written out here"), "hunter2" in said) == (2, False)
    assert (bench.project.versions(), list(bench.folder.glob("*.zip"))) == ([], [])


def test_a_version_takes_no_schedule_that_has_a_mistake_or_a_secret(bench):
    bench.configure(PROJECT)
    bench.plan("steps: []\nschedules: [{daily: '25:00'}, {daily: '2:00', variables: {key: hunter2}}]")
    with pytest.raises(InvalidError) as caught:
        bench.project.deploy()
    assert ["'25:00' is not a time of day" in str(caught.value), "'key' is secret" in str(caught.value)] == [True, True]


def test_the_schema_and_the_reader_agree(bench):
    text = EVERYTHING + "notify: ['${env.A}', {to: '${env.B}', when: [error, late]}]"
    bench.configure(PROJECT)
    bench.plan(text)
    bench.project.check()
    validator = Draft202012Validator(json_schema("plan"))
    assert list(validator.iter_errors(yaml.safe_load(text))) == []
    assert not validator.is_valid({"schedules": [{"dayly": "02:30"}]})


def test_garbled_schedules_give_only_mistakes(bench):
    chance, pieces = random.Random(1), [*"{}[]:,-.*/ 09", "", "99999", "\u0663", "null", "last ", "00"]
    bench.configure(PROJECT)
    for _ in range(150):
        at = chance.randrange(24, len(EVERYTHING))
        bench.plan(EVERYTHING[:at] + chance.choice(pieces) + EVERYTHING[at + chance.choice([0, 1, 2]) :])
        with suppress(InvalidError):
            bench.project.check()
        bench.project.schedules()


@pytest.mark.parametrize(
    "plan",
    [
        "steps: []\nnotify: [{to: '${env.URL}', when: []}]",
        "variables: {v: {default: a}}\nsteps: [{case: v, when: [{in: [], steps: []}]}]",
    ],
)
def test_a_list_that_can_never_match_is_a_mistake(bench, plan):
    (mistake,) = bench.mistakes(plan)
    assert mistake.startswith("plans/p.yaml:2: ")
    assert "lists nothing" in mistake
