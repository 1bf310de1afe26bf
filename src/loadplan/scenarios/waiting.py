"""Steps that wait for a file or for a query's yes. They hold no slot, and no connection between two looks."""

import glob
import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from loadplan.model.files import matching_names
from loadplan.model.states import OK, Outcome
from loadplan.model.values import format_duration
from loadplan.model.variables import interpolate
from loadplan.scenarios.program import Program
from loadplan.scenarios.session import Session

if TYPE_CHECKING:
    from loadplan.scenarios.executor import Executor

_NO = ("", "0", "f", "false", "n", "no", "off", "null")


def _pause(session: Session, seconds: float, reason: str) -> None:
    """In short naps, so that a stop is noticed."""
    due = time.monotonic() + seconds
    while (left := due - time.monotonic()) > 0:
        session.wait(min(left, 0.1), reason)


def _is_yes(value: object) -> bool:
    """Flags are also kept as text, and as bits."""
    if isinstance(value, bytes):
        return any(value)
    return value.strip().lower() not in _NO if isinstance(value, str) else value not in (None, 0)


class WaitForFile(Struct, frozen=True):
    pattern: str
    every: float
    stable_for: float

    def run(self, executor: "Executor", session: Session) -> Outcome:
        shown = interpolate(self.pattern, session.values, session.variables)
        pattern = interpolate(self.pattern, session.values, session.variables, glob.escape)
        seen, since = None, 0.0
        while True:
            # By our own clock: a copy may set a file's time to that of its original before it is whole.
            if (found := self._look(session, pattern)) != seen:
                seen, since = found, time.monotonic()
            if found and time.monotonic() - since >= self.stable_for:
                session.log("Found " + ", ".join(found))
                return Outcome()
            left = since + self.stable_for - time.monotonic()
            reason = (
                f"waits for {shown} to stay unchanged for {format_duration(self.stable_for)}"
                if found
                else f"waits for the file {shown}"
            )
            _pause(
                session, max(min(self.every, left) if found else self.every, 0.01), session.host.secrets.mask(reason)
            )

    def _look(self, session: Session, pattern: str) -> dict[str, tuple[int, int]]:
        found, folder = {}, session.host.folder
        for name in matching_names(os.path.expanduser(pattern), folder):  # noqa: PTH111
            with suppress(OSError):
                if (folder / name).is_file():
                    facts = (folder / name).stat()
                    found[name] = facts.st_size, facts.st_mtime_ns
        return found


class WaitForQuery(Struct, frozen=True):
    query: Program
    every: float

    def run(self, executor: "Executor", session: Session) -> Outcome:
        while True:
            with session.unrecorded():
                outcome, result = executor.query(self.query, session, 1)
            if outcome.return_code != OK:
                return Outcome(outcome.return_code, outcome.error)
            if result and result.rows and _is_yes(result.rows[0][0]):
                return Outcome()
            executor.let_go()  # whoever is to make it true may need the DuckDB file
            _pause(session, max(self.every, 0.01), "waits for its query to return a row that is not null, false or 0")
