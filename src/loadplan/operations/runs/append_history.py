"""A quick look at the repository for runs that may have left an append's input in place.

It spares a plan the reading of its lineage if its last run was whole, and no other has run its scripts since.
"""

from collections import defaultdict

from loadplan.model.states import BRANCH_NOT_TAKEN, OK
from loadplan.operations.runs.launch import Launch
from loadplan.repository.records import Instance
from loadplan.repository.repository import Repository
from loadplan.repository.unfinished import places_since, recent_instances

MAX_INSTANCES = 10  # how far back it looks for a whole run of the plan

History = dict[int, set[str]]  # instances, from the earliest, with the files of the steps that they have begun


def history_to_check(repository: Repository, launch: Launch) -> History:
    """From the plan's last whole run on. Empty if the launch cannot repeat an append."""
    own = launch.instance
    files = {program.place.file for program in launch.programs.steps.values()}
    recent = recent_instances(repository, own, MAX_INSTANCES)
    whole = next(
        (each for each in map(repository.instance, recent) if each and _is_whole(repository, each, launch)), None
    )
    start = whole or (repository.instance(recent[-1]) if len(recent) == MAX_INSTANCES else None)
    history: History = defaultdict(set)
    for number, place in places_since(repository, own.project, start.first_run if start else None):
        history[number].add(place.rpartition(":")[0] or place)
    settled = whole.id if whole and not is_part(own) else None
    is_needed = any(number != settled and not files.isdisjoint(ran) for number, ran in history.items())
    return history if is_needed else {}


def is_part(instance: Instance) -> bool:
    arguments = instance.arguments
    return bool(arguments.select or arguments.exclude) or arguments.kind == "scenario"


def _is_whole(repository: Repository, instance: Instance, launch: Launch) -> bool:
    """Whether it has run, in the same database, every step that the launch will."""
    if is_part(instance) or instance.arguments.db != launch.instance.arguments.db:
        return False
    return all(
        record.state.return_code == OK or (record.state.reason or "").startswith(BRANCH_NOT_TAKEN)
        for record in repository.steps(repository.latest_run(instance))
        if record.name in launch.programs.steps and not record.in_handler
    )
