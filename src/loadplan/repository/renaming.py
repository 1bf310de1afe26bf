"""What the repository holds under the name of a project, a plan or its file follows a change of that name."""

from loadplan.model.tree import Tree
from loadplan.repository.store import Store
from loadplan.repository.writer import add_text

_BY_PLAN = ("lp_latest_runs", "lp_earlier_loads", "lp_switches", "lp_schedules", "lp_schedule_switches", "lp_fires")
_BY_FILE = ("lp_values", "lp_value_tracking")
_HISTORY = ("lp_instances", "lp_backfills", "lp_purged_loads")
# What an earlier plan of the new name has left behind makes way.
_STATEMENTS = (
    *(f"update {table} set plan = :new where project = :project and plan = :old" for table in _HISTORY),
    *(f"delete from {table} where project = :project and plan = :new" for table in _BY_PLAN),
    *(f"update {table} set plan = :new where project = :project and plan = :old" for table in _BY_PLAN),
    *(f"delete from {table} where project = :project and home = :new_file" for table in _BY_FILE),
    *(f"update {table} set home = :new_file where project = :project and home = :old_file" for table in _BY_FILE),
)


def rename_plan(
    store: Store, project: str, names: tuple[str, str], files: tuple[str, str], trees: dict[int, Tree]
) -> None:
    """Both pairs are the old and the new. `trees` replace those of some instances. Audit and alerts stay."""
    fields = {"project": project, "old": names[0], "new": names[1], "old_file": files[0], "new_file": files[1]}
    with store.transaction():
        for statement in _STATEMENTS:
            store.driver.execute(store.bind_style(statement), fields)
        for instance, tree in trees.items():
            store.change("replace_tree", {"id": instance, "tree": add_text(store, tree.freeze())})


def follow_project_rename(store: Store, project: str) -> None:
    """For a project's private repository. Without `name:`, renaming its folder renames the project."""
    if store.rows("latest_instance", {"project": project, "context": ""}) or not store.rows("sole_project"):
        return
    with store.transaction():
        for (old,) in store.rows("sole_project"):
            fields = {"project": project, "old": old}
            for table in (*_HISTORY, *_BY_PLAN, *_BY_FILE) if old != project else ():
                store.driver.execute(f"update or replace {table} set project = :project where project = :old", fields)
