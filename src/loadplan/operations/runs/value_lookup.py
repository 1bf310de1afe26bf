"""Which kept values are right for a run's databases. It changes nothing, and refuses when it cannot tell."""

import shlex
from collections.abc import Collection, Iterable
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from loadplan.compiler.lineage.names import Key
from loadplan.databases.base import DatabaseError, Watcher
from loadplan.databases.inquiry import Inquiry
from loadplan.model.errors import RefusedError, some
from loadplan.model.specs import ConnectionSpec
from loadplan.model.topology import Connection, Topology, UnresolvedError, parse_connection, storable_url
from loadplan.model.tree import Kept
from loadplan.model.values import is_lower
from loadplan.operations.runs import commands
from loadplan.operations.runs.database_identity import is_gone, missing_work
from loadplan.operations.runs.given_bounds import refuse_given_bound
from loadplan.operations.runs.keeping import value_key
from loadplan.operations.runs.launch import Launch, inquire
from loadplan.operations.runs.targets import TargetDatabase
from loadplan.operations.runs.value_appenders import Appenders
from loadplan.operations.runs.value_bounds import Bounds
from loadplan.operations.runs.value_lag import unrecorded_lag
from loadplan.operations.runs.value_marks import TrackedValue, ValueMark, read_value_marks
from loadplan.operations.runs.value_origins import Origin, Origins, has_same_code, stored_in
from loadplan.operations.runs.value_sharing import filter_values
from loadplan.operations.runs.value_targets import TargetCheck
from loadplan.operations.runs.watermarks import KeptUse
from loadplan.operations.workspace import Workspace
from loadplan.repository.kept_values import NO_MARK, KeptValues, Placement, StoredValue, Tracking, ValueKey

TO_FILL_IN = "<value>"
Choices = list[tuple[str, str]]  # each a condition, and the words after "loadplan variables"


class _DoubtError(Exception):
    def __init__(self, cause: str, choices: Choices) -> None:
        self.cause, self.choices = cause, choices


class Finding(Struct):
    """The value to start from, and what the repository must learn before the run does."""

    value: TrackedValue
    use: KeptUse
    stored: StoredValue | None
    moved_from: ValueKey | None = None
    source: str | None = None  # where the value comes from, if the repository does not have it under this key

    @property
    def kept(self) -> Kept:
        key = self.value.key
        return key.context or None, key.home, key.name


def placed_targets(key: ValueKey, tracking: Tracking, topology: Topology) -> list[TargetDatabase]:
    """The connections that a value has been marked in, as they are now."""
    targets = []
    for name, placement in tracking.placements.items():
        try:
            connection = topology.connection(name)
        except UnresolvedError:
            continue
        is_marked = placement.stamps != [NO_MARK]
        targets.append(TargetDatabase(key.context, connection, bool(key.db), is_local=is_marked, is_certain=is_marked))
    return targets


