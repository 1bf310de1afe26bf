"""Which rows of finished steps a restart relies on, and whether a handler or another instance has removed them."""

from collections.abc import Collection
from typing import NamedTuple

from loadplan.compiler.lineage.names import Key
from loadplan.operations.runs.effects import awaited_tables
from loadplan.operations.runs.row_filters import differing
from loadplan.operations.runs.workloads import Loader, Workload


class Fill(NamedTuple):
    """What a step has written to a table, and what the later steps make of that."""

    loader: Loader
    table: Key
    session: int
    is_needed: bool  # a remaining step reads it
    is_consumed: bool  # a step that has run has read it, or a remaining one replaces it
    is_spent: bool  # the plan itself removes it: a remaining step does, or it was staged for a finished reader


class Removal(NamedTuple):
    step: str  # a finished one, which filled the table
    table: Key
    by: str
    has_other_rows: bool  # the table has been filled for another date, say


def fills_of(own: Workload, staging: Collection[Key] = ()) -> list[Fill]:
    """In the order of the steps."""
    found: list[Fill] = []
    needed, consumed, spent = set[Key](), set[Key](), set[Key]()
    for loader in reversed(own.loaders):
        effect, work, is_open = loader.effect, own.work.get(loader.name), loader.name in own.open_steps
        if is_open:
            needed = (needed - effect.replaces) | effect.sources
            consumed |= effect.replaces
            spent |= effect.replaces | effect.clears
        if work:
            tables = sorted(effect.writes)
            found += (Fill(loader, key, work.session, key in needed, key in consumed, key in spent) for key in tables)
        if not is_open:
            consumed |= effect.sources if work else set()
            spent.update(key for key in effect.sources if key in staging)
    return found[::-1]


def removed_rows(own: Workload, later: list[Workload]) -> list[Removal]:
    """In the order of the steps. A handler may clear a table whose readers have all finished."""
    awaited = awaited_tables([loader.effect for loader in own.remaining])
    cleared = {
        table: (session, f"the handler's step {name}")
        for name, effect, session in own.handlers
        for table in effect.deletes
    }
    replaced: dict[Key, tuple[int, str]] = {}
    fillers = {key: each for other in later for each in other.finished for key in each.effect.writes}
    for other in later:
        for loader in other.finished:
            for table in loader.effect.replaces & awaited if loader.name in other.work else ():
                entry = other.work[loader.name].session, f"instance {other.instance.id} of {other.instance.plan}"
                replaced[table] = max(entry, replaced.get(table, entry))
    found = []
    for fill in (each for each in fills_of(own) if each.loader.name not in own.open_steps):
        table = fill.table
        removals = [replaced.get(table), cleared.get(table) if fill.is_needed or not fill.is_consumed else None]
        if by := next((by for session, by in filter(None, removals) if session > fill.session), None):
            exact = frozenset(each for each in fill.loader.filters if each.is_exact)
            has_other_rows = table in fillers and differing(exact, fillers[table].filters)
            found.append(Removal(fill.loader.name, table, by, bool(has_other_rows)))
    return found


def judged_tables(own: Workload, later: list[Workload]) -> set[Key]:
    """Those for which `removed_rows` has the last word. All others are judged by their counts."""
    written = {fill.table: fill.session for fill in sorted(fills_of(own), key=lambda fill: fill.session)}
    cleared = {
        table
        for _, effect, session in own.handlers
        for table in effect.deletes - effect.purges
        if session > written.get(table, 0)
    }
    return cleared | {removal.table for removal in removed_rows(own, later)}
