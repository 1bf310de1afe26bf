"""A step that goes after its tables' readers may run only once all of them, in the whole plan, have succeeded."""

from collections.abc import Collection, Iterable, Mapping, Set

from loadplan.compiler.lineage.declarations import is_among
from loadplan.compiler.lineage.footprints import FILLING_ROLES, REPLACING_ROLES, Footprint
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.review import leaf_footprints, lines_to_steps, relative_order
from loadplan.compiler.lineage.tracing import Lineage
from loadplan.compiler.order import Order
from loadplan.compiler.selectors import Member, reach
from loadplan.model.errors import Mistakes, some
from loadplan.model.tree import Step, Tree

Earlier = dict[Member, dict[Key, list[Member]]]  # each writer, and for each of its tables the readers that go first


def earlier_readers(order: Order, members: Collection[Member]) -> Earlier:
    """Of those writers among `members` that could also have gone before their readers."""
    tables, keys = order.tables, dict[Member, dict[Key, None]]()
    for writer, key in (*((each.writer, each.key) for each in tables.ambiguities), *tables.sides):
        if writer in members:
            keys.setdefault(writer, {})[key] = None
    edges, found = order.decided() if keys else {}, Earlier()
    for writer, written in keys.items():
        before = reach(edges[writer], edges)
        for key in written:
            if readers := [each for each in tables.readers.get(key, ()) if each in before and each in members]:
                found.setdefault(writer, {})[key] = readers
    return found


def check_selection(order: Order, earlier: Earlier, selected: Collection[Member], mistakes: Mistakes) -> None:
    """A load and the step that clears its input run together, or rows are lost or loaded twice."""
    for writer, key, readers in ((member, *each) for member in earlier for each in earlier[member].items()):
        cause = f"{writer.name} {order.tables.does(writer, key)} {key} after its readers"
        if writer in selected and (absent := [each.name for each in readers if each not in selected]):
            if _follows_a_stage(order, writer, key, readers):
                continue  # the run's own guards tell whether the staged rows have been loaded
            fix = f"Select them all, or exclude {writer.name} too."
            mistakes.add(writer.place, f"{cause}, and the selection leaves out {some(absent)}. {fix}")
        elif writer not in selected and (
            appenders := [each.name for each in readers if each in selected and _appends_blindly(order, each)]
        ):
            fix = f"Select {writer.name} and all its readers, or restart the instance that failed."
            mistakes.add(writer.place, f"{cause}. Without it, {some(appenders)} would load the same rows twice. {fix}")


def _follows_a_stage(order: Order, writer: Member, key: Key, readers: list[Member]) -> bool:
    """Whether it only moves a watermark to what its one reader has staged, which is right at any later time."""
    tables, own = order.tables, order.tables.footprints[writer]
    is_staged = own.sources() and all([*tables.writers.get(each, ())] == readers for each in own.sources())
    is_replaced = all(tables.roles[readers[0]].get(each) in REPLACING_ROLES for each in own.sources())
    is_plain = [*tables.roles[writer]] == [key] and not (own.reads_the_clock() or own.uses_variables())
    return bool(is_staged and is_replaced and is_plain and own.stores_a_position(key))


def check_clearing_steps(
    order: Order,
    earlier: Earlier,
    steps: Collection[Member],
    running: Collection[Member],
    mistakes: Mistakes,
) -> None:
    """An append loads its rows twice without the step that clears its input afterwards, or reloads it beforehand."""
    tables = order.tables
    for clearer in (member for member in steps if member not in running):
        for key, role in tables.roles[clearer].items():
            if readers := earlier.get(clearer, {}).get(key):
                appenders = [each for each in readers if _appends_blindly(order, each)]
            elif role in ("reload", "rebuild"):  # its readers would find the last run's rows
                appenders = [
                    each
                    for each in tables.readers.get(key, ())
                    if tables.footprints[each].sources() == [key] and _appends_blindly(order, each)
                ]
            else:
                continue
            if names := [each.name for each in appenders if each in running]:
                cause = f"{clearer.name} {tables.does(clearer, key)} {key}, and is switched off."
                fix = "Switch them on or off together."
                mistakes.add(clearer.place, f"{cause} Without it, {some(names)} would load the same rows twice. {fix}")


def check_staged_loads(
    order: Order, earlier: Earlier, planned: Set[Member], running: Set[Member], mistakes: Mistakes
) -> None:
    """Where a watermark's reader only stages rows, the loads from that stage depend on the watermark too."""
    for writer, key, readers in ((member, *each) for member in earlier for each in earlier[member].items()):
        for stager in (reader for reader in readers if reader in running):
            loads = [each for each in _loads_from_stage(order, stager) if each in planned and each is not writer]
            cause = f"{writer.name} {order.tables.does(writer, key)} {key} after {stager.name} has staged rows by it."
            if writer in running:
                names, harm = [each.name for each in loads if each not in running], "would miss those rows for good"
            else:
                names = [each.name for each in loads if each in running and _appends_blindly(order, each)]
                harm = "would load those rows twice"
            if names:
                fix = "Select them together, and switch them on or off together."
                mistakes.add(writer.place, f"{cause} If only one of them runs, {some(names)} {harm}. {fix}")


