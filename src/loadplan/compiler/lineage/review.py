"""Holds a tree that was ordered by hand against the tables that its steps use."""

from collections.abc import Iterator

from loadplan.compiler.lineage.footprints import Footprint
from loadplan.compiler.lineage.ordering import RANKS, Tables
from loadplan.compiler.lineage.tracing import Lineage, is_among
from loadplan.model.errors import Mistake, some
from loadplan.model.tree import Step, Tree

Line = list[tuple[Step, int]]  # each container above a leaf, and which of its children leads there


def leaf_footprints(lineage: Lineage, tree: Tree, leaves: list[Step]) -> dict[str, Footprint]:
    groups = {leaf.name: [(leaf, tree.scopes[leaf.scope])] for leaf in leaves}
    return lineage.footprints(groups, (tree.root, tree.scopes[tree.root.scope]))


def early_reads(lineage: Lineage, tree: Tree) -> Iterator[Mistake]:
    """Steps that read a table before, or while, it is loaded. It may be meant, as with a watermark."""
    lines = dict(_lines(tree.root, []))
    if len(lines) < 2:
        return
    leaves = {step.name: step for step in tree.root.walk() if step.name in lines}
    tables = Tables(leaf_footprints(lineage, tree, list(leaves.values())))
    for reader, footprint in tables.footprints.items():
        ignored = [pattern.lower() for container, _ in lines[reader] for pattern in container.ignore_tables]
        for key in (key for key in footprint.reads() if not is_among(key, ignored)):
            by_order: dict[str, list[str]] = {"before": [], "after": [], "beside": [], "": []}
            for writer, written in tables.writers_of(key):
                order = _order(lines[writer], lines[reader])
                # A step that only creates the table has not loaded it.
                if (
                    order != "before"
                    or tables.writers[written][writer] == "fill"
                    or RANKS[tables.writers[written][writer]] > 2
                ):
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


def _lines(step: Step, above: Line) -> Iterator[tuple[str, Line]]:
    if step.enabled and step.is_leaf:
        yield step.name, above
    for at, child in enumerate(step.children if step.enabled else ()):
        yield from _lines(child, [*above, (step, at)])


def _order(writer: Line, reader: Line) -> str:
    """When the writer runs, seen from the reader. Empty if a graph sees to it, or only one of them runs."""
    for (container, first), (_, second) in zip(writer, reader, strict=False):
        if first != second:
            if container.kind in ("graph", "case"):
                return ""
            return "beside" if container.kind == "parallel" else "before" if first < second else "after"
    return ""
