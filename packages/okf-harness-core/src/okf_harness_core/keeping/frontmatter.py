"""Giving a page the frontmatter that it lacks, by adding lines and never by writing it anew."""

import json
import posixpath
import re

from okf_harness_core.documents.page import Page, concept_id
from okf_harness_core.keeping.spans import Splice, head_of, newline_of, spliced

_FOLDER_TYPES = {
    "decisions": "Decision",
    "entities": "Entity",
    "projects": "Project",
    "questions": "Question",
    "references": "Reference",
    "topics": "Topic",
}


def with_type(path: str, data: bytes, page: Page, title: str | None = None) -> bytes:
    """Add a `type` that suits the folder, and `title` unless a heading opens the page."""
    keys = {"type": _FOLDER_TYPES.get(path.partition("/")[0], "Note")}
    has_heading = any(s.level == 1 and not page.body[: s.start].strip() for s in page.sections[:1])
    if not has_heading and "title" not in (page.frontmatter or {}):
        title = title or posixpath.basename(concept_id(path))
        keys["title"] = re.sub(
            "[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]",
            lambda match: f"\\u{ord(match[0]):04x}",
            json.dumps(title, ensure_ascii=False),
        )
    data = without_type(data)
    head, newline = head_of(data), newline_of(data)
    if head["keys"] is None:
        lines = ["---", *(f"{key}: {value}" for key, value in keys.items()), "---", ""]
        return spliced(data, [Splice(head.end(), head.end(), newline.join(lines))])
    indent, at = _indent(head["keys"]).decode(), head.start("keys")
    text = "".join(f"{indent}{key}: {value}{newline}" for key, value in keys.items())
    return spliced(data, [Splice(at, at, text)])


def without_type(data: bytes) -> bytes:
    """Whatever `type` holds goes under a key of our own, so that nothing is dropped."""
    head = head_of(data)
    keys = head["keys"] or b""
    found = re.search(rb"""^%s["']?()type["']?[ \t]*:""" % _indent(keys), keys, re.MULTILINE)
    if not found:
        return data
    at = head.start("keys") + found.start(1)
    return spliced(data, [Splice(at, at, "x-okfh-")])


def as_code(data: bytes) -> bytes:
    """Frontmatter that is no YAML, as a code block. A `---` that nothing closes is a rule."""
    head, newline = head_of(data), newline_of(data)
    start = 3 if data.startswith(b"\xef\xbb\xbf") else 0
    if head["keys"] is None:
        return spliced(data, [Splice(start, start, newline)])
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(rb"`+", head["keys"]))])
    opening = Splice(start, head.start("keys"), f"{fence}yaml{newline}")
    return spliced(data, [opening, Splice(head.end("keys"), head.end(), fence + newline)])


def _indent(keys: bytes) -> bytes:
    found = re.search(rb"^( *)[^\s#]", keys, re.MULTILINE)
    return found[1] if found else b""
