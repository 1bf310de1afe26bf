"""When schedules fire."""

import random
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import yaml

from loadplan import InvalidError, Project

ZONES = ["America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago"]


def preview(text, start="2027-01-01", count=3):
    written = {"timezone": "UTC"} | yaml.load(f"{{{text}}}", yaml.BaseLoader)
    return Project(".").preview_schedule(written, start=start, count=count)


def times(text, start="2027-01-01", count=3):
    return [f"{each:%m-%d %H:%M}" for each in preview(text, start, count).times]


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("form", ['daily: "{0}:{1:02}"', 'cron: "{1} {0} * * *"', 'every: 1d, at: "{0}:{1:02}"'])
def test_a_year_has_one_fire_time_in_each_local_day(zone, form):
    year, chance = [date(2027, 1, 1) + timedelta(days) for days in range(365)], random.Random(1)
    minutes = [*range(0, 1440, 15), 1, 59, 119, 149, 179, 1439, *chance.sample(range(1440), 10)]
    for hour, minute in (divmod(each, 60) for each in minutes):
        fired = preview(f"{form.format(hour, minute)}, timezone: {zone}", count=365).times
        assert [each.date() for each in fired] == year
        moved = [each for each in fired if (each.hour, each.minute) != (hour, minute)]
        assert len(moved) <= 1
        assert not any(each.fold for each in fired)
        for each in moved:  # to the very end of a gap
            before = (each.astimezone(UTC) - timedelta(seconds=1)).astimezone(ZoneInfo(zone))
            assert before.replace(tzinfo=None) < each.replace(hour=hour, minute=minute, tzinfo=None)
            assert before.utcoffset() < each.utcoffset()


@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [
        ("daily: '2:30', timezone: Europe/Berlin", "2027-03-28", ["2027-03-28T03:00:00+02:00"]),
        (
            "daily: '2:30', timezone: Europe/Berlin",
            "2027-10-31",
            ["2027-10-31T02:30:00+02:00", "2027-11-01T02:30:00+01:00"],
        ),
        ("daily: '2:15', timezone: Australia/Lord_Howe", "2027-10-03", ["2027-10-03T02:30:00+11:00"]),
        ("daily: '0:30', timezone: America/Santiago", "2027-09-05", ["2027-09-05T01:00:00-03:00"]),
        (
            "daily: ['2:10', '2:50', '3:00'], timezone: Europe/Berlin",
            "2027-03-28",
            ["2027-03-28T03:00:00+02:00", "2027-03-29T02:10:00+02:00"],
        ),
        (
            "hourly: 15, timezone: Europe/Berlin",
            "2027-10-31 02:00",
            ["2027-10-31T02:15:00+02:00", "2027-10-31T02:15:00+01:00", "2027-10-31T03:15:00+01:00"],
        ),
        (
            "every: 1h, timezone: Europe/Berlin",
            "2027-10-31 02:00",
            ["2027-10-31T02:00:00+02:00", "2027-10-31T02:00:00+01:00"],
        ),
        ("daily: '9:00', timezone: Asia/Tokyo", "2027-01-01T00:00:01Z", ["2027-01-02T09:00:00+09:00"]),
    ],
)
def test_daylight_saving(text, start, expected):
    assert [each.isoformat() for each in preview(text, start, len(expected)).times] == expected


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Europe/Berlin", "2027-10-31"),
        ("America/Santiago", "2027-04-03"),  # repeats the day's last hour
        ("America/Havana", "2027-11-07"),  # and its first
        ("Australia/Lord_Howe", "2027-04-04"),  # half an hour
        ("Pacific/Chatham", "2027-04-04"),  # from 02:45
    ],
)
@pytest.mark.parametrize(
    "form", ["hourly: [0, 15, 30, 45]", "cron: '*/15 * * * *'", "cron: '0 0,15,30,45 0-23 * * ?'", "every: 15m"]
)
def test_intervals_have_no_gap_in_the_repeated_hour(zone, day, form):
    fired = [each.timestamp() for each in preview(f"{form}, timezone: {zone}", day, 104).times]
    assert fired == [fired[0] + 900 * step for step in range(104)]
    for at in fired[:16] + fired[88:]:  # as a scheduler asks: from the last one
        start = datetime.fromtimestamp(at + 1, UTC)
        assert preview(f"{form}, timezone: {zone}", start, 1).times[0].timestamp() == at + 900


