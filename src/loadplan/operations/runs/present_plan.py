"""An instance's plan as the project has it now, also after the plan or some of its scripts were renamed."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec import Struct

from loadplan.compiler.compiler import Compiler, Target
from loadplan.model.tree import Step, Tree
from loadplan.repository.records import Instance
from loadplan.repository.repository import Repository


class PresentPlan(Struct):
    tree: Tree
    compiler: Compiler  # that has compiled it
    renamed: dict[str, str]  # the instance's name for a step, and the present one


def present_tree(
    repository: Repository, compiler: Compiler, instance: Instance, frozen: Tree, switches: Mapping[str, bool]
) -> PresentPlan | None:
    """None if it is gone."""
    if compiler.exists():
        present: PresentPlan | None = _compile(compiler, instance, switches)
    else:
        present = _renamed_plan(repository, compiler, instance, frozen, switches)
    if present:
        present.renamed = _renamed_steps(repository, compiler, instance, frozen, present.tree)
    return present


def _compile(compiler: Compiler, instance: Instance, switches: Mapping[str, bool]) -> PresentPlan:
    select, exclude = instance.arguments.select, instance.arguments.exclude
    tree = compiler.tree(instance.context, select, exclude, switches, order_matters=False)
    return PresentPlan(tree, compiler, {})


def _renamed_plan(
    repository: Repository, compiler: Compiler, instance: Instance, frozen: Tree, switches: Mapping[str, bool]
) -> PresentPlan | None:
    """The only plan that has never run, and has the same steps with the same code, but for those that failed."""
    if instance.arguments.kind != "plan":
        return None
    records = repository.steps(repository.latest_run(instance))
    failed = {record.name for record in records if record.state.status == "error"}

    def outline(tree: Tree) -> dict[str, object]:
        return {s.name: (s.kind, s.scenario, None if s.name in failed else s.code) for s in tree.root.walk()}

    found = []
    for name in compiler.files.plan_files.keys() - repository.plans(instance.project):
        other = Compiler(compiler.files.again(), Target("plan", name), compiler.survey, compiler.programs.db)
        present = _compile(other, instance, switches)
        if not other.files.mistakes.found and outline(present.tree) == outline(frozen):
            found.append(present)
    has_evidence = any(step.is_leaf and (step.scenario or step.name not in failed) for step in frozen.root.walk())
    return found[0] if len(found) == 1 and has_evidence else None


def _renamed_steps(
    repository: Repository, compiler: Compiler, instance: Instance, frozen: Tree, current: Tree
) -> dict[str, str]:
    """Pairs a step whose script is gone with a new one beside it: by code, by file name, or as the only two left."""
    reader, then, now = compiler.programs, _scripts(frozen), _scripts(current)
    lost = {name: each for name, each in then.items() if name not in now and not reader.source(each[1])}
    if not lost:
        return {}
    added = {name: each for name, each in now.items() if name not in then}
    ran = {each.step: repository.text(each.code) for each in repository.sessions(instance.id) if each.step in lost}
    code = ran | {name: source.text for name, (_, step) in added.items() if (source := reader.source(step))}
    file_names = {name: name.rpartition("/")[2] for name in (*lost, *added)}
    renamed = {}
    for trait in (code, file_names, dict.fromkeys(file_names, "")):
        alike: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name, (parent, _) in (lost | added).items():
            if name in trait:
                alike[parent, trait[name]].append(name)
        for names in alike.values():
            if len(names) == 2 and names[0] in lost and names[1] in added:
                renamed[names[0]] = names[1]
                del lost[names[0]], added[names[1]]
    return renamed


def _scripts(tree: Tree) -> dict[str, tuple[str, Step]]:
    """The steps that run a scenario, each with its parent's name."""
    return {child.name: (step.name, child) for step in tree.root.walk() for child in step.children if child.scenario}
