"""The routes that tell of the server itself."""

import time
from typing import Any, Literal

from fastapi import HTTPException
from msgspec import Struct
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from loadplan.remote.declaring import Route
from loadplan.web.calling import Call

SILENT_SECONDS = 120  # a scheduler that has not looked at its schedules for so long is stuck


class Health(Struct):
    status: Literal["ok"]


def health(call: Call) -> Health:
    """Answers 503 if the repository is out of reach or the scheduler is stuck."""
    with call.gate.workspace() as workspace:
        workspace.repository.store.format()
    state = call.request.app.state
    if state.last_tick and time.time() - (state.last_tick() or state.started) > SILENT_SECONDS:
        raise HTTPException(503, "the scheduler is stuck. The server's log may say why.")
    return Health("ok")


def metrics(call: Call) -> bytes:
    """For Prometheus."""
    return generate_latest(call.request.app.state.metrics.registry)


def description(call: Call) -> dict[str, Any]:
    """This document."""
    document: dict[str, Any] = call.request.app.openapi()
    return document


ROUTES = [
    Route("GET", "/health", "anyone", health),
    Route("GET", "/metrics", "viewer", metrics, media=CONTENT_TYPE_PLAIN_0_0_4),
    Route("GET", "/openapi.json", "viewer", description),
]
