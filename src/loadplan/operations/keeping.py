"""Variables that keep their value from one run to the next."""

from msgspec.structs import replace

from loadplan.operations.launch import Launch
from loadplan.repository.repository import Repository


def take_kept_values(repository: Repository, launch: Launch) -> bool:
    """Make the stored values the defaults of an instance that has done nothing yet. Returns whether it has any.

    A run calls this once it is its turn: the run before it may have moved a watermark at its very end.
    """
    instance, tree, found = launch.instance, launch.engine.tree, False
    for scope in tree.scopes.values() if instance.load_timestamp is None else ():
        for name, variable in scope.variables.items():
            if variable.keep and (kept := repository.kept_value(instance.project, scope.context, variable.home, name)):
                scope.variables[name], found = replace(variable, default=kept[0]), True
    for name, variable in tree.variables().items() if found else ():
        if variable.keep and name not in launch.engine.setup.given:
            launch.values[name] = variable.default
            instance.values.pop(name, None)
            instance.values |= {} if variable.default is None else {name: variable.default}
    return found
