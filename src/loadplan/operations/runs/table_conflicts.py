"""Whether a new run and an unfinished instance are serializable: as if one had run wholly before the other.

Two steps conflict over any table that both use and one writes, unless `_commute` shows that their order is irrelevant.
"""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from loadplan.compiler.lineage.names import Key
from loadplan.operations.runs.consumers import Change, actions_of, changes_of, takes_input
from loadplan.operations.runs.watermark_tables import row_keys_of
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.sql.conditions import names_in, without_comments

_EQUALITY = re.compile(r"(?i)\b(?:where|and)\s+(?:\w+\.)?(\w+)\s*=\s*('[^']*'|\d+\b)")


def share_a_written_table(old: Workload, new: Workload) -> bool:
    used = {table for each in old.loaders for table in _used(each)}
    written = {table for each in old.loaders for table in each.effect.writes}
    return any(used & each.effect.writes or written & _used(each) for each in new.remaining)


def interleaving(old: Workload, finished: list[Loader], undone: list[Loader], new: Workload) -> str | None:
    """Why the run counts neither as before the finished steps nor as after the others."""
    twins = new.twins_in(old)
    if all(each in twins for each in new.remaining):  # it runs the instance's own steps
        return None
    rebuilt, seen = set[Key](), set[Key]()
    for loader in new.remaining:
        rebuilt |= loader.effect.replaces - loader.effect.sources - seen
        seen |= _used(loader) - loader.effect.clears
    rebuilt &= {table for each in new.remaining for table in each.effect.writes - each.effect.clears}
    replaced = {table for each in old.loaders for table in each.effect.replaces}
    loads = (each.effect for each in finished if each.effect.inputs or each.effect.writes - each.effect.appends)
    private = replaced.difference(*map(_used, new.remaining))
    if all(each.writes <= rebuilt | private for each in loads):
        return None  # it takes the place of the finished steps, and the restart is judged by that

    def conflicts(steps: list[Loader]) -> Iterator[tuple[str, str]]:
        users: dict[Key, list[Loader]] = {}
        for ours in steps:
            for table in _used(ours) - rebuilt:
                users.setdefault(table, []).append(ours)
        for theirs in new.remaining:
            for table in sorted(_used(theirs)):
                for ours in users.get(table, ()):
                    if not _commute(ours, theirs, table, table in replaced, (old, new)):
                        does = "wrote" if table in ours.effect.writes else "read"
                        yield f"{ours.name} {does} {table}", theirs.name

    if (before := next(conflicts(finished), None)) and (after := next(conflicts(undone), None)):
        steps = " and ".join(dict.fromkeys((before[1], after[1])))
        return f"after {before[0]} and before {after[0]}, so {steps} would work on a half-finished load"
    return None


def _used(loader: Loader) -> set[Key]:
    return loader.effect.writes | _read(loader)


def _read(loader: Loader) -> set[Key]:
    """Not a target that it only searches for known keys."""
    effect = loader.effect
    return effect.sources | effect.consults | (loader.limits - effect.limits)


def _commute(ours: Loader, theirs: Loader, table: Key, is_replaced: bool, plans: tuple[Workload, Workload]) -> bool:
    """`is_replaced` says that some step of the unfinished instance empties the table."""
    one, other = ours.effect, theirs.effect
    if table not in one.writes | other.writes:
        return True
    if table in one.replaces | other.replaces:
        return False
    if are_independent(ours, theirs, plans[1]) and not is_replaced:
        return _keeps_to_its_rows(theirs, ours, table) or table not in other.deletes
    if not is_replaced and _name_other_rows(ours, theirs, table, plans):
        return True
    if table in one.deletes | other.deletes:
        is_input = not any(table in each.effect.appends | each.effect.upserts for each in plans[0].loaders)
        return table in one.purges | other.purges or (is_input and table in other.appends - other.deletes)
    if one.sources | other.sources <= {table}:  # both keep a log, or the run corrects a table by itself
        return table in one.writes & other.writes or not (table in ours.limits | theirs.limits or table in one.writes)
    if table not in one.writes:  # like rows that arrive from outside, for which a restart checks
        return table not in ours.limits and (table not in other.appends or not is_replaced)
    return table not in _read(ours) | _read(theirs) and table in (one.appends | one.upserts) & other.writes


def _name_other_rows(ours: Loader, theirs: Loader, table: Key, plans: tuple[Workload, Workload]) -> bool:
    """They ask for other constants in a column. In a watermark table, an insert may name its row too."""
    texts = list(map(_with_values, (ours, theirs), plans))
    one, other = (set(_EQUALITY.findall(text)) for text in texts)
    if shared := dict(one).keys() & dict(other).keys():
        return bool(shared - dict(one & other).keys())
    own, others = (row_keys_of(replace(ours, text=text, values={})) for text in texts)
    return bool(own - others and others - own) and any(table in each.limits for each in plans[0].loaders)


def _with_values(loader: Loader, plan: Workload) -> str:
    """Its code and the queries of its variables, with the values that are known, but for the date."""
    variables, values = plan.tree.scopes[loader.step.scope].variables, {**loader.values, "load_date": None}
    code = ";".join([loader.text, *(variables[name].refresh or "" for name in loader.selects_by & variables.keys())])
    return re.sub(r"'?\$\{(\w+)\}'?", lambda name: f"'{value}'" if (value := values.get(name[1])) else "?", code)


def are_independent(ours: Loader, theirs: Loader, new: Workload) -> bool:
    return not new.independent.isdisjoint(_differing(ours, theirs))


def _differing(ours: Loader, theirs: Loader) -> list[str]:
    return [name for name, value in ours.values.items() if theirs.values.get(name, value) != value]


def removes_rows_of(reader: Loader, step: Loader, table: Key, new: Workload) -> bool:
    """Whether a new run's step may delete rows that the reader has yet to load, or mark them as loaded."""
    if table not in step.effect.deletes:
        changes = _changes(step, table)
        if table in reader.limits | step.effect.upserts or not any(takes_input(each, reader.text) for each in changes):
            return False
    is_apart = are_independent(reader, step, new) and _keeps_to_its_rows(step, reader, table)
    return table in step.effect.replaces or not is_apart


def _keeps_to_its_rows(step: Loader, other: Loader, table: Key) -> bool:
    """Whether each of its deletes and updates asks for its own value, or a range from that, and not the other's."""
    names = "|".join(map(re.escape, _differing(step, other)))
    value = rf"(?:\w+ ?\(? ?)?'?\$\{{(?:{names})\}}"
    own = rf"{value}(?!['\s)]*[-+,])"
    for change in _changes(step, table):
        condition = " ".join(without_comments(change.rows.condition or "").split())
        is_own = re.search(rf"(?i)(?<![<>!])= ?{own}|{own}'? ?=|(?:>=|between) ?{own}.*{value}", condition)
        if change.action.statement and not (is_own and names_in(condition).isdisjoint(("or", "select"))):
            return False
    return True


def _changes(step: Loader, table: Key) -> list[Change]:
    program = step.effect.program
    return changes_of(list(actions_of(program)), table.name.lower(), is_changed=True) if program else []
