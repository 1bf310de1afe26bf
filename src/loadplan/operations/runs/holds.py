"""Why an unfinished instance holds back another run, and what other instances have done of its work."""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from loadplan.compiler.lineage.names import Key
from loadplan.model.variables import BUILT_IN
from loadplan.operations.runs.dated_steps import date_variables
from loadplan.operations.runs.effects import awaited_tables
from loadplan.operations.runs.repetition import Repetition
from loadplan.operations.runs.requests import SCHEDULER
from loadplan.operations.runs.row_filters import applied_filters, differing, planned_filters
from loadplan.operations.runs.table_conflicts import (
    are_independent,
    interleaving,
    removes_rows_of,
    share_a_written_table,
)
from loadplan.operations.runs.workloads import Loader, Work, Workload


class Hold(Struct):
    code: Literal[
        "repeats",
        "kept_variable",
        "empties",
        "out_of_order",
        "moved_variable",
        "half_changed",
        "stale_source",
        "other_rows",
        "skips_rows",
    ]
    reason: str  # follows "instance 1 of nightly failed"


class Overlap(Struct):
    """A remaining step that another instance has run."""

    by: Workload
    work: Work
    is_premature: bool = False  # it ran before the step that fills one of its sources
    differs_in: str | None = None  # a variable by which it chose other rows
    is_apart: bool = False  # and the step can load its own without harm to those

    @property
    def is_settled(self) -> bool:
        return self.work.is_whole and not self.is_premature and not self.differs_in


def _later_runs(workload: Workload, others: list[Workload]) -> dict[Loader, list[Overlap]]:
    planned, applied = planned_filters(workload), applied_filters(workload, others)
    staging = {table for loader in workload.remaining for table in loader.effect.sources}
    runs: dict[Loader, list[Overlap]] = {}
    dates = date_variables(workload.tree)
    in_any_order = cache(lambda: Repetition(workload).in_any_order())
    for other in others:
        for loader, twins in workload.twins_in(other).items():
            effect, filters = loader.effect, planned[loader]
            # A merge, an update, a delete or a rebuild may put older rows in the place of newer ones.
            harmless = (effect.appends - effect.deletes - effect.updates) | (effect.replaces & staging)
            only_adds = not effect.is_unseen and effect.writes <= harmless
            for twin in twins:
                if (work := other.work.get(twin.name)) and work.run > (workload.instance.first_run or 0):
                    name = differing(filters, applied[twin])
                    is_apart = bool(name) and only_adds and all(each.is_exact for each in filters)
                    is_apart = is_apart or (name in dates and loader in in_any_order())
                    runs.setdefault(loader, []).append(Overlap(other, work, differs_in=name, is_apart=is_apart))
    return runs


def overlaps(workload: Workload, others: list[Workload]) -> dict[Loader, Overlap]:
    """In the order of the steps. Without those that ran too early or for other rows, and can run again at no risk."""
    runs = _later_runs(workload, others)
    latest = {
        loader: max(each, key=lambda run: (not run.differs_in, run.work.session)) for loader, each in runs.items()
    }
    found: dict[Loader, Overlap] = {}
    filled: dict[Key, float] = {}  # by which session; infinite if that is yet to come
    for loader in workload.loaders:
        effect, session = loader.effect, float("inf")
        if loader.name not in workload.open_steps:
            session = own.session if (own := workload.work.get(loader.name)) else 0
        elif (overlap := latest.get(loader)) and overlap.differs_in:
            if not overlap.is_apart:
                found[loader] = overlap
        elif overlap:
            overlap.is_premature = any(filled.get(table, 0) > overlap.work.session for table in effect.sources)
            if not overlap.is_premature or effect.doubles or effect.is_unseen:
                found[loader] = overlap
            if not overlap.is_premature:
                session = overlap.work.session
        filled |= {table: max(session, filled.get(table, 0)) for table in effect.writes}
    # A step that only empties or fills a staging table is needed again by the steps that have yet to use that table.
    differed = {loader for loader, each in runs.items() if any(run.differs_in for run in each)}
    users = [loader.effect for loader in workload.remaining if loader not in found or found[loader].differs_in]
    needed = {table for effect in users for table in effect.sources | effect.appends} if differed else set()
    return {
        loader: overlap
        for loader, overlap in found.items()
        if overlap.differs_in or loader.effect.merges or loader.effect.is_unseen or not loader.effect.replaces & needed
    }


