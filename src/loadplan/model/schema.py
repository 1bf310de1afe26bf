"""JSON Schemas of the project file and of plans, for editors."""

from typing import Any, Literal

import msgspec

from loadplan.model.decoding import INTERNAL_FIELDS, Duration
from loadplan.model.scenarios import ScenarioSpec
from loadplan.model.specs import PlanSpec, ProjectSpec

FileKind = Literal["plan", "project", "scenario"]
_SCALAR = {"type": ["string", "number", "boolean"]}


def json_schema(kind: FileKind) -> dict[str, Any]:
    schema = msgspec.json.schema(
        {"plan": PlanSpec, "project": ProjectSpec, "scenario": ScenarioSpec}[kind], schema_hook=_custom
    )
    for definition in schema["$defs"].values():
        fields = definition["properties"]
        definition["properties"] = {key: _loosen(value) for key, value in fields.items() if key not in INTERNAL_FIELDS}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _custom(hint: type) -> dict[str, Any]:
    return {"type": ["string", "number"], "pattern": "^[0-9]"} if hint is Duration else dict(_SCALAR)


def _loosen(schema: dict[str, Any]) -> dict[str, Any]:
    """Accept what the reader accepts: an editor's YAML sees numbers where we see text, and one item is a list."""
    schema = {key: value for key, value in schema.items() if key != "default" or value not in (None, [], {})}
    if "anyOf" in schema:
        schema["anyOf"] = [_loosen(option) for option in schema["anyOf"]]
    elif schema.get("type") == "string":
        schema |= _SCALAR
    elif schema.get("type") == "object":
        schema["type"] = ["object", "null"]
        schema["additionalProperties"] = {"anyOf": [_loosen(schema["additionalProperties"]), {"type": "null"}]}
    elif schema.get("type") == "array":
        schema["items"] = _loosen(schema["items"])
        if "$ref" not in schema["items"]:
            schema["type"] = ["array", *_SCALAR["type"]]
    return schema
