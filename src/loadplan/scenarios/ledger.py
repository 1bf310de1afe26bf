"""A SQL session's account of what has committed, and of what would if the open transaction did."""

from functools import reduce
from itertools import islice
from operator import add

from msgspec.structs import replace

from loadplan.model.states import NO_ROWS, Counts, Progress, Task
from loadplan.scenarios.session import Session
from loadplan.sql.script import Script, Unit
from loadplan.sql.statements import Statement, savepoint


class Ledger:
    def __init__(self, script: Script, session: Session) -> None:
        self._script, self._session = script, session
        self.progress = session.resume  # what has committed
        self.open: list[Task] = []  # done, but not yet committed
        self.token: str | None = None  # which marks the open transaction's tasks as uncommitted
        self._savepoints: list[tuple[str, int]] = []  # each with the number of open tasks before it
        self._fingerprints = enumerate(script.fingerprints(), 1)
        self._fingerprint = 0, ""

    @property
    def committed(self) -> int:
        return self.progress.statements if self.progress else 0

    @property
    def counts(self) -> Counts:
        return self.progress.counts if self.progress else NO_ROWS

    def progress_after(self, unit: Unit) -> Progress:
        """If the open tasks commit."""
        done = [task.counts for task in self.open]
        changed = any(counts.rows != 0 or counts.deletes is None for counts in done)
        changed |= bool(self.progress and self.progress.changed_rows)
        # Nothing resumes after the last statement, and a long script's fingerprint is not free.
        while self._fingerprint[0] < unit.stop < len(self._script.statements):
            self._fingerprint = next(self._fingerprints)
        return Progress(unit.stop, self._fingerprint[1], changed, reduce(add, done, self.counts))

    def begin(self, unit: Unit) -> None:
        """Whoever finds the session cut off goes by the token to tell what became of the unit's tasks."""
        checkpoint, last = self._session.checkpoint, self._script.statements[unit.stop - 1]
        if unit.mode == "transaction" and (last.action == "rollback" or self._script.changes(unit)):
            self.token = checkpoint.token_of(unit.start) if checkpoint else ""
        else:
            self.token = None

    def commit(self, unit: Unit) -> None:
        if self.progress or self._script.changes(unit):  # what is harmless to repeat is not worth resuming after
            self.progress = self.progress_after(unit)
        for task in self.open:
            if task.uncommitted is not None:
                task.uncommitted = None
                self._session.tasks.append(task)
        self.open.clear()
        self._savepoints.clear()

    def keep_resumable(self) -> None:
        """For a script that fails although its last statement has committed."""
        if self.progress:
            fingerprint = next(islice(self._script.fingerprints(), self.progress.statements - 1, None))
            self.progress = replace(self.progress, fingerprint=fingerprint)

    def roll_back(self) -> None:
        self._undo(0)
        self._savepoints.clear()

    def follow_savepoints(self, statement: Statement) -> None:
        """After the statement has run."""
        if not (found := savepoint(statement, self._script.dialect)):
            return
        verb, name = found
        if verb == "SAVEPOINT":
            self._savepoints.append((name, len(self.open)))
            return
        for at in reversed(range(len(self._savepoints))):
            if self._savepoints[at][0] == name:
                if verb == "ROLLBACK":
                    own = self.open.pop()
                    self._undo(self._savepoints[at][1])
                    self.open.append(own)
                    self.flush()
                del self._savepoints[at + (verb == "ROLLBACK") :]
                return

    def flush(self) -> None:
        """Store the tasks that were undone before their token can get a receipt, which would call them committed."""
        if checkpoint := self._session.checkpoint:
            self._session.host.save(self._session, checkpoint)

    def _undo(self, kept: int) -> None:
        for task in self.open[kept:]:
            task.status, task.counts, task.uncommitted = "rolled_back", NO_ROWS, None
            self._session.tasks.append(task)
        del self.open[kept:]