class Standing(Struct):
    """An unfinished instance's steps, once the work of later instances is counted."""

    finished: list[Loader]
    remaining: list[Loader]
    run_by_others: set[Loader]  # those of `remaining` that another load has run for itself

    @property
    def undone(self) -> list[Loader]:
        return [loader for loader in self.remaining if loader not in self.run_by_others]


def standing_of(old: Workload, later: list[Workload]) -> Standing:
    """A step that was run alone, or in a selection, was run on the instance's behalf."""
    found = {loader: each.by for loader, each in overlaps(old, later).items() if each.is_settled}
    parts = {other for other in set(found.values()) if _is_part(other, old)}
    own = {loader for loader, other in found.items() if other in parts}
    if not (old.finished or own) and len(found) == len(old.remaining):
        return Standing([], [], set())
    finished = old.finished + [loader for loader in found if loader in own]
    return Standing(finished, [loader for loader in old.remaining if loader not in own], found.keys() - own)


def _is_part(part: Workload, whole: Workload) -> bool:
    return len(part.twins_in(whole)) == len(part.loaders) and len(whole.twins_in(part)) < len(whole.loaders)


def may_conflict(old: Workload, new: Workload) -> bool:
    """A quick test, which spares reading the instances that ran since `old` began."""
    shares_value = (old.advances or old.advanced) and new.uses
    return bool(shares_value or old.twins_in(new) or _calling(old, new) or share_a_written_table(old, new))


def hold_on_new_run(old: Workload, standing: Standing, new: Workload, folder: Path) -> Hold | None:
    twins = {ours: live for ours, theirs in old.twins_in(new).items() if (live := _open(theirs, new))}
    if repeated := next((loader for loader in standing.finished if loader in twins), None):
        return Hold("repeats", f"after doing some of its work, which a new run would repeat ({repeated.name})")
    has_values = old.instance.load_timestamp is not None  # if not, its restart takes them anew
    for context, home, name in sorted(old.advances, key=str) if has_values and old.databases & new.databases else ():
        is_moved = not (folder / home).exists()
        if any((c, n) == (context, name) and (h == home or is_moved) for c, h, n in new.uses):
            return Hold("kept_variable", f"before it advanced '{name}', which a new run would use")
    own = hold_on_values(old, new) or _calling(old, new) or hold_on_input(standing, new)
    own = own or _out_of_order(standing.undone, twins) or _stale_source(old, standing.undone, new)
    if not own and (found := interleaving(old, standing.finished, standing.undone, new)):
        own = Hold("half_changed", found)
    return own


def hold_on_values(old: Workload, new: Workload) -> Hold | None:
    """A plan may store a value before the steps that go by the earlier one. Only its restart has that earlier one."""
    names = sorted(name for _, _, name in old.advanced & old.uses & new.uses) if old.databases & new.databases else []
    if names and old.remaining:
        return Hold("moved_variable", f"after it advanced '{names[0]}', so a new run would miss the rows before that")
    return None


def _calling(old: Workload, new: Workload) -> Hold | None:
    """A procedure cannot be told that one of its parts has run alone, nor a step that it has run as such a part."""
    ours = [loader for loader in old.loaders if loader.name in old.work or loader.name in old.open_steps]
    ours = [loader for loader in ours if loader.effect.doubles]
    callers = [loader for loader in ours if loader.calls]
    for theirs in (loader for loader in new.remaining if loader.effect.doubles):
        for loader in ours if theirs.calls else callers:
            if loader.shares_call(theirs) and not are_independent(loader, theirs, new):
                return Hold("repeats", f"with {loader.name} among its steps, whose rows {theirs.name} would load too")
    return None


def _stale_source(old: Workload, undone: list[Loader], new: Workload) -> Hold | None:
    """A table that is yet to be reloaded has the rows of an earlier load, and so has a copy of it."""
    reloaded = {table for loader in (*old.finished, *undone) for table in loader.may_replace}
    reloaded -= {table for loader in new.remaining for table in loader.effect.replaces}
    stale = {
        table: f"{loader.name} reloaded {table}"
        for loader in undone
        for table in (loader.effect.writes - loader.effect.clears) & reloaded
    }
    rebuilt: set[Key] = set()
    for loader in new.remaining if stale else ():
        effect = loader.effect
        cause = next((stale[table] for table in effect.inputs if table in stale), None)
        rebuilt |= effect.replaces
        by_watermark = loader.selects_by.difference(loader.values, BUILT_IN)
        if cause and not by_watermark:
            if effect.doubles and effect.appends - rebuilt:
                return Hold("stale_source", f"before {cause}, so {loader.name} would append its old rows again")
            stale |= dict.fromkeys((effect.writes - effect.clears) & rebuilt, cause)
    return None


