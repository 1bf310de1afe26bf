"""Which loaders go by a kept value, so that it does not move past rows that one of them has yet to load."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from hashlib import sha256
from typing import Any

from msgspec import Struct

from loadplan.compiler.compiler import switched_on
from loadplan.compiler.programs import ProgramReader
from loadplan.databases.receipts import written_names
from loadplan.engine.engine import Engine
from loadplan.model.errors import RefusedError
from loadplan.model.project import Catalog
from loadplan.model.states import SUCCEEDED
from loadplan.model.topology import Topology
from loadplan.model.tree import Kept, Scope, Step, Tree
from loadplan.model.variables import mentioned
from loadplan.scenarios.program import Program, Programs

MAX_TABLES = 50  # that a mark names


class KeptUse(Struct):
    """How a run uses a kept variable. Its code and its tables are how it is known again after a rename."""

    topology: Topology
    keeps_history: bool
    binders: set[str]  # the steps that may store a value
    steps: set[str]  # the leaves that see it, or a value that comes from it
    readers: list[str]  # those that go by the stored value
    code: str  # a digest of what they run, without the variable's name; "" if there are none
    tables: list[str] | None  # that they write; None if unknown
    programs: dict[str, Program]  # of those leaves, also of the finished ones
    templates: list[tuple[str, str | None]]  # each binder that has a `set` for it, with the text

    @property
    def is_bound(self) -> bool:
        return bool(self.binders)


def guard_watermarks(engine: Engine, programs: Programs, reader: ProgramReader) -> dict[Kept, KeptUse]:
    """Fills `programs.readers`, and returns the kept variables that the plan uses.

    A value that several loaders share is wrong whether it moves without one or stays.
    """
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
            refuse_some_off(readers, on, step.name, name)
    return _uses(tree, code, programs.readers, reader)


def refuse_some_off(loaders: Collection[str], on: Collection[str], binder: str, name: str) -> None:
    """`loaders` share the kept variable `name`, which the step `binder` is about to move."""
    off, others = ([each for each in loaders if (each in on) == side] for side in (False, True))
    if off and others:
        raise RefusedError(
            f"{off[0]} is switched off, and shares the kept value of '{name}' with {others[0]}. If "
            f"{binder} moves it, {off[0]} misses rows for good; if it stays, {others[0]} gets some twice. "
            f"Switch {off[0]} on, or keep a variable for each loader. "
            "If you remove it from the plan instead, its rows are not loaded."
        )


def _uses(tree: Tree, code: Programs, readers: Mapping[Kept, list[str]], reader: ProgramReader) -> dict[Kept, KeptUse]:
    users: dict[Kept, dict[str, Step]] = defaultdict(dict)
    binders: dict[Kept, set[str]] = defaultdict(set)
    assigned: dict[Kept, list[tuple[str, str | None]]] = defaultdict(list)
    scopes, templates = dict[Kept, Scope](), defaultdict[str, set[str]](set)
    steps, read = {step.name: step for step in tree.root.walk()}, cache(lambda program: set(reads(program)))
    for step in tree.steps():
        scope, program = tree.scopes[step.scope], code.steps.get(step.name)
        queries = filter(None, (code.refreshes.get((step.scope, name)) for name in step.refresh))
        binds, seen = {*step.binds, *(flow_bindings(program) if program else ())}, read(program) if program else set()
        other = {step.variable or "", *mentioned(str(step.set)), *(name for query in queries for name in query.uses)}
        for name, template in step.set:
            templates[name].add(template or "")
        for name in (name for name in binds | seen | other if name in scope.variables and scope.variables[name].keep):
            scopes[kept := scope.kept(name)] = scope
            users[kept] |= {step.name: step} if name in seen else {}
            binders[kept] |= {step.name} if name in binds else set()
            given = (*step.set, *(pair for part in _flow_parts(program) for pair in part.set)) if program else step.set
            assigned[kept] += ((step.name, template) for each, template in given if each == name)
    found = {}
    for kept, scope in scopes.items():
        name, leaves = kept[2], users[kept] | {each: steps[each] for each in readers.get(kept, ())}
        parts = {(part, step.scope) for step in leaves.values() for part in code.steps[step.name].walk()}
        found[kept] = KeptUse(
            reader.topology(scope.context),
            scope.variables[name].keep == "history",
            binders[kept],
            set(leaves),
            readers.get(kept, []),
            _digest({_outline(part, tree.scopes[key], templates, name) for part, key in parts}),
            _tables({part for part, _ in parts}),
            {each: code.steps[each] for each in leaves},
            assigned[kept],
        )
    return found


def _outline(part: Program, scope: Scope, templates: Mapping[str, set[str]], name: str) -> str:
    """All that tells its work from that of the same script in another plan, such as one for another region."""
    others = sorted(scope.variables.keys() & set(reads(part)) - {name})
    defaults = {each: variable.default for each in others if not (variable := scope.variables[each]).secret}
    values = [(each, defaults.get(each), sorted(templates.get(each, ()))) for each in others]
    text = repr((part.text.strip(), part.connection and part.connection.name, sorted(part.schemas.items()), values))
    return re.sub(rf"(\$\{{?){name}\b", r"\1", text)


def _digest(outlines: set[str]) -> str:
    return sha256("\n".join(sorted(outlines)).encode()).hexdigest()[:24] if outlines else ""


def _tables(parts: set[Program]) -> list[str] | None:
    tables: set[str] = set()
    for part in (part for part in parts if part.writes and not part.parts):
        statements = [each.text for each in part.script.statements] if part.script else []
        names = {name[-1].lower() for name in written_names(statements, part.script.dialect)} if part.script else set()
        tables |= names
        if not names or len(tables) > MAX_TABLES:
            return None
    is_mapped = any(part.bulk for part in parts)
    return sorted(tables) if tables and not is_mapped else None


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
    for part in _flow_parts(program):
        yield from filter(None, (*dict(part.set), *dict(part.refresh), part.increment))


def _flow_parts(program: Program) -> Iterator[Any]:
    return (part for each in program.walk() for part in getattr(each.routine, "parts", ()))
