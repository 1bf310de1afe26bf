"""What operators do with kept values. Each change is audited."""

import os
import shlex
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from msgspec import Struct

from loadplan.databases.base import DatabaseError, Impatient
from loadplan.model.errors import InvalidError, RefusedError, unknown
from loadplan.model.project import PLAN_ENDINGS
from loadplan.model.topology import Topology, UnresolvedError
from loadplan.model.values import canonical
from loadplan.operations.heads import runnable_files
from loadplan.operations.runs.database_identity import PATIENCE_SECONDS, is_gone
from loadplan.operations.runs.targets import default_connection
from loadplan.operations.runs.value_lookup import TO_FILL_IN, placed_targets
from loadplan.operations.runs.value_marks import TrackedValue, publish, read_value_marks
from loadplan.operations.runs.value_origins import declared_variables
from loadplan.operations.workspace import Workspace
from loadplan.repository.kept_values import NO_MARK, KeptValues, Placement, StoredValue, Tracking, ValueKey


class KeptVariable(Struct):
    name: str
    declared_in: str
    context: str | None
    db: str | None  # the database that --db named; None for the project's own
    value: str | None  # None also if nothing is stored
    stored_at: datetime | None  # None if nothing is stored, so that its default holds
    instance: int | None  # that stored it
    is_declared: bool  # if not, it was renamed or removed


