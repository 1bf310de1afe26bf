"""A shared repository takes a renamed project for a new one, while its unfinished work stays under the old name."""

from loadplan.model.errors import RefusedError
from loadplan.model.states import OK
from loadplan.operations.runs.commands import choices, finish_command, run_command
from loadplan.operations.runs.database_identity import shares_database
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.signatures import code_digest
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.workspace import Workspace
from loadplan.repository.records import Instance
from loadplan.repository.repository import Repository


def code_run_by(repository: Repository, instance: Instance) -> set[str]:
    """The digests of its sessions that did work."""
    steps = {step.name: step for step in repository.tree(instance).steps()}
    return {
        code_digest(steps[session.step], repository.text(session.code))
        for session in repository.sessions(instance.id)
        if session.step in steps and (session.return_code == OK or session.counts.rows)
    }


def refuse_work_of_former_project(workspace: Workspace, launch: Launch, candidates: list[int]) -> None:
    """Another project's files cannot be read, so only a step with the very same code counts as the same."""
    repository = workspace.repository
    for old in filter(None, map(repository.instance, candidates)):
        if not shares_database(repository, old, launch):
            continue
        ran = code_run_by(repository, old)
        loaders = WorkloadReader.of(workspace, launch).of_launch(launch).remaining
        if repeated := next((loader for loader in loaders if ran & loader.code), None):
            problem = (
                f"instance {old.id} of the project {old.project} is unfinished, and has run the code of "
                f"{repeated.name} in the same database. Was this project renamed? Name the project {old.project} again "
                "to finish that instance."
            )
            lines = [
                (finish_command(repository, old), "under that name"),
                (f"{run_command(launch.instance)} --fresh", "if that is another project's load"),
            ]
            raise RefusedError(choices(problem, lines))
