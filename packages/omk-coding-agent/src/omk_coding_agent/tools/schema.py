"""Shorthand for the JSON Schemas of the built-in tools."""

from omk_agent_core.records import JsonObject


def arguments(required: JsonObject, optional: JsonObject | None = None) -> JsonObject:
    schema = {"type": "object", "properties": required | (optional or {})}
    return {**schema, "required": list(required)} if required else schema


def string(description: str = "", *, non_empty: bool = False) -> JsonObject:
    return _typed("string", description) | ({"minLength": 1} if non_empty else {})


def count(description: str, *, minimum: int = 1) -> JsonObject:
    return _typed("integer", description) | {"minimum": minimum}


def flag(description: str = "") -> JsonObject:
    return _typed("boolean", description)


def _typed(name: str, description: str) -> JsonObject:
    return {"type": name, "description": description} if description else {"type": name}
