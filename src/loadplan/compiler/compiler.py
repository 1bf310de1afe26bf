"""Compiles what a user names: a plan or a scenario."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from loadplan.compiler.graphs import Graphs
from loadplan.compiler.programs import ProgramReader
from loadplan.compiler.steps import TreeBuilder
from loadplan.model.errors import InvalidError, Place, unknown
from loadplan.model.project import PROJECT_FILE, ProjectFiles
from loadplan.model.specs import PlanSpec, StepSpec
from loadplan.model.tree import Step, Tree

_DECLARATIONS = ("scenarios", "connections", "schemas", "agents", "contexts", "variables")


class Target(Struct, frozen=True):
    kind: str  # "plan" or "scenario"
    name: str
    folder: str | None = None


def find_target(files: ProjectFiles, text: str) -> Target:
    """By name, or by the path of its file, as the shell's completion gives it."""
    paths = {files.shown(Path(text).absolute()), files.shown(files.folder / text)}
    for kind in ("plan", "scenario"):
        listing = files.plan_files if kind == "plan" else files.scenarios.files
        if name := text if text in listing else next((name for name, file in listing.items() if file in paths), None):
            return Target(kind, name)
    files.mistakes.raise_any()
    mend = "Add plans/NAME.yaml to the project."
    if not (files.folder / PROJECT_FILE).exists():
        mend = f"There is no {PROJECT_FILE} here or above: go to a project, pass --project, or type 'loadplan init'."
    known = [*files.plan_files, *files.scenarios.files]
    raise InvalidError(unknown("plan or scenario", text, known, "" if files.plan_files else mend))


class Compiler:
    """Mistakes gather in `files.mistakes`, for the caller to raise once it has read the programs too."""

    def __init__(self, files: ProjectFiles, target: Target, db: str | None = None) -> None:
        self.files, self.target = files, target
        self.catalog = files.scenarios
        self.programs = ProgramReader(files, self.catalog, db)
        self.unreadable = False  # the tree lacks what could not be read

    def exists(self) -> bool:
        return self.target.name in (self.files.plan_files if self.target.kind == "plan" else self.catalog.files)

    def tree(self, context: str | None, select: Sequence[str] = (), exclude: Sequence[str] = ()) -> Tree:
        name = self.target.name
        if self.target.kind == "plan":
            plan = self.files.plan(name)
        else:
            place = Place(self.catalog.files[name])
            plan = PlanSpec.at(place, steps=[StepSpec.at(place, run=name)])
        if self.files.spec.lost(*_DECLARATIONS) or plan.lost("variables", "steps"):
            # Every use of a name that could not be read would be blamed, so only the files' form is checked.
            plan = PlanSpec.at(plan.place(), variables=plan.variables)
            select, exclude, self.unreadable = (), (), True
        self.programs.topology(context)
        graphs = Graphs(self.catalog, self.files.mistakes, select, exclude)
        tree = TreeBuilder(self.files, self.catalog, graphs, plan, context).build(name)
        graphs.finish()
        return tree


def switched_on(tree: Tree, switches: Mapping[str, bool]) -> Iterator[Step]:
    """The steps that a new run can reach."""
    stack = [tree.root, *tree.handlers.values()]
    while stack:
        if switches.get((step := stack.pop()).name, step.enabled):
            yield step
            stack.extend(step.children)
