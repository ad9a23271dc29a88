"""The graph as one HTML page that needs no network."""

import json
import re
from pathlib import Path

from okf_harness_core.clock import timestamp
from okf_harness_core.documents.page import Page
from okf_harness_core.reading.results import ConceptSummary, Graph
from okf_harness_core.reading.seals import Support
from okf_harness_core.reading.standing import cautions
from okf_harness_core.reading.wiki import Wiki

PREVIEW_CHARS = 500

_LIBRARIES = ("d3-dispatch", "d3-quadtree", "d3-timer", "d3-force")
# Table cells and short list items, which would each take a line.
_SHORT_LINES = re.compile(r"^(?:.{1,30}\n){2,}.{1,30}$", re.MULTILINE)


def render(wiki: Wiki, graph: Graph) -> str:
    support = Support(wiki)
    place = {node.id: number for number, node in enumerate(graph.nodes)}
    data = {
        "name": wiki.config.name,
        "generatedAt": timestamp(),
        "nodes": [_node(wiki, support, node) for node in graph.nodes],
        "edges": [(place[e.origin], place[e.to], int(e.kind == "citation")) for e in graph.edges],
    }
    libraries = [_text(f"vendor/{name}.min.js") for name in _LIBRARIES]
    parts = {
        # With no "<" in it, the data cannot end its script element or open a comment.
        "DATA": json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        "STYLE": _text("page.css"),
        "LAYOUT": "\n".join([f"/*\n{_text('vendor/LICENSE')}*/", *libraries, _text("layout.js")]),
        "SCRIPT": _text("map.js") + _text("panel.js"),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], _text("page.html"))


def _node(wiki: Wiki, support: Support, node: ConceptSummary) -> dict[str, object]:
    """The page's file gets passed around, so no prose of a sealed page may be in it."""
    path = f"{node.id}.md"
    shown: dict[str, object] = {"id": node.id, "title": node.title, "type": node.type}
    shown["tags"] = node.tags
    if seal := support.sealed.get(path):
        return shown | {"state": "sealed", "notes": [seal.basis]}
    page = wiki.index.page(path)
    if notices := cautions(wiki, support, path, page.card):
        shown |= {"state": "stale", "notes": [notice.message for notice in notices]}
    return shown | {"description": page.card.description, "preview": _preview(wiki, path, page)}


def _preview(wiki: Wiki, path: str, page: Page) -> str:
    from okf_harness_core.documents.markdown import Body

    # Markup and link targets take room in the body, and none in its prose.
    prose = Body(page.body[: 3 * PREVIEW_CHARS], path, 1, wiki.index.conventions).prose
    blocks = [" ".join(block.split()) for block in prose.split("\n\n")]
    text = "\n".join(filter(None, blocks)).removeprefix(f"{page.card.title}\n")
    text = _SHORT_LINES.sub(lambda run: run[0].replace("\n", " · "), text)
    is_cut = len(text) > PREVIEW_CHARS or len(page.body) > 3 * PREVIEW_CHARS
    return text[:PREVIEW_CHARS].rstrip() + "…" * is_cut


def _text(name: str) -> str:
    return (Path(__file__).parent / name).read_text(encoding="utf-8")
