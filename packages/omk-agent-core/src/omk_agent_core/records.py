"""The base of every value that travels through an agent, and its wire form."""

from typing import Any, TypeAlias

import msgspec

JsonObject: TypeAlias = dict[str, Any]


class Record(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """An immutable value. On the wire its names are camelCase and unset keys are left out.

    A default that must still be written is given as a `default_factory`.
    """

    def _wire(self) -> JsonObject:
        wire: JsonObject = msgspec.to_builtins(self)
        return wire


def to_wire(record: Record) -> JsonObject:
    """The record as plain data, ready for `json.dumps`."""
    return record._wire()
