"""The frontmatter keys of OKF 0.1 to 0.3. Null or empty means absent; a lone item is a list."""

from collections.abc import Iterator

from okf_harness_core.documents.page import Attribution, Card, Trust
from okf_harness_core.documents.times import parse_time
from okf_harness_core.documents.yaml_nodes import NULLS, Node, Plain

ATTESTED_COMPUTATION = "Attested Computation"


def text(node: "Node | None", *keys: str) -> str | None:
    """The scalar under these keys, as it was written."""
    node = _descend(node, keys)
    if not isinstance(node, str) or (isinstance(node, Plain) and node in NULLS):
        return None
    return str(node).strip() or None


def texts(node: Node, *keys: str) -> list[str]:
    """An item that is a mapping goes by its `id`."""
    return [value for item in _items(node, *keys) if (value := text(item) or text(item, "id"))]


def card(fields: Node, fallback_title: str) -> Card:
    type_ = text(fields, "type")
    attested = bool(text(fields, "runtime") and text(fields, "attester", "resource"))
    stale_after = _descend(fields, ("stale_after",))
    return Card(
        title=text(fields, "title") or fallback_title,
        type=type_,
        description=text(fields, "description"),
        tags=tuple(texts(fields, "tags")),
        timestamp=text(fields, "generated", "at") or text(fields, "timestamp"),
        status=text(fields, "status"),
        # A list or a mapping here is no date, and so must not pass for fresh.
        stale_after=text(stale_after) if isinstance(stale_after, str) else _shown(stale_after),
        trust=_trust(fields),
        attested=attested if type_ == ATTESTED_COMPUTATION else None,
    )


def attributions(fields: Node, footnotes: dict[str, list[int]]) -> Iterator[Attribution]:
    """The entries of `sources`. `footnotes` gives the lines that use each case-folded label."""
    for entry in _items(fields, "sources"):
        if resource := text(entry, "resource") or text(entry):
            id_, count = text(entry, "id"), text(entry, "usage_count") or ""
            yield Attribution(
                resource=resource,
                id=id_,
                title=text(entry, "title"),
                author=text(entry, "author"),
                usage_count=int(count) if count.isdecimal() and len(count) <= 18 else None,
                last_modified=text(entry, "last_modified"),
                footnote_lines=tuple(footnotes.get(id_.casefold(), ())) if id_ else (),
            )


def path_fields(fields: Node) -> Iterator[tuple[str, str]]:
    """Each path field outside `sources`, as its key and its value."""
    for key in ("resource", "computation", "executor", "attester", "superseded_by"):
        keys = (key, "resource") if key in ("executor", "attester") else (key,)
        for value in texts(fields, *keys)[:1]:
            yield key, value


def _trust(fields: Node) -> Trust | None:
    events = _items(fields, "verified")
    if not events and not _items(fields, "generated"):
        return None
    written = text(fields, "generated", "at")
    generated = parse_time(written)
    current = [
        actor
        for event in events
        if (actor := text(event, "by"))
        and (at := parse_time(text(event, "at")))
        and (written is None or (generated and at >= generated))
    ]
    if any(actor.startswith("human:") for actor in current):
        return "human-reviewed"
    return "machine-confirmed" if current else "unverified"


def _items(node: Node, *keys: str) -> list[Node]:
    value = _descend(node, keys)
    if isinstance(value, list):
        return value
    return [value] if value and (isinstance(value, dict) or text(value)) else []


def _descend(node: "Node | None", keys: tuple[str, ...]) -> "Node | None":
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def _shown(node: "Node | None") -> str | None:
    return str(node) if node else None
