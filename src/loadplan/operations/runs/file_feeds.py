"""Finds the steps that append a staged file's rows, and so would double them if the same file came again."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from loadplan.compiler.lineage.names import Key
from loadplan.model.feeds import FileFeed
from loadplan.model.variables import BUILT_IN, mentioned
from loadplan.operations.runs.append_history import MAX_INSTANCES
from loadplan.operations.runs.dated_steps import DatedSteps
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.signatures import short_digest
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader
from loadplan.operations.workspace import Workspace
from loadplan.repository.unfinished import recent_instances
from loadplan.scenarios.mappings.definition import File, TableMapping
from loadplan.sql.conditions import deletes_in, without_deletes
from loadplan.sql.placeholders import quote_identifier

_ONE_DATE = re.compile(r"(?<![<>!])=\s*'?\$\{load_date\}'?\s*$")


class FileFeeds:
    def __init__(self, workspace: Workspace, launch: Launch) -> None:
        self._repository, self._launch = workspace.repository, launch
        self._reader = WorkloadReader.of(workspace, launch)
        self._own = self._reader.of_launch(launch)
        self._steps = DatedSteps(self._own)
        self._not_appended: dict[Loader, tuple[int, ...]] = {}

    def by_mapping(self) -> dict[str, tuple[FileFeed, ...]]:
        found = defaultdict[str, tuple[FileFeed, ...]](tuple)
        for loader, chain, appended in self._steps.walk():
            if loader.name not in self._own.open_steps:
                continue
            for table in sorted(loader.effect.repeats - self._steps.staging):
                for stager, mapping, path in self._paths([loader], chain):
                    if feed := self._feed(stager, mapping, path, table, is_cleared=table not in appended):
                        found[stager.name] += (feed,)
        return dict(found)

    def _mapping(self, loader: Loader) -> TableMapping | None:
        program = self._launch.programs.steps.get(loader.name)
        return program.bulk if program and isinstance(program.bulk, TableMapping) else None

    def _paths(self, path: list[Loader], chain: list[Loader]) -> Iterator[tuple[Loader, TableMapping, list[Loader]]]:
        """Each mapping of a file whose rows these steps pass on, with all steps from it to the last one."""
        first = path[0]
        if first.selects_by - self._steps.dates - first.values.keys() or first.limits & self._steps.filled:
            return  # it goes by a watermark
        for earlier in chain[: chain.index(first)]:
            if (earlier.effect.writes - earlier.effect.updates).isdisjoint(_driving_tables(first)):
                continue
            if not ((mapping := self._mapping(earlier)) and isinstance(mapping.source, File)):
                yield from self._paths([earlier, *path], chain)
            elif not mapping.allows_repeats:
                yield earlier, mapping, path

    def _feed(
        self, stager: Loader, mapping: TableMapping, path: list[Loader], table: Key, *, is_cleared: bool
    ) -> FileFeed | None:
        appender, dates = path[-1], self._steps.dates
        date_use: Literal["labels", "selects", "deletes"] | None = None
        if any(each.selects_by & dates for each in path):
            date_use = "selects"
        elif any(dates.intersection(each.program.uses) for each in mapping.columns.values()) or any(
            dates.intersection(mentioned(without_deletes(each.text))) for each in path
        ):
            date_use = "labels"
        if is_cleared:
            if date_use or not self._deletes_only_the_date(table):
                return None
            date_use = "deletes"
        values = {
            (name, each.values[name])
            for each in path
            for name in (each.reads & each.values.keys()) - dates - BUILT_IN.keys()
            if (variable := self._own.tree.scopes[each.step.scope].variables.get(name)) and not variable.secret
        }
        label, name = short_digest(table.schema, table.name, sorted(values)), None
        if (own := self._mapping(appender)) and own.connection == mapping.connection:
            name = own.table
        elif any(each.database == table.database for each in stager.effect.writes):
            name = ".".join(quote_identifier(each, mapping.connection.dialect) for each in table[1:] if each)
        if appender not in self._not_appended:
            self._not_appended[appender] = tuple(self._instances_without(appender))
        return FileFeed(appender.name, str(table), label, date_use, self._not_appended[appender], name, bool(own))

    def _deletes_only_the_date(self, table: Key) -> bool:
        """That makes no room for the rows of an earlier date's file."""
        deleters = [each for each in self._own.loaders if table in each.effect.deletes - each.effect.purges]
        deletes = [text for each in deleters for text in deletes_in(each.text, table.name)]
        return bool(deletes) and all(map(_ONE_DATE.search, deletes))

    def _instances_without(self, appender: Loader) -> Iterator[int]:
        """Those of the plan since this step last ran, in whichever plan."""
        repository, own = self._repository, self._launch.instance
        for number in (each for each in recent_instances(repository, own, MAX_INSTANCES) if each != own.id):
            if any(each.step == appender.name and each.counts.rows for each in repository.sessions(number)):
                return
            if not ((instance := repository.instance(number)) and (old := self._reader.of_instance(instance))):
                return
            for other in (old, *self._reader.since(instance)):
                if not {*other.finished}.isdisjoint(self._own.twins_in(other).get(appender, ())):
                    return
            yield number


def _driving_tables(loader: Loader) -> list[Key]:
    """The other tables of a query are taken to be looked up, as a reference file is."""
    effect = loader.effect
    return [each for each in effect.inputs if each not in effect.lookups][: 1 if effect.is_one_query else None]
