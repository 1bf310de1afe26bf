"""Staged rows cannot be staged again once their watermark has moved or their landing table is cleared.

So the steps that load them must run and succeed, whether they stand before that move or after it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator

from loadplan.compiler.lineage.names import Key
from loadplan.model.errors import RefusedError
from loadplan.model.states import SUCCEEDED
from loadplan.operations.runs.clean_ups import after_readers
from loadplan.operations.runs.effects import lasting_effects
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.workloads import Loader

Follower = tuple[Loader, Key]  # with the table that it moves or clears


def guard_unloaded_rows(launch: Launch, loaders: list[Loader], on: set[str]) -> None:
    """Sets `setup.followers`, and refuses a run in which such a loader is switched off."""
    engine = launch.engine
    succeeded = {node.name for node in engine.nodes if node.state.status in SUCCEEDED}
    by_reader: dict[str, list[Follower]] = defaultdict(list)
    for at, table, readers in after_readers(engine.tree.root, loaders, on, in_graphs=True):
        for name in on.intersection(readers) if loaders[at].name in on else ():
            by_reader[name].append((loaders[at], table))
    followers = defaultdict(list)
    for loader, (follower, table) in _loads_of_staged_rows(loaders, by_reader, on):
        if loader.name in on:
            followers[loader.name].append(follower.name)
        elif loader.name not in succeeded:
            does = f"clears {table}" if table in follower.effect.clears else f"moves {table}"
            raise RefusedError(
                f"{loader.name} is switched off, and would miss the staged rows: {follower.name} {does}, so no later "
                f"run stages them again. Switch {loader.name} on, or switch off the steps that stage its rows too. "
                f"If the steps do not belong together, list {table} under the ignore_tables of a serial step "
                "around them."
            )
    engine.setup.followers = dict(followers)


def _loads_of_staged_rows(
    loaders: list[Loader], by_reader: dict[str, list[Follower]], on: Collection[str]
) -> Iterator[tuple[Loader, Follower]]:
    """Each step that passes on such rows from a table that the run replaces, unless the follower waits for it."""
    lasting = lasting_effects([each.effect for each in loaders])
    staged: dict[Key, dict[Follower, None]] = {}
    for at, loader in enumerate(loaders):
        effect = loader.effect
        sources = (table for table in effect.inputs if table not in effect.writes)
        inherited = {each: None for table in sources for each in staged.get(table, ())}
        for follower, table in inherited if at in lasting or effect.is_unseen else ():
            is_guarded = loader is follower or loader.name in follower.step.after_readers
            if not is_guarded and (effect.is_unseen or effect.writes - effect.clears - {table}):
                yield loader, (follower, table)
        if loader.name in on:
            staged |= {table: {} for table in effect.replaces if table not in effect.sources or table not in staged}
            for table in (effect.writes - effect.clears) & staged.keys():
                staged[table] |= inherited | dict.fromkeys(by_reader.get(loader.name, ()))
