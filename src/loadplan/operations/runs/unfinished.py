"""The rules on unfinished work: whether it holds back a run, and whether later runs have overtaken a restart."""

from functools import cached_property

from loadplan.compiler.lineage.names import Key
from loadplan.model.errors import RefusedError, collecting, some
from loadplan.model.states import MARKABLE, STOPPED
from loadplan.operations.runs.abandoning import Abandoning, fresh_condition
from loadplan.operations.runs.admission import UnfinishedError, needs_a_person
from loadplan.operations.runs.arrivals import Arrivals
from loadplan.operations.runs.commands import (
    choices,
    finish_command,
    mark_command,
    restart_again,
    run_command,
)
from loadplan.operations.runs.effects import awaited_tables
from loadplan.operations.runs.holds import (
    Hold,
    Standing,
    contested_tables,
    differs_only_in_date,
    hold_on_followers,
    hold_on_input,
    hold_on_new_run,
    hold_on_values,
    is_same_request,
    may_conflict,
    overlaps,
    standing_of,
)
from loadplan.operations.runs.keeping import moved_value
from loadplan.operations.runs.later_appends import later_writes
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.offered_restarts import Offer, offer_redo, offer_restart
from loadplan.operations.runs.plan_changes import without_added_steps
from loadplan.operations.runs.removed_rows import removed_rows
from loadplan.operations.runs.repeated_input import repeated_input
from loadplan.operations.runs.requests import Restart
from loadplan.operations.runs.restarting import refuse_abandoned
from loadplan.operations.runs.row_filters import UncoveredRows, uncovered_rows
from loadplan.operations.runs.workload_reader import WorkloadReader
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.operations.workspace import Workspace
from loadplan.repository.records import Instance, Run

MARKS_SHOWN = 50  # the next refusal has the rest


