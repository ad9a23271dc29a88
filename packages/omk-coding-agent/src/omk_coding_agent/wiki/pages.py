"""The text of the pages that omk's own code writes, and what must never be in one."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from omk_agent_core.records import JsonObject
from omk_coding_agent.redactor import Redactor

_PRIVATE = {
    "a private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY",
    "a home folder": (
        r"(?<![\w.~-])(?:/home/|/Users/|[A-Za-z]:\\{1,2}Users\\{1,2})[\w.-]|(?<![\w./~-])/root/"
    ),
    "an agent's private files": (
        r"\.(?:(?:omk|pi)/agent/(?:auth\.json|sessions|workspaces)|claude/(?:projects|\.credentials)"
        r"|codex/(?:auth\.json|sessions))"
    ),
}


def page_text(frontmatter: JsonObject, body: str, more_keys: str = "") -> str:
    block = yaml.safe_dump(frontmatter, sort_keys=False, allow_unicode=True, width=1000)
    return f"---\n{block}{more_keys}---\n\n{body.strip()}\n"


def index_entry(title: str, target: str) -> str:
    text = re.sub(r"[\\`*_\[\]<>&]", r"\\\g<0>", " ".join(title.split()))
    return f"- [{text}](<{target}>)\n" if " " in target else f"- [{text}]({target})\n"


def leaks(text: str, redactor: Redactor) -> Iterator[str]:
    """What kinds of private thing the text holds, and never the thing itself."""
    if redactor.text(text) != text:
        yield "a credential"
    home = Path.home()
    for label, pattern in _PRIVATE.items():
        is_own = label == "a home folder" and len(home.parts) > 2 and f"{home}/" in text
        if is_own or re.search(pattern, text):
            yield label
