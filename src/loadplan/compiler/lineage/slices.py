"""Steps that write only a slice of a table: the rows with certain constants in a column."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import cache, partial

from loadplan.compiler.lineage.footprints import Footprint, Slice
from loadplan.compiler.lineage.name_signs import suggests_only_keys
from loadplan.compiler.lineage.names import Key, Namespace
from loadplan.sql.lineage.inserts import UNNAMED, is_audit_column, is_hash_key
from loadplan.sql.lineage.slices import position

Columns = Callable[[Key], tuple[str, ...]]  # of a table, in order; empty if they are unknown


def resolve_slices(footprints: Collection[Footprint], stored_columns: Columns) -> None:
    """Sets `slices`. The catalog is asked only about a table that several steps write and one of them deletes from."""
    writers = Counter(key for each in footprints for key in each.statement_slices)
    deleted = {key for each in footprints for key in each.statement_slices if "delete" in each.verbs.get(key, ())}
    columns = cache(partial(_columns, footprints, stored_columns))
    for footprint in footprints:
        for key, statements in footprint.statement_slices.items():
            verbs = [verb for verb in footprint.verbs.get(key, ()) if verb not in ("ensure", "annotate")]
            if key in deleted and writers[key] > 1 and len(statements) == len(verbs):
                named = [_by_column(each, key, columns) for each in statements]
                shared = set(named[0]).intersection(*named)
                footprint.slices[key] = {name: set().union(*(each[name] for each in named)) for name in shared}


def resolve_literals(footprints: Collection[Footprint], stored_columns: Columns) -> None:
    """Names the columns in `literals`, and drops the audit columns. Only rival inserts of new keys need that."""
    inserts = [(each, key) for each in footprints for key in each.literals if "exclude" in each.verbs.get(key, ())]
    writers = Counter(key for _, key in inserts)
    columns = cache(partial(_columns, footprints, stored_columns))
    for footprint, key in (each for each in inserts if writers[each[1]] > 1):
        found, is_hub = footprint.literals[key], suggests_only_keys(key)
        target = columns(key) if any(" of " in name for name, *_ in found) else ()
        names = {position(at, len(target)): name for at, name in enumerate(target)}
        named = (
            (names.get(name, name), *values) for name, *values in found if target or not (is_hub and " of " in name)
        )
        footprint.literals[key] = {each for each in named if not is_audit_column(each[0], in_hub=is_hub)}


def resolve_skips(footprints: Collection[Footprint], namespace: Namespace) -> None:
    """Notes "tests_target" for each rival insert with a test of its target that is not shown to match a key."""
    inserts = [(each, key) for each in footprints for key, verbs in each.verbs.items() if "append" in verbs]
    writers = Counter(key for _, key in inserts)

    def is_key(matched: set[str], footprint: Footprint, key: Key) -> bool:
        has_only_keys = ("attributes", key) not in footprint.notes
        is_hub = suggests_only_keys(key) and not all(is_audit_column(name, in_hub=True) for name in matched)
        if "*" in matched or is_hub or (has_only_keys and any(map(is_hash_key, matched))):
            return True
        columns, stored = _columns(footprints, namespace.stored_columns, key), set[str]()
        for shape in footprint.shapes.get(key, ()):
            is_by_position = UNNAMED in shape and len(shape) == len(columns)
            named = [mark and name for mark, name in zip(shape, columns, strict=True)] if is_by_position else shape
            stored.update(columns if "*" in shape and columns else named)
        stored = {name for name in stored if name and not is_audit_column(name, in_hub=False)}
        selected = footprint.selected - footprint.computed
        if stored <= matched or (has_only_keys and (stored & matched or UNNAMED in stored) and matched & selected):
            return True
        created = (unique for each in footprints for unique in each.created_keys.get(key, ()))
        return any(unique <= matched for unique in (*created, *namespace.unique_keys(key)))

    for footprint, key in (each for each in inserts if writers[each[1]] > 1):
        tests, count = footprint.skips.get(key, []), footprint.verbs[key].count("exclude")
        if count and (len(tests) < count or not all(is_key(each, footprint, key) for each in tests)):
            footprint.notes.add(("tests_target", key))


def are_disjoint(one: Footprint, other: Footprint, key: Key) -> bool:
    """Whether neither reads the table, and no row of it can be written by both."""
    ours, theirs = one.slices.get(key, {}), other.slices.get(key, {})
    return any(ours[column].isdisjoint(theirs[column]) for column in ours.keys() & theirs.keys())


def _columns(footprints: Collection[Footprint], stored_columns: Columns, key: Key) -> tuple[str, ...]:
    """Unknown if a step may give the table other columns than it has now."""
    found = {stored_columns(key)} - {()}
    for footprint in footprints:
        if verbs := {"create", "ensure", "alter"}.intersection(footprint.verbs.get(key, ())):
            found.add(() if "alter" in verbs else footprint.created_columns.get(key, ()))
    return found.pop() if len(found) == 1 else ()


def _by_column(statement: Slice, key: Key, columns: Columns) -> dict[str, set[str]]:
    values = statement.values
    if statement.copied:
        source = columns(statement.copied)
        values = {position(at, len(source)): values[name] for at, name in enumerate(source) if name in values}
    target = columns(key) if any(" of " in name for name in values) else ()
    names = {position(at, len(target)): name for at, name in enumerate(target)}
    return {names.get(name, name): found for name, found in values.items()}
