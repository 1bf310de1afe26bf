"""Staged rows cannot be staged again once their watermark has moved or their landing table is cleared.

So the steps that load them must run and succeed, whether they stand before that move or after it.
The same goes for rows that a step has claimed for its instance.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache, partial

from loadplan.compiler.lineage.names import Key
from loadplan.model.errors import RefusedError
from loadplan.model.states import SUCCEEDED
from loadplan.model.tree import Step
from loadplan.operations.runs.commands import added_rows, choices, run_command
from loadplan.operations.runs.effects import lasting_effects
from loadplan.operations.runs.input_consumers import (
    claimed_loads,
    claimed_tables,
    consumers_of,
    own_inputs_consumed,
    verb_of,
)
from loadplan.operations.runs.last_runs import LastRuns
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload

Follower = tuple[Loader, Key]  # with the table that it moves or clears


def guard_unloaded_rows(launch: Launch, loaders: list[Loader], on: set[str]) -> None:
    """Sets `setup.followers`, and refuses a run in which such a loader is switched off."""
    engine = launch.engine
    succeeded = {node.name for node in engine.nodes if node.state.status in SUCCEEDED}
    followers = defaultdict(list)
    for loader, (follower, table) in loads_of_staged_rows(engine.tree.root, loaders, on):
        if loader.name in on:
            followers[loader.name].append(follower.name)
        elif loader.name not in succeeded:
            verb = "claim" if _is_claim(follower, table) else "stage"
            raise RefusedError(
                f"{loader.name} is switched off, and would miss {_missed_rows(follower, table)}. "
                f"Switch {loader.name} on, or switch off the steps that {verb} its rows too."
            )
    engine.setup.followers = dict(followers)


def refuse_omitted_loaders(
    reader: WorkloadReader, launch: Launch, plan: Workload, on: Collection[str], runs: LastRuns
) -> None:
    """For a new run of the steps `on` of a plan: the whole plan's next run would replace the staged rows."""
    from loadplan.operations.runs.marked_loaders import has_its_rows

    own = [each.effect for each in plan.loaders if each.name in on]
    last, everything = cache(partial(runs.of, plan=plan)), {each.name for each in plan.loaders}
    pairs = loads_of_staged_rows(plan.tree.root, plan.loaders, everything, with_guarded=True)
    for loader in dict.fromkeys(each for each, (follower, _) in pairs if follower.name in on):
        if loader.name in on:
            continue
        # Earlier runs may have staged its rows. An unfinished instance will load its own.
        since = loaded.session if (loaded := last(loader)) else 0
        stagers = ((each, last(each)) for each in plan.loaders if each.effect.replaces - each.effect.clears)
        staged = {each.name for each, ran in stagers if ran and ran.session > since and not ran.instance.is_open}
        pairs = loads_of_staged_rows(plan.tree.root, plan.loaders, {*on, *staged}, with_guarded=True)
        if found := next((each for other, each in pairs if other is loader and each[0].name in on), None):
            is_restaged = any(each.is_unseen or each.writes.intersection(loader.effect.inputs) for each in own)
            if loaded and not is_restaged and has_its_rows(reader, plan, loader):
                continue
            name = plan.instance.plan
            problem = f"{loader.name} of {name} is not in this run, and would miss {_missed_rows(*found)}."
            lines = [
                (run_command(plan.instance), f"run all of {name}"),
                (f"{run_command(launch.instance)} --fresh", f"only if you load them before {name} runs again"),
            ]
            moved = last(found[0])
            is_ahead = loaded and not is_restaged and (not moved or moved.session < loaded.session)
            if is_ahead and loader.effect.repeats:  # the whole plan would be refused in its turn
                rows = added_rows([(loader.name, loader.effect.repeats)], "last added")
                lines = [
                    (lines[1][0], f"only if {loader.name} has already loaded all the rows that are staged now"),
                    (f"{lines[0][0]} --fresh", f"only after you have deleted {rows}"),
                ]
            raise RefusedError(choices(problem, lines))


def describe_follower(follower: Loader, table: Key) -> str:
    return f"claims rows in {table}" if _is_claim(follower, table) else f"{verb_of(follower, table)}s {table}"


def _is_claim(follower: Loader, table: Key) -> bool:
    return table in claimed_tables(follower) - follower.effect.positions and verb_of(follower, table) == "move"


def _missed_rows(follower: Loader, table: Key) -> str:
    done, does = ("claimed", "claims") if _is_claim(follower, table) else ("staged", "stages")
    return f"the {done} rows: {follower.name} {describe_follower(follower, table)}, so no later run {does} them again"


def followers_by_reader(root: Step, loaders: list[Loader], on: set[str]) -> dict[str, list[Follower]]:
    """A script that consumes its own input is its own follower."""
    by_reader: dict[str, list[Follower]] = defaultdict(list)
    for each in consumers_of(root, loaders, on, in_graphs=True):
        for name in on.intersection(each.readers) if each.step.name in on else ():
            by_reader[name].append((each.step, each.table))
    for loader in loaders:
        by_reader[loader.name] += ((loader, table) for table in sorted(own_inputs_consumed(loader)))
    return by_reader


def loads_of_staged_rows(
    root: Step, loaders: list[Loader], on: set[str], *, with_guarded: bool = False
) -> Iterator[tuple[Loader, Follower]]:
    """Each step that passes on such rows from a table that the run replaces, unless the follower waits for it.

    Also each that loads claimed rows.
    """
    yield from claimed_loads(loaders, on)
    by_reader = followers_by_reader(root, loaders, on)
    lasting = lasting_effects([each.effect for each in loaders])
    staged: dict[Key, dict[Follower, None]] = {}
    for at, loader in enumerate(loaders):
        effect = loader.effect
        sources = (table for table in effect.inputs if table not in effect.writes)
        inherited = {each: None for table in sources for each in staged.get(table, ())}
        for follower, table in inherited if at in lasting or effect.is_unseen else ():
            is_guarded = loader is follower or (not with_guarded and loader.name in follower.step.after_readers)
            if not is_guarded and (effect.is_unseen or effect.writes - effect.clears - {table}):
                yield loader, (follower, table)
        if loader.name in on:
            staged |= {table: {} for table in effect.replaces if table not in effect.sources or table not in staged}
            for table in (effect.writes - effect.clears) & staged.keys():
                staged[table] |= inherited | dict.fromkeys(by_reader.get(loader.name, ()))
