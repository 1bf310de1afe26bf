"""Whether the next run would lose an instance's rows, or load them twice, once that instance is abandoned."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from loadplan.model.errors import RefusedError
from loadplan.model.variables import mentioned
from loadplan.operations.runs.clean_ups import doubling_steps
from loadplan.operations.runs.commands import choices, finish_command, listed, run_command
from loadplan.operations.runs.consumed_input import Execution, InputFlow, rows_of
from loadplan.operations.runs.database_identity import lost_work
from loadplan.operations.runs.holds import standing_of
from loadplan.operations.runs.input_consumers import Staging, claimed_loads
from loadplan.operations.runs.repeated_appends import executions_of, past_executions
from loadplan.operations.runs.row_filters import Filters, differing, planned_filters
from loadplan.operations.runs.unloaded_rows import describe_follower, followers_by_reader, loads_of_staged_rows
from loadplan.operations.runs.unmoved_values import moved_values
from loadplan.operations.runs.value_bounds import NO_LOWER_BOUND, Derivations
from loadplan.operations.runs.watermark_tables import loads_with_movers
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.operations.workspace import Workspace
from loadplan.repository.records import Instance
from loadplan.repository.repository import Repository
from loadplan.sql.conditions import names_in


class Harm(NamedTuple):
    problem: str
    repair: str  # what a person can do against it by hand
    is_loss: bool


class Harms(list[Harm]):
    @property
    def has_loss(self) -> bool:
        return any(each.is_loss for each in self)

    @property
    def condition(self) -> str:
        return f"only after you have {', and '.join(dict.fromkeys(each.repair for each in self))}"

    def added_to(self, problem: str) -> str:
        return " ".join([problem, *(each.problem for each in self)]).lstrip()

    def abandon_choice(self, instance: Instance) -> tuple[str, str]:
        command = f"loadplan abandon {instance.id}"
        return (f"{command} --force", self.condition) if self else (command, "give up its remaining steps")

    def leaving_choice(self, instance: Instance) -> tuple[str, str]:
        """For an instance whose work a database may lack, as after a restore. The repository still lists that work."""
        command, effect = self.abandon_choice(instance)
        return command, f"if no database has its work, or else {effect}" if self else effect


class Abandoning:
    """Its answers are kept, so that asking again inside a transaction is quick."""

    def __init__(self, reader: WorkloadReader) -> None:
        self._reader = reader
        self._known: dict[tuple[Workload, ...], Harms] = {}
        self._lost: dict[int, str | None] = {}

    def refusal_after_restore(self, instance: Instance) -> str | None:
        """In place of one that would offer a restart, if a database lacks the instance's work."""
        reader = self._reader
        if instance.id not in self._lost:
            compiler = reader.compiler(instance, instance.arguments.db)
            self._lost[instance.id] = lost_work(reader.workspace, instance, compiler)
        if not (cause := self._lost[instance.id]):
            return None
        finish = finish_command(reader.workspace.repository, instance), "once the connection leads to that work again"
        problem = f"instance {instance.id} of {instance.plan} is unfinished, and cannot be restarted: {cause}."
        return choices(problem, [self.harms(instance).leaving_choice(instance), finish])

    def harms(self, instance: Instance) -> Harms:
        reader = self._reader
        if not (own := reader.of_instance(instance)):
            steps = [each.step for each in reader.workspace.repository.sessions(instance.id) if each.counts.rows]
            return Harms([_unknown(steps, "its context or version is gone")] if steps else [])
        if not own.finished:
            return Harms()
        later = reader.since(instance)
        if (key := (own, *later)) not in self._known:
            split = _split_bounds(reader.workspace.repository, own, later)
            self._known[key] = Harms((*_lost_rows(own, later), *split, *self._repeats(own, later)))
        return self._known[key]

    def _repeats(self, own: Workload, later: list[Workload]) -> list[Harm]:
        """An append that the present plan lacks may go on under other names, so the stored steps are judged too."""
        repository, plan = self._reader.workspace.repository, self._reader.of_present_plan(own.instance)
        found = list(_doubled_rows(repository, own, later, plan)) if plan else []
        twins = own.twins_in(plan) if plan else {}
        unmatched = [each for each in own.finished if each not in twins]
        appends = [each.name for each in unmatched if each.effect.doubles or not each.effect.program]
        if found or not appends:
            return found
        if gone := [each.name for each in own.loaders if not each.effect.program]:
            return [_unknown(appends, f"the code of {listed(gone)} is gone")]
        steps, advances = {step.name for step in own.tree.root.walk()}, own.advances | own.advanced
        stored = replace(own, open_steps=steps, work={}, marked=(), advances=advances, advanced=set())
        return list(_doubled_rows(repository, own, later, stored))


