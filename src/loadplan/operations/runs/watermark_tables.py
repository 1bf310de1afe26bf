"""Watermarks that a plan keeps in tables: which steps move one, and which loaders have gone by it before them."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache

from loadplan.compiler.lineage.names import Key
from loadplan.model.tree import Step
from loadplan.operations.runs.workloads import Loader

_LITERAL = re.compile(r"'([^']*)'|= *(\d+)\b")


def watermark_moves(
    loaders: list[Loader], is_before: Callable[[str, Step], bool], certain: Collection[str]
) -> Iterator[tuple[int, Key, list[str]]]:
    """Each one's position and table, with the earlier steps that stage, append or merge the rows above it.

    The steps in `certain` are switched on, and stand in no branch.
    """
    found: dict[tuple[int, Key], dict[str, None]] = defaultdict(dict)
    for table, chain, movers in loads_with_movers(loaders, certain):
        for at in movers:
            if earlier := [each.name for each in chain if is_before(each.name, loaders[at].step)]:
                found[at, table] |= dict.fromkeys(earlier)
    yield from ((at, table, list(names)) for (at, table), names in sorted(found.items()))


def loads_with_movers(loaders: list[Loader], certain: Collection[str]) -> Iterator[tuple[Key, list[Loader], list[int]]]:
    """Each watermark table, with the steps of a load that it limits, and the positions of those that move it."""
    movers: dict[Key, list[int]] = defaultdict(list)
    for at, loader in enumerate(loaders):
        for table in loader.effect.writes - loader.effect.clears if loader.step.readers != "after" else ():
            movers[table].append(at)
    row_keys = cache(row_keys_of)
    for table, chain in _loads(loaders, certain):
        # One table often has a row for each load. A step that names another load's row does not move this one's.
        own_row = {each for loader in chain for each in row_keys(loader)}
        matches = {at: len(own_row & row_keys(loaders[at])) for at in movers[table]}
        best = max(matches.values(), default=0)
        yield table, chain, [at for at in matches if matches[at] == best or not row_keys(loaders[at])]


def _loads(loaders: list[Loader], certain: Collection[str]) -> Iterator[tuple[Key, list[Loader]]]:
    """Each step that appends or merges rows which a table has limited, after the steps that staged them."""
    positions = {table for loader in loaders for table in loader.effect.positions}
    staged: dict[Key, dict[Key, list[Loader]]] = {}  # by the table that the run replaces, and then by the watermark
    for loader in loaders:
        effect = loader.effect
        limits = loader.limits | (effect.sources & positions if len(effect.sources) > 1 else set())
        chains: dict[Key, list[Loader]] = {table: [loader] for table in limits - staged.keys()}
        for source in effect.sources & staged.keys():
            chains |= {table: [*chain, loader] for table, chain in staged[source].items() if table not in chains}
        if loader.name in certain or effect.writes - effect.clears:
            staged |= {table: {} for table in effect.replaces}
        for table in effect.writes & staged.keys():
            staged[table] |= chains
        if effect.is_unseen or (effect.merges and effect.writes - staged.keys()):
            yield from ((table, chain) for table, chain in chains.items() if table not in effect.writes)


def row_keys_of(loader: Loader) -> set[str]:
    """The constants with which it may choose a row."""
    values = (value for name, value in loader.values.items() if name in loader.reads and name != "load_date")
    return {*values, *(text or number for text, number in _LITERAL.findall(loader.text))}
