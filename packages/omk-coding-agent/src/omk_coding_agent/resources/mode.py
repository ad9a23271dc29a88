"""The governor's mode. It is all of the governor that a short run reads."""

import os
from typing import Literal, TypeAlias, cast, get_args

Mode: TypeAlias = Literal["off", "observe", "adaptive", "strict"]

SECTION = "resourceGovernor"
ENFORCING = ("adaptive", "strict")
_VARIABLE = "OMK_RESOURCE_GOVERNOR"


def read_mode(section: object) -> tuple[Mode, list[str]]:
    """The first valid choice of the variable, `enabled` and `mode`; and what was invalid."""
    given = section if isinstance(section, dict) else {}
    choices = (
        (_VARIABLE, os.environ.get(_VARIABLE, "").strip().lower() or None),
        (f"{SECTION}.enabled", "off" if given.get("enabled") is False else None),
        (f"{SECTION}.mode", given.get("mode")),
    )
    valid = [cast(Mode, value) for _, value in choices if value in get_args(Mode)]
    errors = [
        f"{name} must be one of {', '.join(get_args(Mode))}; {value!r} is ignored."
        for name, value in choices
        if value not in (None, *get_args(Mode))
    ]
    return (valid[0] if valid else "observe"), errors
