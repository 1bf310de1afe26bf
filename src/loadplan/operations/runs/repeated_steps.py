"""A finished step cannot be repeated once its input is consumed: cleared, marked, archived or passed by a watermark.

Nor can an append be repeated before that, since it would take the same rows.
The rule holds for --redo, for `all_children`, for a retry, and for the advice of other errors.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from loadplan.compiler.lineage.names import Key
from loadplan.engine.nodes import Node
from loadplan.model.states import NEW_ROWS, SUCCEEDED, StepState
from loadplan.operations.runs.consumed_input import Execution, InputFlow, Repeat
from loadplan.operations.runs.marked_loaders import lost_by_repeat
from loadplan.operations.runs.unloaded_rows import followers_by_reader
from loadplan.operations.runs.watches import Watches
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.sql.conditions import deletes_in, names_in


class Consumed(NamedTuple):
    reader: Loader
    consumer: Loader
    table: Key
    lost: Key | None  # the repeat would remove rows from this table that cannot be read again
    fed: list[Loader]  # the reader, and the steps that load what it has staged

    def describe(self) -> str:
        return f"{self.reader.name} needs {self.table} as it was before {self.consumer.name} ran"


class Consumption:
    def __init__(self, workload: Workload, watches: Watches, processes: Mapping[str, int]) -> None:
        """`processes` are the steps whose work no failure rolls back, each with its last session, or 0."""
        self._processes = processes
        self._workload, self._nodes, by_name = workload, watches.nodes, watches.loaders
        self._consumers = defaultdict[Loader, dict[tuple[Loader, Key], None]](dict)
        pairs = [(each.first.node.name, each.second.node.name, each.table) for each in watches.after_loaders()]
        for reader, consumer, name in ((by_name[a], by_name[b], name) for a, b, name in pairs if b in by_name):
            tables = (each for each in reader.effect.sources if name in (str(each), each.name))
            changed = (each for each in tables if each in consumer.effect.writes or not each.database)
            self._consumers[reader] |= {(consumer, table): None for table in changed}
        for name, followers in followers_by_reader(workload.tree.root, workload.loaders, {*by_name}).items():
            reader = by_name[name]
            self._consumers[reader] |= {each: None for each in followers if each[1] in _inputs(reader)}
        for consumer in workload.loaders:
            for reader in filter(None, map(by_name.get, consumer.step.after_readers)):
                tables = (each for each in sorted(consumer.effect.writes) if each in _inputs(reader))
                self._consumers[reader] |= {(consumer, table): None for table in tables}

    def before_restart(self) -> list[Consumed]:
        """Of the steps that a restart is about to run from their beginning once more."""
        own, work = self._workload, self._workload.work
        states = {name: self._nodes[name].state for name in own.open_steps if name in self._nodes}
        to_run = {name for name, state in states.items() if state.status not in SUCCEEDED and not state.progress}
        finished = {name for name in work if work[name].is_whole}.union(own.marked)
        sessions = {name: session for name, session in self._processes.items() if session}
        sessions |= {name: max(each.session, sessions.get(name, 0)) for name, each in work.items()}
        afresh = {name for name in to_run if not self._nodes[name].state.values}
        return [
            each
            for each in self._find(afresh | (to_run & finished), finished, {*sessions, *own.marked})
            if each.reader.name in work
            and (each.consumer.name in own.marked or sessions[each.consumer.name] >= work[each.reader.name].session)
        ]

    def during_run(self, repeated: Iterable[Node]) -> list[Consumed]:
        """If these steps started afresh, from the states that they have now."""
        nodes = list(repeated)
        states = _states_around(nodes)
        finished = _finished(states)
        begun = finished | {name for name, each in states.items() if each.progress}
        begun |= {
            name
            for name, session in self._processes.items()
            if (state := states.get(name))
            if session or (state.status == "error" and state.return_code != NEW_ROWS)
        }
        return [each for each in self._find({n.name for n in nodes}, finished, begun) if each.reader.name in begun]

    def doubled_by_restart(self, with_rows: Collection[str]) -> Repeat | None:
        """Of the finished steps that a restart runs again. Only the steps `with_rows` can have appended any."""
        own = self._workload
        finished = sorted(
            (each for each in own.loaders if each.name in own.work), key=lambda e: own.work[e.name].session
        )
        earlier = [each for each in finished if own.work[each.name].is_whole]
        taking = {
            each.name
            for each in earlier
            if each.name in with_rows
            if not any(
                at > own.work[each.name].session and e.deletes & each.effect.appends for _, e, at in own.handlers
            )
        }
        return self._first_repeat(earlier, taking, own.remaining)

    def may_retry(self, repeated: Iterable[Node]) -> bool:
        """Whether these steps can start afresh without losing or doubling rows."""
        nodes, loaders = list(repeated), self._workload.loaders
        if any(each.lost for each in self.during_run(nodes)):
            return False
        staged = _finished(_states_around(nodes)).intersection(each.name for each in nodes)
        if any(lost_by_repeat(self._workload, staged)):
            return False
        if any(each.step.exception and each.state.status == "error" for each in nodes):
            return True  # its handler may have deleted the appended rows, which only a repeat loads again
        finished, names = _finished(_states_around(nodes)), {each.name for each in nodes}
        earlier = [each for each in loaders if each.name in finished]
        return not self._first_repeat(earlier, finished, [each for each in loaders if each.name in names])

    def _first_repeat(self, earlier: list[Loader], taking: Collection[str], planned: list[Loader]) -> Repeat | None:
        own = self._workload
        flow = InputFlow(replace(own, open_steps={*own.open_steps, *(each.name for each in own.finished)}))
        return flow.first_repeat(
            (Execution(each, each, own, each.name in taking) for each in earlier),
            (Execution(each, each, own, takes_rows=False) for each in planned),
        )

    def _find(self, repeated: Collection[str], finished: Collection[str], begun: Collection[str]) -> Iterator[Consumed]:
        steps = [each for each in self._workload.loaders if each.name in repeated]
        emptied = {table for each in steps for table in _emptied(each)}
        refilled = {table for each in self._workload.loaders for table in each.effect.carries}  # it keeps its rows
        taken = defaultdict[Loader, set[Key]](set)  # a consumer that runs again puts nothing back
        for consumer, table in (pair for pairs in self._consumers.values() for pair in pairs):
            taken[consumer].add(table)
        for reader in steps:
            for consumer, table in self._consumers.get(reader, ()):
                has_run = consumer.name in (finished if consumer is reader else begun)
                # A container that goes on keeps the value that it has refreshed from the table.
                binders = [name for name, each in reader.refreshed_limits if each == table]
                is_read = table in reader.effect.sources or not binders or any(each in repeated for each in binders)
                if has_run and is_read and table not in refilled:
                    yield Consumed(reader, consumer, table, *self._trace(reader, emptied, finished))
            refilled |= reader.effect.writes - reader.effect.clears - taken[reader]

    def _trace(self, reader: Loader, emptied: set[Key], finished: Collection[str]) -> tuple[Key | None, list[Loader]]:
        """A table may be emptied if all the steps that read it have put its rows where they stay."""
        loaders, fed, lost = self._workload.loaders, [reader], list[Key]()
        consumed = {table for _, table in self._consumers[reader]}
        for step in fed:
            later = loaders[loaders.index(step) + 1 :]
            for table in sorted((step.effect.writes - step.effect.clears - consumed) & emptied):
                takers = [
                    each
                    for each in later
                    if table in each.effect.sources - each.effect.writes
                    and (each.effect.is_unseen or each.effect.writes - each.effect.clears - consumed)
                ]
                if not takers or any(each.name not in finished for each in takers):
                    lost.append(table)
                fed += (each for each in takers if each not in fed)
        return next(iter(lost), None), fed


def _states_around(nodes: list[Node]) -> dict[str, StepState]:
    """Of their whole tree. A run that is ordered again has new nodes."""
    return {each.name: each.state for each in [nodes[0], *nodes[0].ancestors()][-1].walk()} if nodes else {}


def _finished(states: Mapping[str, StepState]) -> set[str]:
    return {
        name
        for name, each in states.items()
        if each.status in SUCCEEDED - {"skipped"} and each.absorbed not in ("ignored", "tolerated")
    }


def _inputs(loader: Loader) -> set[Key]:
    return loader.effect.sources | loader.limits


def _emptied(loader: Loader) -> set[Key]:
    """A delete that goes by the step's input removes only the rows that it then loads."""
    effect = loader.effect
    goes_by_input = any(names_in(each) & {"select", "using", "join"} for each in deletes_in(loader.text))
    return effect.replaces | (set() if goes_by_input else effect.makes_room)