class UnfinishedWork:
    """For one launch. What it has read is kept, so that asking again inside a transaction is quick."""

    def __init__(self, workspace: Workspace, launch: Launch) -> None:
        self.workspace, self.launch = workspace, launch
        self.reader = WorkloadReader.of(workspace, launch)
        self._abandoning = Abandoning(self.reader)
        self._harms = self._abandoning.harms
        self._contested: dict[int, Key | None] = {}
        self._offers: dict[int, Offer] = {}  # by instance; they are tried before the run is registered

    @cached_property
    def _own(self) -> Workload:
        return self.reader.of_launch(self.launch)

    def _workload(self, run: Run) -> Workload | None:
        instance = self.workspace.repository.instance(run.instance_id)
        return self.reader.beside(self.launch, instance) if instance else None

    def contested_table(self, live: Instance) -> Key | None:
        """It is read once, as a run that waits asks again and again."""
        if live.id not in self._contested:
            other = self.reader.beside(self.launch, live)
            self._contested[live.id] = min(contested_tables(other, self._own), default=None) if other else None
        return self._contested[live.id]

    def check_new_run(self, unfinished: list[Run]) -> list[Instance]:
        """Raises if one of them holds it back. Returns those that it abandons by beginning."""
        launch, passed = self.launch, []
        ignores = launch.engine.tree.unfinished == "ignore"
        for run in unfinished:
            if not (old := self._workload(run)):
                continue
            starter = (self.workspace.repository.run(run.instance_id, 1) or run).started_by
            is_repeat = is_same_request(old, self._own, starter, launch.options.fire)
            missed = self._uncovered_rows(old) if is_repeat and not launch.passes_over else None
            is_repeat = is_repeat and not missed
            is_idle = is_repeat and not (old.has_begun or hold_on_values(old, self._own))
            if is_repeat and (ignores or launch.passes_over or (is_idle and not self._standing(old).finished)):
                self._refuse_loss(old, run, abandons=True)
                passed.append(old.instance)
                continue
            hold = None
            if (launch.passes_over or not ignores) and may_conflict(old, self._own):
                standing, folder = self._standing(old), self.workspace.files.folder
                hold = hold_on_new_run(old, standing, self._own, folder)
                if hold and hold.code in ("empties", "kept_variable", "half_changed"):
                    hold = hold_on_new_run(old, standing, without_added_steps(self.reader, old, self._own), folder)
                hold = hold or self._hold_on_followers(old, standing)
            if missed and not (hold or ignores):
                rows = f"{missed.loader.name} had loaded the rows for {missed.filter.name}={missed.filter.value}"
                hold = Hold(
                    "other_rows", f"before {rows}, which a new run {'would' if missed.is_certain else 'may'} miss"
                )
                # If the new run's value turned out to be the same, both instances would load these rows.
                raise self._refusal(old, run, hold, may_resume=missed.is_certain or bool(launch.options.fire))
            if hold and not launch.passes_over:
                raise self._refusal(old, run, hold)
            if not (hold or is_repeat or launch.passes_over) and self._precedes(old):
                self._resume_if_free(old, run)
            if hold or ignores:
                self._refuse_loss(old, run, abandons=bool(hold))
            if hold or (is_repeat and not old.finished):
                passed.append(old.instance)
        return passed

    def _precedes(self, old: Workload) -> bool:
        """Whether it is this command for an earlier date, and nothing has run its steps since."""
        then, now = old.instance, self.launch.instance
        if self._own.tree.unfinished != "resume" or self.launch.options.backfill or not (then.day and now.day):
            return False
        is_earlier = then.day < now.day and differs_only_in_date(old, self._own) and "load_date" not in old.independent
        return is_earlier and not any(old.twins_in(each) for each in self.reader.since(then))

    def _resume_if_free(self, old: Workload, run: Run) -> None:
        """Otherwise the run goes ahead, and its report names the date."""
        if self._uncovered_rows(old):
            refusal = self._refusal(old, run, Hold("other_rows", f"before it had loaded {old.instance.day}"))
            if refusal.resumable:
                raise refusal

    def check_restart(self, unfinished: list[Run]) -> None:
        """Only instances that ran after it hold it back, so the one that ran last can always be restarted."""
        instance = self.launch.instance
        with collecting(self.launch.reasons):
            refuse_abandoned(self.workspace.repository.instance(instance.id) or instance, self.launch.options)
        for run in unfinished:
            if not (old := self._workload(run)):
                continue
            is_later = not instance.is_open or (old.instance.last_run or 0) > (instance.last_run or 0)
            if is_later and self.launch.engine.tree.unfinished == "ignore":
                self._refuse_loss(old, run, abandons=False)
            elif is_later and may_conflict(old, self._own):
                standing = self._standing(old)
                if hold := hold_on_input(standing, self._own) or self._hold_on_followers(old, standing):
                    raise self._refusal(old, run, hold)

    def _refuse_loss(self, old: Workload, run: Run, *, abandons: bool) -> None:
        """--fresh and `unfinished: ignore` may repeat work, but do not give up rows that no later run loads."""
        is_at_risk = abandons or (may_conflict(old, self._own) and hold_on_input(self._standing(old), self._own))
        if is_at_risk and self._harms(old.instance).has_loss:
            raise self._refusal(old, run, Hold("empties", "with rows that only its restart can load"), may_resume=False)

    def _hold_on_followers(self, old: Workload, standing: Standing) -> Hold | None:
        return hold_on_followers(old, standing, self._own, Arrivals(self.workspace, self.launch).followers_in)

    def _standing(self, old: Workload) -> Standing:
        return standing_of(old, self.reader.since(old.instance))

    def _uncovered_rows(self, old: Workload) -> UncoveredRows | None:
        return uncovered_rows(old, old.remaining, self._own) and uncovered_rows(
            old, self._standing(old).undone, self._own
        )

    def _refusal(self, old: Workload, run: Run, hold: Hold, *, may_resume: bool = True) -> UnfinishedError:
        launch, repository, instance = self.launch, self.workspace.repository, old.instance
        harms, moved = self._harms(instance), moved_value(repository, launch, instance, old.tree)
        if not (moved or launch.options.db) and (restored := self._abandoning.refusal_after_restore(instance)):
            return UnfinishedError(restored, None, instance.id)
        lines = [(finish_command(repository, instance), "finish it first"), harms.abandon_choice(instance)]
        by_hand = "only after you have done its remaining steps yourself" if hold.code == "half_changed" else None
        if by_hand and not harms:
            lines[1] = lines[1][0], by_hand
        if moved:  # a plain restart would be refused
            lines = [lines[1], (f"{lines[0][0]} --force", "finish it from its own value, which may load rows twice")]
        if launch.after:
            effect = harms.condition if harms.has_loss else "restart all the same"
            lines.append((f"{restart_again(launch.instance, launch.options)} --force", effect))
        elif not (harms.has_loss or moved):
            condition = harms.condition if harms else fresh_condition(old, self._standing(old).finished, self._own)
            if condition and not (harms or by_hand):
                lines[1] = lines[1][0], f"{lines[1][1]}; then run again {condition}"
            effect = condition or by_hand or "abandon it, and start from the beginning"
            lines.append((f"{run_command(launch.instance)} --fresh", effect))
        how = "was stopped" if run.return_code == STOPPED else "failed"
        problem = f"instance {instance.id} of {instance.plan} {how} {hold.reason}."
        problem += f" {moved[0].upper()}{moved[1:]}." if moved else ""
        policy, is_fire = launch.engine.tree.unfinished, launch.options.fire
        resumes = policy == "resume" or (policy is None and is_fire)
        allows = old.tree.unfinished != "refuse" or instance.plan == launch.instance.plan
        is_free = resumes and allows and not needs_a_person(repository, run, asks_receipts=is_fire)
        is_free = is_free and may_resume and not (launch.instance.admitted or moved)
        if is_free and (repeated := repeated_input(old, self._standing(old).remaining, self._own)):
            loader, source = repeated
            problem += (
                f" It is not resumed: it has yet to read {source}, so {loader.name} would append the same rows"
                " in both instances."
            )
            if any(len(each.effect.inputs) > 1 for each in old.remaining):
                problem += f" If the rows of {source} are only looked up, restart it and then start this run again."
            lines[0] = lines[0][0], f"finish it with what {source} holds now, in place of this run"
            is_free = False
        problem = harms.added_to(problem)
        if not (is_free or moved) and removed_rows(old, self.reader.since(instance)):
            if instance.id not in self._offers:
                request = Restart(
                    instance=instance.id, db=launch.options.db if instance.arguments.db_has_password else None
                )
                self._offers[instance.id] = offer_restart(self.workspace, request, lines[0])
            first = self._offers[instance.id]
            problem, lines = (
                problem + first.obstacle,
                [*first.lines, *(e for e in lines[1:] if e[0] not in dict(first.lines))],
            )
        error = UnfinishedError(choices(problem, lines), instance.id if is_free else None, instance.id)
        new = f"The load for {launch.instance.day}" if launch.instance.day else "The new run"
        command = run_command(launch.instance)
        error.not_started = f"{new} was not started. Once instance {instance.id} is finished, type:  {command}"
        return error

    def check_written_tables(self) -> None:
        """Refuses a restart if a handler or another instance has removed its rows, or other code has loaded them."""
        launch, instance = self.launch, self.launch.instance
        later, force = self.reader.since(instance, launch), f"{restart_again(instance, launch.options)} --force"
        if (later or launch.engine.tree.handlers) and (removed := removed_rows(self._own, later)):
            first, steps = removed[0], dict.fromkeys(each.step for each in removed)
            problem = f"{first.by} has removed rows from {first.table} since {first.step} filled it."
            if instance.id not in self._offers:
                self._offers[instance.id] = offer_redo(self.workspace, launch, steps, "on what the sources hold now")
            redo, going_on = self._offers[instance.id], (force, f"if {first.table} has the rows that this load needs")
            lines = redo.lines if any(each.has_other_rows for each in removed) else [*redo.lines, going_on]
            raise RefusedError(choices(problem + redo.obstacle, lines))
        writes = later_writes(self._own, later, launch.engine) if later else ()
        # `check_overlaps` compares steps with the same code, by their values.
        if found := {ours: harm for ours, last, _, harm in writes if not {*ours.identities()} & {*last.identities()}}:
            lines = [self._harms(instance).abandon_choice(instance)] if instance.is_open else []
            marks = [mark_command(instance, each.name) for each in found if lines and each not in self._own.finished]
            lines += ((each, "if the later run did this step's work; then restart") for each in marks)
            targets = {table for each in found for table in each.effect.appends}
            if clearers := [each.name for each in self._own.finished if each.effect.makes_room & targets]:
                if instance.id not in self._offers:
                    self._offers[instance.id] = offer_redo(self.workspace, launch, clearers, "and load all rows anew")
                lines = [*(() if self._offers[instance.id].obstacle else self._offers[instance.id].lines), *lines]
            raise RefusedError(choices(" ".join(found.values()), [*lines, (force, "if it has loaded only other rows")]))

    def check_overlaps(self) -> None:
        """Refuses a restart whose remaining steps another instance has run since."""
        later = self.reader.since(self.launch.instance, self.launch)
        if not later or not (found := overlaps(self._own, later)):
            return
        repository, instance, after = self.workspace.repository, self.launch.instance, self.launch.after
        assert after
        restart = restart_again(instance, self.launch.options)
        force = (f"{restart} --force", "run them again, which may load rows twice")
        for loader, overlap in found.items():
            other = overlap.by.instance
            if not overlap.work.is_whole and other.is_open and loader.name not in overlap.by.marked:
                problem = f"instance {other.id} of {other.plan} has begun {loader.name}, and has not finished it."
                if repository.latest_run(other).end is None:
                    raise RefusedError(f"{problem} Wait for it, or type 'loadplan stop {other.id}'.")
                raise RefusedError(choices(problem, [(finish_command(repository, other), "finish it first"), force]))
        leaving = [self._harms(instance).abandon_choice(instance)] if instance.is_open else []
        # Steps that would append the same rows again are dealt with first, since --force would repeat them too.
        alike = {loader: overlap for loader, overlap in found.items() if not overlap.differs_in}
        found = alike if any(loader.effect.doubles for loader in alike) else found
        for loader, overlap in found.items():
            if name := overlap.differs_in:
                other = overlap.by.instance
                problem = (
                    f"instance {other.id} of {other.plan} has since run {loader.name} with another {name}. That does "
                    f"not count for instance {instance.id}, whose restart may overwrite or repeat the newer rows."
                )
                line = force[0], f"run {some(each.name for each in found)} again, with its own {name}"
                raise RefusedError(choices(problem, [line, *leaving]))
        last = next(iter(found.values())).by.instance
        names = [loader.name for loader, overlap in found.items() if overlap.by.instance is last]
        problem = (
            f"instance {instance.id} was passed over: instance {last.id} of {last.plan} has since run {some(names)}."
        )
        states = {record.name: record.state.status for record in repository.steps(after)}
        is_sound = all(
            (overlap.work.is_whole or loader.name in overlap.by.marked) and not overlap.is_premature
            for loader, overlap in found.items()
        )
        lines = []
        if is_sound and after.status == "error" and all(states[loader.name] in MARKABLE for loader in found):
            lines = [(mark_command(instance, loader.name), "count that run as its own") for loader in found]
            lines = [*lines[:MARKS_SHOWN], (restart, "then finish the rest")]
        raise RefusedError(choices(problem, [*lines, force, *leaving]))


