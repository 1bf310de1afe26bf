"""A step that only removes rows, or moves a watermark, belongs with their earlier loaders, even without `readers`."""

from collections.abc import Callable, Collection, Iterable, Iterator

from loadplan.compiler.lineage.names import Key
from loadplan.compiler.lineage.review import lines_to_steps, relative_order
from loadplan.model.errors import RefusedError
from loadplan.model.states import SUCCEEDED
from loadplan.model.tree import Step
from loadplan.operations.runs.effects import lasting_effects
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.watermark_tables import only_moves, watermark_moves
from loadplan.operations.runs.workloads import Loader

OTHERWISE = "If the steps do not belong together, list {} under the ignore_tables of a serial step around them."


def guard_clean_ups(launch: Launch, loaders: list[Loader], on: set[str], by_watermark: set[str]) -> None:
    """Adds to each one's `after_readers`, and refuses switches that would lose or double rows."""
    is_forced = launch.after and launch.passes_over
    to_run = {node.name for node in launch.engine.nodes if node.state.status not in SUCCEEDED and not is_forced}
    found = list(after_readers(launch.engine.tree.root, loaders, on))
    for at, _, readers in found:
        step = loaders[at].step
        step.after_readers = tuple(dict.fromkeys((*step.after_readers, *readers)))
    # The engine skips a step whose readers are all off.
    running = on - {loaders[at].name for at, _, _ in found if on.isdisjoint(loaders[at].step.after_readers)}
    doubling = doubling_steps(loaders, on) - by_watermark
    followed = {(table, name) for at, table, readers in found if loaders[at].name in running for name in readers}
    for at, table, readers in found:
        step = loaders[at].step
        if step.name not in to_run:
            continue
        clears = table in loaders[at].effect.clears
        if step.name in running or (step.name in on and not (clears or only_moves(loaders[at], table))):
            if off := [name for name in readers if name not in on and name in to_run]:
                does = f"removes from {table}" if clears else f"moves {table} past"
                raise RefusedError(
                    f"{off[0]} is switched off, and would miss the rows that {step.name} {does}. "
                    f"Switch {off[0]} on. If you remove it from the plan instead, those rows are not loaded. "
                    f"{OTHERWISE.format(table)}"
                )
            continue
        if not table.database and "${" in table.name:  # the next run may read other files
            continue
        following = (each for each in (*loaders[at + 1 :], *loaders[:at]) if each.name in running)  # into the next run
        is_needed = only_moves(loaders[at], table)
        appenders = (name for name in readers if is_needed and name in doubling and (table, name) not in followed)
        if appender := _next_appender(table, following, doubling) if clears else next(appenders, None):
            does = ("removes rows from" if table.database else "removes") if clears else "moves"
            state = f"is skipped with its reader {readers[0]}" if step.name in on else "is switched off"
            raise RefusedError(
                f"{step.name} {does} {table} after its readers, and {state}. Without it, {appender} would "
                f"load the same rows twice. Switch them on or off together. {OTHERWISE.format(table)}"
            )


def after_readers(
    root: Step, loaders: list[Loader], on: set[str], *, in_graphs: bool = False
) -> Iterator[tuple[int, Key, list[str]]]:
    """Each one's position and table, with the steps before it that append or merge those rows.

    A graph guards its own steps, so they are left out unless `in_graphs` is true.
    """
    lines = dict(lines_to_steps(root))
    certain = {name for name in on if all(step.kind != "case" for step, _ in lines[name])}

    def is_before(reader: str, step: Step) -> bool:
        is_stated = in_graphs and reader in step.after_readers
        return is_stated or relative_order(lines[reader], lines[step.name]) == "before"

    yield from _clean_ups(loaders, is_before, on, certain)
    yield from watermark_moves(loaders, is_before, certain)


def _clean_ups(
    loaders: list[Loader], is_before: Callable[[str, Step], bool], on: set[str], certain: set[str]
) -> Iterator[tuple[int, Key, list[str]]]:
    lasting = lasting_effects([each.effect for each in loaders])
    readers: dict[Key, list[str]] = {}
    replaced: set[Key] = set()
    for at, loader in enumerate(loaders):
        effect = loader.effect
        for table in sorted(effect.clears) if loader.step.readers != "after" else ():
            if before := [name for name in readers.get(table, ()) if is_before(name, loader.step)]:
                yield at, table, before
        for table in effect.sources - effect.writes if at in lasting else ():
            if loader.name in on or table not in replaced:  # such rows would not wait for it anyway
                readers.setdefault(table, []).append(loader.name)
        if loader.name in certain:
            replaced |= effect.replaces
            for table in effect.replaces:
                readers.pop(table, None)


def doubling_steps(loaders: list[Loader], on: set[str]) -> set[str]:
    """The steps that append whatever they read, to a table that the run has not cleared for them."""
    cleared: set[Key] = set()
    found = set()
    for loader in (each for each in loaders if each.name in on):
        cleared |= loader.effect.makes_room
        if loader.effect.doubles and not loader.effect.appends <= cleared:
            found.add(loader.name)
    return found


def _next_appender(table: Key, loaders: Iterable[Loader], doubling: Collection[str]) -> str | None:
    """The first that would append the rows which are left in the table, or a copy of them."""
    stale = {table}
    for loader in loaders:
        effect = loader.effect
        if stale.isdisjoint(effect.inputs):
            stale -= effect.replaces
        elif loader.name in doubling:
            return loader.name
        else:
            stale = (stale | effect.replaces) - (effect.replaces & effect.clears)
    return None
