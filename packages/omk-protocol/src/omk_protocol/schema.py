"""JSON Schema for the wire form of each record."""

from pydantic.json_schema import GenerateJsonSchema

from omk_protocol.fields import JsonObject
from omk_protocol.records import Record


def json_schema(record_type: type[Record]) -> JsonObject:
    """A self-contained schema (draft 2020-12) that accepts all that the record's parser does.

    Rules that relate two fields, and the depth limit, are beyond it: only the parser has those.
    """
    schema = record_type.model_json_schema()
    # `None` for an unset key and a default for a constant are conveniences of Python only.
    for definition in (schema, *schema.get("$defs", {}).values()):
        for key, field in definition["properties"].items():
            field.pop("title", None)
            if field.get("anyOf", [None])[-1] == {"type": "null"}:
                field.update(field.pop("anyOf")[0])
            if "const" in field:
                definition["required"] = [key, *definition.get("required", [])]
            if "const" in field or field.get("default") is None:
                field.pop("default", None)
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema}
