"""Keeps track of the run in which v_lastload finds each loader."""

import re

import msgspec

from loadplan.model.tree import Tree
from loadplan.repository.records import Arguments, Run
from loadplan.repository.store import Store


def make_latest(store: Store, run: Run) -> None:
    """The run replaces the last load of each of its plan's loaders, except those that it does not set out to load.

    A new instance forgets the loaders that its plan no longer has. A restart's frozen tree cannot tell which they are.
    Each database has its own last loads. A restart under another address, as after a fail-over, stays with its first.
    """
    project, plan, context, stored, tree, db = store.rows("selection_of_instance", {"id": run.instance_id})[0]
    arguments, is_restart = msgspec.json.decode(stored, type=Arguments), run.number > 1
    if db is None:  # it began in format 1
        db = (arguments.db and run.db) or ""
    key = {"project": project, "plan": plan, "context": context, "db": db}
    if db:
        _take_over_format_1(store, key, arguments)
    if is_restart or arguments.select or arguments.exclude:
        store.change("keep_latest_loads", key | {"instance_id": run.instance_id})
        earlier = {name for (name,) in store.rows("earlier_loads", key)}
        outdated = earlier & {name for (name,) in store.rows("steps_to_load", {"id": run.id})}
        if not is_restart:
            left_out = set(Tree.thaw(store.rows("text", {"digest": tree})[0][0]).left_out)
            outdated |= {name for name in earlier if left_out.isdisjoint((name, _without_repeat_number(name)))}
        store.send_many("drop_earlier_load", ((project, plan, context, db, name) for name in outdated))
    else:
        store.change("drop_earlier_loads", key)
    store.change("make_latest_run", key | {"id": run.id})


def _take_over_format_1(store: Store, key: dict[str, str], arguments: Arguments) -> None:
    """That format filed runs with --db under the project's own database."""
    for (stored,) in store.rows("latest_arguments_of_format_1", key):
        earlier = msgspec.json.decode(stored, type=Arguments)
        if earlier.db and (earlier.db == arguments.db or earlier.kind == "folder"):
            store.change("drop_earlier_loads", key)
            store.change("place_latest_run", key)
            store.change("place_earlier_loads", key)


def _without_repeat_number(name: str) -> str:
    """A step that was never built has not been given its `#2`."""
    return re.sub(r"#\d+$", "", name)
