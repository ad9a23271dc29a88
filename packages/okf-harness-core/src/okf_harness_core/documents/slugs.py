"""The names by which headings are addressed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from okf_harness_core.documents.page import Section

_ASCII_WORDS = bytes(code if bytes([code]).isalnum() else ord(" ") for code in range(256))


def slug(text: str) -> str:
    """Lower-case letters, marks and numbers of any script, with a hyphen for all else."""
    if text.isascii():
        return b"-".join(text.lower().encode().translate(_ASCII_WORDS).split()).decode()
    text = unicodedata.normalize("NFC", text.lower())
    kept = (c if unicodedata.category(c)[0] in "LMN" and c != "\ufe0f" else " " for c in text)
    return "-".join("".join(kept).split())


def anchor_key(text: str) -> str:
    """What a heading and every renderer's anchor for it have in common."""
    return slug(text).replace("-", "")


def names_anchor(fragment: str, anchors: Iterable[str]) -> bool:
    """Whether a link's fragment can mean one of a page's anchors."""
    if re.fullmatch(r"top|L\d+(-L\d+)?|\^.*|:~:.*", fragment):  # a viewer's own kinds
        return True
    last = fragment.rpartition("#")[2]
    spellings = {anchor_key(last), anchor_key(re.sub(r"[-_]\d+$", "", last))}
    return "" in spellings or not spellings.isdisjoint(anchors)


def written_heading(section: Section, body: str) -> str:
    """A heading with its inline markup, as a reader of the file would copy it."""
    return body[section.start : section.text_start].partition("\n")[0].strip().lstrip("#").strip()


def ascii_section_ids(sections: Iterable[Section], body: str) -> dict[str, Section]:
    """The IDs of OKF Harness 0.8, which dropped all letters but ASCII and Han."""
    ids = {}
    path: list[str] = []
    seen: Counter[str] = Counter()
    for section in sections:
        path[len(section.path) - 1 :] = [written_heading(section, body)]
        words = re.split("[^a-z0-9\u4e00-\u9fff]+", " ".join(path).lower())
        base = "-".join(filter(None, words)) or "section"
        seen[base] += 1
        ids[base if seen[base] == 1 else f"{base}-{seen[base]}"] = section
    return ids