class ValueLookup:
    def __init__(self, workspace: Workspace, launch: Launch, watcher: Watcher, bounds: Bounds) -> None:
        self.workspace, self.launch, self.watcher, self.bounds = workspace, launch, watcher, bounds
        self.repository, self.kept = workspace.repository, KeptValues(workspace.repository.store)
        self.has_begun = launch.instance.load_timestamp is not None
        self._uses = {value_key(launch, kept): use for kept, use in launch.kept.items()}
        self._marks: dict[Connection, dict[str, ValueMark] | DatabaseError] = {}

    def findings(self) -> list[Finding]:
        """Raises RefusedError with all doubts at once, or DatabaseError if a mark cannot be read now."""
        while True:
            before, findings, doubts = self.kept.all_tracking(), [], []
            for key, use in self._uses.items():
                try:
                    findings.append(self._find(key, use))
                except _DoubtError as doubt:
                    doubts.append(self._explain(key, doubt))
            after = self.kept.all_tracking()
            if all(before.get(key) == after.get(key) for key in self._uses):
                break
            self._marks.clear()  # the run before this one was still writing its last marks
            vars(self).pop("_origins", None)
        if doubts:
            raise RefusedError("\n".join(doubts))
        return findings

    @cached_property
    def _origins(self) -> Origins:
        return Origins(self.kept, self.workspace.files, self.workspace.project, self._uses)

    def _find(self, key: ValueKey, use: KeptUse) -> Finding:
        tracking = self._origins.tracking.get(key)
        finding = Finding(TrackedValue(key, self.kept.tracking(key) or Tracking(), []), use, self.kept.value(key))
        finding.value.targets = self._targets(finding)
        try:
            if not self.has_begun:
                self._follow_renames(finding, is_tracked=bool(tracking))
            self._compare_marks(finding)
            self._check_lag(finding)
        except _DoubtError:
            if self.has_begun and not self.launch.passes_over:
                raise
            if not self.has_begun and key.name not in self.launch.engine.setup.given:
                raise
            if not self.has_begun and use.is_bound:  # the old value must not come back if this run fails
                finding.stored, finding.source = StoredValue(self.launch.values[key.name], 0, 0), "--var"
                finding.value.tracking.lag = None
        else:
            refuse_given_bound(self.bounds, finding.kept, finding.stored)
        if not self.has_begun:
            self._check_filter_values(finding)
            with inquire(self.workspace, self.launch, self.watcher) as inquiry:
                self._check_targets(finding, inquiry)
        self._accept_marks(finding)
        return finding

    # Its databases

    def _targets(self, finding: Finding) -> list[TargetDatabase]:
        key, tracking = finding.value.key, finding.value.tracking
        written = [
            each for each in self.launch.targets if each.context == key.context and each.is_override == bool(key.db)
        ]
        written = [each for each in written if each.is_certain] or written
        targets = {each.key: replace(each) for each in written if finding.use.is_bound or not tracking.placements}
        for placed in placed_targets(key, tracking, finding.use.topology):
            if placed.is_certain and not (placed.key in targets and targets[placed.key].takes_marks):
                targets[placed.key] = placed
            elif any(each.key == placed.key for each in written):
                targets.setdefault(placed.key, placed)
        return list(targets.values())

    def _marks_in(self, finding: Finding, target: TargetDatabase) -> dict[str, ValueMark] | None:
        """None if it takes no marks."""
        if not target.takes_marks:
            return None
        if target.connection not in self._marks:
            try:
                self._marks[target.connection] = read_value_marks(self.workspace.pool, target.connection, self.watcher)
            except DatabaseError as error:
                self._marks[target.connection] = error
        if not isinstance(marks := self._marks[target.connection], DatabaseError):
            return marks
        tracking, placement = finding.value.tracking, _placement(finding.value.tracking, target)
        is_unknown = target.is_local and not (finding.stored or tracking.is_confirmed or tracking.placements)
        if (placement and placement.is_marked) or is_unknown:
            cause = self.launch.secrets.mask(str(marks))
            raise DatabaseError(f"the kept value of '{finding.value.key.name}' cannot be checked: {cause}")
        target.is_certain = target.is_for_python = False  # a step may create it, or only agents can reach it
        return None

    def _own_mark(self, finding: Finding, target: TargetDatabase) -> ValueMark | None:
        key, series, marks = finding.value.key, finding.value.tracking.series, self._marks_in(finding, target) or {}
        namesakes = (mark for mark in marks.values() if mark.key(key.db) == key and finding.use.code == mark.code)
        return marks.get(series) or max(namesakes, key=lambda mark: mark.at or 0, default=None)

    # A variable that is new here

    def _follow_renames(self, finding: Finding, *, is_tracked: bool) -> None:
        key, use, tracking = finding.value.key, finding.use, finding.value.tracking
        if tracking.is_confirmed or (is_tracked and not finding.stored):
            return None
        marks = [mark for each in finding.value.targets for mark in (self._marks_in(finding, each) or {}).values()]
        if finding.stored:
            if not is_tracked and not marks:
                self._check_format_1(finding, finding.stored)
            return self._refuse_superseded(finding, finding.stored) if is_tracked else None
        original = self._origins.tracking.get(replace(key, db="")) if key.db else None
        if original and any(mark.series == original.series for mark in marks):  # a copy
            tracking.series = original.series
            return None
        origins = self._origins.of(key, use, marks, [each.address for each in finding.value.targets])
        if origins:
            return self._inherit(finding, origins)
        return self._check_unmarked_copy(finding, original) if key.db else None

    def _inherit(self, finding: Finding, origins: list[Origin]) -> None:
        key, use, newest = finding.value.key, finding.use, origins[0]
        for origin in origins:
            self._refuse_unfinished(key, origin)
        is_same_load = newest.key.project != key.project and (newest.key.home, newest.key.name) == (key.home, key.name)
        is_free = newest.is_orphan or newest.key == key or is_same_load
        if not (is_free and (has_same_code(use, newest.tracking) or (newest.key == key and not use.code))):
            choices = [self._taking(key, origin) for origin in origins[:5]]
            raise _DoubtError(
                f"{key} has no kept value, and it may be a variable that had one under another name or place",
                [*choices, ("if it is new, and starts from its default", _resetting(key))],
            )
        if newest.can_move_to(key):
            finding.value.tracking = replace(newest.tracking, placements=dict(newest.tracking.placements))
            finding.moved_from, finding.stored = newest.key, newest.stored
            finding.value.targets = self._targets(finding)
        elif newest.is_in_repository and newest.key.project == key.project:
            finding.value.tracking, finding.stored = replace(newest.tracking), newest.stored
            self._compare_marks(finding)
            finding.value.tracking = Tracking(is_confirmed=True)  # a series of its own, as others may take theirs too
        else:
            finding.value.tracking.series = newest.tracking.series
            return
        finding.source = finding.source or f"{newest.key}, which no file declares any more"
        finding.value.tracking.former = [*finding.value.tracking.former, newest.key]

    def _taking(self, key: ValueKey, origin: Origin) -> tuple[str, str]:
        other = origin.key
        where = f" of the project {other.project}" if other.project != key.project else ""
        if other.context != key.context:
            where += f" in the context {other.context}" if other.context else " without a context"
        if origin.stored and origin.can_move_to(key) and other.context == key.context:
            words = shlex.join(["move", str(other), str(key)])
        elif origin.tracking.loading and not (origin.is_in_repository and origin.stored):
            return f"if it continues {other}{where}, which was cut off; fill in how far the data is", _asking(key)
        else:
            words = _confirming(key, origin.stored)
        return f"if it continues {other}{where}, which is at {_shown(origin.stored)}", words

    def _refuse_unfinished(self, key: ValueKey, origin: Origin) -> None:
        if self.launch.passes_over or self.launch.engine.tree.unfinished == "ignore" or not origin.is_in_repository:
            return
        instance = self.repository.instance(origin.tracking.loading)
        if instance and instance.is_open and (origin.is_orphan or instance.project != key.project):
            old_name = (
                f"Name the project {instance.project} again, and finish"
                if instance.project != key.project
                else "Finish"
            )
            raise RefusedError(
                f"{key} may continue {origin.key}, which the unfinished instance {instance.id} of {instance.plan} "
                f"still uses. {old_name} that first:\n  loadplan restart {instance.id}"
            )

    def _refuse_superseded(self, finding: Finding, stored: StoredValue) -> None:
        """For a variable that has come back to a name or a file that it had before."""
        key = finding.value.key
        for origin in self._origins.newer_than(key, finding.use, stored):
            if origin.stored and origin.stored.value != stored.value:
                choices = [
                    (f"if it continues {origin.key}", _confirming(key, origin.stored)),
                    ("if it does not", _confirming(key, stored)),
                ]
                cause = f"{key} is at {stored.value}, but {origin.key} has since gone on to {origin.stored.value}"
                raise _DoubtError(cause, choices)

    # Values that have no mark

    def _stored_under(self, stored: StoredValue) -> str | None:
        """The address that --db named in the instance that stored it."""
        instance = self.repository.instance(stored.instance)
        if not instance or not instance.arguments.db:
            return None
        try:
            return parse_connection("db", ConnectionSpec(url=instance.arguments.db), self.workspace.files.home).identity
        except ValueError:
            return instance.arguments.db

    def _check_format_1(self, finding: Finding, stored: StoredValue) -> None:
        """Format 1 kept one value for all databases."""
        key, targets = finding.value.key, finding.value.targets
        addresses = {each.address for each in self.launch.targets}
        if (address := self._stored_under(stored)) and targets and address not in addresses:
            raise _DoubtError(
                f"the kept value of '{key.name}', {stored.value}, was stored by a run with --db {address}",
                _choices(key, stored, is_cut_off=True),
            )
        for target in (each for each in targets if each.takes_marks and each.is_certain and is_gone(each.address)):
            raise _DoubtError(
                f"'{key.name}' is kept at {stored.value}, but {target} does not exist", _choices(key, stored)
            )

    def _check_unmarked_copy(self, finding: Finding, original: Tracking | None) -> None:
        """A database under --db that has no mark is empty, unless its original would have none either."""
        key = finding.value.key
        if not (stored := self._origins.values.get(replace(key, db=""))) or is_gone(key.db):
            return
        is_marked = original and any(each.is_marked for each in original.placements.values())
        if not original and self._stored_under(stored) == key.db:
            finding.stored, finding.source = stored, "an earlier run with the same --db"
        elif not (is_marked and all(each.takes_marks for each in finding.value.targets)):
            raise _DoubtError(
                f"{key.db} has no kept value of its own for '{key.name}', and no mark that tells what it holds",
                _choices(key, stored),
            )

    # The repository against the databases

    def _compare_marks(self, finding: Finding) -> None:
        key, tracking, stored = finding.value.key, finding.value.tracking, finding.stored
        agreeing, foreign, unplaced = [], dict[str, ValueMark](), []
        for target in finding.value.targets:
            mark, placement = self._own_mark(finding, target), _placement(tracking, target)
            if tracking.is_confirmed and not placement:
                agreeing.append(target)
            elif mark and placement and (mark.stamp in placement.stamps or _was_unmarked(placement, target)):
                self._check_last_load(finding, target, mark)
                agreeing.append(target)
            elif mark:
                foreign[str(target)] = mark
            elif not placement:
                unplaced.append(target)
            elif stored and placement.is_marked and target.takes_marks:
                raise self._doubt(finding, f"{target} has no mark of it, so it may be empty or an old backup")
            elif (
                stored and placement.address != target.address and (target.is_certain or not is_gone(placement.address))
            ):
                raise self._doubt(finding, f"that describes {placement.address}, and {target} may be another database")
            else:
                agreeing.append(target)
        if stored and tracking.placements and unplaced and not agreeing and not foreign:
            raise self._doubt(finding, f"{unplaced[0]} has no mark of it, so it may be empty or an old backup")
        for where, mark in foreign.items():
            if mark.loading and not (self.has_begun and mark.loading == self.launch.instance.id):
                raise self._cut_off(key, where, mark)
        if differing := {where: mark for where, mark in foreign.items() if _shown(stored_in(mark)) != _shown(stored)}:
            where, mark = next(iter(differing.items()))
            values = {_shown(stored_in(each)) for each in foreign.values()}
            is_partial = not tracking.placements and any(each.takes_marks for each in unplaced)
            if self.has_begun or agreeing or len(values) > 1 or is_partial:
                raise self._doubt(finding, f"{where} has it at {_shown(stored_in(mark))}", stored_in(mark))
            finding.stored = stored_in(mark)
            finding.source = f"the mark in {where}" + (f". The repository had {stored.value}" if stored else "")

    def _check_lag(self, finding: Finding) -> None:
        key, tracking = finding.value.key, finding.value.tracking
        if self.has_begun or not finding.use.readers:
            return
        if not (lag := unrecorded_lag(self.workspace, self.launch, finding) if tracking.loading else tracking.lag):
            return
        did = f"moved it back from {lag.reached}" if lag.reached else "loaded later rows without moving it"
        cause = (
            f"'{key.name}' is kept at {_shown(finding.stored)}, but instance {lag.instance} {did}, "
            f"so {lag.step} could load rows twice"
        )
        same = "if those rows are deleted, or loading them again does no harm", _confirming(key, finding.stored)
        if lag.reached:
            back = _confirming(key, StoredValue(lag.reached, 0, 0))
            raise _DoubtError(cause, [(f"if the data holds the rows up to {lag.reached}", back), same])
        instance = self.repository.instance(lag.instance)
        steps = self.repository.steps(self.repository.latest_run(instance)) if instance else []
        if any(step.state.absorbed == "tolerated" for step in steps):
            cause += f". To finish that load and move the value, type 'loadplan restart {lag.instance} --failed-only'"
        raise _DoubtError(cause, [("look at the data, and fill in how far it is", _asking(key)), same])

    def _check_filter_values(self, finding: Finding) -> None:
        key, tracking, stored = finding.value.key, finding.value.tracking, finding.stored
        if key.name in self.launch.engine.setup.given and not finding.use.is_bound:
            return
        then, now = tracking.filters, filter_values(self.bounds, finding.kept)
        for name in sorted(then.keys() & now.keys()) if stored and not tracking.is_confirmed else ():
            if others := [value for value in now[name] if value not in then[name]]:
                raise _DoubtError(
                    f"'{key.name}' says how far the rows for {name}={some(then[name])} are loaded, so a run for "
                    f"{name}={others[0]} would skip rows. To keep a value for each, add a context to loadplan.yaml "
                    f"with 'variables: {{{name}: {others[0]}}}', and run with --context",
                    [(f"or if the rows for {others[0]} are loaded up to {_shown(stored)}", _confirming(key, stored))],
                )
        if finding.use.is_bound:
            tracking.filters = now

    def _check_targets(self, finding: Finding, inquiry: Inquiry) -> None:
        key, tracking = finding.value.key, finding.value.tracking
        if not finding.use.is_bound or key.name in self.launch.engine.setup.given:
            return
        check = TargetCheck(self.bounds, finding.kept, inquiry)
        if (bound := finding.stored.value if finding.stored else check.variable.default) is None:
            return
        levels = check.measure(bound, tracking.levels)
        compared = {(feed.step, feed.key) for feed in check.feeds if feed.name in levels}
        if not (gaps := check.gaps(bound, tracking.levels, levels, is_confirmed=tracking.is_confirmed)):
            doubted = {name: each for name, each in tracking.levels.items() if each.bound is None}
            tracking.levels = tracking.levels | levels | ({} if tracking.is_confirmed else doubted)
            self._check_appenders(finding, bound, compared)
            return
        cause = f"'{key.name}' is at {bound}, but {', and '.join(dict.fromkeys(map(str, gaps)))}"
        values = [value for value in dict.fromkeys(map(check.value_for, gaps)) if value is not None]
        if right := next(filter(check.fits_all, values), None):
            others = [e.table for e in Appenders(self.bounds, finding.kept).all if (e.step, e.table) not in compared]
            unseen = [f"the target of {e.name}" for e in self.bounds.loaders_of(finding.kept) if e.effect.is_unseen]
            unknown = commands.listed([*others, *unseen])
            condition = f"only once the rows up to {right}, and no more, are in {unknown} too"
            choices = [(condition if unknown else "to load each row once", _setting(key, right))]
        elif values:
            lowest = highest = bound
            for value in values:
                lowest = value if is_lower(value, lowest, check.variable.type) else lowest
                highest = value if is_lower(highest, value, check.variable.type) else highest
            tables = commands.listed(sorted(feed.key for feed in check.feeds))
            cause += ". No one value fits all its loaders"
            choices = [
                (f"once you have deleted the rows beyond {lowest} from {tables}", _setting(key, lowest)),
                (f"once you have loaded the missing rows up to {highest} by hand", _setting(key, highest)),
            ]
        else:
            choices = [("look at the data, and fill in how far it is", _asking(key))]
        if any(gap.is_ahead for gap in gaps):
            cause += f". To append rows again all the same, add --var {shlex.quote(f'{key.name}={bound}')}"
        else:
            choices.append(("if the skipped rows are not wanted", _setting(key, bound)))
        raise _DoubtError(cause, choices)

    def _check_appenders(self, finding: Finding, bound: str, compared: Collection[tuple[str, Key]]) -> None:
        """For the others than those whose rows were `compared`, the repository's records have to do."""
        key, tracking, appenders = finding.value.key, finding.value.tracking, Appenders(self.bounds, finding.kept)
        is_settled = tracking.is_confirmed or finding.source
        others = [] if is_settled else [each for each in appenders.all if (each.step, each.table) not in compared]
        for each in others:
            reached = appenders.reached(each, key, self._origins.tracking | {key: tracking}, self._origins.values)
            if reached is None or reached == bound:
                continue
            if each.repeats or is_lower(reached, bound, appenders.type):
                raise _DoubtError(
                    f"'{key.name}' is at {bound}, but {each.step} last loaded {each.table} up to {reached}, so it "
                    f"would {'skip or repeat' if each.repeats else 'skip'} the rows between the two",
                    [
                        (f"if all its tables hold the rows up to {value}", _setting(key, value))
                        for value in (reached, bound)
                    ],
                )
        # By the time that it is stored, a run with --fresh has itself abandoned an instance, as it was told to.
        is_passing = self.launch.passes_over and self.launch.instance.id
        others = [] if is_passing else [each for each in others if each.repeats]
        instance = self.repository.instance(tracking.loading) if others else None
        is_behind = (
            instance and instance.abandoned_by and not (finding.stored and finding.stored.instance == instance.id)
        )
        if instance and is_behind and (loaded := appenders.with_rows(instance, others)):
            later = appenders.next_value(instance)
            raise _DoubtError(
                f"'{key.name}' is at {bound}, but the abandoned instance {instance.id} has loaded later rows into "
                f"{commands.listed(each.table for each in loaded)}, which "
                f"{commands.listed(each.step for each in loaded)} would append again",
                [
                    (f"if all its tables hold the rows up to {later}", _setting(key, later))
                    if later
                    else ("look at the data, and fill in how far it is", _asking(key)),
                    ("if those rows are deleted", _setting(key, bound)),
                ],
            )
        tracking.loads = appenders.recorded(tracking.loads, bound)

    def _check_last_load(self, finding: Finding, target: TargetDatabase, mark: ValueMark) -> None:
        """If a run could not replace its first mark, its receipts show whether the database has all that it loaded."""
        stored = finding.stored
        if not stored or mark.loading != stored.instance or mark.at == stored.at:
            return
        if instance := self.repository.instance(stored.instance):
            try:
                problem = missing_work(
                    self.repository, instance, target, self.workspace.pool, self.watcher, is_pruned=False
                )
            except DatabaseError as error:
                raise DatabaseError(self.launch.secrets.mask(str(error))) from None
            if problem:
                choices = _choices(finding.value.key, stored_in(mark), is_cut_off=True)
                raise _DoubtError(f"'{mark.name}' is kept at {stored.value}, but {problem}", choices)

    def _accept_marks(self, finding: Finding) -> None:
        """From here on, what each database has now counts as right."""
        tracking, placements = finding.value.tracking, {}
        for target in finding.value.targets:
            if mark := self._own_mark(finding, target):
                tracking.series, tracking.serial = tracking.series or mark.series, max(tracking.serial, mark.serial)
            placements[target.connection.name] = Placement(target.address, [mark.stamp if mark else NO_MARK])
        tracking.placements = placements if finding.use.is_bound else tracking.placements | placements

    # Asking

    def _doubt(self, finding: Finding, cause: str, other: StoredValue | None = None) -> _DoubtError:
        key = finding.value.key
        choices = _choices(key, finding.stored, is_cut_off=not other)
        if other:
            choices[0] = f"if all its databases hold the rows up to {_shown(finding.stored)}", choices[0][1]
            choices.insert(1, (f"if all hold only those up to {other.value}", _confirming(key, other)))
        return _DoubtError(f"'{key.name}' is kept at {_shown(finding.stored)}, but {cause}", choices)

    def _cut_off(self, key: ValueKey, where: str, mark: ValueMark) -> _DoubtError:
        choices = [] if mark.has_later_rows else _choices(key, stored_in(mark))[:1]
        original = self._origins.tracking.get(own := replace(key, db=""))
        later = self.kept.value(own) if original and original.series == mark.series else None
        if later and later.instance == mark.loading and later.at != mark.at:
            choices.append((f"if it holds all that instance {mark.loading} loaded", _confirming(key, later)))
        return _DoubtError(
            f"{where} has '{key.name}' at {_shown(stored_in(mark))}, from a time when instance {mark.loading} had not "
            f"finished, and {'holds' if mark.has_later_rows else 'may hold'} some later rows too. If it is a copy, "
            "finish that instance and copy it again, or else say how far it is",
            [*choices, ("look at the data, and fill in how far it is", _asking(key))],
        )

    def _explain(self, key: ValueKey, doubt: _DoubtError) -> str:
        instance = self.launch.instance
        if self.has_begun:
            from loadplan.operations.runs.abandoning import leaving_choice

            problem = (
                f"{doubt.cause}. A restart could double or miss rows. If the database has exactly what instance "
                f"{instance.id} left, add --force."
            )
            lead = "If it lacks some of that or has more, as after a restore, leave the instance and run the plan anew"
            return commands.choices(problem, [leaving_choice(self.workspace, instance)], lead)
        options = ["--context", key.context] if key.context else []
        options += ["--db", storable_url(self.launch.options.db or instance.arguments.db or "")] if key.db else []
        lines = [
            (f"loadplan variables {words} {shlex.join(options)}".rstrip(), " ".join(condition.split()))
            for condition, words in doubt.choices
        ]
        return commands.choices(f"{doubt.cause}.", lines, "Choose one, and then run it again")


