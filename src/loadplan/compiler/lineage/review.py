"""Holds a tree that was ordered by hand against the tables that its steps use."""

from collections.abc import Iterator

from loadplan.compiler.lineage.declarations import is_among
from loadplan.compiler.lineage.footprints import Footprint
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.old_rows import OldRows
from loadplan.compiler.lineage.ordering import Ambiguity, Tables
from loadplan.compiler.lineage.tracing import Lineage
from loadplan.model.errors import Mistake, some
from loadplan.model.tree import Step, Tree

Line = tuple[tuple[Step, int], ...]  # each container above a step, and which of its children leads there
_CLEAN_UPS = ("empty", "reset", "drop", "drop_schema")  # may also follow a step that only indexes the table
_DEFINING = ("ensure", "create", "reset", "trigger")  # a step that only creates the table has not loaded it


def leaf_footprints(lineage: Lineage, tree: Tree, leaves: list[Step]) -> dict[str, Footprint]:
    groups = {leaf.name: [(leaf, tree.scopes[leaf.scope])] for leaf in leaves}
    return lineage.footprints(groups, (tree.root, tree.scopes[tree.root.scope]))


def order_warnings(lineage: Lineage, tree: Tree) -> Iterator[Mistake]:
    """Steps that read a table before or while it is loaded, or after their watermark has moved."""
    lines = dict(lines_to_steps(tree.root))
    leaves = {
        step.name: step
        for step in tree.root.walk()
        if step.is_leaf and step.enabled and all(container.enabled for container, _ in lines[step.name])
    }
    if len(leaves) < 2:
        return
    review = _Review(Tables(leaf_footprints(lineage, tree, list(leaves.values()))), lines, leaves)
    for reader, footprint in review.tables.footprints.items():
        ignored = [pattern.lower() for container, _ in lines[reader] for pattern in container.ignore_tables]
        for key in (key for key in footprint.reads() if not is_among(key, ignored)):
            if problem := review.problem(reader, key):
                yield Mistake(leaves[reader].place.file, leaves[reader].place.line, problem)


class _Review:
    def __init__(self, tables: Tables[str], lines: dict[str, Line], leaves: dict[str, Step]) -> None:
        self.tables, self._lines, self._leaves = tables, lines, leaves
        self._ambiguities = set(tables.ambiguities)
        self._old_rows = OldRows(tables.footprints, tables.roles, tables.writers, tables.readers)

    def problem(self, reader: str, key: Key) -> str | None:
        by_order: dict[str, list[str]] = {"before": [], "after": [], "beside": [], "": []}
        for writer, written in self.tables.writers_of(key):
            order = self._order(writer, reader)
            if order != "before" or self.tables.writers[written][writer] not in _DEFINING:
                by_order[order].append(writer)
        if beside := by_order["beside"]:
            fix = "Move it after the writer, or put both under 'graph:'."
            if any(self._may_follow(writer, reader, key) for writer in beside):
                fix = "Put them in a serial step. A watermark or a clean-up goes after its readers."
            return f"{reader} reads {key} while {some(beside)} may still be writing it. {fix}"
        late = [writer for writer in by_order["after"] if not self._may_follow(writer, reader, key)]
        if late and not by_order["before"] and not by_order[""]:
            fix = "Move it after the writer, or put both under 'graph:'."
            return f"{reader} reads {key} before {some(late)} has written it. {fix}"
        # If the table is also written afterwards, the earlier step sets the upper end of a range.
        for writer in by_order["before"] if not by_order["after"] else ():
            if self._moves_past_rows(writer, reader, key):
                return (
                    f"{writer} moves the watermark {key} before {reader} has loaded the rows up to it, so they would "
                    f"be lost. Move {writer} after {reader}. If it is meant, give {writer} 'readers: after'."
                )
        return None

    def _order(self, step: str, other: str) -> str:
        return relative_order(self._lines[step], self._lines[other])

    def _may_follow(self, writer: str, reader: str, key: Key) -> bool:
        """Where a graph would ask for the order, the tree's own order is the answer."""
        if self._leaves[writer].readers == "before" or Ambiguity(writer, reader, key) in self._ambiguities:
            return True
        own, filters_by = self.tables.footprints[reader], self.tables.footprints[writer].filters_by
        if any(filters_by(table) and own.stores_a_position(table) for table in self.tables.roles[reader]):
            return True  # it takes the writer's watermark from the rows that are loaded so far
        return self.tables.writers.get(key, {}).get(writer) in _CLEAN_UPS

    def _moves_past_rows(self, writer: str, reader: str, key: Key) -> bool:
        """Whether it sets the reader's only limit to a highest value that does not come from rows already loaded."""
        mover, verbs = self.tables.footprints[writer], self.tables.footprints[reader].verbs
        limits = [table for table, each in verbs.items() for verb in each if verb == "bound"]
        if limits != [key] or self._leaves[writer].readers == "after" or not mover.stores_a_position(key):
            return False
        fillers = (each for source in mover.sources() if source != key for each, _ in self.tables.writers_of(source))
        is_from_target = any(each == reader or self._order(each, reader) == "after" for each in fillers)
        return not is_from_target and self._old_rows.may_be_needed(writer, reader, key)


def lines_to_steps(step: Step, above: Line = ()) -> Iterator[tuple[str, Line]]:
    yield step.name, above
    for at, child in enumerate(step.children):
        yield from lines_to_steps(child, (*above, (step, at)))


def relative_order(step: Line, other: Line) -> str:
    """When a step runs, seen from another. Empty if a graph sees to it, or only one of them runs."""
    for (container, first), (_, second) in zip(step, other, strict=False):
        if first != second:
            if container.kind in ("graph", "case"):
                return ""
            return "beside" if container.kind == "parallel" else "before" if first < second else "after"
    return ""
