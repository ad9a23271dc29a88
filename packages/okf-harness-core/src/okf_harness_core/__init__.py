"""Keep an Open Knowledge Format wiki and serve evidence that its sources still support."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from okf_harness_core.config import Config, ConfigError
    from okf_harness_core.doctor import Diagnosis, diagnose
    from okf_harness_core.errors import OkfError
    from okf_harness_core.guidance.bootstrap import HostChange, HostSkill, HostStatus
    from okf_harness_core.guidance.install import Installation
    from okf_harness_core.ledger import Acknowledgement, Revision
    from okf_harness_core.manifest import Source
    from okf_harness_core.pin import Pin
    from okf_harness_core.reading.results import (
        CheckReport,
        Evidence,
        EvidenceItem,
        Graph,
        GraphReport,
        ReadResult,
        Seal,
        SearchHit,
        SearchResult,
        Survey,
    )
    from okf_harness_core.records import Issue, Notice, Reply, to_wire
    from okf_harness_core.recovery.history import Completion
    from okf_harness_core.scaffold import Scaffold
    from okf_harness_core.sources.ingest import IngestPlan
    from okf_harness_core.sources.register import Registration
    from okf_harness_core.status import Status
    from okf_harness_core.version import VERSION
    from okf_harness_core.workspace import Workspace

_EXPORTS = {
    "config": ("Config", "ConfigError"),
    "doctor": ("Diagnosis", "diagnose"),
    "errors": ("OkfError",),
    "guidance.bootstrap": ("HostChange", "HostSkill", "HostStatus"),
    "guidance.install": ("Installation",),
    "ledger": ("Acknowledgement", "Revision"),
    "manifest": ("Source",),
    "pin": ("Pin",),
    "reading.results": (
        "CheckReport",
        "Evidence",
        "EvidenceItem",
        "Graph",
        "GraphReport",
        "ReadResult",
        "Seal",
        "SearchHit",
        "SearchResult",
        "Survey",
    ),
    "records": ("Issue", "Notice", "Reply", "to_wire"),
    "recovery.history": ("Completion",),
    "scaffold": ("Scaffold",),
    "sources.ingest": ("IngestPlan",),
    "sources.register": ("Registration",),
    "status": ("Status",),
    "version": ("VERSION",),
    "workspace": ("Workspace",),
}

__all__ = [
    "VERSION",
    "Acknowledgement",
    "CheckReport",
    "Completion",
    "Config",
    "ConfigError",
    "Diagnosis",
    "Evidence",
    "EvidenceItem",
    "Graph",
    "GraphReport",
    "HostChange",
    "HostSkill",
    "HostStatus",
    "IngestPlan",
    "Installation",
    "Issue",
    "Notice",
    "OkfError",
    "Pin",
    "ReadResult",
    "Registration",
    "Reply",
    "Revision",
    "Scaffold",
    "Seal",
    "SearchHit",
    "SearchResult",
    "Source",
    "Status",
    "Survey",
    "Workspace",
    "diagnose",
    "to_wire",
]


def __getattr__(name: str) -> object:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
