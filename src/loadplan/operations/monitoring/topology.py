"""Connections, schemas and agents, as each context resolves them."""

from collections.abc import Callable

from loadplan.model.errors import InvalidError, unknown
from loadplan.model.topology import Topology, UnresolvedError
from loadplan.operations.heads import runnable_files
from loadplan.operations.monitoring.reports import ContextReport, Resolved
from loadplan.operations.reports import ConnectionCheck
from loadplan.operations.workspace import Workspace


def topology(workspace: Workspace) -> list[ContextReport]:
    files = runnable_files(workspace)
    files.mistakes.raise_any()

    def report(each: Topology) -> ContextReport:
        connections = [_resolved(name, lambda name: each.connection(name).shown_url) for name in each.connection_names]
        schemas = [_resolved(name, each.schema) for name in each.schemas]
        return ContextReport(each.context, connections, schemas, each.agents)

    return [report(Topology(files.spec, files.home, context)) for context in [None, *files.spec.contexts]]


def _resolved(name: str, resolve: Callable[[str], str]) -> Resolved:
    try:
        return Resolved(name, resolve(name), None)
    except UnresolvedError as error:
        return Resolved(name, None, str(error))


def try_connection(workspace: Workspace, name: str, context: str | None) -> ConnectionCheck:
    from loadplan.operations.inspecting.adhoc import check_named

    files = runnable_files(workspace)
    files.mistakes.raise_any()
    names = Topology(files.spec, files.home, context)
    if name not in names.connection_names:
        raise InvalidError(unknown("connection", name, names.connection_names))
    return check_named(files.home, names, name)
