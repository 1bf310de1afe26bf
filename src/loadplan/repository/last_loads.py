"""Keeps track of the run in which v_lastload finds each loader."""

import msgspec

from loadplan.repository.records import Arguments, Run
from loadplan.repository.store import Store


def make_latest(store: Store, run: Run) -> None:
    """The run replaces the last load of each of its plan's loaders, except those that it does not set out to load.

    A new instance forgets the loaders that its plan no longer has. A restart's frozen tree cannot tell which they are.
    """
    project, plan, context, stored, _ = store.rows("selection_of_instance", {"id": run.instance_id})[0]
    key = {"project": project, "plan": plan, "context": context}
    arguments, is_restart = msgspec.json.decode(stored, type=Arguments), run.number > 1
    if is_restart or arguments.select or arguments.exclude:
        store.change("keep_latest_loads", key | {"instance_id": run.instance_id})
        earlier = {name for (name,) in store.rows("earlier_loads", key)}
        outdated = earlier & {name for (name,) in store.rows("steps_to_load", {"id": run.id})}
        store.send_many("drop_earlier_load", ((project, plan, context, name) for name in outdated))
    else:
        store.change("drop_earlier_loads", key)
    store.change("make_latest_run", key | {"id": run.id})
