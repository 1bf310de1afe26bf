"""Which bound each loader last went by, for those whose rows cannot be compared with their table."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from loadplan.compiler.lineage.names import Key
from loadplan.model.states import OK
from loadplan.model.tree import Kept
from loadplan.model.values import is_lower
from loadplan.model.variables import assigned
from loadplan.operations.runs.signatures import short_digest
from loadplan.operations.runs.value_bounds import Bounds
from loadplan.operations.runs.value_feeds import is_cleared
from loadplan.operations.runs.workloads import Loader
from loadplan.repository.kept_values import LastLoad, StoredValue, Tracking, ValueKey
from loadplan.repository.records import Instance


class Appender(NamedTuple):
    step: str
    table: Key
    digest: str  # of its table and of the code that brings the rows there; the same in any plan and context
    repeats: bool  # a lower bound doubles its rows. If not, as for a merge, only a higher one does harm.


class Appenders:
    """Those of one kept value."""

    def __init__(self, bounds: Bounds, kept: Kept) -> None:
        self.bounds, self.kept = bounds, kept
        self.type = bounds.variable(kept).type
        self.all = list(self._find())

    def _find(self) -> Iterator[Appender]:
        staged, readers = defaultdict[Key, set[str]](set), self.bounds.launch.kept[self.kept].readers
        replaced = {table for loader in self.bounds.loaders for table in loader.effect.replaces}
        for loader in self.bounds.loaders_of(self.kept):
            code = {each for table in loader.effect.sources for each in staged.get(table, ())}
            if code or loader.name in readers:
                code.add(self._outline(loader))
                for table in sorted(loader.effect.writes):
                    if has_room := is_cleared(self.bounds, table):
                        staged[table] |= code
                    if table not in replaced and table not in loader.effect.clears:
                        digest = short_digest(self.kept[2], str(table), sorted(code))
                        yield Appender(loader.name, table, digest, table in loader.effect.repeats and not has_room)

    def _outline(self, loader: Loader) -> str:
        """With the values that choose its rows, such as a region. Dates share a bound."""
        variables = self.bounds.launch.engine.tree.scopes[loader.step.scope].variables
        names = (name for name in loader.selects_by & variables.keys() if variables[name].type in ("text", "number"))
        values = [(name, loader.values.get(name) or variables[name].refresh) for name in sorted(names)]
        return short_digest(sorted(loader.code), [each for each in values if not variables[each[0]].keep])

    def recorded(self, earlier: Mapping[str, LastLoad], bound: str) -> dict[str, LastLoad]:
        """For a run that begins from `bound`. A table that it leaves out stays there, while the value moves on."""
        loads = {each.digest: LastLoad(each.table.database, str(each.table), time.time()) for each in self.all}
        appended = {each.table for each in loads.values()}
        written = {str(table) for loader in self.bounds.loaders for table in loader.effect.writes}
        is_known = bool(loads) and not any(loader.effect.is_unseen for loader in self.bounds.loaders_of(self.kept))
        for digest, load in earlier.items():
            if load.table not in appended:
                is_left = is_known and load.table not in written and load.left_at is None
                loads[digest] = replace(load, left_at=bound) if is_left else load
        return loads

    def reached(
        self,
        appender: Appender,
        key: ValueKey,
        tracking: Mapping[ValueKey, Tracking],
        values: Mapping[ValueKey, StoredValue],
    ) -> str | None:
        """How far it has loaded its table. None if that is as far as the value of `key` says."""
        own = tracking[key].loads
        since = max((each.at for each in own.values() if each.table == str(appender.table)), default=0)
        found = [
            (load.at, other, load)
            for other, each in tracking.items()
            if (load := each.loads.get(appender.digest)) and load.at >= since
            if other == key or load.database == appender.table.database
        ]
        if not found:
            return None
        ends = [
            load.left_at or (values[other].value if other != key and other in values else None)
            for _, other, load in sorted(found, key=lambda each: -each[0])
        ]
        end = ends[0]
        for earlier in () if appender.repeats else ends[1:]:  # a merge that went back has kept its later rows
            if end is not None and (earlier is None or is_lower(end, earlier, self.type)):
                end = earlier
        return end

    def with_rows(self, instance: Instance, among: Collection[Appender]) -> list[Appender]:
        sessions = self.bounds.workspace.repository.sessions(instance.id)
        steps = {
            each.step for each in sessions if each.counts.rows or (each.counts.rows is None and each.return_code == OK)
        }
        return [each for each in among if each.step in steps]

    def next_value(self, instance: Instance) -> str | None:
        """That an unfinished instance would have stored, if it had refreshed all that this takes."""
        repository, launch = self.bounds.workspace.repository, self.bounds.launch
        values: dict[str, str | None] = {**instance.values, "load_timestamp": instance.load_timestamp}
        for step in repository.steps(repository.latest_run(instance)):
            values |= step.state.values or {}
        values = {name: value for name, value in values.items() if value is not None}
        with suppress(ValueError, KeyError):
            [(_, template)] = launch.kept[self.kept].templates
            return assigned(template, {"load_date": instance.day} | values, launch.engine.tree.variables())
        return None
