"""A command line as the simple commands that it would run, from a real parse of bash."""

import codecs
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache

import tree_sitter_bash
from msgspec import Struct
from tree_sitter import Language, Node, Parser

from omk_coding_agent.tools.shell.wrappers import SHELLS, UNKNOWN, Words, program, unwrap

MAX_NESTING = 16

# Anything else, such as a function, an assignment or arithmetic, makes a script not plain.
_PLAIN_NODES = frozenset(
    "program list pipeline subshell negated_command redirected_statement command command_name "
    "word number string string_content raw_string ansi_c_string concatenation comment "
    "simple_expansion expansion variable_name special_variable_name command_substitution "
    "file_redirect file_descriptor compound_statement for_statement do_group if_statement "
    "elif_clause else_clause test_command unary_expression test_operator brace_expression".split()
)
_CONDITIONS = ("if_statement", "case_statement", "for_statement", "while_statement", "list")
_QUOTED_ESCAPE = re.compile(r'\\([$`"\\])|\\\n')
_BARE_ESCAPE = re.compile(r"\\(.)|\\\n")
_SEPARATORS = re.compile(r"[;&|\n()`]")


class Script(Struct):
    commands: list[Words]
    """Unquoted, in source order. A wrapper is followed by the command that it wraps."""
    written: list[str]
    """Where output is redirected."""
    plain: bool = True
    """It parsed cleanly, starts nothing in the background and has only the common constructs."""
    fork_bomb: bool = False
    too_deep: bool = False


@lru_cache(maxsize=64)
def parse(source: str) -> Script:
    reader = _Reader()
    reader.read(source, 0)
    return reader.script


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


class _Reader:
    def __init__(self) -> None:
        self.script = Script([], [])
        self._variables = {"HOME": "~", "PWD": "."}

    def read(self, source: str, depth: int) -> None:
        root = _parser().parse(source.encode(errors="replace")).root_node
        for node in _walk(root):
            self._visit(node, depth)
        if root.has_error:
            # bash runs the lines before a syntax error, and accepts some that the grammar does
            # not. So every piece that could be a command is taken for one.
            self.script.plain = False
            for piece in _SEPARATORS.split(source):
                with suppress(ValueError):
                    self._add(tuple(shlex.split(piece, comments=True)), depth)

    def _visit(self, node: Node, depth: int) -> None:
        if node.type == "&" or (node.is_named and node.type not in _PLAIN_NODES):
            self.script.plain = False
        if node.type == "command":
            self._add(self._words(node), depth, stdin=node)
        elif node.type == "file_redirect":
            self._note_redirect(node)
        elif node.type == "variable_assignment":
            name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
            self._variables[_text(name)] = self._value(value) if value else ""
        elif node.type == "function_definition":
            self.script.fork_bomb |= _forks_itself(node)

    def _add(self, words: Words, depth: int, stdin: Node | None = None) -> None:
        if not words:
            return
        if depth > MAX_NESTING:
            self.script.too_deep = True
            self.script.plain = False
            return
        self.script.commands.append(words)
        inner = list(unwrap(words))
        if stdin and not inner and program(words) in SHELLS:
            inner += self._input(stdin)
        for wrapped in inner:
            if isinstance(wrapped, str):
                self.read(wrapped, depth + 1)
            else:
                self._add(wrapped, depth + 1, stdin)

    def _words(self, command: Node) -> Words:
        parts = [*command.children_by_field_name("name")]
        parts += command.children_by_field_name("argument")
        # The grammar hangs the arguments that follow a redirection on the redirection.
        for redirect in _redirects(command):
            parts += redirect.children_by_field_name("destination")[1:]
            parts += redirect.children_by_field_name("argument")
        words: list[str] = []
        for part in parts:
            value = self._value(part)
            bare = part.children[0] if part.type == "command_name" else part
            words += value.split() if bare.type in ("simple_expansion", "expansion") else [value]
        return tuple(words)

    def _input(self, command: Node) -> Iterator[str]:
        """The text that a shell is fed by a here-document, a here-string or `echo`."""
        for redirect in _redirects(command):
            for part in redirect.named_children:
                if part.type == "heredoc_body":
                    yield _text(part)
                elif redirect.type == "herestring_redirect":
                    yield self._value(part)
        before = command.prev_named_sibling
        if command.parent and command.parent.type == "pipeline" and before:
            words = self._words(before)
            if words and program(words) in ("echo", "printf"):
                yield " ".join(word for word in words[1:] if word not in ("-e", "-n"))

    def _note_redirect(self, redirect: Node) -> None:
        operator = next((child.type for child in redirect.children if not child.is_named), "")
        destination = redirect.child_by_field_name("destination")
        if ">" in operator and destination:
            target = self._value(destination)
            if not (operator == ">&" and target.isdigit()):
                self.script.written.append(target)

    def _value(self, node: Node) -> str:
        """The word without its quotes. What only running it would tell becomes `UNKNOWN`."""
        text = _text(node)
        match node.type:
            case "word" | "number":
                return _BARE_ESCAPE.sub(r"\1", text)
            case "string_content":
                return _QUOTED_ESCAPE.sub(r"\1", text)
            case "raw_string":
                return text[1:-1]
            case "ansi_c_string":
                return os.fsdecode(_unescape(text[2:-1]))
            case "string":
                return self._quoted(node)
            case "command_name" | "concatenation":
                return "".join(map(self._value, node.children))
            case "simple_expansion" | "expansion":
                name = re.fullmatch(r"\$\{?(\w+)(:?[?-].*)?\}?", text)
                return self._variables.get(name[1], UNKNOWN) if name else UNKNOWN
            case "command_substitution" if text.strip("$(`) ") == "pwd":
                return "."
        return UNKNOWN if node.is_named else text

    def _quoted(self, string: Node) -> str:
        """Line ends between the parts of a string belong to none of them."""
        source, pieces, at = string.text or b"", [], 1
        for part in string.named_children:
            pieces += [source[at : part.start_byte - string.start_byte].decode(), self._value(part)]
            at = part.end_byte - string.start_byte
        return "".join(pieces) + source[at:-1].decode()


def _walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(node.children)


def _text(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def _unescape(text: str) -> bytes:
    try:
        return codecs.decode(text.encode(), "unicode_escape").encode("latin-1", "replace")
    except UnicodeDecodeError:
        return text.encode()


def _redirects(command: Node) -> list[Node]:
    """The grammar gives the last command's redirections to the whole list or pipeline."""
    found = command.children_by_field_name("redirect")
    node, parent = command, command.parent
    while parent and parent.type in ("list", "pipeline") and parent.end_byte == node.end_byte:
        node, parent = parent, parent.parent
    if parent and parent.type == "redirected_statement":
        found += [child for child in parent.named_children if child.type.endswith("_redirect")]
    return found


def _forks_itself(function: Node) -> bool:
    """It calls itself in a new process, and no condition could end that."""
    name = _text(function.child_by_field_name("name"))
    nodes = list(_walk(function))
    if any(node.type in _CONDITIONS for node in nodes):
        return False
    return any(
        _text(node.child_by_field_name("name")) == name
        and node.next_sibling is not None
        and node.next_sibling.type in ("|", "&")
        for node in nodes
        if node.type == "command"
    )
