"""Dry runs: the real engine, with nothing behind it."""

from loadplan.engine.nodes import Node
from loadplan.engine.simulation import Simulation
from loadplan.operations.reports import PlannedStep, Preview
from loadplan.operations.runs import admission
from loadplan.operations.runs.all_reasons import showing_all_reasons
from loadplan.operations.runs.keeping import run_values
from loadplan.operations.runs.requests import NewRun, Restart
from loadplan.operations.runs.running import prepare
from loadplan.operations.workspace import Workspace


def preview(workspace: Workspace, request: NewRun | Restart) -> Preview:
    with showing_all_reasons(workspace, request):
        return _preview(workspace, request)


def _preview(workspace: Workspace, request: NewRun | Restart) -> Preview:
    launch = prepare(workspace, request)
    instance, engine, number = launch.instance, launch.engine, launch.after.number + 1 if launch.after else 1
    try:
        passed = admission.Admission(workspace, launch).check_earlier_work()
        launch.notes += [f"Instance {each.id} of {each.plan} is unfinished, and would be abandoned." for each in passed]
    except admission.UnfinishedError as refusal:
        if refusal.resumable is None:
            raise
        launch.notes.append(f"Instance {refusal.resumable} is unfinished, and would be restarted first.")
    if engine.tree.provisional:
        launch.notes.append("A database's catalog cannot be read now, so the real run may find more of an order.")
    if values := run_values(workspace, launch):
        values.preview()
    launch.values |= {"instance_id": str(instance.id), "run_number": str(number)}
    nodes, resuming = list(engine.nodes), {node for node in engine.nodes if node.state.progress}
    settled = {node for node in nodes if node.state.status != "waiting"}
    reasons = {node: node.why for node in nodes}
    simulation = Simulation(engine)
    open_to: dict[Node, str] = {}
    for case in reversed(simulation.open_cases()):
        switched_off = {each for node in case.walk() if not engine.is_enabled(node.step) for each in node.walk()}
        reason = f"depends on {case.step.variable}, which is refreshed in the run"
        open_to |= {node: reason for node in case.walk() if node not in switched_off and node not in settled}

    def planned(node: Node) -> PlannedStep:
        step = PlannedStep(
            node.name,
            node.step.kind,
            node.parent.name if node.parent else None,
            [n.step for n in node.step.needs],
            "skip",
            node.state.reason,
        )
        if node in open_to:
            step.action, step.reason = "maybe", open_to[node]
        elif node not in settled and node.failure and node.failure.origin == node.name:
            step.action, step.reason = "fail", node.state.error
        elif node not in settled and node.state.attempt:
            step.action = "resume" if node in resuming else "run"
            step.reason = node.why if node.step.kind == "case" else reasons[node]
        return step

    will_run = dict.fromkeys(node.name for node in simulation.sessions if node not in open_to and not node.in_handler)
    return Preview(instance.plan, instance.id or None, number, list(will_run), list(map(planned, nodes)), launch.notes)
