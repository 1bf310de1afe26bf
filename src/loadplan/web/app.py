"""Puts the web application together."""

import time
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from contextlib import asynccontextmanager
from functools import cache

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute

from loadplan.operations.project import Project
from loadplan.remote import routes as operations
from loadplan.remote.declaring import Need
from loadplan.web import events, pages, probes, signing
from loadplan.web.calling import router_of
from loadplan.web.errors import explain
from loadplan.web.gate import Gate, Guard
from loadplan.web.hub import Hub
from loadplan.web.metrics import Metrics
from loadplan.web.openapi import document
from loadplan.web.served import Served
from loadplan.web.shield import Shield

ROUTES = [*operations.ROUTES, *events.ROUTES, *signing.ROUTES, *probes.ROUTES]


def create_app(
    project: Project,
    url: str,
    *,
    hosts: Collection[str] = (),
    routers: Iterable[APIRouter] = (),
    last_tick: Callable[[], float | None] | None = None,
) -> FastAPI:
    """`url` is where users reach it, and `hosts` are its other names. `last_tick` is a hosted scheduler's.

    Every route of `routers` states its role with `needs`. `app.state` has `served` and `gate` for them.
    """
    served = Served(project, url)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        served.reuse.close()

    app = FastAPI(openapi_url=None, redirect_slashes=False, lifespan=lifespan)
    state = app.state
    state.served, state.gate, state.hub, state.metrics = served, Gate(served), Hub(served), Metrics(served, last_tick)
    state.last_tick, state.started = last_tick, time.time()
    app.openapi = cache(lambda: document(ROUTES, served.url, state.gate.cookie))  # type: ignore[method-assign]
    for router in (router_of(ROUTES), *routers, pages.router):
        for route in router.routes:
            role_of(route)
            app.router.routes.append(route)
    app.add_exception_handler(HTTPException, _explain)
    app.add_exception_handler(RequestValidationError, _explain)
    app.add_middleware(Shield, served, hosts, state.metrics)
    return app


def role_of(route: BaseRoute) -> Need:
    guards = [each.dependency for each in getattr(route, "dependencies", ()) if isinstance(each.dependency, Guard)]
    if not guards:
        raise TypeError(f"{route} states no role. Give it dependencies=[needs(ROLE)].")
    return guards[-1].role


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = HTTPException(400, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()))
    elif isinstance(error, HTTPException) and (error.status_code, error.detail) in _UNROUTED:
        error.detail = "there is no such route. /api/openapi.json lists them, with their methods."
    return explain(error)


_UNROUTED = {(404, "Not Found"), (405, "Method Not Allowed")}
