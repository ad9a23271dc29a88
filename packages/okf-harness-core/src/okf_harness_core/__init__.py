"""Keep an Open Knowledge Format wiki and serve evidence that its sources still support."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from okf_harness_core.anchors.frontmatter import anchors_block
    from okf_harness_core.anchors.model import Anchor, AnchorError, Span
    from okf_harness_core.anchors.source import SourceFile
    from okf_harness_core.config import Config, ConfigError
    from okf_harness_core.doctor import Diagnosis, diagnose
    from okf_harness_core.errors import OkfError
    from okf_harness_core.folder import Folder
    from okf_harness_core.guidance.bootstrap import HostChange, HostSkill, HostStatus
    from okf_harness_core.guidance.install import Installation
    from okf_harness_core.ingest.abort import AbortedIngest
    from okf_harness_core.ingest.finish import IngestVerdict
    from okf_harness_core.ingest.plan import IngestPlan
    from okf_harness_core.keeping.anchoring import Anchoring
    from okf_harness_core.keeping.results import Edit, Import, Move, Repair
    from okf_harness_core.ledger import Acknowledgement, Revision, Statement, Withdrawal
    from okf_harness_core.manifest import Source
    from okf_harness_core.pin import Pin
    from okf_harness_core.reading.anchored import RankedPage, StoredPage
    from okf_harness_core.reading.links import Links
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
    from okf_harness_core.recovery.compare import Difference
    from okf_harness_core.recovery.history import Completion
    from okf_harness_core.recovery.trees import Change
    from okf_harness_core.scaffold import Scaffold
    from okf_harness_core.sources.inputs import FetchLimits
    from okf_harness_core.sources.reader import SourceDiff, SourceText
    from okf_harness_core.sources.register import Registration
    from okf_harness_core.sources.retract import Retraction
    from okf_harness_core.status import Status
    from okf_harness_core.version import VERSION
    from okf_harness_core.workspace import Workspace

_EXPORTS = {
    "anchors.frontmatter": ("anchors_block",),
    "anchors.model": ("Anchor", "AnchorError", "Span"),
    "anchors.source": ("SourceFile",),
    "config": ("Config", "ConfigError"),
    "doctor": ("Diagnosis", "diagnose"),
    "errors": ("OkfError",),
    "folder": ("Folder",),
    "guidance.bootstrap": ("HostChange", "HostSkill", "HostStatus"),
    "guidance.install": ("Installation",),
    "ingest.abort": ("AbortedIngest",),
    "ingest.finish": ("IngestVerdict",),
    "ingest.plan": ("IngestPlan",),
    "keeping.anchoring": ("Anchoring",),
    "keeping.results": ("Edit", "Import", "Move", "Repair"),
    "ledger": ("Acknowledgement", "Revision", "Statement", "Withdrawal"),
    "manifest": ("Source",),
    "pin": ("Pin",),
    "reading.anchored": ("RankedPage", "StoredPage"),
    "reading.links": ("Links",),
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
    "recovery.compare": ("Difference",),
    "recovery.history": ("Completion",),
    "recovery.trees": ("Change",),
    "scaffold": ("Scaffold",),
    "sources.inputs": ("FetchLimits",),
    "sources.reader": ("SourceDiff", "SourceText"),
    "sources.register": ("Registration",),
    "sources.retract": ("Retraction",),
    "status": ("Status",),
    "version": ("VERSION",),
    "workspace": ("Workspace",),
}

__all__ = [
    "VERSION",
    "AbortedIngest",
    "Acknowledgement",
    "Anchor",
    "AnchorError",
    "Anchoring",
    "Change",
    "CheckReport",
    "Completion",
    "Config",
    "ConfigError",
    "Diagnosis",
    "Difference",
    "Edit",
    "Evidence",
    "EvidenceItem",
    "FetchLimits",
    "Folder",
    "Graph",
    "GraphReport",
    "HostChange",
    "HostSkill",
    "HostStatus",
    "Import",
    "IngestPlan",
    "IngestVerdict",
    "Installation",
    "Issue",
    "Links",
    "Move",
    "Notice",
    "OkfError",
    "Pin",
    "RankedPage",
    "ReadResult",
    "Registration",
    "Repair",
    "Reply",
    "Retraction",
    "Revision",
    "Scaffold",
    "Seal",
    "SearchHit",
    "SearchResult",
    "Source",
    "SourceDiff",
    "SourceFile",
    "SourceText",
    "Span",
    "Statement",
    "Status",
    "StoredPage",
    "Survey",
    "Withdrawal",
    "Workspace",
    "anchors_block",
    "diagnose",
    "to_wire",
]


def __getattr__(name: str) -> object:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
