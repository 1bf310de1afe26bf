"""The repository's verbs for instances that failed, and have been neither finished nor abandoned."""

import time

from loadplan.repository.records import Instance
from loadplan.repository.repository import Repository
from loadplan.repository.searching import PlanRun, plan_runs


def unfinished_runs(repository: Repository, project: str, context: str | None = None) -> list[PlanRun]:
    """The latest run of each. The instance that was admitted last comes first."""
    return plan_runs(repository.store.rows("unfinished_runs", {"project": project, "context": context or ""}))


def unfinished_in_newer_projects(repository: Repository, project: str, plan: str) -> list[int]:
    """Of the projects whose first instance came after this plan's last, if it has one: its own may be among them."""
    return [row[0] for row in repository.store.rows("unfinished_in_newer_projects", {"project": project, "plan": plan})]


def instances_since(repository: Repository, instance: Instance) -> list[int]:
    """Others that have had sessions since this one was first admitted."""
    key = {"project": instance.project, "id": instance.id, "run": instance.first_run, "after": 0}
    if instance.first_run is None:  # it has only waited, and those that were ahead of it do not count
        key |= {"run": (repository.run(instance.id, 1) or repository.latest_run(instance)).id, "after": instance.id}
    return [number for (number,) in repository.store.rows("instances_since", key)]


def recent_instances(repository: Repository, instance: Instance, count: int) -> list[int]:
    """Of its plan and context, that were admitted. The latest comes first."""
    key = {"project": instance.project, "plan": instance.plan, "context": instance.context or "", "count": count}
    return [number for (number,) in repository.store.rows("recent_instances", key)]


def places_since(repository: Repository, project: str, run: int | None, apart: int = 0) -> list[tuple[int, str, str]]:
    """Instances, each with the place and the text's digest of a step that it has begun, in this run or a later one.

    With no run, the repository's last 2,000 count. The last of the instances that are alike stands for them all,
    except among the project's last `apart` ones, for a caller that needs their order.
    """
    last = repository.store.rows("first_of_last_instances", {"project": project, "count": apart}) if apart else []
    first = next((number for (number,) in last if number), 2**31 - 1)
    rows = repository.store.rows("places_since", {"project": project, "run": run or 0, "apart": first})
    return [(number, place, code) for number, place, code in rows]


def places_of_other_plans(repository: Repository, instance: Instance) -> list[tuple[int, str, str]]:
    """The same for the latest instance of each other plan, however old."""
    rows = repository.store.rows("places_of_other_plans", {"project": instance.project, "plan": instance.plan})
    return [(number, place, code) for number, place, code in rows]


def is_abandoned(repository: Repository, number: int | None) -> bool:
    instance = repository.instance(number)
    return bool(instance and instance.abandoned_by)


def abandon(repository: Repository, instance: Instance, actor: str) -> None:
    with repository.transaction():
        repository.store.change("abandon_instance", {"id": instance.id, "actor": actor, "at": time.time()})
        repository.audit(actor, "abandon", instance.project, instance.plan, instance.id)
