"""Whether a plan has loaded a date."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from loadplan.model.schedules import Schedule
from loadplan.model.values import Values, canonical
from loadplan.operations.schedules.timetable import startup_values
from loadplan.repository.databases import RunDatabases
from loadplan.repository.fires import Fire, Fires
from loadplan.repository.records import Instance
from loadplan.repository.repository import Repository


def is_whole(instance: Instance) -> bool:
    """All of its plan, and into its context's own databases."""
    return not (instance.arguments.select or instance.arguments.exclude or instance.arguments.db)


def counts_for_date(repository: Repository, instance: Instance) -> bool:
    """A whole instance does, and so does one whose --db only named its context's own database."""
    arguments = instance.arguments
    used = RunDatabases(repository.store).of(instance.id) if arguments.db else []
    is_own = bool(used) and not any(row.is_override for row in used)
    return is_whole(replace(instance, arguments=replace(arguments, db=None)) if is_own else instance)


def instances_of_date(
    repository: Repository, project: str, plan: str, context: str | None, day: str, given: Mapping[str, object]
) -> list[Instance]:
    """The whole ones that were started with these values, by whomever. Oldest first."""
    found = map(repository.instance, Fires(repository.store, project).instances_of_date(plan, context, day))
    return [
        each
        for each in found
        if each and each.day == day and counts_for_date(repository, each) and _has_values(repository, each, given)
    ]


def _has_values(repository: Repository, instance: Instance, given: Mapping[str, object]) -> bool:
    """A value that only repeats the default is no difference."""
    variables = repository.tree(instance).variables()
    with suppress(ValueError, KeyError):
        wanted: Values = {name: canonical(value, variables[name].type) for name, value in given.items()}
        names = {*wanted, *instance.arguments.variables} - {"load_date"}
        return all(
            variables[name].secret or wanted.get(name, variables[name].default) == instance.values.get(name)
            for name in names
        )
    return False


def loaded_at(repository: Repository, fire: Fire, schedule: Schedule | None) -> float | None:
    """When the fire's instance succeeded, or one that a person started in its place."""
    fires, instances = Fires(repository.store, fire.project), [fire.instance_id] if fire.instance_id else []
    if schedule:
        with suppress(ValueError):
            values = startup_values(schedule)
            others = instances_of_date(repository, fire.project, fire.plan, fire.context, fire.load_date, values)
            instances += [each.id for each in others]
    return min((at for at in map(fires.succeeded_at, instances) if at and at >= fire.at), default=None)