def _placement(tracking: Tracking, target: TargetDatabase) -> Placement | None:
    """The connection may have been renamed."""
    same: Iterable[Placement] = (each for each in tracking.placements.values() if each.address == target.address)
    return tracking.placements.get(target.connection.name) or next(iter(same), None)


def _was_unmarked(placement: Placement, target: TargetDatabase) -> bool:
    """Then a mark is left over from before its receipts were switched off."""
    return placement.stamps == [NO_MARK] and placement.address == target.address


def _shown(stored: StoredValue | None) -> str:
    return "its default" if not stored else "null" if stored.value is None else stored.value


def _confirming(key: ValueKey, stored: StoredValue | None) -> str:
    return shlex.join(["set", f"{key}={stored.value or ''}"]) if stored else _resetting(key)


def _setting(key: ValueKey, value: str) -> str:
    return _confirming(key, StoredValue(value, 0, 0))


def _resetting(key: ValueKey) -> str:
    return shlex.join(["reset", str(key)])


def _asking(key: ValueKey) -> str:
    """Pasted as it is, it is an error and changes nothing."""
    return f"{shlex.join(['set', str(key)])}={TO_FILL_IN}"


def _choices(key: ValueKey, stored: StoredValue | None, *, is_cut_off: bool = False) -> Choices:
    choices = [(f"if it holds the rows up to {stored.value}, and no more", _confirming(key, stored))] if stored else []
    choices.append(("if it holds none of the rows", _resetting(key)))
    return choices + [("or look at the data, and fill in how far it is", _asking(key))] * is_cut_off
