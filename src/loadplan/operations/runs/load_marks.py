"""What a database itself says about its loads, whatever any repository has on record.

| Token | Says |
|---|---|
| OWNER-SESSION.SIGNATURE-... | A receipt: this work has committed, and its run has not ended |
| run-OWNER | The database has all the work of that run, which can be restarted |
| open-OWNER-N | The signatures of the steps that did work in a run that failed |
| closed-OWNER | The rows above no longer stand for an unfinished load |
| dates-SERIES-ORIGIN-YEAR-WRITER | Bits for the dates for which a plan has succeeded, and for the whole ones |
| dates-step-WORK-ORIGIN-YEAR-WRITER | The same for one step and table; see `step_marks` |
| dates-step-last-DATE-ID | The steps and tables whose latest run was for that date |
| fired-SCHEDULE-OWNER | The last fire time that has succeeded; see `fire_marks` |

A series is a plan with its arguments. Its origin is chosen when a database gets its first row, so a database that has
the origin and lacks a date has gone back in time, and has not just had its marks deleted.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Literal

from loadplan.databases.base import Database, Watcher
from loadplan.databases.marks import read_marks
from loadplan.operations.runs.signatures import Signatures, short_digest
from loadplan.repository.records import Instance

RUN, OPEN, CLOSED, DATES = "run-", "open-", "closed-", "dates-"
STEP_DATES = f"{DATES}step-"
LAST_DATES = f"{STEP_DATES}last-"
FINISHED, PASSED_OVER = "finished", "passed over"  # why a run's marks are closed
_SIGNATURES_PER_ROW = 35  # a row holds 1,000 characters

Presence = Literal["present", "lost", "unknown", "unmarked"]  # "unmarked": it never got a mark


class OpenWork:
    """What one run has done in a database that has not seen its instance finish."""

    def __init__(self) -> None:
        self.signatures = Signatures()
        self.description: str | None = None


def tokens_of(owner: str) -> tuple[str, ...]:
    """How the tokens of a run's receipts and marks start."""
    return owner, RUN + owner, OPEN + owner, CLOSED + owner


def open_marks(owner: str, signatures: Iterable[str]) -> dict[str, str]:
    each = sorted(set(signatures))
    starts = range(0, len(each), _SIGNATURES_PER_ROW)
    return {f"{OPEN}{owner}-{at}": " ".join(each[at : at + _SIGNATURES_PER_ROW]) for at in starts}


def read_open_work(database: Database, watcher: Watcher) -> dict[str, OpenWork]:
    """By owner. Receipts of format 1 have no signature, and say nothing here."""
    marks = read_marks(database, watcher, [RUN, OPEN, CLOSED, "%."])
    found: dict[str, OpenWork] = defaultdict(OpenWork)
    for token, text in marks.items():
        first, _, rest = token.partition("-")
        second = rest.partition("-")[0]
        if token.startswith(OPEN):
            for signature in text.split():
                found[second].signatures.add(signature)
        elif "." in second:
            found[first].signatures.add(second.partition(".")[2])
    for owner, work in found.items():
        work.description = marks.get(RUN + owner)
    return {owner: work for owner, work in found.items() if CLOSED + owner not in marks}


def series_of(instance: Instance) -> str:
    """How the tokens of its dates start."""
    arguments = instance.arguments
    given = sorted((name, value) for name, value in arguments.variables.items() if name != "load_date")
    plan = instance.project, instance.plan, instance.context, arguments.select, arguments.exclude
    return f"{DATES}{short_digest(*plan, given)}-"


def series_of_origin(origin: str) -> str:
    return f"{origin.rpartition('-')[0]}-"


class LoadedDates:
    """One series' rows. Runs that end at once each leave a row for the year, and the next run merges them."""

    def __init__(self, series: str, marks: Mapping[str, str]) -> None:
        self._series = series
        self._rows = {token: text for token, text in marks.items() if token.startswith(series)}
        self._origins = {token.rsplit("-", 2)[0] for token in self._rows}

    def has(self, day: date) -> bool:
        return bool(self._bits(day.year)[0] & _bit(day))

    def has_whole(self, day: date) -> bool:
        return bool(self._bits(day.year)[1] & _bit(day))

    def presence(self, day: date, origin: str) -> Presence:
        if self.has(day):
            return "present"
        return "lost" if origin in self._origins else "unknown"

    def adding(self, day: date, owner: str, *, is_whole: bool) -> tuple[str, dict[str, str], list[str]]:
        """The origin, the rows to write, and the tokens that they replace."""
        origin = min(self._origins, default=self._series + owner[:12])
        if self.has_whole(day) if is_whole else self.has(day):
            return origin, {}, []
        loaded, whole = self._bits(day.year)
        if is_whole:
            whole |= _bit(day)
        return origin, {f"{origin}-{day.year}-{owner}": f"{loaded | _bit(day):x} {whole:x}"}, self._tokens(day.year)

    def _tokens(self, year: int) -> list[str]:
        return [token for token in self._rows if token.rsplit("-", 2)[1] == str(year)]

    def _bits(self, year: int) -> tuple[int, int]:
        """Of the dates that are loaded, and of those among them that are loaded whole."""
        loaded = whole = 0
        for token in self._tokens(year):
            first, _, second = self._rows[token].partition(" ")
            loaded, whole = loaded | int(first, 16), whole | int(second or "0", 16)
        return loaded, whole


class LastDates:
    """The date of each digest's latest run. Of two that runs have left at once, the later date counts."""

    def __init__(self, marks: Mapping[str, str]) -> None:
        self._rows = {token: marks[token].split() for token in sorted(marks) if token.startswith(LAST_DATES)}
        self.days = {each: token.removeprefix(LAST_DATES)[:10] for token, row in self._rows.items() for each in row}

    def setting(self, digests: set[str], day: str, owner: str) -> tuple[dict[str, str], list[str]]:
        """The rows to write, and the tokens that they replace."""
        replaced = [token for token, row in self._rows.items() if not digests.isdisjoint(row)]
        by_day, marks = defaultdict(list, {day: sorted(digests)}), {}
        for each in sorted({each for token in replaced for each in self._rows[token]} - digests):
            by_day[self.days[each]].append(each)
        for when, found in by_day.items():
            for at in range(0, len(found), _SIGNATURES_PER_ROW):
                text = " ".join(found[at : at + _SIGNATURES_PER_ROW])
                marks[f"{LAST_DATES}{when}-{short_digest(owner, text)}"] = text
        return marks, replaced


def _bit(day: date) -> int:
    return 1 << day.timetuple().tm_yday
