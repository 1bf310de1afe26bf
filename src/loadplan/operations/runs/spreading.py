"""What a run needs before any of its work goes to agents."""

from collections.abc import Callable

from msgspec.structs import replace

from loadplan.model.agents import Brief
from loadplan.model.errors import InvalidError, RefusedError, some
from loadplan.model.topology import MEMORY
from loadplan.model.tree import Scope
from loadplan.operations.runs.database_files import refuse_split_files
from loadplan.operations.runs.launch import Launch
from loadplan.operations.workspace import Workspace


def for_agents(workspace: Workspace, version: int | None, prepare: Callable[[], Launch]) -> Launch:
    """The prepared run, once it is clear that its steps get the right files wherever they run."""
    launch = _briefed(workspace, version, prepare)
    if workspace.files.cache or workspace.files.pinned:
        from loadplan.operations.runs.stored_code import check_working_folder

        check_working_folder(workspace, launch)
    refuse_split_files(workspace, launch)
    return launch


def _briefed(workspace: Workspace, version: int | None, prepare: Callable[[], Launch]) -> Launch:
    """A run that goes to agents from a checkout is read again, from the version that they will run."""
    launch = prepare()
    if not (routes := launch.programs.all_routes()):
        return launch
    if not workspace.is_on_postgresql:
        raise InvalidError(
            f"{min(map(str, routes))} can be reached only through a PostgreSQL repository. "
            "Set 'repository:' in loadplan.yaml, or list 'local' for it under agents to run its steps here."
        )
    if workspace.is_checkout and version is None:
        from loadplan.operations.versions.deployed import current_if_unedited

        was_stored = workspace.files.version
        workspace.files = current_if_unedited(workspace, for_agents=True)
        launch = launch if was_stored == workspace.files.version else prepare()
    _refuse_travelling_secrets(launch)
    arguments, tree = launch.instance.arguments, launch.engine.tree
    assert workspace.files.version
    scopes = {
        key: Scope(scope.context, {n: replace(v, default=None) if v.secret else v for n, v in scope.variables.items()})
        for key, scope in tree.scopes.items()
    }
    level = launch.options.log_level or tree.log_level
    launch.programs.brief = Brief(
        launch.instance.project,
        launch.instance.plan,
        workspace.files.version,
        arguments.folder,
        arguments.db,
        level,
        scopes,
    )
    return launch


def refuse_files_of_others(launch: Launch) -> None:
    """For a run that an agent starts in another machine's stead. Here, the same path is another file."""
    connections = (each.connection for each in launch.programs.here() if each.text)
    if names := sorted({each.name for each in connections if each and each.path not in (None, MEMORY)}):
        raise RefusedError(
            f"the server or agent that should start it has not, and no other machine has the file of {some(names)}. "
            "Start that one, and load the date with 'loadplan backfill'. To run it on an agent, name that in the plan."
        )


def _refuse_travelling_secrets(launch: Launch) -> None:
    """All that goes to an agent is stored on its way, so an agent has only the secrets of its own environment."""
    tree, programs = launch.engine.tree, launch.programs
    if launch.instance.arguments.db_has_password or launch.options.db not in (None, launch.instance.arguments.db):
        raise RefusedError("--db cannot be passed on to agents with a password or at a restart. Use a connection.")
    steps, variables = {step.name: step for step in tree.steps()}, tree.variables()
    made_here = {*launch.options.variables, *(n for step in steps.values() for n in step.binds)}
    for (name, refresh), route in programs.routes.items():
        used = {each for part in programs.of(steps[name], refresh).walk() for each in part.uses}
        if secrets := sorted(each for each in used & made_here if variables[each].secret):
            raise RefusedError(
                f"{name} runs on {route} and uses the secret {some(secrets)}, which is never sent to an agent. "
                "Give it the default ${env.NAME} in place of --var, set or refresh, and export that for the agent."
            )