class Variables:
    """Those of one context and one database."""

    def __init__(self, workspace: Workspace, context: str | None, db: str | None) -> None:
        workspace.need_project()
        self.workspace, self.context = workspace, context
        files = runnable_files(workspace)
        self._declared = declared_variables(files)
        self._topology, self._db = Topology(files.spec, files.home, context, db, may_delegate=True), ""
        if db:
            try:
                address = self._topology.connection().identity
            except UnresolvedError as error:
                raise InvalidError(f"--db: {error}") from None
            own = default_connection(Topology(files.spec, files.home, context))
            self._db = "" if own and own.identity == address else address

    def listing(self, *, is_filtered: bool) -> list[KeptVariable]:
        values = {key: each for key, each in self._kept.values().items() if key.project == self.workspace.project}
        keys = {key for key in values if not is_filtered or (key.context, key.db) == (self.context or "", self._db)}
        keys |= {self._key(*place) for place in self._declared.keys() - {(key.home, key.name) for key in keys}}
        return [self._report(key, values.get(key)) for key in sorted(keys)]

    def set(self, ref: str, value: object) -> KeptVariable:
        key = self._find(ref, self._declared)
        if value == TO_FILL_IN:
            raise InvalidError(f"put the value of {key} in place of {TO_FILL_IN}.")
        stored = StoredValue(self._fitted(key, value), 0, time.time())
        self._confirm(key, stored, "variables set", f"{key} = {stored.value}")
        return self._report(key, stored)

    def reset(self, ref: str) -> KeptVariable:
        key = self._find(ref, {*self._declared, *self._stored()})
        self._confirm(key, None, "variables reset", str(key))
        return self._report(key, None)

    def move(self, old_ref: str, new_ref: str) -> KeptVariable:
        new = self._find(new_ref, self._declared)
        old = self._find(old_ref, [each for each in self._stored() if each != (new.home, new.name)], "kept value")
        with self._changing([old, new], "variables move", f"{old} to {new}") as kept:
            if not (stored := kept.value(old)):
                raise RefusedError(f"someone else has just moved or reset {old}.")
            if present := kept.value(new):
                command = shlex.join(["loadplan", "variables", "reset", str(new)])
                raise RefusedError(f"{new} already has the value {present.value}. To drop that, use '{command}'.")
            self._fitted(new, stored.value)
            tracking = kept.tracking(old) or Tracking()
            if (instance := self.workspace.repository.instance(tracking.loading)) and instance.is_open:
                raise RefusedError(
                    f"the unfinished instance {instance.id} of {instance.plan} still uses {old}. Finish it first:\n"
                    f"  loadplan restart {instance.id}"
                )
            kept.move(old, new)
            tracking.former, tracking.writer = [*tracking.former, old], ""
            kept.track(new, tracking)
        return self._report(new, stored)

    def _confirm(self, key: ValueKey, stored: StoredValue | None, action: str, detail: str) -> None:
        """The value then describes its databases as they are now. The next run marks those that cannot be reached."""
        self.workspace.writable_repository()
        tracking, pool = self._kept.tracking(key) or Tracking(), self.workspace.pool
        self._refuse_in_use([key])
        earlier, tracking.placements, targets = placed_targets(key, tracking, self._topology), {}, []
        for target in (each for each in earlier if not is_gone(each.address)):
            with suppress(DatabaseError):
                marks = (
                    read_value_marks(pool, target.connection, Impatient(PATIENCE_SECONDS)) if target.takes_marks else {}
                )
                mark = marks.get(tracking.series)
                tracking.placements[target.connection.name] = Placement(
                    target.address, [mark.stamp if mark else NO_MARK]
                )
                tracking.serial = max(tracking.serial, mark.serial if mark else 0)
                targets.append(target)
        tracking.is_confirmed, tracking.loading, tracking.writer = True, None, os.urandom(16).hex()
        tracking.lag = None
        before = self._kept.value(key)
        with self._changing([key], action, detail + (f" (was {before.value})" if before else "")) as kept:
            if stored:
                keeps_history = self._declared[key.home, key.name].keep == "history"
                kept.add(key, stored, f"set by {self.workspace.actor}", keeps_history=keeps_history)
            else:
                kept.drop(key)
            kept.track(key, tracking)
        if targets:
            value = TrackedValue(key, tracking, targets)
            publish(self.workspace.repository, [value], pool, Impatient(PATIENCE_SECONDS), takes_over=False)

    @contextmanager
    def _changing(self, keys: list[ValueKey], action: str, detail: str) -> Iterator[KeptValues]:
        repository = self.workspace.writable_repository()
        with repository.transaction():
            self._refuse_in_use(keys)
            yield self._kept
            where = "".join(f" in {each}" for each in (self.context, self._db) if each)
            repository.audit(self.workspace.actor, action, self.workspace.project, None, None, detail + where)

    def _refuse_in_use(self, keys: list[ValueKey]) -> None:
        if user := self._kept.user(keys):
            _, plan, instance = user
            raise RefusedError(
                f"instance {instance} of {plan} is using that value. Wait for it, or type 'loadplan stop {instance}'."
            )

    @property
    def _kept(self) -> KeptValues:
        return KeptValues(self.workspace.repository.store)

    def _key(self, home: str, name: str) -> ValueKey:
        return ValueKey(self.workspace.project, self.context or "", self._db, home, name)

    def _stored(self) -> list[tuple[str, str]]:
        return [(key.home, key.name) for key in self._kept.values() if key == self._key(key.home, key.name)]

    def _find(self, ref: str, places: Collection[tuple[str, str]], what: str = "kept variable") -> ValueKey:
        """`ref` is NAME, PLAN:NAME or FILE:NAME."""
        owner, _, name = ref.rpartition(":")
        homes = (owner, *(f"plans/{owner}{ending}" for ending in PLAN_ENDINGS))
        found = [self._key(*each) for each in sorted(places) if each[1] == name and (not owner or each[0] in homes)]
        if len(found) > 1:
            raise InvalidError(f"'{ref}' may mean {' or '.join(map(str, found))}. Write one of these.")
        if not found:
            known = [f"{home}:{each}" if owner else each for home, each in places]
            raise InvalidError(unknown(what, ref, known, "'loadplan variables' lists them."))
        return found[0]

    def _fitted(self, key: ValueKey, value: object) -> str | None:
        spec = self._declared[key.home, key.name]
        if value is None or (value == "" and spec.type != "text"):
            if spec.nullable:
                return None
            raise InvalidError(f"{key} is not nullable. Give it a value, or reset it to its default.")
        try:
            return canonical(value, spec.type)
        except ValueError as error:
            raise InvalidError(f"{key} cannot have this value: {error}") from None

    def _report(self, key: ValueKey, stored: StoredValue | None) -> KeptVariable:
        return KeptVariable(
            key.name,
            key.home,
            key.context or None,
            key.db or None,
            stored.value if stored else None,
            datetime.fromtimestamp(stored.at, UTC) if stored else None,
            (stored.instance or None) if stored else None,
            (key.home, key.name) in self._declared,
        )