def hold_on_input(standing: Standing, new: Workload) -> Hold | None:
    return _emptying(standing.remaining, new) and _emptying(standing.undone, new)


def hold_on_followers(
    old: Workload,
    standing: Standing,
    new: Workload,
    followers_in: Callable[[Workload], Iterable[tuple[Loader, Loader, str]]],
) -> Hold | None:
    """Only the instance's restart checks for rows that have arrived since its loader, which this run lacks."""
    twins, loaded = old.twins_in(new), {*standing.finished, *standing.run_by_others}
    shared = {loader for loader in standing.remaining if _open(twins.get(loader, []), new)}
    present = {*new.remaining, *new.finished}
    for loader, follower, table in followers_in(old) if shared and loaded else ():
        if follower in shared and loader in loaded and present.isdisjoint(twins.get(loader, ())):
            harm = f"which would lose any new rows of {table} if it ran without {loader.name}"
            return Hold("skips_rows", f"after {loader.name} and before {follower.name}, {harm}")
    return None


def contested_tables(one: Workload, other: Workload) -> set[Key]:
    """The tables that one fills and then appends or merges from, and that the other may replace in between."""

    def staged(workload: Workload) -> set[Key]:
        effects = [replace(loader.effect, replaces=set()) for loader in workload.remaining]
        return awaited_tables(effects) & {table for loader in workload.loaders for table in loader.effect.writes}

    def replaced(workload: Workload) -> set[Key]:
        return {table for loader in workload.remaining for table in loader.effect.replaces}

    return (staged(one) & replaced(other)) | (staged(other) & replaced(one))


def _open(loaders: list[Loader], workload: Workload) -> list[Loader]:
    return [loader for loader in loaders if loader.name in workload.open_steps]


def _emptying(remaining: list[Loader], new: Workload) -> Hold | None:
    awaited = awaited_tables([loader.effect for loader in remaining])
    taken = {table for each in new.remaining for table in each.effect.inputs if each.effect.writes - {table}}
    for loader in new.remaining:
        marked = loader.effect.updates & taken  # a correction, which loads nothing from the table, may run
        for table in sorted(awaited & (loader.effect.deletes | marked)):
            readers = (each for each in remaining if table in each.effect.sources)
            if reader := next((each for each in readers if removes_rows_of(each, loader, table, new)), None):
                does = f"{loader.name} would {'remove' if table in loader.effect.deletes else 'mark'}"
                return Hold("empties", f"before {reader.name} loaded the rows of {table}, which {does}")
    return None


def _out_of_order(remaining: list[Loader], twins: dict[Loader, list[Loader]]) -> Hold | None:
    """A step that runs without those before it could be neither marked done nor repeated without a wrong result."""
    unfilled: dict[Key, Loader] = {}
    unread: dict[Key, Loader] = {}
    for loader in remaining:
        effect = loader.effect
        if loader not in twins:
            unfilled |= dict.fromkeys(effect.writes, loader)
            unread |= dict.fromkeys(effect.sources, loader)
            continue
        first = [unfilled[table] for table in sorted(effect.sources) if table in unfilled]
        # A watermark in a table would move past rows that have not been loaded.
        readers = [
            unread[table] for table in sorted((effect.writes - effect.appends) | effect.deletes) if table in unread
        ]
        if earlier := readers or (first if effect.doubles else []):
            return Hold("out_of_order", f"before {earlier[0].name}, without which a new run would run {loader.name}")
        if first:
            unfilled |= dict.fromkeys(effect.writes, first[0])
    return None


def differs_only_in_date(old: Workload, new: Workload) -> bool:
    """Arguments that only repeat the project's settings make no difference."""
    then, now = old.instance, new.instance
    targets = [(i.plan, i.context, i.arguments.folder, i.arguments.select, i.arguments.exclude) for i in (then, now)]
    if targets[0] != targets[1] or old.databases != new.databases:
        return False
    names = {*then.arguments.variables, *now.arguments.variables} - {"load_date"}
    return all(old.values.get(name) == new.values.get(name) for name in names)


def is_same_request(old: Workload, new: Workload, old_starter: str, is_fire: bool) -> bool:
    """The date that a schedule gives makes no difference."""
    if not differs_only_in_date(old, new):
        return False
    if "load_date" in old.independent | new.independent:
        return old.values.get("load_date") == new.values.get("load_date")
    days = [each.arguments.variables.get("load_date") for each in (old.instance, new.instance)]
    return days[0] == days[1] or ((old_starter == SCHEDULER or not days[0]) and (is_fire or not days[1]))
