"""Keeps the other modes out of a table whose versions scd2 keeps."""

from collections.abc import Collection

from loadplan.model.states import FailedCheck
from loadplan.scenarios.acceptance import fail_unless_accepted
from loadplan.scenarios.mappings.definition import HISTORY, VALID_TO, TableMapping
from loadplan.scenarios.mappings.target import Target
from loadplan.scenarios.session import Session

KEEPS_HISTORY = "keeps_history"
_ENTRY = "kept by scd2"
_HARM = {
    "append": "add rows without closing their keys' current versions",
    "merge": "overwrite versions, also closed ones",
    "replace": "delete all versions",
}


class HistoryGuard:
    def __init__(self, mapping: TableMapping, target: Target, session: Session) -> None:
        self._mapping, self._target, self._session = mapping, target, session
        self._was_accepted = False

    def check(self, loaded: Collection[str]) -> None:
        """Call it before the table is changed."""
        mode, table = self._mapping.mode, self._mapping.table
        if mode == "scd2" or not self._is_kept(loaded):
            return
        problem = f"{table} holds the versions of scd2, and mode {mode} would {_HARM[mode]}."
        advice = (
            "Nothing was changed. Write 'mode: scd2' with the table's key, or load another table. "
            f"To {mode} all the same, until scd2 next loads the table"
        )
        fail_unless_accepted(self._session, FailedCheck(KEEPS_HISTORY, table), problem, advice)
        self._was_accepted = True

    def save(self) -> None:
        if self._mapping.mode == "scd2" or self._was_accepted:
            self._target.state.put(_ENTRY, not self._was_accepted)

    def _is_kept(self, loaded: Collection[str]) -> bool:
        columns = self._target.columns or {}
        if not all(name in columns for name in HISTORY):
            return False
        if (stored := self._target.state.get(_ENTRY, bool)) is not None:
            return stored
        # Nothing is stored, as after an upgrade. A mapping that sets these columns keeps or copies a history itself,
        # and one that appends may leave them to defaults and a script.
        if any(name in loaded for name in HISTORY):
            return False
        if self._mapping.mode == "append" and any(columns[name].has_default for name in HISTORY):
            return False
        return self._target.has_values(VALID_TO)
