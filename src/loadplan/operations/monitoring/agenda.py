"""What the schedules say, for pages that ask again and again."""

from pathlib import Path

from loadplan.model.documents import read_text
from loadplan.model.errors import LoadplanError, Mistakes
from loadplan.operations.monitoring.reports import Agenda
from loadplan.operations.schedules.scheduling import Schedules
from loadplan.operations.schedules.timetable import Entry
from loadplan.operations.workspace import Workspace

_READ: dict[Path, tuple[str | None, Entry]] = {}  # each plan's file, with its text as last seen


class _Remembering(Schedules):
    """Reading a large plan takes a second, so it is done once for each content that it has."""

    def entry(self, name: str) -> Entry:
        if name in self._read or not (file := self.files.plan_files.get(name)):
            return super().entry(name)
        path = self.files.folder / file
        text = read_text(path, file, Mistakes())
        if path not in _READ or _READ[path][0] != text:
            _READ[path] = text, super().entry(name)
        self._read[name] = _READ[path][1]
        return self._read[name]


def agenda(workspace: Workspace) -> Agenda:
    try:
        schedules = _Remembering(workspace)
        timetable = schedules.timetable()
        return Agenda(schedules.late(), timetable.schedules, timetable.broken, None)
    except LoadplanError as error:  # the history can still be read, and matters most just then
        return Agenda([], [], [], str(error))
