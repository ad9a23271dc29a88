"""Build a tree from libyaml's events, without its YAML 1.1 types and within fixed limits."""

import yaml

from okf_harness_core.documents.yaml_nodes import (
    MAX_ALIASED_SIZE,
    MAX_DEPTH,
    Node,
    Plain,
    YamlError,
)

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")


def compose(text: str) -> Node:
    try:
        return _Composer(text).document()
    except yaml.MarkedYAMLError as error:
        # A quote or a bracket left open is noticed far below the line that needs mending.
        unclosed = error.context and ("scanning" in error.context or "flow" in error.context)
        mark = error.context_mark if unclosed else error.problem_mark
        raise YamlError(error.problem or "not YAML", mark.line + 1 if mark else 1) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise YamlError("a control character is not allowed", line) from None


class _Composer:
    def __init__(self, text: str) -> None:
        self._events = yaml.parse(text, _Loader)
        self._line = 1
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        self._size = 0
        self._aliased = 0
        self._deepest = 0

    def document(self) -> Node:
        self._next()
        if isinstance(self._next(), yaml.StreamEndEvent):
            return Plain("")
        node = self._node(self._next(), 0)
        self._next()
        if not isinstance(self._next(), yaml.StreamEndEvent):
            raise YamlError("a second document begins", self._line)
        return node

    def _next(self) -> yaml.Event:
        event: yaml.Event = next(self._events)
        self._line = event.start_mark.line + 1 if event.start_mark else self._line
        return event

    def _node(self, event: yaml.Event, depth: int) -> Node:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "", depth)
        size_before, deepest_before, self._deepest = self._size, self._deepest, 0
        self._grow(1, depth)
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value)
            node = event.value if event.style or event.tag in _TEXT_TAGS else Plain(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = []
            while not isinstance(item := self._next(), yaml.SequenceEndEvent):
                node.append(self._node(item, depth + 1))
        else:
            node = self._mapping(depth + 1)
        if isinstance(event, yaml.NodeEvent) and event.anchor:
            self._anchors[event.anchor] = node, self._size - size_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _mapping(self, depth: int) -> dict[str, Node]:
        mapping: dict[str, Node] = {}
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            if isinstance(event, yaml.CollectionStartEvent):
                raise YamlError("a key must be text; quote a value such as {{date}}", self._line)
            key = str(self._node(event, depth))
            if key in mapping:
                raise YamlError(f"the key {key} occurs twice", self._line)
            mapping[key] = self._node(self._next(), depth)
        return mapping

    def _alias(self, name: str, depth: int) -> Node:
        if name not in self._anchors:
            raise YamlError(f"*{name} names no anchor; quote text that starts with *", self._line)
        node, size, height = self._anchors[name]
        self._aliased += size
        if self._aliased > MAX_ALIASED_SIZE:
            raise YamlError(f"aliases expand past {MAX_ALIASED_SIZE:,} characters", self._line)
        self._grow(size, depth + height)
        return node

    def _grow(self, size: int, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise YamlError(f"values are nested more than {MAX_DEPTH} deep", self._line)
        self._size += size
        self._deepest = max(self._deepest, depth)