def _unknown(steps: list[str], cause: str) -> Harm:
    problem = f"loadplan cannot tell whether the next run would load the rows of {listed(steps)} again: {cause}."
    return Harm(problem, "made sure that the next run loads each row once", is_loss=False)


def refuse_harmful_abandon(workspace: Workspace, instance: Instance) -> None:
    abandoning = Abandoning(WorkloadReader(workspace))
    if harms := abandoning.harms(instance):
        if restored := abandoning.refusal_after_restore(instance):
            raise RefusedError(restored)
        finish = finish_command(workspace.repository, instance), "finish it, which loads each row once"
        raise RefusedError(choices(harms.added_to(""), [finish, harms.abandon_choice(instance)]))


def leaving_choice(workspace: Workspace, instance: Instance) -> tuple[str, str]:
    if instance.abandoned_by or workspace.repository.latest_run(instance).status != "error":
        return run_command(instance), "run the plan anew"
    return Abandoning(WorkloadReader(workspace)).harms(instance).leaving_choice(instance)


def fresh_condition(own: Workload, finished: list[Loader], new: Workload) -> str | None:
    """What must come before `run --fresh`, which passes the checks that would stop these appends' repeat."""
    doubling, twins = doubling_steps(new.remaining, set(new.open_steps)), own.twins_in(new)
    ours, theirs, advanced = planned_filters(own), planned_filters(new), {name for _, _, name in own.advanced}
    followers = followers_by_reader(own.tree.root, own.loaders, {each.name for each in finished})
    staging = Staging(own.loaders)
    reloaded = {table for each in new.remaining for table in each.effect.writes - each.effect.clears} & staging.tables
    reloaded -= {table for each in own.loaders for table in each.limits}
    consumed = {
        step
        for each in finished
        if advanced & each.selects_by or any(table not in reloaded for _, table in followers[each.name])
        for step in staging.chain(each)
    }
    found = [
        loader
        for loader in finished
        if loader not in consumed and (loader.effect.inputs or ours[loader])  # others only write a log
        if any(
            each.name in doubling and not _has_other_rows(ours[loader], theirs[each]) for each in twins.get(loader, ())
        )
    ]
    if not found:
        return None
    may_be_gone = not all(ours[each] or each.limits for each in found)
    condition = f"only after you have deleted {rows_of(found)}"
    return f"{condition}, or if the source has only other rows now" if may_be_gone else condition


def _has_other_rows(ours: Filters, theirs: Filters) -> bool:
    return bool(differing(frozenset(each for each in ours if each.is_exact), theirs))


def _lost_rows(own: Workload, later: list[Workload]) -> Iterator[Harm]:
    standing = standing_of(own, later)
    finished = {each.name for each in standing.finished}
    ran = finished | {each.name for each in standing.undone}
    claimed = list(claimed_loads(own.loaders, {each.name for each in own.finished}, with_doubtful=True))
    pairs = [*claimed, *loads_of_staged_rows(own.tree.root, own.loaders, ran, with_guarded=True)]
    if lost := {loader: each for loader, each in pairs if loader in standing.undone and each[0].name in finished}:
        staged = listed(table for loader in lost for table in loader.effect.inputs)
        follower, table = next(iter(lost.values()))
        is_claim = (follower, table) in dict(claimed).values()
        does = f"claims rows in {table}" if is_claim else describe_follower(follower, table)
        problem = (
            f"{listed(each.name for each in lost)} {'has' if len(lost) == 1 else 'have'} not loaded the rows in "
            f"{staged}, and the next run would lose them: {follower.name}, which {does}, has run."
        )
        yield Harm(problem, f"loaded the rows in {staged} yourself", is_loss=True)


def _split_bounds(repository: Repository, own: Workload, later: list[Workload]) -> Iterator[Harm]:
    """One loader of a bound has loaded its rows and another has not, so no value of the bound fits both."""
    undone, doubling = standing_of(own, later).undone, doubling_steps(own.loaders, {e.name for e in own.loaders})
    with_rows = {each.step for each in repository.sessions(own.instance.id) if each.counts.rows != 0}
    done = {each.name for each in own.finished if each.name in own.marked or each.name in with_rows}
    for bound, (loaders, has_moved) in _bounds(own, done).items():
        # A merge may take its rows again, so the old value fits for as long as it stays.
        ahead = [each for each in loaders if each.name in done and (has_moved or each.name in doubling)]
        if ahead and (behind := [each for each in loaders if each in undone and each.name not in done]):
            problem = (
                f"{listed(each.name for each in ahead)} loaded the rows above {bound}, and "
                f"{listed(each.name for each in behind)} did not. No value of it fits all these steps."
            )
            targets = listed(table for each in behind for table in sorted(each.effect.writes)) or "their targets"
            repair = f"loaded those rows into {targets} yourself" if has_moved else f"deleted {rows_of(ahead)}"
            yield Harm(problem, repair, is_loss=True)


