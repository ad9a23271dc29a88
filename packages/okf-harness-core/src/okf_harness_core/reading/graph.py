"""`graph`: the concepts and the links between them, as data and as a page."""

import json
from pathlib import Path
from typing import Literal

from okf_harness_core.clock import timestamp
from okf_harness_core.config import Place
from okf_harness_core.documents.page import concept_id
from okf_harness_core.errors import OkfError
from okf_harness_core.files import inside, write_atomic
from okf_harness_core.index.disk import Progress
from okf_harness_core.reading.findings import expects_page, names_raw_file
from okf_harness_core.reading.results import (
    ConceptSummary,
    Edge,
    Graph,
    GraphFiles,
    GraphReport,
    GraphStats,
    MissingTarget,
)
from okf_harness_core.reading.wiki import Wiki, in_order, with_wiki
from okf_harness_core.records import Notice, to_wire

BACKLINKS_FILE = ".okfh/backlinks.json"
REPORT_FILE = ".okfh/reports/graph.html"


def concepts(root: Place, *, progress: Progress | None = None) -> list[ConceptSummary]:
    """Every concept, in order of ID."""
    return with_wiki(root, progress, _concepts)


def graph(root: Place, *, progress: Progress | None = None) -> Graph:
    return with_wiki(root, progress, _graph)


def write_graph(
    place: Place, root: Path, *, dry_run: bool = False, progress: Progress | None = None
) -> GraphReport:
    """Write the graph as JSON and as one HTML page that needs no network, below `root`."""
    found, page = with_wiki(place, progress, _graph_and_page)
    header = {"generatedAt": timestamp(), "workspaceRoot": str(root)}
    texts = {
        BACKLINKS_FILE: json.dumps(header | to_wire(found), ensure_ascii=False, indent=2) + "\n",
        REPORT_FILE: page,
    }
    files = GraphFiles(root / BACKLINKS_FILE, root / REPORT_FILE)
    try:
        for name, text in () if dry_run else texts.items():
            write_atomic(inside(root, name), text.encode(errors="backslashreplace"))
    except OSError as error:
        message = f"The graph cannot be written to {error.filename or root}: {error.strerror}."
        raise OkfError("GRAPH_WRITE_FAILED", message, to_wire(files)) from error
    cited = sum(edge.kind == "citation" for edge in found.edges)
    stats = GraphStats(
        len(found.nodes), len(found.edges) - cited, cited, len(found.missing_targets)
    )
    return GraphReport(files, stats, found.issues, found.missing_targets, dry_run)


def _graph_and_page(wiki: Wiki) -> tuple[Graph, str]:
    from okf_harness_core.reading.report import render

    found = _graph(wiki)
    return found, render(wiki, found)


def _concepts(wiki: Wiki) -> list[ConceptSummary]:
    wiki.require_pages()
    cards = {concept_id(path): card for path, card in wiki.index.cards()}
    return [
        ConceptSummary(
            id_, wiki.workspace_path(f"{id_}.md"), card.title, card.type or "Unknown", [*card.tags]
        )
        for id_ in in_order(cards)
        for card in [cards[id_]]
    ]


def _graph(wiki: Wiki) -> Graph:
    nodes, paths = _concepts(wiki), wiki.index.concepts
    kinds: dict[tuple[str, str], Literal["link", "citation"]] = {}
    missing: set[tuple[str, str]] = set()
    for origin, link, target in wiki.index.references():
        if origin not in paths or target == origin:
            continue
        if target is None:
            is_own_resource = link.kind == "field" and link.text == "resource"
            if expects_page(link) and not is_own_resource and not names_raw_file(wiki, link):
                missing.add((origin, link.written))
        elif target in paths:
            pair = concept_id(origin), concept_id(target)
            kinds[pair] = "citation" if link.cites(target) else kinds.get(pair, "link")

    place = {node.id: number for number, node in enumerate(nodes)}
    pairs = sorted(kinds, key=lambda pair: (place[pair[0]], place[pair[1]]))
    backlinks: dict[str, list[str]] = {}
    for origin, to in pairs:
        backlinks.setdefault(to, []).append(origin)
    targets = [
        MissingTarget(concept_id(origin), written, wiki.workspace_path(origin))
        for origin, written in sorted(missing)
    ]
    issues = [
        Notice("MISSING_TARGET", f"{t.path} links to {t.target}, which does not exist.", t.path)
        for t in targets
    ]
    return Graph(nodes, [Edge(*pair, kinds[pair]) for pair in pairs], backlinks, issues, targets)
