"""A request's arguments, held to what its route declares."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from fastapi import HTTPException, Request
from msgspec import inspect

from loadplan.model.errors import InvalidError, unknown
from loadplan.operations.workspace import Workspace
from loadplan.remote.declaring import Route

MAX_NUMBER = 2**53
MAX_NAME = 1000
_NAMES = ("plan", "target", "instance", "context", "connection", "keyword")


def read_arguments(route: Route, request: Request, body: bytes) -> dict[str, Any]:
    """Only those that were given."""
    if route.has_json_body:
        if request.query_params:
            raise InvalidError("this route takes its arguments as a JSON object in the body, and none in the query.")
        try:
            given = msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf") or b"{}", type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InvalidError(f"the body must be a JSON object in UTF-8: {error}.") from None
    else:
        given = dict(_query(route, request))
    fields = route.arguments.__struct_fields__
    for name in given.keys() - fields:
        if name in route.parameters:
            raise InvalidError(f"this route does not take '{name}'. /api/openapi.json says what each route takes.")
        raise InvalidError(unknown("argument", name[:200], fields, "" if fields else "This route takes none."))
    try:
        arguments = msgspec.convert(given, route.arguments, strict=route.has_json_body)
    except msgspec.ValidationError as error:
        raise InvalidError(f"a wrong argument: {error}.") from None
    values = {name: getattr(arguments, name) for name in given}
    for name, value in values.items():
        _check_value(name, value, 0)
    return values | ({route.upload: body} if route.upload else {})


@cache
def _lists(route: Route) -> set[str]:
    def is_list(kind: inspect.Type) -> bool:
        return (
            any(map(is_list, kind.types))
            if isinstance(kind, inspect.UnionType)
            else isinstance(kind, inspect.CollectionType)
        )

    return {each.name for each in msgspec.structs.fields(route.arguments) if is_list(inspect.type_info(each.type))}


def _query(route: Route, request: Request) -> Iterator[tuple[str, Any]]:
    """An empty value is none, as a form sends it."""
    for name in request.query_params:
        values = [value for value in request.query_params.getlist(name) if value]
        if name not in _lists(route) and len(values) > 1:
            raise InvalidError(f"'{name[:200]}' is given twice. Keep one.")
        if values:
            yield name, values if name in _lists(route) else values[0]


def _check_value(name: str, value: object, depth: int) -> None:
    """What no database or file system would take."""
    if depth > 100:
        raise InvalidError(f"'{name}' is nested more than 100 deep.")
    if isinstance(value, str) and ("\0" in value or (name in _NAMES and len(value) > MAX_NAME)):
        raise InvalidError(f"'{name}' holds a NUL character, or is a name of over {MAX_NAME:,} characters.")
    is_number = isinstance(value, int | float) and name != "variables"
    if is_number and not (abs(value) < MAX_NUMBER and math.isfinite(value)):  # type: ignore[arg-type]
        raise InvalidError(f"'{name}' is too large a number.")
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.astuple(value)
    if isinstance(value, dict | list | tuple):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_value(name, each, depth + 1)


def check_target(workspace: Workspace, text: str, *, may_be_past: bool) -> None:
    """An operation takes any folder as a plan. Through a server, only what designers wrote as scenarios may be one."""
    refusal = HTTPException(403, "a server takes only the project's plans, scenarios and folders of scenarios.")
    if Path(text).is_absolute() or ".." in Path(text).parts:
        raise refusal
    if any(len(part.encode()) > 255 for part in Path(text).parts):
        raise InvalidError("that name is too long for a plan.")
    files = workspace.files
    folders = [path.resolve() for path in (Path(text), files.folder / text) if os.path.isdir(path)]  # noqa: PTH112
    if not folders or text in files.plan_files or text in files.scenarios.files:
        return
    if all(any(path.is_relative_to(top.resolve()) for top in files.scenarios.folders) for path in folders):
        if not any(part.startswith((".", "__")) for part in Path(text).parts):  # which hold no scenarios
            return
    elif may_be_past:
        return
    raise refusal
