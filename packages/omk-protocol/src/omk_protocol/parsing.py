"""Strict parsers from decoded JSON to records, with errors that say where."""

import json
from collections.abc import Iterable
from typing import TypeVar

from pydantic import ValidationError

from omk_protocol.errors import ProtocolValidationError
from omk_protocol.fields import FROM_WIRE, TOO_DEEP, Model, NestedError, Steps, reject_repeats
from omk_protocol.records import (
    EvaluationResult,
    ExecutionAttempt,
    Observation,
    RuntimeDecision,
    TaskSpec,
    WaiverRecord,
)

M = TypeVar("M", bound=Model)

# pydantic speaks of Python types; whoever reads these errors is looking at JSON.
_PROBLEMS = {
    "missing": "is missing",
    "union_tag_not_found": "is missing",
    "extra_forbidden": "is not a known key",
    "literal_error": "must be {expected}",
    "union_tag_invalid": "must be one of {expected_tags}",
    "model_type": "must be an object",
    "model_attributes_type": "must be an object",
    "tuple_type": "must be an array",
    "string_type": "must be a string",
    "int_type": "must be an integer",
    "bool_type": "must be true or false",
    "too_short": "must not be empty",
    "greater_than_equal": "must be at least {ge}",
    "value_error": "{error}",
}


def parse_task_spec(value: object) -> TaskSpec:
    return parse(TaskSpec, value, "taskSpec")


def parse_execution_attempt(value: object) -> ExecutionAttempt:
    return parse(ExecutionAttempt, value, "executionAttempt")


def parse_observation(value: object) -> Observation:
    return parse(Observation, value, "observation")


def parse_waiver_record(value: object) -> WaiverRecord:
    return parse(WaiverRecord, value, "waiverRecord")


def parse_evaluation_result(value: object) -> EvaluationResult:
    return parse(EvaluationResult, value, "evaluationResult")


def parse_runtime_decision(value: object) -> RuntimeDecision:
    return parse(RuntimeDecision, value, "runtimeDecision")


def parse_observations(values: Iterable[object]) -> tuple[Observation, ...]:
    """Parse observations that are used together, and so must differ in their ids."""
    observations = parse_each(Observation, values, "observations")
    try:
        reject_repeats((seen.observation_id for seen in observations), after=("observationId",))
    except NestedError as error:
        raise ProtocolValidationError(_path("observations", error.steps), str(error)) from None
    return observations


def parse_each(model: type[M], values: Iterable[object], root: str) -> tuple[M, ...]:
    if isinstance(values, str | dict | Model) or not isinstance(values, Iterable):
        raise ProtocolValidationError(root, "must be an array")
    return tuple(parse(model, value, f"{root}[{index}]") for index, value in enumerate(values))


def parse(model: type[M], value: object, root: str) -> M:
    """Read `value` as a `model`, naming it `root` in errors.

    An instance is read again from its wire form, since `model_copy` checks nothing.
    """
    data = value.to_wire() if isinstance(value, Model) else value
    try:
        return model.model_validate(data, context=FROM_WIRE, by_name=False)
    except ValidationError as error:
        raise _first_problem(error, root) from None


def _first_problem(error: ValidationError, root: str) -> ProtocolValidationError:
    detail = error.errors(include_url=False, include_input=False)[0]
    code, context = detail["type"], detail.get("ctx", {})
    steps = _without_union_tags(detail["loc"])
    if code.startswith("union_tag"):
        steps += ("kind",)
    elif code.startswith("recursion"):
        # pydantic gave up far past our own limit, somewhere in a claim's condition.
        return ProtocolValidationError(_path(root, steps[:3]), TOO_DEEP)
    elif isinstance(cause := context.get("error"), NestedError):
        steps += cause.steps
    problem = _PROBLEMS[code].format_map(context) if code in _PROBLEMS else detail["msg"]
    return ProtocolValidationError(_path(root, steps), problem)


def _without_union_tags(location: Steps) -> Steps:
    """Drop the step by which pydantic names the member of a union: the data has no such key."""
    return tuple(
        step
        for before_last, last, step in zip(
            ("", "", *location), ("", *location), location, strict=False
        )
        if last not in ("condition", "outcome") and before_last != "conditions"
    )


def _path(root: str, steps: Steps) -> str:
    return root + "".join(
        f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{json.dumps(step)}]"
        for step in steps
    )
