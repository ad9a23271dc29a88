"""The base of the package's own records."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from omk_protocol import JsonObject

T = TypeVar("T")

# A key that is left out when unset. Any other `None` is written as null.
Omissible = Annotated[T | None, Field(exclude_if=lambda value: value is None)]


class Model(BaseModel):
    """An immutable record. `model_validate` reads back what `to_wire` wrote."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", validate_by_name=True, allow_inf_nan=False, defer_build=True
    )

    def to_wire(self) -> JsonObject:
        """Plain data for `json.dumps`."""
        return self.model_dump(mode="json", by_alias=True)


class CamelModel(Model):
    """A record whose keys are camelCase on the wire."""

    model_config = ConfigDict(alias_generator=to_camel)
