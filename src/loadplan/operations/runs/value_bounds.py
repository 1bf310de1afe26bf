"""Which kept values are lower bounds, from which loaders take their rows upwards. Lowering one loads rows again."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from loadplan.compiler.lineage.names import Key
from loadplan.engine.nodes import Node
from loadplan.model.tree import Kept, Tree
from loadplan.model.values import canonical
from loadplan.model.variables import Variable, mentioned
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.workloads import Loader
from loadplan.operations.workspace import Workspace
from loadplan.repository.kept_values import LowerBound
from loadplan.scenarios.program import Program
from loadplan.sql.appends import Append, read_append
from loadplan.sql.conditions import deletes_in
from loadplan.sql.statements import Statement

if TYPE_CHECKING:
    from loadplan.operations.runs.workload_reader import WorkloadReader

# A variable as an upper limit or in a test for equality, on either side, also inside a cast.
NO_LOWER_BOUND = re.compile(r"(?:<[=>]?|(?<![>:])=)\s*(?:\w+\s*\(\s*)*'?\$\{\w+\}|\$\{\w+\}'?\s*(?:>|!?=|<>)")
_HIGHEST = re.compile(r"(?i)\bmax\s*\(")
_MEASURE = re.compile(r"(?i)\b(?:avg|sum|min|median|stddev\w*|percentile\w*|quantile\w*)\s*\(")


class Derivations:
    """The templates and queries that give each variable its values, anywhere in a plan."""

    def __init__(self, tree: Tree) -> None:
        self._texts: dict[str, set[str]] = defaultdict(set)
        for step in tree.steps():
            for name, template in step.set:
                self.add(name, template)
        for scope in tree.scopes.values():
            for name, variable in scope.variables.items():
                self.add(name, variable.refresh)

    def add(self, name: str, text: str | None) -> None:
        self._texts[name].add(text or "")

    def inputs(self, names: Iterable[str]) -> set[str]:
        """These variables, and all that their values come from."""
        found = set(names)
        agenda = list(found)
        for name in agenda:
            new = {each for text in self._texts.get(name, ()) for each in mentioned(text)} - found
            found |= new
            agenda += new
        return found

    def outputs(self, name: str) -> set[str]:
        """This variable, and all whose values come from it."""
        return {name, *(each for each in self._texts if name in self.inputs([each]))}

    def code(self, name: str) -> str:
        return "\n".join(text for each in self.inputs([name]) for text in self._texts.get(each, ()))


class Bounds:
    """It reads the steps' tables only for a value that the run both goes by and stores."""

    def __init__(self, workspace: Workspace, launch: Launch) -> None:
        self.workspace, self.launch = workspace, launch
        self.slow: set[str] = set()  # the tables that could not be measured in time
        self._appends: dict[tuple[str, str], Append | None] = {}

    @cached_property
    def _reader(self) -> "WorkloadReader":
        from loadplan.operations.runs.workload_reader import WorkloadReader

        return WorkloadReader.of(self.workspace, self.launch)

    @cached_property
    def loaders(self) -> list[Loader]:
        return self._reader.of_launch(self.launch).loaders

    @cached_property
    def deleters(self) -> dict[Key, list[Loader]]:
        found: dict[Key, list[Loader]] = {}
        for loader in self.loaders:
            for table in loader.effect.deletes:
                found.setdefault(table, []).append(loader)
        return found

    def append(self, statement: Statement, dialect: str) -> Append | None:
        if (statement.text, dialect) not in self._appends:
            self._appends[statement.text, dialect] = read_append(statement, dialect)
        return self._appends[statement.text, dialect]

    def program(self, loader: Loader) -> Program | None:
        """Also of a step that has finished, or is switched off."""
        launch = self.launch
        if program := launch.programs.steps.get(loader.name):
            return program
        compiler = self._reader.compiler(launch.instance, launch.options.db or launch.instance.arguments.db)
        return compiler.programs.leaf(loader.step, launch.engine.tree.scopes[loader.step.scope])

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return {node.name: node for node in self.launch.engine.root.walk()}

    @cached_property
    def derivations(self) -> Derivations:
        found = Derivations(self.launch.engine.tree)
        for kept, use in self.launch.kept.items():
            for _, template in use.templates:
                found.add(kept[2], template)
        return found

    def variable(self, kept: Kept) -> Variable:
        scopes = self.launch.engine.tree.scopes.values()
        return next(scope.variables[kept[2]] for scope in scopes if scope.kept(kept[2]) == kept)

    def lower_bound(self, kept: Kept) -> LowerBound | None:
        if not (loaders := self.loaders_of(kept)):
            return None
        resets = []
        for step, template in self.launch.kept[kept].templates:
            with suppress(ValueError):  # the step will report it
                if not mentioned(template or ""):
                    resets.append((step, canonical(template, self.variable(kept).type)))
        return LowerBound(resets, self._removers(kept, loaders), kept[2] in self.launch.engine.setup.given)

    def loaders_of(self, kept: Kept) -> list[Loader]:
        """Those that take the rows above the value, and those that take these rows from them."""
        use, code = self.launch.kept[kept], self.derivations.code(kept[2])
        if not use.readers or (_MEASURE.search(code) and not _HIGHEST.search(code)):  # such as a threshold
            return []
        # Code that cannot be read may as well use a number as a count or a rate.
        is_position = self.variable(kept).type in ("date", "timestamp") or bool(_HIGHEST.search(code))
        names, readers = self.derivations.outputs(kept[2]), set(use.readers)

        def takes_rows_above(loader: Loader) -> bool:
            parts = list(use.programs[loader.name].walk())
            if any(part.language in ("shell", "python") for part in parts) and is_position:
                return True
            code = "\n".join(part.text for part in parts if part.script)
            return has_lower_bound(code, names & loader.selects_by)

        found, filled = [], set[Key]()
        for loader in self.loaders:
            if (loader.name in readers and takes_rows_above(loader)) or not filled.isdisjoint(loader.effect.sources):
                found.append(loader)
                filled |= loader.effect.writes
        return found

    def _removers(self, kept: Kept, loaders: list[Loader]) -> list[list[str]]:
        """For each table that collects the loaders' rows: the steps that remove those rows. Empty if one has none."""
        removers: dict[Key, list[str]] = defaultdict(list)
        staging, tables = set[Key](), set[Key]()
        for loader in self.loaders:
            for table in loader.effect.replaces:
                removers[table].append(loader.name)
            staging |= loader.effect.replaces if self._always_runs(self.nodes[loader.name]) else set()
        readers = set(self.launch.kept[kept].readers)
        for loader in loaders:
            if loader.name in readers or loader.effect.sources & tables & staging:
                tables |= loader.effect.writes - loader.effect.clears
        for name, table in self._deletes_above(kept, tables):
            removers[table].append(name)
        # If each run replaces them all, they hold only new rows, unless the run was told where to begin.
        lasting = tables - staging or (tables if kept[2] in self.launch.engine.setup.given else set())
        return [removers[table] for table in sorted(lasting)] if all(map(removers.get, lasting)) else []

    def _deletes_above(self, kept: Kept, tables: set[Key]) -> Iterator[tuple[str, Key]]:
        programs, names = self.launch.kept[kept].programs, self.derivations.outputs(kept[2])
        for loader in (each for each in self.loaders if each.name in programs):
            code = ";".join(part.text for part in programs[loader.name].walk() if part.script)
            for table in tables & loader.effect.deletes:
                if any(has_lower_bound(statement, names) for statement in deletes_in(code, table.name)):
                    yield loader.name, table

    @staticmethod
    def _always_runs(node: Node) -> bool:
        return all(each.step.enabled and each.step.kind != "case" for each in (node, *node.ancestors()))


def has_lower_bound(code: str, names: Collection[str]) -> bool:
    return any(name in names for name in mentioned(NO_LOWER_BOUND.sub("", code)))
