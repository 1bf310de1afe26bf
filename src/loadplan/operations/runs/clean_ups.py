"""A step that consumes the input of earlier loaders belongs with them, even without `readers`."""

from collections.abc import Collection, Iterable

from loadplan.compiler.lineage.names import Key
from loadplan.model.errors import RefusedError
from loadplan.model.states import SUCCEEDED
from loadplan.operations.runs.input_consumers import Consumer, Staging, consumers_of
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.workloads import Loader


def guard_clean_ups(launch: Launch, loaders: list[Loader], on: set[str], by_watermark: set[str]) -> None:
    """Adds to each one's `after_readers`, and refuses switches that would lose or double rows."""
    is_forced = launch.after and launch.passes_over
    to_run = {node.name for node in launch.engine.nodes if node.state.status not in SUCCEEDED and not is_forced}
    found = consumers_of(launch.engine.tree.root, loaders, on)
    for each in found:
        step = each.step.step
        step.after_readers = tuple(dict.fromkeys((*step.after_readers, *each.readers)))
    # The engine skips a step whose readers are all off.
    running = on - {each.step.name for each in found if on.isdisjoint(each.step.step.after_readers)}
    doubling = doubling_steps(loaders, on) - by_watermark
    followed = {(each.table, name) for each in found if each.step.name in running for name in each.readers}
    for consumer in (each for each in found if each.step.name in to_run):
        name, table, readers = consumer.step.name, consumer.table, consumer.readers
        if name in running or (name in on and not consumer.does_nothing_else):
            if off := [each for each in readers if each not in on and each in to_run]:
                does = {"clear": f"removes from {table}", "mark": f"marks in {table}", "move": f"moves {table} past"}
                raise RefusedError(
                    f"{off[0]} is switched off, and would miss the rows that {name} {does[consumer.verb]}. "
                    f"Switch {off[0]} on. If you remove it from the plan instead, those rows are not loaded."
                )
        elif appender := _repeating_step(consumer, loaders, running, doubling, followed):
            removes = "removes rows from" if table.database else "removes"
            does = {"clear": removes, "mark": "marks rows in", "move": "moves"}
            state = f"is skipped with its reader {readers[0]}" if name in on else "is switched off"
            raise RefusedError(
                f"{name} {does[consumer.verb]} {table} after its readers, and {state}. Without it, {appender} would "
                "load the same rows twice. Switch them on or off together."
            )


def _repeating_step(
    consumer: Consumer, loaders: list[Loader], running: set[str], doubling: set[str], followed: set[tuple[Key, str]]
) -> str | None:
    """The one that would append the same rows again if the consumer did not run."""
    table, at = consumer.table, consumer.at
    if not table.database and "${" in table.name:  # the next run may read other files
        return None
    left = [name for name in consumer.readers if (table, name) not in followed]
    if consumer.verb == "move":
        return next((name for name in left if consumer.does_nothing_else and name in doubling), None)
    if consumer.verb == "mark":  # other readers of the table do not go by the mark
        staging = Staging(loaders)
        doubling = doubling & {step.name for each in loaders if each.name in left for step in staging.chain(each)}
    following = (each for each in (*loaders[at + 1 :], *loaders[:at]) if each.name in running)  # into the next run
    return _next_appender(table, following, doubling)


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
