"""When a schedule fires. Moments are seconds since 1970; wall-clock times have no zone."""

import heapq
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import count, product

from loadplan.model.calendars import YEARS, public_holidays
from loadplan.model.cron import is_periodic, parsed_cron
from loadplan.model.schedules import DAY, Schedule, Timing

# A schedule that has no fire time for this many days has none: 29 February is a Monday every 28 years.
_BARREN_DAYS = 29 * 366
_ORIGIN = datetime(2000, 1, 1)


def moment_of(wall: datetime, zone: tzinfo) -> float:
    """A time that daylight saving repeats is the first of the two. One that it removes is the end of the gap."""
    if wall.tzinfo:
        return wall.timestamp()
    late, early = (wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    if late <= early:
        return late
    low, high = int(early), int(late)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if wall_of(middle, zone) > wall else (middle, high)
    return float(high)


def _repeat_of(wall: datetime, zone: tzinfo) -> float | None:
    """The second moment of a time that daylight saving repeats."""
    first, second = (wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return second if second > first else None


def wall_of(moment: float, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(moment, zone).replace(tzinfo=None)


def fire_times(timing: Timing, after: float) -> Iterator[float]:
    """In order, later than `after`. `on_startup` and `after` have none that can be known."""
    zone = timing.zone
    first, last = _validity(timing)
    after = max(after, first - 0.001)
    if timing.once:
        moment = moment_of(timing.once, zone)
        yield from [moment] if moment > after and allows(timing, moment) else []
        return
    if timing.form in ("on_startup", "after") or (timing.cron and not _cron_meets_hours(timing)):
        return
    # From the day before: a gap or a window of hours can carry a fire time over midnight.
    day = fruitful = wall_of(after, zone).date() - timedelta(1)
    while (day - fruitful).days < _BARREN_DAYS and moment_of(datetime.combine(day, time()), zone) <= last:
        for moment in _on_day(timing, day, after):
            if after < moment <= last:
                after, fruitful = moment, day
                yield moment
        day += timedelta(1)


def fire_dates(timing: Timing, days: list[date]) -> list[date]:
    """Those of the days on which it fires, or can."""
    if timing.form in ("on_startup", "after"):
        return [day for day in days if is_open(timing, day)]
    zone, found, coming = timing.zone, [], date.min
    for day in days:
        if coming < day:
            moment = next(fire_times(timing, moment_of(datetime.combine(day, time()), zone) - 0.001), None)
            coming = date.max if moment is None else wall_of(moment, zone).date()
        found += [day] * (coming == day)
    return found


def fires_often(timing: Timing, day: date) -> bool:
    """Whether it has more than one fire time on that day."""
    times = fire_times(timing, moment_of(datetime.combine(day, time()), timing.zone) - 0.001)
    next(times, None)
    return (second := next(times, None)) is not None and wall_of(second, timing.zone).date() == day


def allows(timing: Timing, moment: float) -> bool:
    """Whether from, until, between and the days left out let it fire then."""
    first, last = _validity(timing)
    if not first <= moment <= last:
        return False
    wall = wall_of(moment, timing.zone)
    return is_open(timing, wall.date()) and _in_hours(timing, wall.time())


def is_open(timing: Timing, day: date) -> bool:
    return not (
        day.weekday() in timing.except_weekdays
        or _is_holiday(timing, day)
        or any(each.matches(day, lambda other: _is_workday(timing, other)) for each in timing.except_monthdays)
    )


def deadline_of(schedule: Schedule, fired: float) -> float | None:
    """A time of day is the first such after the fire time."""
    if not isinstance(schedule.deadline, time):
        return schedule.deadline and fired + schedule.deadline
    zone = schedule.timing.zone
    wall = datetime.combine(wall_of(fired, zone), schedule.deadline)
    return next(moment for days in count() if (moment := moment_of(wall + timedelta(days), zone)) > fired)


def _validity(timing: Timing) -> tuple[float, float]:
    zone = timing.zone
    return moment_of(timing.start, zone) if timing.start else 0, moment_of(
        timing.until or datetime(YEARS[-1], 12, 31, 23, 59, 59), zone
    )


def _is_holiday(timing: Timing, day: date) -> bool:
    return (
        day in timing.holidays
        or (day.month, day.day) in timing.yearly_holidays
        or any(day in public_holidays(country) for country in timing.countries)
    )


def _is_workday(timing: Timing, day: date) -> bool:
    return day.weekday() < 5 and day.weekday() not in timing.except_weekdays and not _is_holiday(timing, day)


def _in_hours(timing: Timing, moment: time) -> bool:
    opens, closes = timing.between or (time.min, time.max)
    return opens <= moment <= closes if opens <= closes else not closes < moment < opens


def _on_day(timing: Timing, day: date, after: float) -> Iterator[float]:
    """It may leave out those up to `after`."""
    if timing.every % DAY:
        yield from _by_interval(timing, day, after)
    elif _is_due(timing, day) and is_open(timing, day):
        walls = _cron_times(timing, day, after) if timing.cron else timing.times or (_origin(timing).time(),)
        moments = (moment_of(datetime.combine(day, wall), timing.zone) for wall in walls if _in_hours(timing, wall))
        is_hourly = timing.form == "hourly" or (timing.cron and is_periodic(timing.cron))
        yield from heapq.merge(moments, _in_repeated_hour(timing, day)) if is_hourly else moments


def _in_repeated_hour(timing: Timing, day: date) -> Iterator[float]:
    """The fire times of the second pass through the hour that daylight saving repeats."""
    zone, midnight = timing.zone, datetime.combine(day, time())
    if moment_of(midnight + timedelta(1), zone) - moment_of(midnight, zone) <= DAY:
        return
    hours = {hour for hour in range(24) if _repeat_of(datetime.combine(day, time(hour, 59, 59)), zone)}
    hours |= {hour + 1 for hour in hours}  # a few zones change in the middle of an hour
    if timing.cron:
        cron = parsed_cron(timing.cron)
        walls = [time(*each) for each in product(hours & cron.hours, cron.minutes, cron.seconds)]
    else:
        walls = [wall for wall in timing.times if wall.hour in hours]
    for wall in sorted(walls):
        if _in_hours(timing, wall) and (moment := _repeat_of(datetime.combine(day, wall), zone)):
            yield moment


def _is_due(timing: Timing, day: date) -> bool:
    if timing.cron:
        return day.month in (cron := parsed_cron(timing.cron)).months and cron.match_day(day)
    if timing.weekdays:
        return day.weekday() in timing.weekdays
    if timing.monthdays:
        return any(each.within(day).matches(day, lambda other: _is_workday(timing, other)) for each in timing.monthdays)
    if timing.yeardays:
        return (day.month, day.day) in timing.yeardays
    return not timing.every or (day - _origin(timing).date()).days % (timing.every // DAY) == 0


def _cron_times(timing: Timing, day: date, after: float) -> Iterator[time]:
    """cronsim reads the expression. Walking the wall clock here gives cron the same rules as the other forms."""
    cron, since = parsed_cron(timing.cron), wall_of(after, timing.zone)
    if day < since.date():
        return
    for hour, minute in product(sorted(cron.hours), sorted(cron.minutes)):
        if (day, hour, minute) >= (since.date(), since.hour, since.minute):
            yield from (time(hour, minute, second) for second in sorted(cron.seconds))


def _cron_meets_hours(timing: Timing) -> bool:
    """Asked once, or a search for the next fire time would try each minute of many years."""
    cron = parsed_cron(timing.cron)
    return any(_in_hours(timing, time(*each)) for each in product(cron.hours, cron.minutes, cron.seconds))


def _origin(timing: Timing) -> datetime:
    """What `every` counts from."""
    origin = wall_of(moment_of(timing.start, timing.zone), timing.zone) if timing.start else _ORIGIN
    return datetime.combine(origin, timing.times[0]) if timing.times else origin


def _by_interval(timing: Timing, day: date, after: float) -> Iterator[float]:
    """Elapsed time, whatever the wall clock does. With `between`, it counts from each day's opening."""
    zone, (opens, closes) = timing.zone, timing.between or (time.min, time.max)
    if not is_open(timing, day) and (opens <= closes or not is_open(timing, day + timedelta(1))):
        return
    start = moment_of(datetime.combine(day, opens), zone)
    closing = datetime.combine(day + timedelta(closes < opens), closes)
    first_end = moment_of(closing, zone)
    end = _repeat_of(closing, zone) or first_end
    origin = start if timing.between and not timing.times else moment_of(_origin(timing), zone)
    for step in count(int((max(start, after) - origin) // timing.every)):
        if (moment := origin + step * timing.every) > end:
            return
        wall = wall_of(moment, zone)
        in_hours = start <= moment <= first_end or (moment > first_end and _in_hours(timing, wall.time()))
        if in_hours and (opens <= closes or is_open(timing, wall.date())):
            yield moment