def _loads_from_stage(order: Order, stager: Member) -> list[Member]:
    """The steps that append or merge from a table that it replaces, also by way of other replaced tables."""
    tables, reached = order.tables, {stager: None}
    agenda = [stager]
    for member in agenda:
        for key in (key for key, role in tables.roles[member].items() if role in ("reload", "rebuild")):
            agenda += (found := [reader for reader in tables.readers.get(key, ()) if reader not in reached])
            reached |= dict.fromkeys(found)
    return [each for each in agenda[1:] if not {"append", "merge"}.isdisjoint(tables.roles[each].values())]


def _appends_blindly(order: Order, member: Member) -> bool:
    footprint = order.tables.footprints[member]
    return any(role == "append" and not footprint.reads_rows(key) for key, role in order.tables.roles[member].items())


def guard_whole_plan(
    lineage: Lineage, tree: Tree, guarded: Mapping[str, Iterable[Key]], running: Collection[str], mistakes: Mistakes
) -> None:
    """Sets `after_readers` to leaves. `guarded` has the tables of each such step, unless its own code tells them."""
    if not guarded:
        return
    lines = dict(lines_to_steps(tree.root))
    steps = {step.name: step for step in tree.root.walk()}
    footprints = leaf_footprints(lineage, tree, [step for step in steps.values() if step.is_leaf])
    readers: dict[Key, list[str]] = {}
    for name, footprint in footprints.items():
        ignored = [pattern.lower() for container, _ in lines[name] for pattern in container.ignore_tables]
        for key in filter(footprint.reads_rows, footprint.verbs):
            if not is_among(key, ignored):
                readers.setdefault(key, []).append(name)
    for name in (name for name in guarded if name in steps):
        step, found = steps[name], dict[str, None]()
        in_graph = {leaf.name for sibling in step.after_readers for leaf in steps[sibling].walk()}
        for key in guarded[name] or footprints[name].roles():
            for reader in readers.get(key, ()):
                order = "before" if reader in in_graph else relative_order(lines[reader], lines[name])
                if order == "before":
                    found[reader] = None
                elif name in running and (order == "beside" or (order == "after" and step.readers == "before")):
                    when = "beside" if order == "beside" else "after"
                    fix = f"Move {reader} before it, or put both under one 'graph:'."
                    mistakes.add(
                        step.place, f"{name} goes after the readers of {key}, but {reader} runs {when} it. {fix}"
                    )
        step.after_readers = tuple(found)
        _check_switches(step, running, mistakes)


def check_earlier_fills(
    lineage: Lineage, tree: Tree, cleared: Mapping[str, Iterable[Key]], running: Collection[str], mistakes: Mistakes
) -> None:
    """`cleared` has the steps that a graph puts before a table's fillers, where the plan may have filled it already."""
    lines, steps = dict(lines_to_steps(tree.root)), {step.name: step for step in tree.root.walk()}
    leaves = [step for step in steps.values() if step.is_leaf and step.name in running]
    earlier_in: dict[str, dict[str, Footprint]] = {}  # by graph
    for name in (name for name in cleared if name in running and name in steps):
        if (graph := lines[name][-1][0].name) not in earlier_in:
            earlier = [leaf for leaf in leaves if relative_order(lines[leaf.name], lines[name]) == "before"]
            earlier_in[graph] = leaf_footprints(lineage, tree, earlier) if earlier else {}
        footprints = earlier_in[graph]
        for key in cleared[name]:
            users = {other: footprint for other, footprint in footprints.items() if key in footprint.verbs}
            fillers = [other for other, footprint in users.items() if footprint.roles().get(key) in FILLING_ROLES]
            if fillers and not any(users[other].reads_rows(key) for other in users if other not in fillers):
                cause = f"{name} clears {key} before any step has read the rows that {fillers[-1]} puts there."
                fix = "Add 'readers: before' to it if its graph's readers need them, or 'readers: after' if not."
                mistakes.add(steps[name].place, f"{cause} {fix}")


def _check_switches(step: Step, running: Collection[str], mistakes: Mistakes) -> None:
    off, on = ([reader for reader in step.after_readers if (reader in running) == side] for side in (False, True))
    if step.name in running and off and on:
        mistakes.add(
            step.place,
            f"{off[0]} is switched off, and shares with {on[0]} a table that {step.name} changes after them. "
            f"If {step.name} runs, {off[0]} misses rows for good; if not, {on[0]} may get some twice. "
            f"Switch {off[0]} on. If you remove it from the plan instead, its rows are not loaded.",
        )
