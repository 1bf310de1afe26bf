"""The rows of finished steps that a handler or another instance has removed before the restart."""

from msgspec import Struct

from loadplan.compiler.lineage.names import Key
from loadplan.operations.runs.effects import awaited_tables
from loadplan.operations.runs.workloads import Workload


class Removal(Struct):
    step: str  # a finished one, which filled the table
    table: Key
    by: str


def removed_rows(own: Workload, later: list[Workload]) -> list[Removal]:
    """In the order of the steps. A table whose readers have all finished may be cleared."""
    awaited = awaited_tables([loader.effect for loader in own.remaining])
    cleared = {
        table: (session, f"the handler's step {name}")
        for name, effect, session in own.handlers
        for table in effect.deletes
    }
    replaced: dict[Key, tuple[int, str]] = {}
    for other in later:
        for loader in other.finished:
            for table in loader.effect.replaces & awaited if loader.name in other.work else ():
                entry = other.work[loader.name].session, f"instance {other.instance.id} of {other.instance.plan}"
                replaced[table] = max(entry, replaced.get(table, entry))
    found: list[Removal] = []
    consumed: set[Key] = set()  # a later step has read these, or will fill them anew
    needed: set[Key] = set()
    for loader in reversed(own.loaders):
        effect = loader.effect
        if loader.name in own.open_steps:
            consumed |= effect.replaces
            needed = (needed - effect.replaces) | effect.sources
            continue
        if not (work := own.work.get(loader.name)):
            continue
        for table in sorted(effect.writes):
            removals = [replaced.get(table), cleared.get(table) if table in needed or table not in consumed else None]
            if by := next((by for session, by in filter(None, removals) if session > work.session), None):
                found.append(Removal(loader.name, table, by))
        consumed |= effect.sources
    return found[::-1]
