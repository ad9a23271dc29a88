"""YAML 1.2 with the core schema, keeping each scalar as it was written."""

import re

from okf_harness_core.documents.yaml_nodes import MAX_DEPTH, NULLS, Node, Plain

_BOOLEANS = {
    spelling: value
    for word, value in (("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_SIMPLE_LINE = re.compile(r"( *)([A-Za-z_][\w-]{0,99}):(?: +(.*))?", re.ASCII)
_INDICATORS = "-?:,[]{}#&*!|>'\"%@`"


def load_yaml(text: str) -> object:
    """One document as JSON-like data. Dates and times stay text, and so do keys."""
    return resolve(parse_yaml(text))


def parse_yaml(text: str) -> Node:
    """One document, with every scalar still a string."""
    simple = parse_simple(text)
    if simple is not None:
        return simple
    from okf_harness_core.documents.yaml_events import compose

    return compose(text)


def resolve(node: Node) -> object:
    if isinstance(node, dict):
        return {key: resolve(value) for key, value in node.items()}
    if isinstance(node, list):
        return [resolve(item) for item in node]
    return _resolve_plain(str(node)) if isinstance(node, Plain) else node


def _resolve_plain(text: str) -> object:
    """Numbers that JSON cannot carry (infinities, integers past 64 bits) stay as written."""
    if text in NULLS:
        return None
    if text[0] not in "0123456789+-.":
        return _BOOLEANS.get(text, text)
    if re.fullmatch(r"[-+]?[0-9]+", text):
        return int(text) if len(text) <= 18 else text
    if re.fullmatch(r"0o[0-7]{1,20}|0x[0-9a-fA-F]{1,15}", text):
        return int(text, 0)
    if re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", text):
        return text if abs(number := float(text)) == float("inf") else number
    return text


def parse_simple(text: str) -> "dict[str, Node] | None":
    """Read nested `key: value` lines, or give None at the first thing that is anything more.

    Every command reads the config, and importing the full parser would cost a fifth of a
    command's time. A property test holds this subset equal to the full parser.
    """
    root: dict[str, Node] = {}
    levels = [(0, root)]
    valueless: str | None = None
    for line in text.split("\n"):
        line = line.removesuffix("\r").rstrip(" ")
        if not line:
            continue
        match = _SIMPLE_LINE.fullmatch(line)
        if not match or not line.isprintable() or len(levels) >= MAX_DEPTH - 1:
            return None
        indent, key = len(match[1]), match[2]
        if valueless is not None and indent > levels[-1][0]:
            child: dict[str, Node] = {}
            levels[-1][1][valueless] = child
            levels.append((indent, child))
        while indent < levels[-1][0]:
            levels.pop()
        value = _simple_value(match[3]) if match[3] else Plain("")
        if value is None or indent != levels[-1][0] or key in levels[-1][1]:
            return None
        levels[-1][1][key] = value
        valueless = None if match[3] else key
    return root or None


def _simple_value(text: str) -> "Node | None":
    inner = text[1:-1]
    if text[0] == text[-1] == '"' and len(text) > 1:
        return None if '"' in inner or "\\" in inner else inner
    if text[0] == "[" and text[-1] == "]":
        items = [item.strip(" ") for item in inner.split(",")]
        if any(mark in inner for mark in "[]{}:?") or not all(map(_is_plain, items)):
            return None
        return [Plain(item) for item in items]
    return Plain(text) if _is_plain(text) else None


def _is_plain(text: str) -> bool:
    return text[:1] not in _INDICATORS and ": " not in f"{text} " and " #" not in text
