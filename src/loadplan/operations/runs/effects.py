"""What a step does to rows, as far as it matters for repeating the step or running another before it."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import pairwise

from msgspec import Struct

from loadplan.compiler.lineage.footprints import Footprint
from loadplan.compiler.lineage.names import ROUTINE, Key
from loadplan.model.tree import Step
from loadplan.operations.runs.file_clean_ups import with_removals
from loadplan.scenarios.program import Program
from loadplan.sql.lineage.uses import READS, ROW_WRITES

_REPLACES = frozenset({"empty", "drop", "create"})
_ADDS = frozenset({"append", "merge", "change"})  # an update takes rows from its sources too
_ROW_SETS = re.compile(r"(?i)\binsert\b[^;]*?\bfrom\b|\bunion\b")


class Effect(Struct):
    is_unseen: bool = False
    writes: set[Key] = set()
    sources: set[Key] = set()  # it reads the rows that it finds there
    inputs: list[Key] = []  # the sources that it takes rows from, in the order of its code
    lookups: set[Key] = set()  # the inputs that it only joins to other rows
    replaces: set[Key] = set()  # or empties
    deletes: set[Key] = set()  # some rows, at least
    purges: set[Key] = set()  # only old rows, so the rows of a repeated append stay
    makes_room: set[Key] = set()  # its code removes rows there that an append may then load again
    clears: set[Key] = set()  # it removes rows there, and adds or changes none
    updates: set[Key] = set()  # it changes rows there, and appends none
    removed_files: Mapping[Key, str] = {}  # those among `clears`, each with the path that it clears
    appends: set[Key] = set()  # to the rows that it finds there, or to their values
    upserts: set[Key] = set()  # it may add rows there, and change others
    # Running it again changes these: a statement appends, or adds to stored values, without looking at what they hold.
    repeats: set[Key] = set()
    carries: set[Key] = set()  # those among `repeats` that it rebuilds from their own earlier rows
    merges: bool = False  # what it adds stays beside earlier rows, so no later load makes up for a missed one
    doubles: bool = False  # it appends without looking at what its target holds
    is_one_query: bool = True  # its inputs are joined, so few rows in one of them make few rows in all
    limits: frozenset[Key] = frozenset()  # the tables that make its own code leave rows out
    consults: frozenset[Key] = frozenset()  # it takes rows, values or a bound from these, and not only known keys
    positions: frozenset[Key] = frozenset()  # those that it fills with a highest value or the time
    program: Program | None = None  # its statements tell which rows and columns it changes

    @property
    def loads(self) -> bool:
        return self.is_unseen or bool(self.writes)

    def table(self, name: tuple[str, ...]) -> Hashable:
        """The name as it is written, unless it can stand for only one of the step's tables."""
        keys = {key for key in self.writes | self.sources | self.consults if key.name.lower() == name[-1].lower()}
        if len(name) > 1 or len(keys) > 1:
            schemas = name[-2:-1] or ("", "main", "public")
            keys = {key for key in keys if key.schema.lower() in schemas}
        return keys.pop() if len(keys) == 1 else name


