"""Variables that keep their value from one run to the next."""

from msgspec.structs import replace

from loadplan.model.errors import InvalidError, Mistakes, RefusedError
from loadplan.model.tree import Tree
from loadplan.model.values import canonical
from loadplan.model.variables import mentioned
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.watermarks import flow_bindings, reads
from loadplan.repository.repository import Repository


def take_kept_values(repository: Repository, launch: Launch) -> bool:
    """Make the stored values the defaults of an instance that has done nothing yet. Returns whether it has any.

    A run calls this once it is its turn: the run before it may have moved a watermark at its very end.
    """
    instance, tree, found = launch.instance, launch.engine.tree, False
    for scope in tree.scopes.values() if instance.load_timestamp is None else ():
        for name, variable in scope.variables.items():
            if variable.keep and (kept := repository.kept_value(instance.project, scope.context, variable.home, name)):
                try:
                    value = canonical(kept[0], variable.type)
                except ValueError as error:
                    if name in launch.engine.setup.given:
                        continue
                    mend = f"Give it once with --var {name}=VALUE."
                    raise InvalidError(
                        f"{variable.place}: the kept value of '{name}' no longer fits: {error} {mend}"
                    ) from None
                scope.variables[name], found = replace(variable, default=value), True
    for name, variable in tree.variables().items() if found else ():
        if variable.keep and name not in launch.engine.setup.given:
            launch.values[name] = variable.default
            instance.values.pop(name, None)
            instance.values |= {} if variable.default is None else {name: variable.default}
    return found


def refuse_stale_values(repository: Repository, launch: Launch) -> None:
    """A restart goes on from the values that its instance began with, so it would load again what others have."""
    instance = launch.instance
    for scope in launch.engine.tree.scopes.values() if instance.load_timestamp is not None else ():
        for name, variable in scope.variables.items():
            kept = variable.keep and repository.kept_value(instance.project, scope.context, variable.home, name)
            if kept and kept[1] != instance.id and kept[0] != variable.default and _uses(launch, name):
                raise RefusedError(
                    f"instance {kept[1]} has moved '{name}' to {kept[0]} since instance {instance.id} read it, "
                    "and may have loaded the same rows. To restart it all the same, add --force."
                )


def _uses(launch: Launch, name: str) -> bool:
    """A project's variable may be the business of other plans alone."""
    steps = launch.engine.tree.steps()
    is_bound = any(name in step.binds or name in mentioned(str(step.set)) for step in steps)
    return is_bound or any(name in (*reads(each), *flow_bindings(each)) for each in launch.programs.all())


def check_selection(tree: Tree, mistakes: Mistakes) -> None:
    """For a run of only some loaders. A watermark that they share is wrong whether it moves or stays."""
    own = {
        step.name
        for graph in tree.steps()
        if graph.kind == "graph"
        for child in graph.children
        for step in child.walk()
    }
    for step in (step for step in tree.steps() if step.name not in own):
        variables = tree.scopes[step.scope].variables
        for name in (name for name in step.binds if name in variables and variables[name].keep):
            cause = f"this step keeps '{name}' for all loaders, so those that --select or --exclude leave out"
            mistakes.add(
                step.place, f"{cause} would miss rows. Run the whole plan, or keep a variable for each loader."
            )
