"""Schedules. None was ever seen in a real export, so one whose meaning is in doubt is written switched off."""

import re
from datetime import datetime, time

from loadplan.odi.importing.exports import number
from loadplan.odi.importing.naming import Naming
from loadplan.odi.importing.rendering import Document, stated
from loadplan.odi.importing.texts import GapError, escaped
from loadplan.odi.importing.variables import typed
from loadplan.odi.manifest import Row, Schedule
from loadplan.odi.names import Names

_WEEK = dict(zip("1234567", ("sun", "mon", "tue", "wed", "thu", "fri", "sat"), strict=True))
_UNITS = {"S": "s", "M": "m", "H": "h", "D": "d"}
_UNDERSTOOD = re.compile(
    r"S(Type|Year|Month|Day|Hour|Minute|Second|MonthDay|WeekDay|(Begin|End)(Date|Hour))|R(Time(Error)?|Dur(Interval|Cycle)|Deadline|\w+Unit)"
)


def translate_schedules(naming: Naming, schedules: list[Schedule]) -> tuple[list[Document], list[str]]:
    """With notes on those that are left out or switched off."""
    written: list[Document] = []
    notes = []
    for schedule in schedules:
        try:
            entry, doubts = _Reader(schedule.row).read()
            entry |= _work(naming, schedule)
        except (GapError, ValueError, OverflowError) as error:
            fields = ", ".join(f"{field}={value}" for field, value in schedule.row.items())
            notes.append(f"A schedule was not translated: {str(error).rstrip('.')}. ODI has: {fields}.")
            continue
        if doubts:
            notes.append(
                f"Schedule {len(written) + 1} is off until you have compared it with ODI's: {'; '.join(doubts)}."
            )
        # ODI does not make up for a time at which no agent ran.
        written.append(
            entry | stated(missed="skip", active=False if doubts or schedule.row.get("StatPlan") == "D" else None)
        )
    return written, notes


def _work(naming: Naming, schedule: Schedule) -> Document:
    row = schedule.row
    is_elsewhere = "ContextCode" in row and Names(naming.manifest).context(row["ContextCode"])
    values = {
        naming.claim("variable", name): typed(name, value and escaped(value), naming.declare(name).type)
        for name, value in schedule.variables.items()
        if value is not None
    }
    return stated(
        context=naming.claim("context", row["ContextCode"]) if is_elsewhere else None,
        agent=naming.claim("agent", row["LagentName"]) if "LagentName" in row else None,
        variables=values or None,
    )


class _Reader:
    def __init__(self, row: Row) -> None:
        self.row = row
        self.doubts: list[str] = []

    def read(self) -> tuple[Document, list[str]]:
        row = self.row
        if row.get("StatPlan") not in ("E", "D", "I"):
            raise GapError("its status is unknown")
        entry = self._times() | (self._period() if row["StatPlan"] == "I" else {})
        count, interval = number(row, "RTime"), self._duration("RDurInterval", "RIntervalUnit")
        if (span := self._duration("RDurCycle", "RCycleUnit")) or interval or count > 1:
            entry["repeat"] = stated(count=count if count > 0 else None, interval=interval, for_=span)
            self.doubts.append("ODI's count of repeats may leave out the first run")
        if (attempts := number(row, "RTimeError")) > 1:
            entry["attempts"] = attempts
            self.doubts.append("a further attempt goes on from the failure, where ODI may start over")
        for field, value in row.items():
            if re.match("[SR][A-Z]", field) and not _UNDERSTOOD.fullmatch(field) and value != "0":
                self.doubts.append(f"{field}={value} is not understood")
        return entry | stated(stop_after=self._duration("RDeadline", "RDeadlineUnit")), self.doubts

    def _times(self) -> Document:
        row = self.row
        clock = time(number(row, "SHour"), number(row, "SMinute"), number(row, "SSecond"))
        at, day = f"{clock}".removesuffix(":00"), number(row, "SMonthDay") or number(row, "SDay")
        if row.get("SType") in ("S", "Y"):
            self.doubts.append("January is taken to be month 1")
        match row.get("SType"):
            case "O":
                return {"on_startup": True}
            case "S":
                date = datetime(number(row, "SYear"), number(row, "SMonth"), number(row, "SDay"))
                return {"once": f"{date:%Y-%m-%d} {at}"}
            case "H":
                return (
                    {"cron": f"{clock.second} {clock.minute} * * * *"}
                    if clock.second
                    else {"hourly": {"minute": clock.minute}}
                )
            case "D":
                return {"daily": at}
            case "W" if {*(days := row.get("SWeekDay", "").replace(" ", "").strip(",").split(","))} <= _WEEK.keys():
                self.doubts += ["day 1 is taken to be Sunday"] * (len({*days}) < 7)
                return {"weekly": [_WEEK[each] for each in days], "at": at}
            case "M" if 28 < day <= 31:
                self.doubts.append("a month without that day is left out")
                return {"cron": f"{clock.second} {clock.minute} {clock.hour} {day} * *"}
            case "M" if 1 <= day <= 28:
                return {"monthly": day, "at": at}
            case "Y":
                return {
                    "yearly": f"{datetime(2000, number(row, 'SMonth'), number(row, 'SDay') or day):%m-%d}",
                    "at": at,
                }
        raise GapError("its kind or its days are unknown")

    def _period(self) -> Document:
        first, last, opens, closes = (
            datetime.fromisoformat(self.row[field]) if field in self.row else None
            for field in ("SBeginDate", "SEndDate", "SBeginHour", "SEndHour")
        )
        hours = [f"{opens or time.min:%H:%M:%S}", f"{closes or time.max:%H:%M:%S}"] if opens or closes else None
        return stated(
            from_=first and f"{first:%Y-%m-%d %H:%M:%S}", until=last and f"{last:%Y-%m-%d %H:%M:%S}", between=hours
        )

    def _duration(self, amount: str, unit: str) -> str | None:
        if number(self.row, amount) <= 0:
            return None
        if self.row.get(unit) not in _UNITS:
            raise GapError(f"its {unit} is unknown")
        return f"{number(self.row, amount)}{_UNITS[self.row[unit]]}"
