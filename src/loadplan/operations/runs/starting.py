"""Gets a new instance ready. Nothing is written."""

import os
from collections.abc import Sequence

from loadplan.compiler.compiler import Compiler, find_target, switched_on
from loadplan.engine.engine import Engine
from loadplan.model.errors import InvalidError
from loadplan.model.topology import storable_url
from loadplan.model.variables import not_given
from loadplan.operations.runs.keeping import check_selection
from loadplan.operations.runs.launch import (
    Launch,
    assemble,
    check_drivers,
    check_options,
    engine_setup,
    finish_reading,
    given_values,
    needed_values,
    switches_of,
)
from loadplan.operations.runs.requests import NewRun
from loadplan.operations.runs.skipped_loaders import guard_skipped_loaders
from loadplan.operations.runs.spreading import for_agents
from loadplan.operations.runs.target_bounds import refuse_rival_bounds
from loadplan.operations.workspace import Workspace
from loadplan.repository.records import Arguments, Instance

MAX_KEYWORDS = 400  # characters; they are indexed


def prepare_new(workspace: Workspace, request: NewRun) -> Launch:
    workspace.choose_code(request.version)
    return for_agents(workspace, request.version, lambda: _prepare(workspace, request))


def _prepare(workspace: Workspace, request: NewRun) -> Launch:
    files = workspace.files
    target = find_target(files, request.target)
    compiler, switches = (
        Compiler(files, target, workspace.survey(), request.db, request.agent),
        switches_of(workspace, target.name),
    )
    tree = compiler.tree(request.context, request.select, request.exclude, switches)
    if request.may_overlap:
        tree.concurrency = "allow"
    if request.ignores_unfinished:
        tree.unfinished = "ignore"
    if compiler.unreadable:
        files.mistakes.raise_any()
    variables, given = tree.variables(), given_values(request.variables, tree, files.mistakes)
    values = {name: variable.default for name, variable in variables.items()} | given
    steps = list(switched_on(tree, switches))
    programs = compiler.programs.read(tree, steps)
    needed = needed_values(tree, steps, programs)
    for name, variable in variables.items():
        if (
            values[name] is None
            and not variable.keep
            and (variable.required or (variable.unset_env and name in needed))
        ):
            files.mistakes.add(variable.place or tree.root.place, not_given(name, variable))
    check_drivers(programs, files.mistakes)
    check_options(workspace, compiler, request, request.context)
    if request.select or request.exclude:
        check_selection(tree, files.mistakes)
    files.mistakes.raise_any()
    alerts = finish_reading(compiler, tree)

    db = request.db and storable_url(request.db)
    arguments = Arguments(
        target.kind,
        target.folder,
        {name: value for name, value in given.items() if not variables[name].secret},
        tuple(sorted(name for name in given if variables[name].secret)),
        tuple(sorted(request.select)),
        tuple(sorted(request.exclude)),
        db,
        db != request.db,
        request.version,
        request.agent,
        _keywords(request.keywords),
        request.session_name,
    )
    stored = {name: value for name, value in values.items() if value is not None and not variables[name].secret}
    instance = Instance(0, _uuid(), workspace.project, target.name, request.context, arguments, stored, "")
    engine = Engine(tree, engine_setup(workspace, instance, tree, request, values, switches))
    launch = assemble(instance, engine, values, programs, compiler, request, passes_over=request.fresh)
    launch.notes, launch.alerts = compiler.notes, alerts
    if db:
        from loadplan.operations.runs.copy_runs import refuse_split_load

        refuse_split_load(workspace, launch)
    guard_skipped_loaders(workspace, launch)
    refuse_rival_bounds(workspace, launch)
    return launch


def _keywords(given: Sequence[str]) -> tuple[str, ...]:
    keywords = tuple(dict.fromkeys(word for each in given for word in map(str.strip, each.split(",")) if word))
    if len(text := "".join(keywords)) + len(keywords) > MAX_KEYWORDS or not text.isprintable():
        raise InvalidError(f"a start's keywords are up to {MAX_KEYWORDS} printable characters in all.")
    return keywords


def _uuid() -> str:
    digits = os.urandom(16).hex()  # importing uuid costs more than a whole step
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