def _bounds(own: Workload, done: set[str]) -> dict[str, tuple[list[Loader], bool]]:
    """The lower bounds that the plan moves, each with the steps that append or merge by it, and if it has moved."""
    staging, derivations = Staging(own.loaders), Derivations(own.tree)
    kept, advanced = ({name for _, _, name in each} for each in (own.advances | own.advanced, own.advanced))
    found, moved = defaultdict[str, list[Loader]](list), {f"'{name}'" for name in advanced}
    for loader in own.loaders:
        upper = {*mentioned(loader.text)}.difference(mentioned(NO_LOWER_BOUND.sub("", loader.text)))
        for name in sorted(derivations.inputs(loader.selects_by - upper)):
            queried = names_in(derivations.code(name))
            tables = {table for table in loader.limits - staging.tables if table.name.lower() in queried}
            movers = {each.name for each in own.loaders if tables & each.effect.writes} if tables else set()
            found[f"'{name}'"] += staging.chain(loader) if name in kept or movers else ()
            moved |= {f"'{name}'"} if movers & done else set()
    for table, chain, positions in loads_with_movers(own.loaders, {each.name for each in own.loaders}):
        for mover in (own.loaders[at] for at in positions if not chain[0].refreshed_limits):
            found[bound := f"the watermark that {mover.name} moves in {table}"].append(chain[-1])
            moved |= {bound} if mover.name in done else set()
    final = {e for e in own.loaders if e.effect.merges and e.effect.writes - staging.tables and e.effect.inputs}
    final |= {each for each in own.loaders if each.effect.is_unseen or each.step.writes}
    return {bound: ([each for each in steps if each in final], bound in moved) for bound, steps in found.items()}


def _doubled_rows(repository: Repository, own: Workload, later: list[Workload], plan: Workload) -> Iterator[Harm]:
    flow = InputFlow(plan)
    earlier = past_executions(repository, [own, *later], flow, counts_unfinished=True)
    earlier = [each._replace(takes_rows=each.takes_rows and each.workload is own) for each in earlier]
    causes = {
        each.first.loader: f"{each.missing.name}, which {describe_follower(each.missing, each.table)}, has not run"
        for each in flow.repeats(earlier, executions_of(plan.remaining, plan, plan))
    }
    staging = Staging(plan.remaining)
    by_value = dict(_ahead_of_values(own, later, plan, staging, earlier))
    # The next run compares a kept value with its tables and asks, but not with those that the plan empties.
    if causes or any(each.effect.appends & staging.tables for each in by_value):
        causes = by_value | causes
        targets = listed(table for each in causes for table in sorted(each.effect.appends))
        problem = (
            f"{listed(each.name for each in causes)} {'has' if len(causes) == 1 else 'have'} appended rows to "
            f"{targets}, and the next run would append them again: {'; '.join(dict.fromkeys(causes.values()))}."
        )
        yield Harm(problem, f"deleted {rows_of(causes)}", is_loss=False)


def _ahead_of_values(
    own: Workload, later: list[Workload], plan: Workload, staging: Staging, earlier: list[Execution]
) -> Iterator[tuple[Loader, str]]:
    """The finished appends of rows above a kept value that has not moved since, each with that cause."""
    unmoved = own.advances.difference(own.advanced, *(each.advanced for each in later))
    doubling = doubling_steps(plan.remaining, set(plan.open_steps))
    for kept, steps in moved_values(plan).items():
        readers = (each for each in plan.remaining if each.name in steps and kept[2] in each.selects_by)
        fed = {step for each in readers if kept in unmoved for step in staging.chain(each) if step.name in doubling}
        for at, each in (pair for pair in enumerate(earlier) if pair[1].takes_rows and pair[1].step in fed):
            if not any(each.loader.effect.appends <= other.loader.effect.replaces for other in earlier[at + 1 :]):
                yield each.loader, f"the kept value of '{kept[2]}' has not moved"
