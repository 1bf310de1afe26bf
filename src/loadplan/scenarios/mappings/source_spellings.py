"""The decimal marks and orders of day and month that a source's earlier files have settled."""

from loadplan.model.variables import mentioned
from loadplan.scenarios.mappings.definition import File
from loadplan.scenarios.mappings.state import TargetState, entry_for
from loadplan.scenarios.session import Session


class SourceSpellings:
    """A variable in a pattern may choose the sender, so each value has its own. A date only chooses the night."""

    def __init__(self, source: File, session: Session, state: TargetState) -> None:
        names = [name for name in mentioned(source.path) if session.variables[name].type not in ("date", "timestamp")]
        identity = "\0".join([source.path, *(session.values.get(name) or "" for name in names)])
        self._state, self._entry = state, entry_for("spellings", identity)
        self.settled = state.get(self._entry, dict[str, str]) or {}  # to which reading adds

    def save(self) -> None:
        if self.settled:
            self._state.put(self._entry, self.settled)