@pytest.mark.parametrize("form", ["hourly: [0, 30]", "cron: '*/30 * * * *'", "every: 30m"])
def test_hours_that_end_in_the_repeated_hour(form):
    text = f"{form}, between: ['1:30', '2:15'], timezone: Europe/Berlin"
    assert times(text, "2027-10-31", 4) == ["10-31 01:30", "10-31 02:00", "10-31 02:00", "11-01 01:30"]


@pytest.mark.parametrize(
    ("expression", "fix"),
    [
        ("0 0 2 ? * 2-6", '"0 0 2 ? * mon-fri" if it is from Quartz, or else "0 0 2 ? * tue-sat"'),
        ("0 2 ? * 5-7", '"0 2 ? * thu-sat" if it is from Quartz, or else "0 2 ? * fri-sat,sun"'),
        ("0 0 2 ? * 6#3", '"0 0 2 ? * fri#3" if'),
        ("0 0 2 ? * 6L", "monthly: last friday"),
        ("0 2 * * ? *", "year"),
        ("0 12 ? * 2 *", "year"),
        ("0 2 * * mon/2", "mon,wed,fri"),
        ("0 2 */2 * mon", "two schedules"),
        ("0 0 2 1-7 * mon", "two schedules"),
    ],
)
def test_cron_that_has_several_meanings_is_refused(expression, fix):
    with pytest.raises(InvalidError, match="different kinds of cron") as caught:
        preview(f"cron: '{expression}'")
    assert fix in str(caught.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cron: '0 0 2 ? * mon-fri'", ["01-01 02:00", "01-04 02:00", "01-05 02:00"]),
        ("cron: '0 0 2 * * 1-5'", ["01-01 02:00", "01-04 02:00", "01-05 02:00"]),
        ("cron: '0 2 ? * fri-sat,sun'", ["01-01 02:00", "01-02 02:00", "01-03 02:00"]),
        ("cron: '0 0 2 ? * fri#3'", ["01-15 02:00", "02-19 02:00", "03-19 02:00"]),
        ("cron: '0 2 5 * 1'", ["01-04 02:00", "01-05 02:00", "01-11 02:00"]),
        ("once: '2027-03-01 02:00'", ["03-01 02:00"]),
        ("once: 2027-03-01, at: 2am", ["03-01 02:00"]),
        ("once: 2026-03-01", []),
        ("hourly: {minute: 15}", ["01-01 00:15", "01-01 01:15", "01-01 02:15"]),
        ("hourly: [0, 30], between: '22:30-0:00'", ["01-01 00:00", "01-01 22:30", "01-01 23:00"]),
        ("daily: ['14:00', '2:30']", ["01-01 02:30", "01-01 14:00", "01-02 02:30"]),
        ("weekly: [mon, thu], at: '18:00'", ["01-04 18:00", "01-07 18:00", "01-11 18:00"]),
        ("weekly: fri-sun", ["01-01 00:00", "01-02 00:00", "01-03 00:00"]),
        ("monthly: 31", ["01-31 00:00", "02-28 00:00", "03-31 00:00"]),
        ("monthly: [29, 30], from: 2027-02-01", ["02-28 00:00", "03-29 00:00", "03-30 00:00"]),
        ("daily: '0:00', except_monthdays: 31, from: 2027-02-27", ["02-27 00:00", "02-28 00:00", "03-01 00:00"]),
        ("monthly: [15, last]", ["01-15 00:00", "01-31 00:00", "02-15 00:00"]),
        ("monthly: second tuesday", ["01-12 00:00", "02-09 00:00", "03-09 00:00"]),
        ("monthly: last friday", ["01-29 00:00", "02-26 00:00", "03-26 00:00"]),
        ("monthly: last workday, holidays: 2027-02-26", ["01-29 00:00", "02-25 00:00", "03-31 00:00"]),
        ("monthly: first workday, holidays: DE", ["01-04 00:00", "02-01 00:00", "03-01 00:00"]),
        ("yearly: [12-31, 02-29]", ["12-31 00:00", "02-29 00:00", "12-31 00:00"]),
        ("every: 10m", ["01-01 00:00", "01-01 00:10", "01-01 00:20"]),
        ("every: 7h, from: '2027-01-01 20:00'", ["01-01 20:00", "01-02 03:00", "01-02 10:00"]),
        ("every: 5h, between: ['8:30', '18:00']", ["01-01 08:30", "01-01 13:30", "01-02 08:30"]),
        ("every: 3h, between: ['22:00', '2:00'], except_weekdays: fri", ["01-02 01:00", "01-02 22:00", "01-03 01:00"]),
        ("every: 14d, from: 2027-01-05, at: '6:00'", ["01-05 06:00", "01-19 06:00", "02-02 06:00"]),
        ("cron: '30 2 * * mon-fri'", ["01-01 02:30", "01-04 02:30", "01-05 02:30"]),
        ("cron: '0 0 L * ?'", ["01-31 00:00", "02-28 00:00", "03-31 00:00"]),
        ("cron: '@monthly'", ["01-01 00:00", "02-01 00:00", "03-01 00:00"]),
        ("daily: '6:00', from: 2027-01-09, until: 2027-01-10", ["01-09 06:00", "01-10 06:00"]),
        (
            "daily: '6:00', except_weekdays: weekend, except_monthdays: [1, 5]",
            ["01-04 06:00", "01-06 06:00", "01-07 06:00"],
        ),
        ("daily: '6:00', holidays: [de-by, 01-02, 2027-01-03, 4 jan]", ["01-05 06:00", "01-07 06:00", "01-08 06:00"]),
        ("after: other", []),
    ],
)
def test_each_form_and_limit(text, expected):
    assert times(text) == expected


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("daily: '02:30'", ["daily: '2:30'", "daily: '2.30'", "daily: '2:30 AM'", "daily: true, at: '02:30:00'"]),
        ("weekly: [mon, tue]", ["weekly: [Monday, TUES]", "weekly: 'Mon, Tu'", "weekly: mondays to tuesdays"]),
        ("monthly: second tuesday", ["monthly: 2nd Tue", "monthly: the Second  Tuesday of the month"]),
        ("monthly: last workday", ["monthly: last business day", "monthly: last_weekday"]),
        ("yearly: 12-31", ["yearly: Dec 31", "yearly: 31st December", "yearly: 12/31"]),
        ("hourly: true, timezone: America/New_York", ["hourly: ':00', timezone: america/new york"]),
    ],
)
def test_spellings_do_not_matter(clean, typed):
    assert [preview(text) for text in typed] == [preview(clean)] * len(typed)


