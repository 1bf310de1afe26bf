"""Compiles what a user names: a plan, a scenario or a folder of scripts."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from loadplan.compiler.graphs import Graphs
from loadplan.compiler.lineage.survey import Survey
from loadplan.compiler.lineage.tracing import Lineage
from loadplan.compiler.programs import ProgramReader, catalog_of
from loadplan.compiler.replaced_rows import check_replaced_rows
from loadplan.compiler.steps import TreeBuilder
from loadplan.databases.folder import absolute
from loadplan.model.errors import InvalidError, Place, unknown
from loadplan.model.project import LANGUAGES, PROJECT_FILE, Catalog, ProjectFiles
from loadplan.model.specs import PlanSpec, StepSpec
from loadplan.model.tree import Step, Tree

if TYPE_CHECKING:
    from loadplan.compiler.observed.graph import GraphInputs

_DECLARATIONS = ("scenarios", "connections", "schemas", "agents", "contexts", "variables")


class Target(Struct, frozen=True):
    kind: str  # "plan", "scenario" or "folder"
    name: str
    folder: str | None = None


def find_target(files: ProjectFiles, text: str) -> Target:
    """By name, or by the path of its file, as the shell's completion gives it."""
    paths = {files.shown(absolute(text)), files.shown(files.folder / text)}
    for kind in ("plan", "scenario"):
        listing = files.plan_files if kind == "plan" else files.scenarios.files
        if name := text if text in listing else next((name for name, file in listing.items() if file in paths), None):
            return Target(kind, name)
    for folder in (absolute(text).resolve(), (files.folder / text).resolve()) if text else ():
        if folder.is_dir() and (not files.version or folder.is_relative_to(files.folder)):
            if not Catalog(files, [folder], only_scenarios=False).files:
                raise InvalidError(f"the folder {text} has no .sql, .sh or .py file to run.")
            return Target("folder", folder.name, files.shown(folder))
    files.mistakes.raise_any()
    if (file := Path(text)).suffix.lower() in LANGUAGES and absolute(file).is_file():
        arguments = shlex.join([str(file.parent), "--select", file.stem])
        raise InvalidError(f"{text} is not one of a project's scenarios. To run it alone, write: {arguments}")
    mend = "Add plans/NAME.yaml to the project."
    if not (files.folder / PROJECT_FILE).exists():
        mend = f"There is no {PROJECT_FILE} here or above: go to a project, pass --project, or type 'loadplan init'."
    known = [*files.plan_files, *files.scenarios.files]
    raise InvalidError(unknown("plan, scenario or folder", text, known, "" if files.plan_files else mend))


class Compiler:
    """Mistakes gather in `files.mistakes`, for the caller to raise once it has read the programs too."""

    def __init__(
        self, files: ProjectFiles, target: Target, survey: Survey, db: str | None = None, agent: str | None = None
    ) -> None:
        self.files, self.target, self.survey = files, target, survey
        self.catalog = catalog_of(files, target.folder)
        has_agents = bool(agent or files.spec.agents or any(each.agents for each in files.spec.contexts.values()))
        self.programs = ProgramReader(files, self.catalog, db, agent, may_delegate=has_agents)
        self.lineage = Lineage(self.programs, survey)
        self.unreadable = False  # the tree lacks what could not be read
        self.notes: list[str] = []
        self.graphs: list[GraphInputs] = []
        self.doubts = files.mistakes  # gets the errors in the order
        self.has_cycle = False

    def exists(self) -> bool:
        if self.target.folder:
            return bool(self.catalog.files)
        return self.target.name in (self.files.plan_files if self.target.kind == "plan" else self.catalog.files)

    def tree(
        self,
        context: str | None,
        select: Sequence[str] = (),
        exclude: Sequence[str] = (),
        switches: Mapping[str, bool] | None = None,
        *,
        order_matters: bool = True,
    ) -> Tree:
        plan, mistakes = self._plan(), self.files.mistakes
        if self.files.spec.lost(*_DECLARATIONS) or plan.lost("variables", "steps"):
            # Every use of a name that could not be read would be blamed, so only the files' form is checked.
            plan = PlanSpec.at(plan.place(), variables=plan.variables)
            select, exclude, self.unreadable = (), (), True
        self.programs.topology(context)
        graphs = Graphs(self.lineage, select, exclude, switches or {}, mistakes if order_matters else mistakes.aside())
        tree = TreeBuilder(self.files, self.catalog, graphs, plan, context).build(self.target.name)
        graphs.finish()
        tree.left_out = tuple(sorted(graphs.left_out))
        self.graphs, self.doubts, self.has_cycle = graphs.inputs, graphs.doubts, bool(graphs.unordered)
        if graphs.guarded or graphs.cleared:
            from loadplan.compiler.reader_guards import check_earlier_fills, guard_whole_plan

            running = {step.name for step in switched_on(tree, graphs.switches)}
            guard_whole_plan(self.lineage, tree, graphs.guarded, running, graphs.doubts)
            check_earlier_fills(self.lineage, tree, graphs.cleared, running, graphs.doubts)
        is_partial = graphs.left_out or not all(graphs.switches.get(s.name, s.enabled) for s in tree.root.walk())
        if graphs.planned and is_partial and not self.has_cycle:
            from loadplan.compiler.lineage.review import leaf_footprints
            from loadplan.compiler.reloads import Reloads

            running = {step.name for step in switched_on(tree, graphs.switches)}
            Reloads(tree.root, graphs.planned, running, partial(leaf_footprints, self.lineage, tree)).check(
                graphs.doubts
            )
        if not self.has_cycle:
            check_replaced_rows(self.lineage, tree, switched_on(tree, graphs.switches), graphs.doubts)
        tree.provisional, self.notes = bool(self.survey.missing), list(dict.fromkeys(graphs.notes))
        return tree

    def _plan(self) -> PlanSpec:
        name, folder = self.target.name, self.target.folder
        if self.target.kind == "plan":
            return self.files.plan(name)
        place = Place(folder, 0) if folder else Place(self.catalog.files[name])
        return PlanSpec.at(place, steps=[StepSpec.at(place, graph=["*"]) if folder else StepSpec.at(place, run=name)])


def switched_on(tree: Tree, switches: Mapping[str, bool]) -> Iterator[Step]:
    """The steps that a new run can reach."""
    stack = [tree.root, *tree.handlers.values()]
    while stack:
        if switches.get((step := stack.pop()).name, step.enabled):
            yield step
            stack.extend(step.children)
