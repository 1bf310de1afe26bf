"""A run that is given a variable which the plan computes from `load_date` loads the rows of some other date."""

from datetime import date
from functools import cached_property

from loadplan.databases.base import Database, Result, Watcher
from loadplan.databases.inquiry import query_result
from loadplan.model.errors import RefusedError
from loadplan.model.topology import Connection
from loadplan.model.values import Value, parse
from loadplan.operations.backfills.partial_loads import PartialLoads, is_in_own_database
from loadplan.operations.runs.commands import choices
from loadplan.operations.runs.consumed_input import rows_of
from loadplan.operations.runs.dated_steps import DatedStep, date_variables
from loadplan.operations.runs.watermarks import reads
from loadplan.operations.runs.workloads import Workload
from loadplan.repository.backfills import BackfillDate
from loadplan.repository.unfinished import recent_instances
from loadplan.scenarios.refreshing import refresh_again

_INSTANCES = 1000  # of the plan, among which it looks for such runs


class GivenDates:
    def __init__(self, loads: PartialLoads) -> None:
        self._loads = loads

    def refuse(self, entry: BackfillDate) -> None:
        """Before a date is loaded or passed over. Such a run's records and marks have the day on which it ran."""
        day = entry.load_date
        for step, other, given in self._given:
            instance = other.instance
            is_counted = entry.action == "skip" and instance.day == day and entry.instance_id in (None, instance.id)
            if entry.action == "skip" and not is_counted:
                continue
            is_same = all(self._computed(step, name, day) == value for name, value in given.items())
            values = ", ".join(f"{name}={value}" for name, value in given.items())
            problem = f"instance {instance.id} has run {step.loader.name} with {values}"
            if is_counted and not is_same:
                problem += f" on {day}, which does not load that date."
                raise RefusedError(
                    choices(problem, [(self._loads.command_for(day), "if its rows are missing")], "Type")
                )
            if is_same and not is_counted and not self._loads.lost.is_lost(instance.id, instance.day or day):
                problem += f", so loading {day} would append those rows again. Leave that date out of the range."
                line = (
                    self._loads.command_for(day),
                    f"only after you have deleted {rows_of([step.loader])} for that date",
                )
                raise RefusedError(choices(problem, [line], "Or type"))

    @cached_property
    def _given(self) -> list[tuple[DatedStep, Workload, dict[str, str]]]:
        """The appends that have run with such values, each with its instance and the values."""
        repository, own = self._loads.workspace.repository, self._loads.plan.instance
        names = date_variables(self._loads.plan.tree) - {"load_date", *own.arguments.variables}
        steps = [each for each in self._loads.dated if each.doubled] if names else []
        found = []
        for instance in filter(
            None, map(repository.instance, recent_instances(repository, own, _INSTANCES) if steps else ())
        ):
            given = names & instance.arguments.variables.keys()
            if (
                given
                and is_in_own_database(repository, instance)
                and (other := self._loads.reader.of_instance(instance))
            ):
                ran = {ours for ours, theirs in self._loads.shared(other) if theirs.name in other.work}
                for step in (each for each in steps if each.loader in ran):
                    used = sorted({name for each in step.chain for name in each.reads & given & other.values.keys()})
                    if used:
                        found.append((step, other, {name: other.values[name] for name in used}))
        return found

    def _computed(self, step: DatedStep, name: str, day: str, outer: tuple[str, ...] = ()) -> str | None:
        """What the variable's refresh gives for that date. None unless it is one query."""
        scope, plan = step.loader.step.scope, self._loads.plan
        variables, query = plan.tree.scopes[scope].variables, self._loads.launch.programs.refreshes.get((scope, name))
        if not (query and query.script and query.connection) or name in outer:
            return plan.values.get(name)
        values: dict[str, Value] = {"load_date": date.fromisoformat(day)}
        for each in (set(reads(query)) & variables.keys()) - {"load_date"}:
            values[each] = parse(self._computed(step, each, day, (*outer, name)), variables[each].type)

        def ask(connection: Connection, sql: str) -> Result:
            def question(database: Database, watcher: Watcher) -> Result:
                with database.client(watcher) as client:
                    return query_result(client, sql)

            return self._loads.lost.ask(connection, day, question)

        try:
            return refresh_again(query, variables[name], values, ask, self._loads.launch.secrets)
        except (KeyError, ValueError):  # such as a value that only a run has
            return None