def refuse_stale_source(workspace: Workspace, instance: Instance, step: str) -> None:
    """Before a step is marked done. If it clears or replaces a table, that still holds the rows of an earlier load."""
    reader = WorkloadReader(workspace)
    if not (workload := reader.of_instance(instance)):
        return
    skipped = {each.name for top in workload.tree.root.walk() if top.name == step for each in top.walk()}
    for at, loader in enumerate(workload.remaining):
        if loader.name not in skipped or not (effect := loader.effect).deletes:
            continue
        following = [each for each in workload.remaining[at + 1 :] if each.name not in skipped]
        if not (problem := _without_reload(loader, following)):
            continue
        overlap = overlaps(workload, reader.since(instance)).get(loader)
        if not (overlap and not overlap.differs_in and (overlap.work.is_whole or loader.name in overlap.by.marked)):
            done = "removed the old rows" if effect.writes <= effect.clears else "put this load's rows there"
            lines = [
                (finish_command(workspace.repository, instance), f"run {step}, once its error is fixed"),
                (f"{mark_command(instance, step)} --force", f"if you have {done} yourself"),
            ]
            raise RefusedError(choices(problem, lines))


def _without_reload(loader: Loader, following: list[Loader]) -> str | None:
    """What the following steps would do with the rows that it has not removed."""
    if stale := loader.effect.replaces & awaited_tables([each.effect for each in following]):
        table = min(stale)
        user = next(each for each in following if table in each.effect.sources)
        return f"{loader.name} replaces {table}. Without it, {user.name} would load the old rows of {table} again."
    uncleared = loader.effect.replaces | loader.effect.makes_room
    for each in following:
        uncleared -= each.effect.replaces
        if filled := uncleared & (each.effect.appends | each.effect.upserts):
            return f"{loader.name} removes rows from {min(filled)}. Without it, {each.name} would add to the old rows."
    return None
