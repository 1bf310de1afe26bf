"""What the repository holds under a plan's name, or its file's, follows a change of that name."""

from loadplan.model.tree import Tree
from loadplan.repository.store import Store
from loadplan.repository.writer import add_text

_STATEMENTS = (
    "rename_instances",
    "rename_latest_runs",
    "drop_switches_of_new_name",
    "rename_switches",
    "drop_values_of_new_file",
    "rename_values",
)


def rename_plan(
    store: Store, project: str, names: tuple[str, str], files: tuple[str, str], trees: dict[int, Tree]
) -> None:
    """Both pairs are the old and the new. `trees` replace those of some instances. The audit trail stays as it is."""
    fields = {"project": project, "old": names[0], "new": names[1], "old_file": files[0], "new_file": files[1]}
    with store.transaction():
        for statement in _STATEMENTS:
            store.change(statement, fields)
        for instance, tree in trees.items():
            store.change("replace_tree", {"id": instance, "tree": add_text(store, tree.freeze())})