def effect_of(step: Step, program: Program | None, footprint: Footprint, removed: Mapping[Key, str]) -> Effect:
    """`removed` are the files of earlier loaders that it moves away."""
    if step.wait:
        return Effect(program=program)
    parts = list(program.walk()) if program else []
    has_process = any(part.language in ("shell", "python") and not part.declares for part in parts)
    effect = Effect(is_unseen=step.writes is None and bool(not program or has_process or footprint.unseen))
    effect.removed_files, effect.program = removed, program
    footprint = with_removals(footprint, removed)
    replacing = {"empty"} if _defines_only_views(parts) else _REPLACES
    for key, verbs in footprint.verbs.items():
        if not key.name or key.name.endswith(ROUTINE):
            continue
        changes = [verb for verb in verbs if verb in ROW_WRITES or verb in replacing]
        first = next((verb for verb in verbs if verb in READS or verb in replacing), None)
        if first in READS and (first == "read" or not changes):
            effect.sources.add(key)
        if not changes or (verbs[-1] == "drop" and "create" in verbs):  # a work table leaves nothing behind
            continue
        effect.writes.add(key)
        if "merge" in changes:
            effect.upserts.add(key)
        if replacing.intersection(changes):
            effect.replaces.add(key)
        elif _ADDS.intersection(changes):
            effect.merges = True
        # A header's `writes` does not say how. A clean-up's other files are where it puts those that it removes.
        is_vague = bool(step.writes and (key.database or not removed))
        if key in effect.replaces or "delete" in changes or is_vague:
            effect.deletes.add(key)
            if ("purge", key) in footprint.notes and changes.count("delete") == 1 and key not in effect.replaces:
                effect.purges.add(key)
            elif step.writes is None:
                effect.makes_room.add(key)
        adds_a_default = footprint.readers.get(key) == "before" and footprint.adds_only_constants(key)
        if key in effect.deletes and not is_vague and (_ADDS.isdisjoint(changes) or adds_a_default):
            effect.clears.add(key)
        elif key not in effect.replaces and "append" not in changes and ("change" in changes or not is_vague):
            effect.updates.add(key)
        # Deleting some rows first may clear the way for these, or only remove old ones.
        adding = {"append", "merge", "change"} if ("accumulate", key) in footprint.notes else {"append"}
        if key not in effect.replaces and (adding.intersection(changes) or is_vague):
            # A counter or a watermark that goes up by itself takes no rows from anywhere.
            if "append" in changes or is_vague or {*footprint.sources()} - {key}:
                effect.appends.add(key)
            effect.doubles |= "exclude" not in verbs and "bound" not in verbs
            if is_vague or _adds_unchecked(verbs, adding):
                effect.repeats.add(key)
    views = set(footprint.via.values())
    effect.inputs = [key for key in footprint.sources() if key in effect.sources and key not in effect.appends | views]
    joins = footprint.lookups
    effect.lookups = {key for key in effect.inputs if len(joins.get(key, ())) >= footprint.verbs[key].count("read")}
    effect.is_one_query = len(effect.inputs) < 2 or len(_ROW_SETS.findall(";".join(footprint.scripts))) < 2
    effect.limits = frozenset(filter(footprint.filters_by, footprint.verbs))
    effect.consults = frozenset(key for key, verbs in footprint.verbs.items() if "read" in verbs or "bound" in verbs)
    effect.positions = frozenset(filter(footprint.stores_a_position, effect.writes))
    return effect


def _adds_unchecked(verbs: list[str], adding: set[str]) -> bool:
    """A statement's reads are listed before its write."""
    return any(verb in adding and before not in ("exclude", "bound") for before, verb in pairwise(["", *verbs]))


def _defines_only_views(parts: Iterable[Program]) -> bool:
    """Lineage has one verb for creating a view and a table, but a view holds no rows."""
    statements = [statement for part in parts if part.script for statement in part.script.statements]
    return bool(statements) and all(
        statement.action in ("setting", "echo")
        or statement.matches(r"(?:CREATE|DROP)(?: OR REPLACE| OR ALTER| RECURSIVE)* VIEW|GRANT|REVOKE|COMMENT")
        for statement in statements
    )


def awaited_tables(effects: Sequence[Effect]) -> set[Key]:
    """The tables whose present rows these steps, in this order, will append or merge, also by way of other tables."""
    return _trace_back(effects)[0]


def lasting_effects(effects: Sequence[Effect]) -> set[int]:
    """The positions of the steps that append or merge rows, or pass them on to a later one that does."""
    return _trace_back(effects)[1]


def _trace_back(effects: Sequence[Effect]) -> tuple[set[Key], set[int]]:
    awaited: set[Key] = set()
    positions = set()
    for at, effect in reversed(list(enumerate(effects))):
        if effect.merges or not awaited.isdisjoint(effect.writes):
            awaited -= effect.replaces
            awaited |= effect.sources
            positions.add(at)
    return awaited, positions
