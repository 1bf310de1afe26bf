"""The steps that consume a loader's input: they remove its rows or files, mark its rows, or move its watermark."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from typing import Literal, NamedTuple

from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.review import lines_to_steps, relative_order
from loadplan.model.tree import Step
from loadplan.operations.runs.consumers import Action, Change, actions_of, changes_of, has_filter, takes_input
from loadplan.operations.runs.effects import lasting_effects
from loadplan.operations.runs.watermark_tables import watermark_moves
from loadplan.operations.runs.workloads import Loader
from loadplan.sql.conditions import assignments, names_in

Verb = Literal["clear", "mark", "move"]
_CONSTANT = re.compile(r"\w+|'[^'$]*'")


class Consumer(NamedTuple):
    at: int  # its position among the loaders
    step: Loader
    table: Key
    verb: Verb
    readers: list[str]  # the steps before it that stage, append or merge those rows

    @property
    def does_nothing_else(self) -> bool:
        """Whether it loads no rows of its own, so that a run can do without it."""
        effect, table = self.step.effect, self.table
        is_move = table in self.step.effect.positions or not (effect.appends and effect.inputs)
        return self.verb == "clear" or (effect.writes == {table} and is_move)

    def describe(self) -> str:
        texts = {"clear": "removes its rows from {}", "mark": "marks its rows in {}", "move": "moves {} past its rows"}
        return texts[self.verb].format(self.table)


class Staging:
    """The way that rows take through the tables which a plan replaces."""

    def __init__(self, loaders: Sequence[Loader]) -> None:
        self.tables = {table for loader in loaders for table in loader.effect.replaces}
        self.readers = defaultdict[Key, list[Loader]](list)
        for loader in loaders:
            for table in loader.effect.inputs:
                self.readers[table].append(loader)
        self.chain = cache(self._find_chain)

    def _find_chain(self, loader: Loader) -> list[Loader]:
        """The loader, and the steps that take its rows on from staging tables."""
        chain, seen = [loader], {loader}
        for each in chain:
            for table in (each.effect.writes - each.effect.clears) & self.tables:
                chain += (reader for reader in self.readers[table] if reader not in seen)
                seen.update(self.readers[table])
        return chain


def consumers_of(root: Step, loaders: list[Loader], on: set[str], *, in_graphs: bool = False) -> list[Consumer]:
    """A graph guards its own steps, so they are left out unless `in_graphs` is true."""
    lines = dict(lines_to_steps(root))
    certain = {name for name in on if all(step.kind != "case" for step, _ in lines[name])}

    def is_before(reader: str, step: Step) -> bool:
        is_stated = in_graphs and reader in step.after_readers
        return is_stated or relative_order(lines[reader], lines[step.name]) == "before"

    moves = watermark_moves(loaders, is_before, certain)
    return [
        *_takers(loaders, is_before, on, certain),
        *(Consumer(at, loaders[at], table, "move", readers) for at, table, readers in moves),
    ]


def own_inputs_consumed(loader: Loader) -> set[Key]:
    """By a script that moves its own watermark, or clears or marks its own source."""
    effect = loader.effect
    # A table that it fills with rows and then filters by is a work table or a target, not a watermark.
    filled = effect.replaces | (effect.appends - loader.effect.positions)
    moved = (effect.writes & loader.limits) - filled - effect.clears
    loading = ";".join(each.text for each in _actions(loader) if each.may_load) if effect.updates else ""
    marked = (table for table in effect.updates if effect.writes != {table} and table in effect.inputs)
    taken = {table for table in marked if _marks(_updates(loader, table), table, loader, loading)}
    return moved | taken | (effect.clears & {*effect.inputs})


def claimed_tables(loader: Loader) -> set[Key]:
    """Those in which it takes rows only once: it sets a column that it chooses them by, or adds the missing ones."""
    changes = ((table, each.rows) for table in loader.effect.updates for each in _updates(loader, table))
    updated = {table for table, rows in changes if not rows.assigned.isdisjoint(names_in(rows.condition or ""))}
    return updated | (loader.effect.appends & loader.limits)


def claimed_loads(
    loaders: Sequence[Loader], on: Collection[str], *, with_doubtful: bool = False
) -> Iterator[tuple[Loader, tuple[Loader, Key]]]:
    """The loaders of rows that a step has stamped with the instance's own value, so that no later run takes them.

    A doubtful one uses that value, but is not seen to choose its rows by it.
    """
    staging, running = Staging(loaders), [each for each in loaders if each.name in on]
    written = {table for each in running for table in each.effect.writes}
    for claim, table in ((each, table) for each in running for table in sorted(claimed_tables(each) - staging.tables)):
        names, counters = claim.varying, (claim.effect.sources & written) - {table}  # the value may come from a table
        if not with_doubtful:  # a table that gets rows from others is a dimension, and its load claims nothing
            counters -= {
                key for each in running if each.effect.sources - counters - {table} for key in each.effect.writes
            }
            if table in claim.effect.appends:
                names, counters = names - claim.selects_by - {"load_date"}, set()
        for reader in staging.readers[table]:
            used = reader.reads if with_doubtful else reader.selects_by
            used |= {"instance_id"} if reader.selects_by_instance else set()
            has_value = names & used or counters & reader.effect.sources
            if has_value and (with_doubtful or loaders.index(claim) < loaders.index(reader)):
                yield from ((each, (claim, table)) for each in staging.chain(reader) if each.effect.writes - {table})


def verb_of(consumer: Loader, table: Key) -> Verb:
    """What a known consumer does to the table. A watermark takes its value from a variable, a query or the clock."""
    if table in consumer.effect.clears:
        return "clear"
    changes = _updates(consumer, table) if table in consumer.effect.updates - consumer.effect.positions else []
    values = [value for each in changes for value in assignments(each.action.text, each.action.dialect).values()]
    return "mark" if any(_CONSTANT.fullmatch(each.strip()) for each in values) else "move"


def _takers(
    loaders: list[Loader], is_before: Callable[[str, Step], bool], on: set[str], certain: set[str]
) -> Iterator[Consumer]:
    """Those that remove or mark rows."""
    lasting, staging = lasting_effects([each.effect for each in loaders]), Staging(loaders)
    code = cache(lambda loader: ";".join(each.text for each in _actions(loader)))
    readers: dict[Key, list[Loader]] = {}
    replaced: set[Key] = set()
    for at, loader in enumerate(loaders):
        effect = loader.effect
        for table in sorted(effect.clears | effect.updates) if loader.step.readers != "after" else ():
            before = [each for each in readers.get(table, ()) if is_before(each.name, loader.step)]
            verb: Verb = "clear" if table in effect.clears else "mark"
            if before and verb == "mark":
                changes = _updates(loader, table)
                if table in loader.effect.positions:  # beside another source, it is a watermark table
                    before = [each for each in before if len(each.effect.sources) == 1]
                chains = {each: (step for step in staging.chain(each) if step is not loader) for each in before}
                before = [each for each in before if _marks(changes, table, each, ";".join(map(code, chains[each])))]
            if before:
                yield Consumer(at, loader, table, verb, [each.name for each in before])
        # A script may claim the rows that it then loads.
        claimed = effect.updates if effect.writes - effect.updates else set()
        for table in effect.sources - (effect.writes - claimed) if at in lasting else ():
            if loader.name in on or table not in replaced:  # such rows would not wait for it anyway
                readers.setdefault(table, []).append(loader)
        if loader.name in certain:
            replaced |= effect.replaces
            for table in effect.replaces:
                readers.pop(table, None)


def _actions(loader: Loader) -> list[Action]:
    return list(actions_of(loader.effect.program)) if loader.effect.program else []


def _updates(step: Loader, table: Key) -> list[Change]:
    """None of a step that also adds rows there, as the load of a dimension does."""
    actions, name = _actions(step), table.name.lower()
    if any(each.program.bulk or each.fills(name) for each in actions):
        return []
    return changes_of(actions, name, is_changed=True)


def _marks(changes: list[Change], table: Key, reader: Loader, loading_code: str) -> bool:
    """Code whose columns cannot be seen is taken for a mark only if the reader leaves some rows out."""
    return table not in reader.limits and any(
        takes_input(each, loading_code) and (each.is_exact or each.rows.assigned or has_filter(loading_code))
        for each in changes
    )
