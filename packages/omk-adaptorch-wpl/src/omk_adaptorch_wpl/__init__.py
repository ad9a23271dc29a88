"""Work packets, a client and adjudication for AdaptOrch runs, and the Correctness Wall.

Everything here advises; nothing grants local authority.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from omk_adaptorch_wpl.adjudication import adjudicate
    from omk_adaptorch_wpl.bridge import (
        Advisor,
        BridgeRequest,
        BridgeSettings,
        Hint,
        ReasoningBridge,
    )
    from omk_adaptorch_wpl.client import AdaptOrchClient
    from omk_adaptorch_wpl.errors import AdaptOrchError, ReplyError, ToolError, TransitionError
    from omk_adaptorch_wpl.loop import (
        AdjudicationOutcome,
        Disposition,
        backoff_delay_ms,
        decide_next_transition,
        handle_adjudication_failure,
        project_verdict_to_disposition,
        run_adjudication_with_timeout,
    )
    from omk_adaptorch_wpl.observations import OBSERVATION_KIND, adjudication_to_observation
    from omk_adaptorch_wpl.packets import (
        TRANSITIONS,
        AttemptBudget,
        CapacityThresholds,
        DispatchRecord,
        LoopConfig,
        PacketState,
        Topology,
        TopologyDecision,
        Transition,
        WorkPacket,
        apply_transition,
        can_transition,
        is_terminal_state,
        queue_retry,
        record_dispatch,
        requires_human_approval,
    )
    from omk_adaptorch_wpl.replies import (
        Artifact,
        Capabilities,
        PlanCatalog,
        Route,
        Run,
        RunPage,
        ServerMetrics,
        WallVerdict,
    )
    from omk_adaptorch_wpl.transport import FixtureTransport, Transport
    from omk_adaptorch_wpl.verdicts import (
        Adjudication,
        AdjudicationRequest,
        CheckResult,
        ReasonCode,
        Registry,
        RunFinding,
        Verdict,
        Verifier,
    )
    from omk_adaptorch_wpl.wall.evaluation import DeepWall, evaluate_correctness_wall
    from omk_adaptorch_wpl.wall.records import (
        DeepEvidence,
        VerdictCard,
        WallReceipt,
        WallResult,
        verify_wall_receipt,
    )

__all__ = [
    "OBSERVATION_KIND",
    "TRANSITIONS",
    "AdaptOrchClient",
    "AdaptOrchError",
    "Adjudication",
    "AdjudicationOutcome",
    "AdjudicationRequest",
    "Advisor",
    "Artifact",
    "AttemptBudget",
    "BridgeRequest",
    "BridgeSettings",
    "Capabilities",
    "CapacityThresholds",
    "CheckResult",
    "DeepEvidence",
    "DeepWall",
    "DispatchRecord",
    "Disposition",
    "FixtureTransport",
    "Hint",
    "LoopConfig",
    "PacketState",
    "PlanCatalog",
    "ReasonCode",
    "ReasoningBridge",
    "Registry",
    "ReplyError",
    "Route",
    "Run",
    "RunFinding",
    "RunPage",
    "ServerMetrics",
    "ToolError",
    "Topology",
    "TopologyDecision",
    "Transition",
    "TransitionError",
    "Transport",
    "Verdict",
    "VerdictCard",
    "Verifier",
    "WallReceipt",
    "WallResult",
    "WallVerdict",
    "WorkPacket",
    "adjudicate",
    "adjudication_to_observation",
    "apply_transition",
    "backoff_delay_ms",
    "can_transition",
    "decide_next_transition",
    "evaluate_correctness_wall",
    "handle_adjudication_failure",
    "is_terminal_state",
    "project_verdict_to_disposition",
    "queue_retry",
    "record_dispatch",
    "requires_human_approval",
    "run_adjudication_with_timeout",
    "verify_wall_receipt",
]

# Searched in this order, which is that of their imports, so that a name loads little else.
_MODULES = (
    "errors",
    "packets",
    "replies",
    "transport",
    "client",
    "verdicts",
    "adjudication",
    "loop",
    "observations",
    "bridge",
    "wall.records",
    "wall.evaluation",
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
