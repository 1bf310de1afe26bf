"""How long a load takes, found by replaying the engine with recorded durations."""

from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import replace

from loadplan.engine.engine import Engine, Setup
from loadplan.engine.simulation import Simulation
from loadplan.engine.slots import Claims
from loadplan.model.specs import MAX_SESSIONS
from loadplan.model.states import SUCCEEDED, Status, StepState
from loadplan.model.tree import Tree
from loadplan.model.variables import mentioned
from loadplan.operations.history.usual import usual_seconds
from loadplan.repository.records import Instance, Run, StepRecord
from loadplan.repository.repository import Repository

_UNDER_WAY = 2**40  # a priority that no plan can state


def freeze_claims(claims: Mapping[str, Claims]) -> str:
    """Of each leaf, for replays that do not read its code. Claims that hold nothing up are left out."""
    scarce = {c.resource for each in set(claims.values()) for c in each if c.amount > 1 or c.limit < MAX_SESSIONS}
    groups: dict[Claims, list[str]] = {}
    for name, each in claims.items() if scarce else ():
        groups.setdefault(tuple(claim for claim in each if claim.resource in scarce), []).append(name)
    return msgspec.json.encode(list(groups.items())).decode()


class Replay:
    """One run, ready to be played again under other conditions."""

    def __init__(self, repository: Repository, instance: Instance, run: Run) -> None:
        self.run, self.instance = run, instance
        self._frozen = repository.text(instance.tree)
        self.usual = usual_seconds(repository, instance, self.tree())
        groups = msgspec.json.decode(repository.text(run.claims), type=list[tuple[Claims, list[str]]])
        self._claims = {name: claims for claims, names in groups for name in names}
        self._switches = {
            step: each.enabled for step, each in repository.switches(instance.project, instance.plan).items()
        }

    def tree(self) -> Tree:
        """A copy to change at will, in which nothing is tried twice and nothing fails for want of a value."""
        tree = Tree.thaw(self._frozen)
        steps = list(tree.root.walk())
        deciding = {step.variable for step in steps}
        deciding.update(name for step in steps for _, template in step.set for name in mentioned(template or ""))
        for step in steps:
            step.attempts, step.exception, step.only_if_clean = 1, None, False
            step.set = tuple(entry for entry in step.set if entry[0] in deciding)
        for scope in tree.scopes.values():  # secrets are not stored
            scope.variables.update({name: replace(each, nullable=True) for name, each in scope.variables.items()})
        return tree

    def engine(self, tree: Tree, records: Iterable[StepRecord], durations: Mapping[str, float], slots: int) -> Engine:
        """It takes the branches that the run took, and skips what that skipped."""
        states = {record.name: record.state for record in records}
        # A switch may be younger than the run, so it speaks only for the steps that the run has not come to.
        switches = self._switches | {name: True for name, state in states.items() if state.attempt}
        values = {**self.instance.values, "plan_name": tree.plan, "instance_id": "0", "run_number": "0"}
        claims = self._claims
        setup = Setup(
            values,
            self.instance.arguments.variables,
            slots,
            lambda step, _: claims.get(step.name, ()),
            durations,
            switches,
        )
        engine = Engine(tree, setup)
        for node in engine.nodes:
            if state := states.get(node.name):
                status: Status = "skipped" if state.status == "skipped" else "waiting"
                node.state = StepState(status, values=state.values, branch=state.branch)
        return engine

    def expected_end(self, records: list[StepRecord], now: float) -> float | None:
        rest = self.rest(records, now)
        return rest.now if rest else None

    def rest(self, records: list[StepRecord], now: float) -> Simulation | None:
        """Of a run under way, if the plan has a history. A step that is overdue is taken to end at any moment."""
        if not self.usual:
            return None
        tree, states, left = self.tree(), {record.name: record.state for record in records}, dict(self.usual)
        for step in tree.root.walk():
            if step.is_leaf and (state := states[step.name]).status not in ("waiting", "queued"):
                step.priority = _UNDER_WAY
                left[step.name] = (
                    max(left[step.name] - (now - (state.start or now)), 0) if state.status == "running" else 0
                )
        engine = self.engine(tree, records, left, self.run.slots)
        for node in engine.nodes:
            if states[node.name].status in SUCCEEDED:
                node.state = replace(states[node.name])
        failed = {name for name, state in states.items() if state.status == "error"}
        return Simulation(engine, now, failed)
