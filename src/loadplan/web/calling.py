"""Turns a declared route into one that FastAPI serves."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import NoneType
from typing import Any
from urllib.parse import unquote

import msgspec
from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from loadplan.model.errors import InvalidError
from loadplan.model.roles import includes
from loadplan.operations.access.redaction import redacted
from loadplan.operations.access.reports import Caller
from loadplan.operations.project import Project
from loadplan.operations.reports import Event, Notice
from loadplan.remote.declaring import PREFIX, Route
from loadplan.remote.wire import Started
from loadplan.web.errors import answer
from loadplan.web.gate import Gate, needs
from loadplan.web.reading import check_target, read_arguments
from loadplan.web.served import Served

MAX_KEY = 200


@dataclass
class Call:
    """What an operation gets in place of a Project if it names its first parameter `call`."""

    request: Request
    context: str | None = None
    reply: Response = field(default_factory=Response)  # its cookies go out with the answer

    @property
    def served(self) -> Served:
        served: Served = self.request.app.state.served
        return served

    @property
    def gate(self) -> Gate:
        gate: Gate = self.request.app.state.gate
        return gate

    @property
    def caller(self) -> Caller:
        caller: Caller = self.request.state.caller
        return caller

    @property
    def is_viewer(self) -> bool:
        """Whether text that may quote data is withheld from the caller."""
        caller: Caller | None = self.request.state.caller
        return not (caller and includes(caller.role, "operator"))

    @property
    def project(self) -> Project:
        return self.served.project(self.caller.user, self.context, is_viewer=self.is_viewer)


def router_of(routes: Iterable[Route]) -> APIRouter:
    router = APIRouter(prefix=PREFIX)
    for route in routes:
        guard = needs(route.role, route.most_bytes)
        router.add_api_route(route.path, Endpoint(route).handle, methods=[route.method], dependencies=[guard])
    return router


class Endpoint:
    def __init__(self, route: Route) -> None:
        self.route = route

    async def handle(self, request: Request) -> Response:
        body = await request.body()  # only now, for a caller who has passed the guard
        return await run_in_threadpool(self._answer, request, body)

    def _answer(self, request: Request, body: bytes) -> Response:
        route, arguments = self.route, read_arguments(self.route, request, body)
        call = Call(
            request, arguments.get("context") if "context" in route.parameters else arguments.pop("context", None)
        )
        result = perform(call, route, arguments)
        if isinstance(result, Response):
            return result
        if route.result is NoneType:
            response = Response(status_code=204)
        elif isinstance(result, bytes):
            response = Response(result, route.status, media_type=route.media)
        else:
            response = answer(result, route.status)
        response.raw_headers += [header for header in call.reply.raw_headers if header[0] == b"set-cookie"]
        return response


def perform(call: Call, route: Route, arguments: dict[str, Any]) -> Any:
    """Call the operation as a server must: within the project, detached, and with the caller's own keys."""
    for name in ("target", "plan"):
        if isinstance(text := arguments.get(name), str):
            with call.served.workspace() as workspace:
                workspace.use_version(arguments.get("version"))
                # A folder that was run on the machine itself has a history under its name.
                is_past = name == "plan" and text in workspace.repository.plans(workspace.project)
                check_target(workspace, text, may_be_past=is_past)
    if route.audit_as and not arguments.get("dry_run"):  # beforehand, since one that fails may have changed something
        with call.served.workspace(call.caller.user) as workspace:
            action = route.audit_as.format_map(defaultdict(lambda: "-", arguments))
            workspace.repository.audit(workspace.actor, action, workspace.project, arguments.get("plan"), None)
    notices: list[str] = []

    def hear(event: Event) -> None:
        notices.extend([event.text] if isinstance(event, Notice) else [])

    ours = {"detach": True, "on_event": hear, "key": start_key(call) if "key" in route.parameters else None}
    arguments |= {name: value for name, value in ours.items() if name in route.parameters}
    result = route.operation(call if "call" in route.signature.parameters else call.project, **arguments)
    if route.starts_a_run:
        return Started(**msgspec.structs.asdict(result), notices=notices)
    return redacted(result) if call.is_viewer else result


def start_key(call: Call) -> str | None:
    """Apart from other users' keys, and from those by which a schedule fires once."""
    key = unquote(call.request.headers.get("idempotency-key", "")).strip()
    if len(key) > MAX_KEY or not key.isprintable():
        raise InvalidError(f"an Idempotency-Key is up to {MAX_KEY} printable characters.")
    return f"http {call.caller.user} {key}" if key else None
