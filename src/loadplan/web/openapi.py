"""The OpenAPI document, from the routes' declarations and msgspec's schemas."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from types import NoneType
from typing import Any

import msgspec
from fastapi import Response

from loadplan.remote.declaring import PREFIX, Route
from loadplan.remote.wire import EVENTS, STREAM, ErrorReport, Started
from loadplan.web.calling import MAX_KEY

Schema = dict[str, Any]
_BYTES = {"type": "string", "format": "binary"}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A start that repeats one of the same user's keys starts nothing, and reports the first run.",
    "schema": {"type": "string", "maxLength": MAX_KEY},
}


def document(routes: Sequence[Route], url: str, cookie: str) -> Schema:
    kinds = [ErrorReport, *EVENTS.values(), *(each for route in routes for each in (route.arguments, _result(route)))]
    listed, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schemas, paths = dict(zip(kinds, listed, strict=True)), dict[str, Schema]()
    for route in routes:
        operation = _request(route, components, schemas[route.arguments]) | {
            "operationId": route.name,
            "tags": [route.path.split("/")[1]],
            "description": f"{inspect.getdoc(route.operation) or ''}\n\nRole: {route.role}.".lstrip(),
            "x-role": route.role,
            "security": [] if route.role == "anyone" else [{"token": []}, {"session": []}],
            "responses": _success(route, schemas)
            | {
                "default": {
                    "description": "An error.",
                    "content": {"application/json": {"schema": schemas[ErrorReport]}},
                }
            },
        }
        paths.setdefault(PREFIX + route.path, {})[route.method.lower()] = operation
    credentials = {
        "token": {"type": "http", "scheme": "bearer"},
        "session": {"type": "apiKey", "in": "cookie", "name": cookie},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "loadplan", "version": version("loadplan")},
        "servers": [{"url": url}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": credentials},
    }


def _result(route: Route) -> Any:
    if route.starts_a_run:
        return Started
    return bytes if inspect.isclass(route.result) and issubclass(route.result, Response) else route.result


def _request(route: Route, components: Schema, reference: Schema) -> Schema:
    arguments = components[route.arguments.__name__]
    if route.has_json_body:
        body = {"required": bool(arguments["required"]), "content": {"application/json": {"schema": reference}}}
        return {"requestBody": body, "parameters": [_KEY] * route.starts_a_run}
    del components[route.arguments.__name__]
    query = [
        {"name": name, "in": "query", "required": name in arguments["required"], "schema": _without_null(schema)}
        for name, schema in arguments["properties"].items()
    ]
    upload = {"requestBody": {"required": True, "content": {"application/octet-stream": {"schema": _BYTES}}}}
    return {"parameters": query} | (upload if route.upload else {})


def _without_null(schema: Schema) -> Schema:
    """A query has no way to say it."""
    options = [each for each in schema.get("anyOf", [schema]) if each != {"type": "null"}]
    return options[0] if len(options) == 1 else {"anyOf": options}


def _success(route: Route, schemas: dict[Any, Schema]) -> Schema:
    if route.result is NoneType:
        return {"204": {"description": "Done."}}
    schema = _BYTES if _result(route) is bytes else schemas[_result(route)]
    if route.media == STREAM:  # of each event
        data = {
            name: {"contentMediaType": "application/json", "contentSchema": schemas[kind]}
            for name, kind in EVENTS.items()
        }
        events = [
            {"event": {"const": name}, "data": {"type": "string", **data.get(name, {})}} for name in (*EVENTS, "end")
        ]
        schema = {"anyOf": [{"type": "object", "properties": event} for event in events]}
    return {str(route.status): {"description": "The answer.", "content": {route.media: {"schema": schema}}}}
