"""Finished steps that a restart runs again, or should."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from loadplan.compiler.lineage.names import Key
from loadplan.compiler.selectors import Edges, Index, Member
from loadplan.engine.engine import Engine
from loadplan.engine.nodes import Node
from loadplan.engine.restart import with_dependents
from loadplan.model.errors import Mistakes, Place, RefusedError, collecting, some
from loadplan.model.states import SUCCEEDED
from loadplan.model.tree import Need
from loadplan.operations.runs.commands import added_rows, choices, listed, restart_again, run_command
from loadplan.operations.runs.dated_steps import DatedSteps, date_variables
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.offered_restarts import offer_redo
from loadplan.operations.runs.repetition import unsafe_in_restart
from loadplan.operations.runs.requests import Restart
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.operations.workspace import Workspace
from loadplan.repository.observations import Observations
from loadplan.repository.records import StepRecord

if TYPE_CHECKING:
    from loadplan.operations.runs.consumed_input import Repeat
    from loadplan.operations.runs.repeated_steps import Consumed


class DoublingError(RefusedError):
    repair = ""  # what has to be done before --force


def watermark_warnings(workspace: Workspace, launch: Launch) -> list[str]:
    from loadplan.operations.runs.later_appends import later_writes
    from loadplan.operations.runs.workload_reader import WorkloadReader

    later = (reader := WorkloadReader.of(workspace, launch)).since(launch.instance, launch)
    writes = later_writes(reader.of_launch(launch), later, launch.engine) if later else ()
    harms = {step: harm for step, _, is_watermark, harm in writes if is_watermark}
    return [
        f"{harm} So a higher value is kept. If you set it back by hand, restore it after the restart."
        for harm in harms.values()
    ]


def select_redo(engine: Engine, selectors: Sequence[str], records: list[StepRecord], mistakes: Mistakes) -> set[str]:
    """The steps that the selectors match, and all that wait for them."""
    loaders = (record for record in records if record.is_loader)
    committed = {record.name for record in loaders if record.state.status in SUCCEEDED or record.state.progress}
    refreshing = {node.name for node in engine.nodes if node.step.refresh}
    committed |= {record.name for record in records if record.name in refreshing and record.state.values}
    members = {node: _member(node) for node in engine.nodes}
    edges: Edges = {member: {} for member in members.values()}
    for node, member in members.items():
        for follower, blocks in node.followers:
            edges[members[follower]][member] = Need("", blocks=blocks)
    index, nodes = Index(members.values()), {member: node for node, member in members.items()}
    chosen = []
    for selector in selectors:
        found = [nodes[member] for member in index.find(selector, edges)]
        if not found:
            mistakes.add(Place("--redo", 0), index.complaint(selector))
        elif committed.isdisjoint(each.name for node in found for each in node.walk()):
            mistakes.add(Place("--redo", 0), f"'{selector}' matches no step that has run to its end. Leave it out.")
        chosen += found
    return {node.name for node in with_dependents(chosen)}


def _member(node: Node) -> Member:
    step = node.step
    labels = tuple({step.name, step.scenario or step.name})
    return Member(step.name, step.place, labels, (step.layer,) if step.layer else (), step.keywords, None)


def outdated_marks(workspace: Workspace, launch: Launch, redo: set[str], marks: Collection[str]) -> set[str]:
    """The marked steps that --redo gives new input. A mark stands only for the rows that were staged before it."""
    from loadplan.operations.runs.marked_loaders import restaged_loaders
    from loadplan.operations.runs.workload_reader import WorkloadReader

    own = WorkloadReader.of(workspace, launch).of_launch(launch)
    own = replace(own, marked={*own.marked} - launch.unmarked)
    names = {each.name for each in restaged_loaders(own, redo)} & redo
    nodes = (node for node in launch.engine.nodes if node.name in names)
    return {each.name for node in nodes for each in (node, *node.ancestors()) if each.name in marks}


def overtaken_readers(
    engine: Engine, records: list[StepRecord], new_needs: set[tuple[str, str]]
) -> list[tuple[Node, str]]:
    """Steps that have run and belong after their readers, each with a reader that the restart has yet to run."""
    needed: dict[str, list[str]] = {}  # a step that hides its reads is known as a reader only by `needs`
    for name, first in sorted(new_needs):
        needed.setdefault(name, []).append(first)
    begun = {record.name for record in records if record.state.start is not None}
    pending = {node.name for node in engine.nodes if node.state.status not in SUCCEEDED}
    return [
        (node, reader)
        for node in engine.nodes
        if node.name in begun
        for reader in (*node.step.after_readers, *needed.get(node.name, ()))
        if reader in pending
    ]


def check_finished_steps(
    workspace: Workspace,
    launch: Launch,
    redo: set[str],
    new_needs: set[tuple[str, str]],
    overtaken: list[tuple[Node, str]],
    allows: Callable[[Restart], bool],
) -> None:
    """`new_needs` are the edges that the order has gained, as (step, what it needs). `allows` tries another restart."""
    from loadplan.operations.runs.arrivals import Arrivals
    from loadplan.operations.runs.later_appends import later_appends_note
    from loadplan.operations.runs.removed_rows import removed_rows
    from loadplan.operations.runs.workload_reader import WorkloadReader

    arrivals = Arrivals(workspace, launch)
    workload = arrivals.own
    later = WorkloadReader.of(workspace, launch).since(launch.instance, launch) if redo else []
    doubled = _doubled_by_redo(workload, redo, launch.engine)
    note = later_appends_note(workload, launch.engine, later, {*doubled}) if later and doubled else ""
    note = " ".join([note, *watermark_warnings(workspace, launch)]).strip()
    with collecting(launch.reasons):
        _refuse_consumed_input(launch, workload, arrivals.consumption.before_restart(), redo, allows, note)
    with collecting(launch.reasons):
        _refuse_changed_input(workspace, workload, launch, overtaken, redo)
    with collecting(launch.reasons):
        _refuse_stale_steps(workspace, launch, _stale_steps(workload, new_needs))
    command = restart_again(launch.instance, launch.options)
    if later and (removed := removed_rows(workload, later)):  # the --force of any later refusal would pass over this
        removal, steps = removed[0], dict.fromkeys(each.step for each in removed)
        problem = f"{removal.by} has removed rows from {removal.table} since {removal.step} filled it."
        line = restart_again(launch.instance, launch.options, steps), f"run {some(steps)} again too"
        raise RefusedError(choices(problem, [line], "Delete no rows yet, and type" if doubled else "Type"))
    refuse_restaging(workload, launch, {node.name for node in launch.engine.nodes if node.again})
    with collecting(launch.reasons):
        _refuse_doubling(doubled, command, note)
    with collecting(launch.reasons):
        _refuse_leftover_rows(workload, redo, {name for name, _ in new_needs}, command)
    with_rows = {each.step for each in workspace.repository.sessions(launch.instance.id) if each.counts.rows != 0}
    if (repeat := arrivals.consumption.doubled_by_restart(with_rows)) and repeat.second.loader.name not in redo:
        _refuse_repeated_append(launch, repeat)


def _refuse_stale_steps(workspace: Workspace, launch: Launch, stale: dict[str, str]) -> None:
    for name, first in stale.items():
        problem = f"{name} has run, but by the present code it belongs after {first}, which has not."
        offer = offer_redo(workspace, launch, stale, "in the right order")
        lines = [*offer.lines, (f"{restart_again(launch.instance, launch.options)} --force", "keep the stale rows")]
        raise RefusedError(choices(f"{problem} Its rows may be stale.{offer.obstacle}", lines))


def refuse_restaging(workload: Workload, launch: Launch, repeated: set[str]) -> None:
    """`all_children` enters no marked step, so that would miss the rows that are staged anew."""
    from loadplan.operations.runs.marked_loaders import lost_by_repeat

    assert isinstance(launch.options, Restart)
    own = replace(workload, marked={*workload.marked} - launch.unmarked)
    for loader, filler, cause in lost_by_repeat(own, repeated & own.work.keys()):
        problem = f"{filler.name} would run again, but {loader.name} is marked done. New rows would be lost"
        going_on = restart_again(launch.instance, replace(launch.options, redo=(), repeat=False, failed_only=True))
        both = f"{restart_again(launch.instance, launch.options, [filler.name])} --force"
        lines = [
            (going_on, f"go on, and do not run {filler.name} again"),
            (both, f"run {loader.name} too, only after you have deleted the rows that were loaded in its place"),
        ]
        raise RefusedError(choices(f"{problem}, since {cause}.", lines))


def _refuse_repeated_append(launch: Launch, repeat: "Repeat") -> None:
    assert isinstance(launch.options, Restart)
    name, targets = repeat.second.loader.name, some(sorted(map(str, repeat.second.loader.effect.appends)))
    problem = (
        f"'restart: all_children' would run {name} again, and so append the same rows to {targets} twice: "
        f"{repeat.missing.name} has not changed {repeat.table} since."
    )
    going_on = restart_again(launch.instance, replace(launch.options, repeat=False, failed_only=True))
    forced = f"{restart_again(launch.instance, launch.options)} --force"
    lines = [
        (going_on, f"go on, and do not run {name} again"),
        (forced, f"only after you have deleted from {targets} what {name} added"),
    ]
    raise RefusedError(choices(problem, lines))


def _refuse_consumed_input(
    launch: Launch,
    workload: Workload,
    found: list["Consumed"],
    redo: set[str],
    allows: Callable[[Restart], bool],
    note: str,
) -> None:
    """An append loses no rows by itself, but would if they were deleted in order to repeat it."""
    appends = {
        each for each, _ in doubled_tables(workload.remaining) if each.name in redo and each in workload.finished
    }
    if not (harmful := [each for each in found if each.lost or not appends.isdisjoint(each.fed)]):
        return
    first, instance = next((each for each in harmful if each.lost), harmful[0]), launch.instance
    assert isinstance(launch.options, Restart)
    assert launch.after
    # A new run for the same date would put the rows that have arrived since in place of the loaded ones.
    replaces_date = first.lost and first.reader.reads & date_variables(workload.tree)
    lines = [] if replaces_date else [(run_command(instance), "load the rows that have arrived since")]
    if launch.after.status == "error":
        request = replace(launch.options, redo=(), repeat=False, failed_only=True)
        going_on = restart_again(instance, request), f"go on, and do not run {first.reader.name} again"
        lines = [going_on] if allows(request) else []
    harm = (
        "so keep the rows that it has loaded: it cannot read them again"
        if lines
        else "so it cannot read those rows again"
    )
    if first.lost:
        harm = f"so running it again would lose the rows in {first.lost}"
    command = restart_again(
        instance, launch.options, sorted({e.consumer.name for e in harmful} - {*workload.open_steps})
    )
    tables = some(sorted({str(each.table) for each in harmful}))
    lines.append((f"{command} --force", f"only after you have restored {tables}, and then undone the repeated appends"))
    refusal = choices(f"{first.describe()}, {harm}.", lines)
    raise RefusedError(f"{refusal}\nBefore you use --force: {note}" if note else refusal)


def _refuse_changed_input(
    workspace: Workspace, workload: Workload, launch: Launch, overtaken: list[tuple[Node, str]], redo: set[str]
) -> None:
    """For a reader that has yet to run, or whose code hides that it reads the table which has been cleared."""
    finished = {loader.name: loader.effect for loader in workload.finished if loader.name in workload.work}
    later: dict[str, list[str]] = {}
    for node, reader in overtaken:
        later.setdefault(reader, []).extend(each.name for each in node.walk() if each.name in finished)
    observations = Observations(workspace.repository.store).of_instance(launch.instance.id) if later else []
    hidden = {(seen.step, each.table.schema, each.table.name) for seen, _ in observations for each in seen.touches}
    refilled: set[object] = set()
    for loader in workload.remaining:
        for writer in later.get(loader.name, ()):
            written = finished[writer].writes - refilled
            unread = set() if loader.name in finished else loader.effect.sources
            if tables := sorted(k for k in written if k in unread or (loader.name, k.schema, k.name) in hidden):
                needs = f"{loader.name} needs {some(map(str, tables))} as it was before {writer} ran"
                command = restart_again(launch.instance, launch.options, {writer}.difference(workload.open_steps))
                repair = "only after you have put those rows back, and deleted what repeated steps appended"
                lines = [(f"{command} --force", repair)]
                if loader.name in finished and not redo:
                    lines.insert(0, (f"{command} --failed-only", f"do not run {loader.name} again"))
                raise RefusedError(choices(f"{needs}, and may miss rows now.", lines))
        refilled |= loader.effect.writes


def _doubled_by_redo(workload: Workload, redone: set[str], engine: Engine) -> dict[Loader, list[Key]]:
    """Without those that a backfill would run again for a date."""
    repeated = redone & {*workload.work, *workload.marked}
    staging = DatedSteps(workload).staging
    found = [each for each in doubled_tables(workload.remaining, staging) if each[0].name in repeated]
    unsafe = unsafe_in_restart(workload, engine) if found else ()
    return {loader: tables for loader, tables in found if loader.name in unsafe}


def _refuse_doubling(doubled: dict[Loader, list[Key]], command: str, note: str) -> None:
    """It names them all, since --force repeats them all."""
    changing = {each for each, tables in doubled.items() if each.effect.updates.intersection(tables)}
    problems = [
        f"{loader.name} computes values in {listed(tables)} from the stored ones, and would do so twice."
        if loader in changing
        else f"{loader.name} {f'appends to {listed(tables)}' if tables else 'uses tables that cannot be seen'}, "
        "so running it again may load its rows twice."
        for loader, tables in doubled.items()
    ]
    if problems:
        its, it = ("their", "them") if len(problems) > 1 else ("its", "it")
        lead = f"Make sure that {its} earlier {'changes are undone' if changing else 'rows are deleted'}, and then type"
        line = f"{command} --force", f"run {it} again"
        error = DoublingError(choices(" ".join([*problems, note]).strip(), [line], lead))
        rows = added_rows(((each.name, tables) for each, tables in doubled.items()), "wrote")
        error.repair = f"{'undone' if changing else 'deleted'} {rows}. {note}".strip(". ")
        raise error


def _refuse_leftover_rows(workload: Workload, redone: set[str], moved: set[str], command: str) -> None:
    """What a step did too early stays, unless a step replaces the table's rows. `moved` steps have new needs."""
    replaced: set[Key] = set()
    wrong: set[Key] = set()  # written by steps that ran too early, or from what those wrote
    for loader in workload.remaining:
        effect = loader.effect
        replaced |= effect.replaces
        was_early = loader.name in moved or not wrong.isdisjoint(effect.sources)
        if loader.name in redone and loader.name in workload.work and was_early:
            if tables := some(map(str, sorted(effect.writes - replaced))):
                problem = f"{loader.name} changed {tables} too early, and running it again does not undo that."
                lead = "Make sure that its earlier changes are undone, and then type"
                raise RefusedError(choices(problem, [(f"{command} --force", "run it again")], lead))
            wrong |= effect.writes


def doubled_tables(loaders: Iterable[Loader], staging: set[Key] | None = None) -> Iterator[tuple[Loader, list[Key]]]:
    """The steps that may load rows twice if all these run again, each with the tables if those are known.

    A table gets no row twice if one of the steps first replaces it, or if its loader leaves out the rows that it has.
    With `staging`, only those tables are sure to be replaced.
    """
    replaced: set[Key] = set()
    for loader in loaders:
        effect = loader.effect
        tables = sorted(effect.repeats - replaced)
        if tables or effect.is_unseen:
            yield loader, tables
        replaced |= effect.replaces if staging is None else effect.replaces & staging


def _stale_steps(workload: Workload, new_needs: set[tuple[str, str]]) -> dict[str, str]:
    """Finished steps that now wait for a remaining one, each with that one."""
    steps = {step.name: step for step in workload.tree.root.walk()}
    loaded = {loader.name for loader in workload.finished if loader.name in workload.work} - {*workload.marked}
    kept = loaded.difference(workload.open_steps)
    stale: dict[str, str] = {}
    for name, first in sorted(new_needs):
        if first in workload.open_steps and any(step.name in kept for step in steps[name].walk()):
            stale.setdefault(name, first)
    return stale
