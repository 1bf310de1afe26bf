"""Which loaders go by a kept value, so that it does not move past rows that one of them has yet to load."""

import re
from collections.abc import Collection, Iterator, Mapping

from loadplan.compiler.compiler import switched_on
from loadplan.compiler.programs import ProgramReader
from loadplan.engine.engine import Engine
from loadplan.model.errors import RefusedError
from loadplan.model.project import Catalog
from loadplan.model.states import SUCCEEDED
from loadplan.model.tree import Kept, Step, Tree
from loadplan.model.variables import mentioned
from loadplan.scenarios.program import Program, Programs


def guard_watermarks(engine: Engine, programs: Programs, reader: ProgramReader) -> None:
    """Fills `programs.readers`. A value that several loaders share is wrong whether it moves without one or stays."""
    tree, code = engine.tree, programs
    if any(step.is_leaf and step.name not in programs.steps for step in tree.root.walk()):
        files = reader.files.again()  # the mistakes of steps that will not run hold nothing up
        quiet = ProgramReader(files, Catalog(files, reader.catalog.folders), reader.db, may_delegate=True)
        code = quiet.read(tree, tree.root.walk())
    for kept, name in _readers(tree, tree.root, code, {}):
        programs.readers.setdefault(kept, []).append(name)

    done = {node.name for node in engine.nodes if node.state.status in SUCCEEDED}
    on = {step.name for step in switched_on(tree, engine.setup.switches)} | done
    for step in (step for step in tree.root.walk() if step.name in on and step.name not in done):
        own = flow_bindings(code.steps[step.name]) if step.name in code.steps else ()
        for name in (*step.binds, *own):
            readers = programs.readers.get(tree.scopes[step.scope].kept(name), [])
            off, others = ([each for each in readers if (each in on) == side] for side in (False, True))
            if off and others:
                raise RefusedError(
                    f"{off[0]} is switched off, and shares the kept value of '{name}' with {others[0]}. If "
                    f"{step.name} moves it, {off[0]} misses rows for good; if it stays, {others[0]} gets some twice. "
                    f"Switch {off[0]} on, remove it from the plan, or keep a variable for each loader."
                )


def _readers(tree: Tree, step: Step, code: Programs, bound: Mapping[str, set[Kept]]) -> Iterator[tuple[Kept, str]]:
    """`bound` has the variables that steps above have set or refreshed, each with the kept values it comes from."""
    scope = tree.scopes[step.scope]

    def origins(names: Collection[str]) -> set[Kept]:
        kept = {scope.kept(name) for name in names if name not in bound and scope.variables[name].keep}
        return kept.union(*(bound.get(name, ()) for name in names))

    for name, template in step.set:
        bound = {**bound, name: origins(scope.variables.keys() & mentioned(template or ""))}
    for name in (name for name in step.refresh if name not in dict(step.set)):
        query = code.refreshes.get((step.scope, name))
        bound = {**bound, name: origins(scope.variables.keys() & (query.uses if query else ()))}
    # Who sees only the new value, as of a batch number, does not go by the stored one.
    for name in step.binds:
        bound = {**bound, name: bound[name] - {scope.kept(name)}}
    if program := code.steps.get(step.name):
        yield from ((kept, step.name) for kept in origins(scope.variables.keys() & set(reads(program))))
    for child in step.children:
        yield from _readers(tree, child, code, bound)


def reads(program: Program) -> Iterator[str]:
    """Names that it may take the value of from outside. Not all of them are variables."""
    if parts := getattr(program.routine, "parts", None):  # of a procedure or package
        bound: set[str] = set()
        for part in parts:
            operands = (part.evaluate[0], *mentioned(" ".join(part.evaluate[1].operands))) if part.evaluate else ()
            names = [name for each in part.programs() for name in reads(each)]
            names += [name for _, template in part.set for name in mentioned(template or "")]
            yield from {*names, *operands, part.increment or ""} - bound
            bound.update(dict(part.set), dict(part.refresh))
        return
    yield from program.uses
    if program.language == "shell":  # it may pass its environment on
        yield from re.findall(r"\w+", program.text)
    elif program.language not in ("sql", "python"):
        yield from mentioned(
            " ".join((program.text, *(text or "" for _, text in getattr(program.routine, "given", ()))))
        )
    for part in program.parts:
        yield from reads(part)


def flow_bindings(program: Program) -> Iterator[str]:
    """The variables that its packages give a value."""
    for part in (part for each in program.walk() for part in getattr(each.routine, "parts", ())):
        yield from filter(None, (*dict(part.set), *dict(part.refresh), part.increment))
