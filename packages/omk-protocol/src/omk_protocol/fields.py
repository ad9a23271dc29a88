"""The base of every record, and the kinds of field that records are made of."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, TypeAlias, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PlainValidator,
    StrictInt,
    StrictStr,
    ValidationInfo,
    WithJsonSchema,
)
from pydantic.alias_generators import to_camel

from omk_protocol.timestamps import TIMESTAMP_PATTERN, check_timestamp

MAX_DEPTH = 32
TOO_DEEP = f"is nested deeper than {MAX_DEPTH} levels"
# The validation context of a parser. Stored data is held to rules that Python callers are
# spared: it must state its version, and must leave an unset key out rather than give null.
FROM_WIRE = "from-wire"

JsonObject: TypeAlias = dict[str, JsonValue]
Steps: TypeAlias = tuple[str | int, ...]
T = TypeVar("T")


class NestedError(ValueError):
    """A problem that lies some `steps` below the value being checked."""

    def __init__(self, steps: Steps, problem: str) -> None:
        super().__init__(problem)
        self.steps = steps


class Model(BaseModel):
    """An immutable value whose names are snake_case in Python and camelCase on the wire."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        validate_by_name=True,
        defer_build=True,
    )

    def to_wire(self) -> JsonObject:
        """Plain data for `json.dumps`, with unset keys left out."""
        return {
            field.alias or name: _to_wire(value)
            for name, field in type(self).model_fields.items()
            if (value := getattr(self, name)) is not None
        }


def _to_wire(value: Model | tuple[Model | str, ...] | JsonValue) -> JsonValue:
    # Written out because pydantic's serializer refuses text that holds lone surrogates.
    if isinstance(value, Model):
        return value.to_wire()
    if isinstance(value, tuple | list):
        return [_to_wire(item) for item in value]
    if isinstance(value, dict):
        return {key: _to_wire(item) for key, item in value.items()}
    return value


def reject_repeats(ids: Iterable[str], before: Steps = (), after: Steps = ()) -> None:
    """Raise at `before[index].after` for the first id that has been seen already."""
    seen: set[str] = set()
    for index, identifier in enumerate(ids):
        if identifier in seen:
            raise NestedError((*before, index, *after), f"repeats {identifier!r}")
        seen.add(identifier)


def _reject_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _reject_null(value: object, info: ValidationInfo) -> object:
    if value is None and info.context == FROM_WIRE:
        raise ValueError("must be left out rather than null")
    return value


def _whole_float_as_int(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _copy_facts(value: object) -> JsonValue:
    if not isinstance(value, Mapping):
        raise ValueError("must be an object")
    return _copy_json(value, ())


def _copy_json(value: object, steps: Steps) -> JsonValue:
    if len(steps) > MAX_DEPTH:
        raise NestedError(steps, TOO_DEEP)
    if isinstance(value, float) and not math.isfinite(value):
        raise NestedError(steps, "must be a finite number")
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_copy_json(item, (*steps, index)) for index, item in enumerate(value)]
    if not isinstance(value, Mapping):
        raise NestedError(steps, f"must be a JSON value, not {type(value).__name__}")
    if not all(isinstance(key, str) for key in value):
        raise NestedError(steps, "must have only strings as keys")
    return {key: _copy_json(item, (*steps, key)) for key, item in value.items()}


Text = Annotated[
    StrictStr, AfterValidator(_reject_blank), WithJsonSchema({"type": "string", "pattern": r"\S"})
]
Timestamp = Annotated[
    StrictStr,
    AfterValidator(check_timestamp),
    WithJsonSchema({"type": "string", "format": "date-time", "pattern": TIMESTAMP_PATTERN}),
]
Ordinal = Annotated[StrictInt, Field(ge=1), BeforeValidator(_whole_float_as_int)]
Facts = Annotated[JsonObject, PlainValidator(_copy_facts), WithJsonSchema({"type": "object"})]
Omissible = Annotated[T | None, BeforeValidator(_reject_null)]
