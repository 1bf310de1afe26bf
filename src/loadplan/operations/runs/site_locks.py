"""Locks that go by the database, since two contexts may name the same one."""

from hashlib import sha256

from loadplan.model.topology import MEMORY
from loadplan.model.tree import Step
from loadplan.operations.runs.launch import Launch
from loadplan.operations.runs.targets import default_connection
from loadplan.operations.runs.watermarks import reads
from loadplan.scenarios.program import Program


def site_locks(launch: Launch) -> set[str]:
    """Like those of a context, for each step that writes a database. Each reads after "both"."""
    tree, project, names = launch.engine.tree, launch.instance.project, set()
    for step in tree.root.walk():
        program = launch.programs.steps.get(step.name)
        is_writer = program and (program.writes if step.writes is None else step.writes)
        if program and is_writer and (site := _site(launch, step, program)):
            names.add(f"are runs of {tree.plan} in {project} on one database ({site})")
            if step.scenario:
                names.add(f"run {program.place.file} of {project} on one database ({site})")
    return names


def _site(launch: Launch, step: Step, program: Program) -> str | None:
    """A digest of the databases, schemas and context's values that tell which rows it loads, and where to."""
    scope, topology = launch.engine.tree.scopes[step.scope], program.topology
    connections = filter(None, (default_connection(topology), *(part.connection for part in program.walk())))
    if not (databases := sorted({each.identity for each in connections} - {MEMORY})):
        return None
    values = {}
    for name in sorted(scope.variables.keys() & set(reads(program))):
        variable = scope.variables[name]
        if name == "context":
            values[name] = scope.context
        elif not (variable.keep or variable.secret):
            values[name] = launch.values[name] if name in launch.engine.setup.given else variable.default
    return sha256(repr((databases, sorted(topology.schemas.items()), values)).encode()).hexdigest()[:12]
