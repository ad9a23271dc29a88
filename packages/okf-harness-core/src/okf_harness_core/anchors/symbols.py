"""The symbols that a file defines, from a parse of it."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import NamedTuple

from tree_sitter import Language, Node, Parser, Query, QueryCursor

from okf_harness_core.anchors.model import AnchorError


class Grammar(NamedTuple):
    """The patterns that define a name: what holds members, what holds code, and values."""

    package: str
    suffixes: str
    types: str
    functions: str
    values: str
    entry: str = "language"


_C_TYPES = "(struct_specifier body: (_)) (union_specifier body: (_)) (enum_specifier body: (_))"
_C_FUNCTIONS = "(function_definition) (preproc_function_def)"
_C_VALUES = "(type_definition) (preproc_def) (init_declarator)"
_JS_FUNCTIONS = "(function_declaration) (generator_function_declaration) (method_definition)"
_TYPESCRIPT = Grammar(
    "typescript",
    ".ts .mts .cts",
    "(class_declaration) (abstract_class_declaration) (interface_declaration) (enum_declaration)"
    " (internal_module)",
    f"{_JS_FUNCTIONS} (function_signature) (method_signature) (abstract_method_signature)",
    "(variable_declarator) (type_alias_declaration) (public_field_definition)",
    "language_typescript",
)
_GRAMMARS = (
    Grammar("python", ".py .pyi", "(class_definition)", "(function_definition)",
            "(assignment) (type_alias_statement)"),
    Grammar("javascript", ".js .jsx .mjs .cjs", "(class_declaration)", _JS_FUNCTIONS,
            "(variable_declarator) (field_definition)"),
    _TYPESCRIPT,
    _TYPESCRIPT._replace(suffixes=".tsx", entry="language_tsx"),
    Grammar("go", ".go", "(type_spec)", "(function_declaration) (method_declaration)",
            "(const_spec) (var_spec) (type_alias)"),
    Grammar("rust", ".rs",
            "(struct_item) (enum_item) (union_item) (trait_item) (mod_item) (impl_item)",
            "(function_item) (function_signature_item) (macro_definition)",
            "(const_item) (static_item) (type_item)"),
    Grammar("java", ".java",
            "(class_declaration) (interface_declaration) (enum_declaration) (record_declaration)",
            "(method_declaration) (constructor_declaration)", "(variable_declarator)"),
    Grammar("c_sharp", ".cs",
            "(class_declaration) (interface_declaration) (enum_declaration) (record_declaration)"
            " (struct_declaration) (namespace_declaration)",
            "(method_declaration) (constructor_declaration) (property_declaration)",
            "(variable_declarator)"),
    Grammar("c", ".c", _C_TYPES, _C_FUNCTIONS, _C_VALUES),
    Grammar("cpp", ".h .cc .cpp .cxx .hh .hpp .hxx",
            f"{_C_TYPES} (class_specifier body: (_)) (namespace_definition)", _C_FUNCTIONS,
            f"{_C_VALUES} (alias_declaration)"),
    Grammar("ruby", ".rb", "(class) (module)", "(method) (singleton_method)",
            "(assignment left: (constant))"),
)  # fmt: skip
_WRAPPERS = frozenset(
    "decorated_definition export_statement template_declaration lexical_declaration "
    "variable_declaration field_declaration declaration const_declaration".split()
)
"""They hold part of a definition: its decorators, its type, or the `iota` that it counts from."""
_PREFIXES = ("attribute_item", "decorator")
_NAME = re.compile(r"[\w$#~@]+[?!=]?(?:\.[\w$#~]+)*")


def definitions(path: str, data: bytes) -> dict[str, list[tuple[int, int]]]:
    """Each qualified name, with the byte ranges of all its definitions in the file's order."""
    parser, query = _tools(_grammar(path))
    captures = QueryCursor(query).captures(parser.parse(data).root_node)
    nodes = [(node, kind) for kind, listed in captures.items() for node in listed]
    nodes.sort(key=lambda pair: (pair[0].start_byte, -pair[0].end_byte))
    found: dict[str, list[tuple[int, int]]] = {}
    scopes: list[tuple[int, str, str]] = []
    for node, kind in nodes:
        while scopes and scopes[-1][0] <= node.start_byte:
            scopes.pop()
        _, prefix, within = scopes[-1] if scopes else (0, "", "type")
        if kind == "value" and within != "type":
            continue  # a local variable
        if name := _name(node):
            scopes.append((node.end_byte, f"{prefix}{name}.", kind))
            if node.type != "impl_item":  # It only says whose methods these are.
                found.setdefault(prefix + name, []).append(_extent(node))
    return found


def _grammar(path: str) -> Grammar:
    suffix = posixpath.splitext(path)[1].lower()
    for grammar in _GRAMMARS:
        if suffix in grammar.suffixes.split():
            return grammar
    message = f"{path} is in no language whose symbols are known. Anchor its lines instead."
    raise AnchorError("ANCHOR_INVALID", message)


@cache
def _tools(grammar: Grammar) -> tuple[Parser, Query]:
    try:
        module = import_module(f"tree_sitter_{grammar.package}")
    except ImportError:
        advice = "Install okfh again with it, as its README says."
        message = f"Symbols in {grammar.package} need the extra `languages`. {advice}"
        raise AnchorError("ANCHOR_UNREADABLE", message) from None
    language = Language(getattr(module, grammar.entry)())
    patterns = f"[{grammar.types}] @type [{grammar.functions}] @code [{grammar.values}] @value"
    return Parser(language), Query(language, patterns)


def _name(node: Node) -> str | None:
    if node.type == "impl_item":
        return next(_type_names(node.child_by_field_name("type")), None)
    name = node
    while inner := _named_part(name):
        name = inner
        if name.type in ("qualified_identifier", "scope_resolution", "qualified_name"):
            break
    text = re.sub(r"<[^<>]*>", "", _text(name)).replace("::", ".")
    if name is node or not _NAME.fullmatch(text):
        return None
    receiver = next(_type_names(node.child_by_field_name("receiver")), None)
    return f"{receiver}.{text}" if receiver else text


def _named_part(node: Node) -> Node | None:
    if node.type in ("reference_declarator", "parenthesized_declarator"):
        return node.named_children[-1] if node.named_children else None
    fields = ["name", "declarator", "left", *(["property"] * (node.type == "field_definition"))]
    return next(filter(None, map(node.child_by_field_name, fields)), None)


def _type_names(node: Node | None) -> Iterator[str]:
    pending = [node] if node else []
    while pending:
        if (at := pending.pop()).type == "type_identifier":
            yield _text(at)
        pending += reversed(at.named_children)


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _extent(node: Node) -> tuple[int, int]:
    """With its decorators, and without the comments that trail its last statement."""
    while node.parent and node.parent.type in _WRAPPERS:
        node = node.parent
    first = last = before = node
    while (sibling := before.prev_named_sibling) and (
        sibling.type in _PREFIXES or sibling.is_extra
    ):
        before = sibling
        first = first if sibling.is_extra else sibling
    while code := [child for child in last.children if child.type != "comment"]:
        last = code[-1]
    return first.start_byte, last.end_byte
