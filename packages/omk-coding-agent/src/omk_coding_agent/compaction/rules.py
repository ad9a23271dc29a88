"""Explicit rules: lines of the user's that code, never a model, carries through compaction.

They are read afresh from the user's own messages each time, so nothing that a summary or its
details say can add, change or lose one.
"""

import hashlib
import re
import unicodedata
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from omk_agent_core.messages import UserMessage
from omk_agent_core.records import Record
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.sessions.entries import CustomEntry, Entry
from omk_coding_agent.storage import encode_json

MAX_RULES = 64
MAX_RULE_CHARS = 1000
WITHDRAWAL = "omk.rule-withdrawn"
"""The `customType` of an entry whose data is the text of a rule that no longer holds."""

HEADING = "## Preserved Rules & Invariants (verbatim)"
_OPEN, _CLOSE = "<!-- omk:verbatim-rules-v1 -->", "<!-- /omk:verbatim-rules-v1 -->"
_RESERVED = re.compile(r"(?i)omk:verbatim-rules|omk:rule-source|preserved rules & invariants")
_BLOCK = re.compile(
    r"(?is)<!--\s*omk:verbatim-rules(?:(?!<!--\s*omk:verbatim-rules).)*?/omk:verbatim-rules[^\n]*"
    r"|(?:<!--\s*omk:verbatim-rules|preserved rules & invariants).*?(?=\n## |\Z)"
)
_MARKER = re.compile(
    r"(?:[-*]\s*)?(?:(?:RULE|INVARIANT|CONSTRAINT|REQUIREMENT|규칙|불변식|제약|요구사항):"
    r"|(?:MUST|NEVER|ALWAYS)\b|(?:반드시|절대)[ :])"
)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# As omk writes them, so that a rule may mention `<file>`, and a traceback `<stdin>`.
_ATTACHMENT_START = re.compile(r'<(?:(?:file|skill) name="[^<\n]*"|stdin)>(?=\r?\n)')
_ATTACHMENT_END = re.compile(r"(?m)^</(?:file|skill|stdin)>")
_FENCE = re.compile(r"`{3,}(?!.*`)|~{3,}")


class Rule(Record, frozen=True):
    text: str
    source_entry_id: str
    source_line: int
    source_digest: str


class Stated(Record, frozen=True):
    rule: Rule
    problem: str | None
    """Why it cannot be carried."""


def typed_lines(text: str) -> Iterator[tuple[int, str]]:
    """The numbered lines that are outside attachments and fenced code."""
    if start := _ATTACHMENT_START.search(text):
        # To the last closing tag, since an attachment may hold one itself.
        ends = [end.end() for end in _ATTACHMENT_END.finditer(text, start.start())]
        for end in ends[-1:]:
            text = text[: start.start()] + "\n" * text.count("\n", start.start(), end) + text[end:]
    fence = ""
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip().removeprefix("\ufeff")
        if fence:
            fence = "" if line.startswith(fence) and not line.strip(fence[0]) else fence
        elif opening := _FENCE.match(line):
            fence = opening[0]
        else:
            yield number, line


def _marker(line: str) -> re.Match[str] | None:
    """Korean pasted from a Mac may be decomposed into its letters."""
    return _MARKER.match(unicodedata.normalize("NFC", line))


def without_rules(text: str) -> str:
    rules = {number for number, line in typed_lines(text) if _marker(line)}
    return "\n".join(line for n, line in enumerate(text.split("\n"), 1) if n not in rules)


def stated_rules(branch: Iterable[Entry], redactor: Redactor, room: int) -> list[Stated]:
    """Every rule that stands, oldest first. Those carried take at most `room` characters."""
    standing: dict[str, Stated] = {}
    for entry in branch:
        if isinstance(entry, CustomEntry) and entry.custom_type == WITHDRAWAL:
            standing.pop(str(entry.data), None)
        elif isinstance(message := entry.to_message(), UserMessage):
            for number, line in typed_lines(message.text):
                if _marker(line):
                    text = redactor.text(line)
                    source = f"{entry.id}\0{number}\0{text}".encode(errors="replace")
                    rule = Rule(text, entry.id, number, hashlib.sha256(source).hexdigest())
                    standing.setdefault(text, Stated(rule, _problem(text)))
    stated, count = [], 0
    for each in standing.values():
        if not each.problem:
            size = len(_rendered(each.rule))
            if count == MAX_RULES:
                each = replace(each, problem=f"there are already {MAX_RULES} rules")
            elif size > room:
                each = replace(each, problem="the rules would crowd this model's window")
            else:
                count, room = count + 1, room - size
        stated.append(each)
    return stated


def _problem(text: str) -> str | None:
    if (marker := _marker(text)) and not marker.string[marker.end() :].strip(": "):
        return "nothing follows its marker on that line"
    if len(text) > MAX_RULE_CHARS:
        return f"it is longer than {MAX_RULE_CHARS} characters"
    if _CONTROL.search(text):
        return "it holds a control character"
    return "it holds words that mark the rules block" if _RESERVED.search(text) else None


def rules_block(rules: Sequence[Rule]) -> str:
    return "\n".join([HEADING, _OPEN, *map(_rendered, rules), _CLOSE]) if rules else ""


def _rendered(rule: Rule) -> str:
    source = {"id": rule.source_entry_id, "line": rule.source_line, "digest": rule.source_digest}
    encoded = urlsafe_b64encode(encode_json(source)).decode().rstrip("=")
    return f"- {rule.text}\n  <!-- omk:rule-source-v1 {encoded} -->"


def without_rules_block(text: str) -> str:
    """The text with nothing left in it that could pass for the block, or for a part of it."""
    text = re.sub(r"(?im)^#+ *preserved rules & invariants.*\n(?=<!-- *omk:verbatim)", "", text)
    text = re.sub(r"(?im)^#+ *(?=preserved rules & invariants)", "", text)
    lines = _BLOCK.sub("", text).split("\n")
    return "\n".join(line for line in lines if not _RESERVED.search(line)).strip()
