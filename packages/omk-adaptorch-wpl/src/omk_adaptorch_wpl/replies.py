"""The server's replies. Keys that are not named here are kept, in `model_extra`."""

from typing import Annotated, Literal, TypeAlias

from pydantic import (
    AliasChoices,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)

from omk_adaptorch_wpl.model import Model
from omk_adaptorch_wpl.packets import Topology
from omk_protocol import JsonObject

Scalar: TypeAlias = str | bool | int | float | None
WallVerdict: TypeAlias = Literal["PASS", "ADVISORY", "INCONCLUSIVE", "BLOCKED"]
_Notes = Annotated[tuple[Annotated[str, Field(max_length=256)], ...], Field(max_length=16)]


def _none_if_invalid(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(value)
    except ValidationError:
        return None


class Reply(Model):
    model_config = ConfigDict(extra="allow")


class ServerWall(Reply):
    """The service's view of its own run. It is information: its `PASS` authorizes nothing."""

    verdict: WallVerdict
    blockers: _Notes = ()
    advisories: _Notes = ()
    evidence_notes: _Notes = ()
    recommended_action: Literal["observe", "deep_check", "human_review"]
    correctness_claim: Literal[False]
    selection_mutated: bool | None = None
    claim_boundary: JsonValue = None


class Run(Reply):
    run_id: str
    status: Annotated[str | None, WrapValidator(_none_if_invalid)] = Field(
        default=None, validation_alias=AliasChoices("status", "state")
    )
    """`None` if missing or not text, which adjudication reports under a code of its own."""
    correctness_wall: Annotated[ServerWall | None, WrapValidator(_none_if_invalid)] = None
    """`None` if malformed too, since what is only information must not fail an adjudication."""
    artifact_urls: JsonValue = None
    result_status: Scalar = None
    evaluation_status: Scalar = None
    score_validity_status: Scalar = None
    topology: Scalar = None
    consistency: Scalar = None
    error_class: Scalar = None
    model: Scalar = None
    synthesis_mode: Scalar = None
    cse_state: Scalar = None
    created_at: Scalar = None
    started_at: Scalar = None
    finished_at: Scalar = None
    duration_ms: Scalar = None


class Artifact(Reply):
    """Something that a run made. The service gives a reference; a fixture may give more."""

    name: str | None = None
    reference: str | None = Field(
        default=None, validation_alias=AliasChoices("reference", "uri", "url", "path")
    )
    content: str | None = None
    size: int | None = Field(default=None, validation_alias=AliasChoices("size", "size_bytes"))

    @property
    def is_empty(self) -> bool:
        if self.size is not None and self.size <= 0:
            return True
        if self.content is not None:
            return not self.content.strip()
        return not (self.size or (self.reference or "").strip())


class Artifacts(Reply):
    run_id: str
    artifacts: tuple[Artifact, ...]

    @field_validator("artifacts", mode="before")
    @classmethod
    def _from_map_or_list(cls, value: object) -> object:
        def described(entry: object) -> dict[str, object]:
            return entry if isinstance(entry, dict) else {"reference": entry}

        if isinstance(value, dict):
            return [{"name": name, **described(entry)} for name, entry in value.items()]
        return list(map(described, value)) if isinstance(value, list) else value


class RunPage(Reply):
    items: tuple[Run, ...]
    total: int | None = None
    page: int | None = None
    page_size: int | None = None
    has_next: bool | None = None


class ServerMetrics(Reply):
    tool_calls: JsonValue
    tool_errors: JsonValue
    p50_latency_ms: float | None
    p95_latency_ms: float | None
    notification_failures: JsonValue
    status_counts: JsonObject


class Capabilities(Reply):
    synthesis_modes: JsonValue
    connectors: JsonValue
    cloud_plan_catalog: JsonValue
    server_capabilities: JsonValue


class PlanCatalog(Reply):
    plans: JsonValue
    notes: JsonValue
    source_of_truth: JsonValue = Field(validation_alias="sourceOfTruth")


class Route(Reply):
    topology: Topology


def spans_in(traces: JsonValue) -> list[JsonObject]:
    """The spans of a `get_traces` reply. Its shape is undocumented, so nothing else counts."""
    if isinstance(traces, dict):
        return spans_in(traces.get("traces") or traces.get("spans"))
    spans = []
    for entry in traces if isinstance(traces, list) else ():
        if isinstance(entry, dict) and entry:
            # An entry that holds spans is only their container, unless it reports an error itself.
            spans += [entry] if "spans" not in entry or reports_error(entry) else []
            spans += spans_in(entry.get("spans"))
    return spans


def reports_error(span: JsonObject) -> bool:
    levels = (str(span.get(key)).lower() for key in ("level", "severity", "status"))
    return "error" in levels or bool(span.get("error") or span.get("isError"))
