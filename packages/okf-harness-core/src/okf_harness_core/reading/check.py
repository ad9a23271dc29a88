"""`check`: conformance, lint and currency."""

from msgspec.structs import replace

from okf_harness_core.config import ConfigError, Place
from okf_harness_core.documents.page import REFERENCES, Conventions
from okf_harness_core.index.disk import Progress
from okf_harness_core.reading.findings import all_findings, blocks, priority
from okf_harness_core.reading.quotations import check_quotations
from okf_harness_core.reading.results import (
    CheckReport,
    CheckStatus,
    Conformance,
    Currency,
    DanglingRevision,
    Findings,
    Lint,
    Survey,
)
from okf_harness_core.reading.seals import Support
from okf_harness_core.reading.wiki import Wiki, in_order, with_wiki
from okf_harness_core.records import Issue


def check(root: Place, *, progress: Progress | None = None) -> CheckReport:
    """Judge the workspace. An invalid configuration is a finding like any other."""
    return survey(root, progress=progress).check


def survey(root: Place, *, progress: Progress | None = None) -> Survey:
    """Check the workspace and count its files and concepts."""
    try:
        return with_wiki(root, progress, _survey)
    except ConfigError as error:
        return Survey(_report(error.issues, Conventions().version, 0, []), 0, 0)


def _survey(wiki: Wiki) -> Survey:
    support = Support(wiki)
    promoters: dict[str, list[str]] = {}
    for path, source, _, owns in () if wiki.manifest.issues else wiki.index.mentions:
        if owns and path.startswith(REFERENCES):
            promoters.setdefault(source, []).append(path)
    dangling = [
        DanglingRevision(
            edge.revision.original,
            edge.prior.id,
            edge.revision.id,
            in_order(
                wiki.workspace_path(path)
                for end in (edge.prior, edge.revision)
                for path in promoters.get(end.id, ())
            ),
            in_order(map(wiki.workspace_path, pages)),
        )
        for edge, pages in support.outdated
        if pages
    ]
    version = wiki.index.conventions.version
    misquoted, unverified = check_quotations(wiki)
    report = _report([*all_findings(wiki, support), *misquoted], version, len(promoters), dangling)
    report = replace(report, unverified_quotations=unverified)
    return Survey(report, len(wiki.index.tree.stamps), wiki.index.count_typed())


def _report(
    issues: list[Issue], version: str, promoted: int, dangling: list[DanglingRevision]
) -> CheckReport:
    blocking = [issue for issue in issues if blocks(issue)]
    lint = [issue for issue in issues if not blocks(issue)]
    errors = [issue for issue in issues if issue.severity == "error"]
    status: CheckStatus = "blocked" if blocking else "needs_attention" if lint else "ready"
    groups = ([i for i in lint if priority(i) == level] for level in ("high", "medium", "low"))
    return CheckReport(
        status,
        version,
        Currency(not errors and not dangling, promoted, [] if errors else dangling, errors),
        Conformance(not blocking, blocking),
        Lint(not lint, Findings(*groups)),
    )
