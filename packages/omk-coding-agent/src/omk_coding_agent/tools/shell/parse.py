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
from msgspec.structs import replace
from tree_sitter import Language, Node, Parser

from omk_coding_agent.tools.shell.wrappers import SHELLS, UNKNOWN, Words, program, unwrap

MAX_NESTING = 16
_MAX_PARSED = 1 << 20
"""Characters in all, as `eval` and variables can multiply a short script without end."""
_MAX_VARIABLE = 4096

# Anything else, such as a function, an assignment or arithmetic, makes a script not plain.
_PLAIN_NODES = frozenset(
    "program list pipeline subshell negated_command redirected_statement command command_name "
    "word number string string_content raw_string ansi_c_string concatenation comment "
    "simple_expansion expansion variable_name special_variable_name command_substitution "
    "file_redirect file_descriptor compound_statement for_statement do_group if_statement "
    "elif_clause else_clause test_command unary_expression test_operator brace_expression".split()
)
_SUBSHELLS = ("subshell", "command_substitution", "process_substitution")
_CONDITIONS = ("if_statement", "case_statement", "for_statement", "while_statement", "list")
_QUOTED_ESCAPE = re.compile(r'\\([$`"\\])|\\\n')
_BARE_ESCAPE = re.compile(r"\\(.)|\\\n")
_SEPARATORS = re.compile(r"[;&|\n()`]")


class Command(Struct, frozen=True):
    words: Words
    """Unquoted."""
    shell: int
    """The shell that runs it: 0, or a subshell, whose `cd` ends with it."""


class Script(Struct):
    commands: list[Command]
    """In source order. A wrapper is followed by the command that it wraps."""
    parents: list[int]
    """For each shell, the one that started it."""
    written: list[str]
    """Where output is redirected."""
    plain: bool = True
    """It parsed cleanly, starts nothing in the background and has only the common constructs."""
    fork_bomb: bool = False
    too_deep: bool = False


class _Place(Struct, frozen=True):
    """A node with its surroundings, which the parser finds only slowly from the node itself."""

    node: Node
    shell: int
    redirects: tuple[Node, ...] = ()
    piped_from: Node | None = None


@lru_cache(maxsize=64)
def parse(source: str) -> Script:
    reader = _Reader()
    reader.read(source, depth=0, shell=0)
    return reader.script


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


class _Reader:
    def __init__(self) -> None:
        self.script = Script([], [0], [])
        self._variables = {"HOME": "~", "PWD": "."}
        self._parsed = 0

    def read(self, source: str, depth: int, shell: int) -> None:
        self._parsed += len(source) + 16
        root = _parser().parse(source.encode(errors="replace")).root_node
        pending = [_Place(root, shell)]
        while pending and not self.script.too_deep:
            place = pending.pop()
            self._visit(place, depth)
            pending += reversed(self._children(place))
        if root.has_error:
            # bash runs the lines before a syntax error, and accepts some that the grammar does
            # not. So every piece that could be a command is taken for one.
            self.script.plain = False
            for piece in _SEPARATORS.split(source):
                with suppress(ValueError):
                    self._add(tuple(shlex.split(piece, comments=True)), depth, _Place(root, shell))

    def _children(self, place: _Place) -> list[_Place]:
        """The grammar hangs a command's redirections on the list or pipeline that it ends."""
        node, children = place.node, place.node.named_children
        shell = self._new_shell(place.shell) if node.type in _SUBSHELLS else place.shell
        if node.type == "command":  # an assignment before a command ends with it
            self.script.plain &= children[0].type != "variable_assignment"
            children = [part for child in children for part in _past_assignment(child)]
        places = [_Place(child, shell) for child in children]
        if node.type == "redirected_statement":
            places[0] = _Place(children[0], shell, tuple(children[1:]), place.piped_from)
        elif node.type == "pipeline":
            pairs = zip(children, (place.piped_from, *children), strict=False)
            places = [_Place(child, shell, (), source) for child, source in pairs]
        if node.type in ("list", "pipeline") and places:
            places[-1] = replace(places[-1], redirects=place.redirects)
        return places

    def _new_shell(self, parent: int) -> int:
        self.script.parents.append(parent)
        return len(self.script.parents) - 1

    def _visit(self, place: _Place, depth: int) -> None:
        node = place.node
        if node.type not in _PLAIN_NODES or any(child.type == "&" for child in node.children):
            self.script.plain = False
        if node.type == "command":
            self._add(self._words(place), depth, place)
        elif node.type == "file_redirect":
            self._note_redirect(node)
        elif node.type == "variable_assignment":
            name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
            text = self._value(value) if value else ""
            self._variables[_text(name)] = text if len(text) < _MAX_VARIABLE else UNKNOWN
        elif node.type == "for_statement":
            self._variables.pop(_text(node.child_by_field_name("variable")), None)
        elif node.type == "function_definition":
            self.script.fork_bomb |= _forks_itself(node)

    def _add(self, words: Words, depth: int, place: _Place) -> None:
        if depth > MAX_NESTING or self._parsed > _MAX_PARSED:
            self.script.too_deep, self.script.plain = True, False
        if not words or self.script.too_deep:
            return
        self.script.commands.append(Command(words, place.shell))
        inner = list(unwrap(words))
        if not inner and program(words) in SHELLS:
            inner += self._input(place)
        for wrapped in inner:
            if isinstance(wrapped, tuple):
                self._add(wrapped, depth + 1, place)
            else:
                shell = place.shell if words[0] == "eval" else self._new_shell(place.shell)
                self.read(wrapped, depth + 1, shell)

    def _words(self, command: _Place) -> Words:
        parts = command.node.children_by_field_name("name")
        parts += command.node.children_by_field_name("argument")
        # To the grammar, the arguments that follow a redirection are part of it.
        for redirect in command.redirects:
            parts += redirect.children_by_field_name("destination")[1:]
            parts += redirect.children_by_field_name("argument")
        words: list[str] = []
        for part in parts:
            value = self._value(part)
            bare = part.children[0] if part.type == "command_name" else part
            words += value.split() if bare.type in ("simple_expansion", "expansion") else [value]
        return tuple(words)

    def _input(self, command: _Place) -> Iterator[str]:
        """The text that a shell is fed by a here-document, a here-string or `echo`."""
        for redirect in (*command.node.children_by_field_name("redirect"), *command.redirects):
            for part in redirect.named_children:
                if part.type == "heredoc_body":
                    yield _text(part)
                elif redirect.type == "herestring_redirect":
                    yield self._value(part)
        words = self._words(_Place(command.piped_from, 0)) if command.piped_from else ()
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


def _past_assignment(node: Node) -> list[Node]:
    return node.named_children if node.type == "variable_assignment" else [node]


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
