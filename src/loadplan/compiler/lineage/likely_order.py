"""Tells which answer to offer first where a writer may go before a reader or after it. It decides no order."""

from collections.abc import Hashable
from typing import TypeVar

from loadplan.compiler.lineage.footprints import FILLING_ROLES, REPLACING_ROLES
from loadplan.compiler.lineage.name_signs import is_draft_of, suggests_batches, suggests_rejects
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.old_rows import OldRows

M = TypeVar("M", bound=Hashable)


def prepares_input(rows: OldRows[M], writer: M, reader: M, key: Key) -> bool:
    """Whether the writer more likely goes first, and is unlikely to make the reader miss rows by that."""
    role = rows.writers[key][writer]
    if rows.may_back_up(writer, reader, key) or (key in rows.footprints[reader].guards and role not in REPLACING_ROLES):
        return False
    if rows.stores_a_counter(writer, reader, key):
        return False
    if _swaps_in_new_rows(rows, writer, key) and rows.footprints[reader].sources() == [key]:
        return True
    if role not in FILLING_ROLES:
        return _completes_a_stage(rows, writer, reader, key) or rows.footprints[writer].removes_duplicates(key)
    if rows.totals_its_input(writer, reader, key) and _is_a_measure(rows, writer, reader, key):
        return True
    if rows.only_changes_state(writer, reader, key):
        return _opens_a_batch(rows, writer, reader, key)
    signs = (_is_a_list, OldRows.lists_rejects, _opens_a_batch, _is_reconciled)
    return not rows.retries_rows(writer, reader, key) and any(sign(rows, writer, reader, key) for sign in signs)


def writes_back(rows: OldRows[M], writer: M, reader: M) -> int:
    """How many signs show that the writer stores a result which the reader computes from the table's old rows."""
    own, footprint = rows.footprints[writer], rows.footprints[reader]
    tables = [key for key in rows.roles[writer] if footprint.reads_rows(key)]
    return sum(
        (
            any(is_draft_of(source, key) for source in own.sources() for key in tables),
            any(rows.may_back_up(writer, reader, key) for key in tables),
            any(rows.writers[key][writer] not in REPLACING_ROLES for key in tables),  # it is no work table
            rows.roles[reader].keys() >= {*own.sources()} - {*tables},
            bool(rows.copied_table(writer)),
        )
    )


def _swaps_in_new_rows(rows: OldRows[M], writer: M, key: Key) -> bool:
    """Whether it gives the table's name to one that another step has just filled from a source."""
    drafts = (old for old, new in rows.footprints[writer].renames.items() if new == key)
    fillers = ((each, old) for old in drafts for each in rows.writers.get(old, ()) if each != writer)
    return any(rows.brings_new_rows(each, old) for each, old in fillers)


def _completes_a_stage(rows: OldRows[M], writer: M, reader: M, key: Key) -> bool:
    """An update of a table that each run fills afresh is lost unless it is read, or only marks rows as loaded."""
    own, footprint = rows.footprints[writer], rows.footprints[reader]
    if {*own.verbs.get(key, ())} - {"read"} != {"change"} or REPLACING_ROLES.isdisjoint(rows.writers[key].values()):
        return False
    tested = footprint.columns(key, "condition") | {column for column, _ in footprint.tested.get(key, ())}
    changed = own.overwritten.get(key, {"*"})
    is_from_target = any(map(own.reads_rows, rows.roles[reader]))
    return not (footprint.filters_by(key) or is_from_target) and changed.isdisjoint({"*", *tested})


def _is_a_measure(rows: OldRows[M], writer: M, reader: M, key: Key) -> bool:
    """Whether the reader uses the value as for a share of a total, and not as an offset or a limit."""
    footprint = rows.footprints[reader]
    is_an_offset = any("+" in each for each in footprint.scripts) or rows.footprints[writer].stores_a_position(key)
    return not (is_an_offset or footprint.filters_by(key) or rows.passes_on_a_limit(writer, reader, key))


def _is_a_list(rows: OldRows[M], writer: M, reader: M, key: Key) -> bool:
    """Whether the table comes from other rows than the reader's, as a list to skip or a dimension does."""
    if rows.footprints[writer].stores_a_position(key) or not rows.has_other_origins(writer, reader, key):
        return False
    if rows.writers[key][writer] in REPLACING_ROLES:
        return "*" not in rows.footprints[reader].columns(key, "choice")
    # A kept table may also record what has been loaded, so it takes a sign that the reader looks for orphans.
    own = frozenset(rows.footprints[reader].sources())
    loads = (rows.footprints[each] for each in rows.readers[key] if each != reader and rows.keeps_rows(each))
    is_a_dimension = any(own in each.lookups.get(key, ()) and not each.filters_by(key) for each in loads)
    is_a_check = is_a_dimension or any(map(suggests_rejects, rows.roles[reader]))
    return is_a_check and "bound" not in rows.footprints[reader].verbs[key]


def _opens_a_batch(rows: OldRows[M], writer: M, reader: M, key: Key) -> bool:
    """Whether it adds the next number or the time to the table, and the reader only stores that with other rows."""
    footprint = rows.footprints[reader]
    is_next = rows.writers[key][writer] not in REPLACING_ROLES and {*rows.footprints[writer].sources()} <= {key}
    if not (is_next and suggests_batches(key)):
        return False
    is_stored = key in footprint.carried and (footprint.is_plain_lookup(key) or key not in footprint.lookups)
    is_tested = footprint.filters_by(key) or footprint.columns(key, "match") or footprint.columns(key, "condition")
    may_be_tested = footprint.is_procedural or rows.passes_on_a_limit(writer, reader, key)
    return is_stored and len(footprint.sources()) > 1 and not is_tested and not may_be_tested


def _is_reconciled(rows: OldRows[M], writer: M, reader: M, key: Key) -> bool:
    """Whether the reader sets the table's totals beside its source's, and no step uses the result."""
    footprint = rows.footprints[reader]
    is_used = any(other != reader for other in rows.readers_of_its_rows(reader))
    is_one_query = not footprint.is_procedural and sum(each.count("append") for each in footprint.verbs.values()) == 1
    is_loaded = (rows.writers[key][writer] == "append" or is_one_query) and not footprint.filters_by(key)
    return is_loaded and footprint.selects_only_sums() and not is_used
