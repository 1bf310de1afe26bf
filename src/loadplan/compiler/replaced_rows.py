"""Refuses a plan in which one step replaces what another has just loaded, before anything has read it."""

import re
from collections.abc import Iterable, Iterator
from itertools import permutations

from loadplan.compiler.lineage.declarations import is_among
from loadplan.compiler.lineage.footprints import REPLACING_ROLES, Footprint
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.tracing import Lineage
from loadplan.model.errors import Mistakes
from loadplan.model.tree import Step, Tree

_REPLACES = re.compile(r"(?i)\b(?:truncate|table|delete\s+from)\s+(?:table\s+|if\s+exists\s+)?([^\s(;]+)")


def check_replaced_rows(lineage: Lineage, tree: Tree, running: Iterable[Step], mistakes: Mistakes) -> None:
    own = {step.name for step in tree.root.walk()}  # a handler runs only after a failure
    steps = [step for step in running if step.name in own]
    if not (pairs := list(_candidates(lineage, tree, steps))):
        return
    from loadplan.compiler.lineage.review import leaf_footprints, lines_to_steps, relative_order

    lines = dict(lines_to_steps(tree.root))
    footprints = leaf_footprints(lineage, tree, [step for step in steps if step.is_leaf])
    for first, second in pairs:
        one, other = lines[first.name], lines[second.name]
        order, roles = relative_order(one, other), footprints[second.name].roles()
        if order != "before" and (order != "beside" or first.name > second.name):
            continue
        ignored = [pattern.lower() for container, _ in (*one, *other) for pattern in container.ignore_tables]
        is_race = order == "beside" and all(container.max_parallel != 1 for container, _ in one)
        between = [
            step
            for step in ([] if is_race else steps)
            if relative_order(lines[step.name], one) != "before"
            and relative_order(lines[step.name], other) != "after"
            and all(step is not container for container, _ in one)
        ]
        for key, role in footprints[first.name].roles().items():
            if not {role, roles.get(key)} <= REPLACING_ROLES or is_among(key, ignored):
                continue
            if not any(_may_read(footprints[step.name], key) if step.is_leaf else step.refresh for step in between):
                cause = f"{first.name} and {second.name} both replace {key}, so the rows of one would be lost."
                fix = "Give each its own target, or read it in a step between them"
                append = ", or let the second follow the first with 'mode: append'" if key.database else ""
                mistakes.add(second.place, f"{cause} {fix}{append}.")


def _candidates(lineage: Lineage, tree: Tree, steps: list[Step]) -> Iterator[tuple[Step, Step]]:
    """A replacing mapping and another step that may replace its target. Going by text spares most runs a catalog."""
    bound = {name for step in steps for name in step.binds}
    sources = [(step, source) for step in steps if step.is_leaf and (source := lineage.programs.source(step))]
    replacers: dict[tuple[str, str], dict[str, Step]] = {}
    for step, source in sources if len(sources) > 1 else ():
        program = lineage.programs.peek(step, tree.scopes[step.scope]) if source.is_composed else None
        for verb, text in (each for part in (program.walk() if program else ()) for each in part.touches):
            names = {*re.findall(r"\$\{(?!schema\.)(\w+)", text)}
            if verb in ("empty", "create") and not names & bound:  # other values make another path
                name = text.rpartition("/")[2] if "/" in text else _bare(text)
                replacers.setdefault((name, step.scope if names else ""), {})[step.name] = step
    mappings = {name for found in replacers.values() for name in found}
    for step, source in sources if replacers else ():
        for text in _REPLACES.findall(source.text):
            replacers.get((_bare(text), ""), {})[step.name] = step
    for found in replacers.values():
        yield from ((a, b) for a, b in permutations(found.values(), 2) if {a.name, b.name} & mappings)


def _bare(table: str) -> str:
    return table.rpartition(".")[2].strip('"`').lower()


def _may_read(footprint: Footprint, key: Key) -> bool:
    """Also through a pattern of files, or through a trigger that copies the rows."""
    is_unseen = footprint.unseen or footprint.reads_all or (footprint.process_code and not footprint.verbs)
    reads_a_file = not key.database and any(not each.database and "*" in each.name for each in footprint.sources())
    has_trigger = key in footprint.roles() and not footprint.via.keys().isdisjoint(footprint.roles().keys() - {key})
    return bool(is_unseen or footprint.reads_rows(key) or reads_a_file or has_trigger)
