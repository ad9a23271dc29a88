"""Task, observation and verdict records for agents, with pure evaluation: no I/O, no clock."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from omk_protocol.canonical import canonical_json, digest
    from omk_protocol.conditions import (
        AllCondition,
        AnyCondition,
        Condition,
        NotCondition,
        ObservationCondition,
        SelectCondition,
    )
    from omk_protocol.errors import ProtocolError, ProtocolInvariantError, ProtocolValidationError
    from omk_protocol.evaluation import evaluate_task, reduce_runtime_decision
    from omk_protocol.fields import JsonObject, Timestamp
    from omk_protocol.parsing import (
        parse_evaluation_result,
        parse_execution_attempt,
        parse_observation,
        parse_observations,
        parse_runtime_decision,
        parse_task_spec,
        parse_waiver_record,
    )
    from omk_protocol.records import (
        SCHEMA_VERSION,
        Action,
        Cancelled,
        Claim,
        ClaimEvaluation,
        ClaimResult,
        Completed,
        EvaluationResult,
        ExecutionAttempt,
        Executor,
        Failed,
        Observation,
        Record,
        RuntimeDecision,
        RuntimePolicy,
        Source,
        TaskSpec,
        Verdict,
        WaiverRecord,
        WaiverScope,
    )
    from omk_protocol.schema import json_schema
    from omk_protocol.timestamps import timestamp

__all__ = [
    "SCHEMA_VERSION",
    "Action",
    "AllCondition",
    "AnyCondition",
    "Cancelled",
    "Claim",
    "ClaimEvaluation",
    "ClaimResult",
    "Completed",
    "Condition",
    "EvaluationResult",
    "ExecutionAttempt",
    "Executor",
    "Failed",
    "JsonObject",
    "NotCondition",
    "Observation",
    "ObservationCondition",
    "ProtocolError",
    "ProtocolInvariantError",
    "ProtocolValidationError",
    "Record",
    "RuntimeDecision",
    "RuntimePolicy",
    "SelectCondition",
    "Source",
    "TaskSpec",
    "Timestamp",
    "Verdict",
    "WaiverRecord",
    "WaiverScope",
    "canonical_json",
    "digest",
    "evaluate_task",
    "json_schema",
    "parse_evaluation_result",
    "parse_execution_attempt",
    "parse_observation",
    "parse_observations",
    "parse_runtime_decision",
    "parse_task_spec",
    "parse_waiver_record",
    "reduce_runtime_decision",
    "timestamp",
]

# Searched in this order, which is that of their imports, so that a name loads little else.
_MODULES = (
    "errors",
    "canonical",
    "timestamps",
    "fields",
    "conditions",
    "records",
    "parsing",
    "evaluation",
    "schema",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in _MODULES:
                members = vars(import_module(f"{__name__}.{module}"))
                if name in members:
                    return globals().setdefault(name, members[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
