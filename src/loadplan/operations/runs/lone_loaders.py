"""A loader that is run apart from the plan which moves its watermark. That plan would load the same rows again."""

from collections.abc import Iterator

from msgspec.structs import replace

from loadplan.compiler.compiler import Compiler, Target
from loadplan.model.errors import LoadplanError, RefusedError
from loadplan.model.tree import Kept, Step, Tree
from loadplan.operations.runs.commands import choices, run_command
from loadplan.operations.runs.launch import Launch
from loadplan.operations.workspace import Workspace
from loadplan.repository.records import Arguments


def refuse_lone_loaders(workspace: Workspace, launch: Launch) -> None:
    """For a new run. One that is given the value has been told which rows to load."""
    scenarios = {step.name: step.scenario for step in launch.engine.tree.root.walk() if step.scenario}
    unmoved = {
        kept: readers
        for kept, use in launch.kept.items()
        if not use.is_bound and kept[2] not in launch.engine.setup.given
        if (readers := scenarios.keys() & use.readers & launch.programs.steps.keys())
    }
    if launch.passes_over or not unmoved:
        return
    from loadplan.operations.runs.workload_reader import WorkloadReader

    loaders = WorkloadReader.of(workspace, launch).of_launch(launch).loaders
    doubling = {loader.name for loader in loaders if loader.effect.doubles}
    unmoved = {kept: readers & doubling for kept, readers in unmoved.items() if readers & doubling}
    for tree in _other_plans(workspace, launch) if unmoved else ():
        for kept, readers in unmoved.items():
            own = {scenarios[name] for name in readers}
            for step in steps_before_move(tree, kept):
                if step.scenario and step.scenario in own:
                    raise unmoved_refusal(launch, step.scenario, kept[2], tree.plan)


def _other_plans(workspace: Workspace, launch: Launch) -> Iterator[Tree]:
    quiet = workspace.files.again()  # their mistakes hold nothing up
    for name in (name for name in quiet.plan_files if name != launch.instance.plan):
        compiler = Compiler(quiet, Target("plan", name, None), workspace.survey(servers=False))
        try:
            yield compiler.tree(launch.instance.context, order_matters=False)
        except LoadplanError:
            continue


def steps_before_move(tree: Tree, kept: Kept) -> list[Step]:
    """Those that the plan runs with the stored value, if it also stores a new one."""
    name = kept[2]
    binders = [step for step in tree.root.walk() if name in step.binds and tree.scopes[step.scope].kept(name) == kept]
    if not binders or tree.scopes[binders[0].scope].variables[name].hand_on:
        return []
    inside = {step.name for binder in binders for step in binder.walk()}
    return [step for step in tree.root.walk() if step.name not in inside]


def unmoved_refusal(launch: Launch, loader: str, variable: str, plan: str) -> RefusedError:
    instance, given = launch.instance, launch.instance.arguments
    arguments = Arguments("plan", db=given.db, db_has_password=given.db_has_password)
    lines = [
        (run_command(replace(instance, plan=plan, arguments=arguments)), "load them, and move it"),
        (f"{run_command(instance)} --fresh", f"only if you then delete those rows, or set '{variable}' past them"),
    ]
    problem = (
        f"{loader} appends rows by the kept value of '{variable}', which this run would not move. "
        f"So the next run of {plan} would load them again."
    )
    return RefusedError(choices(problem, lines))