def test_in_words():
    text = "monthly: [15, last friday], at: '18:00', holidays: US, until: 2027-12-31, attempts: 3, deadline: 2h"
    assert preview(text).description == (
        "on the last Friday and day 15 of each month at 18:00 (UTC), except on holidays (US), until 2027-12-31, "
        "with up to 3 attempts, due within 2 hours"
    )
    assert preview("cron: '5 4 * * *'").description == "at 04:05 every day (UTC)"


def test_an_unsaved_schedule_may_hold_python_values_and_is_checked():
    written = {"once": datetime(2027, 3, 1, 2), "timezone": "UTC", "active": False, "attempts": 2, "until": None}
    assert Project(".").preview_schedule(written, start=date(2027, 1, 1)).times == [datetime(2027, 3, 1, 2, tzinfo=UTC)]
    with pytest.raises(InvalidError, match="schedule: daily: '25:00' is not a time of day"):
        preview("daily: '25:00'")


def test_the_command_merges_plans_and_scenarios(bench):
    bench.plan("steps: []\nschedules: [{daily: 2:30, timezone: Europe/Berlin}, {hourly: 5, active: false}]")
    bench.write("scenarios/a.sh", "# loadplan: {schedules: [{daily: '03:00', timezone: UTC}]}\ntrue")
    bench.write("scenarios/b.yaml", "procedure: []\nschedules:\n  - {once: 2027-03-28 12:00, timezone: UTC}")
    bench.plan("steps: []\nschedules: [{daily: soon}]", "broken")
    listed = bench.json("schedules", "--from", "2027-03-28", "--count", 4)
    assert [(each["plan"], each["at"]) for each in listed] == [
        ("p", "2027-03-28T03:00:00+02:00"),
        ("a", "2027-03-28T03:00:00Z"),
        ("b", "2027-03-28T12:00:00Z"),
        ("p", "2027-03-29T02:30:00+02:00"),
    ]
    assert "plans/broken.yaml:2: daily: 'soon'" in bench.cli("schedules").stderr
    bench.cli("schedules", "broken", code=2)
    assert len(bench.project.fire_times("p", start="2027-01-01", end="2027-01-31", count=99)) == 31
