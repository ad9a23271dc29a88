"""From a file's bytes to a `Page`. It never fails: what is wrong becomes a problem."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from okf_harness_core.documents import fields
from okf_harness_core.documents.links import LinkMaker
from okf_harness_core.documents.markdown import Body
from okf_harness_core.documents.page import (
    SOURCE_ID,
    Attribution,
    Card,
    Conventions,
    Page,
    Problem,
    SourceMention,
    concept_id,
    is_reserved,
)
from okf_harness_core.documents.yaml12 import parse_yaml, resolve
from okf_harness_core.documents.yaml_nodes import NULLS, Node, YamlError

_OPENING = re.compile(r"---[ \t]*\r?\n")
_CLOSING = re.compile(r"^---[ \t]*\r?(?:\n|\Z)", re.MULTILINE)
_LONE_RETURN = re.compile(r"\r(?!\n)")


def parse_page(path: str, data: bytes, conventions: Conventions) -> tuple[Page, str]:
    """The page at `path` within the wiki, and its prose without markup."""
    problems: list[Problem] = []
    text = _LONE_RETURN.sub("\n", _decode(data, problems))
    head, mapping = _frontmatter(text, problems)
    body_line = head.count("\n")
    body = Body(text[len(head) :], path, body_line + 1, conventions)
    node: Node = mapping or {}

    heading = next((s.path[-1] for s in body.sections if s.level == 1 and s.path[-1]), None)
    card = fields.card(node, heading or concept_id(path))
    footnotes: dict[str, list[int]] = {}
    for label, line in body.footnotes:
        footnotes.setdefault(label.casefold(), []).append(line - body_line)
    attributions = tuple(fields.attributions(node, footnotes))
    if mapping is not None:
        problems += _field_problems(path, card, attributions, body.footnotes)
    elif not head and not problems and not is_reserved(path):
        problems.append(Problem("OKF_MISSING_FRONTMATTER", "does not start with a --- line"))

    own = _source_ids(node, "source_id")
    named = [("sources", entry.resource) for entry in attributions] + [*fields.path_fields(node)]
    cited = [value for key, value in named if key == "sources" and SOURCE_ID.fullmatch(value)]
    listed = [*own[1:], *_source_ids(node, "sources")]
    lines = _value_lines(head) if named or listed else {}
    maker = LinkMaker(path, conventions.root_name)
    field_links = [
        maker.make("field", key, value, lines.get(value, 1), listed=key == "sources")
        for key, value in named
        if not SOURCE_ID.fullmatch(value)
    ]
    mentions = [SourceMention(id_, lines.get(id_, 1)) for id_ in (*listed, *cited)]
    page = Page(
        card=replace(card, frontmatter_ok=mapping is not None),
        body=text[len(head) :],
        body_line=body_line,
        frontmatter=None if mapping is None else {k: resolve(v) for k, v in mapping.items()},
        sections=body.sections,
        links=(*field_links, *body.links),
        anchors=tuple(dict.fromkeys(body.anchors)),
        source_id=own[0] if own else None,
        mentions=(*mentions, *body.mentions),
        attributions=attributions,
        problems=tuple(problems),
    )
    return page, body.prose


def _decode(data: bytes, problems: list[Problem]) -> str:
    """A page in another encoding is never served, but what it cites still counts for seals."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        problems.append(Problem("NON_UTF8_PAGE", "is left out until it is saved as UTF-8", line))
        return data.decode("utf-8-sig", "replace")


def _frontmatter(text: str, problems: list[Problem]) -> tuple[str, dict[str, Node] | None]:
    """The block with its two delimiter lines, and its keys if they can be read."""

    def invalid(reason: str, line: int) -> None:
        message = f"has invalid frontmatter at line {line}: {reason}"
        problems.append(Problem("OKF_INVALID_FRONTMATTER", message, line))

    opening = _OPENING.match(text)
    if not opening:
        return "", None
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        invalid("no --- line closes it", 1)
        return "", None
    head = text[: closing.end()]
    try:
        node = parse_yaml(text[opening.end() : closing.start()])
    except YamlError as error:
        invalid(error.problem, error.line + 1)
        return head, None
    if isinstance(node, dict):
        return head, node
    if isinstance(node, str) and node in NULLS:
        return head, {}
    invalid("it must hold keys and values", 2)
    return head, None


def _source_ids(node: Node, key: str) -> list[str]:
    """Several IDs in one value all count. What is no ID is kept, to be found unregistered."""
    # The key is always spoken of as okfh.sources, so it also gets written that way.
    values = [*fields.texts(node, "okfh", key), *fields.texts(node, f"okfh.{key}")]
    return [id_ for value in values for id_ in SOURCE_ID.findall(value) or [value]]


def _value_lines(head: str) -> dict[str, int]:
    """The line on which each value of the frontmatter last stands."""
    return {
        value: number
        for number, line in enumerate(head.split("\n"), 1)
        for value in re.findall(r"""[^\s,\[\]{}"']+""", line)
    }


def _field_problems(
    path: str, card: Card, sources: tuple[Attribution, ...], footnotes: list[tuple[str, int]]
) -> Iterator[Problem]:
    if is_reserved(path):
        if card.type:
            message = "has a type, but an index or a log is never a concept"
            yield Problem("RESERVED_FILE_HAS_CONCEPT_FRONTMATTER", message)
        return
    if not card.type:
        yield Problem("OKF_MISSING_TYPE", "has no type in its frontmatter")
    if card.attested is False:
        message = "needs both runtime and attester.resource to count as attested"
        yield Problem("ATTESTATION_INCOMPLETE", message)
    if card.status and card.status not in ("draft", "stable", "deprecated"):
        message = f"has the status {card.status}, which is not draft, stable or deprecated"
        yield Problem("STATUS_UNKNOWN", message)
    known = {entry.id.casefold() for entry in sources if entry.id}
    for label, line in footnotes:
        # A numbered footnote is an ordinary remark.
        if known and label.casefold() not in known and not label.isdecimal():
            message = f"has the footnote [^{label}], which is the id of no entry in sources"
            yield Problem("FOOTNOTE_SOURCE_UNKNOWN", message, line)
