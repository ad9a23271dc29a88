"""An agent's tools by name, and the checking of a call's arguments against their schemas."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from omk_agent_core.messages import ToolCall
from omk_agent_core.models import ToolSpec
from omk_agent_core.records import JsonObject
from omk_agent_core.tools import Tool, ToolError

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

_MENDING_ROUNDS = 4
"""Each round mends one more depth of JSON that was sent as a string."""
_ERRORS_SHOWN = 8
_JSON_TYPES = {
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    list: {"array"},
    dict: {"object"},
}


class Toolbox:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools = tuple(tools)
        self.specs = tuple(ToolSpec(t.name, t.description, t.parameters) for t in self.tools)
        self._by_name: dict[str, Tool] = {}
        self._validators: dict[str, Validator] = {}
        for tool in self.tools:
            if tool.name in self._by_name:
                raise ValueError(f"Two tools are named {tool.name!r}.")
            self._by_name[tool.name] = tool

    def prepare(self, call: ToolCall) -> tuple[Tool, JsonObject]:
        """The call's tool and a valid copy of its arguments, or a `ToolError` for the model."""
        tool = self._by_name.get(call.name)
        if tool is None:
            names = ", ".join(self._by_name) or "none"
            raise ToolError(f"There is no tool named {call.name!r}. The tools are: {names}.")
        if call.arguments_error:
            raise ToolError(f"The call did not run. {call.arguments_error}")
        args = copy_json(call.arguments)
        if tool.prepare_arguments:
            args = tool.prepare_arguments(args)
        validator = self._validator(tool)
        try:
            for _ in range(_MENDING_ROUNDS):
                if validator.is_valid(args):
                    return tool, args
                for error in list(_leaves(validator.iter_errors(args))):
                    _mend(args, error)
            self.validate(tool, args)
        except UnicodeEncodeError as error:
            half = f"{error.object[error.start]!a} is half of a surrogate pair"
            raise ToolError(f"Invalid arguments for {tool.name}: {half}.") from None
        return tool, args

    def validate(self, tool: Tool, args: JsonObject) -> None:
        if not isinstance(args, dict):
            raise ToolError(f"The arguments for {tool.name} must be an object.")
        if errors := list(self._validator(tool).iter_errors(args)):
            lines = "".join(f"\n- {_describe(error)}" for error in errors[:_ERRORS_SHOWN])
            raise ToolError(f"Invalid arguments for {tool.name}:{lines}")

    def _validator(self, tool: Tool) -> "Validator":
        if tool.name not in self._validators:
            from jsonschema_rs import validator_for

            try:
                # Offline: a `$ref` in someone else's schema must not make us fetch an address.
                self._validators[tool.name] = validator_for(tool.parameters, offline=True)
            except ValueError as error:
                problem = str(error).partition("\n")[0]
                raise ToolError(f"The schema of {tool.name} is not valid: {problem}") from error
        return self._validators[tool.name]


def copy_json(value: Any) -> Any:
    """A deep copy, in which 5.0 is 5: JSON Schema calls both integers, but Python does not."""
    if isinstance(value, dict):
        return {key: copy_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [copy_json(item) for item in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value


def _leaves(errors: Iterable["ValidationError"]) -> Iterator["ValidationError"]:
    """The errors, with each failed `anyOf` or `oneOf` replaced by those of its branches."""
    for error in errors:
        branches = getattr(error.kind, "context", None)
        if branches:
            yield from _leaves(inner for branch in branches for inner in branch)
        else:
            yield error


def _mend(args: JsonObject, error: "ValidationError") -> None:
    """Mend the value that `error` is about, if it is a slip with only one reading."""
    if not error.instance_path:
        return
    *parents, key = error.instance_path
    container: Any = args
    try:
        for parent in parents:
            container = container[str(parent) if isinstance(container, dict) else parent]
        key = str(key) if isinstance(container, dict) else key
        value = container[key]
    except LookupError:  # another branch's error has already removed it
        return
    if value is None and isinstance(container, dict):
        del container[key]
    elif value == error.instance:
        container[key] = _converted(value, getattr(error.kind, "types", ()))


def _converted(value: object, expected: Sequence[str]) -> object:
    if type(value) is int and "string" in expected:
        return str(value)
    if not isinstance(value, str):
        return value
    try:
        text = value.lower() if value in ("True", "False") else value
        parsed = copy_json(json.loads(text, parse_constant=str))
    except (ValueError, RecursionError):
        return value
    return parsed if _JSON_TYPES.get(type(parsed), set()).intersection(expected) else value


def _describe(error: "ValidationError") -> str:
    # The message quotes the value, which may be a whole file.
    text = " or ".join(dict.fromkeys(leaf.message for leaf in _leaves([error])))
    if len(text) > 400:
        text = f"{text[:150]} ... {text[-200:]}"
    place = ".".join(map(str, error.instance_path))
    return f"{place}: {text}" if place else text
