"""Keeps track of the run in which v_lastload finds each loader."""

import re

import msgspec

from loadplan.model.tree import Tree
from loadplan.repository.records import Arguments, Run
from loadplan.repository.store import Store


def make_latest(store: Store, run: Run) -> None:
    """The run replaces the last load of each of its plan's loaders, except those that it does not set out to load.

    A new instance forgets the loaders that its plan no longer has. A restart's frozen tree cannot tell which they are.
    """
    project, plan, context, stored, tree = store.rows("selection_of_instance", {"id": run.instance_id})[0]
    key = {"project": project, "plan": plan, "context": context}
    arguments, is_restart = msgspec.json.decode(stored, type=Arguments), run.number > 1
    if is_restart or arguments.select or arguments.exclude:
        store.change("keep_latest_loads", key | {"instance_id": run.instance_id})
        earlier = {name for (name,) in store.rows("earlier_loads", key)}
        outdated = earlier & {name for (name,) in store.rows("steps_to_load", {"id": run.id})}
        if not is_restart:
            left_out = set(Tree.thaw(store.rows("text", {"digest": tree})[0][0]).left_out)
            outdated |= {name for name in earlier if left_out.isdisjoint((name, _without_repeat_number(name)))}
        store.send_many("drop_earlier_load", ((project, plan, context, name) for name in outdated))
    else:
        store.change("drop_earlier_loads", key)
    store.change("make_latest_run", key | {"id": run.id})


def _without_repeat_number(name: str) -> str:
    """A step that was never built has not been given its `#2`."""
    return re.sub(r"#\d+$", "", name)
