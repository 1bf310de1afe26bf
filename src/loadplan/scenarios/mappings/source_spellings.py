"""The decimal marks and orders of day and month that a source's earlier files have settled."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from loadplan.databases.base import Client, DatabaseError
from loadplan.model.variables import mentioned
from loadplan.scenarios.files.spelling import CONTESTED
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
        self._stored = dict(self.settled)

    @contextmanager
    def noting_contradictions(self, client: Client) -> Iterator[None]:
        """Around a load. A file that contradicts a stored spelling fails it, yet later loads must know of that file."""
        try:
            yield
        except Exception:
            keys = (f"{CONTESTED} {key}" for key in self._stored)
            if contested := {key: self.settled[key] for key in keys if key in self.settled.keys() - self._stored}:
                with suppress(DatabaseError):  # the load's own error matters more
                    client.rollback()
                    client.begin()
                    self._state.put(self._entry, self._stored | contested)
                    client.commit()
            raise

    def save(self) -> None:
        if self.settled:
            self._state.put(self._entry, self.settled)
