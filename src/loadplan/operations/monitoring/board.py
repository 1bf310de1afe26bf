"""A run's steps, kept in memory and brought up to date by what the run has written since. All who watch share it."""

from collections import Counter
from functools import lru_cache
from operator import attrgetter
from threading import Lock

from msgspec.structs import replace

from loadplan.model.states import Status
from loadplan.model.tree import LEAF_KINDS, Step, Tree
from loadplan.operations.monitoring.reports import StepRow
from loadplan.operations.reports import Counted
from loadplan.repository.monitoring import Monitor
from loadplan.repository.records import Instance, Run
from loadplan.repository.repository import Repository


class Board:
    """Hold `lock` to use it. A row is never changed once it is handed out."""

    tree: Tree

    def __init__(self) -> None:
        self.lock, self.last_write = Lock(), -1
        self.rows: list[StepRow] = []
        self.steps: list[Step] = []  # as they were frozen, for each row
        self.ids: dict[str | None, int] = {}
        self.children: dict[int | None, list[int]] = {}
        self.loaders: Counter[Status] = Counter()
        self._written: list[int] = []  # for a container, the latest write in or under it

    def update(self, repository: Repository, instance: Instance, run: Run) -> None:
        """Inside the transaction that read `run`."""
        if run.last_write <= self.last_write:
            return
        if not self.steps:
            self.tree = repository.tree(instance)
            self.steps = list(self.tree.root.walk())
        rows, ids, stale = self.rows, self.ids, set[int | None]()
        for found in Monitor(repository.store).steps_written_since(run, self.last_write):
            position, parent = found[2], ids.get(found[1])
            if position == len(self.steps):  # a handler was invoked
                self.steps += self.tree.handlers[self.steps[parent or 0].exception or ""].walk()
            step = self.steps[position]
            in_handler = step.kind == "exception" or (parent is not None and rows[parent].in_handler)
            subject = str(step.condition) if step.condition else step.scenario or step.variable
            row = StepRow(*found[2:], parent, subject, in_handler)  # type: ignore[call-arg]
            is_loader = row.kind in LEAF_KINDS and not in_handler
            if position == len(rows):
                rows.append(row)
                self._written.append(found[0])
                ids[row.name] = position
                self.children.setdefault(parent, []).append(position)
            else:
                self.loaders[rows[position].status] -= is_loader
                rows[position], self._written[position] = row, found[0]
            self.loaders[row.status] += is_loader
            stale.add(parent if row.kind in LEAF_KINDS else position)
        self._sum_up(stale)
        self.last_write = run.last_write

    def _sum_up(self, stale: set[int | None]) -> None:
        containers = set[int]()
        for position in stale:
            while position is not None and position not in containers:
                containers.add(position)
                position = self.rows[position].parent
        for position in sorted(containers, reverse=True):
            if self.rows[position].kind not in LEAF_KINDS and (children := self.children.get(position)):
                parts = [row for row in map(self.rows.__getitem__, children) if row.kind != "exception"]
                totals = {}
                for key in Counted.__struct_fields__:
                    known = [count for count in map(attrgetter(key), parts) if count is not None]
                    totals[key] = sum(known) if known else None
                self.rows[position] = replace(self.rows[position], **totals)
                self._written[position] = max(map(self._written.__getitem__, [position, *children]))

    def since(self, write: int) -> list[StepRow]:
        pairs = zip(self.rows, self._written, strict=True)
        return [row for row, written in pairs if written > write or row.status == "running"]


@lru_cache(maxsize=32)
def board_of(epoch: str) -> Board:
    return Board()
