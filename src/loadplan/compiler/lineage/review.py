"""Holds a tree that was ordered by hand against the tables that its steps use."""

from collections.abc import Iterator

from loadplan.compiler.lineage.declarations import is_among
from loadplan.compiler.lineage.footprints import Footprint
from loadplan.compiler.lineage.ordering import Tables
from loadplan.compiler.lineage.tracing import Lineage
from loadplan.model.errors import Mistake, some
from loadplan.model.tree import Step, Tree

Line = tuple[tuple[Step, int], ...]  # each container above a step, and which of its children leads there
_CLEAN_UPS = ("empty", "reset", "drop", "drop_schema")  # which are as much in place after a reader as before it


def leaf_footprints(lineage: Lineage, tree: Tree, leaves: list[Step]) -> dict[str, Footprint]:
    groups = {leaf.name: [(leaf, tree.scopes[leaf.scope])] for leaf in leaves}
    return lineage.footprints(groups, (tree.root, tree.scopes[tree.root.scope]))


def early_reads(lineage: Lineage, tree: Tree) -> Iterator[Mistake]:
    """Steps that read a table before, or while, it is loaded. It may be meant, as with a watermark."""
    lines = dict(lines_to_steps(tree.root))
    leaves = {
        step.name: step
        for step in tree.root.walk()
        if step.is_leaf and step.enabled and all(container.enabled for container, _ in lines[step.name])
    }
    if len(leaves) < 2:
        return
    tables = Tables(leaf_footprints(lineage, tree, list(leaves.values())))
    for reader, footprint in tables.footprints.items():
        ignored = [pattern.lower() for container, _ in lines[reader] for pattern in container.ignore_tables]
        for key in (key for key in footprint.reads() if not is_among(key, ignored)):
            by_order: dict[str, list[str]] = {"before": [], "after": [], "beside": [], "": []}
            for writer, written in tables.writers_of(key):
                order, role = relative_order(lines[writer], lines[reader]), tables.writers[written][writer]
                is_meant = order == "after" and (role in _CLEAN_UPS or leaves[writer].readers == "before")
                # A step that only creates the table has not loaded it.
                if not is_meant and (order != "before" or role not in ("ensure", "create", "reset", "trigger")):
                    by_order[order].append(writer)
            if by_order["beside"]:
                problem = f"while {some(by_order['beside'])} may still be writing it"
            elif by_order["after"] and not by_order["before"] and not by_order[""]:
                problem = f"before {some(by_order['after'])} has written it"
            else:
                continue
            place = leaves[reader].place
            mend = (
                "Move it after the writer, or put both under 'graph:'. If it is meant, list the table in ignore_tables."
            )
            yield Mistake(place.file, place.line, f"{reader} reads {key} {problem}. {mend}")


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
