"""A quick look at the repository for runs that may have left an append's input in place.

It spares a plan the reading of its lineage if its last run was whole, and no other plan shares its loaders.
"""

from collections import defaultdict
from collections.abc import Iterable

from loadplan.model.states import BRANCH_NOT_TAKEN, OK
from loadplan.model.tree import Tree
from loadplan.operations.runs.followers import tables_changed, tables_emptied, tables_filled, tables_read
from loadplan.operations.runs.launch import Launch
from loadplan.operations.workspace import Workspace
from loadplan.repository.records import Instance
from loadplan.repository.repository import Repository
from loadplan.repository.unfinished import places_of_other_plans, places_since, recent_instances
from loadplan.repository.writer import text_digest
from loadplan.scenarios.program import Program
from loadplan.sql.conditions import names_in

MAX_INSTANCES = 10  # how far back it looks for a whole run of the plan

History = dict[int, set[str]]  # instances, from the earliest, with the files and texts' digests of their begun steps


def history_to_check(repository: Repository, launch: Launch) -> History:
    """From the plan's last whole run on. Empty if the launch cannot repeat an append."""
    own = launch.instance
    recent = recent_instances(repository, own, MAX_INSTANCES)
    whole = next(
        (each for each in map(repository.instance, recent) if each and _is_whole(repository, each, launch)), None
    )
    start = whole or (repository.instance(recent[-1]) if len(recent) == MAX_INSTANCES else None)
    history = by_instance(places_since(repository, own.project, start.first_run if start else None, 3 * MAX_INSTANCES))
    if start:
        history = dict(sorted((_earlier_plans(repository, launch) | history).items()))
    settled = whole.id if whole and not is_part(own) else None
    code = _code_of(launch.programs.steps.values())
    is_needed = any(number != settled and not code.isdisjoint(ran) for number, ran in history.items())
    return history if is_needed else {}


def _earlier_plans(repository: Repository, launch: Launch) -> History:
    """Those with a script of the launch that may go by a watermark. Only they may have the step that moves it."""
    programs = launch.programs
    if not (others := by_instance(places_of_other_plans(repository, launch.instance))):
        return {}
    code = _code_of(
        each
        for each in set(programs.steps.values())
        if each.writes and (programs.refreshes or len(tables_read(each.text)) > 1)
    )
    sharing = (repository.instance(number) for number, ran in others.items() if not code.isdisjoint(ran))
    return {each.id: others[each.id] for each in sharing if each and each.arguments.kind != "scenario"}


def by_instance(places: Iterable[tuple[int, str, str]]) -> History:
    history: History = defaultdict(set)
    for number, place, digest in places:
        history[number] |= {place.rpartition(":")[0] or place, digest}
    return history


def _code_of(programs: Iterable[Program]) -> set[str]:
    """A text identifies a step of a plan that was renamed or copied."""
    found = set(programs)
    return {each.place.file for each in found} | {text_digest(each.text) for each in found if each.writes}


def run_with_more_steps(repository: Repository, instance: Instance, whole: Tree) -> Instance | None:
    """The last instance of the whole plan, if it has a step that the plan now lacks."""
    recent = map(repository.instance, recent_instances(repository, instance, MAX_INSTANCES))
    if not (previous := next((each for each in recent if each and not is_part(each)), None)):
        return None
    steps = repository.steps(repository.latest_run(previous))
    had = {each.name for each in steps if each.is_loader and not each.in_handler}
    return previous if had.difference(step.name for step in whole.root.walk()) else None


def is_part(instance: Instance) -> bool:
    arguments = instance.arguments
    return bool(arguments.select or arguments.exclude) or arguments.kind == "scenario"


def may_belong_to_a_plan(workspace: Workspace, instance: Instance) -> bool:
    """For a selection or a lone scenario. A folder is known as a plan only once it has run."""
    if instance.arguments.kind != "scenario":
        return is_part(instance)
    return bool(workspace.files.plan_files) or any(
        name != instance.plan for name in workspace.repository.plans(instance.project)
    )


def may_stage_for_others(workspace: Workspace, launch: Launch) -> bool:
    """Whether it may consume the input of a table that it reloads, and the project has something else to run."""
    own, programs = launch.instance, set(launch.programs.steps.values())
    if not {*workspace.files.plan_files, *workspace.repository.plans(own.project)} - {own.plan}:
        return False
    text = ";".join(part.text for program in programs for part in program.walk())
    emptied, read = tables_emptied(text), tables_read(text)
    if not (emptied or any(each.bulk for each in programs)):
        return False
    taken = tables_changed(text) | (emptied - tables_filled(text))
    return bool(launch.kept or launch.programs.refreshes or taken & read or "max" in names_in(text))


def _is_whole(repository: Repository, instance: Instance, launch: Launch) -> bool:
    """Whether it has run, in the same database, every step that the launch will."""
    if is_part(instance) or instance.arguments.db != launch.instance.arguments.db:
        return False
    return all(
        record.state.return_code == OK or (record.state.reason or "").startswith(BRANCH_NOT_TAKEN)
        for record in repository.steps(repository.latest_run(instance))
        if record.name in launch.programs.steps and not record.in_handler
    )
